/* Exporting HDF5. A sparse matrix becomes a CSR group, as AnnData writes one. Where that does not
 * suit, the group has the coordinates, a row for each axis. */
#include <stdio.h>

#include "expr/text.h"
#include "format/cf.h"
#include "format/entry_arrays.h"
#include "format/hdf5/hdf5.h"
#include "format/hdf5/read.h"

enum { POINTERS_PER_ENTRY = 16, CHEAP_POINTERS = 1 << 24 };

typedef struct writer {
    tdb_output *output;
    const tdb_exported *exported;
    hid_t file, links;
    hid_t dataset, type; /* being written */
    const tdb_words *words;
} writer;

static tdb_status cannot_write(const writer *w)
{
    return tdb_h5_explain(tdb_fail(TDB_EIO, "cannot write %s", w->output->path));
}

static tdb_status write_attribute(hid_t object, const tdb_attribute *a, tdb_h5_scope *scope)
{
    hid_t type = tdb_h5_type(scope, a->dtype);
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Screate_simple(a->list, &(hsize_t){a->count}, NULL));
    hid_t attribute = tdb_h5_keep(
        scope, tdb_h5.H5Acreate2(object, a->name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute < 0 || tdb_h5.H5Awrite(attribute, type, a->values) < 0)
        return tdb_h5_explain(tdb_fail(TDB_EIO, "cannot write attribute '%s'", a->name));
    return TDB_OK;
}

/* Of two with one name, the first counts. */
static tdb_status write_attributes(hid_t object, const tdb_attributes *list)
{
    for (const tdb_attribute *a = list->first; a; a = a->next) {
        tdb_h5_scope scope = {0};
        if (tdb_h5.H5Aexists(object, a->name) <= 0)
            TDB_TRY(tdb_h5_release(&scope, write_attribute(object, a, &scope)));
    }
    return TDB_OK;
}

