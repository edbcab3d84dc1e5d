/* Template: lifting a dominant value out of a segment, so that only the other lanes are packed.
 *
 * Each group has a word whose bits mark its dominant lanes. Two bitmaps say which groups have any
 * and which have nothing else, and only the words of the rest are stored. */

#if BITS == 8
enum { FULL_WORD = 0xffff };

static uint8_t *pack_words(size_t groups, const uint16_t *words, uint8_t *out)
{
    const size_t size = (groups + 7) / 8;
    uint8_t *mixed = memset(out, 0, 2 * size), *full = mixed + size;
    out = full + size;
    for (size_t g = 0; g < groups; g++) {
        bool is_mixed = words[g] && words[g] != FULL_WORD;
        mixed[g / 8] |= (uint8_t)(is_mixed << g % 8);
        full[g / 8] |= (uint8_t)((words[g] == FULL_WORD) << g % 8);
        tdb_put_le(out, words[g], 2);
        out += 2 * is_mixed;
    }
    return out;
}

/* The words of 64 groups. Those of the mixed ones are at `stored`. */
TDB_INLINE void expand_words(uint64_t mixed, uint64_t full, const uint8_t *stored, uint16_t *words)
{
#ifdef __AVX512VBMI__
    for (size_t g = 0; g < 64; g += 16, mixed >>= 16, full >>= 16) {
        const int count = __builtin_popcount((uint16_t)mixed);
        const __m256i some = _mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), stored);
        const __m512i all =
            _mm512_mask_expand_epi32(_mm512_maskz_set1_epi32((__mmask16)full, FULL_WORD),
                                     (__mmask16)mixed, _mm512_cvtepu16_epi32(some));
        _mm256_storeu_si256((void *)(words + g), _mm512_cvtepi32_epi16(all));
        stored += 2L * count;
    }
#else
    typedef uint16_t eight __attribute__((vector_size(16), aligned(2), may_alias));
    for (size_t i = 0; i < 8; i++, full >>= 8)
        ((eight *)words)[i] = (eight)(((eight){1, 2, 4, 8, 16, 32, 64, 128} & (uint8_t)full) != 0);
    for (; mixed; mixed &= mixed - 1, stored += 2)
        words[__builtin_ctzll(mixed)] = (uint16_t)tdb_load_le(stored, 2);
#endif
}

/* Returns how many of the `count` lanes are not dominant. */
static size_t unpack_words(size_t count, tdb_bytes *in, uint16_t *words)
{
    const size_t groups = groups_in(count), size = (groups + 7) / 8;
    const uint8_t *mixed = tdb_take_bytes(in, size), *full = tdb_take_bytes(in, size);
    if (!full)
        return 0;
    for (size_t i = 0; i < size; i += 8) { /* the padding allows whole loads */
        const size_t spare = 8 * (i + 8) > groups ? 8 * (i + 8) - groups : 0;
        const uint64_t some = tdb_load_le(mixed + i, 8) << spare >> spare;
        const uint8_t *stored = tdb_take_bytes(in, 2 * (size_t)__builtin_popcountll(some));
        if (!stored)
            return 0;
        expand_words(some, tdb_load_le(full + i, 8), stored, words + 8 * i);
    }
    if (count % TDB_GROUP)
        words[groups - 1] |= (uint16_t)(FULL_WORD << count % TDB_GROUP);
    for (size_t g = groups; g < 8 * size; g++)
        words[g] = FULL_WORD;
    size_t kept = 0;
    for (size_t i = 0; i < 2 * size; i++)
        kept += (size_t)__builtin_popcountll(~tdb_load_le((const uint8_t *)words + 8 * i, 8));
    return kept;
}
#endif

static bool NAME(find_nan)(size_t count, const void *lanes, uint64_t *nan)
{
    const U *x = lanes, infinity = (U)(BITS == 64 ? UINT64_C(0x7ff) << 53 : UINT64_C(0xff) << 24);
    U most = 0;
    for (size_t i = 0; i < count; i++)
        most = (U)(x[i] << 1) > most ? (U)(x[i] << 1) : most;
    if (most <= infinity)
        return false;
    while ((U)(*x << 1) != most)
        x++;
    *nan = *x;
    return true;
}

