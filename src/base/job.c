/* The process has one pool. Its threads start at first need and help whichever run wants them. */
#include "base/job.h"

#include <sched.h>
#include <time.h>

#include "base/error.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/shape.h"
#include "base/thread.h"

#define DEFAULT_MEMORY ((size_t)256 << 20)
#define REPORT_INTERVAL 0.05
#define SPIN_TIME 50e-6 /* about what it costs to put a thread to sleep and wake it */
enum { MOST_THREADS = 1024 };

/* A thread holds memory between tasks, such as its codec's tables. So many fit in what the process
 * may take besides the budget, and each further one needs so much budget. */
enum { THREADS_FOR_FREE = 16, BUDGET_PER_THREAD = 4 << 20 };

typedef struct run {
    tdb_job *job;
    const tdb_tasks *tasks;
    pthread_t caller;
    atomic_int_fast64_t next;
    atomic_int_fast64_t failed_at; /* tasks after this one are not wanted */

    /* Under the pool's mutex. */
    struct run *link;
    int wanted;
    atomic_int helping;
    tdb_error error;
} run;

static struct pool {
    pthread_mutex_t mutex;
    pthread_cond_t work, idle;
    run *runs;
    int threads;
    atomic_int wanted; /* by all runs */
} pool = {PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
          PTHREAD_COND_INITIALIZER,
          PTHREAD_COND_INITIALIZER,
          NULL,
          0,
          0};

static _Thread_local run *current_run;
static _Thread_local int64_t current_task;

double tdb_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct timespec tdb_next_report_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const long nanoseconds = now.tv_nsec + (long)(REPORT_INTERVAL * 1e9);
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

void tdb_job_init(tdb_job *job, const tdb_options *options, const char *directory)
{
    const size_t memory = options->memory ? options->memory : DEFAULT_MEMORY;
    const int64_t affordable =
        tdb_min(THREADS_FOR_FREE + (int64_t)(memory / BUDGET_PER_THREAD), MOST_THREADS);
    const int wanted = options->threads > 0 ? options->threads : tdb_host_cores();
    *job = (tdb_job){.threads = (int)tdb_min(wanted, affordable),
                     .memory = memory,
                     .directory = directory,
                     .runs = 1,
                     .on_progress = options->progress,
                     .progress_context = options->progress_context};
}

static tdb_status tell(tdb_job *job, tdb_progress progress)
{
    if (!job->on_progress)
        return TDB_OK;
    double now = tdb_now();
    if (job->last_report == 0)
        job->last_report = now;
    if (now - job->last_report < REPORT_INTERVAL)
        return TDB_OK;
    job->last_report = now;
    return job->on_progress(job->progress_context, &progress) ? TDB_OK
                                                              : TDB_FAIL(TDB_ECANCELED, "canceled");
}

void tdb_job_charge(tdb_job *job, int64_t bytes, tdb_medium medium)
{
    struct tdb_counters *counters = &job->counters;
    if (medium == TDB_IN_MEMORY)
        job->held += (size_t)bytes;
    else
        counters->on_disk += bytes;
    const int64_t in_memory = (int64_t)job->held, on_disk = counters->on_disk;
    counters->most_on_disk = tdb_max(counters->most_on_disk, on_disk);
    counters->most_held = tdb_max(counters->most_held, in_memory + on_disk);
}

tdb_status tdb_job_report(tdb_job *job, const char *stage, uint64_t done, uint64_t total)
{
    return tell(job, (tdb_progress){stage, done, total});
}

tdb_status tdb_job_report_wait(tdb_job *job)
{
    return tell(job, (tdb_progress){"waiting for another writer", .waiting = true});
}

static void record_failure(run *r, int64_t index, tdb_status status)
{
    pthread_mutex_lock(&pool.mutex);
    if (index < r->failed_at) {
        r->failed_at = index;
        tdb_error_save(&r->error, status);
    }
    pthread_mutex_unlock(&pool.mutex);
}

/* A run of no known size, such as writing out a cursor's block, is part of the round around it. */
static tdb_progress progress_of(const run *r)
{
    const tdb_tasks *tasks = r->tasks;
    if (!tasks->bytes && r->job->so_far.total)
        return r->job->so_far;
    double fraction = (double)tdb_min(r->next, tasks->count) / (double)tdb_max(tasks->count, 1);
    int64_t total = tdb_times(tasks->bytes, r->job->runs);
    double done = (fraction + (double)r->job->runs_done) / (double)r->job->runs * (double)total;
    return (tdb_progress){tasks->stage, (uint64_t)done, (uint64_t)total};
}

static void report(run *r)
{
    tdb_progress now = progress_of(r);
    tdb_status status = tdb_job_report(r->job, now.stage, now.done, now.total);
    if (status)
        record_failure(r, -1, status);
}

tdb_status tdb_job_poll(void)
{
    run *r = current_run;
    if (!r)
        return TDB_OK;
    if (r->job->on_progress && pthread_equal(r->caller, pthread_self()) && r->failed_at >= 0)
        report(r);
    return r->failed_at < current_task ? TDB_FAIL(TDB_ECANCELED, "canceled") : TDB_OK;
}

