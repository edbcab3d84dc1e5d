/* Clean-up: which versions are kept, and deleting the records that none of them sees.
 *
 *  1. A version is whole while it is published, or has a row in the named or the kept table.
 *  2. The commit that supersedes a version, or deletes its snapshot, gives it a kept row. Only a
 *     later commit takes that away, after it has looked for pins. So a pin is in time if its
 *     version is published or named once the lock is taken, and no reader waits for a writer.
 *  3. Every key that a transaction writes is in the journal until its old records have been pruned,
 *     or its unpublished ones rolled back.
 *  4. A superseded record that stays has a note in the held table, under the oldest version that
 *     sees it. When that version goes, the freed table leads to its notes.
 *  5. A dropped tensor's record stays until each of its keys has a tombstone of the same version,
 *     or is gone. That is done between transactions, since one of those may bring the tensor back.
 *  6. On a full disk the work goes in small steps, and whatever would add rows is put off.
 */
#pragma once

#include "store/internal.h"
#include "store/keys.h"

enum { TDB_LONGEST_JOURNAL = 4000 }; /* of one entry, so that it needs no run of pages */

typedef struct tdb_pruning {
    tdb_lmdb *lmdb;
    uint64_t published;
    const tdb_numbers *frozen; /* by the writer that is at work */
    bool *put_off;             /* unless NULL, this is set in place of adding a row */
} tdb_pruning;

/* keepers.c */
typedef enum tdb_keeper {
    TDB_KEPT_BY_NOTHING,
    TDB_KEPT_AS_PUBLISHED,
    TDB_KEPT_BY_SNAPSHOT,
    TDB_KEPT_FOR_PINS
} tdb_keeper;

tdb_status tdb_keeper_of(tdb_lmdb *lmdb, const tdb_meta *meta, uint64_t version,
                         tdb_keeper *keeper);

/* The least version that is at least `from` and is whole or frozen, or TDB_NO_NUMBER. */
tdb_status tdb_oldest_kept(const tdb_pruning *p, uint64_t from, uint64_t *version);

/* The least version that is at least `from` and has a row in `table`, or TDB_NO_NUMBER. */
tdb_status tdb_numbered_from(tdb_lmdb *lmdb, tdb_file_table table, uint64_t from, uint64_t *number);
tdb_status tdb_mark_version(tdb_lmdb *lmdb, tdb_file_table table, uint64_t version);

/* List as freed each version from `from` on that has notes but is not kept. */
tdb_status tdb_free_unkept(const tdb_pruning *p, uint64_t from);

/* The first step of every edit of a store: bring it to the present format. */
tdb_status tdb_upgrade(const tdb_pruning *p, tdb_meta *meta);
tdb_status tdb_new_identity(uint64_t *identity);

/* prune.c */

/* Go over a key's records, from the one that version `newest` sees to the one that `oldest` does.
 */
tdb_status tdb_prune(const tdb_pruning *p, tdb_bytes key, uint64_t newest, uint64_t oldest);
tdb_status tdb_roll_back(const tdb_pruning *p, tdb_bytes key);
tdb_status tdb_note_held(tdb_lmdb *lmdb, uint64_t keeper, tdb_bytes key);

/* Erase a key as of a published version, after which it has no records, and prune it. */
tdb_status tdb_bury(const tdb_pruning *p, tdb_bytes key, uint64_t version);

/* drops.c */

/* How far the burial of dropped tensors has come. All zero is the start. */
typedef struct tdb_burial {
    uint64_t id;
    tdb_key last;
    bool put_off; /* some key of this id */
} tdb_burial;

tdb_status tdb_any_dropped(tdb_lmdb *lmdb, bool *any);

/* Each key takes one from `budget`. The work is done if some of that is left. */
tdb_status tdb_bury_dropped(const tdb_pruning *p, tdb_burial *burial, int64_t *budget);

/* tidy.c */

typedef enum tdb_urgency {
    TDB_TIDY_CAN_WAIT, /* for the next commit */
    TDB_TIDY_IS_DUE,   /* it frees much space */
    TDB_TIDY_IS_NEEDED /* before a writer starts */
} tdb_urgency;

tdb_status tdb_tidy_urgency(tdb_records *records, tdb_urgency *urgency);

/* All of the work, in commits of its own. Any unpublished record is taken for a dead writer's. */
tdb_status tdb_tidy(tdb_records *records);

/* The same unless it can wait, and the writer then holds the last commit. A full disk is a failure
 * only if the work is needed, since the writer may be here to make room. In records.c. */
tdb_status tdb_records_tidy(tdb_records *records, tdb_urgency urgency);

/* One step, within an edit of the writer's. */
tdb_status tdb_tidy_in_passing(const tdb_pruning *p, tdb_file *file);
