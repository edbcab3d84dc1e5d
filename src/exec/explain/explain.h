/* A plan as a graph of steps, with what each would read and hold. forecast.c works that out
 * from summaries alone, and explain.c puts it in words. */
#pragma once

#include "exec/sparse/entries.h"

typedef struct tdb_block_counts {
    int64_t read, summarized, skipped;
} tdb_block_counts;

typedef struct tdb_plan_step {
    const tdb_stream *stream;
    int count;
    struct tdb_plan_step **inputs;

    const tdb_region *region; /* if it reads a stored tensor, */
    tdb_block_counts blocks;  /* and then its chunks or pages */
    int64_t held;             /* bytes of a result that is computed once and kept */
    bool on_disk;

    int users;
    int64_t passes; /* that they make over it */
    int64_t spared; /* chunks that summaries answer for, over all passes */
    bool picked;    /* by indices that only a run knows, so it may read less */
    int label;      /* by which a step with several users is known */
} tdb_plan_step;

/* Whether it only keeps, guards or converts the result of the step below it. */
static inline bool tdb_step_is_wrapper(const tdb_plan_step *step)
{
    return step->count && step->inputs[0]->stream->node == step->stream->node;
}

typedef struct tdb_forecast {
    tdb_plan plan;
    tdb_table steps; /* by stream */
    tdb_plan_step *root;
    int64_t memory, disk; /* bytes */
} tdb_forecast;

/* Close it whether or not opening it succeeded. */
tdb_status tdb_forecast_open(tdb_forecast *forecast, tdb_expr *x);
void tdb_forecast_close(tdb_forecast *forecast);
