/* Reading ahead, as a kernel does in a file; but here the file is the list of what is expected.
 *
 *  1. Entries and fetches are numbered as they come, from 1. The oldest give way to the newest.
 *  2. Reading an entry starts fetches for those after it, up to its reach. They go in batches, so
 *     that neighbours in the object can share a request even if they are far apart in the list.
 *  3. An entry that is only perhaps needed reaches a short way, and gives a longer reach to those
 *     that it fetches. So a scan speeds up with each round trip, and a stray read wastes little. */
#include "base/shape.h"
#include "net/fetch.h"

enum { RING = 1 << 18, CHAINS = 1 << 16, PAGE = 4096 };
enum { LEAST_CAPACITY = 8 << 20, SHORT_REACH = 256 << 10, MOST_AHEAD = 2048 };

typedef struct tdb_expected {
    tdb_extent extent;
    uint64_t earlier; /* in its chain */
    tdb_fetch *fetch; /* unless `fetch_number` is too old */
    uint64_t fetch_number;
    int32_t reach;
    bool was_read;
} entry;

void tdb_cache_start(tdb_remote *remote, const tdb_job *job)
{
    tdb_block_cache *c = &remote->cache;
    const int64_t capacity = tdb_max(tdb_job_share(job, TDB_SHARE_FETCHED), LEAST_CAPACITY);
    /* Each thread may be at a place of its own in the list. */
    const int64_t reach = tdb_min(capacity / 4 * 3 / job->threads, INT32_MAX);
    *c = (tdb_block_cache){PTHREAD_MUTEX_INITIALIZER, capacity,        .reach = reach,
                           .first_fetch = 1,          .next_fetch = 1, .next_expected = 1};
    TAILQ_INIT(&c->fetches);
}

/* ---- The list ---- */

static entry *entry_at(const tdb_block_cache *c, uint64_t number)
{
    return &c->expected[number % RING];
}

static uint64_t *chain_of(const tdb_block_cache *c, tdb_extent extent)
{
    return &c->chains[extent.offset / PAGE % CHAINS];
}

/* The number of its newest entry, or 0. */
static uint64_t find(const tdb_block_cache *c, tdb_extent extent)
{
    for (uint64_t number = c->chains ? *chain_of(c, extent) : 0;
         number && c->next_expected - number <= RING; number = entry_at(c, number)->earlier)
        if (!memcmp(&entry_at(c, number)->extent, &extent, sizeof extent))
            return number;
    return 0;
}

static tdb_status append(tdb_block_cache *c, tdb_extent extent, int64_t reach, uint64_t *number)
{
    if ((!c->expected && !(c->expected = tdb_alloc(RING * sizeof *c->expected))) ||
        (!c->chains && !(c->chains = tdb_alloc_zero(CHAINS * sizeof *c->chains))))
        return TDB_ENOMEM;
    entry e = *number ? *entry_at(c, *number) : (entry){extent};
    e.earlier = *chain_of(c, extent);
    e.reach = (int32_t)tdb_min(reach, c->reach);
    e.was_read = false;
    *number = *chain_of(c, extent) = c->next_expected++;
    *entry_at(c, *number) = e;
    return TDB_OK;
}

tdb_status tdb_cache_expect(tdb_remote *remote, tdb_extent extent, tdb_odds odds)
{
    tdb_block_cache *c = &remote->cache;
    const int64_t reach = odds == TDB_SURELY ? c->reach : tdb_min(SHORT_REACH, c->reach);
    if (tdb_mirror_has(remote, extent))
        return TDB_OK;
    pthread_mutex_lock(&c->mutex);
    uint64_t number = find(c, extent);
    const bool is_listed =
        number && !entry_at(c, number)->was_read && entry_at(c, number)->reach >= reach;
    const tdb_status status = is_listed ? TDB_OK : append(c, extent, reach, &number);
    pthread_mutex_unlock(&c->mutex);
    return status;
}

bool tdb_cache_knows(tdb_remote *remote, tdb_extent extent)
{
    pthread_mutex_lock(&remote->cache.mutex);
    const bool known = find(&remote->cache, extent) != 0;
    pthread_mutex_unlock(&remote->cache.mutex);
    return known || tdb_mirror_has(remote, extent);
}

/* ---- Fetching ---- */

static int64_t end_of(const entry *e)
{
    return e->extent.offset + e->extent.size;
}

/* Whether it is in memory or on its way there. */
static bool is_fetched(const tdb_block_cache *c, const entry *e)
{
    if (e->fetch_number < c->first_fetch)
        return false;
    const tdb_transfer *t = &e->fetch->transfer;
    return t->done ? t->range.offset + t->arrived >= end_of(e)
                   : e->fetch_number >= c->first_since_failure;
}

/* False if the oldest fetch is in the way, and in use. */
static bool make_room(tdb_block_cache *c, int64_t size)
{
    while (c->held && c->held + size > c->capacity) {
        tdb_fetch *oldest = TAILQ_FIRST(&c->fetches);
        if (oldest->users)
            return false;
        c->held -= oldest->transfer.range.size;
        c->first_fetch++;
        tdb_fetch_end(oldest, &c->fetches);
    }
    return true;
}

static bool lies_in(const entry *e, tdb_extent range)
{
    return range.offset <= e->extent.offset && end_of(e) <= range.offset + range.size;
}

