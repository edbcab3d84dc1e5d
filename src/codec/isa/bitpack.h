/* Sixteen signed numbers of `width` bits in exactly 2 * width bytes, lowest bit first. */
#pragma once

#include "codec/lanes.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

/* The width that holds `bits`. Widths 27, 29, 30 and 31 are not used: their fields can straddle
 * five bytes, which one 32-bit lane could not pick up. */
INLINE unsigned usable_width(unsigned bits)
{
    return bits <= 26 ? bits : bits <= 28 ? 28 : 32;
}

INLINE uint8_t *pack_group(const uint32_t *values, unsigned width, uint8_t *out)
{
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

#ifdef __AVX2__

/* For each width: which four bytes each lane picks up, and how far left its field must then go to
 * reach the top. The upper four lanes read from byte width / 2 on. */
#define FIELD_BIT(w, i) ((i) * (w) - (i) / 4 * ((w) / 2 * 8))
#define FIELD_BYTES(w, i) (0x03020100U + 0x01010101U * (FIELD_BIT(w, i) / 8))
#define FIELD_LIFT(w, i) (uint32_t)(32 - (w)-FIELD_BIT(w, i) % 8)
#define EIGHT(f, w) f(w, 0), f(w, 1), f(w, 2), f(w, 3), f(w, 4), f(w, 5), f(w, 6), f(w, 7)
#define WIDTH(first, i)                      \
    {                                        \
        {EIGHT(FIELD_BYTES, (first) + (i))}, \
        {                                    \
            EIGHT(FIELD_LIFT, (first) + (i)) \
        }                                    \
    }
#define WIDTHS(w)                                                                              \
    WIDTH(w, 0), WIDTH(w, 1), WIDTH(w, 2), WIDTH(w, 3), WIDTH(w, 4), WIDTH(w, 5), WIDTH(w, 6), \
        WIDTH(w, 7)

static const struct fields {
    _Alignas(32) uint32_t bytes[8], lift[8];
} fields[33] = {WIDTHS(0), WIDTHS(8), WIDTHS(16), WIDTHS(24), WIDTH(32, 0)};

INLINE __m256i unpack_eight(const uint8_t *in, unsigned width)
{
    __m256i x = _mm256_loadu2_m128i((const void *)(in + width / 2), (const void *)in);
    x = _mm256_shuffle_epi8(x, _mm256_load_si256((const void *)fields[width].bytes));
    x = _mm256_sllv_epi32(x, _mm256_load_si256((const void *)fields[width].lift));
    return _mm256_srav_epi32(x, _mm256_set1_epi32((int)(32 - width)));
}

/* Write the group as signed numbers of `size` bytes: 1, 2 or 4. */
INLINE void unpack_group(const uint8_t *in, unsigned width, size_t size, void *out)
{
    __m256i low = unpack_eight(in, width), high = unpack_eight(in + width, width);
    __m256i halves = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8);
    if (size == 4) {
        _mm256_storeu_si256(out, low);
        _mm256_storeu_si256((__m256i *)out + 1, high);
    } else if (size == 2) {
        _mm256_storeu_si256(out, halves);
    } else {
        _mm_storeu_si128(out, _mm_packs_epi16(_mm256_castsi256_si128(halves),
                                              _mm256_extracti128_si256(halves, 1)));
    }
}

#else

INLINE void unpack_group(const uint8_t *in, unsigned width, size_t size, void *out)
{
    const uint64_t mask = (UINT64_C(1) << width) - 1, sign = (mask + 1) / 2;
    for (unsigned i = 0; i < TDB_GROUP; i++) {
        uint64_t field = tdb_load_le(in + i * width / 8, 8) >> i * width % 8 & mask;
        tdb_put_le((uint8_t *)out + i * size, (field ^ sign) - sign, size);
    }
}

#endif
