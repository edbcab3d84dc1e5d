/* Which sinks share a pass, the order in which streams are prepared, and when each is released. */
#include <stdlib.h>

#include "exec/plan/pass.h"
#include "exec/plan/passes.h"

/* ---- Passes ---- */

static bool may_share(const tdb_stream *a, const tdb_stream *b)
{
    const tdb_stream *x = a->inputs[0];
    if (a->round != b->round || a->sink->pass == b->sink->pass ||
        a->sink->pass->count + b->sink->pass->count > TDB_MOST_SINKS)
        return false;
    assert(tdb_shape_equal(x->rank, x->shape, b->inputs[0]->shape));
    return tdb_stream_is_sparse(x) || (tdb_shape_equal(x->rank, a->sink->tile, b->sink->tile) &&
                                       tdb_shape_equal(x->rank, a->sink->phase, b->sink->phase));
}

static void add_sink(tdb_pass *pass, tdb_stream *stream)
{
    pass->sinks[pass->count++] = stream;
    stream->sink->pass = pass;
}

static tdb_status join_last_reader(void *context, tdb_stream *source, bool again)
{
    tdb_stream *stream = context, *other = source->last_sink;
    source->last_sink = stream;
    if (again || !other || !may_share(stream, other))
        return TDB_OK;
    const tdb_pass *own = stream->sink->pass;
    for (int i = 0; i < own->count; i++)
        add_sink(other->sink->pass, own->sinks[i]);
    return TDB_OK;
}

static int by_round(const void *first, const void *second)
{
    const tdb_stream *a = *(tdb_stream *const *)first, *b = *(tdb_stream *const *)second;
    return a->round != b->round ? a->round - b->round
                                : (a->place > b->place) - (a->place < b->place);
}

/* Sinks with equally many sinks on the longest way down cannot depend on each other. Returns the
 * number of sinks, which it lists by round. */
static size_t list_sinks(const tdb_plan *plan, tdb_stream **sinks)
{
    size_t count = 0;
    for (size_t place = 0; place < plan->streams.count; place++) {
        tdb_stream *stream = plan->streams.items[place];
        stream->place = place;
        for (int i = 0; i < stream->count; i++)
            stream->round =
                (int)tdb_max(stream->round, stream->inputs[i]->round + !!stream->inputs[i]->sink);
        if (stream->sink && !stream->sink->solitary)
            sinks[count++] = stream;
    }
    qsort(sinks, count, sizeof(tdb_stream *), by_round);
    return count;
}

static tdb_status form_passes(tdb_plan *plan, tdb_stream **sinks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tdb_pass *pass = tdb_arena_zero(&plan->arena, sizeof *pass);
        if (!pass)
            return TDB_ENOMEM;
        add_sink(pass, sinks[i]);
        TDB_TRY(tdb_each_tile_source(1, sinks[i]->inputs, join_last_reader, sinks[i]));
    }
    for (size_t i = 0; i < count; i++)
        if (!(sinks[i]->drains |= sinks[i]->sink->pass->count > 1))
            sinks[i]->sink->pass = NULL;
    for (size_t i = 0; i < count; i++)
        if (sinks[i]->sink->pass && sinks[i]->sink->pass->sinks[0] == sinks[i])
            TDB_TRY(tdb_pass_plan(sinks[i]->sink->pass));
    return TDB_OK;
}

/* ---- Order: as they were planned, but that a pass brings forward all that its sinks need ---- */

static void put_in_order(tdb_plan *plan, tdb_stream *stream, size_t *placed)
{
    if (stream->visited == plan->walks)
        return;
    const tdb_pass *pass = stream->sink ? stream->sink->pass : NULL;
    tdb_stream *const *group = pass ? pass->sinks : &stream;
    const int count = pass ? pass->count : 1;
    for (int k = 0; k < count; k++)
        for (int i = 0; i < group[k]->count; i++)
            put_in_order(plan, group[k]->inputs[i], placed);
    for (int k = 0; k < count; k++) {
        assert(group[k]->visited != plan->walks);
        group[k]->visited = plan->walks;
        plan->streams.items[group[k]->place = (*placed)++] = group[k];
    }
}

/* A stream is needed for as long as any that reads it. One that none reads is the caller's. */
static void find_last_uses(tdb_plan *plan)
{
    for (size_t place = plan->streams.count; place--;) {
        tdb_stream *stream = plan->streams.items[place];
        if (stream->lasts || !stream->last_use)
            stream->last_use = TDB_UNTIL_CLOSED;
        const size_t until = stream->drains ? place : stream->last_use;
        for (int i = 0; i < stream->count; i++)
            if (stream->inputs[i]->last_use < until)
                stream->inputs[i]->last_use = until;
    }
}

tdb_status tdb_plan_schedule(tdb_plan *plan)
{
    const size_t count = plan->streams.count, size = count * sizeof(tdb_stream *);
    tdb_stream **list = tdb_arena_alloc(&plan->arena, size);
    TDB_TRY(list ? form_passes(plan, list, list_sinks(plan, list)) : TDB_ENOMEM);
    memcpy(list, plan->streams.items, size);
    plan->walks++;
    for (size_t i = 0, placed = 0; i < count; i++)
        put_in_order(plan, list[i], &placed);
    tdb_plan_choose_results(plan);
    find_last_uses(plan);
    return TDB_OK;
}

/* ---- Running ---- */

static void release_inputs(const tdb_stream *stream, size_t place)
{
    for (int i = 0; i < stream->count; i++)
        if (stream->inputs[i]->last_use == place && !stream->inputs[i]->released) {
            tdb_stream_release(stream->inputs[i]);
            release_inputs(stream->inputs[i], place);
        }
}

static int64_t bytes_held(const tdb_job *job)
{
    return (int64_t)job->held + job->counters.on_disk;
}

static tdb_status prepare(tdb_stream *stream)
{
    for (int i = 0; i < stream->count; i++)
        assert(stream->inputs[i]->place < stream->place && !stream->inputs[i]->released);
    const int64_t before = bytes_held(stream->plan->job);
    if (stream->class->prepare)
        TDB_TRY_IN_SCRATCH(stream->class->prepare(stream));
    /* Entries are only estimated, and the first sink of a pass allocates for all. */
    assert(tdb_stream_is_sparse(stream) || stream->sink ||
           bytes_held(stream->plan->job) - before <= tdb_stream_footprint(stream).kept);
    (void)before;
    return TDB_OK;
}

static bool has_work(const tdb_plan *plan)
{
    for (size_t i = 0; i < plan->streams.count; i++)
        if (plan->streams.items[i]->class->prepare)
            return true;
    return false;
}

tdb_status tdb_plan_prepare(tdb_plan *plan)
{
    if (!has_work(plan))
        return TDB_OK;
    TDB_TRY(tdb_plan_schedule(plan));
    for (size_t place = 0; place < plan->streams.count; place++) {
        tdb_stream *stream = plan->streams.items[place];
        TDB_TRY(prepare(stream));
        release_inputs(stream, place);
    }
    return tdb_plan_remember(plan);
}
