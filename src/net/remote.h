/* An object on a server, read in ranges. Any number of threads may use it.
 *
 *  1. Every byte comes from the edition of the object that answered first. Once the server has
 *     another, whatever needs the network is TDB_ESTALE.
 *  2. What must stay where it is, as an index must, goes into the mirror: a temporary file of the
 *     object's size, in which a byte never changes once it is there.
 *  3. What is used once goes through a cache in memory, which reads ahead in the order in which it
 *     has been told to expect things.
 *  4. Wanting and expecting change only how soon a read ends. */
#pragma once

#include "net/transfer.h"

typedef struct tdb_remote tdb_remote;

/* Returns as the first bytes arrive. Close *opened whether or not this succeeds. */
tdb_status tdb_remote_open(const char *url, double timeout, tdb_job *job, tdb_remote **opened);
void tdb_remote_close(tdb_remote *remote);

const char *tdb_remote_name(const tdb_remote *remote);
int64_t tdb_remote_size(const tdb_remote *remote);

/* mirror.c. Extents must lie within the object. */
int tdb_mirror_descriptor(const tdb_remote *remote);
bool tdb_mirror_has(const tdb_remote *remote, tdb_extent extent);
tdb_status tdb_mirror_need(tdb_remote *remote, tdb_job *job, tdb_extent extent);

/* Have it fetched along with the next thing that is needed and missing. */
tdb_status tdb_mirror_want(tdb_remote *remote, tdb_extent extent);

/* cache.c. An extent is known by its offset. */
typedef enum tdb_odds { TDB_PERHAPS, TDB_SURELY } tdb_odds;

tdb_status tdb_cache_expect(tdb_remote *remote, tdb_extent extent, tdb_odds odds);
bool tdb_cache_knows(tdb_remote *remote, tdb_extent extent);
tdb_status tdb_cache_copy(tdb_remote *remote, tdb_job *job, tdb_extent extent, void *out);
