#include "store/read_ahead.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/foresight.h"
#include "store/internal.h"

/* Looking costs a system call. So a thread looks at one in so many, until it misses the cache; and
 * then at all, until so many in a row were there. */
enum { SELDOM = 32, NEAR = 256 << 10 };

static _Thread_local struct {
    unsigned approaches, alert;
    intptr_t last_miss;
} thread;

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
    const size_t offset = (uintptr_t)wanted.data % (size_t)getpagesize();
    if (labs((intptr_t)wanted.data - thread.last_miss) > NEAR)
        madvise((void *)(wanted.data - offset), offset + wanted.size, MADV_WILLNEED);
    thread.last_miss = (intptr_t)wanted.data;
    thread.alert = SELDOM;
}

void tdb_index_approach(tdb_bytes page)
{
    if (is_due())
        read_alone(page);
}

tdb_status tdb_block_approach(const tdb_stored *tensor, const int64_t *at)
{
    tdb_key key;
    tdb_bytes stored;
    if (tdb_records_are_remote(tensor->view.records) || !is_due())
        return TDB_OK;
    TDB_TRY(
        tdb_view_locate(tensor->view, tdb_block_key(tensor, TDB_KEY_PAYLOAD, at, &key), &stored));
    if (stored.data)
        read_alone(stored);
    return TDB_OK;
}
