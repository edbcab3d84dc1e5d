/* The stream of a reduction, between the two files that run it. */
#pragma once

#include "exec/dense/materialize.h"
#include "exec/plan/pass.h"
#include "exec/reduce/partial.h"

typedef struct tdb_reducing {
    tdb_eager_stream eager;
    tdb_sink sink;
    tdb_reducer reducer;
    tdb_spill kept;        /* holds the next, their boxes, and then their states */
    tdb_partial *partials; /* one for each task; NULL if tasks finish their own */
    tdb_tiling results;
} tdb_reducing;

/* Make a box span `shape` on the fold's axes: from cells to their outputs, or the reverse. */
static inline void tdb_reduce_span(const tdb_reducing *s, const int64_t *shape, tdb_box *box)
{
    for (int axis = 0; axis < box->rank; axis++)
        if (tdb_has_axis(s->sink.reduced, axis)) {
            box->start[axis] = 0;
            box->count[axis] = shape[axis];
        }
}

/* The most outputs whose states a thread may have to itself. */
static inline int64_t tdb_most_own_outputs(const tdb_reducing *s)
{
    enum { THREADS = 3, SOME = 1024 };
    const int64_t room = tdb_job_share(s->eager.base.plan->job, TDB_SHARE_WORKERS) / THREADS;
    const tdb_stream *x = s->reducer.operand;
    return tdb_max(room / (tdb_partial_size(&s->reducer, SOME) / SOME),
                   tdb_tile_cells(x->rank, x->shape, s->sink.tile));
}

static inline int64_t tdb_outputs_of(const tdb_reducing *s, const int64_t *count)
{
    int64_t outputs = 1;
    for (int axis = 0; axis < s->eager.base.rank; axis++) {
        const int64_t length = s->eager.base.shape[axis];
        outputs = tdb_times(
            outputs, tdb_has_axis(s->sink.reduced, axis) ? length : tdb_min(count[axis], length));
    }
    return outputs;
}

/* driver.c: add a tile to a partial; and finish one, into its part of the result. Take scratch. */
tdb_status tdb_reduce_add_tile(const tdb_reducing *s, const tdb_partial *partial,
                               const tdb_box *tile);
tdb_status tdb_reduce_emit(const tdb_reducing *s, const tdb_partial *partial,
                           const tdb_window *out);

/* streaming.c: choose its tiles, and whether it keeps its result; and read one that does not. */
tdb_status tdb_reduce_choose_way(tdb_reducing *s);
tdb_status tdb_reduce_as_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);
tdb_status tdb_reduce_foresee(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight);
