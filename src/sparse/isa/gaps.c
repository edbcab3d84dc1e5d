#include "sparse/gaps.h"

enum { BLOCK = 64, STRETCH = 1024 };

#ifdef __AVX2__
#include <immintrin.h>
#include <string.h>

#ifdef __AVX512F__
enum { WIDTH = 16 };
#else
enum { WIDTH = 8 };
#endif
typedef uint32_t vector __attribute__((vector_size(4 * WIDTH)));
typedef int64_t coordinates __attribute__((vector_size(4 * WIDTH), aligned(8), may_alias));

#ifdef __AVX512F__
#define LESSER(a, b) ((vector)_mm512_min_epu32((__m512i)(a), (__m512i)(b)))
#define ANY_REACHES(a, b) _mm512_cmpge_epu32_mask((__m512i)(a), (__m512i)(b))
#define WIDEN_HALF(a, half) \
    ((coordinates)_mm512_cvtepu32_epi64(_mm512_extracti32x8_epi32((__m512i)(a), half)))
#define LAST_OF(a) ((vector)_mm512_permutexvar_epi32(_mm512_set1_epi32(15), (__m512i)(a)))
#define SHIFTED(a, lanes) ((vector)_mm512_alignr_epi32((__m512i)(a), (__m512i){0}, 16 - (lanes)))
#else
#define LESSER(a, b) ((vector)_mm256_min_epu32((__m256i)(a), (__m256i)(b)))
#define ANY_REACHES(a, b) _mm256_movemask_epi8((__m256i)(LESSER(a, b) == (b)))
#define WIDEN_HALF(a, half) \
    ((coordinates)_mm256_cvtepu32_epi64(_mm256_extracti128_si256((__m256i)(a), half)))
#define LAST_OF(a) ((vector)_mm256_permutevar8x32_epi32((__m256i)(a), _mm256_set1_epi32(7)))
#define SHIFTED(a, lanes) ((vector)_mm256_slli_si256((__m256i)(a), 4 * (lanes))) /* in halves */
#endif

/* Both terms are below `length`, so of the sum and the sum less that, the smaller is right. */
TDB_INLINE vector add(bool wraps, vector a, vector b, vector length)
{
    return wraps ? LESSER(a + b, a + b - length) : a + b;
}

/* Running sums of a vector of gaps, by doubling shifts. */
TDB_INLINE vector add_up(bool wraps, vector sum, vector length)
{
    if (wraps)
        sum = LESSER(sum, sum + length);
    sum = add(wraps, sum, SHIFTED(sum, 1), length);
    sum = add(wraps, sum, SHIFTED(sum, 2), length);
#ifdef __AVX512F__
    sum = add(wraps, sum, SHIFTED(sum, 4), length);
    return add(wraps, sum, SHIFTED(sum, 8), length);
#else
    const __m256i ends = _mm256_shuffle_epi32((__m256i)sum, 0xff);
    return add(wraps, sum, (vector)_mm256_permute2x128_si256(ends, ends, 0x08), length);
#endif
}

/* The places that some gaps lead to from *carry, which goes on to the last. */
TDB_INLINE vector walk(bool wraps, vector gaps, vector length, vector *carry)
{
    const vector sums = add_up(wraps, gaps, length), places = add(wraps, sums, *carry, length);
    *carry = add(wraps, *carry, LAST_OF(sums), length);
    return places;
}

/* Where wraps are seldom, a branch is cheaper than the arithmetic of the ring. */
TDB_INLINE size_t join_vectors(bool often, size_t count, const uint32_t *gaps, tdb_ring ring,
                               int64_t *at)
{
    const vector length = (vector){0} + (uint32_t)ring.length;
    vector carry = (vector){0} + (uint32_t)ring.from;
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        const vector from = carry;
        vector own;
        memcpy(&own, gaps + i, sizeof own);
        vector places = walk(often, own, length, &carry);
        if (__builtin_expect(ANY_REACHES(places, length), 0)) {
            carry = from;
            places = walk(true, own, length, &carry);
            if (ANY_REACHES(places, length))
                break;
        }
        ((coordinates *)(at + i))[0] = ring.low + WIDEN_HALF(places, 0);
        ((coordinates *)(at + i))[1] = ring.low + WIDEN_HALF(places, 1);
    }
    return i;
}

/* Each returns how many entries it did. */
static size_t head_start(bool often, size_t count, const uint32_t *gaps, tdb_ring ring, int64_t *at)
{
    return often ? join_vectors(true, count, gaps, ring, at)
                 : join_vectors(false, count, gaps, ring, at);
}
#else
static size_t head_start(bool often, size_t count, const uint32_t *gaps, tdb_ring ring,
                         int64_t *restrict at)
{
    if (often)
        return 0;
    const int64_t length = (int64_t)ring.length;
    int64_t place = (int64_t)ring.from;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        place += (int32_t)gaps[i];
        if (__builtin_expect((uint64_t)place >= ring.length, 0) &&
            (uint64_t)(place += place < 0 ? length : -length) >= ring.length)
            return i;
        at[i] = ring.low + place;
    }
    return count;
}
#endif

