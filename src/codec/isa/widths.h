/* What both kinds of segment start with: how much of one is masked, and a width for each group. */
#pragma once

#include "codec/isa/unpack.h"

enum { GROUPS = TDB_SEGMENT / TDB_GROUP };

typedef enum coverage { MASK_NONE, MASK_SOME, MASK_ALL } coverage;

static inline size_t groups_in(size_t count)
{
    return (count + TDB_GROUP - 1) / TDB_GROUP;
}

/* The widths are themselves packed, as distances from the least. */
static uint8_t *pack_widths(size_t groups, const uint8_t *widths, uint8_t *out)
{
    uint8_t least = UINT8_MAX, most = 0;
    for (size_t g = 0; g < groups; g++) {
        least = widths[g] < least ? widths[g] : least;
        most = widths[g] > most ? widths[g] : most;
    }
    unsigned bits = most > least ? 32 - (unsigned)__builtin_clz((unsigned)(most - least)) : 0;
    *out++ = least;
    *out++ = (uint8_t)bits;
    uint32_t distances[GROUPS + TDB_GROUP];
    for (size_t g = 0; g < groups; g++)
        distances[g] = (uint32_t)(widths[g] - least);
    memset(distances + groups, 0, TDB_GROUP * sizeof *distances);
    for (size_t first = 0; first < groups; first += TDB_GROUP)
        out = pack_group(distances + first, bits, out);
    return out;
}

/* Writes whole groups of widths. */
TDB_INLINE bool unpack_widths(size_t groups, tdb_bytes *in, uint8_t *widths)
{
    unsigned least = (unsigned)tdb_take_le(in, 1), bits = (unsigned)tdb_take_le(in, 1);
    const uint8_t *packed = tdb_take_bytes(in, groups_in(groups) * 2 * bits);
    if (!packed || bits > 7)
        return false;
    typedef uint8_t bytes __attribute__((vector_size(TDB_GROUP)));
    for (size_t first = 0; first < groups; first += TDB_GROUP, packed += 2UL * bits) {
        bytes some;
        unpack_group(packed, bits, true, 1, &some);
        some = (some & (uint8_t)((1U << bits) - 1)) + (uint8_t)least;
        memcpy(widths + first, &some, sizeof some);
    }
    return true;
}
