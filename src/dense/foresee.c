/* Which chunks a region will need of a store on a server, or on a disk. */
#include "dense/foresee.h"

#include "base/error.h"

/* The index of so many chunks is about a round trip's worth of bytes. */
enum { CHUNKS_GUESSED = 4096 };

/* A disk is kept busy by far less, and the cache may have little room. */
enum { CHUNKS_GUESSED_OF_A_DISK = 256, BYTES_GUESSED_OF_A_DISK = 32 << 20 };

/* Chunks that differ only on the last axis are neighbours in the index. */
static tdb_status want_rows(const tdb_zone *zone)
{
    const int rank = zone->cells.rank;
    const int64_t row = rank && zone->grid.pieces ? zone->grid.along[rank - 1] : 1;
    for (int64_t index = 0; index < zone->grid.pieces; index += row) {
        tdb_box piece;
        int64_t first[TDB_MAX_RANK], last[TDB_MAX_RANK];
        tdb_zone_piece(zone, index, &piece, first);
        tdb_zone_piece(zone, index + row - 1, &piece, last);
        TDB_TRY(tdb_blocks_want(zone->tensor, first, last));
    }
    return TDB_OK;
}

tdb_status tdb_dense_foresee(const tdb_stored *tensor, const tdb_region *region,
                             tdb_foresight sight)
{
    tdb_region ascending = *region;
    tdb_chunk_grid grid;
    tdb_region_ascend(&ascending, NULL);
    tdb_chunk_grid_init(&grid, tensor, &ascending);
    if (sight == TDB_WANT_INDEX && grid.pieces >= tensor->blocks)
        return tdb_blocks_want(tensor, NULL, NULL);
    if (sight == TDB_WANT_INDEX) {
        TDB_TRY(want_rows(&grid.body));
        return tensor->tail.open ? want_rows(&grid.tail) : TDB_OK;
    }
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_chunk_grid_piece(&grid, index, &piece, cell);
        TDB_TRY(tdb_block_expect(tensor, cell, sight));
    }
    return TDB_OK;
}

/* Whether an ascending region skips a third or more of the chunks between its first and last. */
static bool leaps(const tdb_stored *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->schema;
    tdb_chunk_grid grid;
    tdb_chunk_grid_init(&grid, tensor, region);
    double distance = 0;
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t chunk = schema->chunks[axis], first = region->start[axis],
                      last = first + (region->count[axis] - 1) * region->step[axis],
                      passed = last / chunk - first / chunk;
        distance = distance * (double)tdb_ceil_div(schema->shape[axis], chunk) + (double)passed;
    }
    return 3 * (double)grid.pieces <= 2 * distance;
}

/* The system reads ahead of a scan of a disk by itself, and more cheaply. */
static int64_t chunks_to_guess(const tdb_stored *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->schema;
    if (tdb_records_are_remote(tensor->view.records))
        return CHUNKS_GUESSED;
    if (!leaps(tensor, region))
        return 0;
    int64_t bytes = (int64_t)tdb_dtype_size(schema->dtype);
    for (int axis = 0; axis < schema->rank; axis++)
        bytes *= tdb_min(schema->chunks[axis], schema->shape[axis]);
    return tdb_min(BYTES_GUESSED_OF_A_DISK / bytes, CHUNKS_GUESSED_OF_A_DISK);
}

tdb_status tdb_dense_guess(const tdb_stored *tensor, const tdb_region *whole,
                           const tdb_region *part)
{
    tdb_region all = *whole, rest = *part;
    tdb_chunk_grid grid;
    tdb_box piece;
    int64_t cell[TDB_MAX_RANK];
    bool unforeseen;
    tdb_region_ascend(&all, NULL);
    const int64_t most = chunks_to_guess(tensor, &all);
    if (!most)
        return TDB_OK;
    tdb_region_ascend(&rest, NULL);
    tdb_chunk_grid_init(&grid, tensor, &rest);
    tdb_chunk_grid_piece(&grid, 0, &piece, cell);
    TDB_TRY(tdb_block_is_unforeseen(tensor, cell, &unforeseen));
    if (!unforeseen)
        return TDB_OK;

    /* From the last axis, take in all of each that fits, and then go on along the next. */
    for (int axis = rest.rank; axis-- && grid.pieces < most;) {
        const int64_t passed = (rest.start[axis] - all.start[axis]) / all.step[axis];
        const int64_t chunk = tdb_ceil_div(tensor->schema.chunks[axis], all.step[axis]);
        const int64_t room = tdb_times(most / grid.pieces, tdb_max(chunk, rest.count[axis]));
        const bool fits = all.count[axis] <= room;
        rest.start[axis] = fits ? all.start[axis] : rest.start[axis];
        rest.count[axis] = fits ? all.count[axis] : tdb_min(room, all.count[axis] - passed);
        rest.step[axis] = all.step[axis];
        tdb_chunk_grid_init(&grid, tensor, &rest);
    }
    TDB_TRY(tdb_dense_foresee(tensor, &rest, TDB_WANT_INDEX));
    return tdb_dense_foresee(tensor, &rest, TDB_GUESS_VALUES);
}
