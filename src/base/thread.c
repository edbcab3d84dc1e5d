#include "base/thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/host.h"
#include "base/memory.h"

enum { STACK_SIZE = 8 << 20 };

/* Address space to leave for the work, besides the arena that malloc gives each thread once it
 * runs. */
enum { ROOM_FOR_WORK = 512 << 20, ARENA_SIZE = 64 << 20 };

bool tdb_thread_start(void *(*run)(void *), void *context)
{
    static atomic_int threads;
    if (tdb_address_space_left() < ROOM_FOR_WORK + (int64_t)threads * ARENA_SIZE)
        return false;
    sigset_t blocked, before;
    sigfillset(&blocked); /* the program's handlers belong on the program's threads */
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    const bool started = !pthread_create(&thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    threads += started;
    return started;
}

typedef struct tdb_deputy {
    struct tdb_deputy *next;
    sem_t asked, done;
    tdb_status (*work)(void *context);
    void *context;
    tdb_error error;
} deputy;

/* A stack, so that there are only as many deputies as there has been work for at once. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static deputy *idle;

static void forget_deputies(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    idle = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_deputies);
}

static void await(sem_t *signal)
{
    while (sem_wait(signal))
        ;
}

static void *serve(void *context)
{
    for (deputy *d = context;; sem_post(&d->done)) {
        await(&d->asked);
        tdb_error_save(&d->error, d->work(d->context));
    }
    return NULL;
}

static deputy *take_deputy(void)
{
    pthread_mutex_lock(&mutex);
    deputy *d = idle;
    idle = d ? d->next : NULL;
    pthread_mutex_unlock(&mutex);
    if (d || !(d = tdb_alloc(sizeof *d)))
        return d;
    sem_init(&d->asked, 0, 0);
    sem_init(&d->done, 0, 0);
    if (tdb_thread_start(serve, d))
        return d;
    tdb_free(d);
    return NULL;
}

tdb_deputy *tdb_deputy_start(tdb_status (*work)(void *context), void *context)
{
    deputy *d = take_deputy();
    if (d) {
        d->work = work;
        d->context = context;
        sem_post(&d->asked);
    }
    return d;
}

bool tdb_deputy_is_done_by(tdb_deputy *d, struct timespec deadline)
{
    return !sem_timedwait(&d->done, &deadline) && !sem_post(&d->done);
}

tdb_status tdb_deputy_finish(tdb_deputy *d)
{
    await(&d->done);
    const tdb_status status = tdb_error_raise(&d->error);
    pthread_mutex_lock(&mutex);
    d->next = idle;
    idle = d;
    pthread_mutex_unlock(&mutex);
    return status;
}

tdb_status tdb_delegate(tdb_status (*work)(void *context), void *context)
{
    deputy *d = tdb_deputy_start(work, context);
    return d ? tdb_deputy_finish(d) : work(context);
}
