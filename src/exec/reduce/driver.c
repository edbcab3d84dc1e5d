/* The driver of reductions. It is a sink: each task of a pass adds its tiles or entries to a
 * partial for the outputs that they reach. Where tasks share no output, each finishes its own.
 * Otherwise the partials are kept, and each tile of the result merges them in order of task. */
#include "exec/reduce/driver.h"

#include "exec/reduce/reducing.h"

enum { CACHE_LINE = 64 };

static const tdb_reducing *own(const tdb_stream *stream)
{
    return (const tdb_reducing *)stream;
}

/* The outputs that some cells reach. */
static void find_reach(const tdb_reducing *s, const tdb_box *cells, tdb_box *outputs)
{
    *outputs = *cells;
    tdb_reduce_span(s, s->eager.base.shape, outputs);
    if (s->reducer.map->reach)
        s->reducer.map->reach(&s->reducer, cells, outputs);
}

/* ---- Adding ---- */

static tdb_status try_summary(const tdb_reducing *s, const tdb_box *tile, int64_t outputs,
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
    return try_summary(own(stream), tile, tdb_outputs_of(own(stream), tile->count), &summary,
                       answered);
}

tdb_status tdb_reduce_add_tile(const tdb_reducing *s, const tdb_partial *partial,
                               const tdb_box *tile)
{
    const tdb_reducer *r = &s->reducer;
    tdb_summary summary;
    bool serves;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(try_summary(s, tile, partial->outputs, &summary, &serves));
    if (serves) {
        tdb_partial_add_summary(r, partial, &summary);
        return TDB_OK;
    }
    return r->map->add_tile(r, partial, tile);
}

static bool is_wider(const tdb_reducing *s, const tdb_partial *partial, const tdb_box *tile)
{
    for (int axis = 0; axis < tile->rank; axis++)
        if (!tdb_has_axis(s->sink.reduced, axis) && partial->count[axis] > tile->count[axis])
            return true;
    return false;
}

/* Kernels are quickest on states that lie as the tile's cells do, unless those are too many. */
static tdb_status take_tile(const tdb_stream *stream, void *state, const tdb_box *tile)
{
    const tdb_reducing *s = own(stream);
    const tdb_partial *partial = state;
    tdb_box reach;
    if (!is_wider(s, partial, tile))
        return tdb_reduce_add_tile(s, partial, tile);
    find_reach(s, tile, &reach);
    if (!s->reducer.map->drops_axes &&
        tdb_cells(reach.rank, reach.count) > tdb_cells(tile->rank, tile->count) / 2)
        return tdb_reduce_add_tile(s, partial, tile);
    tdb_partial narrow = {reach.rank, reach.start, reach.count};
    TDB_TRY(tdb_partial_create(&s->reducer, &narrow));
    TDB_TRY(tdb_reduce_add_tile(s, &narrow, tile));
    tdb_partial_merge(&s->reducer, partial, &narrow);
    return TDB_OK;
}

static tdb_status take_entries(const tdb_stream *stream, void *partial, const tdb_columns *entries)
{
    tdb_partial_add_entries(&own(stream)->reducer, partial, entries);
    return TDB_OK;
}

/* ---- Finishing ---- */

tdb_status tdb_reduce_emit(const tdb_reducing *s, const tdb_partial *partial, const tdb_window *out)
{
    tdb_window from;
    TDB_TRY(tdb_partial_finish(&s->reducer, partial, &from.data));
    tdb_partial_strides(s->reducer.map, partial, (int64_t)s->eager.base.size, from.stride);
    tdb_copy(partial->rank, partial->count, s->eager.base.size, out, &from);
    return TDB_OK;
}

static tdb_status merge_tile(void *context, int64_t index)
{
    const tdb_reducing *s = context;
    tdb_box box;
    tdb_window out;
    tdb_tiling_tile(&s->results, index, &box, &s->eager.window, &out);
    tdb_partial merged = {box.rank, box.start, box.count};
    TDB_TRY(tdb_partial_create(&s->reducer, &merged));
    for (int64_t task = 0; task < s->sink.pass->tasks; task++)
        tdb_partial_merge(&s->reducer, &merged, &s->partials[task]);
    return tdb_reduce_emit(s, &merged, &out);
}

/* Along the axes that come last among the states, as the tasks were cut: runs then merge whole. */
static void cut_results(tdb_reducing *s, int64_t cells)
{
    const tdb_stream *stream = &s->eager.base;
    const int lead = s->reducer.map->lead;
    const int fixed = tdb_tile_cells(lead, stream->shape, s->sink.tile) <= cells ? lead : 0;
    int64_t size[TDB_MAX_RANK], phase[TDB_MAX_RANK];
    tdb_box whole;
    for (int axis = 0; axis < stream->rank; axis++) {
        size[axis] = axis < fixed ? s->sink.tile[axis] : 1;
        phase[axis] = axis < fixed ? s->sink.phase[axis] : 0;
    }
    tdb_tile_grow(stream->rank, stream->shape, ~tdb_all_axes(fixed), cells, size);
    tdb_box_whole(&whole, stream->rank, stream->shape);
    tdb_tiling_init(&s->results, &whole, size, phase);
}

