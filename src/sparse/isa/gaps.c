#include "sparse/gaps.h"

#include <string.h>

enum { BLOCK = 64 };

#ifdef __AVX2__
#include <immintrin.h>

/* Both terms are below `length`, so of the sum and the sum less that, the smaller is right. */
TDB_INLINE __m256i add(bool wraps, __m256i a, __m256i b, __m256i length)
{
    const __m256i sum = _mm256_add_epi32(a, b);
    return wraps ? _mm256_min_epu32(sum, _mm256_sub_epi32(sum, length)) : sum;
}

/* Running sums, eight at a time, by doubling shifts. Returns how many entries it did. */
TDB_INLINE size_t join_vectors(bool wraps, size_t count, const uint32_t *gaps, tdb_ring ring,
                               int64_t *at, uint32_t *furthest)
{
    typedef uint32_t lanes __attribute__((vector_size(32)));
    const __m256i low = _mm256_set1_epi64x(ring.low), length = _mm256_set1_epi32((int)ring.length),
                  zero = {0};
    __m256i carry = zero, largest = zero;
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i sum = _mm256_loadu_si256((const void *)(gaps + i));
        if (wraps)
            sum = _mm256_min_epu32(sum, _mm256_add_epi32(sum, length));
        sum = add(wraps, sum, _mm256_slli_si256(sum, 4), length);
        sum = add(wraps, sum, _mm256_slli_si256(sum, 8), length);
        const __m256i ends = _mm256_shuffle_epi32(sum, 0xff),
                      swapped = _mm256_permute2x128_si256(ends, ends, 0x01);
        const __m256i ahead = add(wraps, carry, _mm256_blend_epi32(zero, swapped, 0xf0), length);
        sum = add(wraps, sum, ahead, length);
        carry = add(wraps, carry, add(wraps, ends, swapped, length), length);
        largest = _mm256_max_epu32(largest, sum);
        sum = _mm256_permute4x64_epi64(sum, 0xd8);
        _mm256_storeu_si256((void *)(at + i), low + _mm256_unpacklo_epi32(sum, zero));
        _mm256_storeu_si256((void *)(at + i + 4), low + _mm256_unpackhi_epi32(sum, zero));
    }
    for (int lane = 0; lane < 8; lane++)
        *furthest = ((lanes)largest)[lane] > *furthest ? ((lanes)largest)[lane] : *furthest;
    return i;
}

static size_t head_start(size_t count, const uint32_t *gaps, tdb_ring ring, int64_t *at,
                         uint32_t *furthest)
{
    return ring.wraps ? join_vectors(true, count, gaps, ring, at, furthest)
                      : join_vectors(false, count, gaps, ring, at, furthest);
}
#else
#define head_start(...) 0
#endif

/* The two shapes of long rows. Their own axis stands still for whole blocks, and the last one
 * seldom wraps, so that a branch is cheaper than the arithmetic of the ring. */

static bool stands_still(const uint32_t *gaps)
{
    uint32_t any = 0;
    for (size_t i = 0; i < BLOCK; i++)
        any |= gaps[i];
    return !any;
}

static bool seldom_wraps(const int32_t *gaps, tdb_ring ring)
{
    uint64_t way = 0;
    for (size_t i = 0; i < BLOCK; i++)
        way += (uint64_t)(gaps[i] < 0 ? gaps[i] + (int64_t)ring.length : gaps[i]);
    return way < 2 * ring.length;
}

static bool join_steps(size_t count, const int32_t *gaps, tdb_ring ring, int64_t *restrict at,
                       int64_t *last)
{
    const int64_t length = (int64_t)ring.length;
    int64_t place = *last;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        place += gaps[i];
        if (__builtin_expect((uint64_t)place >= ring.length, 0)) {
            place += place < 0 ? length : -length;
            if ((uint64_t)place >= ring.length)
                return false;
        }
        at[i] = (int64_t)((uint64_t)ring.low + (uint64_t)place);
    }
    *last = place;
    return true;
}

