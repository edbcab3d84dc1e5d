/* The steps of writing a chunk, for parcels, which take some in one process and some in another. */
#pragma once

#include "codec/codec.h"
#include "dense/dense.h"

bool tdb_all_fill(const tdb_schema *schema, size_t cells, const char *values);

/* How to encode a box of chunk `cell`, but for scales. */
tdb_encodable tdb_chunk_run(const tdb_stored *tensor, const int64_t *cell, const int64_t *count);

/* Set at, low and high. `region` is the chunk's. */
void tdb_head_place(const tdb_stored *tensor, const int64_t *cell, const tdb_region *region,
                    tdb_head *head);

/* unchanged.c: whether the chunk `old` might read as the values that `head` describes. */
bool tdb_summaries_allow(const tdb_schema *schema, const tdb_head *old, const tdb_head *head);