tdb_status tdb_job_idle(tdb_job *job, const char *stage)
{
    return current_run || !job ? tdb_job_poll() : tdb_job_report(job, stage, 0, 0);
}

static tdb_status run_task(const tdb_tasks *tasks, int64_t index)
{
    TDB_TRY(tdb_job_poll());
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = tasks->run(tasks->context, index);
    tdb_scratch_release(mark);
    return status;
}

static void work_on(run *r)
{
    current_run = r;
    while ((current_task = r->next++) < r->tasks->count) {
        tdb_status status = run_task(r->tasks, current_task);
        if (status) {
            record_failure(r, current_task, status);
            break;
        }
    }
    current_run = NULL;
    tdb_scratch_trim();
}

/* With the pool's mutex held, give `value` the chance to stop being `old`. Small requests come in
 * quick succession, so sleep only after a moment, and if `briefly` only until a report is due. */
static void await_change(pthread_cond_t *signal, const atomic_int *value, int old, bool briefly)
{
    pthread_mutex_unlock(&pool.mutex);
    for (const double until = tdb_now() + SPIN_TIME; *value == old && tdb_now() < until;)
        sched_yield();
    pthread_mutex_lock(&pool.mutex);
    if (*value != old)
        return;
    const struct timespec due = tdb_next_report_time();
    if (briefly)
        pthread_cond_timedwait(signal, &pool.mutex, &due);
    else
        pthread_cond_wait(signal, &pool.mutex);
}

static void *serve(void *unused)
{
    pthread_mutex_lock(&pool.mutex);
    for (;;) {
        run *r = pool.runs;
        while (r && !r->wanted)
            r = r->link;
        if (!r) {
            await_change(&pool.work, &pool.wanted, 0, false);
            continue;
        }
        r->wanted--;
        pool.wanted--;
        r->helping++;
        pthread_mutex_unlock(&pool.mutex);
        work_on(r);
        pthread_mutex_lock(&pool.mutex);
        if (--r->helping == 0)
            pthread_cond_broadcast(&pool.idle);
    }
    return unused;
}

/* A forked child has none of the threads. */
static void forget_pool(void)
{
    pool = (struct pool){PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                         PTHREAD_COND_INITIALIZER,
                         PTHREAD_COND_INITIALIZER,
                         NULL,
                         0,
                         0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_pool);
}

static void enlist(run *r, int helpers)
{
    pthread_mutex_lock(&pool.mutex);
    while (pool.threads < helpers && tdb_thread_start(serve, NULL))
        pool.threads++; /* one that cannot start only makes the run slower */
    r->wanted = helpers;
    pool.wanted += helpers;
    r->link = pool.runs;
    pool.runs = r;
    pthread_mutex_unlock(&pool.mutex);
    for (int i = 0; i < helpers; i++)
        pthread_cond_signal(&pool.work);
}

static void dismiss(run *r)
{
    pthread_mutex_lock(&pool.mutex);
    run **link = &pool.runs;
    while (*link != r)
        link = &(*link)->link;
    *link = r->link;
    pool.wanted -= r->wanted;
    while (r->helping) {
        await_change(&pool.idle, &r->helping, r->helping, true);
        if (r->helping && r->failed_at >= 0) { /* a long task ends early only if it is told to */
            pthread_mutex_unlock(&pool.mutex);
            report(r);
            pthread_mutex_lock(&pool.mutex);
        }
    }
    pthread_mutex_unlock(&pool.mutex);
}

int tdb_job_threads(const tdb_job *job, int64_t task_memory)
{
    /* Threads always get this much, so that a small budget does not make the work serial. */
    const int64_t room = tdb_max(tdb_job_share(job, TDB_SHARE_WORKERS), 8 << 20);
    return (int)tdb_max(tdb_min(job->threads, room / tdb_max(task_memory, 1)), 1);
}

tdb_status tdb_job_run(tdb_job *job, const tdb_tasks *tasks)
{
    if (current_run) {
        for (int64_t index = 0; index < tasks->count; index++)
            TDB_TRY(run_task(tasks, index));
        return TDB_OK;
    }
    const int helpers = (int)tdb_min(tdb_job_threads(job, tasks->task_memory), tasks->count) - 1;

    run r;
    r.job = job;
    r.tasks = tasks;
    r.caller = pthread_self();
    atomic_init(&r.next, 0);
    atomic_init(&r.failed_at, INT64_MAX);
    atomic_init(&r.helping, 0);
    r.error.status = TDB_OK;
    if (helpers > 0)
        enlist(&r, helpers);
    work_on(&r);
    if (helpers > 0)
        dismiss(&r);
    if (tasks->bytes)
        job->so_far = job->runs_done + 1 < job->runs ? progress_of(&r) : (tdb_progress){0};
    return tdb_error_raise(&r.error);
}
