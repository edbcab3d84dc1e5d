#include "exec/reduce/products.h"

/* A state is loaded and stored once for so many rows. */
enum { ROWS = 4 };

#define DEFINE(name, T)                                                                           \
    TDB_INLINE void name##_rows(size_t rows, bool skips_nan, size_t outputs, const T *restrict x, \
                                const T *restrict y, double *restrict sums,                       \
                                double *restrict counts)                                          \
    {                                                                                             \
        for (size_t k = 0; k < outputs; k++) {                                                    \
            double sum = sums[k];                                                                 \
            T taken = 0;                                                                          \
            for (size_t row = 0; row < rows; row++) {                                             \
                const T product = x[row * outputs + k] * y[row * outputs + k];                    \
                const bool skips = skips_nan && product != product;                               \
                sum += skips ? 0 : product;                                                       \
                taken += skips ? 0 : 1;                                                           \
            }                                                                                     \
            sums[k] = sum;                                                                        \
            if (skips_nan)                                                                        \
                counts[k] += taken;                                                               \
        }                                                                                         \
    }                                                                                             \
    TDB_INLINE void name##_all(bool skips_nan, const tdb_states *states, size_t outputs,          \
                               size_t length, const T *x, const T *y)                             \
    {                                                                                             \
        for (; length >= ROWS; length -= ROWS, x += ROWS * outputs, y += ROWS * outputs)          \
            name##_rows(ROWS, skips_nan, outputs, x, y, states->value, states->count);            \
        for (; length; length--, x += outputs, y += outputs)                                      \
            name##_rows(1, skips_nan, outputs, x, y, states->value, states->count);               \
    }                                                                                             \
    static void name(const tdb_states *states, size_t outputs, size_t length, const void *x,      \
                     const void *y)                                                               \
    {                                                                                             \
        if (states->count)                                                                        \
            name##_all(true, states, outputs, length, x, y);                                      \
        else if (x == y)                                                                          \
            name##_all(false, states, outputs, length, x, x);                                     \
        else                                                                                      \
            name##_all(false, states, outputs, length, x, y);                                     \
    }

DEFINE(add_floats, float)
DEFINE(add_doubles, double)

tdb_products_table TDB_ISA_NAME(tdb_products_kernels) = {
    [TDB_FLOAT32] = add_floats, [TDB_FLOAT64] = add_doubles};
