/* The parts of an object that are kept, in a sparse file. A block is asked for only while it is
 * absent, so none is written again once it is present. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/shape.h"
#include "net/fetch.h"

enum { BLOCK = 4096, LEAST_AHEAD = 16 << 10, MOST_AHEAD = 32 << 20 };
enum { ABSENT, ASKED, PRESENT };

static int64_t end_of(tdb_extent extent)
{
    return extent.offset + extent.size;
}

static void mark(tdb_remote *remote, int64_t from, int64_t end, unsigned char state)
{
    end = tdb_min(end, tdb_remote_size(remote));
    for (int64_t block = from / BLOCK; from < end && block * BLOCK < end; block++)
        remote->mirror.blocks[block] = state;
}

/* Returns where the whole blocks that have arrived end. */
static int64_t note_arrivals(const tdb_fetch *fetch)
{
    const int64_t from = fetch->transfer.range.offset, to = from + fetch->transfer.arrived;
    const int64_t end = to == tdb_remote_size(fetch->remote) ? to : to - to % BLOCK;
    mark(fetch->remote, from, end, PRESENT);
    return end;
}

static void retire_if_done(tdb_fetch *fetch)
{
    if (fetch->users || !fetch->transfer.done)
        return;
    mark(fetch->remote, note_arrivals(fetch), end_of(fetch->transfer.range), ABSENT);
    tdb_fetch_end(fetch, &fetch->remote->mirror.fetches);
}

static tdb_fetch *fetch_of(tdb_mirror *mirror, int64_t offset)
{
    for (tdb_fetch *fetch = TAILQ_FIRST(&mirror->fetches), *next; fetch; fetch = next) {
        const tdb_transfer *t = &fetch->transfer;
        if (t->range.offset <= offset && offset < end_of(t->range) && (fetch->users || !t->done))
            return fetch;
        next = TAILQ_NEXT(fetch, link);
        retire_if_done(fetch);
    }
    return NULL;
}

static tdb_status ask_for_absent(tdb_remote *remote, tdb_extent extent)
{
    const int64_t size = tdb_remote_size(remote), end = tdb_min(end_of(extent), size);
    for (int64_t from = extent.offset - extent.offset % BLOCK, to; from < end;
         from = tdb_max(to, from + BLOCK)) {
        for (to = from; to < end && to - from < TDB_LONGEST_FETCH &&
                        remote->mirror.blocks[to / BLOCK] == ABSENT;)
            to += BLOCK;
        if (to > from)
            TDB_TRY(tdb_fetch_start(remote, (tdb_extent){from, tdb_min(to, size) - from}, NULL,
                                    &remote->mirror.fetches));
        mark(remote, from, to, ASKED);
    }
    return TDB_OK;
}

static tdb_status ask_for_wanted(tdb_remote *remote)
{
    tdb_extents *wanted = &remote->mirror.wanted;
    tdb_extents_join(wanted);
    const size_t count = wanted->count;
    wanted->count = 0;
    for (size_t i = 0; i < count; i++)
        TDB_TRY(ask_for_absent(remote, wanted->items[i]));
    return TDB_OK;
}

/* A miss where another left off is part of a scan, which is given more each time. */
static tdb_extent with_what_follows(tdb_mirror *mirror, tdb_extent missing)
{
    tdb_extent *trail = &mirror->trails[mirror->misses++ % TDB_COUNT_OF(mirror->trails)];
    int64_t size = LEAST_AHEAD;
    for (tdb_extent *t = mirror->trails; t < mirror->trails + TDB_COUNT_OF(mirror->trails); t++)
        if (t->size && end_of(*t) <= missing.offset && missing.offset < end_of(*t) + LEAST_AHEAD) {
            trail = t;
            size = 4 * t->size;
        }
    return *trail = (tdb_extent){missing.offset, tdb_min(tdb_max(size, missing.size), MOST_AHEAD)};
}

