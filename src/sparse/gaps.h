/* A column of coordinates to gaps and back. Gaps count modulo the length of the coordinates' range,
 * so the step from the end of one row to the start of the next is as small as any other, and each
 * axis decodes without the others. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernel/isa.h"

/* The coordinates lie in [low, low + length). */
typedef struct tdb_ring {
    int64_t low;
    uint64_t length;
    bool wraps;    /* or else they only rise */
    uint64_t from; /* the place on it that the first gap starts at */
} tdb_ring;

/* For gaps of 4 bytes, whose ring is shorter than 2^31, then of 8. */
typedef const struct tdb_gap_kernels {
    void (*split)(size_t count, const int64_t *at, tdb_ring ring, void *gaps);
    /* False if the gaps lead off the ring. */
    bool (*join)(size_t count, const void *gaps, tdb_ring ring, int64_t *at);
    /* The same for just the coordinates in [least, most], and their places among all. Those
     * bounds lie on the ring. Returns how many there are, or SIZE_MAX. */
    size_t (*sift)(size_t count, const void *gaps, tdb_ring ring, int64_t least, int64_t most,
                   uint32_t *places, int64_t *at);
} tdb_gap_table[2];

TDB_ISA_DECLARE_WIDE(tdb_gap_table, tdb_gaps);
