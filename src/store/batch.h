/* The writer's records before they go to the file. */
#pragma once

#include "base/bytes.h"
#include "store/numbers.h"

enum { TDB_BATCH_LEVELS = 12 };

typedef struct tdb_batch_entry {
    tdb_bytes key;
    uint64_t version;
    tdb_bytes stored; /* checksum, then value, as in the file */
    size_t room;      /* for the key and that */
    int levels;
    struct tdb_batch_entry *next[];
} tdb_batch_entry;

/* One allocation, for tdb_free(): `salvaged`, or else a new one, whose height in a batch the
 * checksum picks. */
tdb_batch_entry *tdb_batch_entry_create(tdb_bytes key, uint64_t version, uint64_t checksum,
                                        tdb_bytes value, tdb_batch_entry *salvaged);

/* Entries in order of arrival; all zero is empty. */
typedef struct tdb_queue {
    tdb_batch_entry *first, *last;
    size_t weight;
} tdb_queue;

void tdb_queue_push(tdb_queue *queue, tdb_batch_entry *entry);
void tdb_queue_move(tdb_queue *to, tdb_queue *from);
void tdb_queue_free(tdb_queue *queue);

/* Takes an entry whose memory suits this record, or else frees as much as a new one needs. So the
 * entries in use and the `spent` together grow only when none of those is left. */
tdb_batch_entry *tdb_queue_salvage(tdb_queue *spent, tdb_bytes key, tdb_bytes value);

/* Entries in the order of the file, by key and then newest first: a skip list. All zero is empty.
 */
typedef struct tdb_batch {
    tdb_batch_entry *head[TDB_BATCH_LEVELS];
    size_t weight;
} tdb_batch;

/* Empty `queue`, whose entries are no older than any of the batch, into it. An entry replaces the
 * newest one of its key, unless the version `frozen` sees that. */
void tdb_batch_absorb(tdb_batch *batch, tdb_queue *queue, uint64_t frozen);

/* Drop the entries that a newer one hides from all of the `frozen` versions. */
void tdb_batch_sift(tdb_batch *batch, const tdb_numbers *frozen);

/* The first entry at or after `key` as of `version`, and the last one before it. */
void tdb_batch_find(const tdb_batch *batch, tdb_bytes key, uint64_t version,
                    const tdb_batch_entry **at, const tdb_batch_entry **before);
void tdb_batch_free(tdb_batch *batch);
