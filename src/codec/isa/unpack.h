/* The groups of bitpack.h back to numbers. A vector unit gives each lane the bytes of its field,
 * shifts the field to the top, and shifts it back with its sign. */
#pragma once

#include "codec/isa/bitpack.h"

#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

/* For each width: which bytes each lane picks up, how far left its field must then go to reach the
 * top, and how far back. */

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

#if defined __ARM_NEON || (defined __AVX2__ && !defined __AVX512VBMI__)
static const struct fields {
    _Alignas(32) uint32_t bytes[8], lift[8], drop[8];
    size_t skip;
} fields[33] = {SIXTEEN_ROWS(FIELDS, 0), SIXTEEN_ROWS(FIELDS, 16), FIELDS(32)};
#endif

#define LOAD(table) _mm256_load_si256((const void *)(table))

#ifdef __AVX512VBMI__

/* A whole group in one vector, whose lanes can pick from any of its bytes. */
#define EACH_FIELD(f, w) \
    EIGHT(f, w), f(w, 8), f(w, 9), f(w, 10), f(w, 11), f(w, 12), f(w, 13), f(w, 14), f(w, 15)
#define GROUP_BYTES(w, i) (0x03020100U + 0x01010101U * ((i) * (w) / 8))
#define GROUP_LIFT(w, i) (uint32_t)(32 - (w) - (i) * (w) % 8)
/* clang-format off */
#define GROUP_FIELDS(w) {{EACH_FIELD(GROUP_BYTES, w)}, {EACH_FIELD(GROUP_LIFT, w)}, PRESENT(w), 32 - (w)}
/* clang-format on */

static const struct group_fields {
    _Alignas(64) uint32_t bytes[16], lift[16];
    uint64_t present;
    int32_t drop;
} group_fields[33] = {SIXTEEN_ROWS(GROUP_FIELDS, 0), SIXTEEN_ROWS(GROUP_FIELDS, 16),
                      GROUP_FIELDS(32)};

/* Into lanes of 4 or 8 bytes. */
TDB_INLINE void unpack_long(const uint8_t *in, size_t width, bool narrow, size_t size, void *out)
{
    (void)narrow;
    const struct group_fields *f = &group_fields[width];
    __m512i x = _mm512_maskz_loadu_epi8(f->present, in);
    x = _mm512_permutexvar_epi8(_mm512_load_si512(f->bytes), x);
    x = _mm512_srav_epi32(_mm512_sllv_epi32(x, _mm512_load_si512(f->lift)),
                          _mm512_set1_epi32(f->drop));
    if (size == 4) {
        _mm512_storeu_si512(out, x);
        return;
    }
    _mm512_storeu_si512(out, _mm512_cvtepi32_epi64(_mm512_castsi512_si256(x)));
    _mm512_storeu_si512((__m512i *)out + 1, _mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(x, 1)));
}

#elif defined __AVX2__

/* `narrow` promises a width of at most 16, which saves a load. */
TDB_INLINE __m256i unpack_eight(const uint8_t *in, const struct fields *f, bool narrow)
{
    __m256i x = narrow ? _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)in))
                       : _mm256_loadu2_m128i((const void *)(in + f->skip), (const void *)in);
    x = _mm256_shuffle_epi8(x, LOAD(f->bytes));
    return _mm256_srav_epi32(_mm256_sllv_epi32(x, LOAD(f->lift)), LOAD(f->drop));
}

TDB_INLINE void store_widened(__m256i x, __m256i *out)
{
    _mm256_storeu_si256(out, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(x)));
    _mm256_storeu_si256(out + 1, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(x, 1)));
}

TDB_INLINE void unpack_long(const uint8_t *in, size_t width, bool narrow, size_t size, void *out)
{
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const __m256i x = unpack_eight(in + half * width, &fields[width], narrow);
        if (size == 4)
            _mm256_storeu_si256((__m256i *)out + half, x);
        else
            store_widened(x, (__m256i *)out + 2 * half);
    }
}

#endif

#ifdef __AVX2__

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
    unpack_long(in, width, narrow, size, out);
}

#elif defined __ARM_NEON

TDB_INLINE int32x4_t unpack_four(const uint8_t *in, const struct fields *f, size_t first)
{
    const uint8x16_t x = vqtbl1q_u8(vld1q_u8(in), vld1q_u8((const uint8_t *)(f->bytes + first)));
    return vshlq_s32(vshlq_s32((int32x4_t)x, (int32x4_t)vld1q_u32(f->lift + first)),
                     -(int32x4_t)vld1q_u32(f->drop));
}

TDB_INLINE void unpack_group(const uint8_t *in, size_t width, bool narrow, size_t size, void *out)
{
    const struct fields *f = &fields[width];
    const size_t skip = narrow ? 0 : f->skip;
    const int32x4_t x[4] = {unpack_four(in, f, 0), unpack_four(in + skip, f, 4),
                            unpack_four(in + width, f, 0), unpack_four(in + width + skip, f, 4)};
    const int16x8_t shorts[2] = {vuzp1q_s16((int16x8_t)x[0], (int16x8_t)x[1]),
                                 vuzp1q_s16((int16x8_t)x[2], (int16x8_t)x[3])};
    uint8_t *bytes = out;
#pragma GCC unroll 8
    for (size_t k = 0; k < size; k++)
        vst1q_u8(bytes + 16 * k, size == 1 ? vuzp1q_u8((uint8x16_t)shorts[0], (uint8x16_t)shorts[1])
                                 : size == 2 ? (uint8x16_t)shorts[k]
                                 : size == 4 ? (uint8x16_t)x[k]
                                 : k % 2     ? (uint8x16_t)vmovl_high_s32(x[k / 2])
                                             : (uint8x16_t)vmovl_s32(vget_low_s32(x[k / 2])));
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
#ifdef __AVX512VBMI__
    __m512i *halves = out;
    unpack_group(in, width, false, 8, out);
#pragma GCC unroll 2
    for (size_t k = 0; k < 2; k++)
        _mm512_storeu_si512(halves + k, _mm512_slli_epi64(_mm512_loadu_si512(halves + k), 32) |
                                            _mm512_cvtepu32_epi64(
                                                _mm256_loadu_si256((const void *)(lows + 32 * k))));
#elif defined __AVX2__
    __m256i *quarters = out;
    unpack_group(in, width, false, 8, out);
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; k++)
        _mm256_storeu_si256(quarters + k, _mm256_slli_epi64(_mm256_loadu_si256(quarters + k), 32) |
                                              _mm256_cvtepu32_epi64(
                                                  _mm_loadu_si128((const void *)(lows + 16 * k))));
#elif defined __ARM_NEON
    uint32x4_t highs[4];
    unpack_group(in, width, false, 4, highs);
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; k++) {
        const uint32x4_t low = (uint32x4_t)vld1q_u8(lows + 16 * k);
        vst1q_u8((uint8_t *)out + 32 * k, (uint8x16_t)vzip1q_u32(low, highs[k]));
        vst1q_u8((uint8_t *)out + 32 * k + 16, (uint8x16_t)vzip2q_u32(low, highs[k]));
    }
#else
    uint32_t highs[TDB_GROUP];
    unpack_group(in, width, false, 4, highs);
    for (size_t i = 0; i < TDB_GROUP; i++)
        tdb_put_le((uint8_t *)out + 8 * i, (uint64_t)highs[i] << 32 | tdb_load_le(lows + 4 * i, 4),
                   8);
#endif
}
