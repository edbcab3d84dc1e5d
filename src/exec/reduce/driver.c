/* The driver of reductions. It is a sink: each task of a pass adds its tiles or entries to a
 * partial for the outputs that they reach. Where tasks share no output, each finishes its own.
 * Otherwise the partials are kept, and each tile of the result merges them in order of task. */
#include "exec/reduce/driver.h"

#include "exec/dense/materialize.h"
#include "exec/plan/pass.h"

enum { CACHE_LINE = 64, LEAST_DEPTH = 16 };

typedef struct reduce_stream {
    tdb_eager_stream eager;
    tdb_sink sink;
    tdb_reducer reducer;
    tdb_spill kept;        /* holds the next, their boxes, and then their states */
    tdb_partial *partials; /* one for each task; NULL if tasks finish their own */
    tdb_tiling results;
} reduce_stream;

static const reduce_stream *own(const tdb_stream *stream)
{
    return (const reduce_stream *)stream;
}

/* Make a box span `shape` on the fold's axes: from cells to their outputs, or the reverse. */
static void span(const reduce_stream *s, const int64_t *shape, tdb_box *box)
{
    for (int axis = 0; axis < box->rank; axis++)
        if (tdb_has_axis(s->sink.reduced, axis)) {
            box->start[axis] = 0;
            box->count[axis] = shape[axis];
        }
}

/* The outputs that some cells reach. */
static void find_reach(const reduce_stream *s, const tdb_box *cells, tdb_box *outputs)
{
    *outputs = *cells;
    span(s, s->eager.base.shape, outputs);
    if (s->reducer.map->reach)
        s->reducer.map->reach(&s->reducer, cells, outputs);
}

/* The most outputs whose states a thread may have to itself. */
static int64_t most_own_outputs(const reduce_stream *s)
{
    enum { THREADS = 3, SOME = 1024 };
    const int64_t room = tdb_job_share(s->eager.base.plan->job, TDB_SHARE_WORKERS) / THREADS;
    const tdb_stream *x = s->reducer.operand;
    return tdb_max(room / (tdb_partial_size(&s->reducer, SOME) / SOME),
                   tdb_tile_cells(x->rank, x->shape, s->sink.tile));
}

static int64_t outputs_of(const reduce_stream *s, const int64_t *count)
{
    int64_t outputs = 1;
    for (int axis = 0; axis < s->eager.base.rank; axis++) {
        const int64_t length = s->eager.base.shape[axis];
        outputs = tdb_times(
            outputs, tdb_has_axis(s->sink.reduced, axis) ? length : tdb_min(count[axis], length));
    }
    return outputs;
}

/* ---- Adding ---- */

static tdb_status try_summary(const reduce_stream *s, const tdb_box *tile, int64_t outputs,
                              tdb_summary *summary, bool *serves)
{
    const tdb_reducer *r = &s->reducer;
    tdb_knowledge known = TDB_KNOWN_NOTHING;
    if (r->folding.spec.fold->summary && r->map->drops_axes && outputs == 1)
        TDB_TRY(tdb_stream_summarize(r->operand, tile, summary, &known));
    *serves = known == TDB_KNOWN_EXACTLY && tdb_summary_serves(&r->folding, summary);
    return TDB_OK;
}

static tdb_status is_answered(const tdb_stream *stream, const tdb_box *tile, bool *answered)
{
    tdb_summary summary;
    return try_summary(own(stream), tile, outputs_of(own(stream), tile->count), &summary, answered);
}

static tdb_status add_tile(const reduce_stream *s, const tdb_partial *partial, const tdb_box *tile)
{
    const tdb_reducer *r = &s->reducer;
    tdb_summary summary;
    bool serves;
    TDB_TRY(try_summary(s, tile, partial->outputs, &summary, &serves));
    if (serves) {
        tdb_partial_add_summary(r, partial, &summary);
        return TDB_OK;
    }
    TDB_TRY(tdb_job_poll());
    return r->map->add_tile(r, partial, tile);
}

static bool is_wider(const reduce_stream *s, const tdb_partial *partial, const tdb_box *tile)
{
    for (int axis = 0; axis < tile->rank; axis++)
        if (!tdb_has_axis(s->sink.reduced, axis) && partial->count[axis] > tile->count[axis])
            return true;
    return false;
}

