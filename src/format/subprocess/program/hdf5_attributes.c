/* The attributes of HDF5 objects. One of several axes is read as a flat list. */
#include "format/subprocess/program/program.h"

static tdb_status read_attribute(hid_t object, const char *name, tdb_h5_scope *scope)
{
    const char *what;
    hid_t attribute = tdb_h5_keep(scope, tdb_h5.H5Aopen(object, name, H5P_DEFAULT)), memory;
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Aget_type(attribute));
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Aget_space(attribute));
    const hssize_t count = tdb_h5.H5Sget_simple_extent_npoints(space);
    const tdb_dtype dtype = tdb_h5_dtype(scope, type, &memory, &what);
    if (type < 0 || count < 0)
        return TDB_FAIL(TDB_EFORMAT, "attribute '%s' is damaged", name);
    if (!dtype && tdb_h5.H5Tget_class(type) != H5T_STRING)
        return TDB_FAIL(TDB_ETYPE, "holds %s", what);
    memory = dtype ? memory : type;
    const size_t size = (size_t)tdb_times(count, (int64_t)tdb_h5.H5Tget_size(memory));
    if (size > LARGEST_ATTRIBUTE)
        return TDB_FAIL(TDB_ETYPE, "is over 32 MiB");
    char *values = tdb_alloc_zero(size + 1);
    if (!values)
        return TDB_ENOMEM;
    const bool read = !count || tdb_h5.H5Aread(attribute, memory, values) >= 0;
    if (read)
        put_attribute(name, dtype, tdb_h5.H5Sget_simple_extent_ndims(space) > 0, (size_t)count);
    if (read && dtype)
        put_bytes(values, size);
    else if (read)
        hdf5_put_strings(type, (size_t)count, values, false);
    tdb_free(values);
    return read ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "attribute '%s' is damaged", name);
}

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *info, void *unused)
{
    tdb_h5_scope scope = {0};
    (void)info, (void)unused;
    const tdb_status status = tdb_h5_release(&scope, read_attribute(object, name, &scope));
    if (status != TDB_ETYPE)
        return (herr_t)status;
    put_left_out(name);
    return 0;
}

tdb_status hdf5_put_attributes(hid_t object, const char *owner)
{
    const herr_t result =
        tdb_h5.H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_attribute, NULL);
    return result < 0
               ? tdb_h5_explain(tdb_fail(TDB_EFORMAT, "the attributes of '%s' are damaged", owner))
               : (tdb_status)result;
}
