/* Moments of scattered cells, by Welford's step. Where the states are records, a vector's worth of
 * cells with different outputs take their steps at once, and get the bits that they would alone. */
#pragma once

static inline void add_to_moments(double *mean, double *count, double *spread, double x)
{
    const double total = *count + 1, step = x - *mean, moved = *mean + step / total;
    *spread += step * (x - moved);
    *mean = moved;
    *count = total;
}

#ifdef __AVX2__
typedef double record __attribute__((vector_size(sizeof(tdb_moments)), may_alias));

/* Lanes of two vectors: the low or high one of each pair; every other pair; and its inverse. */
#ifdef __AVX512F__
#define LOWS 0, 8, 2, 10, 4, 12, 6, 14
#define HIGHS 1, 9, 3, 11, 5, 13, 7, 15
#define EVEN_PAIRS 0, 1, 4, 5, 8, 9, 12, 13
#define ODD_PAIRS 2, 3, 6, 7, 10, 11, 14, 15
#define FIRST_PAIRS 0, 1, 8, 9, 2, 3, 10, 11
#define LAST_PAIRS 4, 5, 12, 13, 6, 7, 14, 15

/* The records of a slot and of the next but one. */
TDB_INLINE doubles load_records(const record *records, const int64_t *slot)
{
    return _mm512_insertf64x4(_mm512_castpd256_pd512(records[slot[0]]), records[slot[2]], 1);
}

TDB_INLINE void store_records(record *records, const int64_t *slot, doubles two)
{
    records[slot[0]] = _mm512_castpd512_pd256(two);
    records[slot[2]] = _mm512_extractf64x4_pd(two, 1);
}

TDB_INLINE bool any_repeats(const int64_t *slots)
{
    const __m512i own = _mm512_loadu_si512(slots);
    __mmask8 differ = _mm512_cmpneq_epi64_mask(own, _mm512_alignr_epi64(own, own, 1));
    differ = _mm512_mask_cmpneq_epi64_mask(differ, own, _mm512_alignr_epi64(own, own, 2));
    differ = _mm512_mask_cmpneq_epi64_mask(differ, own, _mm512_alignr_epi64(own, own, 3));
    return _mm512_mask_cmpneq_epi64_mask(differ, own, _mm512_alignr_epi64(own, own, 4)) != 0xff;
}
#else
#define LOWS 0, 4, 2, 6
#define HIGHS 1, 5, 3, 7
#define EVEN_PAIRS 0, 1, 4, 5
#define ODD_PAIRS 2, 3, 6, 7
#define FIRST_PAIRS EVEN_PAIRS
#define LAST_PAIRS ODD_PAIRS

TDB_INLINE doubles load_records(const record *records, const int64_t *slot)
{
    return records[*slot];
}

TDB_INLINE void store_records(record *records, const int64_t *slot, doubles one)
{
    records[*slot] = one;
}

TDB_INLINE bool any_repeats(const int64_t *slots)
{
    counts own;
    memcpy(&own, slots, sizeof own);
    return any_of((own == __builtin_shufflevector(own, own, 1, 2, 3, 0)) |
                  (own == __builtin_shufflevector(own, own, 2, 3, 0, 1)));
}
#endif

#define MIX(a, b, lanes) __builtin_shufflevector(a, b, lanes)

/* Records are transposed into a vector for each field, and back. It declines repeats and NaN. */
TDB_INLINE bool add_at_once(tdb_moments *moments, const int64_t *slots, doubles x, bool skips_nan)
{
    if (__builtin_expect(any_repeats(slots) || (skips_nan && any_of(IS_NAN(x))), 0))
        return false;
    record *records = (record *)moments;
    const int64_t *later = slots + WIDTH / 2;
    const doubles a = load_records(records, slots), b = load_records(records, slots + 1),
                  c = load_records(records, later), d = load_records(records, later + 1);
    const doubles mean = MIX(MIX(a, b, LOWS), MIX(c, d, LOWS), EVEN_PAIRS),
                  total = MIX(MIX(a, b, HIGHS), MIX(c, d, HIGHS), EVEN_PAIRS) + 1;
    const doubles step = x - mean, moved = mean + step / total;
    const doubles spread = MIX(MIX(a, b, LOWS), MIX(c, d, LOWS), ODD_PAIRS) + step * (x - moved);
    const doubles first = MIX(moved, spread, FIRST_PAIRS), last = MIX(moved, spread, LAST_PAIRS),
                  first_total = MIX(total, total, FIRST_PAIRS),
                  last_total = MIX(total, total, LAST_PAIRS);
    store_records(records, slots, MIX(first, first_total, LOWS));
    store_records(records, slots + 1, MIX(first, first_total, HIGHS));
    store_records(records, later, MIX(last, last_total, LOWS));
    store_records(records, later + 1, MIX(last, last_total, HIGHS));
    return true;
}
#else
TDB_INLINE bool add_at_once(tdb_moments *moments, const int64_t *slots, doubles x, bool skips_nan)
{
    (void)moments, (void)slots, (void)x, (void)skips_nan;
    return false;
}
#endif

#define DEFINE_MOMENTS(name, dtype, T, skips_nan)                                                 \
    static void name##_scatter(const tdb_states *states, size_t count, const int64_t *slots,      \
                               const void *elements, const int64_t *indices)                      \
    {                                                                                             \
        (void)indices;                                                                            \
        const T *x = elements;                                                                    \
        double *restrict mean = states->value, *restrict number = states->count,                  \
                         *restrict spread = states->spread;                                       \
        for (size_t i = 0; i < count; i++)                                                        \
            if (!((skips_nan) && IS_NAN(x[i])))                                                   \
                add_to_moments(mean + slots[i], number + slots[i], spread + slots[i], x[i]);      \
    }                                                                                             \
    TDB_INLINE void name##_in_turn(tdb_moments *moments, size_t count, const int64_t *slots,      \
                                   const T *x)                                                    \
    {                                                                                             \
        for (size_t i = 0; i < count; i++) {                                                      \
            tdb_moments *own = moments + slots[i];                                                \
            if (!((skips_nan) && IS_NAN(x[i])))                                                   \
                add_to_moments(&own->mean, &own->count, &own->spread, x[i]);                      \
        }                                                                                         \
    }                                                                                             \
    static void name##_records(tdb_moments *moments, size_t count, const int64_t *restrict slots, \
                               const void *elements)                                              \
    {                                                                                             \
        const T *x = elements;                                                                    \
        for (; count >= WIDTH; count -= WIDTH, slots += WIDTH, x += WIDTH)                        \
            if (!add_at_once(moments, slots, widen_##dtype##_vector(x, WIDTH), skips_nan))        \
                name##_in_turn(moments, WIDTH, slots, x);                                         \
        name##_in_turn(moments, count, slots, x);                                                 \
    }
