#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/shape.h"
#include "net/fetch.h"

/* The head of a sealed store has its catalog, and the top of the index of some gigabytes. */
enum { HEAD_SIZE = 128 << 10, LONGEST_GAP = 16 << 10 };

static tdb_status replaced(const tdb_remote *remote)
{
    return TDB_FAIL(TDB_ESTALE, "%s was replaced or removed while it was open; open it again",
                    remote->location.name);
}

static bool is_same_edition(const tdb_response *a, const tdb_response *b)
{
    return a->total == b->total &&
           !(*a->etag ? strcmp(a->etag, b->etag) : strcmp(a->modified, b->modified));
}

static tdb_status take(tdb_transfer *transfer, const tdb_response *response, tdb_bytes bytes)
{
    const tdb_fetch *fetch = (tdb_fetch *)transfer;
    tdb_remote *remote = fetch->remote;
    if (!remote->edition.total)
        remote->edition = *response;
    if (!is_same_edition(&remote->edition, response))
        return replaced(remote);
    if (!fetch->data)
        return tdb_write_at(remote->mirror.descriptor, transfer->range.offset + transfer->arrived,
                            bytes.data, bytes.size, "a temporary copy of the index");
    memcpy(fetch->data + transfer->arrived, bytes.data, bytes.size);
    return TDB_OK;
}

static tdb_status start(tdb_remote *remote, tdb_transfer transfer, uint8_t *data, tdb_fetches *list)
{
    tdb_fetch *fetch = tdb_alloc(sizeof *fetch);
    if (!fetch) {
        tdb_free(data);
        return TDB_ENOMEM;
    }
    transfer.location = &remote->location;
    transfer.take = take;
    *fetch = (tdb_fetch){transfer, remote, data};
    TAILQ_INSERT_TAIL(list, fetch, link);
    const tdb_status status = tdb_transfer_start(&fetch->transfer);
    if (status)
        tdb_fetch_end(fetch, list);
    return status;
}

tdb_status tdb_fetch_start(tdb_remote *remote, tdb_extent extent, uint8_t *data, tdb_fetches *list)
{
    const char *header = *remote->precondition ? remote->precondition : NULL;
    return start(remote, (tdb_transfer){.header = header, .range = extent}, data, list);
}

void tdb_fetch_end(tdb_fetch *fetch, tdb_fetches *list)
{
    tdb_transfer_end(&fetch->transfer);
    TAILQ_REMOVE(list, fetch, link);
    tdb_free(fetch->data);
    tdb_free(fetch);
}

tdb_status tdb_fetch_await(tdb_fetch *fetch, tdb_job *job, int64_t end)
{
    const tdb_extent range = fetch->transfer.range;
    const tdb_status status =
        tdb_transfer_await(&fetch->transfer, job, tdb_min(end - range.offset, range.size));
    return status == TDB_ESTALE || status == TDB_ENOTFOUND || status == TDB_EFORMAT
               ? replaced(fetch->remote)
               : status;
}

static int by_offset(const void *a, const void *b)
{
    const int64_t left = ((const tdb_extent *)a)->offset, right = ((const tdb_extent *)b)->offset;
    return (left > right) - (left < right);
}

void tdb_extents_join(tdb_extents *extents)
{
    if (!extents->count)
        return;
    qsort(extents->items, extents->count, sizeof *extents->items, by_offset);
    tdb_extent *last = extents->items;
    for (const tdb_extent *next = last + 1; next < extents->items + extents->count; next++) {
        const int64_t size = tdb_max(next->offset + next->size - last->offset, last->size);
        if (next->offset <= last->offset + last->size + LONGEST_GAP &&
            size <= tdb_max(TDB_LONGEST_FETCH, last->size))
            last->size = size;
        else
            *++last = *next;
    }
    extents->count = (size_t)(last - extents->items) + 1;
}

static tdb_status fetch_head(tdb_remote *remote, tdb_job *job)
{
    tdb_fetches *list = &remote->mirror.fetches;
    const tdb_transfer head = {.range = {0, HEAD_SIZE}, .response = &remote->refusal};
    TDB_TRY(start(remote, head, NULL, list));
    const tdb_status status = tdb_transfer_await(&TAILQ_FIRST(list)->transfer, job, 1);
    if (status)
        tdb_fetch_end(TAILQ_FIRST(list), list);
    return status;
}

tdb_status tdb_remote_open(const char *url, double timeout, tdb_job *job, tdb_remote **opened)
{
    tdb_remote *remote = *opened = tdb_alloc_zero(sizeof *remote);
    if (!remote)
        return TDB_ENOMEM;
    remote->mirror = (tdb_mirror){-1, .mutex = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&remote->mirror.fetches);
    tdb_cache_start(remote, job);
    TDB_TRY(tdb_location_parse(url, timeout, &remote->location));
    TDB_TRY(tdb_temporary_file(tdb_temporary_directory(), &remote->mirror.descriptor));
    tdb_status status = fetch_head(remote, job);
    if (status && status != TDB_ECANCELED &&
        tdb_location_move(&remote->location, remote->refusal.region))
        status = fetch_head(remote, job);
    TDB_TRY(status);
    if (remote->edition.etag[0] == '"') /* a weak one never matches */
        snprintf(remote->precondition, sizeof remote->precondition, "If-Match: %s",
                 remote->edition.etag);
    return tdb_mirror_start(remote);
}

void tdb_remote_close(tdb_remote *remote)
{
    if (!remote)
        return;
    /* The newest first, or ending one that is active would let another begin. */
    tdb_fetches *lists[] = {&remote->cache.fetches, &remote->mirror.fetches};
    for (size_t i = 0; i < TDB_COUNT_OF(lists); i++)
        while (!TAILQ_EMPTY(lists[i]))
            tdb_fetch_end(TAILQ_LAST(lists[i], tdb_fetches), lists[i]);
    if (remote->mirror.descriptor >= 0)
        close(remote->mirror.descriptor);
    free(remote->mirror.blocks);
    tdb_free(remote->mirror.wanted.items);
    tdb_free(remote->cache.expected);
    tdb_free(remote->cache.chains);
    tdb_location_free(&remote->location);
    tdb_free(remote);
}

const char *tdb_remote_name(const tdb_remote *remote)
{
    return remote->location.name;
}

int64_t tdb_remote_size(const tdb_remote *remote)
{
    return remote->edition.total;
}
