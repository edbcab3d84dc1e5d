#pragma once

#include "dense/dense.h"
#include "store/foresight.h"

tdb_status tdb_dense_foresee(const tdb_stored *tensor, const tdb_region *region,
                             tdb_foresight sight);

/* Before reading a part of `whole`: if nobody foresaw that, guess that a scan has begun there.
 * Of a disk, that is only done for a region that leaps from chunk to chunk. */
tdb_status tdb_dense_guess(const tdb_stored *tensor, const tdb_region *whole,
                           const tdb_region *part);
