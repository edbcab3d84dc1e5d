/* Slices of a stored tensor along its first axis, in any order and with repeats. Each is read from
 * its own pages when it is asked for, so nothing is sorted and no other page is looked at. */
#pragma once

#include "base/spill.h"
#include "sparse/sparse.h"

/* All zero is empty. It must not be moved once it is open. */
typedef struct tdb_rows {
    tdb_sorted sorted;
    tdb_scan scan;
    const int64_t *rows; /* borrowed */
    tdb_spill counts;    /* an int64 for each: its entries, at most */
} tdb_rows;

/* Whether so many rows are had sooner this way than by sorting what a scan finds. */
bool tdb_rows_suit(const tdb_stored *tensor, int64_t count);

/* `shape` is the tensor's, but for the number of rows. `region` has all of the first axis; entries
 * that are not on it may be left out. Both are borrowed. Close it whether or not this succeeds. */
tdb_status tdb_rows_open(tdb_rows *r, tdb_job *job, const tdb_stored *tensor,
                         const tdb_region *region, const int64_t *shape, const int64_t *rows);
void tdb_rows_close(tdb_rows *r);
