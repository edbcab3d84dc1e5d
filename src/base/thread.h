/* The library's own threads. They last as long as the process, and a forked child has none. */
#pragma once

#include "tensordb.h"

/* False if it cannot start, or would take address space that is scarce. */
bool tdb_thread_start(void *(*run)(void *), void *context);

/* Have a thread that is kept for the purpose do `work`, and wait for it. malloc keeps what is freed
 * for the thread that allocated it, so work that allocates much in another library would leave
 * that much behind on each thread of the pool in turn. */
tdb_status tdb_delegate(tdb_status (*work)(void *context), void *context);
