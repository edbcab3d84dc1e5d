/* Sixteen signed numbers of `width` bits in exactly 2 * width bytes, lowest bit first. */
#pragma once

#include "codec/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { WIDEST_IN_TWO_BYTES = 9 }; /* wherever in a byte its field starts */

/* The width that holds `bits`. Widths 27, 29, 30 and 31 are not used: their fields can straddle
 * five bytes, which one 32-bit lane could not pick up. */
TDB_INLINE unsigned usable_width(unsigned bits)
{
    return bits <= 26 ? bits : bits <= 28 ? 28 : 32;
}

#ifdef __AVX2__
enum { WIDEST_MULTIPLIED = 14 };

/* Neighbours are joined by a multiplication, and their pairs by shifts, which leaves the first and
 * the last four values of each half. */
TDB_INLINE uint8_t *pack_narrow_group(const uint32_t *values, unsigned width, uint8_t *out)
{
    const unsigned rest = 4 * width % 8;
    const __m256i mask = _mm256_set1_epi32((1 << width) - 1);
    const __m256i pairs = _mm256_madd_epi16(
        _mm256_packus_epi32(_mm256_loadu_si256((const void *)values) & mask,
                            _mm256_loadu_si256((const void *)(values + 8)) & mask),
        _mm256_set1_epi32(1 | 1 << (16 + width)));
    const __m256i fours = (pairs & _mm256_set1_epi64x(UINT32_MAX)) |
                          _mm256_slli_epi64(_mm256_srli_epi64(pairs, 32), (int)(2 * width));
    const __m128i first = _mm256_castsi256_si128(fours);
    const __m128i last = _mm_srli_epi64(first, (int)(4 * width - rest)) |
                         _mm_slli_epi64(_mm256_extracti128_si256(fours, 1), (int)rest);
    for (int half = 0; half < 2; half++, out += width) {
        tdb_put_le(out, (uint64_t)first[half], 8);
        tdb_put_le(out + width / 2, (uint64_t)last[half], 8);
    }
    return out;
}
#endif

TDB_INLINE uint8_t *pack_group(const uint32_t *values, unsigned width, uint8_t *out)
{
    if (!width)
        return out;
#ifdef __AVX2__
    if (width <= WIDEST_MULTIPLIED)
        return pack_narrow_group(values, width, out);
#endif
    if (width == 32)
        return tdb_put(out, values, 4UL * TDB_GROUP);
    const uint64_t mask = (UINT64_C(1) << width) - 1;
    uint64_t pairs[TDB_GROUP / 2];
    for (size_t i = 0; i < TDB_GROUP / 2; i++) {
        uint64_t both = tdb_load_le(values + 2 * i, 8);
        pairs[i] = (both & mask) | (both >> 32 & mask) << width;
    }
    /* Eight values end on a byte, so the halves do not wait for each other. */
    for (size_t half = 0; half < 2; half++, out += width) {
        const uint64_t *pair = pairs + 4 * half;
        if (width <= 16) {
            uint64_t low = pair[0] | pair[1] << 2 * width, high = pair[2] | pair[3] << 2 * width;
            unsigned rest = 4 * width % 8;
            tdb_put_le(out, low, 8);
            tdb_put_le(out + width / 2, (rest ? low >> (4 * width - rest) : 0) | high << rest, 8);
            continue;
        }
        uint64_t word = 0;
        for (unsigned i = 0, bit = 0; i < 4; i++, bit += 2 * width) {
            word |= pair[i] << bit % 8;
            tdb_put_le(out + bit / 8, word, 8);
            word >>= (bit % 8 + 2 * width) & ~7U;
        }
    }
    return out;
}
