/* LMDB trusts every byte, so an edit lets it near a page only once that page has been checked.
 *
 *  1. LMDB changes copies. What it reads from the file is the tree that the edit began with, and
 *     the free tree, which survey.h sees to.
 *  2. For a key it reads the way down and the leaves on each side. For a branch that is left with
 *     one child it reads the branches on each side, and their lowest leaves.
 *  3. An edit *reshapes* the tree when it merges two leaves or splits a branch. Each time, a page
 *     that was one further away may come to be beside, and any branch may be about to lose a child.
 *  4. It frees as many pages as a large value's first page says, wherever the leaf says that is.
 */
#pragma once

#include "store/btree.h"
#include "store/survey.h"

/* Keys whose pages are checked well enough, until the edit has reshaped more often than this. */
typedef struct tdb_vetted {
    bool valid;
    tdb_key_range keys;
    uint64_t reshapes;
} tdb_vetted;

typedef struct tdb_vetting {
    const tdb_file *file;
    const tdb_header *header; /* that the edit began with, as is the tree */
    const tdb_btree *tree;
    uint64_t leaves, branches, reshapes;

    tdb_vetted recent[4]; /* an edit goes to and fro between a few tables; the latest first */
    bool surveyed;
} tdb_vetting;

/* At the start, and after each put or deletion: how many pages the main tree has now. */
void tdb_vetting_count(tdb_vetting *v, uint64_t leaves, uint64_t branches);

/* Before LMDB seeks, puts or deletes `key`, or steps on from it. */
tdb_status tdb_vet_key(tdb_vetting *v, tdb_bytes key);

/* Before the large value of `key`, which ends in its check, is freed or read through LMDB. */
tdb_status tdb_vet_large_value(tdb_vetting *v, tdb_bytes key);
