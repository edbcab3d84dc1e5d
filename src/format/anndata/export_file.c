/* The elements as an .h5ad file. */
#include "format/anndata/write.h"
#include "format/hdf5/write.h"

static bool exists(const tdb_element_sink *sink, const char *path)
{
    return tdb_h5_exists(sink->context, path);
}

static tdb_status add(const tdb_element_sink *sink, const char *path, tdb_expr *x)
{
    return x ? tdb_h5_add_array(sink->context, path, x) : tdb_h5_add_group(sink->context, path);
}

static tdb_status add_sparse(const tdb_element_sink *sink, const char *path, tdb_expr *x,
                             bool by_columns)
{
    return tdb_h5_add_sparse(sink->context, path, x, by_columns ? TDB_H5_CSC : TDB_H5_CSR);
}

static tdb_status add_records(const tdb_element_sink *sink, const char *path,
                              const tdb_attribute *names, tdb_expr *const *fields)
{
    return tdb_h5_add_records(sink->context, path, names->count, names->strings, fields);
}

static tdb_status mark(const tdb_element_sink *sink, const char *path, const char *type,
                       const char *version)
{
    return tdb_h5_mark(sink->context, path, type, version);
}

static tdb_status annotate(const tdb_element_sink *sink, const char *path,
                           const tdb_attributes *list)
{
    return tdb_h5_annotate(sink->context, path, list);
}

static tdb_status write_file(const tdb_h5_file *file, const tdb_exported *exported)
{
    const tdb_element_sink sink = {(void *)file, exists, add,     add_sparse,
                                   add_records,  mark,   annotate};
    tdb_arrangement arrangement;
    tdb_status status = tdb_arrange(exported, &arrangement);
    if (!status)
        status = tdb_write_arrangement(&sink, &arrangement);
    tdb_free(arrangement.elements.items);
    return status;
}

static tdb_status write_anndata(tdb_output *output, const tdb_exported *exported)
{
    return tdb_h5_write_file(output, exported, write_file);
}

const tdb_format tdb_anndata_format = {"h5ad", ".h5ad", tdb_anndata_read, write_anndata,
                                       TDB_IS_CONTAINER | TDB_HOLDS_TEXT};