/* Judged by the last block, since the first gap is like no other. */
static bool often_wraps(size_t count, const int32_t *gaps, tdb_ring ring)
{
    uint64_t way = 0;
    for (size_t i = count < BLOCK ? 0 : count - BLOCK; ring.wraps && i < count; i++)
        way += (uint64_t)(gaps[i] < 0 ? gaps[i] + (int64_t)ring.length : gaps[i]);
    return way >= ring.length;
}

/* By sign bits, which any vector unit has. */
static inline bool any_within(size_t count, const int64_t *at, int64_t least, int64_t most)
{
    int64_t outside = -1;
    for (size_t i = 0; i < count; i++)
        outside &= (at[i] - least) | (most - at[i]);
    return outside >= 0;
}

/* Add those of `all` that are in [least, most] to the `found` ones. Returns the new number. */
static size_t keep_within(size_t first, size_t count, const int64_t *all, int64_t least,
                          int64_t most, size_t found, uint32_t *restrict places,
                          int64_t *restrict at)
{
    enum { GLANCE = 16 };
    if (!any_within(count, all, least, most))
        return found;
    for (size_t i = 0; i < count; i += GLANCE) {
        const size_t end = i + GLANCE < count ? i + GLANCE : count;
        if (end - i == GLANCE && !any_within(GLANCE, all + i, least, most))
            continue;
        for (size_t k = i; k < end; found += any_within(1, all + k++, least, most)) {
            places[found] = (uint32_t)(first + k);
            at[found] = all[k];
        }
    }
    return found;
}

#define LEAST(a, b) ((a) < (b) ? (a) : (b))

/* Steps back stay negative where all steps are short, as in a banded matrix. */
#define DEFINE(bits, done)                                                                     \
    static void split_##bits(size_t count, const int64_t *at, tdb_ring ring, void *out)        \
    {                                                                                          \
        int##bits##_t *restrict gaps = out, sizes = 0;                                         \
        gaps[0] = (int##bits##_t)(at[0] - ring.low);                                           \
        for (size_t i = 1; i < count; i++) {                                                   \
            gaps[i] = (int##bits##_t)(at[i] - at[i - 1]);                                      \
            sizes |= gaps[i] < 0 ? -gaps[i] : gaps[i];                                         \
        }                                                                                      \
        if (ring.wraps && (uint64_t)sizes >= ring.length / 4)                                  \
            for (size_t i = 1; i < count; i++)                                                 \
                gaps[i] += gaps[i] < 0 ? (int##bits##_t)ring.length : 0;                       \
    }                                                                                          \
    static bool join_##bits(size_t count, const void *in, tdb_ring ring, int64_t *restrict at) \
    {                                                                                          \
        typedef uint##bits##_t U;                                                              \
        const U *gaps = in, length = (U)ring.length;                                           \
        U furthest = 0;                                                                        \
        size_t i = (done);                                                                     \
        for (U place = i ? (U)(at[i - 1] - ring.low) : (U)ring.from; i < count; i++) {         \
            const U gap = LEAST(gaps[i], gaps[i] + length);                                    \
            place = LEAST(place + gap, place + gap - length);                                  \
            furthest = place > furthest ? place : furthest;                                    \
            at[i] = (int64_t)((uint64_t)ring.low + place);                                     \
        }                                                                                      \
        return furthest < length;                                                              \
    }                                                                                          \
    /* A block of small steps forward is passed over if their sum falls short of `least`. */   \
    static size_t sift_##bits(size_t count, const void *in, tdb_ring ring, int64_t least,      \
                              int64_t most, uint32_t *places, int64_t *at)                     \
    {                                                                                          \
        typedef uint##bits##_t U;                                                              \
        const U *gaps = in, length = (U)ring.length, width = (U)(most - least);                \
        size_t found = 0;                                                                      \
        for (size_t i = 0, taken; i < count; i += taken) {                                     \
            const U behind = (U)(least - ring.low) - (U)ring.from;                             \
            const U ahead = LEAST(behind, behind + length);                                    \
            U way = 0, sizes = 0;                                                              \
            for (size_t k = 0; i + BLOCK <= count && k < BLOCK; k++) {                         \
                way += gaps[i + k];                                                            \
                sizes |= gaps[i + k];                                                          \
            }                                                                                  \
            if (i + BLOCK <= count && sizes <= (U)-1 / BLOCK && way < ahead &&                 \
                length - ahead > width) {                                                      \
                ring.from = LEAST(ring.from + way, ring.from + way - length);                  \
                taken = BLOCK;                                                                 \
                continue;                                                                      \
            }                                                                                  \
            _Alignas(64) int64_t all[STRETCH];                                                 \
            taken = LEAST(count - i, way < length ? BLOCK : STRETCH);                          \
            if (!join_##bits(taken, gaps + i, ring, all))                                      \
                return SIZE_MAX;                                                               \
            ring.from = (uint64_t)(all[taken - 1] - ring.low);                                 \
            found = keep_within(i, taken, all, least, most, found, places, at);                \
        }                                                                                      \
        return found;                                                                          \
    }

DEFINE(32, head_start(often_wraps(count, in, ring), count, gaps, ring, at))
DEFINE(64, 0)

tdb_gap_table TDB_ISA_NAME(tdb_gaps) = {{split_32, join_32, sift_32}, {split_64, join_64, sift_64}};
