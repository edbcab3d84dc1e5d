/* Template: sums and moments of the real floats T, named after DTYPE. They are written in vectors
 * of doubles, since a compiler left to itself widens floats in two steps. */

#ifndef NAME
#define NAME(fold, part) TDB_PASTE(TDB_PASTE(fold, DTYPE), part)
#define add_vector NAME(add, vector)
#define add_row NAME(add, row)
#define add_band NAME(add, band)
#define add_columns NAME(add, columns)
#define fold_row NAME(fold, row)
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
#define IN_ROOM(lane) -(int64_t)((lane) < room)

typedef double doubles __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
typedef int64_t counts __attribute__((vector_size(8 * WIDTH)));

/* Columns are taken a cache line of floats at a time, and a stretch stays in L1 between passes. */
enum { BAND_COLUMNS = 16, VECTORS = BAND_COLUMNS / WIDTH, STRETCH = 256 };

/* What is added up: the elements or the squares of their distances from `means`. */
typedef struct terms {
    bool skips_nan, squares;
    const double *means;
} terms;

/* Pairwise, by halves, and so the same for any WIDTH. */
TDB_INLINE double total_of(doubles *vectors, size_t count)
{
#pragma GCC unroll 4
    for (size_t half = count / 2; half; half /= 2)
#pragma GCC unroll 8
        for (size_t j = 0; j < half; j++)
            vectors[j] += vectors[j + half];
    double lanes[WIDTH];
    memcpy(lanes, vectors, sizeof lanes);
#pragma GCC unroll 4
    for (size_t half = WIDTH / 2; half; half /= 2)
#pragma GCC unroll 4
        for (size_t j = 0; j < half; j++)
            lanes[j] += lanes[j + half];
    return lanes[0];
}

/* Vector `j` of an array of `width`, which may end inside it or before it. */
TDB_INLINE doubles load_doubles(const double *array, size_t j, size_t width)
{
    if ((j + 1) * WIDTH <= width)
        return ((const doubles *)array)[j];
    doubles some = {0};
    for (size_t k = j * WIDTH; k < width; k++)
        some[k % WIDTH] = array[k];
    return some;
}

