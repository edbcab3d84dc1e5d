/* Which cells a chunk stands for, and which chunks a region meets. */
#include "dense/dense.h"

bool tdb_chunk_region(const tdb_stored *tensor, const int64_t *cell, tdb_region *region)
{
    const int64_t *lengths = tdb_chunk_lengths(tensor, cell);
    const tdb_tail *tail = &tensor->tail;
    const bool in_tail = tdb_in_tail(tensor, cell);
    bool has_cells = true;
    region->rank = tensor->schema.rank;
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t corner = tdb_chunk_corner(tensor, cell, axis);
        int64_t end = tensor->schema.shape[axis];
        if (tail->open && axis == tail->axis && !in_tail)
            end = tdb_min(end, tail->start);
        region->start[axis] = tdb_max(corner, tdb_zone_start(tensor, in_tail, axis));
        region->count[axis] = tdb_min(end - corner, lengths[axis]) - (region->start[axis] - corner);
        region->step[axis] = 1;
        has_cells &= region->count[axis] > 0;
    }
    return has_cells;
}

void tdb_zone_init(tdb_zone *zone, const tdb_stored *tensor, const tdb_region *region, bool in_tail)
{
    const tdb_tail *tail = &tensor->tail;
    tdb_region *cells = &zone->cells;
    zone->tensor = tensor;
    zone->in_tail = in_tail;
    zone->chunks = in_tail ? tail->chunks : tensor->schema.chunks;
    zone->passed = 0;
    cells->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        cells->start[axis] = region->start[axis] + tensor->origin[axis];
        cells->count[axis] = region->count[axis];
        cells->step[axis] = region->step[axis];
    }
    if (tail->open) {
        const int axis = tail->axis;
        const int64_t in_body = tdb_region_clip(region, axis, 0, tail->start, NULL);
        zone->passed = in_tail ? in_body : 0;
        cells->count[axis] = in_tail ? cells->count[axis] - in_body : in_body;
        if (cells->count[axis])
            cells->start[axis] += zone->passed * cells->step[axis];
    }
    tdb_grid_init(&zone->grid, cells, zone->chunks);
}

static int64_t mark_of(const tdb_zone *zone, int axis)
{
    return zone->in_tail && axis == 0 ? TDB_TAIL_MARK : 0;
}

int64_t tdb_zone_place(const tdb_zone *zone, int axis, int64_t index)
{
    return (index + zone->tensor->origin[axis]) / zone->chunks[axis] + mark_of(zone, axis);
}

void tdb_zone_piece(const tdb_zone *zone, int64_t index, tdb_box *piece, int64_t *cell)
{
    tdb_grid_piece(&zone->grid, index, piece, cell);
    if (!zone->in_tail)
        return;
    piece->start[zone->tensor->tail.axis] += zone->passed;
    if (cell)
        cell[0] += TDB_TAIL_MARK;
}

void tdb_chunk_grid_init(tdb_chunk_grid *grid, const tdb_stored *tensor, const tdb_region *region)
{
    tdb_zone_init(&grid->body, tensor, region, false);
    grid->tail.grid.pieces = 0;
    if (tensor->tail.open)
        tdb_zone_init(&grid->tail, tensor, region, true);
    grid->pieces = grid->body.grid.pieces + grid->tail.grid.pieces;
}

void tdb_chunk_grid_piece(const tdb_chunk_grid *grid, int64_t index, tdb_box *piece, int64_t *cell)
{
    const int64_t in_body = grid->body.grid.pieces;
    if (index < in_body)
        tdb_zone_piece(&grid->body, index, piece, cell);
    else
        tdb_zone_piece(&grid->tail, index - in_body, piece, cell);
}

int64_t tdb_chunk_grid_index(const tdb_chunk_grid *grid, const int64_t *cell)
{
    const tdb_zone *zone = tdb_in_tail(grid->body.tensor, cell) ? &grid->tail : &grid->body;
    int64_t index = 0;
    for (int axis = 0; axis < zone->cells.rank; axis++) {
        const int64_t first = zone->cells.start[axis] / zone->chunks[axis] + mark_of(zone, axis);
        index = index * zone->grid.along[axis] + (cell[axis] - first);
    }
    return zone->in_tail ? grid->body.grid.pieces + index : index;
}
