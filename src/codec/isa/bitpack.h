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
/* The same for the bits in use in four lanes. As a float, each has its length in its exponent, or
 * more than 32 if its sign is set. A bit clears the one below it, so that rounding cannot carry. */
TDB_INLINE void put_four_widths(__m128i used, uint8_t *widths)
{
    const __m128 floats = _mm_cvtepi32_ps(_mm_andnot_si128(_mm_srli_epi32(used, 1), used));
    const __m128i bits = _mm_subs_epu16(_mm_srli_epi32((__m128i)floats, 23), _mm_set1_epi32(126));
    const __m128i bytes = _mm_packus_epi16(_mm_packus_epi32(bits, bits), bits);
    /* 1, 2, and 3 or more bits beyond 26 become 2, 2 and 6. */
    const __m128i narrow = _mm_min_epu8(bytes, _mm_set1_epi8(26));
    const __m128i beyond = _mm_min_epu8(_mm_sub_epi8(bytes, narrow), _mm_set1_epi8(3));
    const __m128i usable =
        _mm_add_epi8(narrow, _mm_shuffle_epi8(_mm_cvtsi32_si128(0x06020200), beyond));
    tdb_put_le(widths, (uint32_t)_mm_cvtsi128_si32(usable), 4);
}
#endif

/* For tables with a row for each width. */
#define EIGHT(f, w) f(w, 0), f(w, 1), f(w, 2), f(w, 3), f(w, 4), f(w, 5), f(w, 6), f(w, 7)
#define FOUR_ROWS(row, w) row(w), row((w) + 1), row((w) + 2), row((w) + 3)
#define SIXTEEN_ROWS(row, w) \
    FOUR_ROWS(row, w), FOUR_ROWS(row, (w) + 4), FOUR_ROWS(row, (w) + 8), FOUR_ROWS(row, (w) + 12)

#ifdef __AVX512VBMI__

/* Each pair of values is joined in a lane of 64 bits, and lifted to the bit of a byte where it
 * starts. A byte of output is then made of the two bytes that hold its first bit and its last. */
#define PAIR_LIFT(w, pair) (2 * (w) * (pair) % 8)
#define PAIR_OF(w, bit) ((bit) / (2 * (w)))
#define SOURCE(w, bit) (uint8_t)(8 * PAIR_OF(w, bit) + (bit) / 8 - 2 * (w)*PAIR_OF(w, bit) / 8)
#define EIGHT_SOURCES(w, bit)                                                           \
    SOURCE(w, bit), SOURCE(w, (bit) + 8), SOURCE(w, (bit) + 16), SOURCE(w, (bit) + 24), \
        SOURCE(w, (bit) + 32), SOURCE(w, (bit) + 40), SOURCE(w, (bit) + 48), SOURCE(w, (bit) + 56)
#define FIRSTS(w, word) EIGHT_SOURCES(w, 64 * (word))
#define LASTS(w, word) EIGHT_SOURCES(w, 64 * (word) + 7)
#define PRESENT(w) ((UINT64_C(1) << (w) << (w)) - 1)
#define ONES(w) ((UINT64_C(1) << (w)) - 1)
/* clang-format off */
#define PAIRING(w) {{EIGHT(FIRSTS, w)}, {EIGHT(LASTS, w)}, {EIGHT(PAIR_LIFT, w)}, \
                    ONES(w), ONES(w) << (w), 32 - (w), (w) > 1 ? PRESENT(w) : 0}
/* clang-format on */

static const struct pairing {
    _Alignas(64) uint8_t firsts[64], lasts[64];
    uint64_t lift[8];
    uint64_t low, high, gap; /* a pair's fields, and how far the second comes down to its own */
    uint64_t present;        /* bytes of output */
} pairings[32] = {SIXTEEN_ROWS(PAIRING, 1), SIXTEEN_ROWS(PAIRING, 17)};

/* Widths vary at random from group to group, so this does not branch on them. */
TDB_INLINE uint8_t *pack_group(const uint32_t *values, unsigned width, uint8_t *out)
{
    if (!width)
        return out;
    const struct pairing *p = &pairings[width - 1];
    const __m512i x = _mm512_loadu_si512(values);
    const __m512i low = x & (int64_t)p->low;
    const __m512i high =
        _mm512_srlv_epi64(x, _mm512_set1_epi64((int64_t)p->gap)) & (int64_t)p->high;
    const __m512i pairs = _mm512_sllv_epi64(low | high, _mm512_load_si512(p->lift));
    /* At a width of 1 a byte has four pairs, so none is present and these bits stand. */
    tdb_put_le(out, _mm512_test_epi32_mask(x, _mm512_set1_epi32(1)), 2);
    _mm512_mask_storeu_epi8(out, p->present,
                            _mm512_permutexvar_epi8(_mm512_load_si512(p->firsts), pairs) |
                                _mm512_permutexvar_epi8(_mm512_load_si512(p->lasts), pairs));
    return out + 2UL * width;
}

#else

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

#endif
