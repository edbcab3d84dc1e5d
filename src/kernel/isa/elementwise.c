/* Turns each row of kernel/ops.h into one loop per dtype. */
#include <sleef.h>
#include <string.h>

#include "kernel/isa/scalar.h"
#include "kernel/isa/tables.h"

/* The "finz" functions give the same bits at any width, whatever is in the other lanes. */
#ifdef __AVX512F__
enum { VECTOR_BYTES = 64 };
#define SLEEF_FLOAT32(f, ulp) Sleef_finz_##f##f16_##ulp##avx512f
#define SLEEF_FLOAT64(f, ulp) Sleef_finz_##f##d8_##ulp##avx512f
#elif defined __AVX2__
enum { VECTOR_BYTES = 32 };
#define SLEEF_FLOAT32(f, ulp) Sleef_finz_##f##f8_##ulp##avx2
#define SLEEF_FLOAT64(f, ulp) Sleef_finz_##f##d4_##ulp##avx2
#elif defined __ARM_NEON
enum { VECTOR_BYTES = 16 };
#define SLEEF_FLOAT32(f, ulp) Sleef_finz_##f##f4_##ulp##advsimd
#define SLEEF_FLOAT64(f, ulp) Sleef_finz_##f##d2_##ulp##advsimd
#else /* they need fused multiplication */
enum { VECTOR_BYTES = 16 };
#define SLEEF_FLOAT32(f, ulp) Sleef_##f##f4_##ulp
#define SLEEF_FLOAT64(f, ulp) Sleef_##f##d2_##ulp
#endif

#define IS(value) (LOOP, value)
#define SLEEF(f, ulp) (VECTOR, f, ulp)
#define WIDE(f, ulp) (PATCHED, f, ulp)
#define NONE (NOTHING, )
#define OPEN(...) __VA_ARGS__

#define RESULT_SAME(T, Real) T
#define RESULT_SIGNED(T, Real) T
#define RESULT_QUOTIENT(T, Real) T
#define RESULT_MAGNITUDE(T, Real) Real
#define RESULT_TEST(T, Real) uint8_t
#define RESULT_LOGIC(T, Real) uint8_t

#define OPERANDS_1(a, b) a
#define OPERANDS_2(a, b) a, b

#define CALL(f, ...) f(__VA_ARGS__)

#define DEFINE_NOTHING(...)

#define DEFINE_LOOP(kernel, dtype, Element, Wide, Result, arity, value)                \
    static void kernel(size_t count, void *restrict out, const void *x, const void *y) \
    {                                                                                  \
        typedef Element T;                                                             \
        typedef Wide W;                                                                \
        for (size_t i = 0; i < count; i++) {                                           \
            const T a = ((const T *)x)[i], b = ((const T *)((arity) == 2 ? y : x))[i]; \
            (void)a, (void)b, (void)sizeof(W);                                         \
            ((Result *)out)[i] = (Result)(value);                                      \
        }                                                                              \
    }

/* The tail goes through the vector function too: a result must not depend on its position. */
#define DEFINE_VECTOR(kernel, dtype, T, Wide, Result, arity, f, ulp)                       \
    static inline void kernel##_step(size_t size, char *out, const char *x, const char *y) \
    {                                                                                      \
        T a __attribute__((vector_size(VECTOR_BYTES))) = {0};                              \
        __typeof__(a) b = {0};                                                             \
        memcpy(&a, x, size);                                                               \
        memcpy(&b, y, size);                                                               \
        a = SLEEF_##dtype(f, ulp)(OPERANDS_##arity(a, b));                                 \
        memcpy(out, &a, size);                                                             \
    }                                                                                      \
    static void kernel(size_t count, void *restrict out, const void *x, const void *y)     \
    {                                                                                      \
        const char *a = x, *b = (arity) == 2 ? y : x;                                      \
        size_t size = count * sizeof(T), at = 0;                                           \
        for (; at + VECTOR_BYTES <= size; at += VECTOR_BYTES)                              \
            kernel##_step(VECTOR_BYTES, (char *)out + at, a + at, b + at);                 \
        if (at < size)                                                                     \
            kernel##_step(size - at, (char *)out + at, a + at, b + at);                    \
    }

/* SLEEF overflows early on large arguments, and only on those. */
#define DEFINE_PATCHED(kernel, dtype, T, Wide, Result, arity, f, ulp)                    \
    DEFINE_VECTOR(kernel##_inner, dtype, T, Wide, Result, arity, f, ulp)                 \
    static void kernel(size_t count, void *restrict out, const void *x, const void *y)   \
    {                                                                                    \
        const T *a = x, *b = (arity) == 2 ? y : x;                                       \
        T *result = out;                                                                 \
        int overflowed = 0;                                                              \
        kernel##_inner(count, out, x, y);                                                \
        for (size_t i = 0; i < count; i++) {                                             \
            bool large = fabs(a[i]) > 80, high = fabs(b[i]) > 80, number = !isnan(a[i]); \
            bool lost = !(fabs(result[i]) < (T)INFINITY);                                \
            overflowed |= (large | high) & number & lost;                                \
        }                                                                                \
        for (size_t i = 0; overflowed && i < count; i++)                                 \
            if ((fabs(a[i]) > 80 || fabs(b[i]) > 80) && !isfinite(result[i]))            \
                result[i] = CALL(f, OPERANDS_##arity(a[i], b[i]));                       \
    }

#define SLOT_NOTHING(...)
#define SLOT_LOOP(kernel, dtype, ...) [TDB_##dtype] = kernel,
#define SLOT_VECTOR SLOT_LOOP
#define SLOT_PATCHED SLOT_LOOP

/* For one cell of the table, call action_LOOP, action_VECTOR and so on. */
#define CELL(dtype, T, W, Real, action, name, arity, rule, cell) \
    CELL_OPENED(action, name##_##dtype, dtype, T, W, RESULT_##rule(T, Real), arity, OPEN cell)
#define CELL_OPENED(...) CELL_CALL(__VA_ARGS__)
#define CELL_CALL(action, kernel, dtype, T, W, Result, arity, form, ...) \
    action##_##form(kernel, dtype, T, W, Result, arity, __VA_ARGS__)

#define ROW(action, name, arity, rule, bools, ints, floats, complexes) \
    TDB_BOOLS(CELL, action, name, arity, rule, bools)                  \
    TDB_INTS(CELL, action, name, arity, rule, ints)                    \
    TDB_FLOATS(CELL, action, name, arity, rule, floats)                \
    TDB_COMPLEXES(CELL, action, name, arity, rule, complexes)

#define DEFINE_ROW(name, spellings, ...) ROW(DEFINE, op_##name, __VA_ARGS__)
#define SLOT_ROW(name, spellings, ...) [TDB_OP_##name] = {ROW(SLOT, op_##name, __VA_ARGS__)},

TDB_OPS(DEFINE_ROW)

tdb_op_table TDB_ISA_NAME(tdb_ops) = {TDB_OPS(SLOT_ROW)};
