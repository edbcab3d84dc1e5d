/* How an HDF5 dataset is stored, and its cells. */
#include "format/subprocess/program/program.h"

enum { LEAST_CACHE = 1 << 20, LONGEST_ELEMENT = 1 << 16 };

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
        if (filter == LZF_FILTER)
            TDB_TRY(hdf5_add_lzf());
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
    else if (native && !count && f->rank == 1)
        f->storage = TDB_STORAGE_CHUNKED;
    return TDB_OK;
}

static tdb_status examine_contiguous(tdb_member_facts *f, hid_t handle, bool native)
{
    const int64_t least = f->dtype == TDB_STR ? 1 : (int64_t)tdb_dtype_size(f->dtype);
    const size_t size = (size_t)tdb_times(tdb_cells((int)f->rank, f->shape), least);
    tdb_row_major_runs((int)f->rank, f->shape, TDB_SOURCE_RUN, f->chunks);
    if ((f->offset = tdb_h5.H5Dget_offset(handle)) == HADDR_UNDEF ||
        !tdb_h5.H5Dget_storage_size(handle))
        return TDB_OK;
    if (f->offset > input.size || size > input.size - f->offset)
        return TDB_FAIL(TDB_EFORMAT, "the file is cut off before its end");
    f->storage = native ? TDB_STORAGE_PLAIN : TDB_STORAGE_OPAQUE;
    return TDB_OK;
}

/* Set the types of `d`, given its handle. *width is the length of a field's vectors, or 0. */
static tdb_status find_types(const member *m, tdb_h5_scope *scope, dataset *d, tdb_dtype *dtype,
                             hsize_t *width)
{
    const char *what;
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Dget_type(d->handle));
    if (m->field)
        type = tdb_h5_keep(scope, tdb_h5.H5Tget_member_type(
                                      type, (unsigned)tdb_h5.H5Tget_member_index(type, m->field)));
    *width = 0;
    if (m->field && tdb_h5.H5Tget_class(type) == H5T_ARRAY &&
        tdb_h5.H5Tget_array_ndims(type) == 1) {
        tdb_h5.H5Tget_array_dims2(type, width);
        type = tdb_h5_keep(scope, tdb_h5.H5Tget_super(type));
    }
    if (type < 0)
        return TDB_FAIL(TDB_EFORMAT, "its header is damaged");
    if (tdb_h5.H5Tget_class(d->element = type) == H5T_STRING)
        *dtype = TDB_STR;
    else if (!(*dtype = tdb_h5_dtype(scope, type, &d->element, &what)))
        return TDB_FAIL(TDB_ETYPE, "holds %s", what);
    if (*width > LONGEST_ELEMENT || (tdb_h5.H5Tget_size(type) > LONGEST_ELEMENT && m->facts.rank))
        return TDB_FAIL(TDB_ETYPE, "has elements over 64 KiB");
    d->memory = d->element;
    if (m->field) {
        type =
            *width ? tdb_h5_keep(scope, tdb_h5.H5Tarray_create2(d->element, 1, width)) : d->element;
        d->memory = tdb_h5_keep(scope, tdb_h5.H5Tcreate(H5T_COMPOUND, tdb_h5.H5Tget_size(type)));
        tdb_h5.H5Tinsert(d->memory, m->field, 0, type);
    }
    return TDB_OK;
}

