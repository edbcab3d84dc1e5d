/* What the mirror and the cache share. */
#pragma once

#include "net/remote.h"

/* A range on its way into memory, or into the mirror if `data` is NULL. */
typedef struct tdb_fetch {
    tdb_transfer transfer;
    tdb_remote *remote;
    uint8_t *data;
    int users; /* that wait for it or copy from it; under its list's mutex */
    TAILQ_ENTRY(tdb_fetch) link;
} tdb_fetch;

typedef TAILQ_HEAD(tdb_fetches, tdb_fetch) tdb_fetches;
typedef TDB_LIST(tdb_extent) tdb_extents;

typedef struct tdb_mirror {
    int descriptor;
    atomic_uchar *blocks; /* the state of each */
    pthread_mutex_t mutex;
    tdb_extents wanted;
    tdb_fetches fetches;
    tdb_extent trails[4]; /* what the last few misses asked for */
    size_t misses;
} tdb_mirror;

typedef struct tdb_block_cache {
    pthread_mutex_t mutex;
    int64_t capacity, held, reach; /* bytes */
    tdb_fetches fetches;           /* oldest first */
    uint64_t first_fetch, next_fetch;
    uint64_t first_since_failure;  /* earlier ones may have used up their tries */
    struct tdb_expected *expected; /* a ring */
    uint64_t *chains, next_expected;
} tdb_block_cache;

struct tdb_remote {
    tdb_location location;
    tdb_response edition;   /* the first reply; its `total` is 0 before that */
    tdb_response refusal;   /* of the first request */
    char precondition[272]; /* a header that asks for that edition, or empty */
    tdb_mirror mirror;
    tdb_block_cache cache;
};

/* Start one, at the end of `list`. It owns `data`, even if this fails. */
tdb_status tdb_fetch_start(tdb_remote *remote, tdb_extent extent, uint8_t *data, tdb_fetches *list);
void tdb_fetch_end(tdb_fetch *fetch, tdb_fetches *list);

/* Wait for the bytes before the object's offset `end`, or for all. */
tdb_status tdb_fetch_await(tdb_fetch *fetch, tdb_job *job, int64_t end);

/* Sort extents, and join those for which one request is cheaper than two. */
void tdb_extents_join(tdb_extents *extents);

enum { TDB_LONGEST_FETCH = 2 << 20 };

/* Once the object's size is known, and its first fetch is in the list. */
tdb_status tdb_mirror_start(tdb_remote *remote);
void tdb_cache_start(tdb_remote *remote, const tdb_job *job);
