/* Template: sums and moments of the real floats T, named after DTYPE. They are written in vectors
 * of doubles, since a compiler left to itself widens floats in two steps. */

#ifndef NAME
#include <float.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define NAME(fold, part) TDB_PASTE(TDB_PASTE(fold, DTYPE), part)
#define add_vector NAME(add, vector)
#define add_row NAME(add, row)
#define add_band NAME(add, band)
#define add_band_moments NAME(add, band_moments)
#define widen NAME(widen, vector)
#define fold_band NAME(fold, band)
#define fold_row NAME(fold, row)
#define add_rows NAME(add, rows)
#define fold_rows NAME(fold, rows)
#define fold_columns NAME(fold, columns)

#ifdef __AVX512F__
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
enum { WIDTH = 8 };
#elif defined __AVX2__
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
enum { WIDTH = 4 };
#else
#define EACH_LANE(f) f(0), f(1)
enum { WIDTH = 2 };
#endif
#define ELEMENT(lane) x[lane]
#define ELEMENT_OR_ZERO(lane) (lane) < room ? x[lane] : 0
#define ZIP_LOW(lane) ((lane) / 2 + (lane) % 2 * WIDTH)
#define ZIP_HIGH(lane) (ZIP_LOW(lane) + WIDTH / 2)
#define IN_ROOM(lane) -(int64_t)((lane) < room)

typedef double doubles __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
typedef int64_t counts __attribute__((vector_size(8 * WIDTH)));

/* Columns are taken a cache line of floats at a time, and in enough vectors to hide latency. */
enum { BAND_COLUMNS = WIDTH < 8 ? 16 : 32, VECTORS = BAND_COLUMNS / WIDTH };

#define FOR_VECTORS(j, width) \
    _Pragma("GCC unroll 8") for (size_t j = 0; j < VECTORS; j++) if (j * WIDTH < (width))

TDB_INLINE bool skips_nan_in(tdb_fold fold)
{
    return fold == TDB_FOLD_NANSUM || fold == TDB_FOLD_NANMOMENTS;
}

TDB_INLINE bool has_moments(tdb_fold fold)
{
    return fold == TDB_FOLD_MOMENTS || fold == TDB_FOLD_NANMOMENTS;
}

TDB_INLINE doubles choose(counts condition, doubles yes, doubles no)
{
    return (doubles)(((counts)yes & condition) | ((counts)no & ~condition));
}

TDB_INLINE bool any_of(counts condition)
{
#ifdef __AVX512F__
    return _mm512_movepi64_mask((__m512i)condition);
#elif defined __AVX2__
    return _mm256_movemask_pd((__m256d)condition);
#else
    return condition[0] | condition[1];
#endif
}

#ifdef __AVX512F__
TDB_INLINE __mmask8 first_lanes(ptrdiff_t room)
{
    return room >= WIDTH ? 0xff : (__mmask8)((1U << room) - 1);
}
#endif

/* Add each of the first `room` terms, unless its cell is a NaN that is skipped. */
TDB_INLINE void add_terms(doubles *sum, doubles terms, doubles cells, ptrdiff_t room,
                          bool skips_nan)
{
#ifdef __AVX512F__
    const __mmask8 in_room = first_lanes(room);
    const __mmask8 taken =
        skips_nan ? _mm512_mask_cmp_pd_mask(in_room, cells, cells, _CMP_ORD_Q) : in_room;
    *sum = _mm512_mask_add_pd(*sum, taken, *sum, terms);
#else
    const counts nan = skips_nan ? IS_NAN(cells) : (counts){0};
    *sum += (doubles)((counts)terms & (counts){EACH_LANE(IN_ROOM)} & ~nan);
#endif
}

/* Count those of the first `room` cells that are not NaN. Integers leave the units that add floats
 * to the sums. */
TDB_INLINE void count_cells(counts *taken, doubles cells, ptrdiff_t room)
{
#ifdef __AVX512F__
    const __mmask8 present = _mm512_mask_cmp_pd_mask(first_lanes(room), cells, cells, _CMP_ORD_Q);
    *taken = (counts)_mm512_mask_add_epi64((__m512i)*taken, present, (__m512i)*taken,
                                           _mm512_set1_epi64(1));
#else
    *taken -= (counts){EACH_LANE(IN_ROOM)} & ~IS_NAN(cells);
#endif
}

/* AVX2 cannot convert them, but the last bits of 2^52 count units. */
TDB_INLINE doubles as_doubles(counts taken)
{
    const doubles base = (doubles){0} + 0x1p52;
    return (doubles)(taken | (counts)base) - base;
}