static bool join_long_rows(size_t count, const void *gaps, tdb_ring ring, int64_t *restrict at)
{
    int64_t place = 0;
    size_t i = 0;
    for (; !ring.wraps && i + BLOCK <= count; i += BLOCK)
        if (stands_still((const uint32_t *)gaps + i))
            for (size_t k = 0; k < BLOCK; k++)
                at[i + k] = (int64_t)((uint64_t)ring.low + (uint64_t)place);
        else if (!join_steps(BLOCK, (const int32_t *)gaps + i, ring, at + i, &place))
            return false;
    return join_steps(count - i, (const int32_t *)gaps + i, ring, at + i, &place);
}

#define LEAST(a, b) ((a) < (b) ? (a) : (b))

/* Steps back stay negative where all steps are short, as in a banded matrix. */
#define DEFINE(bits, done)                                                                     \
    static void split_##bits(size_t count, const int64_t *at, tdb_ring ring, void *out)        \
    {                                                                                          \
        int##bits##_t *restrict gaps = out, sizes = 0;                                         \
        gaps[0] = (int##bits##_t)(at[0] - ring.low);                                           \
        for (size_t i = 1, end; i < count; i = end) {                                          \
            end = ring.wraps ? count : LEAST(i + 2 * BLOCK, count);                            \
            if (!ring.wraps && at[i - 1] == at[end - 1]) { /* within a long row */             \
                memset(gaps + i, 0, (end - i) * sizeof *gaps);                                 \
                continue;                                                                      \
            }                                                                                  \
            for (size_t k = i; k < end; k++) {                                                 \
                gaps[k] = (int##bits##_t)(at[k] - at[k - 1]);                                  \
                sizes |= gaps[k] < 0 ? -gaps[k] : gaps[k];                                     \
            }                                                                                  \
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
        for (U place = i ? (U)(at[i - 1] - ring.low) : 0; i < count; i++) {                    \
            const U gap = LEAST(gaps[i], gaps[i] + length);                                    \
            place = LEAST(place + gap, place + gap - length);                                  \
            furthest = place > furthest ? place : furthest;                                    \
            at[i] = (int64_t)((uint64_t)ring.low + place);                                     \
        }                                                                                      \
        return furthest < length;                                                              \
    }

DEFINE(32, head_start(count, gaps, ring, at, &furthest))
DEFINE(64, 0)

static bool join_narrow(size_t count, const void *gaps, tdb_ring ring, int64_t *at)
{
    const bool long_rows =
        count >= 2 * BLOCK && (ring.wraps ? seldom_wraps((const int32_t *)gaps + BLOCK, ring)
                                          : ring.length <= count / (4 * BLOCK));
    return (long_rows ? join_long_rows : join_32)(count, gaps, ring, at);
}

/* By sign bits, which any vector unit has. */
static inline bool any_within(size_t count, const int64_t *at, int64_t least, int64_t most)
{
    int64_t outside = -1;
    for (size_t i = 0; i < count; i++)
        outside &= (at[i] - least) | (most - at[i]);
    return outside >= 0;
}

static size_t skip_first(size_t count, const int64_t *at, int64_t least, int64_t most)
{
    size_t i = 0;
    while (i + BLOCK <= count && !any_within(BLOCK, at + i, least, most))
        i += BLOCK;
    while (i < count && !any_within(1, at + i, least, most))
        i++;
    return i;
}

static size_t skip_last(size_t count, const int64_t *at, int64_t least, int64_t most)
{
    while (count >= BLOCK && !any_within(BLOCK, at + count - BLOCK, least, most))
        count -= BLOCK;
    while (count && !any_within(1, at + count - 1, least, most))
        count--;
    return count;
}

tdb_gap_table TDB_ISA_NAME(tdb_gaps) = {{split_32, join_narrow, skip_first, skip_last},
                                        {split_64, join_64, skip_first, skip_last}};
