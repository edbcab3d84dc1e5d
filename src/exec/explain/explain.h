/* A scheduled plan as a graph of steps, with what each would read and hold. forecast.c adds up what
 * the streams declare, and explain.c puts it in words. */
#pragma once

#include "exec/plan/pass.h"

typedef struct tdb_block_counts {
    int64_t read, summarized, skipped;
} tdb_block_counts;

typedef struct tdb_demand {
    int64_t passes;
    int64_t spared; /* blocks that summaries above answer for, over all passes */
    bool indexed;   /* by indices that only a run knows, so that less may be read */
    bool has_halo;  /* so that more is read */
} tdb_demand;

typedef struct tdb_plan_step {
    const tdb_stream *stream;
    int count; /* of the inputs whose values it reads */
    int users;
    tdb_demand demand; /* of its users; a tilewise one passes it on to its sources */
    int64_t answered;  /* blocks below it that its own summaries spare in one pass */

    const tdb_region *region; /* if it reads a stored tensor, */
    tdb_block_counts blocks;  /* and then its chunks or pages */
    tdb_footprint footprint;
    bool on_disk;                     /* what it keeps */
    int64_t freed_memory, freed_disk; /* once it is prepared */
    int label;                        /* by which a step with several users is known */
} tdb_plan_step;

typedef struct tdb_forecast {
    tdb_plan plan;
    tdb_plan_step *steps, *root; /* in the order of preparing */
    /* The most bytes at any one time: of intermediate results, and of all that is in each place. */
    int64_t intermediate, memory, disk;
} tdb_forecast;

static inline tdb_plan_step *tdb_step_input(const tdb_forecast *forecast, const tdb_plan_step *step,
                                            int index)
{
    return &forecast->steps[step->stream->inputs[index]->place];
}

/* Close its plan whether or not this succeeds. It asks for summaries, and for no values. */
tdb_status tdb_forecast_open(tdb_forecast *forecast, tdb_expr *x);
