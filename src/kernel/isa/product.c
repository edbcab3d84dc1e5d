/* Matrix products that BLAS lacks, or that are too small to be worth calling it for. */
#include <string.h>

#include "kernel/isa/scalar.h"
#include "kernel/isa/tables.h"

/* Four rows of this many columns of the result stay in L1 while the depth goes by. */
enum { BAND = 512, ROWS = 4 };

#define TIMES(a, b) ((a) * (b))

#define DEFINE_PRODUCT(name, T, times)                                                       \
    static void name##_by_cells(const tdb_product *p, T *restrict c, const T *a, const T *b) \
    {                                                                                        \
        for (int64_t i = 0; i < p->rows; i++, c += p->c_row, a += p->a_row)                  \
            for (int64_t j = 0; j < p->columns; j++) {                                       \
                T sum = p->adds ? c[j] : 0;                                                  \
                for (int64_t k = 0; k < p->depth; k++)                                       \
                    sum += times(a[k * p->a_column], b[k * p->b_row + j * p->b_column]);     \
                c[j] = sum;                                                                  \
            }                                                                                \
    }                                                                                        \
    static inline void name##_band(const tdb_product *p, int rows, int64_t width, T *c,      \
                                   const T *a, const T *b)                                   \
    {                                                                                        \
        T sums[ROWS][BAND];                                                                  \
        for (int i = 0; i < rows; i++)                                                       \
            for (int64_t j = 0; j < width; j++)                                              \
                sums[i][j] = p->adds ? c[i * p->c_row + j] : 0;                              \
        for (int64_t k = 0; k < p->depth; k++, a += p->a_column, b += p->b_row)              \
            for (int64_t j = 0; j < width; j++)                                              \
                for (int i = 0; i < rows; i++)                                               \
                    sums[i][j] += times(a[i * p->a_row], b[j]);                              \
        for (int i = 0; i < rows; i++)                                                       \
            memcpy(c + i * p->c_row, sums[i], (size_t)width * sizeof(T));                    \
    }                                                                                        \
    static void name(const tdb_product *given, void *out, const void *x, const void *y)      \
    {                                                                                        \
        const tdb_product p = *given;                                                        \
        if (p.b_column != 1 || p.columns < 8) {                                              \
            name##_by_cells(&p, out, x, y);                                                  \
            return;                                                                          \
        }                                                                                    \
        for (int64_t left = 0; left < p.columns; left += BAND) {                             \
            int64_t width = tdb_min(BAND, p.columns - left), i = 0;                          \
            T *c = (T *)out + left;                                                          \
            const T *a = x, *b = (const T *)y + left;                                        \
            for (; i + ROWS <= p.rows; i += ROWS)                                            \
                name##_band(&p, ROWS, width, c + i * p.c_row, a + i * p.a_row, b);           \
            for (; i < p.rows; i++)                                                          \
                name##_band(&p, 1, width, c + i * p.c_row, a + i * p.a_row, b);              \
        }                                                                                    \
    }

DEFINE_PRODUCT(product32, uint32_t, TIMES)
DEFINE_PRODUCT(product64, uint64_t, TIMES)
DEFINE_PRODUCT(product_floats, float, TIMES)
DEFINE_PRODUCT(product_doubles, double, TIMES)
DEFINE_PRODUCT(product_complex_floats, float complex, product_float)
DEFINE_PRODUCT(product_complex_doubles, double complex, product_double)

tdb_product_table TDB_ISA_NAME(tdb_products) = {[TDB_UINT32] = product32,
                                                [TDB_INT32] = product32,
                                                [TDB_UINT64] = product64,
                                                [TDB_INT64] = product64,
                                                [TDB_FLOAT32] = product_floats,
                                                [TDB_FLOAT64] = product_doubles,
                                                [TDB_COMPLEX64] = product_complex_floats,
                                                [TDB_COMPLEX128] = product_complex_doubles};