/* Returns how many lanes are left in `kept`. Lanes past the end count as dominant. */
static size_t NAME(lift)(size_t count, const U *x, U dominant, uint16_t *restrict words,
                         U *restrict kept)
{
    _Alignas(32) uint8_t hits[TDB_SEGMENT + TDB_GROUP];
    for (size_t i = 0; i < count; i++)
        hits[i] = x[i] == dominant;
    if (!memchr(hits, true, count))
        return count;
    memset(hits + count, true, TDB_GROUP);
    size_t total = 0;
    for (size_t g = 0; g < groups_in(count); g++) {
        const size_t first = g * TDB_GROUP;
        const uint64_t gather =
            UINT64_C(0x0102040810204080); /* the low bits of eight bytes, into the top one */
        words[g] = (uint16_t)(tdb_load_le(hits + first, 8) * gather >> 56 |
                              tdb_load_le(hits + first + 8, 8) * gather >> 56 << 8);
        if (words[g] == 0) {
            memcpy(kept + total, x + first, TDB_GROUP * sizeof(U));
            total += TDB_GROUP;
            continue;
        }
        for (size_t i = first; words[g] != FULL_WORD && i < first + TDB_GROUP && i < count;
             total += !hits[i++])
            kept[total] = x[i];
    }
    return total;
}

/* Fill one group from `kept`, which may be read up to a group past what is used. */
TDB_INLINE void NAME(spread_group)(unsigned word, const U *kept, U dominant, U *restrict out)
{
#if VECTOR_BYTES == 64 && BITS == 32
    _mm512_storeu_si512(out, _mm512_mask_expand_epi32(_mm512_set1_epi32((int)dominant),
                                                      (__mmask16)~word, _mm512_loadu_si512(kept)));
#elif VECTOR_BYTES == 64 && BITS == 64
    for (int half = 0; half < 2; half++, word >>= 8, out += 8) {
        _mm512_storeu_si512(out,
                            _mm512_mask_expand_epi64(_mm512_set1_epi64((int64_t)dominant),
                                                     (__mmask8)~word, _mm512_loadu_si512(kept)));
        kept += __builtin_popcount(~word & 0xff);
    }
#elif defined __AVX512VBMI__ && BITS == 16
    const __m512i wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)kept));
    _mm256_storeu_si256((void *)out, _mm512_cvtepi32_epi16(_mm512_mask_expand_epi32(
                                         _mm512_set1_epi32(dominant), (__mmask16)~word, wide)));
#elif defined __AVX2__ && BITS == 32
    const __m256i bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (int half = 0; half < 2; half++, word >>= 8, out += 8) {
        /* One byte for each lane that is kept, then a running sum of those before it. */
        uint64_t flags =
            ((((~word & 0xff) * ones & UINT64_C(0x8040201008040201)) + 0x7f * ones) >> 7) & ones;
        uint64_t sums = flags * (ones << 8);
        __m256i sources = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)sums));
        __m256i lanes =
            _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *)kept), sources);
        __m256i hit = _mm256_cmpeq_epi32(_mm256_set1_epi32((int)word) & bits, bits);
        _mm256_storeu_si256((void *)out,
                            _mm256_blendv_epi8(lanes, _mm256_set1_epi32((int)dominant), hit));
        kept += __builtin_popcount(~word & 0xff);
    }
#else
    if (word == 0) {
        memcpy(out, kept, TDB_GROUP * sizeof(U));
        return;
    }
    for (size_t k = 0; k < TDB_GROUP; k++)
        out[k] = dominant;
    for (unsigned rest = ~word & FULL_WORD; rest; rest &= rest - 1)
        out[__builtin_ctz(rest)] = *kept++;
#endif
}

static void NAME(spread)(size_t count, const uint16_t *words, const U *kept, U dominant, U *out)
{
    U last[TDB_GROUP];
    for (size_t g = 0; g < groups_in(count); g++) {
        NAME(spread_group)
        (words[g], kept, dominant, g < count / TDB_GROUP ? out + g * TDB_GROUP : last);
        kept += TDB_GROUP - __builtin_popcount(words[g]);
    }
    if (count % TDB_GROUP)
        memcpy(out + count / TDB_GROUP * TDB_GROUP, last, count % TDB_GROUP * sizeof(U));
}
