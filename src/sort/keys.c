/* A signed value is moved up to the middle of the keys. A float's bits order as its magnitude does,
 * so it goes that far above or below the middle. */
#include "sort/keys.h"

#include "base/bytes.h"
#include "base/dtype.h"
#include "kernel/isa.h"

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
TDB_INLINE uint64_t key_of_float(coding c, size_t size, uint64_t bits)
{
    const uint64_t magnitude = bits & (c.middle - 1), negative = 0 - (bits >> (8 * size - 1));
    const uint64_t is_nan = 0 - ((c.infinity - magnitude) >> 63);
    return (c.middle + ((magnitude ^ negative) - negative)) | (is_nan >> (64 - 8 * size));
}

TDB_INLINE void encode(coding c, size_t size, size_t count, uint64_t *restrict keys,
                       const char *values)
{
    if (c.infinity)
        for (size_t i = 0; i < count; i++)
            keys[i] = key_of_float(c, size, tdb_load_le(values + i * size, size));
    else
        for (size_t i = 0; i < count; i++)
            keys[i] = tdb_load_le(values + i * size, size) ^ c.middle;
}

TDB_INLINE void decode(coding c, size_t size, size_t count, char *restrict values,
                       const uint64_t *keys)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = keys[i];
        const uint64_t bits =
            c.infinity && key < c.middle ? c.middle | (c.middle - key) : key ^ c.middle;
        memcpy(values + i * size, &bits, size);
    }
}

/* Expand `convert` for each size of value, so that its loads and stores are single moves. */
#define FOR_DTYPE(convert, dtype, count, out, in)                \
    switch (tdb_dtype_size(dtype)) {                             \
    case 1: convert(coding_of(dtype), 1, count, out, in); break; \
    case 2: convert(coding_of(dtype), 2, count, out, in); break; \
    case 4: convert(coding_of(dtype), 4, count, out, in); break; \
    default: convert(coding_of(dtype), 8, count, out, in);       \
    }

void tdb_sort_keys_of(tdb_dtype dtype, size_t count, uint64_t *keys, const void *values)
{
    FOR_DTYPE(encode, dtype, count, keys, values)
}

void tdb_values_of_sort_keys(tdb_dtype dtype, size_t count, void *values, const uint64_t *keys)
{
    FOR_DTYPE(decode, dtype, count, values, keys)
}
