/* A fault on a page that is not in the cache reads far around it. That suits a scan, but a read
 * that leaps from block to block, as a time series does, would get most of the file. These say that
 * only a page of the index, or a little of a block, is about to be read. */
#pragma once

#include "store/blocks.h"

void tdb_index_approach(tdb_bytes page);
tdb_status tdb_block_approach(const tdb_stored *tensor, const int64_t *at);
