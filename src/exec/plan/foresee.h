/* Telling a store on a server what a plan is about to read. A step that says nothing is still
 * right, and is read ahead for as long as it goes in row-major order. */
#pragma once

#include "exec/plan/stream.h"

/* What reading a box of a stream will read of stored tensors. */
tdb_status tdb_stream_foresee(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight);

/* The same for a box of a sink's input, but for the tiles that summaries answer. */
tdb_status tdb_sink_foresee(int count, tdb_stream *const *sinks, const tdb_box *box,
                            tdb_foresight sight);

/* tdb_job_run(), with `foresee` called for each task well before it runs. */
typedef tdb_status tdb_foresee_fn(void *context, int64_t task, tdb_foresight sight);
tdb_status tdb_plan_run(tdb_plan *plan, const tdb_tasks *tasks, tdb_foresee_fn *foresee);
