/* Results that are not kept: each tile of one is computed as it is read, from the cells that reach
 * it. Also the choice between that and a pass. */
#include "exec/plan/foresee.h"
#include "exec/reduce/reducing.h"

enum { LEAST_DEPTH = 16 };

static bool find_source(const tdb_reducing *s, int64_t index, tdb_box *box)
{
    if (s->reducer.map->find_source)
        return s->reducer.map->find_source(&s->reducer, index, box);
    tdb_reduce_span(s, s->reducer.operand->shape, box);
    return index == 0;
}

static tdb_status compute_tile(const tdb_reducing *s, const tdb_box *result, const tdb_window *out)
{
    tdb_partial partial = {result->rank, result->start, result->count};
    tdb_box box = *result;
    TDB_TRY(tdb_partial_create(&s->reducer, &partial));
    for (int64_t source = 0; find_source(s, source, &box); source++, box = *result) {
        tdb_tiling tiles;
        tdb_tiling_init(&tiles, &box, s->sink.tile, s->sink.phase);
        for (int64_t index = 0; index < tiles.grid.pieces; index++) {
            tdb_tiling_tile(&tiles, index, &box, NULL, NULL);
            TDB_TRY_IN_SCRATCH(tdb_reduce_add_tile(s, &partial, &box));
        }
    }
    return tdb_reduce_emit(s, &partial, out);
}

tdb_status tdb_reduce_as_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const tdb_reducing *s = (const tdb_reducing *)stream;
    tdb_tiling tiling;
    tdb_tiling_init(&tiling, box, stream->chunking.size, stream->chunking.phase);
    for (int64_t index = 0; index < tiling.grid.pieces; index++) {
        tdb_box result;
        tdb_window part;
        tdb_tiling_tile(&tiling, index, &result, out, &part);
        TDB_TRY_IN_SCRATCH(compute_tile(s, &result, &part));
    }
    return TDB_OK;
}

tdb_status tdb_reduce_foresee(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    tdb_stream *sink = (tdb_stream *)stream;
    tdb_tiling tiling;
    tdb_tiling_init(&tiling, box, stream->chunking.size, stream->chunking.phase);
    for (int64_t index = 0; index < tiling.grid.pieces; index++) {
        tdb_box result, cells;
        tdb_tiling_tile(&tiling, index, &result, NULL, NULL);
        for (int64_t source = 0; cells = result, find_source((tdb_reducing *)sink, source, &cells);
             source++)
            TDB_TRY(tdb_sink_foresee(1, &sink, &cells, sight));
    }
    return TDB_OK;
}

/* ---- Planning ---- */

static void choose_tile(tdb_reducing *s)
{
    tdb_stream deep = *s->reducer.operand;
    const tdb_axes axes = s->sink.reduced;
    /* A tile one cell deep would load and store a state for every element. */
    int64_t cells = tdb_tile_cells(deep.rank, deep.shape, deep.chunking.size), depth = 1;
    for (int axis = 0; axis < deep.rank; axis++)
        depth *= tdb_has_axis(axes, axis) ? deep.chunking.size[axis] : 1;
    if (!deep.chunking.strict && depth < LEAST_DEPTH)
        tdb_tile_grow(deep.rank, deep.shape, axes,
                      tdb_min(cells * LEAST_DEPTH / depth, deep.plan->tile_cells),
                      deep.chunking.size);
    tdb_stream_tile(&deep, s->sink.tile);
    memcpy(s->sink.phase, deep.chunking.phase, (size_t)deep.rank * sizeof *s->sink.phase);
}

/* The tile again if its axes are regrouped, what the map takes, and the states of some outputs. */
static int64_t scratch_for(const tdb_reducing *s, int64_t outputs)
{
    const tdb_stream *x = s->reducer.operand;
    const int64_t cells = tdb_tile_cells(x->rank, x->shape, s->sink.tile);
    return cells * ((int64_t)x->size + s->reducer.map->cell_bytes) +
           tdb_partial_size(&s->reducer, outputs);
}

