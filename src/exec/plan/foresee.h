/* Telling a store on a server what a plan is about to read. A step that says nothing is still
 * right, and is read ahead for as long as it goes in row-major order. */
#pragma once

#include "exec/plan/stream.h"

/* What reading a box of a stream will read of stored tensors. */
tdb_status tdb_stream_foresee(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight);

/* The same for a box of a sink's input, but for the tiles that summaries answer. */
tdb_status tdb_sink_foresee(int count, tdb_stream *const *sinks, const tdb_box *box,
                            tdb_foresight sight);

typedef tdb_status tdb_foresee_fn(void *context, int64_t step, tdb_foresight sight);

/* Calls `foresee` for each of `count` steps, well before any thread reaches it. */
typedef struct tdb_lookout {
    tdb_foresee_fn *foresee;
    void *context;
    int64_t count, batch;
    atomic_int_fast64_t next; /* the first step that is not foreseen */
    atomic_bool busy;
} tdb_lookout;

/* `bytes` is the work of all the steps. These do nothing for a local store. */
tdb_status tdb_lookout_start(tdb_lookout *lookout, const tdb_plan *plan, tdb_foresee_fn *foresee,
                             void *context, int64_t count, int64_t bytes);
tdb_status tdb_lookout_reach(tdb_lookout *lookout, int64_t step);

/* tdb_job_run() with a lookout. */
tdb_status tdb_plan_run(const tdb_plan *plan, const tdb_tasks *tasks, tdb_foresee_fn *foresee);
