/* Bloom filters for a coordinate whose numbers are in no order, such as the ids of stations, where
 * the ranges of the chunks say nothing of where a label is.
 *
 *  1. A filter is of one full chunk, and names its payload. With any other it counts as absent, so
 *     no write has to know of filters.
 *  2. A commit makes them for the chunks whose range overlaps that of the chunks before. So labels
 *     in order have none, and the ranges of chunks without one lie apart.
 *  3. It is cut into small records, and a number's bits are all in one of them.
 *
 * Reading is for between tdb_records_enter() and tdb_records_leave(). */
#pragma once

#include "txn/txn.h"

tdb_status tdb_has_filters(const tdb_stored *tensor, bool *any);

/* False only if a chunk of this vector has no value that is `number` as a float64. */
tdb_status tdb_chunk_may_hold(const tdb_stored *tensor, const tdb_head *head, double number,
                              bool *may);

/* Before a commit, once the patches are merged. */
tdb_status tdb_filters_update(tdb_txn *txn);

tdb_status tdb_filters_verify(const tdb_stored *tensor, tdb_job *job);
