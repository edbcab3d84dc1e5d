/* A page's bytes: a column of gaps for each axis that its entries vary along, then their values.
 *
 * All but small pages start with an index, so that a read pays only for what it wants. It has a
 * checksum for each column, and marks from which the gaps can be added up. Where rows are long, the
 * first axis has a gap only for each run of entries, and a column of the runs' lengths. After the
 * values it says which coordinates of the last axis are present. */
#pragma once

#include "base/bytes.h"
#include "sparse/gaps.h"
#include "sparse/sparse.h"

/* Entries from one mark to the next, which are a segment of the codec's. */
enum { TDB_PAGE_PART = 4096 };

typedef struct tdb_page_column {
    tdb_bytes bytes;
    uint64_t check;
} tdb_page_column;

typedef struct tdb_page {
    const tdb_head *head;
    int rank;
    size_t count, runs;
    bool indexed;
    size_t marks;
    const uint8_t *mark_bytes;
    tdb_page_column lengths, gaps[TDB_MAX_RANK], values, presence;
} tdb_page;

/* Its index is checked, and with `whole` or without one, all of it. Takes scratch. */
tdb_status tdb_page_open(tdb_page *page, const tdb_stored *tensor, const tdb_head *head,
                         bool whole);

/* Check a column, or bind it to the index if decoding checks the parts that it uses. */
tdb_status tdb_page_check(const tdb_page *page, const tdb_page_column *column);

/* Where the last entry before a part, other than the first, lies on the ring of an axis. */
static inline uint64_t tdb_page_mark(const tdb_page *page, size_t part, int axis)
{
    return tdb_load_le(page->mark_bytes + 8 * ((part - 1) * (size_t)page->rank + (size_t)axis), 8);
}

static inline tdb_ring tdb_ring_of(const tdb_head *head, int axis)
{
    return (tdb_ring){head->low[axis], (uint64_t)(head->high[axis] - head->low[axis]) + 1,
                      axis > 0};
}

/* The lengths of runs are the gaps between their ends. */
static inline tdb_ring tdb_ring_of_ends(size_t count)
{
    return (tdb_ring){0, count + 1};
}

static inline tdb_dtype tdb_gap_dtype(tdb_ring ring)
{
    return ring.length <= INT32_MAX ? TDB_INT32 : TDB_INT64;
}

static inline const struct tdb_gap_kernels *tdb_gap_kernels_for(tdb_ring ring)
{
    return &(*TDB_ISA_PICK(tdb_gaps))[tdb_gap_dtype(ring) == TDB_INT64];
}
