/* Streams that work out all their values in `prepare`, and keep them in a spill. */
#pragma once

#include "exec/stream.h"
#include "ops/walk.h"

typedef struct tdb_held_stream {
    tdb_stream base;
    tdb_window window; /* in row-major order, unless the stream changes it */
    tdb_spill spill;
} tdb_held_stream;

/* Once planned: tell the streams above that reading costs nothing. */
void tdb_held_declare(tdb_held_stream *held);

/* In `prepare`: make the spill, and point the window at its start. */
tdb_status tdb_held_allocate(tdb_held_stream *held, int64_t bytes);

/* For the stream's class. */
tdb_status tdb_held_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);
void tdb_held_release(tdb_stream *stream);
