/* Which coordinates of its last axis a page has entries at, so that a read of a few columns passes
 * over most pages. If the ring is short it is a bit for each place, and otherwise a Bloom filter.
 * One without bytes rules nothing out. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "sparse/gaps.h"

/* The room that it may take beside a page's other bytes. */
static inline size_t tdb_presence_bound(size_t others)
{
    return others / 4;
}

/* Sets *size to 0 if it would rule out too little. Takes scratch. */
tdb_status tdb_presence_make(size_t count, const int64_t *at, tdb_ring ring, size_t others,
                             uint8_t *out, size_t *size);

/* False only if no entry has this coordinate. */
bool tdb_presence_admits(tdb_bytes presence, tdb_ring ring, int64_t coordinate);
