/* The inner loop of sparse times dense. */
#include <complex.h>

#include "ops/sparse_product.h"

enum { AHEAD = 8 };

#define DEFINE(name, T, Sum)                                                                       \
    static void name(const tdb_row_sums *to, size_t count, const int64_t *rows,                    \
                     const int64_t *columns, const void *entries)                                  \
    {                                                                                              \
        const T *values = entries;                                                                 \
        const tdb_row_sums t = *to;                                                                \
        for (size_t i = 0; t.width == 1 && i < count;) {                                           \
            const int64_t row = rows[i];                                                           \
            Sum total = 0;                                                                         \
            for (; i < count && rows[i] == row; i++) {                                             \
                __builtin_prefetch(t.matrix +                                                      \
                                   columns[i + 4 * AHEAD < count ? i + 4 * AHEAD : i] * t.stride); \
                if (values[i] != 0)                                                                \
                    total +=                                                                       \
                        (Sum)values[i] * (Sum) * (const T *)(t.matrix + columns[i] * t.stride);    \
            }                                                                                      \
            ((Sum *)t.sums)[row - t.first_row] += total;                                           \
        }                                                                                          \
        for (size_t i = 0; t.width > 1 && i < count; i++) {                                        \
            Sum *restrict sums = (Sum *)t.sums + (size_t)(rows[i] - t.first_row) * t.width;        \
            const T *factors = (const T *)(t.matrix + columns[i] * t.stride);                      \
            const Sum value = values[i];                                                           \
            __builtin_prefetch(t.matrix + columns[i + AHEAD < count ? i + AHEAD : i] * t.stride);  \
            for (size_t k = 0; value != 0 && k < t.width; k++)                                     \
                sums[k] += value * (Sum)factors[k];                                                \
        }                                                                                          \
    }

DEFINE(add_integers, uint64_t, uint64_t)
DEFINE(add_floats, float, double)
DEFINE(add_doubles, double, double)
DEFINE(add_complexes, double complex, double complex)

tdb_row_sums_table TDB_ISA_NAME(tdb_row_sums_kernels) = {[TDB_INT64] = add_integers,
                                                         [TDB_UINT64] = add_integers,
                                                         [TDB_FLOAT32] = add_floats,
                                                         [TDB_FLOAT64] = add_doubles,
                                                         [TDB_COMPLEX128] = add_complexes};
