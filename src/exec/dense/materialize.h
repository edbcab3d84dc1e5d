/* Streams that work out all their values in `prepare`, and keep them in a spill.
 * tdb_materialize() makes the plainest of them. */
#pragma once

#include "exec/plan/stream.h"

typedef struct tdb_eager_stream {
    tdb_stream base;
    tdb_window window; /* in row-major order, unless its planner changes that */
    tdb_spill spill;
    bool remembered;  /* its spill is to outlive the plan, */
    tdb_expr *result; /* in this leaf */
} tdb_eager_stream;

/* Once planned: tell the streams above that reading costs nothing. */
void tdb_eager_declare(tdb_eager_stream *eager);

/* Give it a chunking that reads its window in whole cache lines. */
void tdb_eager_favour_lines(tdb_eager_stream *eager);

/* In `prepare`: make a spill of the bytes that it keeps, and point the window at its start. */
tdb_status tdb_eager_allocate(tdb_eager_stream *eager);

/* As tdb_plan_stream(), for one that will lie in memory, in row-major order without gaps. */
tdb_status tdb_plan_packed(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream);

/* For the stream's class. */
tdb_status tdb_eager_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);
tdb_footprint tdb_eager_footprint(const tdb_stream *stream); /* its values alone */
void tdb_eager_release(tdb_stream *stream);
