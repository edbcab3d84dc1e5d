/* The inner loop of sparse times dense. */
#include <complex.h>

#include "ops/product/sparse.h"

/* How many entries ahead the dense operand is fetched. */
enum { AHEAD_IN_MATRIX = 8, AHEAD_IN_VECTOR = 48 };

#define DEFINE(name, T, Sum)                                                                \
    static void name##_of_vector(const tdb_row_sums *to, size_t count, const int64_t *rows, \
                                 const int64_t *columns, const T *values)                   \
    {                                                                                       \
        const T *vector = (const T *)to->matrix;                                            \
        int64_t row = rows[0];                                                              \
        Sum total = 0;                                                                      \
        for (size_t i = 0; i < count; i++) {                                                \
            if (i + AHEAD_IN_VECTOR < count)                                                \
                __builtin_prefetch(vector + columns[i + AHEAD_IN_VECTOR]);                  \
            if (rows[i] != row) {                                                           \
                ((Sum *)to->sums)[row - to->first_row] += total;                            \
                row = rows[i];                                                              \
                total = 0;                                                                  \
            }                                                                               \
            if (values[i] != 0)                                                             \
                total += (Sum)values[i] * (Sum)vector[columns[i]];                          \
        }                                                                                   \
        ((Sum *)to->sums)[row - to->first_row] += total;                                    \
    }                                                                                       \
    static void name(const tdb_row_sums *to, size_t count, const int64_t *rows,             \
                     const int64_t *columns, const void *entries)                           \
    {                                                                                       \
        const T *values = entries;                                                          \
        const tdb_row_sums t = *to;                                                         \
        if (t.width == 1 && t.stride == sizeof(T)) {                                        \
            name##_of_vector(&t, count, rows, columns, values);                             \
            return;                                                                         \
        }                                                                                   \
        for (size_t i = 0; i < count; i++) {                                                \
            Sum *restrict sums = (Sum *)t.sums + (size_t)(rows[i] - t.first_row) * t.width; \
            const T *factors = (const T *)(t.matrix + columns[i] * t.stride);               \
            const Sum value = values[i];                                                    \
            if (i + AHEAD_IN_MATRIX < count)                                                \
                __builtin_prefetch(t.matrix + columns[i + AHEAD_IN_MATRIX] * t.stride);     \
            for (size_t k = 0; value != 0 && k < t.width; k++)                              \
                sums[k] += value * (Sum)factors[k];                                         \
        }                                                                                   \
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
