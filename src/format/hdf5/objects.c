#include "format/hdf5/write.h"
#include "format/runs.h"
#include "format/text_cells.h"

enum { TEXTS_AT_ONCE = 1 << 12, BYTES_AROUND_TEXT = 48 };

static tdb_status cannot_write(const tdb_h5_file *file, const char *path)
{
    if (path && tdb_h5.H5Lexists(file->handle, path, H5P_DEFAULT) > 0)
        return TDB_FAIL(TDB_EINVAL, "the file cannot have two things named '%s'", path);
    return tdb_h5_explain(tdb_fail(TDB_EIO, "cannot write %s", file->output->path));
}

/* The format of HDF5 1.8 is the oldest that has room for attributes over 64 kB. */
tdb_status tdb_h5_write_file(tdb_output *output, const tdb_exported *exported, tdb_h5_file_fn *fill)
{
    tdb_h5_scope scope = {0};
    tdb_h5_file file = {output, exported->arena};
    TDB_TRY(tdb_h5_enter());
    hid_t access = tdb_h5_keep(&scope, tdb_h5.H5Pcreate(*tdb_h5.file_access));
    tdb_h5.H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    file.links = tdb_h5_keep(&scope, tdb_h5.H5Pcreate(*tdb_h5.link_creation));
    tdb_h5.H5Pset_char_encoding(file.links, H5T_CSET_UTF8);
    tdb_h5.H5Pset_create_intermediate_group(file.links, true);
    file.handle =
        tdb_h5.H5Fcreate(tdb_output_path_of(output).text, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if (file.handle < 0)
        return tdb_h5_leave(tdb_h5_release(&scope, cannot_write(&file, NULL)));
    tdb_h5_pause();
    tdb_status status = fill(&file, exported);
    tdb_h5_resume();
    if (tdb_h5.H5Fclose(file.handle) < 0 && !status)
        status = cannot_write(&file, NULL);
    return tdb_h5_leave(tdb_h5_release(&scope, status));
}

bool tdb_h5_exists(const tdb_h5_file *file, const char *path)
{
    tdb_h5_resume();
    const bool exists = tdb_h5.H5Lexists(file->handle, path, H5P_DEFAULT) > 0;
    tdb_h5_pause();
    return exists;
}

tdb_status tdb_h5_add_group(const tdb_h5_file *file, const char *path)
{
    tdb_h5_scope scope = {0};
    tdb_h5_resume();
    const hid_t group = tdb_h5_keep(
        &scope, tdb_h5.H5Gcreate2(file->handle, path, file->links, H5P_DEFAULT, H5P_DEFAULT));
    return tdb_h5_leave(tdb_h5_release(&scope, group < 0 ? cannot_write(file, path) : TDB_OK));
}

static tdb_status write_attribute(hid_t object, const tdb_attribute *a, tdb_h5_scope *scope)
{
    hid_t type = tdb_h5_type(scope, a->dtype);
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Screate_simple(a->list, &(hsize_t){a->count}, NULL));
    hid_t attribute = tdb_h5_keep(
        scope, tdb_h5.H5Acreate2(object, a->name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute < 0 || (a->count && tdb_h5.H5Awrite(attribute, type, a->values) < 0))
        return tdb_h5_explain(tdb_fail(TDB_EIO, "cannot write attribute '%s'", a->name));
    return TDB_OK;
}

tdb_status tdb_h5_annotate(const tdb_h5_file *file, const char *path, const tdb_attributes *list)
{
    tdb_h5_scope scope = {0}, inner = {0};
    tdb_status status = TDB_OK;
    tdb_h5_resume();
    const hid_t object =
        tdb_h5_keep(&scope, tdb_h5.H5Oopen(file->handle, *path ? path : "/", H5P_DEFAULT));
    for (const tdb_attribute *a = list->first; a && !status; a = a->next)
        if (tdb_h5.H5Aexists(object, a->name) <= 0)
            status = tdb_h5_release(&inner, write_attribute(object, a, &inner));
    return tdb_h5_leave(tdb_h5_release(&scope, status));
}

tdb_status tdb_h5_mark(const tdb_h5_file *file, const char *path, const char *type,
                       const char *version)
{
    tdb_attributes marks = {file->arena};
    TDB_TRY(tdb_attributes_add_text(&marks, "encoding-type", type, strlen(type)));
    TDB_TRY(tdb_attributes_add_text(&marks, "encoding-version", version, strlen(version)));
    return tdb_h5_annotate(file, path, &marks);
}

/* Under the lock, with d->memory set. */
static tdb_status create(tdb_h5_dataset *d, const char *path, int rank, const int64_t *shape)
{
    const tdb_h5_file *file = d->file;
    const int64_t size = (int64_t)tdb_h5.H5Tget_size(d->memory);
    TDB_TRY(tdb_output_reserve(file->output, tdb_times(tdb_cells(rank, shape), size)));
    hid_t space =
        tdb_h5_keep(&d->scope, tdb_h5.H5Screate_simple(rank, (const hsize_t *)shape, NULL));
    d->handle = tdb_h5_keep(&d->scope, tdb_h5.H5Dcreate2(file->handle, path, d->memory, space,
                                                         file->links, H5P_DEFAULT, H5P_DEFAULT));
    return d->handle < 0 ? cannot_write(file, path) : TDB_OK;
}

tdb_status tdb_h5_dataset_create(tdb_h5_dataset *d, const tdb_h5_file *file, const char *path,
                                 tdb_dtype dtype, int rank, const int64_t *shape)
{
    *d = (tdb_h5_dataset){file};
    tdb_h5_resume();
    d->memory = tdb_h5_type(&d->scope, dtype);
    return tdb_h5_leave(create(d, path, rank, shape));
}

tdb_status tdb_h5_dataset_write(const tdb_h5_dataset *d, int rank, const int64_t *start,
                                const int64_t *count, const void *cells)
{
    tdb_h5_scope scope = {0};
    tdb_h5_resume();
    hid_t whole = tdb_h5_keep(&scope, tdb_h5.H5Dget_space(d->handle));
    hid_t box = tdb_h5_keep(&scope, tdb_h5.H5Screate_simple(rank, (const hsize_t *)count, NULL));
    const bool failed =
        (rank && tdb_h5.H5Sselect_hyperslab(whole, H5S_SELECT_SET, (const hsize_t *)start, NULL,
                                            (const hsize_t *)count, NULL) < 0) ||
        tdb_h5.H5Dwrite(d->handle, d->memory, box, whole, H5P_DEFAULT, cells) < 0;
    return tdb_h5_leave(tdb_h5_release(&scope, failed ? cannot_write(d->file, NULL) : TDB_OK));
}

tdb_status tdb_h5_dataset_close(tdb_h5_dataset *d, tdb_status status)
{
    tdb_h5_resume();
    return tdb_h5_leave(tdb_h5_release(&d->scope, status));
}

static tdb_status write_block(void *dataset, const tdb_block *block)
{
    const tdb_array *array = &block->array;
    return tdb_h5_dataset_write(dataset, array->rank, block->start, array->shape, array->data);
}

static tdb_status write_text_runs(const tdb_h5_dataset *d, const tdb_expr *x,
                                  const tdb_text_cells *cells, const char **texts)
{
    int64_t run[TDB_MAX_RANK];
    tdb_region whole;
    tdb_grid runs;
    tdb_row_major_runs(x->rank, x->shape, TEXTS_AT_ONCE, run);
    tdb_region_whole(&whole, x->rank, x->shape);
    tdb_grid_init(&runs, &whole, run);
    for (int64_t i = 0, done = 0; done < cells->count; i++) {
        tdb_box box;
        tdb_grid_piece(&runs, i, &box, NULL);
        for (int64_t j = 0, count = tdb_cells(box.rank, box.count); j < count; j++)
            texts[j] = tdb_text_cell(cells, done++);
        TDB_TRY(tdb_h5_dataset_write(d, box.rank, box.start, box.count, texts));
        TDB_TRY(tdb_job_report(d->file->output->job, "writing", 0, 0));
    }
    return TDB_OK;
}

/* A missing text is HDF5's null string. The others go in heaps, which may be half empty. */
static tdb_status write_texts(const tdb_h5_dataset *d, tdb_expr *x)
{
    tdb_text_cells cells;
    int64_t bytes = 0;
    TDB_TRY(tdb_text_cells_of(x, &cells));
    for (int64_t i = 0; i < cells.count; i++)
        bytes += BYTES_AROUND_TEXT +
                 (cells.codes[i] < 0 ? 0 : 2 * (int64_t)tdb_word(cells.words, cells.codes[i]).size);
    TDB_TRY(tdb_output_reserve(d->file->output, bytes));
    const char **texts = tdb_alloc(TEXTS_AT_ONCE * sizeof *texts);
    const tdb_status status = texts ? write_text_runs(d, x, &cells, texts) : TDB_ENOMEM;
    tdb_free(texts);
    return status;
}

static tdb_dtype written_dtype(const tdb_expr *x)
{
    return x->dtype == TDB_BFLOAT16 ? TDB_FLOAT32 : x->dtype;
}

static tdb_status write_cells(tdb_h5_dataset *d, tdb_expr *x)
{
    return x->dtype == TDB_STR
               ? write_texts(d, x)
               : tdb_output_blocks(d->file->output, tdb_cast(x, written_dtype(x)), write_block, d);
}

tdb_status tdb_h5_add_array(const tdb_h5_file *file, const char *path, tdb_expr *x)
{
    tdb_h5_dataset d;
    TDB_TRY(tdb_expr_status(x));
    const tdb_status status =
        tdb_h5_dataset_create(&d, file, path, written_dtype(x), x->rank, x->shape);
    return tdb_h5_dataset_close(&d, status ? status : write_cells(&d, x));
}

static hid_t record_type(tdb_h5_scope *scope, size_t count, const char *const *names,
                         tdb_expr *const *fields)
{
    const hid_t record =
        tdb_h5_keep(scope, tdb_h5.H5Tcreate(H5T_COMPOUND, count * sizeof(tdb_scalar)));
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        tdb_h5_scope inner = {0};
        const hid_t type = tdb_h5_type(&inner, written_dtype(fields[i]));
        tdb_h5.H5Tinsert(record, names[i], size, type);
        size += tdb_h5.H5Tget_size(type);
        tdb_h5_release(&inner, TDB_OK);
    }
    return tdb_h5.H5Tset_size(record, size) < 0 ? -1 : record;
}

/* The library leaves alone the fields that the type in memory lacks. */
tdb_status tdb_h5_add_records(const tdb_h5_file *file, const char *path, size_t count,
                              const char *const *names, tdb_expr *const *fields)
{
    tdb_h5_dataset d = {file};
    tdb_h5_resume();
    d.memory = record_type(&d.scope, count, names, fields);
    tdb_status status = tdb_h5_leave(create(&d, path, 1, fields[0]->shape));
    for (size_t i = 0; !status && i < count; i++) {
        tdb_h5_dataset field = {file, d.handle};
        tdb_h5_resume();
        field.memory = record_type(&field.scope, 1, names + i, fields + i);
        tdb_h5_pause();
        status = tdb_h5_dataset_close(&field, write_cells(&field, fields[i]));
    }
    return tdb_h5_dataset_close(&d, status);
}
