/* A column of coordinates to gaps and back. An entry that agrees with the one before it on all
 * earlier axes is `joined` (0xff, else 0) and stores its gap from that one; any other stores its
 * distance from `low`. Both calls leave in `joined` which entries also agree on this axis. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernel/isa.h"

/* For gaps of 4 bytes, then of 8. */
typedef const struct tdb_gap_kernels {
    void (*split)(size_t count, const int64_t *at, int64_t low, uint8_t *joined, void *gaps);
    /* Returns the largest distance from `low`. */
    uint64_t (*join)(size_t count, const void *gaps, int64_t low, uint8_t *joined, int64_t *at);
} tdb_gap_table[2];

TDB_ISA_DECLARE(tdb_gap_table, tdb_gaps);
