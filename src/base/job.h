/* What a transaction's work may use: threads, memory and temporary space, and who to tell. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tensordb.h"

typedef struct tdb_job {
    int threads;
    size_t memory;
    const char *directory; /* for temporary files */
    atomic_size_t held;    /* by intermediate results in memory */
    struct tdb_counters {
        atomic_int_fast64_t cells_read;            /* from dense tensors */
        atomic_int_fast64_t on_disk, most_on_disk; /* bytes of intermediate results */
        atomic_int_fast64_t most_held;             /* there and in memory together */
    } counters;

    tdb_progress_fn *on_progress;
    void *progress_context;
    double last_report;
    int64_t runs_done, runs; /* see tdb_job_round() */
    tdb_progress so_far;     /* where the last round of an unfinished stage got to */
} tdb_job;

/* How the budget is divided: each use may take memory / share. */
typedef enum tdb_share {
    TDB_SHARE_SPILLS = 4,     /* intermediate results, together */
    TDB_SHARE_REMEMBERED = 8, /* of those, results that outlive their evaluation */
    TDB_SHARE_WORKERS = 4,    /* the tiles of all threads */
    TDB_SHARE_SORTING = 4,    /* the buffers of a sort */
    TDB_SHARE_BLOCK = 8,      /* a cursor's block, or a reduction's partial results */
    TDB_SHARE_PATCHES = 8,    /* small writes that wait to be merged */
    TDB_SHARE_FETCHED = 3,    /* of a store on a server, which has no patches or batches */
    TDB_SHARE_BATCH = 16      /* encoded records; up to four batches exist at once */
} tdb_share;

static inline int64_t tdb_job_share(const tdb_job *job, tdb_share share)
{
    return (int64_t)(job->memory / share);
}

/* Whether so many more bytes of intermediate results may stay in memory. */
static inline bool tdb_job_can_hold(const tdb_job *job, int64_t size)
{
    return size <= tdb_job_share(job, TDB_SHARE_SPILLS) - (int64_t)job->held;
}

typedef enum tdb_medium { TDB_IN_MEMORY, TDB_ON_DISK } tdb_medium;

/* Count so many more bytes of intermediate results, or if negative, fewer. */
void tdb_job_charge(tdb_job *job, int64_t bytes, tdb_medium medium);

void tdb_job_init(tdb_job *job, const tdb_options *options, const char *directory);

/* Seconds on a clock that never jumps. */
double tdb_now(void);

/* The deadline for a timed wait, after which progress should be reported. */
struct timespec tdb_next_report_time(void);

/* Tell the caller how far the work is, unless it was told a moment ago. Calling thread only. */
tdb_status tdb_job_report(tdb_job *job, const char *stage, uint64_t done, uint64_t total);
tdb_status tdb_job_report_wait(tdb_job *job); /* for another writer */

/* For progress: the next runs are number `done` of `count` like ones that make up one stage. */
static inline void tdb_job_round(tdb_job *job, int64_t done, int64_t count)
{
    job->runs_done = done;
    job->runs = count;
}

/* Work in independent tasks, started in order of index. Scratch memory is released after each. */
typedef struct tdb_tasks {
    tdb_status (*run)(void *context, int64_t index);
    void *context;
    int64_t count;
    const char *stage;
    int64_t bytes;       /* that the tasks get through together, for progress */
    int64_t task_memory; /* that one task holds, which limits how many run at once */
} tdb_tasks;

/* How many tasks that each hold so much memory may run at once. */
int tdb_job_threads(const tdb_job *job, int64_t task_memory);

/* Run the tasks on the calling thread and the pool. Stops at a failure, and reports that of the
 * lowest task. Called from inside a task, it stays on that thread. */
tdb_status tdb_job_run(tdb_job *job, const tdb_tasks *tasks);

/* For a long task to call now and then: fails if the run that it belongs to should stop. */
tdb_status tdb_job_poll(void);

/* The same for a wait, inside a task or not. `job` may be NULL. */
tdb_status tdb_job_idle(tdb_job *job, const char *stage);