static tdb_status write_block(void *context, const tdb_block *block)
{
    const writer *w = context;
    const int rank = block->array.rank;
    const hsize_t *start = (const hsize_t *)block->start,
                  *count = (const hsize_t *)block->array.shape;
    tdb_h5_scope scope = {0};
    tdb_h5_resume();
    hid_t whole = tdb_h5_keep(&scope, tdb_h5.H5Dget_space(w->dataset));
    hid_t box = tdb_h5_keep(&scope, tdb_h5.H5Screate_simple(rank, count, NULL));
    bool failed =
        (rank && tdb_h5.H5Sselect_hyperslab(whole, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        tdb_h5.H5Dwrite(w->dataset, w->type, box, whole, H5P_DEFAULT, block->array.data) < 0;
    return tdb_h5_leave(tdb_h5_release(&scope, failed ? cannot_write(w) : TDB_OK));
}

/* A missing text is HDF5's null string. The others go in heaps, which may be half empty. */
static tdb_status write_texts(void *context, const tdb_block *codes)
{
    enum { HEADER = 32 };
    const writer *w = context;
    const size_t count = tdb_block_bytes(codes) / sizeof(int32_t);
    const char **texts = tdb_alloc(count * sizeof *texts);
    size_t size = 0;
    for (size_t i = 0; texts && i < count; i++) {
        texts[i] = tdb_words_at(w->words, ((const int32_t *)codes->array.data)[i]);
        size += HEADER + (texts[i] ? 2 * strlen(texts[i]) : 0);
    }
    tdb_block block = *codes;
    block.array.data = texts;
    tdb_status status = texts ? tdb_output_reserve(w->output, (int64_t)size) : TDB_ENOMEM;
    if (!status)
        status = write_block(context, &block);
    tdb_free(texts);
    return status;
}

static tdb_status write_cells(writer *w, tdb_expr *x)
{
    if (!x->words)
        return tdb_output_blocks(w->output, x, write_block, w);
    TDB_TRY(tdb_expr_status(x = tdb_text_in_memory(x, false)));
    w->words = &x->words->words;
    return tdb_output_blocks(w->output, tdb_text_codes(x), write_texts, w);
}

/* h5py cannot read bfloat16, so that is widened, exactly, to float32. */
static tdb_status write_dataset(writer *w, hid_t parent, const char *name, tdb_expr *x,
                                tdb_h5_scope *scope)
{
    TDB_TRY(tdb_expr_status(x = x->dtype == TDB_BFLOAT16 ? tdb_cast(x, TDB_FLOAT32) : x));
    TDB_TRY(tdb_output_reserve(w->output, tdb_times(tdb_expr_bytes(x), x->words ? 4 : 1)));
    hid_t space =
        tdb_h5_keep(scope, tdb_h5.H5Screate_simple(x->rank, (const hsize_t *)x->shape, NULL));
    w->type = tdb_h5_type(scope, x->dtype);
    w->dataset = tdb_h5_keep(
        scope, tdb_h5.H5Dcreate2(parent, name, w->type, space, w->links, H5P_DEFAULT, H5P_DEFAULT));
    if (w->dataset < 0)
        return cannot_write(w);
    tdb_h5_pause();
    const tdb_status status = write_cells(w, x);
    tdb_h5_resume();
    return status;
}

/* Where each row starts among the entries, whose coordinates are an array in row-major order. */
static tdb_expr *row_pointers(tdb_expr *coordinates, int64_t rows)
{
    const int64_t *row_of = (const int64_t *)coordinates->array.data, count = coordinates->shape[1];
    tdb_spill spill;
    TDB_BUILD(coordinates->txn,
              tdb_spill_create(&coordinates->txn->job, (rows + 1) * (int64_t)sizeof rows, &spill));
    for (int64_t row = 0, entry = 0; row <= rows; row++) {
        while (entry < count && row_of[entry] < row)
            entry++;
        ((int64_t *)spill.data)[row] = entry;
    }
    return tdb_spilled_node(coordinates->txn, TDB_INT64, 1, &(int64_t){rows + 1}, &spill);
}

static tdb_status write_sparse(writer *w, hid_t group, tdb_expr *x, tdb_h5_scope *scope)
{
    tdb_expr *coordinates, *values;
    tdb_h5_pause();
    const tdb_status status =
        tdb_entry_arrays_of(tdb_cast(x, tdb_working_dtype(x->dtype)), &coordinates, &values);
    tdb_h5_resume();
    TDB_TRY(status);
    const int64_t count = values->shape[0];
    const bool by_rows =
        x->rank == 2 && x->shape[0] <= tdb_max(count * POINTERS_PER_ENTRY, CHEAP_POINTERS);
    const char *encoding = by_rows ? "csr_matrix" : "coo_array";
    tdb_attributes marks = {w->exported->arena};
    tdb_attribute *shape = tdb_attributes_add(&marks, "shape", TDB_INT64, (size_t)x->rank);
    if (!shape)
        return TDB_ENOMEM;
    shape->values = x->shape;
    shape->list = true;
    TDB_TRY(tdb_attributes_add_text(&marks, "encoding-type", encoding, strlen(encoding)));
    TDB_TRY(tdb_attributes_add_text(&marks, "encoding-version", "0.1.0", 5));
    TDB_TRY(write_attributes(group, &marks));
    TDB_TRY(write_dataset(w, group, "data", values, scope));
    if (!by_rows)
        return write_dataset(w, group, "coords", coordinates, scope);
    const tdb_dtype index = tdb_max(count, x->shape[1]) <= INT32_MAX ? TDB_INT32 : TDB_INT64;
    TDB_TRY(write_dataset(w, group, "indices",
                          tdb_cast(tdb_entry_arrays_row(coordinates, 1), index), scope));
    return write_dataset(w, group, "indptr",
                         tdb_cast(row_pointers(coordinates, x->shape[0]), index), scope);
}

static tdb_status annotate_group(const writer *w, hid_t group, size_t index, size_t length)
{
    tdb_attributes attributes;
    TDB_TRY(tdb_exported_group(w->exported, index, length, &attributes));
    return write_attributes(group, &attributes);
}

static tdb_status make_group(const writer *w, size_t index, size_t length, tdb_h5_scope *scope)
{
    char path[TDB_MAX_NAME + 1];
    snprintf(path, sizeof path, "%.*s", (int)length, w->exported->names[index]);
    if (tdb_h5.H5Lexists(w->file, path, H5P_DEFAULT) > 0)
        return tdb_h5.H5Iget_type(tdb_h5_keep(scope, tdb_h5.H5Oopen(w->file, path, H5P_DEFAULT))) ==
                       H5I_GROUP
                   ? TDB_OK
                   : TDB_FAIL(TDB_EINVAL, "HDF5 cannot have both a dataset and a group '%s'", path);
    hid_t group =
        tdb_h5_keep(scope, tdb_h5.H5Gcreate2(w->file, path, w->links, H5P_DEFAULT, H5P_DEFAULT));
    return group < 0 ? cannot_write(w) : annotate_group(w, group, index, length + 1);
}

static tdb_status write_labels(const writer *w, hid_t object, const tdb_expr *x)
{
    tdb_attributes list = {w->exported->arena};
    tdb_attribute *labels =
        tdb_attributes_add(&list, "DIMENSION_LABELS", TDB_AUTO, (size_t)x->rank);
    bool any = false;
    if (!labels)
        return TDB_ENOMEM;
    labels->list = true;
    for (int axis = 0; axis < x->rank; axis++) {
        labels->strings[axis] = x->dims[axis] ? x->dims[axis] : "";
        any |= x->dims[axis] != NULL;
    }
    return any ? write_attributes(object, &list) : TDB_OK;
}

static tdb_status write_tensor(writer *w, size_t index, tdb_h5_scope *scope)
{
    const char *name = w->exported->names[index];
    tdb_expr *x = w->exported->values[index];
    tdb_attributes attributes;
    hid_t object;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        TDB_TRY(tdb_h5_release(scope, make_group(w, index, (size_t)(slash - name), scope)));
    if (x->fill && !x->words) {
        object = tdb_h5_keep(scope,
                             tdb_h5.H5Gcreate2(w->file, name, w->links, H5P_DEFAULT, H5P_DEFAULT));
        TDB_TRY(object < 0 ? cannot_write(w) : write_sparse(w, object, x, scope));
    } else {
        TDB_TRY(write_dataset(w, w->file, name, x, scope));
        object = w->dataset;
    }
    TDB_TRY(write_labels(w, object, x));
    TDB_TRY(tdb_exported_attributes(w->exported, index, &attributes));
    if (!x->words)
        TDB_TRY(tdb_cf_retype(&attributes, x->dtype == TDB_BFLOAT16 ? TDB_FLOAT32 : x->dtype));
    return write_attributes(object, &attributes);
}

static tdb_status write_and_release(void *context, size_t index)
{
    writer *w = context;
    tdb_h5_scope scope = {0};
    TDB_RETURN_REWOUND(w->exported->values[index]->txn,
                       tdb_h5_release(&scope, write_tensor(w, index, &scope)));
}

static tdb_status write_tensors(writer *w)
{
    TDB_TRY(annotate_group(w, w->file, 0, 0));
    return tdb_exported_each(w->exported, write_and_release, w);
}

/* The format of HDF5 1.8 is the oldest that has room for attributes over 64 kB. */
static tdb_status write_hdf5(tdb_output *output, const tdb_exported *exported)
{
    tdb_h5_scope scope = {0};
    writer w = {output, exported};
    TDB_TRY(tdb_h5_enter());
    hid_t access = tdb_h5_keep(&scope, tdb_h5.H5Pcreate(*tdb_h5.file_access));
    tdb_h5.H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    w.links = tdb_h5_keep(&scope, tdb_h5.H5Pcreate(*tdb_h5.link_creation));
    tdb_h5.H5Pset_char_encoding(w.links, H5T_CSET_UTF8);
    w.file = tdb_h5.H5Fcreate(tdb_output_path_of(output).text, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    tdb_status status = w.file < 0 ? cannot_write(&w) : write_tensors(&w);
    if (w.file >= 0 && tdb_h5.H5Fclose(w.file) < 0 && !status)
        status = cannot_write(&w);
    return tdb_h5_leave(tdb_h5_release(&scope, status));
}

const tdb_format tdb_hdf5_format = {"hdf5", ".h5 .hdf5 .hdf .he5 .h5ad .loom", tdb_hdf5_read,
                                    write_hdf5,
                                    TDB_IS_CONTAINER | TDB_HOLDS_TEXT | TDB_HOLDS_COORDINATES};
