/* Conversions between every pair of dtypes, as astype does them. */
#include "kernel/isa/half.h"
#include "kernel/isa/tables.h"

enum { BLOCK = 256 };

/* Clamping before the conversion keeps it defined, and lets it vectorise. */
#define SATURATE(To, Real, a)                                                              \
    ((Real)(a) >= (Real)HIGHEST(To) ? HIGHEST(To)                                          \
                                    : (To)((Real)(a) > (Real)LOWEST(To) ? (Real)(a)        \
                                           : (Real)(a) == (Real)(a)     ? (Real)LOWEST(To) \
                                                                        : 0))

#define DEFINE(name, To, From, value)                                                \
    static void name(size_t count, void *restrict out, const void *x, const void *y) \
    {                                                                                \
        (void)y;                                                                     \
        for (size_t i = 0; i < count; i++) {                                         \
            const From a = ((const From *)x)[i];                                     \
            ((To *)out)[i] = (To)(value);                                            \
        }                                                                            \
    }

#define TEST(from, From, W, Real, to, To) DEFINE(to##_from_##from, To, From, a != 0)
#define PLAIN(from, From, W, Real, to, To) DEFINE(to##_from_##from, To, From, a)
#define CLAMPED(from, From, W, Real, to, To) \
    DEFINE(to##_from_##from, To, From, SATURATE(To, Real, a))

#define FROM_EACH(exact, inexact, ...) \
    TDB_BOOLS(exact, __VA_ARGS__)      \
    TDB_INTS(exact, __VA_ARGS__)       \
    TDB_FLOATS(inexact, __VA_ARGS__) TDB_COMPLEXES(inexact, __VA_ARGS__)

FROM_EACH(TEST, TEST, BOOL, uint8_t)
FROM_EACH(PLAIN, CLAMPED, INT8, int8_t)
FROM_EACH(PLAIN, CLAMPED, INT16, int16_t)
FROM_EACH(PLAIN, CLAMPED, INT32, int32_t)
FROM_EACH(PLAIN, CLAMPED, INT64, int64_t)
FROM_EACH(PLAIN, CLAMPED, UINT8, uint8_t)
FROM_EACH(PLAIN, CLAMPED, UINT16, uint16_t)
FROM_EACH(PLAIN, CLAMPED, UINT32, uint32_t)
FROM_EACH(PLAIN, CLAMPED, UINT64, uint64_t)
FROM_EACH(PLAIN, PLAIN, FLOAT32, float)
FROM_EACH(PLAIN, PLAIN, FLOAT64, double)
FROM_EACH(PLAIN, PLAIN, COMPLEX64, float complex)
FROM_EACH(PLAIN, PLAIN, COMPLEX128, double complex)

/* A 16-bit float is reached by way of float32, a block at a time. */
#define VIA_FLOAT(name, To, From, first, second)                                     \
    static void name(size_t count, void *restrict out, const void *x, const void *y) \
    {                                                                                \
        (void)y;                                                                     \
        float middle[BLOCK];                                                         \
        for (size_t at = 0; at < count; at += BLOCK) {                               \
            size_t n = count - at < BLOCK ? count - at : BLOCK;                      \
            const From *from = (const From *)x + at;                                 \
            To *to = (To *)out + at;                                                 \
            first;                                                                   \
            second;                                                                  \
        }                                                                            \
    }

#define WITH_HALF(other, T, W, Real, half)                                            \
    VIA_FLOAT(other##_from_##half, T, uint16_t, widen_##half(n, middle, from),        \
              other##_from_FLOAT32(n, to, middle, NULL))                              \
    VIA_FLOAT(half##_from_##other, uint16_t, T,                                       \
              for (size_t i = 0; i < n; i++) middle[i] =                              \
                  sizeof(Real) == 8 ? round_to_odd((double)from[i]) : (float)from[i], \
              narrow_##half(n, to, middle))

FROM_EACH(WITH_HALF, WITH_HALF, FLOAT16)
FROM_EACH(WITH_HALF, WITH_HALF, BFLOAT16)
VIA_FLOAT(FLOAT16_from_BFLOAT16, uint16_t, uint16_t, widen_BFLOAT16(n, middle, from),
          narrow_FLOAT16(n, to, middle))
VIA_FLOAT(BFLOAT16_from_FLOAT16, uint16_t, uint16_t, widen_FLOAT16(n, middle, from),
          narrow_BFLOAT16(n, to, middle))
#define FLOAT16_from_FLOAT16 UINT16_from_UINT16
#define BFLOAT16_from_BFLOAT16 UINT16_from_UINT16

#define SLOT(from, From, W, Real, to) [TDB_##from] = to##_from_##from,
#define ROW(to) \
    [TDB_##to] = {FROM_EACH(SLOT, SLOT, to) SLOT(FLOAT16, , , , to) SLOT(BFLOAT16, , , , to)}

tdb_cast_table TDB_ISA_NAME(tdb_casts) = {
    ROW(BOOL),     ROW(INT8),    ROW(INT16),   ROW(INT32),     ROW(INT64),
    ROW(UINT8),    ROW(UINT16),  ROW(UINT32),  ROW(UINT64),    ROW(FLOAT16),
    ROW(BFLOAT16), ROW(FLOAT32), ROW(FLOAT64), ROW(COMPLEX64), ROW(COMPLEX128)};
