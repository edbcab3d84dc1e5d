/* Saying what will be read of a store, so that it is fetched ahead, and from a server in few
 * requests. First want the index of all that is to come, and then expect the values in the order of
 * their use. None of this changes what a read gives. */
#pragma once

#include "store/blocks.h"

bool tdb_records_are_remote(const tdb_records *records);

typedef enum tdb_foresight {
    TDB_WANT_INDEX,
    TDB_EXPECT_VALUES,
    TDB_GUESS_VALUES /* which may well not be read, or in another order */
} tdb_foresight;

/* Where a block's values lie, or would if they were fetched; empty if it has none. */
tdb_status tdb_block_locate(const tdb_stored *tensor, const int64_t *at, tdb_bytes *stored);

/* The index of the blocks from place `first` to `last`. NULL for both is all of them. */
tdb_status tdb_blocks_want(const tdb_stored *tensor, const int64_t *first, const int64_t *last);
tdb_status tdb_block_expect(const tdb_stored *tensor, const int64_t *at, tdb_foresight sight);

/* Whether reading a block would come as a surprise. */
tdb_status tdb_block_is_unforeseen(const tdb_stored *tensor, const int64_t *at, bool *unforeseen);