/* Kernels are quickest on states that lie as the tile's cells do, unless those are too many. */
static tdb_status take_tile(const tdb_stream *stream, void *state, const tdb_box *tile)
{
    const reduce_stream *s = own(stream);
    const tdb_partial *partial = state;
    tdb_box reach;
    if (!is_wider(s, partial, tile))
        return add_tile(s, partial, tile);
    find_reach(s, tile, &reach);
    if (!s->reducer.map->drops_axes &&
        tdb_cells(reach.rank, reach.count) > tdb_cells(tile->rank, tile->count) / 2)
        return add_tile(s, partial, tile);
    tdb_partial narrow = {reach.rank, reach.start, reach.count};
    TDB_TRY(tdb_partial_create(&s->reducer, &narrow));
    TDB_TRY(add_tile(s, &narrow, tile));
    tdb_partial_merge(&s->reducer, partial, &narrow);
    return TDB_OK;
}

static tdb_status take_entries(const tdb_stream *stream, void *partial, const tdb_columns *entries)
{
    tdb_partial_add_entries(&own(stream)->reducer, partial, entries);
    return TDB_OK;
}

/* ---- Finishing ---- */

static tdb_status emit(const reduce_stream *s, const tdb_partial *partial, const tdb_window *out)
{
    tdb_window from;
    TDB_TRY(tdb_partial_finish(&s->reducer, partial, &from.data));
    tdb_window_packed(&from, from.data, partial->rank, partial->count, s->eager.base.size);
    tdb_copy(partial->rank, partial->count, s->eager.base.size, out, &from);
    return TDB_OK;
}

static tdb_status merge_tile(void *context, int64_t index)
{
    const reduce_stream *s = context;
    tdb_box box;
    tdb_window out;
    tdb_tiling_tile(&s->results, index, &box, &s->eager.window, &out);
    tdb_partial merged = {box.rank, box.start, box.count};
    TDB_TRY(tdb_partial_create(&s->reducer, &merged));
    for (int64_t task = 0; task < s->sink.pass->tasks; task++)
        tdb_partial_merge(&s->reducer, &merged, &s->partials[task]);
    return emit(s, &merged, &out);
}

static tdb_status finish(tdb_stream *stream)
{
    reduce_stream *s = (reduce_stream *)stream;
    const int64_t cells = stream->plan->tile_cells;
    int64_t size[TDB_MAX_RANK];
    tdb_box whole;
    if (!s->partials)
        return TDB_OK;
    for (int axis = 0; axis < stream->rank; axis++)
        size[axis] = 1;
    tdb_tile_grow(stream->rank, stream->shape, tdb_all_axes(stream->rank), cells, size);
    tdb_box_whole(&whole, stream->rank, stream->shape);
    tdb_tiling_init(&s->results, &whole, size, whole.start);
    TDB_TRY(tdb_job_run(stream->plan->job,
                        &(tdb_tasks){merge_tile, s, s->results.grid.pieces, "computing", 0,
                                     3 * tdb_partial_size(&s->reducer, cells)}));
    tdb_spill_free(&s->kept);
    return TDB_OK;
}

/* ---- The tasks' partials ---- */

static int64_t outputs_of_tasks(const reduce_stream *s)
{
    return tdb_pass_reach(s->sink.pass, s->sink.reduced, s->reducer.map->ordered,
                          s->eager.base.shape);
}

/* Whether no two tasks share an output, and the partial of each is small enough for scratch. */
static bool tasks_finish_alone(const reduce_stream *s)
{
    const tdb_stream *stream = &s->eager.base;
    const tdb_pass *pass = s->sink.pass;
    const bool sparse = tdb_stream_is_sparse(s->reducer.operand);
    const int64_t of_tile = sparse ? 0 : tdb_min(outputs_of(s, s->sink.tile), most_own_outputs(s));
    return outputs_of_tasks(s) == tdb_cells(stream->rank, stream->shape) &&
           outputs_of(s, sparse ? stream->shape : pass->boxes.size) <=
               tdb_max(of_tile, 4 * stream->plan->tile_cells);
}

