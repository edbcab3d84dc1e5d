/* Telling a tensor's writes which scales their floats may have, so that packed data stays small.
 *
 *  1. A scale changes no value. The encoder uses it for just those that it gives exactly.
 *  2. A chunk records the scales that it uses, and offers them to whatever replaces it. So the list
 *     here need only last until the values at hand are in chunks, and is never stored. */
#pragma once

#include "codec/scale.h"
#include "txn/txn.h"

/* catalog.c: mark a new tensor as scaled. If it is empty, chosen chunks become larger. */
void tdb_descriptor_expect_scales(tdb_descriptor *made);

/* Before a write to an existing tensor: keep its list short. Not for use inside a statement. */
tdb_status tdb_scales_prune(tdb_tensor *tensor);

/* These do nothing to a tensor that has no use for scales. */

/* Add the scales that packed data with this factor and offset is unpacked by. */
tdb_status tdb_scales_add_packing(tdb_txn *txn, tdb_stored *to, double factor, double offset);

/* Add those of a region of another tensor. */
tdb_status tdb_scales_inherit(tdb_stored *to, tdb_tensor *from, const tdb_region *region);
