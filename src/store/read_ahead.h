/* A fault on a page that is not in the cache reads far around it. That suits a scan, but a read
 * that leaps from block to block, as a time series does, would get most of the file, and wait for
 * each piece in turn. All of this is for local files only. */
#pragma once

#include "store/blocks.h"

/* Only a page of the index, or a little of a block, is about to be read. */
void tdb_index_approach(tdb_bytes page);
tdb_status tdb_block_approach(const tdb_stored *tensor, const int64_t *at);

/* Have the disk start on just these bytes of the mapping, without waiting for them. */
void tdb_read_soon(tdb_bytes wanted);

/* Whether this thread's reads have lately missed the cache. */
bool tdb_reads_are_cold(void);

/* Whether a block, or a page of the index on the way to it, was not in the cache. */
tdb_status tdb_block_is_cold(const tdb_stored *tensor, const int64_t *at, bool *cold);