/* Leaves *fetch NULL if the first block has come meanwhile. */
static tdb_status find_fetch(tdb_remote *remote, tdb_extent missing, tdb_fetch **fetch)
{
    tdb_mirror *mirror = &remote->mirror;
    TDB_TRY(ask_for_wanted(remote));
    if (!(*fetch = fetch_of(mirror, missing.offset)) &&
        mirror->blocks[missing.offset / BLOCK] == ABSENT) {
        TDB_TRY(ask_for_absent(remote, with_what_follows(mirror, missing)));
        TAILQ_FOREACH_REVERSE(*fetch, &mirror->fetches, tdb_fetches, link)
        if ((*fetch)->transfer.range.offset == missing.offset)
            break;
    }
    if (*fetch)
        (*fetch)->users++;
    return TDB_OK;
}

static tdb_status await_start(tdb_remote *remote, tdb_job *job, tdb_extent missing)
{
    tdb_mirror *mirror = &remote->mirror;
    tdb_fetch *fetch = NULL;
    pthread_mutex_lock(&mirror->mutex);
    tdb_status status = find_fetch(remote, missing, &fetch);
    pthread_mutex_unlock(&mirror->mutex);
    if (!fetch)
        return status;
    status = tdb_fetch_await(fetch, job, end_of(missing));
    pthread_mutex_lock(&mirror->mutex);
    note_arrivals(fetch);
    fetch->users--;
    retire_if_done(fetch);
    pthread_mutex_unlock(&mirror->mutex);
    return status;
}

/* The offset of the first block that is not present, or one at or past the extent's end. */
static int64_t first_missing(const tdb_remote *remote, tdb_extent extent)
{
    int64_t block = extent.offset / BLOCK;
    while (block * BLOCK < end_of(extent) && remote->mirror.blocks[block] == PRESENT)
        block++;
    return block * BLOCK;
}

bool tdb_mirror_has(const tdb_remote *remote, tdb_extent extent)
{
    return first_missing(remote, extent) >= end_of(extent);
}

tdb_status tdb_mirror_need(tdb_remote *remote, tdb_job *job, tdb_extent extent)
{
    const int64_t end = tdb_ceil_div(end_of(extent), BLOCK) * BLOCK;
    while ((extent.offset = first_missing(remote, extent)) < end) {
        extent.size = end - extent.offset;
        TDB_TRY(await_start(remote, job, extent));
    }
    return TDB_OK;
}

tdb_status tdb_mirror_want(tdb_remote *remote, tdb_extent extent)
{
    tdb_extents *wanted = &remote->mirror.wanted;
    if (tdb_mirror_has(remote, extent))
        return TDB_OK;
    pthread_mutex_lock(&remote->mirror.mutex);
    const bool noted =
        (wanted->count && wanted->items[wanted->count - 1].offset == extent.offset) ||
        TDB_LIST_PUSH(wanted, extent);
    pthread_mutex_unlock(&remote->mirror.mutex);
    return noted ? TDB_OK : TDB_ENOMEM;
}

int tdb_mirror_descriptor(const tdb_remote *remote)
{
    return remote->mirror.descriptor;
}

tdb_status tdb_mirror_start(tdb_remote *remote)
{
    tdb_mirror *mirror = &remote->mirror;
    const int64_t size = tdb_remote_size(remote);
    if (ftruncate(mirror->descriptor, size))
        return tdb_fail_errno(errno, "cannot make a sparse temporary file as long as %s, %s",
                              remote->location.name, tdb_size_format((double)size).text);
    /* 256 MiB for each TiB, of which calloc() touches none. */
    if (!(mirror->blocks = calloc((size_t)(size / BLOCK) + 1, sizeof *mirror->blocks)))
        return tdb_fail_errno(ENOMEM, "cannot open %s", remote->location.name);
    mark(remote, 0, TAILQ_FIRST(&mirror->fetches)->transfer.range.size, ASKED);
    return TDB_OK;
}
