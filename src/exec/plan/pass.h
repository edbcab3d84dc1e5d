/* Passes. A sink is a stream that takes in all of its first input once: a fold, or a result on its
 * way out. Sinks that read the same things form one pass, so that those are computed once.
 *
 *  1. No sink of a pass depends on another, and the inputs of all are prepared before it runs.
 *  2. The dense sinks of a pass have one shape and one tiling. Sparse ones have one input.
 *  3. A pass is cut into tasks: boxes of tiles, or runs of ranges. The cuts depend on shapes
 *     and the budget, never on the number of threads.
 *  4. A task gives each tile or range to every sink before it goes on to the next. */
#pragma once

#include "exec/sparse/entries.h"

enum { TDB_MOST_SINKS = 32 };

typedef struct tdb_sink_class {
    const char *stage;
    /* These run on any thread. Scratch memory that they take is released when they return. */
    tdb_status (*take_tile)(const tdb_stream *stream, void *state, const tdb_box *tile);
    tdb_status (*take_entries)(const tdb_stream *stream, void *state, const tdb_columns *entries);
    /* The rest may be NULL. Scratch memory that `open` takes lasts until `close`. */
    tdb_status (*start)(tdb_stream *stream);
    tdb_status (*open)(const tdb_stream *stream, int64_t task, void **state);
    tdb_status (*close)(const tdb_stream *stream, void *state);
    tdb_status (*finish)(tdb_stream *stream);
    /* Unless it reduces the last axis, one state may take entries of different columns at once. */
    bool takes_bands;
} tdb_sink_class;

typedef struct tdb_pass {
    int count;
    tdb_stream *sinks[TDB_MOST_SINKS];
    int64_t tasks;
    tdb_tiling boxes; /* of a dense pass's tasks */
    tdb_sharing sharing;
    bool has_run, in_bands; /* see bands.h */
} tdb_pass;

/* A sink whose stream does not drain can also be read as any other is. It is made to drain, and
 * so to keep its result, only if that lets it share a pass. */
typedef struct tdb_sink {
    const tdb_sink_class *class;
    tdb_axes reduced; /* cutting along these takes memory: see tdb_pass_reach() */
    int64_t tile[TDB_MAX_RANK], phase[TDB_MAX_RANK];
    int64_t scratch; /* that a task needs for it, beside that of reading a tile */
    bool solitary;   /* sharing a pass is not worth keeping its result */
    tdb_pass *pass;  /* once scheduled, if its stream drains */
} tdb_sink;

static inline void tdb_sink_init(tdb_sink *sink, const tdb_sink_class *class, tdb_stream *stream)
{
    sink->class = class;
    stream->sink = sink;
}

/* The `prepare` of a sink's class: the first of a pass runs it. */
tdb_status tdb_sink_prepare(tdb_stream *stream);

/* Once it has all its sinks: find what they share, and cut it into tasks. */
tdb_status tdb_pass_plan(tdb_pass *pass);

/* The smallest box around the cells of a task. */
void tdb_pass_box(const tdb_pass *pass, int64_t task, tdb_box *box);

/* How many outputs the tasks' boxes reach at most, added up, if mixing cells along `reduced` makes
 * a result of `shape`. Along those that are `ordered`, neighbours have one output in common. */
int64_t tdb_pass_reach(const tdb_pass *pass, tdb_axes reduced, tdb_axes ordered,
                       const int64_t *shape);

int64_t tdb_pass_task_memory(const tdb_pass *pass);

/* A stream that only hands the tiles or entries of `input` to a sink. It starts with the tiles that
 * the input is best read in. NULL if memory ran out. */
typedef struct tdb_output {
    tdb_stream base;
    tdb_sink sink;
} tdb_output;

void *tdb_output_create(const tdb_sink_class *class, size_t bytes, tdb_stream *input);
