/* A signed value is moved up to the middle of the keys. A float's bits order as its magnitude does,
 * so it goes that far above or below the middle. */
#include "sort/keys.h"

#include <string.h>

#include "base/dtype.h"

typedef struct coding {
    uint64_t middle;
    uint64_t infinity; /* its bits; 0 for integers */
} coding;

static coding coding_of(tdb_dtype dtype)
{
    static const uint64_t infinities[TDB_DTYPE_COUNT] = {[TDB_FLOAT16] = 0x7c00,
                                                         [TDB_BFLOAT16] = 0x7f80,
                                                         [TDB_FLOAT32] = 0x7f800000,
                                                         [TDB_FLOAT64] = 0x7ff0000000000000};
    const bool is_signed = dtype != TDB_BOOL && !tdb_is_unsigned(dtype);
    return (coding){(uint64_t)is_signed << (8 * tdb_dtype_size(dtype) - 1), infinities[dtype]};
}

/* By masks, which any vector unit has. */
#define DEFINE(BITS)                                                                              \
    static void encode##BITS(coding c, size_t count, uint64_t *restrict keys, const char *values) \
    {                                                                                             \
        typedef uint##BITS##_t word;                                                              \
        const word middle = (word)c.middle, infinity = (word)c.infinity;                          \
        for (size_t i = 0; i < count; i++) {                                                      \
            word bits;                                                                            \
            memcpy(&bits, values + i * sizeof bits, sizeof bits);                                 \
            const word magnitude = bits & (word)(middle - 1),                                     \
                       negative = (word) - (bits >> ((BITS)-1));                                  \
            const word is_nan = (word) - ((word)(infinity - magnitude) >> ((BITS)-1));            \
            keys[i] = (word)(infinity ? (middle + ((magnitude ^ negative) - negative)) | is_nan   \
                                      : bits ^ middle);                                           \
        }                                                                                         \
    }                                                                                             \
    static void decode##BITS(coding c, size_t count, char *restrict values, const uint64_t *keys) \
    {                                                                                             \
        for (size_t i = 0; i < count; i++) {                                                      \
            const bool mirrored = c.infinity && keys[i] < c.middle;                               \
            const uint##BITS##_t bits =                                                           \
                (uint##BITS##_t)((mirrored ? c.middle - keys[i] : keys[i]) ^ c.middle);           \
            memcpy(values + i * sizeof bits, &bits, sizeof bits);                                 \
        }                                                                                         \
    }

DEFINE(8)
DEFINE(16)
DEFINE(32)
DEFINE(64)

/* By the size of a value. */
static const struct {
    __typeof__(encode8) *encode;
    __typeof__(decode8) *decode;
} coders[] = {[1] = {encode8, decode8},
              [2] = {encode16, decode16},
              [4] = {encode32, decode32},
              [8] = {encode64, decode64}};

void tdb_sort_keys_of(tdb_dtype dtype, size_t count, uint64_t *keys, const void *values)
{
    coders[tdb_dtype_size(dtype)].encode(coding_of(dtype), count, keys, values);
}

void tdb_values_of_sort_keys(tdb_dtype dtype, size_t count, void *values, const uint64_t *keys)
{
    coders[tdb_dtype_size(dtype)].decode(coding_of(dtype), count, values, keys);
}
