/* The chunks of an HDF5 dataset: their stored bytes, and which of them exist. */
#include <stdlib.h>
#include <time.h>

#include "format/subprocess/program/program.h"

#define LOOKUP_SECONDS 2e-6 /* for one chunk, roughly */
enum { FEW = 8 };           /* written chunks are few if they are at most one in so many */

/* 0 if it is absent. */
static size_t stored_size(const dataset *d, const int64_t *corner)
{
    hsize_t size = 0;
    return tdb_h5.H5Dget_chunk_storage_size(d->handle, (const hsize_t *)corner, &size) < 0 ? 0
                                                                                           : size;
}

/* False also if the chunk did not go through all the filters. */
static bool read_stored(const dataset *d, const int64_t *corner, void *bytes, size_t size)
{
    const hsize_t *at = (const hsize_t *)corner;
    uint32_t skipped_filters = 0;
#if H5Dread_chunk_vers == 2
    const herr_t result =
        tdb_h5.H5Dread_chunk(d->handle, H5P_DEFAULT, at, &skipped_filters, bytes, &size);
#else
    const herr_t result = tdb_h5.H5Dread_chunk(d->handle, H5P_DEFAULT, at, &skipped_filters, bytes);
    (void)size;
#endif
    return result >= 0 && !skipped_filters;
}

static void find_corner(const tdb_grid *grid, int64_t index, int64_t *corner)
{
    tdb_box piece;
    tdb_grid_piece(grid, index, &piece, corner);
    for (int axis = 0; axis < piece.rank; axis++)
        corner[axis] *= grid->size[axis];
}

void hdf5_put_chunks(const member *m, const tdb_request *request)
{
    const dataset *d = hdf5_dataset(m);
    tdb_region region;
    tdb_grid grid;
    tdb_grid_over(&grid, &region, &request->box, m->facts.chunks);
    for (int64_t i = 0; i < request->count; i++) {
        int64_t corner[TDB_MAX_RANK];
        find_corner(&grid, request->first + i, corner);
        size_t size = stored_size(d, corner);
        size = size <= TDB_WINDOW_SIZE ? size : 0;
        put_number(size);
        void *bytes = answer_room(size);
        if (size && !read_stored(d, corner, bytes, size))
            memset(bytes, 0, size); /* which does not inflate */
    }
}

/* Before 1.14.3 the library's addresses leave out the block that may precede the HDF5 part. */
void hdf5_put_extent(const member *m, const int64_t *corner)
{
    unsigned skipped_filters = 0;
    haddr_t address = 0;
    hsize_t size = 0, preamble = 0;
    const bool found =
        tdb_h5.H5Dget_chunk_info_by_coord(hdf5_dataset(m)->handle, (const hsize_t *)corner,
                                          &skipped_filters, &address, &size) >= 0;
    tdb_h5_scope scope = {0};
    if (!H5_VERSION_GE(1, 14, 3))
        tdb_h5.H5Pget_userblock(tdb_h5_keep(&scope, tdb_h5.H5Fget_create_plist(hdf5_file)),
                                &preamble);
    tdb_h5_release(&scope, TDB_OK);
    const tdb_extent extent = {address + preamble, found && !skipped_filters ? size : 0};
    put_bytes(&extent, sizeof extent);
}

typedef struct listing {
    const dataset *dataset;
    int rank;
    hsize_t shape[H5S_MAX_RANK]; /* a NetCDF variable may reach beyond it */
    hsize_t count;               /* of written chunks */
    int64_t *corners;
} listing;

static bool is_written(const listing *l, const int64_t *corner)
{
    for (int axis = 0; axis < l->rank; axis++)
        if ((hsize_t)corner[axis] >= l->shape[axis])
            return false;
    return l->count && stored_size(l->dataset, corner);
}

static int compare_corners(const void *a, const void *b, void *rank)
{
    const int64_t *x = a, *y = b;
    for (int axis = 0; axis < *(const int *)rank; axis++)
        if (x[axis] != y[axis])
            return x[axis] < y[axis] ? -1 : 1;
    return 0;
}

/* For some kinds of index the library gives wrong corners, so they are checked. */
static bool list_from_index(listing *l)
{
    const size_t rank = (size_t)l->rank;
    for (size_t i = 0; i < l->count; i++) {
        int64_t *corner = l->corners + i * rank;
        if (tdb_h5.H5Dget_chunk_info(l->dataset->handle, l->dataset->space, i, (hsize_t *)corner,
                                     NULL, NULL, NULL) < 0 ||
            !is_written(l, corner))
            return false;
    }
    qsort_r(l->corners, l->count, rank * sizeof *l->corners, compare_corners, &l->rank);
    for (size_t i = 1; i < l->count; i++)
        if (!compare_corners(l->corners + (i - 1) * rank, l->corners + i * rank, &l->rank))
            return false;
    return true;
}

static bool list_by_looking(listing *l, const tdb_grid *grid)
{
    size_t found = 0;
    for (int64_t i = 0; found < l->count && i < grid->pieces; i++) {
        int64_t *corner = l->corners + found * (size_t)l->rank;
        find_corner(grid, i, corner);
        found += is_written(l, corner);
    }
    return found == l->count;
}

tdb_status hdf5_put_written(const member *m)
{
    listing l = {hdf5_dataset(m), (int)m->facts.rank};
    const hid_t handle = l.dataset->handle;
    tdb_region whole;
    tdb_grid grid;
    tdb_region_whole(&whole, l.rank, m->facts.shape);
    tdb_grid_init(&grid, &whole, m->facts.chunks);
    tdb_h5.H5Sget_simple_extent_dims(l.dataset->space, l.shape, NULL);

    const clock_t before = clock();
    const bool counted = m->chunked
                             ? tdb_h5.H5Dget_num_chunks(handle, l.dataset->space, &l.count) >= 0
                             : !tdb_h5.H5Dget_storage_size(handle);
    const double walk_seconds = (double)(clock() - before) / CLOCKS_PER_SEC;
    if (!counted || l.count > (hsize_t)grid.pieces / FEW)
        return TDB_OK;
    const size_t corner_size = (size_t)l.rank * sizeof *l.corners;
    if (!(l.corners = tdb_alloc((l.count + 1) * corner_size)))
        return TDB_ENOMEM;

    /* To tell where a chunk is, the library walks its index from the start, as it did to count. */
    const bool index_is_faster =
        (double)l.count * walk_seconds / 2 < (double)grid.pieces * LOOKUP_SECONDS;
    if ((index_is_faster && list_from_index(&l)) || list_by_looking(&l, &grid)) {
        int64_t blank[TDB_MAX_RANK], index = 0;
        do
            find_corner(&grid, index++, blank);
        while (is_written(&l, blank));
        put_bytes(blank, corner_size);
        put_bytes(l.corners, l.count * corner_size);
    }
    tdb_free(l.corners);
    return TDB_OK;
}
