/* Reductions of dense streams. Each tile of the result folds its tiles of the operand in order.
 * Where the result has too few tiles to keep many threads busy, those runs are cut into parts whose
 * states are merged in order; the cuts depend only on shapes, so the bits do not change. */
#include "exec/plan/stream.h"
#include "exec/reduce/folding.h"

enum { ENOUGH_TASKS = 256, LEAST_DEPTH = 16 };

typedef struct reduce_stream {
    tdb_stream base;
    tdb_folding folding;
    int64_t tile[TDB_MAX_RANK]; /* of the operand */
    bool by_summaries;

    int64_t parts;    /* 1 if the work is not cut */
    tdb_tiling whole; /* of the result */
    size_t part_size;
    tdb_spill partials;
} reduce_stream;

/* The operand's tiles behind a tile of the result. */
static void tiles_behind(const reduce_stream *s, const tdb_box *result, tdb_tiling *tiling)
{
    const tdb_stream *input = s->base.inputs[0];
    tdb_box box = *result;
    for (int axis = 0; axis < box.rank; axis++)
        if (tdb_has_axis(s->folding.spec.axes, axis))
            box.count[axis] = input->shape[axis];
    tdb_tiling_init(tiling, &box, s->tile, input->grain.phase);
}

static tdb_status fold_one(const reduce_stream *s, const tdb_box *tile, bool single,
                           const tdb_states *states)
{
    const tdb_stream *input = s->base.inputs[0];
    if (single && s->by_summaries) {
        tdb_summary summary;
        tdb_knowledge known;
        TDB_TRY(tdb_stream_summarize(input, tile, &summary, &known));
        if (known == TDB_KNOWN_EXACTLY && tdb_folding_takes_summary(&s->folding, &summary)) {
            tdb_fold_summary(&s->folding, states, &summary);
            return TDB_OK;
        }
    }
    char *values;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(tdb_stream_fetch(input, tile, &values));
    return tdb_fold_tile(&s->folding, states, input->shape, tile, input->size, values);
}