/* Totals are pairwise, by halves, and so the same for any WIDTH: going down from the last, each
 * term joins the one whose place lacks its highest bit. One flat loop lets them stay in registers.
 */
TDB_INLINE unsigned partner_of(unsigned place)
{
    return place ^ 1U << (31 - __builtin_clz(place));
}

TDB_INLINE doubles join_vectors(doubles vectors[LANES / WIDTH])
{
#pragma GCC unroll 16
    for (unsigned j = LANES / WIDTH - 1; j; j--)
        vectors[partner_of(j)] += vectors[j];
    return vectors[0];
}

TDB_INLINE double total_of(doubles vector)
{
    double lanes[WIDTH];
    memcpy(lanes, &vector, sizeof lanes);
#pragma GCC unroll 4
    for (size_t half = WIDTH / 2; half; half /= 2)
#pragma GCC unroll 4
        for (size_t j = 0; j < half; j++)
            lanes[j] += lanes[j + half];
    return lanes[0];
}

/* The total_of() each, which it overwrites. */
TDB_INLINE doubles totals_of(doubles vectors[WIDTH])
{
#pragma GCC unroll 8
    for (unsigned j = WIDTH - 1; j; j--) {
        const doubles a = vectors[partner_of(j)], b = vectors[j];
        vectors[partner_of(j)] = __builtin_shufflevector(a, b, EACH_LANE(ZIP_LOW)) +
                                 __builtin_shufflevector(a, b, EACH_LANE(ZIP_HIGH));
    }
    return vectors[0];
}

/* Vector `j` of an array of `width`, which may end inside it. */
TDB_INLINE doubles load_doubles(const double *array, size_t j, size_t width)
{
    if ((j + 1) * WIDTH <= width)
        return ((const doubles *)array)[j];
#ifdef __AVX512F__
    return _mm512_maskz_loadu_pd(first_lanes((ptrdiff_t)(width - j * WIDTH)), array + j * WIDTH);
#else
    doubles some = {0};
    for (size_t k = j * WIDTH; k < width; k++)
        some[k % WIDTH] = array[k];
    return some;
#endif
}

TDB_INLINE void store_doubles(double *array, size_t j, size_t width, doubles values)
{
    if ((j + 1) * WIDTH <= width)
        ((doubles *)array)[j] = values;
    else
#ifdef __AVX512F__
        _mm512_mask_storeu_pd(array + j * WIDTH, first_lanes((ptrdiff_t)(width - j * WIDTH)),
                              values);
#else
        for (size_t k = j * WIDTH; k < width; k++)
            array[k] = values[k % WIDTH];
#endif
}

/* Chan's formula. */
static inline void join_moments(double *mean, double *count, double *spread, double other_mean,
                                double other_count, double other_spread)
{
    double total = *count + other_count, step = other_mean - *mean;
    double weight = other_count / (total > 0 ? total : 1);
    *spread += other_spread + step * (*count * weight) * step;
    *mean += step * weight;
    *count = total;
}
#endif

/* The first `room` elements at `x`, or a vector's worth. */
TDB_INLINE doubles widen(const T *x, ptrdiff_t room)
{
    if (room >= WIDTH)
        return (doubles){EACH_LANE(ELEMENT)};
#ifdef __AVX512F__
    return _Generic(*x, double
                    : _mm512_maskz_loadu_pd(first_lanes(room), (const void *)x), float
                    : _mm512_cvtps_pd(_mm256_maskz_loadu_ps(first_lanes(room), (const void *)x)));
#else
    return (doubles){EACH_LANE(ELEMENT_OR_ZERO)};
#endif
}

/* Add those, or the squares of their distances from `mean`, and count them if NaN is skipped. */
TDB_INLINE void add_vector(const T *x, ptrdiff_t room, bool skips_nan, const doubles *mean,
                           doubles *sum, counts *taken)
{
    if (room <= 0)
        return;
    const doubles cells = widen(x, room);
    doubles terms = cells;
    if (mean)
        terms = (cells - *mean) * (cells - *mean);
    add_terms(sum, terms, cells, room, skips_nan);
    if (skips_nan)
        count_cells(taken, cells, room);
}

/* The lanes of the result add up to the sum, and if NaN is skipped, those of *present to the number
 * of terms. */
