/* Checking everything that a store holds. */
#pragma once

#include "txn/txn.h"

/* `txn` is a reader that has not been used yet, and is good only for ending afterwards. */
tdb_status tdb_txn_verify(tdb_txn *txn, tdb_faults *faults);

/* Check a tensor's blocks, but decode only those written after version `checked`. */
tdb_status tdb_blocks_verify(const tdb_descriptor *tensor, uint64_t checked, tdb_job *job,
                             tdb_faults *faults);