TDB_INLINE void store_doubles(double *array, size_t j, size_t width, doubles values)
{
    if ((j + 1) * WIDTH <= width)
        ((doubles *)array)[j] = values;
    else
        for (size_t k = j * WIDTH; k < width; k++)
            array[k] = values[k % WIDTH];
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

static inline void join_all_moments(const tdb_states *states, size_t first, size_t outputs,
                                    const double *means, const double *numbers,
                                    const double *spreads)
{
    double *restrict mean = (double *)states->value + first;
    double *restrict count = states->count + first, *restrict spread = states->spread + first;
    for (size_t k = 0; k < outputs; k++)
        join_moments(mean + k, count + k, spread + k, means[k], numbers[k], spreads[k]);
}
#endif

/* Add the first `room` elements at `x`, or a vector's worth, and count those that are skipped. */
TDB_INLINE void add_vector(const T *x, ptrdiff_t room, bool skips_nan, const doubles *mean,
                           doubles *sum, doubles *skipped)
{
    if (room <= 0)
        return;
    doubles term =
        room >= WIDTH ? (doubles){EACH_LANE(ELEMENT)} : (doubles){EACH_LANE(ELEMENT_OR_ZERO)};
    const counts nan = skips_nan ? IS_NAN(term) : (counts){0};
    if (mean)
        term = (term - *mean) * (term - *mean);
    *sum += (doubles)((counts)term & (counts){EACH_LANE(IN_ROOM)} & ~nan);
    if (skips_nan)
        *skipped += (doubles)((counts)((doubles){0} + 1) & nan);
}

/* *count gets the number of terms. */
TDB_INLINE double add_row(size_t length, const T *x, terms t, double *count)
{
    const doubles mean = (doubles){0} + (t.squares ? *t.means : 0);
    doubles sums[LANES / WIDTH] = {{0}}, skipped[VECTORS] = {{0}};
    size_t first = 0;
    for (; first + LANES <= length; first += LANES) {
#pragma GCC unroll 16
        for (size_t j = 0; j < LANES / WIDTH; j++)
            add_vector(x + first + j * WIDTH, WIDTH, t.skips_nan, t.squares ? &mean : NULL,
                       &sums[j], &skipped[j % VECTORS]);
    }
#pragma GCC unroll 16
    for (size_t j = 0; j < LANES / WIDTH; j++)
        if (first + j * WIDTH < length)
            add_vector(x + first + j * WIDTH, (ptrdiff_t)(length - first - j * WIDTH), t.skips_nan,
                       t.squares ? &mean : NULL, &sums[j], &skipped[0]);
    *count = (double)length - (t.skips_nan ? total_of(skipped, VECTORS) : 0);
    return total_of(sums, LANES / WIDTH);
}

/* Add `width` columns of x[length][stride], from `left` on, to `sums`, and the number of their
 * terms to `numbers`, unless that is NULL. */
TDB_INLINE void add_band(size_t left, size_t width, size_t length, size_t stride, const T *x,
                         terms t, double *sums, double *numbers)
{
    doubles sum[VECTORS], skipped[VECTORS] = {{0}};
    x += left;
#pragma GCC unroll 8
    for (size_t j = 0; j < VECTORS; j++)
        sum[j] = load_doubles(sums + left, j, width);
    for (size_t row = 0; row < length; row++, x += stride) {
#pragma GCC unroll 8
        for (size_t j = 0; j < VECTORS; j++)
            if (j * WIDTH < width)
                add_vector(x + j * WIDTH, (ptrdiff_t)(width - j * WIDTH), t.skips_nan,
                           t.squares ? (const doubles *)(t.means + left) + j : NULL, &sum[j],
                           &skipped[j]);
    }
#pragma GCC unroll 8
    for (size_t j = 0; j < VECTORS; j++) {
        store_doubles(sums + left, j, width, sum[j]);
        if (numbers)
            store_doubles(numbers + left, j, width,
                          load_doubles(numbers + left, j, width) + ((double)length - skipped[j]));
    }
}

/* Moments take two passes over each piece. */
TDB_INLINE void fold_row(tdb_fold fold, const tdb_states *states, size_t k, size_t length,
                         const T *x)
{
    const bool skips_nan = fold == TDB_FOLD_NANSUM || fold == TDB_FOLD_NANMOMENTS;
    double count, sum = add_row(length, x, (terms){skips_nan}, &count);
    if (fold == TDB_FOLD_MOMENTS || fold == TDB_FOLD_NANMOMENTS) {
        const double mean = count > 0 ? sum / count : 0;
        const double spread = add_row(length, x, (terms){skips_nan, true, &mean}, &count);
        join_all_moments(states, k, 1, &mean, &count, &spread);
        return;
    }
    ((double *)states->value)[k] += sum;
    if (skips_nan)
        states->count[k] += count;
}

TDB_INLINE void add_columns(size_t width, size_t length, size_t stride, const T *x, terms t,
                            double *sums, double *numbers)
{
    size_t left = 0;
    for (; left + BAND_COLUMNS <= width; left += BAND_COLUMNS)
        add_band(left, BAND_COLUMNS, length, stride, x, t, sums, numbers);
    if (left < width)
        add_band(left, width % BAND_COLUMNS, length, stride, x, t, sums, numbers);
}

TDB_INLINE void fold_columns(tdb_fold fold, const tdb_states *states, size_t outputs, size_t length,
                             const T *x)
{
    const terms plain = {.skips_nan = fold == TDB_FOLD_NANSUM || fold == TDB_FOLD_NANMOMENTS};
    if (fold != TDB_FOLD_MOMENTS && fold != TDB_FOLD_NANMOMENTS) {
        add_columns(outputs, length, outputs, x, plain, states->value,
                    plain.skips_nan ? states->count : NULL);
        return;
    }
    if (length == 1) { /* as groups often give it; the bits are those of the loop below */
        double *restrict mean = states->value, *restrict count = states->count,
                         *restrict spread = states->spread;
        for (size_t k = 0; k < outputs; k++) {
            const bool skipped = plain.skips_nan && IS_NAN(x[k]);
            const double cell = skipped ? 0 : x[k];
            join_moments(mean + k, count + k, spread + k, cell, skipped ? 0 : 1, cell - cell);
        }
        return;
    }
    for (size_t left = 0; left < outputs; left += STRETCH) {
        const size_t width = outputs - left < STRETCH ? outputs - left : STRETCH;
        double mean[STRETCH + WIDTH], count[STRETCH], spread[STRETCH];
        for (size_t k = 0; k < width; k++)
            mean[k] = count[k] = spread[k] = 0;
        memset(mean + width, 0, sizeof(doubles));
        add_columns(width, length, outputs, x + left, plain, mean, count);
        for (size_t k = 0; k < width; k++)
            mean[k] /= count[k] > 0 ? count[k] : 1;
        add_columns(width, length, outputs, x + left, (terms){plain.skips_nan, true, mean}, spread,
                    NULL);
        join_all_moments(states, left, width, mean, count, spread);
    }
}

#define DEFINE_LOOPS(name, which)                                                            \
    static void NAME(name, rows)(const tdb_states *states, size_t outputs, size_t length,    \
                                 const void *x)                                              \
    {                                                                                        \
        for (size_t k = 0; k < outputs; k++)                                                 \
            fold_row(which, states, k, length, (const T *)x + k * length);                   \
    }                                                                                        \
    static void NAME(name, columns)(const tdb_states *states, size_t outputs, size_t length, \
                                    const void *x)                                           \
    {                                                                                        \
        fold_columns(which, states, outputs, length, x);                                     \
    }

DEFINE_LOOPS(sum, TDB_FOLD_SUM)
DEFINE_LOOPS(nansum, TDB_FOLD_NANSUM)
DEFINE_LOOPS(moments, TDB_FOLD_MOMENTS)
DEFINE_LOOPS(nanmoments, TDB_FOLD_NANMOMENTS)

#undef DEFINE_LOOPS
#undef DTYPE
#undef T
