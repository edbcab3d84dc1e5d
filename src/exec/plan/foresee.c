#include "exec/plan/foresee.h"

#include "exec/plan/pass.h"

/* Steps are foreseen in batches of about so much work, each at the cost of a round trip. */
enum { WORK_FORESEEN = 1 << 30, LEAST_STEP = 16 << 10 };

/* Most steps need the same positions of an axis that they keep, and all of one that they change. */
static tdb_status foresee_input(const tdb_stream *stream, const tdb_stream *input,
                                const tdb_box *box, tdb_foresight sight)
{
    tdb_box inner = *box;
    if (input->rank != stream->rank || tdb_stream_is_sparse(input))
        return TDB_OK;
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t more = input->shape[axis] - stream->shape[axis];
        if (stream->has_halo && more > 0) {
            inner.count[axis] += more;
        } else if (more) {
            inner.start[axis] = 0;
            inner.count[axis] = input->shape[axis];
        }
    }
    return tdb_stream_foresee(input, &inner, sight);
}

static tdb_status is_answered(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight,
                              bool *answered)
{
    *answered = false;
    return sight != TDB_WANT_INDEX && stream->class->is_answered
               ? stream->class->is_answered(stream, box, answered)
               : TDB_OK;
}

tdb_status tdb_stream_foresee(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    bool answered;
    if (stream->memory || stream->drains || !tdb_cells(box->rank, box->count))
        return TDB_OK;
    if (stream->class->foresee)
        return stream->class->foresee(stream, box, sight);
    if (stream->class->gathers || stream->sink)
        return TDB_OK;
    TDB_TRY(is_answered(stream, box, sight, &answered));
    const int count = answered ? 0 : stream->tilewise ? stream->tilewise : stream->count;
    for (int i = 0; i < count; i++)
        TDB_TRY(foresee_input(stream, stream->inputs[i], box, sight));
    return TDB_OK;
}

tdb_status tdb_sink_foresee(int count, tdb_stream *const *sinks, const tdb_box *box,
                            tdb_foresight sight)
{
    const tdb_sink *first = sinks[0]->sink;
    const bool is_whole = sight == TDB_WANT_INDEX;
    tdb_tiling tiles;
    tdb_tiling_init(&tiles, box, first->tile, first->phase);
    for (int64_t index = 0; index < (is_whole ? 1 : tiles.grid.pieces); index++) {
        tdb_box tile = *box;
        if (!is_whole)
            tdb_tiling_tile(&tiles, index, &tile, NULL, NULL);
        for (int i = 0; i < count; i++) {
            bool answered;
            TDB_TRY(is_answered(sinks[i], &tile, sight, &answered));
            if (!answered)
                TDB_TRY(tdb_stream_foresee(sinks[i]->inputs[0], &tile, sight));
        }
    }
    return TDB_OK;
}

static tdb_status look_ahead(tdb_lookout *l)
{
    const int64_t first = l->next, end = tdb_min(first + l->batch, l->count);
    for (tdb_foresight sight = TDB_WANT_INDEX; sight <= TDB_EXPECT_VALUES; sight++)
        for (int64_t step = first; step < end; step++) {
            TDB_TRY(tdb_job_poll());
            TDB_TRY_IN_SCRATCH(l->foresee(l->context, step, sight));
        }
    l->next = end;
    return TDB_OK;
}

tdb_status tdb_lookout_start(tdb_lookout *lookout, const tdb_plan *plan, tdb_foresee_fn *foresee,
                             void *context, int64_t count, int64_t bytes)
{
    const int64_t each = tdb_max(bytes / tdb_max(count, 1), LEAST_STEP);
    *lookout = (tdb_lookout){foresee, context, plan->is_remote ? count : 0,
                             WORK_FORESEEN / each + 2L * plan->job->threads};
    return look_ahead(lookout);
}

/* A thread that waited for its turn could not be canceled. */
tdb_status tdb_lookout_reach(tdb_lookout *l, int64_t step)
{
    if (l->next >= tdb_min(step + l->batch / 2, l->count) || atomic_exchange(&l->busy, true))
        return TDB_OK;
    const tdb_status status = look_ahead(l);
    l->busy = false;
    return status;
}

typedef struct watched_run {
    const tdb_tasks *tasks;
    tdb_lookout lookout;
} watched_run;

static tdb_status run_task(void *context, int64_t index)
{
    watched_run *w = context;
    TDB_TRY(tdb_lookout_reach(&w->lookout, index));
    return w->tasks->run(w->tasks->context, index);
}

tdb_status tdb_plan_run(const tdb_plan *plan, const tdb_tasks *tasks, tdb_foresee_fn *foresee)
{
    if (!plan->is_remote)
        return tdb_job_run(plan->job, tasks);
    watched_run w = {tasks};
    tdb_tasks watched = *tasks;
    watched.run = run_task;
    watched.context = &w;
    TDB_TRY(
        tdb_lookout_start(&w.lookout, plan, foresee, tasks->context, tasks->count, tasks->bytes));
    return tdb_job_run(plan->job, &watched);
}