/* A task may have states of its own, and narrower ones for a tile. */
static int64_t scratch_of_task(const tdb_reducing *s)
{
    const tdb_stream *x = s->reducer.operand;
    const int64_t outputs = tdb_outputs_of(s, s->sink.tile);
    return scratch_for(s, (outputs <= tdb_most_own_outputs(s) ? outputs : 0) +
                              tdb_min(outputs, tdb_tile_cells(x->rank, x->shape, s->sink.tile)));
}

static bool is_large(const tdb_stream *stream)
{
    return tdb_stream_bytes(stream) > tdb_job_share(stream->plan->job, TDB_SHARE_BLOCK) / 2;
}

/* A result is computed as it is read if it is large, or if that keeps many states in cache. Its
 * batches must then fit a thread, and be enough for all of them. */
static tdb_status choose_batches(const tdb_reducing *s, tdb_chunking *batches, bool *streams)
{
    enum { ENOUGH_BATCHES = 8 };
    const tdb_stream *stream = &s->eager.base;
    const tdb_cell_map *map = s->reducer.map;
    const tdb_plan *plan = stream->plan;
    const int64_t bytes = tdb_stream_bytes(stream);
    batches->strict = s->reducer.operand->chunking.strict || !map->drops_axes;
    for (int axis = 0; axis < stream->rank; axis++) {
        const bool reduced = tdb_has_axis(s->sink.reduced, axis);
        batches->size[axis] = reduced ? stream->shape[axis] : s->sink.tile[axis];
        batches->phase[axis] = reduced ? 0 : s->sink.phase[axis];
    }
    *streams =
        is_large(stream) || (map->batch && tdb_outputs_of(s, s->sink.tile) > 4 * plan->tile_cells);
    if (!*streams || map->drops_axes)
        return TDB_OK;
    if (map->batch)
        TDB_TRY(map->batch(&s->reducer, stream, tdb_most_own_outputs(s), batches));
    const int64_t outputs = tdb_tile_cells(stream->rank, stream->shape, batches->size);
    *streams = map->batch && outputs <= tdb_most_own_outputs(s) &&
               (tdb_cells(stream->rank, stream->shape) / outputs >= ENOUGH_BATCHES ||
                bytes > tdb_job_share(plan->job, TDB_SHARE_SPILLS) / 2);
    return TDB_OK;
}

static void declare_streaming(tdb_reducing *s, const tdb_chunking *batches)
{
    enum { DEPTH_WORTH_KEEPING = 8, DEPTH_WORTH_STATES_ON_DISK = 32 };
    tdb_stream *stream = &s->eager.base;
    const tdb_stream *operand = s->reducer.operand;
    const int64_t outputs = tdb_cells(stream->rank, stream->shape);
    const int64_t depth = tdb_max(tdb_cells(operand->rank, operand->shape) / outputs, 1);
    stream->chunking = *batches;
    stream->weight = tdb_times(operand->weight, depth);
    stream->cell_bytes = 0;
    stream->own_bytes =
        tdb_stream_memory(operand, tdb_tile_cells(operand->rank, operand->shape, s->sink.tile)) +
        scratch_for(s, tdb_tile_cells(stream->rank, stream->shape, batches->size));
    const bool states_spill =
        tdb_outputs_of(s, s->sink.tile) > tdb_most_own_outputs(s) &&
        !tdb_spill_fits(stream->plan->job, 0, tdb_partial_size(&s->reducer, outputs));
    s->sink.solitary = is_large(stream) &&
                       depth < (states_spill ? DEPTH_WORTH_STATES_ON_DISK : DEPTH_WORTH_KEEPING);
}

tdb_status tdb_reduce_choose_way(tdb_reducing *s)
{
    tdb_chunking batches;
    bool streams = false;
    if (tdb_stream_is_sparse(s->reducer.operand)) {
        s->sink.scratch = tdb_records_size(&s->reducer, tdb_outputs_of(s, s->eager.base.shape));
    } else {
        choose_tile(s);
        s->sink.scratch = scratch_of_task(s);
        TDB_TRY(choose_batches(s, &batches, &streams));
    }
    if (streams) {
        declare_streaming(s, &batches);
    } else {
        tdb_eager_declare(&s->eager);
        tdb_eager_favour_lines(&s->eager);
    }
    return TDB_OK;
}
