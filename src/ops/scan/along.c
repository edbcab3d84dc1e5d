#include "ops/scan/along.h"

#include "ops/walk.h"

void tdb_region_span(const tdb_region *region, int axis, int64_t *first, int64_t *end)
{
    const int64_t start = region->start[axis];
    const int64_t last = start + (region->count[axis] - 1) * region->step[axis];
    *first = tdb_min(start, last);
    *end = tdb_max(start, last) + 1;
}

void *tdb_along_create(const tdb_stream_class *class, size_t bytes, const tdb_expr *node,
                       const tdb_region *region, int axis, int64_t first, tdb_stream *input)
{
    tdb_along *s = tdb_stream_create(input->plan, class, bytes, node, region->count, 1, &input);
    if (!s)
        return NULL;
    s->axis = axis;
    tdb_region_whole(&s->wanted, region->rank, region->count);
    tdb_region_copy_axis(&s->wanted, axis, region, axis);
    s->wanted.start[axis] -= first;
    memcpy(s->tile, input->chunking.size, sizeof s->tile);
    memcpy(s->phase, input->chunking.phase, sizeof s->phase);
    return s;
}

void tdb_along_declare(tdb_along *s)
{
    const tdb_stream *input = s->base.inputs[0];
    s->base.chunking.strict = true;
    for (int axis = 0; axis < s->base.rank; axis++)
        tdb_chunking_set(&s->base.chunking, axis, s->tile[axis], s->phase[axis],
                         s->wanted.start[axis], s->wanted.step[axis], s->wanted.count[axis]);
    s->base.cell_bytes = 0;
    s->base.own_bytes =
        tdb_stream_memory(input, tdb_tile_cells(input->rank, input->shape, s->tile));
}

/* `part` ascends, and lies within one tile. */
static tdb_status read_part(const tdb_along *s, const tdb_region *part, const tdb_window *out)
{
    const int axis = s->axis;
    const size_t size = s->base.size;
    const int64_t start = part->start[axis];
    const int64_t skipped =
        s->from_tile_start ? tdb_min((start + s->phase[axis]) % s->tile[axis], start) : 0;
    tdb_box box;
    tdb_box_whole(&box, part->rank, part->count);
    memcpy(box.start, part->start, (size_t)box.rank * sizeof *box.start);
    box.start[axis] -= skipped;
    box.count[axis] = skipped + (part->count[axis] - 1) * part->step[axis] + 1;
    if (box.count[axis] == part->count[axis] &&
        tdb_window_is_packed(out, box.rank, box.count, size))
        return s->compute(s, &box, out->data);

    tdb_window all;
    tdb_window_packed(&all, tdb_scratch((size_t)tdb_cells(box.rank, box.count) * size), box.rank,
                      box.count, size);
    TDB_TRY(all.data ? s->compute(s, &box, all.data) : TDB_ENOMEM);
    all.data += skipped * all.stride[axis];
    all.stride[axis] *= part->step[axis];
    tdb_copy(part->rank, part->count, size, out, &all);
    return TDB_OK;
}

tdb_status tdb_along_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const tdb_along *s = (const tdb_along *)stream;
    tdb_region wanted, shifted, part;
    tdb_window window = *out, target;
    tdb_grid grid;
    tdb_region_part(&s->wanted, box, &wanted);
    tdb_region_ascend(&wanted, &window);
    shifted = wanted;
    for (int axis = 0; axis < box->rank; axis++)
        shifted.start[axis] += s->phase[axis];
    tdb_grid_init(&grid, &shifted, s->tile);
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        tdb_grid_piece(&grid, index, &piece, NULL);
        tdb_region_part(&wanted, &piece, &part);
        tdb_window_shift(&window, piece.rank, piece.start, &target);
        TDB_TRY_IN_SCRATCH(read_part(s, &part, &target));
    }
    return TDB_OK;
}

tdb_status tdb_read_by_tiles(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_tiling tiling;
    tdb_stream_tiling(stream, box, &tiling);
    for (int64_t index = 0; index < tiling.grid.pieces; index++) {
        tdb_box tile;
        tdb_window part;
        tdb_tiling_tile(&tiling, index, &tile, out, &part);
        TDB_TRY(tdb_job_poll());
        TDB_TRY(tdb_stream_read(stream, &tile, &part));
    }
    return TDB_OK;
}
