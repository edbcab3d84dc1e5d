/* The library's own threads. They last as long as the process, and a forked child has none. */
#pragma once

#include <time.h>

#include "tensordb.h"

/* False if it cannot start, or would take address space that is scarce. */
bool tdb_thread_start(void *(*run)(void *), void *context);

/* Have a thread that is kept for the purpose do `work`, and wait for it. malloc keeps what is freed
 * for the thread that allocated it, so work that allocates much in another library would leave
 * that much behind on each thread of the pool in turn. */
tdb_status tdb_delegate(tdb_status (*work)(void *context), void *context);

/* The same without waiting. NULL if no thread is to be had, and then the work is not done. */
typedef struct tdb_deputy tdb_deputy;
tdb_deputy *tdb_deputy_start(tdb_status (*work)(void *context), void *context);

/* Wait until a deadline at most. Either way, finish it once: that waits, and gives the status. */
bool tdb_deputy_is_done_by(tdb_deputy *d, struct timespec deadline);
tdb_status tdb_deputy_finish(tdb_deputy *d);
