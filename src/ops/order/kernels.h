/* Loops over keys: int32 or int64 that compare as some values sort. keys.h makes them. */
#pragma once

#include "kernel/kernel.h"

/* How values become keys. */
typedef enum tdb_key_options {
    TDB_KEYS_DESCEND = 1,     /* but for NaN, which is the last key either way */
    TDB_KEYS_SIGNED_ZEROS = 2 /* -0.0 comes before 0.0, and so comes back */
} tdb_key_options;

/* Which place a key has among sorted ones. */
typedef enum tdb_search {
    TDB_SEARCH_LEFT,  /* before its equals */
    TDB_SEARCH_RIGHT, /* after them */
    TDB_SEARCH_EQUAL  /* that of the first of them, or -1 */
} tdb_search;

typedef struct tdb_key_kernels {
    int64_t last; /* the largest key */

    /* The `apply` of mappers between floats and keys of one size. The context is the options. */
    void (*encode)(void *options, size_t count, void *keys, const void *values, const void *unused);
    void (*decode)(void *options, size_t count, void *values, const void *keys, const void *unused);

    int64_t (*count)(const void *keys, int64_t count, int64_t wanted);

    /* These two work in place. The second settles only the keys at some ascending places, and puts
     * each other one on its side of those. */
    void (*sort)(void *keys, int64_t count);
    void (*select)(void *keys, int64_t count, const int64_t *places, int64_t place_count);

    void (*search)(const void *sorted, int64_t length, tdb_search how, int64_t count,
                   const void *keys, int64_t *places);
} tdb_key_kernels;

TDB_ISA_DECLARE(const tdb_key_kernels, tdb_key_kernels32);
TDB_ISA_DECLARE(const tdb_key_kernels, tdb_key_kernels64);

static inline const tdb_key_kernels *tdb_key_kernels_for(size_t size)
{
    return size == 4 ? TDB_ISA_PICK(tdb_key_kernels32) : TDB_ISA_PICK(tdb_key_kernels64);
}

static inline int64_t tdb_key_at(const void *keys, size_t size, int64_t index)
{
    return size == 4 ? ((const int32_t *)keys)[index] : ((const int64_t *)keys)[index];
}

static inline void tdb_key_put(void *keys, size_t size, int64_t index, int64_t value)
{
    if (size == 4)
        ((int32_t *)keys)[index] = (int32_t)value;
    else
        ((int64_t *)keys)[index] = value;
}
