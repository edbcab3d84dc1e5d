/* Reading by index arrays. From a tensor in memory this streams. Any other is either materialized,
 * or read block by block into a spill that holds the result: whichever takes less room. */
#include "exec/plan/foresee.h"
#include "ops/index/indexing.h"

typedef struct gather_stream {
    tdb_eager_stream eager;
    tdb_points points;
    tdb_tiling slab_tiles;
    tdb_slab_list result;
} gather_stream;

static void offsets_in(const tdb_box *box, const int64_t *stride, int64_t *offsets)
{
    int64_t filled = 1;
    offsets[0] = 0;
    for (int axis = box->rank; axis--; filled *= box->count[axis])
        for (int64_t i = 1; i < box->count[axis]; i++)
            for (int64_t j = 0; j < filled; j++)
                offsets[i * filled + j] = offsets[j] + i * stride[axis];
}

static tdb_status read_from_memory(const tdb_stream *stream, const tdb_box *box,
                                   const tdb_window *out)
{
    const tdb_placement *place = stream->node->extra;
    const tdb_stream *x = stream->inputs[0];
    tdb_box indexed = {place->rank};
    memcpy(indexed.start, box->start + place->at, (size_t)place->rank * sizeof *box->start);
    memcpy(indexed.count, box->count + place->at, (size_t)place->rank * sizeof *box->count);
    size_t count = (size_t)tdb_cells(indexed.rank, indexed.count);
    int64_t shape[TDB_MAX_RANK], *offsets = tdb_scratch(2 * count * sizeof *offsets);
    if (!offsets)
        return TDB_ENOMEM;
    memset(offsets, 0, count * sizeof *offsets);
    offsets_in(&indexed, out->stride + place->at, offsets + count);

    tdb_window from = *x->memory;
    tdb_stream *const *index = stream->inputs + 1;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t stride = from.stride[axis];
        if (!tdb_has_axis(place->axes, axis)) {
            shape[axis] = box->count[tdb_placed_axis(place, axis)];
            from.data += box->start[tdb_placed_axis(place, axis)] * stride;
            continue;
        }
        char *coordinates;
        TDB_TRY(tdb_stream_fetch(*index++, &indexed, &coordinates));
        for (size_t i = 0; i < count; i++)
            offsets[i] += ((const int64_t *)coordinates)[i] * stride;
        shape[axis] = 1;
    }
    tdb_slab_list to;
    tdb_placement_list(place, x->rank, out, box->count, &to);
    tdb_move_slabs(
        &(tdb_slabs){x->dtype, x->rank, shape, count, &to.window, &from, offsets + count, offsets},
        false);
    return TDB_OK;
}

static tdb_status read_block(void *context, int64_t task)
{
    const gather_stream *s = context;
    const tdb_stream *x = s->eager.base.inputs[0];
    const int64_t group = task / s->slab_tiles.grid.pieces;
    tdb_box box;
    tdb_region whole, part;
    tdb_window cells;
    tdb_slab_list list = s->result;
    tdb_tiling_tile(&s->slab_tiles, task % s->slab_tiles.grid.pieces, &box, &s->result.window,
                    &list.window);
    tdb_points_bounds(&s->points, group, &box);
    TDB_TRY(tdb_stream_fetch(x, &box, &cells.data));
    tdb_window_packed(&cells, cells.data, box.rank, box.count, x->size);
    tdb_region_whole(&whole, x->rank, x->shape);
    tdb_region_part(&whole, &box, &part);
    tdb_points_move(&s->points, group, TDB_MOVE_READ, x->dtype, &part, &cells, &list);
    return TDB_OK;
}

static tdb_status foresee_block(void *context, int64_t task, tdb_foresight sight)
{
    const gather_stream *s = context;
    tdb_box box;
    tdb_tiling_tile(&s->slab_tiles, task % s->slab_tiles.grid.pieces, &box, NULL, NULL);
    tdb_points_bounds(&s->points, task / s->slab_tiles.grid.pieces, &box);
    return tdb_stream_foresee(s->eager.base.inputs[0], &box, sight);
}