static int64_t header_size(const tdb_stream *stream)
{
    return (int64_t)(sizeof(tdb_partial) + 2 * (size_t)stream->rank * sizeof(int64_t));
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const reduce_stream *s = own(stream);
    const tdb_pass *pass = s->sink.pass;
    if (!stream->drains)
        return (tdb_footprint){0};
    if (tasks_finish_alone(s))
        return (tdb_footprint){tdb_stream_bytes(stream)};
    const int64_t outputs = outputs_of_tasks(s);
    const int64_t overhead = tdb_times(pass->tasks + 1, header_size(stream) + 2L * CACHE_LINE);
    return (tdb_footprint){tdb_stream_bytes(stream),
                           tdb_plus(tdb_partial_size(&s->reducer, outputs), overhead)};
}

/* `bounds` has room for the partial's start and count. One that is finished alone also has the
 * outputs that no cell reaches. */
static tdb_partial partial_of_task(const reduce_stream *s, int64_t task, int64_t *bounds)
{
    tdb_box cells, box;
    tdb_pass_box(s->sink.pass, task, &cells);
    find_reach(s, &cells, &box);
    if (!s->partials)
        span(s, s->eager.base.shape, &box);
    const size_t size = (size_t)box.rank * sizeof *bounds;
    return (tdb_partial){box.rank, memcpy(bounds, box.start, size),
                         memcpy(bounds + box.rank, box.count, size)};
}

/* Each task will start its own states, which until then only say where they lie. */
static tdb_status start(tdb_stream *stream)
{
    reduce_stream *s = (reduce_stream *)stream;
    const int64_t tasks = s->sink.pass->tasks, size = footprint(stream).transient;
    TDB_TRY(tdb_eager_allocate(&s->eager));
    tdb_window_packed(&s->eager.window, s->eager.spill.data, stream->rank, stream->shape,
                      stream->size);
    if (!size)
        return TDB_OK;
    TDB_TRY(tdb_spill_create(stream->plan->job, size, &s->kept));
    s->partials = (tdb_partial *)s->kept.data;
    int64_t *bounds = (int64_t *)(s->partials + tasks);
    char *next = s->kept.data + tasks * header_size(stream);
    for (int64_t task = 0; task < tasks; task++, bounds += 2L * stream->rank) {
        tdb_partial *partial = &s->partials[task];
        *partial = partial_of_task(s, task, bounds);
        partial->states.value = next += -(uintptr_t)next % CACHE_LINE;
        next += tdb_partial_size(&s->reducer, tdb_cells(partial->rank, partial->count));
    }
    assert(next <= s->kept.data + size);
    return TDB_OK;
}

static tdb_status open_task(const tdb_stream *stream, int64_t task, void **state)
{
    const reduce_stream *s = own(stream);
    tdb_partial *partial = *state =
        s->partials ? &s->partials[task] : tdb_scratch((size_t)header_size(stream));
    if (s->partials) {
        tdb_partial_start(&s->reducer, partial, partial->states.value);
        return TDB_OK;
    }
    if (!partial)
        return TDB_ENOMEM;
    *partial = partial_of_task(s, task, (int64_t *)(partial + 1));
    return tdb_partial_create(&s->reducer, partial);
}

static tdb_status close_task(const tdb_stream *stream, void *state)
{
    const reduce_stream *s = own(stream);
    const tdb_partial *partial = state;
    tdb_window out;
    tdb_window_shift(&s->eager.window, partial->rank, partial->start, &out);
    return s->partials ? TDB_OK : emit(s, partial, &out);
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((reduce_stream *)stream)->kept);
    tdb_eager_release(stream);
}

/* ---- A result that is too large to keep is computed as it is read ---- */

static bool find_source(const reduce_stream *s, int64_t index, tdb_box *box)
{
    if (s->reducer.map->find_source)
        return s->reducer.map->find_source(&s->reducer, index, box);
    span(s, s->reducer.operand->shape, box);
    return index == 0;
}