static tdb_status finish(tdb_stream *stream)
{
    tdb_reducing *s = (tdb_reducing *)stream;
    const int64_t cells = stream->plan->tile_cells;
    if (!s->partials)
        return TDB_OK;
    cut_results(s, cells);
    TDB_TRY(tdb_job_run(stream->plan->job,
                        &(tdb_tasks){merge_tile, s, s->results.grid.pieces, "computing", 0,
                                     3 * tdb_partial_size(&s->reducer, cells)}));
    tdb_spill_free(&s->kept);
    return TDB_OK;
}

/* ---- The tasks' partials ---- */

static int64_t outputs_of_tasks(const tdb_reducing *s)
{
    return tdb_pass_reach(s->sink.pass, s->sink.reduced, s->reducer.map->ordered,
                          s->eager.base.shape);
}

/* Whether no two tasks share an output, and the partial of each is small enough for scratch. */
static bool tasks_finish_alone(const tdb_reducing *s)
{
    const tdb_stream *stream = &s->eager.base;
    const tdb_pass *pass = s->sink.pass;
    const bool sparse = tdb_stream_is_sparse(s->reducer.operand);
    const int64_t of_tile =
        sparse ? 0 : tdb_min(tdb_outputs_of(s, s->sink.tile), tdb_most_own_outputs(s));
    return outputs_of_tasks(s) == tdb_cells(stream->rank, stream->shape) &&
           tdb_outputs_of(s, sparse ? stream->shape : pass->boxes.size) <=
               tdb_max(of_tile, 4 * stream->plan->tile_cells);
}

static int64_t header_size(const tdb_stream *stream)
{
    return (int64_t)(sizeof(tdb_partial) + 2 * (size_t)stream->rank * sizeof(int64_t));
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const tdb_reducing *s = own(stream);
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
static tdb_partial partial_of_task(const tdb_reducing *s, int64_t task, int64_t *bounds)
{
    tdb_box cells, box;
    tdb_pass_box(s->sink.pass, task, &cells);
    find_reach(s, &cells, &box);
    if (!s->partials)
        tdb_reduce_span(s, s->eager.base.shape, &box);
    const size_t size = (size_t)box.rank * sizeof *bounds;
    return (tdb_partial){box.rank, memcpy(bounds, box.start, size),
                         memcpy(bounds + box.rank, box.count, size)};
}

/* Each task will start its own states, which until then only say where they lie. */
static tdb_status start(tdb_stream *stream)
{
    tdb_reducing *s = (tdb_reducing *)stream;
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
    const tdb_reducing *s = own(stream);
    tdb_partial *partial = *state =
        s->partials ? &s->partials[task] : tdb_scratch((size_t)header_size(stream));
    if (!partial)
        return TDB_ENOMEM;
    if (s->partials) {
        tdb_partial_start(&s->reducer, partial, partial->states.value);
    } else {
        *partial = partial_of_task(s, task, (int64_t *)(partial + 1));
        TDB_TRY(tdb_partial_create(&s->reducer, partial));
    }
    if (!tdb_stream_is_sparse(s->reducer.operand))
        return TDB_OK;
    return tdb_partial_expect(&s->reducer, partial,
                              tdb_entry_input(stream, 0)->estimate / s->sink.pass->tasks);
}

static tdb_status close_task(const tdb_stream *stream, void *state)
{
    const tdb_reducing *s = own(stream);
    tdb_partial *partial = state;
    tdb_window out;
    tdb_partial_settle(partial);
    tdb_window_shift(&s->eager.window, partial->rank, partial->start, &out);
    return s->partials ? TDB_OK : tdb_reduce_emit(s, partial, &out);
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_reducing *)stream)->kept);
    tdb_eager_release(stream);
}

static tdb_status read_results(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    if (!stream->drains)
        return tdb_reduce_as_read(stream, box, out);
    tdb_window from;
    tdb_window_shift(&own(stream)->eager.window, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

tdb_status tdb_reduce_stream(const tdb_reduction_plan *reduction, tdb_stream **stream)
{
    static const tdb_stream_class class = {"reduce",
                                           read_results,
                                           tdb_sink_prepare,
                                           .release = release,
                                           .footprint = footprint,
                                           .is_answered = is_answered,
                                           .foresee = tdb_reduce_foresee};
    static const tdb_sink_class sink = {"computing", take_tile,  take_entries, start,
                                        open_task,   close_task, finish,       .takes_bands = true};
    tdb_reducing *s =
        tdb_stream_create(reduction->inputs[0]->plan, &class, sizeof *s, reduction->node,
                          reduction->shape, reduction->count, reduction->inputs);
    if (!s)
        return TDB_ENOMEM;
    *stream = &s->eager.base;
    tdb_sink_init(&s->sink, &sink, *stream);
    s->sink.reduced = reduction->spec.axes;
    s->reducer = tdb_reducer_of(reduction);
    return tdb_reduce_choose_way(s);
}