static tdb_status read_blocks(tdb_stream *stream)
{
    gather_stream *s = (gather_stream *)stream;
    const tdb_placement *place = stream->node->extra;
    const tdb_stream *x = stream->inputs[0];
    tdb_job *job = stream->plan->job;
    int64_t size[TDB_MAX_RANK];
    tdb_box slab;
    tdb_box_whole(&slab, x->rank, x->shape);
    tdb_stream_tile(x, size);
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(place->axes, axis)) {
            slab.count[axis] = 1;
            size[axis] = x->chunking.strict ? x->chunking.size[axis] : size[axis];
        }
    tdb_tiling_init(&s->slab_tiles, &slab, size, x->chunking.phase);
    TDB_TRY(tdb_eager_allocate(&s->eager));
    tdb_placement_list(place, x->rank, &s->eager.window, stream->shape, &s->result);
    TDB_TRY(tdb_points_read(&s->points, job, x->rank, place->axes,
                            tdb_cells(place->rank, stream->shape + place->at), stream->inputs + 1));
    TDB_TRY(tdb_points_group(&s->points, job, x->shape, size, x->chunking.phase));
    int64_t tasks = s->points.group_count * s->slab_tiles.grid.pieces;
    int64_t cells = tdb_tile_cells(x->rank, x->shape, size);
    tdb_status status = tdb_plan_run(stream->plan,
                                     &(tdb_tasks){read_block, s, tasks, "computing",
                                                  tdb_stream_work(x, tdb_times(tasks, cells)),
                                                  tdb_stream_memory(x, cells)},
                                     foresee_block);
    tdb_points_free(&s->points);
    return status;
}

static tdb_footprint blocks_footprint(const tdb_stream *stream)
{
    const tdb_placement *place = stream->node->extra;
    return (tdb_footprint){
        tdb_stream_bytes(stream),
        tdb_points_bytes(tdb_cells(place->rank, stream->shape + place->at), place->axes)};
}

static void release_blocks(tdb_stream *stream)
{
    tdb_points_free(&((gather_stream *)stream)->points);
    tdb_eager_release(stream);
}

static tdb_status plan_from_memory(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_stream **inputs, tdb_stream **stream)
{
    static const tdb_stream_class class = {"gather", read_from_memory, .gathers = true};
    const tdb_placement *place = node->extra;
    const int64_t *shape = region->count + place->at;
    bool read_again = tdb_cells(node->rank, region->count) > tdb_cells(place->rank, shape);
    for (int i = 0; i < (read_again ? node->count : 1); i++)
        TDB_TRY(tdb_materialize(&inputs[i]));
    tdb_chunking chunking = inputs[1]->chunking;
    TDB_TRY(tdb_chunking_merge(plan, &chunking, place->rank, shape, tdb_all_axes(place->rank),
                               node->count - 2, inputs + 2));
    if (!(*stream = tdb_stream_create(plan, &class, sizeof **stream, node, region->count,
                                      node->count, inputs)))
        return TDB_ENOMEM;
    (*stream)->cell_bytes += 2 * sizeof(int64_t);
    (*stream)->chunking.strict = chunking.strict;
    for (int axis = 0; axis < place->rank; axis++) {
        (*stream)->chunking.size[place->at + axis] = chunking.size[axis];
        (*stream)->chunking.phase[place->at + axis] = chunking.phase[axis];
    }
    return TDB_OK;
}

static tdb_status plan_gather(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_stream **stream)
{
    static const tdb_stream_class class = {"gather by chunk",
                                           tdb_eager_read,
                                           read_blocks,
                                           .release = release_blocks,
                                           .footprint = blocks_footprint,
                                           .gathers = true};
    tdb_expr *runs =
        tdb_cells(node->rank, region->count) > plan->most_cells ? tdb_runs_of_picks(node) : NULL;
    if (!tdb_failed(runs))
        return tdb_plan_stream(plan, runs, region, stream);
    tdb_region regions[2];
    tdb_stream *inputs[TDB_MAX_RANK + 1];
    tdb_placement_split(node->extra, node->operands[0], region, &regions[0], &regions[1]);
    for (int i = 0; i < node->count; i++)
        TDB_TRY(tdb_plan_stream(plan, node->operands[i], &regions[i > 0], &inputs[i]));
    double result = (double)tdb_cells(node->rank, region->count) * (double)inputs[0]->size;
    double points = (double)tdb_stream_bytes(inputs[1]) * (node->count + 1);
    if (inputs[0]->memory || (double)tdb_stream_bytes(inputs[0]) <= result + 2 * points)
        return plan_from_memory(plan, node, region, inputs, stream);
    gather_stream *s =
        tdb_stream_create(plan, &class, sizeof *s, node, region->count, node->count, inputs);
    if (!s)
        return TDB_ENOMEM;
    tdb_eager_declare(&s->eager);
    *stream = &s->eager.base;
    return TDB_OK;
}

static const tdb_operator gather = {"gather", plan_gather, tdb_plan_gather_entries};

bool tdb_is_gather(const tdb_expr *node)
{
    return node->kind == TDB_NODE_OPERATOR && node->operator== & gather;
}

tdb_expr *tdb_gather_node(const tdb_indexing *indexing)
{
    if (!indexing->x->fill || indexing->rank)
        return tdb_selection_node(indexing, &gather, indexing->count);
    tdb_indexing listed = *indexing;
    TDB_BUILD(indexing->x->txn, tdb_indexing_lift(&listed));
    return tdb_drop_axes(tdb_gather_node(&listed), 1);
}