/* The shape is found first, since it tells how much is lost if the rest cannot be held. */
static tdb_status examine(member *m, tdb_h5_scope *scope)
{
    tdb_member_facts *f = &m->facts;
    hsize_t most[H5S_MAX_RANK], width;
    tdb_dtype dtype;
    dataset d = {tdb_h5_keep(scope, tdb_h5.H5Dopen2(hdf5_file, m->dataset, H5P_DEFAULT))};
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Dget_type(d.handle));
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Dget_space(d.handle));
    hid_t creation = tdb_h5_keep(scope, tdb_h5.H5Dget_create_plist(d.handle));
    const int rank = tdb_h5.H5Sget_simple_extent_ndims(space);
    if (type < 0 || creation < 0 || rank < 0 || rank > TDB_MAX_RANK - (m->field != NULL))
        return TDB_FAIL(TDB_EFORMAT, "its header is damaged");
    if (rank == 0 && tdb_h5.H5Sget_simple_extent_npoints(space) == 0)
        return TDB_FAIL(TDB_ETYPE, "has no shape and no value");
    f->rank = rank;
    tdb_h5.H5Sget_simple_extent_dims(space, (hsize_t *)f->shape, most);
    TDB_TRY(tdb_shape_check(rank, f->shape));
    f->bytes =
        tdb_times(tdb_cells(rank, f->shape), m->field ? 1 : (int64_t)tdb_h5.H5Tget_size(type));
    TDB_TRY(find_types(m, scope, &d, &dtype, &width));
    f->dtype = dtype;
    m->stored_size = (int64_t)tdb_h5.H5Tget_size(type);
    if (dtype == TDB_STR || m->field) /* in the file, a pointer to text takes 16 bytes */
        m->stored_size *= 2;
    for (int axis = 0; axis < rank; axis++)
        f->unlimited |= (tdb_axes)(most[axis] == H5S_UNLIMITED) << axis;
    const bool native = dtype != TDB_STR && tdb_h5.H5Tequal(type, d.memory) > 0;
    TDB_TRY(tdb_h5.H5Pget_layout(creation) == H5D_CHUNKED
                ? examine_chunks(m, creation, native)
                : examine_contiguous(f, d.handle, native));
    if (m->field)
        f->storage = TDB_STORAGE_FIELD;
    if (width) {
        f->chunks[f->rank] = 1;
        f->shape[f->rank++] = (int64_t)width;
    }
    return TDB_OK;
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
    hsize_t width;
    if (opened.owner == m)
        return d;
    hdf5_close_dataset();
    opened.owner = m;
    const int64_t chunk = tdb_times(tdb_cells((int)m->facts.rank, m->facts.chunks), m->stored_size);
    const hid_t access = tdb_h5_keep(scope, tdb_h5.H5Pcreate(*tdb_h5.dataset_access));
    tdb_h5.H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT,
                              (size_t)tdb_max(m->filtered ? chunk : 0, LEAST_CACHE),
                              H5D_CHUNK_CACHE_W0_DEFAULT);
    d->handle = tdb_h5_keep(scope, tdb_h5.H5Dopen2(hdf5_file, m->dataset, access));
    d->space = tdb_h5_keep(scope, tdb_h5.H5Dget_space(d->handle));
    find_types(m, scope, d, &(tdb_dtype){0}, &width);
    d->rank = (int)m->facts.rank - (width > 0);
    return d;
}

tdb_status hdf5_read(const member *m, const tdb_box *box, void *out)
{
    const dataset *d = hdf5_dataset(m);
    const hsize_t *start = (const hsize_t *)box->start, *count = (const hsize_t *)box->count;
    tdb_h5_scope scope = {0};
    hid_t packed = tdb_h5_keep(&scope, tdb_h5.H5Screate_simple(d->rank, count, NULL));
    /* The library may leave alone what was never written. */
    memset(out, 0, (size_t)tdb_cells(d->rank, box->count) * tdb_h5.H5Tget_size(d->memory));
    const bool failed =
        (d->rank &&
         tdb_h5.H5Sselect_hyperslab(d->space, H5S_SELECT_SET, start, NULL, count, NULL) < 0) ||
        tdb_h5.H5Dread(d->handle, d->memory, packed, d->space, H5P_DEFAULT, out) < 0;
    return tdb_h5_release(
        &scope, failed ? tdb_h5_explain(tdb_fail(TDB_EFORMAT, "its data cannot be read")) : TDB_OK);
}
