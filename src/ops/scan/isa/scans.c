/* The loops of scans. */
#include "kernel/isa/scalar.h"
#include "ops/scan/scan.h"

/* A lane that lies in a row waits for each result in turn, so several take turns. */
enum { ROWS_AT_ONCE = 4 };

#define DEFINE_SCAN(name, T, combine)                                                        \
    TDB_INLINE void name##_rows(int rows, int64_t length, T *restrict totals, T *restrict x) \
    {                                                                                        \
        T total[ROWS_AT_ONCE];                                                               \
        for (int r = 0; r < rows; r++)                                                       \
            total[r] = totals[r];                                                            \
        for (int64_t j = 0; j < length; j++)                                                 \
            for (int r = 0; r < rows; r++)                                                   \
                x[r * length + j] = total[r] = combine(total[r], x[r * length + j]);         \
        for (int r = 0; r < rows; r++)                                                       \
            totals[r] = total[r];                                                            \
    }                                                                                        \
    static void name(int64_t outer, int64_t length, int64_t inner, void *before, void *all)  \
    {                                                                                        \
        T *restrict totals = before, *restrict x = all;                                      \
        int64_t i = 0;                                                                       \
        for (; inner == 1 && i + ROWS_AT_ONCE <= outer; i += ROWS_AT_ONCE)                   \
            name##_rows(ROWS_AT_ONCE, length, totals + i, x + i * length);                   \
        for (; inner == 1 && i < outer; i++)                                                 \
            name##_rows(1, length, totals + i, x + i * length);                              \
        for (; i < outer; i++, totals += inner)                                              \
            for (int64_t j = 0; j < length; j++, x += inner)                                 \
                for (int64_t k = 0; k < inner; k++)                                          \
                    x[k] = totals[k] = combine(totals[k], x[k]);                             \
    }

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#define LATER(a, b) ((b) == (b) ? (b) : (a))

/* An infinite part times the 0 of 1 + 0i would be NaN. */
#define COMPLEX_PRODUCT(a, b) ((a) == 1 ? (b) : product(a, b))

DEFINE_SCAN(add_integers, uint64_t, ADD)
DEFINE_SCAN(add_doubles, double, ADD)
DEFINE_SCAN(add_complexes, double complex, ADD)
DEFINE_SCAN(multiply_integers, uint64_t, MULTIPLY)
DEFINE_SCAN(multiply_doubles, double, MULTIPLY)
DEFINE_SCAN(multiply_complexes, double complex, COMPLEX_PRODUCT)
DEFINE_SCAN(fill_floats, float, LATER)
DEFINE_SCAN(fill_doubles, double, LATER)
DEFINE_SCAN(fill_complexes, double complex, LATER)

tdb_scanner_table TDB_ISA_NAME(tdb_scanners) = {
    [TDB_SCAN_SUM] = {[TDB_INT64] = {add_integers},
                      [TDB_UINT64] = {add_integers},
                      [TDB_FLOAT64] = {add_doubles, {.f64 = -0.0}},
                      [TDB_COMPLEX128] = {add_complexes, {.c128 = {-0.0, -0.0}}}},
    [TDB_SCAN_PRODUCT] = {[TDB_INT64] = {multiply_integers, {.i64 = 1}},
                          [TDB_UINT64] = {multiply_integers, {.u64 = 1}},
                          [TDB_FLOAT64] = {multiply_doubles, {.f64 = 1}, true},
                          [TDB_COMPLEX128] = {multiply_complexes, {.c128 = {1, 0}}, true}},
    [TDB_SCAN_LAST] = {[TDB_FLOAT32] = {fill_floats, {.f32 = NAN}},
                       [TDB_FLOAT64] = {fill_doubles, {.f64 = NAN}},
                       [TDB_COMPLEX128] = {fill_complexes, {.c128 = {NAN, NAN}}}},
};
