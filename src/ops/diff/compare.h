/* Comparing the cells of two versions of a tensor.
 *
 *  1. A block is passed over only if both versions see the very same record. A digest is no proof.
 *  2. Cells are equal as numbers or as words, in a dtype that holds both sides, and NaN equals NaN.
 *  3. Only the cells that both sides have are compared. Positions count from the first of those.
 *  4. Cells that lie in no block of either side hold the two fills, and are counted last. */
#pragma once

#include "base/spill.h"
#include "txn/txn.h"

enum { TDB_OLD, TDB_NEW };

/* Of the cells that have been looked at, those that differ. All zero is none. */
typedef struct tdb_differing {
    int64_t visited, cells, missing;
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
    double largest;
} tdb_differing;

/* The old codes whose words have another code now, or none. */
typedef struct tdb_recoding {
    int32_t count, words;
    tdb_spill moved; /* int32, descending */
    tdb_spill table; /* int32, the new code of each old one; empty if none has moved */
} tdb_recoding;

typedef struct tdb_comparison {
    tdb_tensor *tensors[2];
    const tdb_stored *stored[2];
    tdb_job *job;
    int rank;
    tdb_region common[2];
    tdb_dtype dtype; /* that they are compared in */
    tdb_recoding recoding;
    double fill_gap;

    pthread_mutex_t tallying;
    tdb_differing tally;
    uint64_t blocks_read;
} tdb_comparison;

/* tally.c */

/* The function of a tdb_mapper from the comparison's dtype to float64: how far apart two cells
 * are, or NaN if just one is missing. */
void tdb_gaps(void *comparison, size_t count, void *gaps, const void *old, const void *now);

/* Count the cells of a box, whose values lie in row-major order; or those of entries. */
tdb_status tdb_tally_box(tdb_comparison *c, const tdb_box *box, void *const values[2]);
tdb_status tdb_tally_entries(tdb_comparison *c, size_t count, int64_t *const *at,
                             void *const values[2]);

/* The same from the gaps of a box. */
void tdb_tally_gaps(tdb_comparison *c, const tdb_box *box, const double *gaps);
void tdb_tally_equal(tdb_comparison *c, int64_t cells);

/* Set c->fill_gap; and in the end, count the cells that no block has. */
void tdb_compare_fills(tdb_comparison *c);
void tdb_tally_rest(tdb_comparison *c);

/* words.c */
tdb_status tdb_compare_words(tdb_comparison *c);

/* Whether both sides have the same record here, and its values mean the same to both. */
bool tdb_block_is_shared(const tdb_comparison *c, const tdb_head *old, const tdb_head *now);

/* chunks.c, for two dense tensors; and pages.c, for two sparse ones. */
tdb_status tdb_compare_chunks(tdb_comparison *c);
tdb_status tdb_compare_pages(tdb_comparison *c);

/* tensors.c: fill in all of a difference but its name and its sides. */
tdb_status tdb_compare_tensors(tdb_tensor *old, tdb_tensor *now, tdb_difference *difference);
