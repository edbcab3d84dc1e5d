#include "store/read_ahead.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/foresight.h"
#include "store/internal.h"

/* Looking costs a system call. So a thread looks at one in so many, until it misses the cache; and
 * then at all, until so many in a row were there, beyond those that it has asked for. */
enum { SELDOM = 32, MOST_ALERT = 1024 };

/* A miss near the last is a sign of a scan, and one far from it a sign against. It takes a few,
 * since a page of the index lies among its blocks. */
enum { NEAR = 256 << 10, SIGNS_OF_A_SCAN = 3 };

static _Thread_local struct {
    unsigned approaches, alert, misses, signs;
    intptr_t last_miss;
} thread;

bool tdb_reads_are_cold(void)
{
    return thread.alert;
}

void tdb_read_soon(tdb_bytes wanted)
{
    const size_t offset = (uintptr_t)wanted.data % (size_t)getpagesize();
    madvise((void *)(wanted.data - offset), offset + wanted.size, MADV_WILLNEED);
    thread.alert += thread.alert < MOST_ALERT;
}

static bool is_due(void)
{
    return thread.alert || thread.approaches++ % SELDOM == 0;
}

static void read_alone(tdb_bytes wanted)
{
    if (tdb_is_resident(wanted.data)) {
        thread.alert -= thread.alert > 0;
        return;
    }
    if (labs((intptr_t)wanted.data - thread.last_miss) <= NEAR)
        thread.signs += thread.signs < SIGNS_OF_A_SCAN;
    else
        thread.signs -= thread.signs > 0;
    if (thread.signs < SIGNS_OF_A_SCAN)
        tdb_read_soon(wanted);
    thread.misses++;
    thread.last_miss = (intptr_t)wanted.data;
    thread.alert = (unsigned)tdb_max(thread.alert, SELDOM);
}

void tdb_index_approach(tdb_bytes page)
{
    if (is_due())
        read_alone(page);
}

tdb_status tdb_block_approach(const tdb_stored *tensor, const int64_t *at)
{
    tdb_bytes stored;
    if (tdb_records_are_remote(tensor->view.records) || !is_due())
        return TDB_OK;
    TDB_TRY(tdb_block_locate(tensor, at, &stored));
    if (stored.data)
        read_alone(stored);
    return TDB_OK;
}

tdb_status tdb_block_is_cold(const tdb_stored *tensor, const int64_t *at, bool *cold)
{
    const unsigned alert = thread.alert, misses = thread.misses;
    tdb_bytes stored = {0};
    thread.alert += SELDOM;
    const tdb_status status = tdb_block_locate(tensor, at, &stored);
    *cold = thread.misses != misses || (stored.data && !tdb_is_resident(stored.data));
    thread.alert = *cold ? (unsigned)tdb_max(alert, SELDOM) : alert - (alert > 0);
    return status;
}
