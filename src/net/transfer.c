#include "net/transfer.h"

#include <stdlib.h>

#include "base/host.h"
#include "base/thread.h"
#include "net/attempt.h"

enum { MOST_ACTIVE = 128, TICK_MS = 50 };
#define FIRST_PAUSE 0.05

typedef TAILQ_HEAD(, tdb_transfer) transfers;

/* The lists are under the mutex. Only the network's thread changes `active`. */
static struct network {
    pthread_mutex_t mutex;
    pthread_cond_t work, progress;
    CURLM *multi; /* once the thread runs */
    transfers waiting, active;
    int active_count;
    bool exiting;
} network;

static void reset_network(void)
{
    network = (struct network){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                               PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&network.waiting);
    TAILQ_INIT(&network.active);
}

/* A forked child has no such thread, and must leave its parent's connections alone. */
__attribute__((constructor)) static void watch_forks(void)
{
    reset_network();
    pthread_atfork(NULL, NULL, reset_network);
}

/* ---- The network's thread. All but serve() are called with the mutex. ---- */

static void finish(tdb_transfer *t, tdb_status status)
{
    t->status = status;
    t->message = status ? tdb_strdup(tdb_errmsg()) : NULL;
    t->done = true;
}

static void deactivate(tdb_transfer *t)
{
    if (t->attempt && t->response)
        *t->response = t->attempt->response;
    if (t->attempt && t->attempt->handle)
        tdb_libcurl.curl_multi_remove_handle(network.multi, t->attempt->handle);
    tdb_attempt_free(t->attempt);
    t->attempt = NULL;
    TAILQ_REMOVE(&network.active, t, link);
    network.active_count--;
}

static void activate(tdb_transfer *t)
{
    TAILQ_REMOVE(&network.waiting, t, link);
    TAILQ_INSERT_TAIL(&network.active, t, link);
    network.active_count++;
    tdb_status status = tdb_attempt_create(t);
    if (!status && tdb_libcurl.curl_multi_add_handle(network.multi, t->attempt->handle))
        status = TDB_FAIL(TDB_ENOMEM, "libcurl cannot make a request");
    if (status) {
        deactivate(t);
        finish(t, status);
    }
}

/* Requests that failed together should not all come back together. */
static double pause_after(const tdb_transfer *t)
{
    const double spread = (double)((uintptr_t)t / sizeof *t % 16) / 16;
    return t->failures ? FIRST_PAUSE * (1 << t->failures) * (0.5 + spread) : 0;
}

static void conclude(tdb_transfer *t, CURLcode code)
{
    int weight;
    const tdb_status status = tdb_attempt_judge(t->attempt, code, &weight);
    t->failures = t->arrived > t->attempt->from && weight < TDB_TRIES ? 0 : t->failures + weight;
    deactivate(t);
    if (!status || t->once || t->canceled || t->failures >= TDB_TRIES) {
        finish(t, status);
        return;
    }
    t->not_before = tdb_now() + pause_after(t);
    TAILQ_INSERT_HEAD(&network.waiting, t, link);
}

/* Returns whether it began any. */
static bool take_stock(void)
{
    int left;
    for (const CURLMsg *news; (news = tdb_libcurl.curl_multi_info_read(network.multi, &left));) {
        void *transfer;
        tdb_libcurl.curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &transfer);
        conclude(transfer, news->data.result);
    }
    tdb_transfer *next;
    for (tdb_transfer *t = TAILQ_FIRST(&network.active); t; t = next) {
        next = TAILQ_NEXT(t, link);
        if (t->canceled || network.exiting) {
            deactivate(t);
            finish(t, TDB_FAIL(TDB_ECANCELED, "canceled"));
        }
    }
    const int before = network.active_count;
    const double now = tdb_now();
    for (tdb_transfer *t = TAILQ_FIRST(&network.waiting);
         t && network.active_count < MOST_ACTIVE && !network.exiting; t = next) {
        next = TAILQ_NEXT(t, link);
        if (t->not_before <= now)
            activate(t);
    }
    return network.active_count > before;
}