TDB_INLINE doubles add_row(size_t length, const T *x, bool skips_nan, const doubles *mean,
                           doubles *present)
{
    doubles sums[LANES / WIDTH] = {{0}};
    counts taken[2] = {{0}};
    size_t first = 0;
    for (; first + LANES <= length; first += LANES) {
#pragma GCC unroll 16
        for (size_t j = 0; j < LANES / WIDTH; j++)
            add_vector(x + first + j * WIDTH, WIDTH, skips_nan, mean, &sums[j], &taken[j % 2]);
    }
#pragma GCC unroll 16
    for (size_t j = 0; j < LANES / WIDTH; j++)
        if (first + j * WIDTH < length)
            add_vector(x + first + j * WIDTH, (ptrdiff_t)(length - first - j * WIDTH), skips_nan,
                       mean, &sums[j], &taken[0]);
    *present = as_doubles(taken[0] + taken[1]);
    return join_vectors(sums);
}

/* If `is_hopeful`, it takes the row to have no NaN to skip, and returns false if the sum shows one.
 * Moments of a row take two passes over it. */
TDB_INLINE bool fold_row(tdb_fold fold, bool is_hopeful, const tdb_states *states, size_t k,
                         size_t length, const T *x)
{
    const bool skips_nan = skips_nan_in(fold) && !is_hopeful;
    doubles present;
    const double sum = total_of(add_row(length, x, skips_nan, NULL, &present));
    const double count = skips_nan ? total_of(present) : (double)length;
    if (is_hopeful && IS_NAN(sum))
        return false;
    if (has_moments(fold)) {
        const doubles mean = (doubles){0} + (count > 0 ? sum / count : 0);
        const double spread = total_of(add_row(length, x, skips_nan, &mean, &present));
        join_moments((double *)states->value + k, states->count + k, states->spread + k, mean[0],
                     count, spread);
        return true;
    }
    ((double *)states->value)[k] += sum;
    if (fold == TDB_FOLD_NANSUM)
        states->count[k] += count;
    return true;
}

/* The same for the sums of WIDTH rows, whose lanes add up far quicker together. */
TDB_INLINE bool add_rows(tdb_fold fold, bool is_hopeful, const tdb_states *states, size_t k,
                         size_t length, const T *x)
{
    const bool skips_nan = skips_nan_in(fold) && !is_hopeful;
    doubles sums[WIDTH], present[WIDTH];
#pragma GCC unroll 1
    for (size_t row = 0; row < WIDTH; row++)
        sums[row] = add_row(length, x + row * length, skips_nan, NULL, &present[row]);
    const doubles totals = totals_of(sums);
    if (is_hopeful && any_of(IS_NAN(totals)))
        return false;
    *(doubles *)((double *)states->value + k) += totals;
    if (skips_nan)
        *(doubles *)(states->count + k) += totals_of(present);
    else if (fold == TDB_FOLD_NANSUM)
        *(doubles *)(states->count + k) += (double)length;
    return true;
}

/* Looking for NaN doubles the work, so among many rows it waits until one has some. */
TDB_INLINE void fold_rows(tdb_fold fold, tdb_states states, size_t outputs, size_t length,
                          const T *x)
{
    enum { MANY_ROWS = 16 };
    const size_t step = has_moments(fold) ? 1 : WIDTH;
    size_t k = 0;
    if (skips_nan_in(fold) && outputs >= MANY_ROWS)
        while (k + step <= outputs &&
               (has_moments(fold) ? fold_row(fold, true, &states, k, length, x + k * length)
                                  : add_rows(fold, true, &states, k, length, x + k * length)))
            k += step;
    for (; !has_moments(fold) && k + WIDTH <= outputs; k += WIDTH)
        add_rows(fold, false, &states, k, length, x + k * length);
    for (; k < outputs; k++)
        fold_row(fold, false, &states, k, length, x + k * length);
}

/* A band is `width` columns of x[length][stride], whose states start at `left`. */
TDB_INLINE void add_band(bool skips_nan, const tdb_states *states, size_t left, size_t width,
                         size_t length, size_t stride, const T *x)
{
    double *const sums = (double *)states->value + left;
    doubles sum[VECTORS];
    counts taken[VECTORS] = {{0}};
    FOR_VECTORS (j, width)
        sum[j] = load_doubles(sums, j, width);
    for (size_t row = 0; row < length; row++, x += stride)
        FOR_VECTORS (j, width)
            add_vector(x + j * WIDTH, (ptrdiff_t)(width - j * WIDTH), skips_nan, NULL, &sum[j],
                       &taken[j]);
    FOR_VECTORS (j, width) {
        store_doubles(sums, j, width, sum[j]);
        if (skips_nan)
            store_doubles(states->count + left, j, width,
                          load_doubles(states->count + left, j, width) + as_doubles(taken[j]));
    }
}