static tdb_status fold_part(const reduce_stream *s, const tdb_box *result, int64_t part,
                            const tdb_states *states)
{
    tdb_tiling tiling;
    tiles_behind(s, result, &tiling);
    bool single = tdb_cells(result->rank, result->count) == 1;
    int64_t each = tdb_ceil_div(tiling.grid.pieces, s->parts);
    for (int64_t index = part * each; index < tdb_min((part + 1) * each, tiling.grid.pieces);
         index++) {
        tdb_box tile;
        tdb_tiling_tile(&tiling, index, &tile, NULL, NULL);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = fold_one(s, &tile, single, states);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static tdb_states partial(const reduce_stream *s, int64_t task, int64_t outputs)
{
    return tdb_states_in(&s->folding, s->partials.data + (size_t)task * s->part_size, outputs);
}

/* Tasks that follow each other read neighbouring chunks, as far as the parts allow. */
static tdb_status compute_partial(void *context, int64_t task)
{
    const reduce_stream *s = context;
    tdb_box result;
    tdb_tiling_tile(&s->whole, task % s->whole.grid.pieces, &result, NULL, NULL);
    int64_t outputs = tdb_cells(result.rank, result.count);
    tdb_states states;
    TDB_TRY(tdb_states_start(&s->folding, outputs, &states));
    TDB_TRY(fold_part(s, &result, task / s->whole.grid.pieces, &states));
    memcpy(partial(s, task, outputs).value, states.value, tdb_states_size(&s->folding, outputs));
    return TDB_OK;
}

static tdb_status compute_partials(tdb_stream *stream)
{
    reduce_stream *s = (reduce_stream *)stream;
    const tdb_stream *input = stream->inputs[0];
    int64_t tasks = s->parts * s->whole.grid.pieces;
    if (s->parts == 1)
        return TDB_OK;
    TDB_TRY(tdb_spill_create(stream->plan->job, tasks * (int64_t)s->part_size, &s->partials));
    return tdb_job_run(stream->plan->job,
                       &(tdb_tasks){compute_partial, s, tasks, "computing",
                                    tdb_stream_work(input, tdb_cells(input->rank, input->shape)),
                                    stream->own_bytes});
}

/* With parts, only a spool reads this stream, and so `result` is one of s->whole's tiles. */
static void merge_partials(const reduce_stream *s, const tdb_box *result, const tdb_states *states)
{
    int64_t index = 0, outputs = tdb_cells(result->rank, result->count);
    for (int axis = 0; axis < result->rank; axis++)
        index = index * s->whole.grid.along[axis] +
                (result->start[axis] + s->base.grain.phase[axis]) / s->whole.size[axis];
    for (int64_t part = 0; part < s->parts; part++) {
        tdb_states other = partial(s, part * s->whole.grid.pieces + index, outputs);
        s->folding.kernels->merge(states, (size_t)outputs, &other);
    }
}

static tdb_status compute_tile(const reduce_stream *s, const tdb_box *result, const tdb_window *out)
{
    int64_t outputs = tdb_cells(result->rank, result->count);
    tdb_states states;
    tdb_window from;
    TDB_TRY(tdb_states_start(&s->folding, outputs, &states));
    if (s->parts > 1)
        merge_partials(s, result, &states);
    else
        TDB_TRY(fold_part(s, result, 0, &states));
    TDB_TRY(tdb_states_finish(&s->folding, &states, outputs, &from.data));
    tdb_window_packed(&from, from.data, result->rank, result->count, s->base.size);
    tdb_copy(result->rank, result->count, s->base.size, out, &from);
    return TDB_OK;
}

static tdb_status read_reduce(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_tiling tiling;
    tdb_tiling_init(&tiling, box, stream->grain.size, stream->grain.phase);
    for (int64_t index = 0; index < tiling.grid.pieces; index++) {
        tdb_box result;
        tdb_window part;
        tdb_tiling_tile(&tiling, index, &result, out, &part);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = compute_tile((const reduce_stream *)stream, &result, &part);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static void release_partials(tdb_stream *stream)
{
    tdb_spill_free(&((reduce_stream *)stream)->partials);
}

static void choose_tile(reduce_stream *s)
{
    tdb_stream deep = *s->base.inputs[0];
    const tdb_axes axes = s->folding.spec.axes;
    /* A tile one cell deep would load and store a state for every element. */
    int64_t cells = tdb_tile_cells(deep.rank, deep.shape, deep.grain.size), depth = 1;
    for (int axis = 0; axis < deep.rank; axis++)
        depth *= tdb_has_axis(axes, axis) ? deep.grain.size[axis] : 1;
    if (!deep.grain.strict && depth < LEAST_DEPTH)
        tdb_tile_grow(deep.rank, deep.shape, axes,
                      tdb_min(cells * LEAST_DEPTH / depth, deep.plan->tile_cells), deep.grain.size);
    tdb_stream_tile(&deep, s->tile);

    s->base.grain.strict = deep.grain.strict;
    for (int axis = 0; axis < deep.rank; axis++)
        if (!tdb_has_axis(axes, axis)) {
            s->base.grain.size[axis] = s->tile[axis];
            s->base.grain.phase[axis] = deep.grain.phase[axis];
        }
}

static void choose_parts(reduce_stream *s)
{
    tdb_box box;
    tdb_tiling behind;
    tdb_box_whole(&box, s->base.rank, s->base.shape);
    tdb_tiling_init(&s->whole, &box, s->base.grain.size, s->base.grain.phase);
    tdb_tiling_tile(&s->whole, 0, &box, NULL, NULL);
    tiles_behind(s, &box, &behind);
    int64_t tiles = s->whole.grid.pieces;
    int64_t affordable =
        tdb_job_share(s->base.plan->job, TDB_SHARE_BLOCK) / 4 / (int64_t)s->part_size / tiles;
    s->parts = tdb_max(tdb_min(tdb_min(ENOUGH_TASKS / tiles, affordable), behind.grid.pieces), 1);
}

/* Leaves *stream NULL if the summary does not give the result. */
static tdb_status plan_from_one_summary(tdb_plan *plan, const tdb_expr *node,
                                        const tdb_stream *input, tdb_stream **stream)
{
    tdb_folding folding;
    tdb_box whole;
    tdb_summary summary;
    tdb_knowledge known;
    tdb_folding_init(&folding, node);
    tdb_box_whole(&whole, input->rank, input->shape);
    TDB_TRY(tdb_stream_summarize(input, &whole, &summary, &known));
    if (known != TDB_KNOWN_EXACTLY || !tdb_folding_takes_summary(&folding, &summary))
        return TDB_OK;
    tdb_scalar memory[2];
    tdb_states state = tdb_states_in(&folding, memory, 1);
    char *result;
    folding.kernels->start(&state, 1);
    tdb_fold_summary(&folding, &state, &summary);
    TDB_TRY(tdb_states_finish(&folding, &state, 1, &result));
    for (int axis = 0; axis < whole.rank; axis++)
        whole.count[axis] = 1;
    return tdb_plan_stream(
        plan,
        tdb_broadcast_to(tdb_constant(plan->txn, node->dtype, result), whole.rank, whole.count),
        NULL, stream);
}

void tdb_reduce_operand_region(const tdb_expr *node, const tdb_region *region, tdb_region *inner)
{
    *inner = *region;
    for (int axis = 0; axis < node->rank; axis++)
        if (tdb_has_axis(node->reduce.axes, axis)) {
            inner->count[axis] = node->operands[0]->shape[axis];
            inner->step[axis] = 1;
        }
}

tdb_status tdb_plan_reduce(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    static const tdb_stream_class class = {"reduce", read_reduce, compute_partials,
                                           .release = release_partials};
    tdb_expr *x = node->operands[0];
    tdb_region inner;
    tdb_stream *input;
    tdb_reduce_operand_region(node, region, &inner);
    int64_t depth =
        tdb_max(tdb_cells(inner.rank, inner.count) / tdb_cells(region->rank, region->count), 1);
    TDB_TRY(tdb_plan_stream(plan, x, &inner, &input));
    *stream = NULL;
    if (input->mostly_absent && tdb_cells(region->rank, region->count) == 1)
        TDB_TRY(plan_from_one_summary(plan, node, input, stream));
    if (*stream)
        return TDB_OK;
    reduce_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    *stream = &s->base;
    tdb_folding_init(&s->folding, node);
    s->by_summaries = tdb_folding_takes_summary(&s->folding, NULL);
    choose_tile(s);
    s->part_size =
        tdb_states_size(&s->folding, tdb_tile_cells(node->rank, region->count, s->base.grain.size));
    int64_t tile_cells = tdb_tile_cells(x->rank, input->shape, s->tile);
    s->base.weight = tdb_times(input->weight, depth);
    s->base.cell_bytes = 0;
    s->base.own_bytes = tdb_stream_memory(input, tile_cells) + tile_cells * (int64_t)input->size +
                        2 * (int64_t)s->part_size;

    /* A large result has tiles enough, and streams on to whatever reads it. */
    s->parts = 1;
    if (tdb_stream_bytes(*stream) > tdb_job_share(plan->job, TDB_SHARE_BLOCK) / 2)
        return TDB_OK;
    choose_parts(s);
    return tdb_materialize(stream);
}
