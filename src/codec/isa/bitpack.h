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

#ifdef __AVX2__

/* For each width: which bytes each lane picks up, how far left its field must then go to reach the
 * top, and how far back. */
#define EIGHT(f, w) f(w, 0), f(w, 1), f(w, 2), f(w, 3), f(w, 4), f(w, 5), f(w, 6), f(w, 7)
#define FOUR_ROWS(row, w) row(w), row((w) + 1), row((w) + 2), row((w) + 3)
#define SIXTEEN_ROWS(row, w) \
    FOUR_ROWS(row, w), FOUR_ROWS(row, (w) + 4), FOUR_ROWS(row, (w) + 8), FOUR_ROWS(row, (w) + 12)

/* In lanes of 32 bits. Where eight fields fill more than 16 bytes, the upper four are loaded from
 * byte `skip` on. */
#define SKIP(w) ((w) > 16 ? (w) / 2 : 0)
#define BIT(w, i) ((i) * (w) - (i) / 4 * SKIP(w) * 8)
#define BYTES(w, i) (0x03020100U + 0x01010101U * (BIT(w, i) / 8))
#define LIFT(w, i) (uint32_t)(32 - (w)-BIT(w, i) % 8)
#define DROP(w, i) (uint32_t)(32 - (w))
/* clang-format off */
#define FIELDS(w) {{EIGHT(BYTES, w)}, {EIGHT(LIFT, w)}, {EIGHT(DROP, w)}, SKIP(w)}
/* clang-format on */

static const struct fields {
    _Alignas(32) uint32_t bytes[8], lift[8], drop[8];
    size_t skip;
} fields[33] = {SIXTEEN_ROWS(FIELDS, 0), SIXTEEN_ROWS(FIELDS, 16), FIELDS(32)};

#define LOAD(table) _mm256_load_si256((const void *)(table))

/* `narrow` promises a width of at most 16, which saves a load. */
TDB_INLINE __m256i unpack_eight(const uint8_t *in, const struct fields *f, bool narrow)
{
    __m256i x = narrow ? _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)in))
                       : _mm256_loadu2_m128i((const void *)(in + f->skip), (const void *)in);
    x = _mm256_shuffle_epi8(x, LOAD(f->bytes));
    return _mm256_srav_epi32(_mm256_sllv_epi32(x, LOAD(f->lift)), LOAD(f->drop));
}

/* In lanes of 16 bits, where multiplying is the only way to shift each by its own amount. A field
 * ends in the `upper` two bytes, and may start in the `lower` two. */
#define END(w, i) ((i) * (w) + (w) + 7)
#define PICK(byte) (uint16_t)((byte) < 0 ? 0x80 : (byte))
#define UPPER(w, i) (uint16_t)(PICK(END(w, i) / 8 - 2) | PICK(END(w, i) / 8 - 1) << 8)
#define LOWER(w, i) (uint16_t)(0x80 | PICK(END(w, i) / 8 - 3) << 8)
#define FACTOR(w, i) (uint16_t)((w) ? 1 << (7 - END(w, i) % 8) : 0)
#define TWICE(f, w) EIGHT(f, w), EIGHT(f, w)
/* clang-format off */
#define SHORT_FIELDS(w) {{TWICE(UPPER, w)}, {TWICE(LOWER, w)}, {TWICE(FACTOR, w)}, {16 - (w)}}
/* clang-format on */

static const struct short_fields {
    _Alignas(32) uint16_t upper[16], lower[16], factor[16];
    uint64_t drop[2];
} short_fields[17] = {SIXTEEN_ROWS(SHORT_FIELDS, 0), SHORT_FIELDS(16)};

/* Each field at the top of its lane. `short_ones` promises that none starts in the lower bytes. */
TDB_INLINE __m256i lift_sixteen(const uint8_t *in, size_t width, bool short_ones)
{
    const struct short_fields *f = &short_fields[width];
    const __m256i x = _mm256_loadu2_m128i((const void *)(in + width), (const void *)in);
    const __m256i top = _mm256_mullo_epi16(_mm256_shuffle_epi8(x, LOAD(f->upper)), LOAD(f->factor));
    if (short_ones)
        return top;
    return top | _mm256_mulhi_epu16(_mm256_shuffle_epi8(x, LOAD(f->lower)), LOAD(f->factor));
}

TDB_INLINE __m128i drop_of(size_t width)
{
    return _mm_load_si128((const void *)short_fields[width].drop);
}

TDB_INLINE __m256i unpack_sixteen(const uint8_t *in, size_t width)
{
    return _mm256_sra_epi16(lift_sixteen(in, width, false), drop_of(width));
}

TDB_INLINE void store_widened(__m256i x, __m256i *out)
{
    _mm256_storeu_si256(out, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(x)));
    _mm256_storeu_si256(out + 1, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(x, 1)));
}

/* Write the group as signed numbers of `size` bytes. */
TDB_INLINE void unpack_group(const uint8_t *in, size_t width, bool narrow, size_t size, void *out)
{
    if (size <= 2) {
        const __m256i x = unpack_sixteen(in, width);
        if (size == 2)
            _mm256_storeu_si256(out, x);
        else
            _mm_storeu_si128(
                out, _mm_packs_epi16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1)));
        return;
    }
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const __m256i x = unpack_eight(in + half * width, &fields[width], narrow);
        if (size == 4)
            _mm256_storeu_si256((__m256i *)out + half, x);
        else
            store_widened(x, (__m256i *)out + 2 * half);
    }
}

#else

TDB_INLINE void unpack_group(const uint8_t *in, size_t width, bool narrow, size_t size, void *out)
{
    (void)narrow;
    const uint64_t mask = (UINT64_C(1) << width) - 1, sign = (mask + 1) / 2;
    for (unsigned i = 0; i < TDB_GROUP; i++) {
        uint64_t field = tdb_load_le(in + i * width / 8, 8) >> i * width % 8 & mask;
        tdb_put_le((uint8_t *)out + i * size, (field ^ sign) - sign, size);
    }
}

#endif

/* Sixteen numbers of 8 bytes, from their low halves and a packed group of their high ones. */
TDB_INLINE void unpack_group_over(const uint8_t *lows, const uint8_t *in, size_t width, void *out)
{
#ifdef __AVX2__
    __m256i *quarters = out;
    unpack_group(in, width, false, 8, out);
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; k++)
        _mm256_storeu_si256(quarters + k, _mm256_slli_epi64(_mm256_loadu_si256(quarters + k), 32) |
                                              _mm256_cvtepu32_epi64(
                                                  _mm_loadu_si128((const void *)(lows + 16 * k))));
#else
    uint32_t highs[TDB_GROUP];
    unpack_group(in, width, false, 4, highs);
    for (size_t i = 0; i < TDB_GROUP; i++)
        tdb_put_le((uint8_t *)out + 8 * i, (uint64_t)highs[i] << 32 | tdb_load_le(lows + 4 * i, 4),
                   8);
#endif
}
