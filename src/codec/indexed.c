/* Wide elements with few distinct values, as places in a table of those. That is what a field looks
 * like after a change of units, which hides its decimals. The table is in order, so the places are
 * as smooth as the field, and pack as well. */
#include <stdlib.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "base/with_size.h"
#include "codec/encodings.h"
#include "kernel/kernel.h"

enum { MOST_VALUES = 8192, LEAST_USES = 4, HEADER = 2 + 4 };

typedef struct value {
    uint64_t bits;
    int64_t key;   /* which sorts as the value does */
    uint16_t seen; /* how many were found before it */
} value;

typedef struct table {
    size_t count, most;
    value *values;
    uint16_t *slots; /* of a hash table: 1 + a place in `values`, or 0 */
    int bits;
} table;

static int by_key(const void *a, const void *b)
{
    const int64_t x = ((const value *)a)->key, y = ((const value *)b)->key;
    return (x > y) - (x < y);
}

static int64_t key_of(tdb_dtype dtype, uint64_t bits)
{
    const int64_t key = (int64_t)(bits << (64 - 8 * tdb_dtype_size(dtype)));
    return tdb_is_inexact(dtype) && key < 0 ? key ^ INT64_MAX : key;
}

/* False if there are too many values, or they crowd the hash table. */
static bool find_values(const tdb_encodable *run, const uint8_t *in, table *t, uint16_t *places)
{
    const size_t size = tdb_dtype_size(run->dtype), mask = ((size_t)1 << t->bits) - 1;
    size_t probes = 0;
    for (size_t i = 0; i < run->count; i++, in += size) {
        const uint64_t bits = size == 4 ? tdb_load_le(in, 4) : tdb_load_le(in, 8);
        size_t at = (bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - t->bits);
        for (; t->slots[at] && t->values[t->slots[at] - 1].bits != bits; probes++)
            at = (at + 1) & mask;
        if (probes > 4 * run->count || (!t->slots[at] && t->count == t->most))
            return false;
        if (!t->slots[at]) {
            t->values[t->count] = (value){bits, key_of(run->dtype, bits), (uint16_t)t->count};
            t->slots[at] = (uint16_t)++t->count;
        }
        places[i] = t->slots[at] - 1;
    }
    return true;
}

static void sort_values(const tdb_encodable *run, table *t, uint8_t *sorted, uint16_t *places)
{
    uint16_t *moved = t->slots; /* which has served */
    qsort(t->values, t->count, sizeof *t->values, by_key);
    for (size_t i = 0; i < t->count; i++) {
        sorted = tdb_put_le(sorted, t->values[i].bits, tdb_dtype_size(run->dtype));
        moved[t->values[i].seen] = (uint16_t)i;
    }
    for (size_t i = 0; i < run->count; i++)
        places[i] = moved[places[i]];
}

static bool is_wide(tdb_dtype dtype)
{
    return tdb_dtype_size(dtype) == 4 || tdb_dtype_size(dtype) == 8;
}

tdb_status tdb_indexed_encode(const tdb_encodable *run, const void *values, tdb_bytes *made)
{
    table t = {.most = tdb_min_size(run->count / LEAST_USES, MOST_VALUES)};
    *made = (tdb_bytes){0};
    if (!is_wide(run->dtype) || !t.most)
        return TDB_OK;
    t.bits = 66 - __builtin_clzll(t.most);
    t.values = tdb_scratch(t.most * sizeof *t.values);
    t.slots = tdb_scratch(sizeof *t.slots << t.bits);
    uint16_t *places = tdb_scratch(run->count * sizeof *places);
    if (!t.values || !t.slots || !places)
        return TDB_ENOMEM;
    memset(t.slots, 0, sizeof *t.slots << t.bits);
    if (!find_values(run, values, &t, places))
        return TDB_OK;

    const tdb_encodable listed = {run->dtype, t.count, 1, .least_saving = SIZE_MAX},
                        placed = {TDB_UINT16, run->count, run->row, .least_saving = SIZE_MAX};
    uint8_t *sorted = tdb_scratch(t.count * tdb_dtype_size(run->dtype)),
            *out = tdb_scratch(HEADER + tdb_encode_bound(&listed) + tdb_encode_bound(&placed));
    size_t table_size, places_size;
    if (!sorted || !out)
        return TDB_ENOMEM;
    sort_values(run, &t, sorted, places);
    TDB_TRY(tdb_encode(&listed, sorted, out + HEADER, &table_size));
    TDB_TRY(tdb_encode(&placed, places, out + HEADER + table_size, &places_size));
    tdb_put_le(tdb_put_le(out, t.count, 2), table_size, 4);
    *made = (tdb_bytes){out, HEADER + table_size + places_size};
    return TDB_OK;
}

TDB_INLINE void look_up(size_t count, size_t size, char *restrict out, const uint16_t *places,
                        const char *restrict listed)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, listed + places[i] * size, size);
}

tdb_status tdb_indexed_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted,
                              char *values)
{
    const size_t size = tdb_dtype_size(dtype), distinct = tdb_take_le(&in, 2);
    tdb_bytes encoded = {.size = tdb_take_le(&in, 4)};
    if (!(encoded.data = tdb_take_bytes(&in, encoded.size)) || !is_wide(dtype) || !distinct ||
        distinct > count / LEAST_USES)
        return TDB_ECORRUPT;
    char *listed = tdb_scratch(distinct * size);
    uint16_t *places = tdb_scratch(count * sizeof *places), last = 0;
    if (!listed || !places)
        return TDB_ENOMEM;
    TDB_TRY(tdb_decode_plain(dtype, distinct, encoded, &(tdb_span){0, distinct}, listed));
    TDB_TRY(tdb_decode_plain(TDB_UINT16, count, in, wanted, (char *)places));
    const size_t first = wanted->first, length = wanted->end - first;
    const tdb_states highest = {&last};
    tdb_fold_kernels_for(TDB_FOLD_MAX, TDB_UINT16)->rows(&highest, 1, length, places + first);
    if (last >= distinct)
        return TDB_ECORRUPT;
    TDB_WITH_SIZE(size, look_up(length, SIZE, values + first * size, places + first, listed))
    return TDB_OK;
}
