/* The order in which streams are prepared, and when each is released. */
#include "exec/plan/passes.h"

#define FOR_EVER SIZE_MAX

/* A stream is needed for as long as any that reads it. One that none reads is the caller's. */
static void find_last_uses(tdb_plan *plan)
{
    for (size_t place = plan->streams.count; place--;) {
        tdb_stream *stream = plan->streams.items[place];
        if (stream->lasts || !stream->last_use)
            stream->last_use = FOR_EVER;
        const size_t until = stream->drains ? place : stream->last_use;
        for (int i = 0; i < stream->count; i++)
            if (stream->inputs[i]->last_use < until)
                stream->inputs[i]->last_use = until;
    }
}

static void release_inputs(const tdb_stream *stream, size_t place)
{
    for (int i = 0; i < stream->count; i++)
        if (stream->inputs[i]->last_use == place && !stream->inputs[i]->released) {
            tdb_stream_release(stream->inputs[i]);
            release_inputs(stream->inputs[i], place);
        }
}

tdb_status tdb_plan_prepare(tdb_plan *plan)
{
    if (plan->streams.count == 1 && !plan->streams.items[0]->class->prepare)
        return TDB_OK;
    tdb_plan_choose_results(plan);
    find_last_uses(plan);
    for (size_t place = 0; place < plan->streams.count; place++) {
        tdb_stream *stream = plan->streams.items[place];
        if (stream->class->prepare)
            TDB_TRY(stream->class->prepare(stream));
        release_inputs(stream, place);
    }
    return tdb_plan_remember(plan);
}
