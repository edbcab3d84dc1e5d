/* A sparse tensor as a group. One pass counts its entries, and a second sends them to the file. */
#include <stdio.h>

#include "format/entries.h"
#include "format/hdf5/write.h"

enum { POINTERS_PER_ENTRY = 16, CHEAP_POINTERS = 1 << 24 };

typedef struct writing {
    const tdb_h5_file *file;
    const char *group;
    tdb_expr *x;
    bool compressed;
    tdb_dtype index_dtype;
    int64_t count, done;  /* entries */
    int64_t *starts, row; /* the first that has no start yet */
    tdb_h5_dataset data, indices;
    TDB_LIST(int64_t) narrowed;
} writing;

typedef struct part_path {
    char text[2 * TDB_MAX_NAME + 32];
} part_path;

static part_path path_of(const writing *w, const char *part)
{
    part_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", w->group, part);
    return path;
}

static tdb_status write_compressed(writing *w, const tdb_entries *entries)
{
    const int64_t count = (int64_t)entries->count, *rows = entries->coordinates[0];
    for (int64_t i = 0; i < count; i++)
        while (w->row <= rows[i])
            w->starts[w->row++] = w->done + i;
    if (!TDB_LIST_RESERVE(&w->narrowed, entries->count))
        return TDB_ENOMEM;
    const void *columns = w->index_dtype == TDB_INT64 ? entries->coordinates[1] : w->narrowed.items;
    if (w->index_dtype != TDB_INT64)
        tdb_cast_kernel(w->index_dtype, TDB_INT64)(entries->count, w->narrowed.items,
                                                   entries->coordinates[1], NULL);
    return tdb_h5_dataset_write(&w->indices, 1, &w->done, &count, columns);
}

static tdb_status write_batch(void *context, const tdb_entries *entries)
{
    writing *w = context;
    const int64_t count = (int64_t)entries->count;
    if (count > w->count - w->done)
        return TDB_FAIL(TDB_ESTALE, "the entries changed while they were being exported");
    if (w->compressed)
        TDB_TRY(write_compressed(w, entries));
    for (int axis = 0; !w->compressed && axis < w->x->rank; axis++)
        TDB_TRY(tdb_h5_dataset_write(&w->indices, 2, (int64_t[]){axis, w->done},
                                     (int64_t[]){1, count}, entries->coordinates[axis]));
    TDB_TRY(tdb_h5_dataset_write(&w->data, 1, &w->done, &count, entries->values));
    w->done += count;
    return TDB_OK;
}

static tdb_status write_entries(writing *w)
{
    TDB_TRY(tdb_h5_dataset_create(&w->data, w->file, path_of(w, "data").text, w->x->dtype, 1,
                                  &w->count));
    TDB_TRY(w->compressed ? tdb_h5_dataset_create(&w->indices, w->file, path_of(w, "indices").text,
                                                  w->index_dtype, 1, &w->count)
                          : tdb_h5_dataset_create(&w->indices, w->file, path_of(w, "coords").text,
                                                  TDB_INT64, 2, (int64_t[]){w->x->rank, w->count}));
    return tdb_entries_visit(w->x, write_batch, w);
}

static tdb_status write_parts(writing *w)
{
    tdb_txn *txn = w->x->txn;
    const int64_t length = w->compressed ? w->x->shape[0] + 1 : 0;
    tdb_spill spill;
    TDB_TRY(tdb_spill_create(&txn->job, tdb_times(length, sizeof *w->starts), &spill));
    w->starts = (int64_t *)spill.data;
    tdb_expr *pointers = tdb_spilled_node(txn, TDB_INT64, 1, &length, &spill);
    TDB_TRY(tdb_expr_status(pointers));
    const tdb_status status = write_entries(w);
    tdb_free(w->narrowed.items);
    TDB_TRY(tdb_h5_dataset_close(&w->data, tdb_h5_dataset_close(&w->indices, status)));
    while (w->row < length)
        w->starts[w->row++] = w->done;
    return w->compressed ? tdb_h5_add_array(w->file, path_of(w, "indptr").text,
                                            tdb_cast(pointers, w->index_dtype))
                         : TDB_OK;
}

tdb_h5_sparse_layout tdb_h5_lay_out_sparse(const tdb_expr *x, int64_t count,
                                           tdb_h5_sparse_form form)
{
    static const char *const encodings[] = {"csr_matrix", "csc_matrix", "coo_array"};
    if (form == TDB_H5_ANY_FORM)
        form = x->rank == 2 && x->shape[0] <= tdb_max(count * POINTERS_PER_ENTRY, CHEAP_POINTERS)
                   ? TDB_H5_CSR
                   : TDB_H5_COO;
    const bool is_narrow =
        form != TDB_H5_COO && tdb_max(count, tdb_max(x->shape[0], x->shape[1])) <= INT32_MAX;
    return (tdb_h5_sparse_layout){form, encodings[form], is_narrow ? TDB_INT32 : TDB_INT64};
}

tdb_status tdb_h5_add_sparse(const tdb_h5_file *file, const char *path, tdb_expr *x,
                             tdb_h5_sparse_form form)
{
    writing w = {file, path, tdb_cast(x, tdb_working_dtype(x->dtype))};
    TDB_TRY(tdb_entries_count(w.x, &w.count));
    const tdb_h5_sparse_layout layout = tdb_h5_lay_out_sparse(x, w.count, form);
    if (layout.form == TDB_H5_CSC)
        TDB_TRY(tdb_expr_status(w.x = tdb_swapaxes(w.x, 0, 1)));
    w.compressed = layout.form != TDB_H5_COO;
    w.index_dtype = layout.index_dtype;
    tdb_attribute shape = {"shape", TDB_INT64, true, .count = (size_t)x->rank, .values = x->shape};
    TDB_TRY(tdb_h5_exists(file, path) ? TDB_OK : tdb_h5_add_group(file, path));
    TDB_TRY(tdb_h5_mark(file, path, layout.encoding, "0.1.0"));
    TDB_TRY(tdb_h5_annotate(file, path, &(tdb_attributes){.first = &shape}));
    return write_parts(&w);
}
