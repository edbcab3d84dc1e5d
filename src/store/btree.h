/* The rows of one of LMDB's commits, read straight from its pages. Its own cursors trust every byte
 * and allow a transaction one thread; this checks each page first, and takes no lock.
 *
 * Pages have no checksums, so a page is believed only if:
 *  1. it lies in the file, bears its own number, and its nodes fill it exactly;
 *  2. it is a leaf just if it is at the tree's depth;
 *  3. its keys lie between those that lead to it;
 *  4. it is not free. An old copy of a page passes the other three.
 */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "tensordb.h"

/* A mapped file, and which of its pages have been believed, in which commit and under which node.
 */
typedef struct tdb_mapping {
    const uint8_t *data;
    size_t size;
    atomic_uint_fast64_t sound[2048];
} tdb_mapping;

typedef struct tdb_btree {
    tdb_mapping *map;
    size_t page_size;
    uint64_t commit, root, depth;
    uint64_t pages;       /* that both the commit and the file have */
    const uint8_t *freed; /* a bit for each of those; NULL if a writer has vouched for rule 4 */
    uint64_t serial;      /* that no other tree of this process has had */
    struct tdb_remote *remote; /* from which pages are fetched as they are needed, or NULL */
    struct tdb_job *job;       /* that waits for them */
} tdb_btree;

typedef struct tdb_row {
    bool found;
    tdb_bytes key, stored;
} tdb_row;

/* Whether its value has pages of its own. The key must still end in its check. */
static inline bool tdb_row_is_large(const tdb_row *row)
{
    return row->stored.data != row->key.data + row->key.size;
}

/* From `low` up to but not including `high`. An end whose data is NULL is open. */
typedef struct tdb_key_range {
    tdb_bytes low, high;
} tdb_key_range;

static inline bool tdb_key_range_holds(tdb_key_range range, tdb_bytes least, tdb_bytes most)
{
    return (!range.low.data || tdb_bytes_compare(range.low, least) <= 0) &&
           (!range.high.data || tdb_bytes_compare(most, range.high) < 0);
}

/* Give a tree its serial, once its other fields are set. */
void tdb_btree_init(tdb_btree *tree);

/* The first row at or after `key`, or with `after` the first past it, and the row before that. */
tdb_status tdb_btree_seek(const tdb_btree *tree, tdb_bytes key, bool after, tdb_row *at,
                          tdb_row *before);

/* Have the leaves of the keys from `low` to `high` fetched ahead, from a server or a disk. */
tdb_status tdb_btree_want(const tdb_btree *tree, tdb_bytes low, tdb_bytes high);

/* How far to look on each side of a page. */
typedef struct tdb_reach {
    uint64_t core, margin; /* in pages: one and then the other */
    bool every_level;      /* or else only up to the first branch with more than two children */
} tdb_reach;

/* Check the way to `key`, the pages within reach of it, and the way to their lowest leaves. All of
 * their keys must be in order, so that any search of them ends where ours does. `core` gets the
 * keys of the leaves within reach.core. */
tdb_status tdb_btree_check_around(const tdb_btree *tree, tdb_bytes key, tdb_reach reach,
                                  tdb_key_range *core);
