#include "sparse/gaps.h"

#ifdef __AVX2__
#include <immintrin.h>

/* Running sums that restart, eight at a time: each doubling step adds a lane's earlier neighbours
 * for as far back as all are joined. Returns how many entries it did. */
static size_t join_vectors(size_t count, const uint32_t *gaps, int64_t low, const uint8_t *joined,
                           int64_t *at, uint32_t *most)
{
    typedef uint32_t lanes __attribute__((vector_size(32)));
    const __m256i base = _mm256_set1_epi64x(low), last = _mm256_set1_epi32(7);
    __m256i carry = {0}, largest = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i sum = _mm256_loadu_si256((const void *)(gaps + i));
        __m256i cut = ~_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)(joined + i)));
        sum = _mm256_add_epi32(sum, _mm256_slli_si256(sum, 4) & ~cut);
        cut |= _mm256_slli_si256(cut, 4);
        sum = _mm256_add_epi32(sum, _mm256_slli_si256(sum, 8) & ~cut);
        cut |= _mm256_slli_si256(cut, 8);
        sum = _mm256_add_epi32(
            sum, _mm256_shuffle_epi32(_mm256_permute2x128_si256(sum, sum, 0x08), 0xff) & ~cut);
        cut |= _mm256_shuffle_epi32(_mm256_permute2x128_si256(cut, cut, 0x08), 0xff);
        /* The next carry is made from this one directly, which keeps the slow permute off that
         * chain. */
        __m256i next = _mm256_add_epi32(_mm256_permutevar8x32_epi32(sum, last),
                                        carry & ~_mm256_permutevar8x32_epi32(cut, last));
        sum = _mm256_add_epi32(sum, carry & ~cut);
        carry = next;
        largest = _mm256_max_epu32(largest, sum);
        _mm256_storeu_si256((void *)(at + i),
                            base + _mm256_cvtepu32_epi64(_mm256_castsi256_si128(sum)));
        _mm256_storeu_si256((void *)(at + i + 4),
                            base + _mm256_cvtepu32_epi64(_mm256_extracti128_si256(sum, 1)));
    }
    for (int lane = 0; lane < 8; lane++)
        *most = ((lanes)largest)[lane] > *most ? ((lanes)largest)[lane] : *most;
    return i;
}
#else
#define join_vectors(...) 0
#endif

#define DEFINE(bits, head_start)                                                                  \
    static void narrow_##bits(size_t count, const uint##bits##_t *gaps, uint8_t *restrict joined) \
    {                                                                                             \
        for (size_t i = 0; i < count; i++)                                                        \
            joined[i] &= gaps[i] ? 0 : UINT8_MAX;                                                 \
    }                                                                                             \
    static void split_##bits(size_t count, const int64_t *at, int64_t low, uint8_t *joined,       \
                             void *out)                                                           \
    {                                                                                             \
        uint##bits##_t *restrict gaps = out;                                                      \
        gaps[0] = (uint##bits##_t)(at[0] - low);                                                  \
        for (size_t i = 1; i < count; i++)                                                        \
            gaps[i] = (uint##bits##_t)(at[i] - low - ((at[i - 1] - low) & (int8_t)joined[i]));    \
        narrow_##bits(count, gaps, joined);                                                       \
    }                                                                                             \
    static uint64_t join_##bits(size_t count, const void *in, int64_t low, uint8_t *joined,       \
                                int64_t *restrict at)                                             \
    {                                                                                             \
        const uint##bits##_t *gaps = in;                                                          \
        uint##bits##_t most = 0;                                                                  \
        size_t i = (head_start);                                                                  \
        for (uint##bits##_t distance = i ? (uint##bits##_t)(at[i - 1] - low) : 0; i < count;      \
             i++) {                                                                               \
            distance = (distance & (uint##bits##_t)(int8_t)joined[i]) + gaps[i];                  \
            most = distance > most ? distance : most;                                             \
            at[i] = (int64_t)((uint64_t)low + distance);                                          \
        }                                                                                         \
        narrow_##bits(count, gaps, joined);                                                       \
        return most;                                                                              \
    }

DEFINE(32, join_vectors(count, gaps, low, joined, at, &most))
DEFINE(64, 0)

tdb_gap_table TDB_ISA_NAME(tdb_gaps) = {{split_32, join_32}, {split_64, join_64}};
