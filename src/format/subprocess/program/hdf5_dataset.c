/* How an HDF5 dataset is stored, and its cells. */
#include "format/subprocess/program/program.h"

enum { LEAST_CACHE = 1 << 20 };

static tdb_status examine_chunks(member *m, hid_t creation, bool native)
{
    tdb_member_facts *f = &m->facts;
    const int count = tdb_h5.H5Pget_nfilters(creation);
    bool shuffled = false, deflated = false;
    if (tdb_h5.H5Pget_chunk(creation, TDB_MAX_RANK, (hsize_t *)f->chunks) != f->rank ||
        tdb_cells((int)f->rank, f->chunks) < 1)
        return TDB_FAIL(TDB_EFORMAT, "its chunks do not fit its shape");
    for (int i = 0; i < count; i++) {
        char name[32] = "";
        H5Z_filter_t filter =
            tdb_h5.H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (tdb_h5.H5Zfilter_avail(filter) <= 0)
            return TDB_FAIL(TDB_ETYPE,
                            "needs HDF5's filter %d (%s); put its plugin in HDF5_PLUGIN_PATH",
                            filter, name);
        shuffled |= filter == H5Z_FILTER_SHUFFLE && i == 0;
        deflated |= filter == H5Z_FILTER_DEFLATE;
    }
    m->chunked = true;
    m->filtered = count > 0;
    if (native && deflated && count == 1 + shuffled)
        f->storage = shuffled ? TDB_STORAGE_SHUFFLED : TDB_STORAGE_DEFLATED;
    return TDB_OK;
}

static tdb_status examine_contiguous(tdb_member_facts *f, hid_t handle, bool native)
{
    const size_t size =
        (size_t)tdb_times(tdb_cells((int)f->rank, f->shape), (int64_t)tdb_dtype_size(f->dtype));
    tdb_row_major_runs((int)f->rank, f->shape, TDB_SOURCE_RUN, f->chunks);
    if ((f->offset = tdb_h5.H5Dget_offset(handle)) == HADDR_UNDEF ||
        !tdb_h5.H5Dget_storage_size(handle))
        return TDB_OK;
    if (f->offset > input.size || size > input.size - f->offset)
        return TDB_FAIL(TDB_EFORMAT, "the file is cut off before its end");
    f->storage = native ? TDB_STORAGE_PLAIN : TDB_STORAGE_OPAQUE;
    return TDB_OK;
}

static tdb_status examine(member *m, tdb_h5_scope *scope)
{
    tdb_member_facts *f = &m->facts;
    const char *what;
    hsize_t most[H5S_MAX_RANK];
    hid_t handle = tdb_h5_keep(scope, tdb_h5.H5Dopen2(hdf5_file, m->dataset, H5P_DEFAULT)), memory;
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Dget_type(handle));
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Dget_space(handle));
    hid_t creation = tdb_h5_keep(scope, tdb_h5.H5Dget_create_plist(handle));
    const int rank = tdb_h5.H5Sget_simple_extent_ndims(space);
    if (type < 0 || creation < 0 || rank < 0 || rank > TDB_MAX_RANK)
        return TDB_FAIL(TDB_EFORMAT, "its header is damaged");
    if (!(f->dtype = tdb_h5_dtype(scope, type, &memory, &what)))
        return TDB_FAIL(TDB_ETYPE, "holds %s", what);
    if (rank == 0 && tdb_h5.H5Sget_simple_extent_npoints(space) == 0)
        return TDB_FAIL(TDB_ETYPE, "has no shape and no value");
    f->rank = rank;
    tdb_h5.H5Sget_simple_extent_dims(space, (hsize_t *)f->shape, most);
    TDB_TRY(tdb_shape_check(rank, f->shape));
    for (int axis = 0; axis < rank; axis++)
        f->unlimited |= (tdb_axes)(most[axis] == H5S_UNLIMITED) << axis;
    const bool native = tdb_h5.H5Tequal(type, memory) > 0;
    return tdb_h5.H5Pget_layout(creation) == H5D_CHUNKED ? examine_chunks(m, creation, native)
                                                         : examine_contiguous(f, handle, native);
}

tdb_status hdf5_examine(member *m)
{
    tdb_h5_scope scope = {0};
    return tdb_h5_release(&scope, examine(m, &scope));
}

static struct {
    const member *owner;
    tdb_h5_scope scope;
    dataset dataset;
} opened;

void hdf5_close_dataset(void)
{
    opened.owner = NULL;
    tdb_h5_release(&opened.scope, TDB_OK);
}

/* A chunk that is read in several parts must stay in the cache, to be decoded once. */
const dataset *hdf5_dataset(const member *m)
{
    tdb_h5_scope *scope = &opened.scope;
    dataset *d = &opened.dataset;
    const char *unused;
    if (opened.owner == m)
        return d;
    hdf5_close_dataset();
    opened.owner = m;
    const int64_t chunk = tdb_times(tdb_cells((int)m->facts.rank, m->facts.chunks),
                                    (int64_t)tdb_dtype_size(m->facts.dtype));
    const hid_t access = tdb_h5_keep(scope, tdb_h5.H5Pcreate(*tdb_h5.dataset_access));
    tdb_h5.H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT,
                              (size_t)tdb_max(m->filtered ? chunk : 0, LEAST_CACHE),
                              H5D_CHUNK_CACHE_W0_DEFAULT);
    d->handle = tdb_h5_keep(scope, tdb_h5.H5Dopen2(hdf5_file, m->dataset, access));
    d->space = tdb_h5_keep(scope, tdb_h5.H5Dget_space(d->handle));
    tdb_h5_dtype(scope, tdb_h5_keep(scope, tdb_h5.H5Dget_type(d->handle)), &d->memory, &unused);
    return d;
}

tdb_status hdf5_read(const member *m, const tdb_box *box, void *out)
{
    const dataset *d = hdf5_dataset(m);
    const hsize_t *start = (const hsize_t *)box->start, *count = (const hsize_t *)box->count;
    tdb_h5_scope scope = {0};
    hid_t packed = tdb_h5_keep(&scope, tdb_h5.H5Screate_simple(box->rank, count, NULL));
    /* The library may leave alone what was never written. */
    memset(out, 0, (size_t)tdb_cells(box->rank, box->count) * tdb_dtype_size(m->facts.dtype));
    const bool failed =
        (box->rank &&
         tdb_h5.H5Sselect_hyperslab(d->space, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        tdb_h5.H5Dread(d->handle, d->memory, packed, d->space, H5P_DEFAULT, out) < 0;
    return tdb_h5_release(
        &scope, failed ? tdb_h5_explain(tdb_fail(TDB_EFORMAT, "its data cannot be read")) : TDB_OK);
}
