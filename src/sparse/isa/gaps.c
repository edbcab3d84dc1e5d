#include "sparse/gaps.h"

enum { BLOCK = 64, STRETCH = 1024 };

#ifdef __AVX2__
#include <immintrin.h>

/* Both terms are below `length`, so of the sum and the sum less that, the smaller is right. */
TDB_INLINE __m256i add(bool wraps, __m256i a, __m256i b, __m256i length)
{
    const __m256i sum = _mm256_add_epi32(a, b);
    return wraps ? _mm256_min_epu32(sum, _mm256_sub_epi32(sum, length)) : sum;
}

/* Running sums of eight gaps from `carry` on, by doubling shifts. *next is the last in each lane.
 */
TDB_INLINE __m256i add_up(bool wraps, __m256i sum, __m256i carry, __m256i length, __m256i *next)
{
    const __m256i zero = {0};
    if (wraps)
        sum = _mm256_min_epu32(sum, _mm256_add_epi32(sum, length));
    sum = add(wraps, sum, _mm256_slli_si256(sum, 4), length);
    sum = add(wraps, sum, _mm256_slli_si256(sum, 8), length);
    const __m256i ends = _mm256_shuffle_epi32(sum, 0xff),
                  swapped = _mm256_permute2x128_si256(ends, ends, 0x01);
    *next = add(wraps, carry, add(wraps, ends, swapped, length), length);
    return add(wraps, sum, add(wraps, carry, _mm256_blend_epi32(zero, swapped, 0xf0), length),
               length);
}

TDB_INLINE bool leaves_ring(__m256i places, __m256i length)
{
    return _mm256_movemask_epi8(_mm256_cmpeq_epi32(_mm256_max_epu32(places, length), places));
}

/* Where wraps are seldom, a branch is cheaper than the arithmetic of the ring. */
TDB_INLINE size_t join_vectors(bool often, size_t count, const uint32_t *gaps, tdb_ring ring,
                               int64_t *at)
{
    const __m256i low = _mm256_set1_epi64x(ring.low), length = _mm256_set1_epi32((int)ring.length),
                  zero = {0};
    __m256i carry = _mm256_set1_epi32((int)ring.from), next;
    size_t i = 0;
    for (; i + 8 <= count; i += 8, carry = next) {
        const __m256i own = _mm256_loadu_si256((const void *)(gaps + i));
        __m256i sum = add_up(often, own, carry, length, &next);
        if (__builtin_expect(leaves_ring(sum, length), 0) &&
            leaves_ring(sum = add_up(true, own, carry, length, &next), length))
            break;
        sum = _mm256_permute4x64_epi64(sum, 0xd8);
        _mm256_storeu_si256((void *)(at + i), low + _mm256_unpacklo_epi32(sum, zero));
        _mm256_storeu_si256((void *)(at + i + 4), low + _mm256_unpackhi_epi32(sum, zero));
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
            int64_t all[STRETCH];                                                              \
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
