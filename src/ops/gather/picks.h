/* Entries at some positions along one axis, found through a table with a place for every position.
 * If the positions ascend, the entries keep their order, and so are picked as they are read. */
#pragma once

#include "base/spill.h"
#include "exec/sparse/entries.h"

/* A scan serves picks of at least this part of an axis well. */
enum { TDB_MOST_THINNING = 4 };

/* rows.c: a stream for a selection that is better read row by row, or else NULL. */
tdb_entry_planner tdb_plan_stored_rows;

/* All zero is empty. It must not be moved once it is open. */
typedef struct tdb_picks {
    tdb_sorted sorted;
    const tdb_sorted *source;
    int axis;
    const int64_t *positions; /* borrowed */
    bool distinct, ascending;
    tdb_spill table; /* for each position along the axis: which pick it is, or -1 */
    bool *picked;    /* after it, whether there is one: small enough to stay in L1 */
} tdb_picks;

/* The bytes of the table for so long an axis; 0 if it would not pay for so many entries. */
int64_t tdb_picks_bytes(const tdb_job *job, int64_t length, int64_t entries);

/* `shape` is that of the result, and is borrowed. Only if the positions are `ascending` can
 * `sorted` be read. Close it whether or not this succeeds. */
tdb_status tdb_picks_open(tdb_picks *picks, tdb_job *job, const tdb_sorted *source, int axis,
                          const int64_t *shape, const int64_t *positions);
void tdb_picks_close(tdb_picks *picks);

/* For `distinct` positions: narrow entries of the source to those picked, and renumber them. */
tdb_status tdb_picks_keep(const tdb_picks *picks, tdb_columns *entries);