static tdb_status compute_tile(const reduce_stream *s, const tdb_box *result, const tdb_window *out)
{
    tdb_partial partial = {result->rank, result->start, result->count};
    tdb_box box = *result;
    TDB_TRY(tdb_partial_create(&s->reducer, &partial));
    for (int64_t source = 0; find_source(s, source, &box); source++, box = *result) {
        tdb_tiling tiles;
        tdb_tiling_init(&tiles, &box, s->sink.tile, s->sink.phase);
        for (int64_t index = 0; index < tiles.grid.pieces; index++) {
            tdb_tiling_tile(&tiles, index, &box, NULL, NULL);
            TDB_TRY_IN_SCRATCH(add_tile(s, &partial, &box));
        }
    }
    return emit(s, &partial, out);
}

static tdb_status read_results(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const reduce_stream *s = own(stream);
    if (stream->drains) {
        tdb_window from;
        tdb_window_shift(&s->eager.window, box->rank, box->start, &from);
        tdb_copy(box->rank, box->count, stream->size, out, &from);
        return TDB_OK;
    }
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

/* ---- Planning ---- */

static void choose_tile(reduce_stream *s)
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

/* The tile again if its axes are regrouped; a thread's own states, and the tile's if they are
 * merged. */
static int64_t scratch_for(const reduce_stream *s, int64_t outputs)
{
    const tdb_stream *x = s->reducer.operand;
    const int64_t cells = tdb_tile_cells(x->rank, x->shape, s->sink.tile);
    return cells * ((int64_t)x->size + s->reducer.map->cell_bytes) +
           tdb_partial_size(&s->reducer, (outputs <= most_own_outputs(s) ? outputs : 0) +
                                             tdb_min(outputs, cells));
}

static bool is_large(const tdb_stream *stream)
{
    return tdb_stream_bytes(stream) > tdb_job_share(stream->plan->job, TDB_SHARE_BLOCK) / 2;
}

/* A result is computed as it is read if it is large, or if that keeps many states in cache. Its
 * batches must then fit a thread, and be enough for all of them. */
static tdb_status choose_batches(const reduce_stream *s, tdb_chunking *batches, bool *streams)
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
        is_large(stream) || (map->batch && outputs_of(s, s->sink.tile) > 4 * plan->tile_cells);
    if (!*streams || map->drops_axes)
        return TDB_OK;
    if (map->batch)
        TDB_TRY(map->batch(&s->reducer, stream, most_own_outputs(s), batches));
    const int64_t outputs = tdb_tile_cells(stream->rank, stream->shape, batches->size);
    *streams = map->batch && outputs <= most_own_outputs(s) &&
               (tdb_cells(stream->rank, stream->shape) / outputs >= ENOUGH_BATCHES ||
                bytes > tdb_job_share(plan->job, TDB_SHARE_SPILLS) / 2);
    return TDB_OK;
}

static void declare_streaming(reduce_stream *s, const tdb_chunking *batches)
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
        outputs_of(s, s->sink.tile) > most_own_outputs(s) &&
        !tdb_spill_fits(stream->plan->job, 0, tdb_partial_size(&s->reducer, outputs));
    s->sink.solitary = is_large(stream) &&
                       depth < (states_spill ? DEPTH_WORTH_STATES_ON_DISK : DEPTH_WORTH_KEEPING);
}

tdb_status tdb_reduce_stream(const tdb_reduction_plan *reduction, tdb_stream **stream)
{
    static const tdb_stream_class class = {
        "reduce",           read_results,           tdb_sink_prepare,
        .release = release, .footprint = footprint, .is_answered = is_answered};
    static const tdb_sink_class sink = {"computing", take_tile,  take_entries, start,
                                        open_task,   close_task, finish};
    const tdb_stream *operand = reduction->inputs[0];
    reduce_stream *s = tdb_stream_create(operand->plan, &class, sizeof *s, reduction->node,
                                         reduction->shape, reduction->count, reduction->inputs);
    if (!s)
        return TDB_ENOMEM;
    *stream = &s->eager.base;
    tdb_sink_init(&s->sink, &sink, *stream);
    s->sink.reduced = reduction->spec.axes;
    s->reducer = tdb_reducer_of(reduction);
    tdb_chunking batches;
    bool streams = false;
    if (!tdb_stream_is_sparse(operand)) {
        choose_tile(s);
        s->sink.scratch = scratch_for(s, outputs_of(s, s->sink.tile));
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