/* One pass, over the distances d from the mean so far: the spread grows by sum(d^2) - sum(d)^2 / n,
 * where n is the new count. A column that has no mean yet measures from one of its cells, so the
 * difference never loses more than log2(length) bits. */
TDB_INLINE void add_band_moments(bool skips_nan, const tdb_states *states, size_t left,
                                 size_t width, size_t length, size_t stride, const T *x)
{
    double *const means = (double *)states->value + left, *const numbers = states->count + left,
                  *const spreads = states->spread + left;
    doubles mean[VECTORS], number[VECTORS], sum[VECTORS] = {{0}}, squares[VECTORS] = {{0}};
    counts taken[VECTORS] = {{0}};
    FOR_VECTORS (j, width) {
        number[j] = load_doubles(numbers, j, width);
        const counts is_new = number[j] == 0;
        mean[j] = load_doubles(means, j, width);
        for (size_t row = any_of(is_new) ? length : 0; row--;) {
            const doubles cell =
                widen(x + row * stride + j * WIDTH, (ptrdiff_t)(width - j * WIDTH));
            mean[j] = choose(is_new & ~IS_NAN(cell), cell, mean[j]);
        }
    }
    for (size_t row = 0; row < length; row++, x += stride)
        FOR_VECTORS (j, width) {
            const doubles cell = widen(x + j * WIDTH, (ptrdiff_t)(width - j * WIDTH));
            const doubles distance = cell - mean[j];
            add_terms(&sum[j], distance, cell, WIDTH, skips_nan);
            add_terms(&squares[j], distance * distance, cell, WIDTH, skips_nan);
            if (skips_nan)
                count_cells(&taken[j], cell, WIDTH);
            else
                taken[j] += 1;
        }
    FOR_VECTORS (j, width) {
        number[j] += as_doubles(taken[j]);
        const doubles step = sum[j] / choose(number[j] > 0, number[j], (doubles){0} + 1);
        /* Squares that overflow leave infinity, and an infinite cell NaN. */
        const doubles excess = choose(sum[j] * step > DBL_MAX, sum[j] * 0, sum[j] * step);
        store_doubles(means, j, width, mean[j] + step);
        store_doubles(numbers, j, width, number[j]);
        store_doubles(spreads, j, width, load_doubles(spreads, j, width) + (squares[j] - excess));
    }
}

TDB_INLINE void fold_band(tdb_fold fold, const tdb_states *states, size_t left, size_t width,
                          size_t length, size_t stride, const T *x)
{
    const bool skips_nan = skips_nan_in(fold);
    if (has_moments(fold))
        add_band_moments(skips_nan, states, left, width, length, stride, x);
    else
        add_band(skips_nan, states, left, width, length, stride, x);
}

TDB_INLINE void fold_columns(tdb_fold fold, tdb_states states, size_t outputs, size_t length,
                             const T *x)
{
    size_t left = 0;
    for (; left + BAND_COLUMNS <= outputs; left += BAND_COLUMNS)
        fold_band(fold, &states, left, BAND_COLUMNS, length, outputs, x + left);
    if (left < outputs)
        fold_band(fold, &states, left, outputs % BAND_COLUMNS, length, outputs, x + left);
}

#define DEFINE_LOOPS(name, which)                                                            \
    static void NAME(name, rows)(const tdb_states *states, size_t outputs, size_t length,    \
                                 const void *x)                                              \
    {                                                                                        \
        fold_rows(which, *states, outputs, length, x);                                       \
    }                                                                                        \
    static void NAME(name, columns)(const tdb_states *states, size_t outputs, size_t length, \
                                    const void *x)                                           \
    {                                                                                        \
        fold_columns(which, *states, outputs, length, x);                                    \
    }                                                                                        \
    TDB_INLINE void NAME(name, band)(const tdb_states *states, size_t left, size_t width,    \
                                     size_t length, size_t stride, const T *x)               \
    {                                                                                        \
        fold_band(which, states, left, width, length, stride, x);                            \
    }                                                                                        \
    DEFINE_SLABS(NAME(name, slabs), T, NAME(name, band))

DEFINE_LOOPS(sum, TDB_FOLD_SUM)
DEFINE_LOOPS(nansum, TDB_FOLD_NANSUM)
DEFINE_LOOPS(moments, TDB_FOLD_MOMENTS)
DEFINE_LOOPS(nanmoments, TDB_FOLD_NANMOMENTS)

#undef DEFINE_LOOPS
#undef DTYPE
#undef T