static void *serve(void *unused)
{
    for (int running;;) {
        pthread_mutex_lock(&network.mutex);
        const bool began = take_stock();
        pthread_cond_broadcast(&network.progress);
        const bool is_idle =
            !network.active_count && (network.exiting || TAILQ_EMPTY(&network.waiting));
        if (is_idle)
            pthread_cond_wait(&network.work, &network.mutex);
        pthread_mutex_unlock(&network.mutex);
        if (is_idle)
            continue;
        if (!began)
            tdb_libcurl.curl_multi_poll(network.multi, NULL, 0, TICK_MS, NULL);
        tdb_libcurl.curl_multi_perform(network.multi, &running);
    }
    return unused;
}

/* ---- Other threads ---- */

static void wake(void)
{
    pthread_cond_signal(&network.work);
    tdb_libcurl.curl_multi_wakeup(network.multi);
}

/* The library of TLS frees its tables at exit, so no request may be under way then. */
static void stop_at_exit(void)
{
    pthread_mutex_lock(&network.mutex);
    for (network.exiting = true; network.active_count;) {
        wake();
        pthread_cond_wait(&network.progress, &network.mutex);
    }
    pthread_mutex_unlock(&network.mutex);
}

static tdb_status start_thread(void)
{
    if (!(network.multi = tdb_libcurl.curl_multi_init()))
        return TDB_FAIL(TDB_ENOMEM, "libcurl cannot start");
    tdb_libcurl.curl_multi_setopt(network.multi, CURLMOPT_MAXCONNECTS, (long)MOST_ACTIVE);
    if (!atexit(stop_at_exit) && tdb_thread_start(serve, NULL))
        return TDB_OK;
    tdb_libcurl.curl_multi_cleanup(network.multi);
    network.multi = NULL;
    return tdb_blame_address_space(TDB_FAIL(TDB_ENOMEM, "cannot start a thread for the network"));
}

tdb_status tdb_transfer_start(tdb_transfer *transfer)
{
    pthread_mutex_lock(&network.mutex);
    const tdb_status status = network.exiting ? TDB_FAIL(TDB_ECANCELED, "the process is ending")
                              : network.multi ? TDB_OK
                                              : start_thread();
    if (status) {
        finish(transfer, status);
    } else {
        TAILQ_INSERT_TAIL(&network.waiting, transfer, link);
        wake();
    }
    pthread_mutex_unlock(&network.mutex);
    return status;
}

static bool has_come(const tdb_transfer *t, int64_t bytes)
{
    return t->done || t->arrived >= bytes;
}

static void wait_a_moment(tdb_transfer *t, int64_t bytes)
{
    const struct timespec due = tdb_next_report_time();
    pthread_mutex_lock(&network.mutex);
    if (!t->done && !t->attempt) {
        TAILQ_REMOVE(&network.waiting, t, link);
        TAILQ_INSERT_HEAD(&network.waiting, t, link);
    }
    while (!has_come(t, bytes) && !pthread_cond_timedwait(&network.progress, &network.mutex, &due))
        ;
    pthread_mutex_unlock(&network.mutex);
}

tdb_status tdb_transfer_await(tdb_transfer *transfer, tdb_job *job, int64_t bytes)
{
    while (!has_come(transfer, bytes)) {
        TDB_TRY(tdb_job_idle(job, "waiting for the server"));
        wait_a_moment(transfer, bytes);
    }
    if (transfer->arrived >= bytes || !transfer->status)
        return TDB_OK;
    return tdb_fail(transfer->status, "%s: %s", transfer->location->name,
                    transfer->message ? transfer->message : "out of memory");
}

void tdb_transfer_end(tdb_transfer *transfer)
{
    pthread_mutex_lock(&network.mutex);
    if (!transfer->done && !transfer->attempt) {
        TAILQ_REMOVE(&network.waiting, transfer, link);
        transfer->done = true;
    }
    for (transfer->canceled = true; !transfer->done;) {
        wake();
        pthread_cond_wait(&network.progress, &network.mutex);
    }
    pthread_mutex_unlock(&network.mutex);
    tdb_free(transfer->message);
    transfer->message = NULL;
}

tdb_status tdb_transfer_run(tdb_transfer *transfer, tdb_job *job)
{
    tdb_status status = tdb_transfer_start(transfer);
    if (!status)
        status = tdb_transfer_await(transfer, job, INT64_MAX);
    tdb_transfer_end(transfer);
    return status;
}