/* The last of sorted ranges that starts at or before the entry. */
static tdb_extent *range_of(const tdb_extents *ranges, const entry *e)
{
    size_t low = 0;
    for (size_t high = ranges->count; high - low > 1;) {
        const size_t middle = (low + high) / 2;
        *(ranges->items[middle].offset <= e->extent.offset ? &low : &high) = middle;
    }
    return &ranges->items[low];
}

/* The entries from `first` up to `end`, which were not fetched. */
typedef struct batch {
    uint64_t first, end;
    int64_t reach;
    tdb_extents ranges;
} batch;

static tdb_status fetch_range(tdb_remote *remote, const batch *b, tdb_extent range, uint64_t first)
{
    tdb_block_cache *c = &remote->cache;
    uint8_t *data = tdb_alloc_large((size_t)range.size);
    TDB_TRY(data ? tdb_fetch_start(remote, range, data, &c->fetches) : TDB_ENOMEM);
    c->held += range.size;
    for (uint64_t number = first; number < b->end; number++) {
        entry *e = entry_at(c, number);
        if (lies_in(e, range)) {
            e->fetch = TAILQ_LAST(&c->fetches, tdb_fetches);
            e->fetch_number = c->next_fetch;
            e->reach = (int32_t)tdb_max(e->reach, tdb_min(4 * b->reach, c->reach));
        }
    }
    c->next_fetch++;
    return TDB_OK;
}

/* In the order of need, for as long as there is room. */
static tdb_status fetch_batch(tdb_remote *remote, batch *b)
{
    tdb_block_cache *c = &remote->cache;
    int64_t fetched = 0;
    tdb_extents_join(&b->ranges);
    for (uint64_t number = b->first; number < b->end && fetched < 2 * b->reach; number++) {
        const entry *e = entry_at(c, number);
        if (is_fetched(c, e))
            continue;
        const tdb_extent joined = *range_of(&b->ranges, e);
        const tdb_extent range = lies_in(e, joined) ? joined : e->extent;
        if ((fetched && fetched + range.size > c->capacity / 2) || !make_room(c, range.size))
            break;
        TDB_TRY(fetch_range(remote, b, range, number));
        fetched += range.size;
    }
    return TDB_OK;
}

static tdb_status read_ahead(tdb_remote *remote, uint64_t number)
{
    tdb_block_cache *c = &remote->cache;
    batch b = {number, number, entry_at(c, number)->reach};
    tdb_status status = TDB_OK;
    for (int64_t ahead = 0; b.end < c->next_expected && ahead < b.reach && !status; b.end++) {
        const entry *e = entry_at(c, b.end);
        if (!is_fetched(c, e)) {
            if (!b.ranges.count && ahead > b.reach / 4 * 3)
                break;
            status = TDB_LIST_PUSH(&b.ranges, e->extent) ? TDB_OK : TDB_ENOMEM;
        }
        ahead += tdb_max(e->extent.size, b.reach / MOST_AHEAD);
    }
    if (!status && b.ranges.count)
        status = fetch_batch(remote, &b);
    tdb_free(b.ranges.items);
    return status;
}

/* Gives the extent's fetch or, if there is no room for that yet, the one that is in the way. */
static tdb_status find_fetch(tdb_remote *remote, tdb_extent extent, tdb_fetch **fetch, bool *is_own)
{
    tdb_block_cache *c = &remote->cache;
    uint64_t number = find(c, extent);
    if (!number)
        TDB_TRY(append(c, extent, SHORT_REACH, &number));
    entry *e = entry_at(c, number);
    tdb_fetch *held = is_fetched(c, e) ? e->fetch : NULL;
    if (held)
        held->users++;
    else
        e->fetch_number = 0;
    const tdb_status status = held && e->was_read ? TDB_OK : read_ahead(remote, number);
    if (held)
        held->users--;
    TDB_TRY(status);
    *is_own = e->fetch_number >= c->first_fetch;
    *fetch = *is_own ? e->fetch : TAILQ_FIRST(&c->fetches);
    (*fetch)->users++;
    if (*is_own) {
        e->was_read = true;
        e->reach = (int32_t)tdb_min(SHORT_REACH, c->reach);
    }
    return TDB_OK;
}

tdb_status tdb_cache_copy(tdb_remote *remote, tdb_job *job, tdb_extent extent, void *out)
{
    tdb_block_cache *c = &remote->cache;
    for (bool is_own = false; !is_own;) {
        tdb_fetch *fetch;
        pthread_mutex_lock(&c->mutex);
        tdb_status status = find_fetch(remote, extent, &fetch, &is_own);
        pthread_mutex_unlock(&c->mutex);
        TDB_TRY(status);
        status = tdb_fetch_await(fetch, job, is_own ? extent.offset + extent.size : INT64_MAX);
        if (!status && is_own)
            memcpy(out, fetch->data + (extent.offset - fetch->transfer.range.offset),
                   (size_t)extent.size);
        pthread_mutex_lock(&c->mutex);
        fetch->users--;
        if (status)
            c->first_since_failure = c->next_fetch;
        pthread_mutex_unlock(&c->mutex);
        TDB_TRY(status);
    }
    return TDB_OK;
}
