/* Who is reading the file's pages, so that LMDB does not use them again meanwhile.
 *
 * LMDB learns that from a table in its lock file. Its own way into the table rests on POSIX locks
 * and on process numbers: any close() of the lock file drops the first, and two containers may
 * share the second. So no LMDB read transaction is ever begun, and this fills a slot itself.
 *  1. A process has one slot, for as long as it has the store open.
 *  2. Every lock is an open-file-description lock. One on the slot's own byte says that its process
 *     lives; those that LMDB looks for are held too.
 *  3. The slot shows the oldest commit that a thread of the process holds, from before that thread
 *     finds the commit to be the last.
 */
#pragma once

#include <sys/types.h>

#include "store/numbers.h"
#include "tensordb.h"

typedef struct tdb_readers {
    int descriptor; /* of the lock file, if `table` is mapped */
    struct tdb_reader_table *table;
    size_t size;
    struct tdb_reader_slot *slot;
} tdb_readers;

/* Take a slot, once LMDB has opened the lock file at `path`. */
tdb_status tdb_readers_join(tdb_readers *readers, const char *path);
void tdb_readers_leave(tdb_readers *readers);

/* After fork(): the slot is the parent's, and its locks must end with the parent. */
void tdb_readers_abandon(tdb_readers *readers);

/* LMDB's last commit. It moves on only when that is durable. */
uint64_t tdb_readers_last_commit(const tdb_readers *readers);
void tdb_readers_announce(tdb_readers *readers, uint64_t commit);

/* Whether any process holds a commit before the last. None that does not can come to. */
bool tdb_readers_lag(tdb_readers *readers);

/* Show what this process holds: commits, and pinned versions. Each for one thread at a time. */
void tdb_readers_show_commits(tdb_readers *readers, const tdb_numbers *commits);
void tdb_readers_show_pins(tdb_readers *readers, const tdb_numbers *pins);

/* Free the slots of processes that were killed, which would hold back every freed page. */
void tdb_readers_sweep(tdb_readers *readers);

/* Fill in the fields of `info` that are about readers, given its version. */
void tdb_readers_describe(tdb_readers *readers, tdb_db_info *info);
