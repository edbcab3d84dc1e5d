/* Template: lanes of BITS bits, and vectors of them. U is the lane, S its signed twin. */

#define NAME(name) TDB_PASTE(name, BITS)
#define TDB_JOIN_(a, b) a##b
#define TDB_JOIN(a, b) TDB_JOIN_(a, b)
#define U TDB_PASTE(TDB_JOIN(uint, BITS), t)
#define S TDB_PASTE(TDB_JOIN(int, BITS), t)

/* A register, but never more than a group of wide lanes. The bytes do not depend on it. */
#undef VECTOR_BYTES
#if defined __AVX512VBMI__ && BITS >= 32
#define VECTOR_BYTES 64
#elif defined __AVX2__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef U NAME(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef S NAME(signed_vector) __attribute__((vector_size(VECTOR_BYTES)));
#define AT(pointer) (*(NAME(vector) *)(pointer))
#define STEP (VECTOR_BYTES / sizeof(U))
#define HEAD(lag) (((lag) + TDB_STRIDE - 1) / TDB_STRIDE * TDB_STRIDE) /* the first row */

/* Replace each lane by the sum of `carry` and the lanes up to it, and carry that on. */
TDB_INLINE void NAME(running_sum)(NAME(vector) * lanes, NAME(vector) * carry)
{
    typedef NAME(vector) V;
#if VECTOR_BYTES == 64
    const __m512i zero = {0};
    V v = *lanes;
    if (BITS <= 32)
        v += (V)_mm512_alignr_epi32((__m512i)v, zero, 15);
    v += (V)_mm512_alignr_epi32((__m512i)v, zero, 14);
    v += (V)_mm512_alignr_epi32((__m512i)v, zero, 12);
    v += (V)_mm512_alignr_epi32((__m512i)v, zero, 8);
    *lanes = v + *carry;
    *carry += (V)(BITS == 32 ? _mm512_permutexvar_epi32(_mm512_set1_epi32(15), (__m512i)v)
                             : _mm512_permutexvar_epi64(_mm512_set1_epi64(7), (__m512i)v));
#elif defined __AVX2__
    /* Sums within each half by doubling shifts; a half's last lane then carries into the rest. */
    const __m256i last = (__m256i)((V){0} + (U)(UINT64_C(0x0f0e0d0c0b0a0908) >> (64 - BITS)));
    V v = *lanes;
    if (BITS <= 8)
        v += (V)_mm256_slli_si256((__m256i)v, 1);
    if (BITS <= 16)
        v += (V)_mm256_slli_si256((__m256i)v, 2);
    if (BITS <= 32)
        v += (V)_mm256_slli_si256((__m256i)v, 4);
    v += (V)_mm256_slli_si256((__m256i)v, 8);
    const __m256i ends = _mm256_shuffle_epi8((__m256i)v, last);
    const V swapped = (V)_mm256_permute2x128_si256(ends, ends, 0x01);
    *lanes = v + *carry + (V)_mm256_blend_epi32(_mm256_setzero_si256(), (__m256i)swapped, 0xf0);
    *carry += (V)ends + swapped;
#elif defined __ARM_NEON
    const uint8x16_t zero = {0};
    V v = *lanes;
    if (BITS <= 8)
        v += (V)vextq_u8(zero, (uint8x16_t)v, 15);
    if (BITS <= 16)
        v += (V)vextq_u8(zero, (uint8x16_t)v, 14);
    if (BITS <= 32)
        v += (V)vextq_u8(zero, (uint8x16_t)v, 12);
    v += (V)vextq_u8(zero, (uint8x16_t)v, 8);
    *lanes = v + *carry;
    *carry += v[STEP - 1];
#else
    U total = (*carry)[0];
    for (size_t i = 0; i < STEP; i++)
        (*lanes)[i] = total = (U)(total + (*lanes)[i]);
    *carry = (V){0} + total;
#endif
}
