/* Each kernel gives the same bits on every instruction set. Only which NaN comes out of arithmetic
 * is left to the processor. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "kernel/kernel.h"
#include "same_bits.h"

TestSuite(kernels, .timeout = 120);

enum { COUNT = 67 * 71 }; /* so that every loop has a tail */

typedef struct buffer {
    tdb_scalar room[COUNT];
} buffer;

static buffer x, y, results[3];

/* Numbers near 1 and, if `wild`, of all sizes and with no size. */
static void fill(buffer *b, tdb_dtype dtype, bool wild, uint64_t seed)
{
    static const double odd[] = {0, -0.0, 1, -1, 0.5, 0x1p31, -0x1p63, INFINITY, -INFINITY, NAN};
    static double parts[2 * COUNT];
    for (size_t i = 0; i < TDB_COUNT_OF(parts); i++) {
        const uint64_t choice = next_random(&seed);
        const int exponent = !wild ? 1 : (int)(choice / 16 % (choice & 8 ? 300 : 16)) - 8;
        parts[i] = ldexp((double)(int64_t)next_random(&seed), exponent - 63);
        if (wild && choice % 8 == 0)
            parts[i] = choice & 8 ? 1 / parts[i] : odd[choice / 16 % TDB_COUNT_OF(odd)];
    }
    tdb_cast_kernel(dtype, TDB_COMPLEX128)(COUNT, b, parts, NULL);
}

static uint64_t digest_of_result(buffer *result, tdb_dtype dtype, size_t count, uint64_t seed)
{
    static double parts[2 * COUNT];
    const tdb_dtype part = tdb_real_dtype(dtype);
    const size_t size = tdb_dtype_size(part), bytes = count * tdb_dtype_size(dtype);
    tdb_cast_kernel(TDB_FLOAT64, part)(bytes / size, parts, result, NULL);
    for (size_t i = 0; i < bytes / size; i++)
        if (isnan(parts[i]))
            memset((char *)result + i * size, UINT8_MAX, size);
    return tdb_checksum(result, bytes, seed);
}

typedef struct trial {
    int kernel; /* an operation, a fold, or the dtype to cast to */
    tdb_dtype dtype;
    bool wild;
} trial;

static void check(const char *kind, trial t, tdb_isa_level least, digest_of *digest)
{
    char name[64];
    snprintf(name, sizeof name, "%s %d of %s%s", kind, t.kernel, t.wild ? "wild " : "",
             tdb_dtype_name(t.dtype));
    expect_same_bits(name, least, digest, &t);
}

static void for_each_input(void check_kernels(trial))
{
    for (tdb_dtype dtype = TDB_BOOL; dtype <= TDB_COMPLEX128; dtype++)
        for (int wild = 0; wild < 2; wild++) {
            fill(&x, dtype, wild, 1);
            fill(&y, dtype, wild, 2);
            check_kernels((trial){0, dtype, wild});
        }
}

static uint64_t digest_of_operation(const void *subject)
{
    const trial *t = subject;
    memset(results, 0, COUNT * tdb_dtype_size(t->dtype));
    tdb_op_kernel((tdb_op)t->kernel, t->dtype)(COUNT, results, &x, &y);
    return digest_of_result(results, t->dtype, COUNT, 0);
}

/* The C library computes these, and rounds them in its own way on each architecture. */
static bool is_of_libm(trial t)
{
    return t.dtype >= TDB_COMPLEX64 &&
           (t.kernel == TDB_OP_power || (t.kernel >= TDB_OP_sqrt && t.kernel <= TDB_OP_log1p) ||
            (t.kernel >= TDB_OP_sin && t.kernel <= TDB_OP_arctanh));
}

static void check_operations(trial t)
{
    for (; t.kernel < TDB_OP_COUNT; t.kernel++) {
        /* Without AVX2, these reduce all of a vector's angles as its largest needs. */
        const bool is_circular = t.kernel >= TDB_OP_sin && t.kernel <= TDB_OP_tan;
        if (tdb_op_kernel((tdb_op)t.kernel, t.dtype))
            check(is_of_libm(t) ? "libm operation" : "operation", t,
                  t.wild && is_circular ? TDB_AVX2 : TDB_PORTABLE, digest_of_operation);
    }
}

Test(kernels, operations)
{
    for_each_input(check_operations);
}

static uint64_t digest_of_cast(const void *subject)
{
    const trial *t = subject;
    tdb_cast_kernel((tdb_dtype)t->kernel, t->dtype)(COUNT, results, &x, NULL);
    return digest_of_result(results, (tdb_dtype)t->kernel, COUNT, 0);
}

static void check_casts(trial t)
{
    for (t.kernel = TDB_BOOL; t.kernel <= TDB_COMPLEX128; t.kernel++)
        check("cast", t, TDB_PORTABLE, digest_of_cast);
}

Test(kernels, casts)
{
    for_each_input(check_casts);
}

static uint64_t digest_of_fold(const void *subject)
{
    const trial *t = subject;
    const tdb_fold_kernels *fold = tdb_fold_kernels_for((tdb_fold)t->kernel, t->dtype);
    const tdb_states states = {&results[0], {(double *)&results[1]}, (double *)&results[2]};
    uint64_t digest = 0;
    for (size_t i = 0; i < 6; i++) {
        const size_t outputs = (size_t[]){1, 67, 700}[i / 2];
        memset(results, 0, sizeof results);
        fold->start(&states, outputs);
        (i % 2 ? fold->rows : fold->columns)(&states, outputs, COUNT / outputs, &x);
        digest = digest_of_result(&results[0], fold->value_dtype, outputs, digest);
        digest = digest_of_result(&results[1], TDB_INT64, outputs, digest);
        digest = digest_of_result(&results[2], TDB_FLOAT64, outputs, digest);
    }
    return digest;
}

static void check_folds(trial t)
{
    for (; t.kernel < TDB_FOLD_COUNT; t.kernel++)
        if (tdb_fold_kernels_for((tdb_fold)t.kernel, t.dtype)->start)
            check("fold", t, TDB_PORTABLE, digest_of_fold);
}

Test(kernels, folds)
{
    for_each_input(check_folds);
}

Test(kernels, the_sum_of_both_infinities_is_stored_as_on_x86_64)
{
    tdb_summary summary;
    tdb_summarize(TDB_FLOAT32, 2, (float[]){INFINITY, -INFINITY}, &summary);
    cr_assert(!memcmp(&summary.sum, &(uint64_t){UINT64_C(0xfff8) << 48}, sizeof(double)));
}
