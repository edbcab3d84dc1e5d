/* Functions of a float's bits. They are no rows of kernel/ops.h, since a 16-bit float has other
 * neighbours than the float32 that those compute in. */
#include "expr/compose.h"

typedef void strip_fn(void *context, size_t count, void *out, const void *x, const void *y);

typedef struct float_format {
    strip_fn *signbit, *copysign, *nextafter;
} float_format;

/* U holds the bits: the sign, and a magnitude that counts the floats from zero to `infinity`. */
#define DEFINE_FORMAT(name, U, infinity)                                                           \
    static void signbit_##name(void *context, size_t count, void *out, const void *x,              \
                               const void *y)                                                      \
    {                                                                                              \
        (void)context, (void)y;                                                                    \
        for (size_t i = 0; i < count; i++)                                                         \
            ((uint8_t *)out)[i] = (uint8_t)(((const U *)x)[i] >> (8 * sizeof(U) - 1));             \
    }                                                                                              \
    static void copysign_##name(void *context, size_t count, void *out, const void *x,             \
                                const void *y)                                                     \
    {                                                                                              \
        (void)context;                                                                             \
        const U magnitude = (U)-1 >> 1;                                                            \
        for (size_t i = 0; i < count; i++)                                                         \
            ((U *)out)[i] =                                                                        \
                (U)((((const U *)x)[i] & magnitude) | (((const U *)y)[i] & ~magnitude));           \
    }                                                                                              \
    static void nextafter_##name(void *context, size_t count, void *out, const void *x,            \
                                 const void *y)                                                    \
    {                                                                                              \
        (void)context;                                                                             \
        const U magnitude = (U)-1 >> 1;                                                            \
        for (size_t i = 0; i < count; i++) {                                                       \
            const U a = ((const U *)x)[i], b = ((const U *)y)[i];                                  \
            const U from = a & magnitude, to = b & magnitude;                                      \
            const bool grows = (U)(a ^ b) <= magnitude && to > from;                               \
            ((U *)out)[i] = (U)(from > (infinity)                           ? a                    \
                                : to > (infinity) || a == b || !(from | to) ? b                    \
                                : !from                                     ? (b & ~magnitude) | 1 \
                                : grows                                     ? a + 1                \
                                                                            : a - 1);                                                  \
        }                                                                                          \
    }                                                                                              \
    static const float_format name = {signbit_##name, copysign_##name, nextafter_##name};

DEFINE_FORMAT(float16, uint16_t, 0x7c00)
DEFINE_FORMAT(bfloat16, uint16_t, 0x7f80)
DEFINE_FORMAT(float32, uint32_t, 0x7f800000)
DEFINE_FORMAT(float64, uint64_t, 0x7ff0000000000000)

static const float_format *const formats[TDB_DTYPE_COUNT] = {[TDB_FLOAT16] = &float16,
                                                             [TDB_BFLOAT16] = &bfloat16,
                                                             [TDB_FLOAT32] = &float32,
                                                             [TDB_FLOAT64] = &float64};

tdb_expr *tdb_signbit(tdb_expr *x)
{
    TDB_PASS(x);
    tdb_dtype dtype;
    TDB_BUILD(x->txn, tdb_real_loop("signbit", x, x, &dtype));
    return tdb_map_pure(&(tdb_mapper){dtype, TDB_BOOL, formats[dtype]->signbit}, x, NULL);
}

tdb_expr *tdb_copysign(tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    tdb_dtype dtype;
    TDB_BUILD(x->txn, tdb_real_loop("copysign", x, y, &dtype));
    return tdb_map_pure(&(tdb_mapper){dtype, dtype, formats[dtype]->copysign}, x, y);
}

tdb_expr *tdb_nextafter(tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    tdb_dtype dtype;
    TDB_BUILD(x->txn, tdb_real_loop("nextafter", x, y, &dtype));
    return tdb_map_pure(&(tdb_mapper){dtype, dtype, formats[dtype]->nextafter}, x, y);
}
