/* The inner loop of a sparse matrix's transpose times a dense one. */
#include <complex.h>

#include "ops/product/sparse.h"

enum { AHEAD = 12, LINE = 64 };

/* Entries of one row of the sparse matrix share their factors. So a strip of those stays in
 * registers, and goes to the sums of all these entries. */
#define DEFINE(name, T, Sum)                                                                       \
    TDB_INLINE void name##_strip(size_t strip, Sum *sums, size_t width, const T *dense,            \
                                 size_t count, size_t known, const int64_t *rows, const T *values) \
    {                                                                                              \
        Sum factors[4 * LINE / sizeof(Sum)];                                                       \
        for (size_t k = 0; k < strip; k++)                                                         \
            factors[k] = dense[k];                                                                 \
        for (size_t i = 0; i < count; i++) {                                                       \
            Sum *restrict to = sums + (size_t)rows[i] * width;                                     \
            const Sum value = values[i],                                                           \
                      *later = sums + (size_t)rows[i + AHEAD < known ? i + AHEAD : i] * width;     \
            for (size_t k = 0; k < strip; k += LINE / sizeof(Sum))                                 \
                __builtin_prefetch(later + k, 1);                                                  \
            for (size_t k = 0; value != 0 && k < strip; k++)                                       \
                to[k] += value * factors[k];                                                       \
        }                                                                                          \
    }                                                                                              \
    static void name(const tdb_row_sums *to, size_t count, const int64_t *rows,                    \
                     const int64_t *columns, const void *entries)                                  \
    {                                                                                              \
        enum { PER_LINE = LINE / sizeof(Sum) };                                                    \
        const T *values = entries;                                                                 \
        const tdb_row_sums t = *to;                                                                \
        for (size_t first = 0, end = 0; first < count; first = end) {                              \
            while (end < count && columns[end] == columns[first])                                  \
                end++;                                                                             \
            const T *dense = (const T *)(t.matrix + columns[first] * t.stride);                    \
            for (size_t k = 0, strip; k < t.width; k += strip) {                                   \
                Sum *sums = (Sum *)t.sums + k;                                                     \
                strip = t.width - k;                                                               \
                if (strip >= 4 * PER_LINE)                                                         \
                    STRIP(name, strip = 4 * PER_LINE);                                             \
                else if (strip >= 2 * PER_LINE)                                                    \
                    STRIP(name, strip = 2 * PER_LINE);                                             \
                else if (strip >= PER_LINE)                                                        \
                    STRIP(name, strip = PER_LINE);                                                 \
                else if (strip == 1)                                                               \
                    STRIP(name, 1);                                                                \
                else                                                                               \
                    STRIP(name, strip);                                                            \
            }                                                                                      \
        }                                                                                          \
    }

#define STRIP(name, length)                                                                  \
    name##_strip(length, sums, t.width, dense + k, end - first, count - first, rows + first, \
                 values + first)

DEFINE(add_integers, uint64_t, uint64_t)
DEFINE(add_floats, float, float)
DEFINE(add_widened, float, double)
DEFINE(add_doubles, double, double)
DEFINE(add_complexes, double complex, double complex)

const tdb_scatter_kernels TDB_ISA_NAME(tdb_scatter_sums_kernels) = {
    {[TDB_INT64] = add_integers,
     [TDB_UINT64] = add_integers,
     [TDB_FLOAT32] = add_widened,
     [TDB_FLOAT64] = add_doubles,
     [TDB_COMPLEX128] = add_complexes},
    add_floats};
