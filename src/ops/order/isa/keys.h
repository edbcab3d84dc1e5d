/* The kernels for the type `key`, which the file that includes this defines. */
#pragma once

#include "ops/order/isa/partition.h"

/* A float's bits order as its magnitude does, so a negative one has those turned over. */
static void encode(void *options, size_t count, void *restrict keys, const void *values,
                   const void *unused)
{
    (void)unused;
    const key turn = -(key)((uintptr_t)options & TDB_KEYS_DESCEND),
              shift = !((uintptr_t)options & TDB_KEYS_SIGNED_ZEROS);
    for (size_t i = 0; i < count; i++) {
        key bits;
        memcpy(&bits, (const key *)values + i, sizeof bits);
        const key magnitude = bits & LAST_KEY, negative = -(key)(bits < 0);
        const key ascending = (magnitude ^ negative) + (negative & shift);
        ((key *)keys)[i] = magnitude > INFINITY_BITS ? LAST_KEY : ascending ^ turn;
    }
}

static void decode(void *options, size_t count, void *restrict values, const void *keys,
                   const void *unused)
{
    (void)unused;
    const key turn = -(key)((uintptr_t)options & TDB_KEYS_DESCEND),
              shift = !((uintptr_t)options & TDB_KEYS_SIGNED_ZEROS),
              nan = (INFINITY_BITS | INFINITY_BITS >> 1);
    for (size_t i = 0; i < count; i++) {
        const key own = ((const key *)keys)[i], ascending = own == LAST_KEY ? nan : own ^ turn;
        const key negative = -(key)(ascending < 0);
        const key bits = (ascending - (negative & shift)) ^ (negative & LAST_KEY);
        memcpy((key *)values + i, &bits, sizeof bits);
    }
}

static int64_t count_equal(const void *keys, int64_t count, int64_t wanted)
{
    enum { STRIP = 1 << 20 };
    int64_t total = 0;
    for (int64_t first = 0; first < count; first += STRIP) {
        key found = 0;
        for (int64_t i = first; i < tdb_min(first + STRIP, count); i++)
            found += ((const key *)keys)[i] == (key)wanted;
        total += found;
    }
    return total;
}

enum { SAMPLE = 64, SMALL_SAMPLE = 16, LARGE = 2048 };

/* A sorted sample from places that the data cannot foresee, since addresses vary. */
static int64_t take_sample(const key *keys, int64_t count, key *sample)
{
    const int64_t size = count >= LARGE && (int)SAMPLE <= FEW ? SAMPLE : SMALL_SAMPLE;
    const int64_t stride = count / size, reach = tdb_min(stride, UINT32_MAX);
    uint64_t noise = (uintptr_t)keys + (uint64_t)count;
    for (int64_t i = 0; i < size; i++) {
        noise = (noise + 1) * UINT64_C(0x9e3779b97f4a7c15);
        sample[i] = keys[i * stride + (int64_t)((noise >> 32) * (uint64_t)reach >> 32)];
    }
    sort_few(sample, size);
    return size;
}

/* Keys that are in their final places, with lower ones before them and higher ones after. */
typedef struct cut {
    int64_t start, end;
} cut;

/* Cut at one key of a sample. Both sides are shorter than the whole: those equal to the pivot are
 * set apart if they seem to be many, or if nothing is above them. */
static cut cut_at(key *keys, int64_t count, const key *sample, int64_t size, int64_t index)
{
    const key pivot = sample[index];
    const int64_t end = partition(keys, count, pivot);
    const bool many = sample[tdb_max(index - size / 4, 0)] == pivot && index >= size / 4;
    if (end < count && !many)
        return (cut){end, end};
    return (cut){pivot == ~LAST_KEY ? 0 : partition(keys, end, pivot - 1), end};
}

static void sort_keys(void *all, int64_t count)
{
    key *keys = all, sample[SAMPLE];
    while (count > FEW) { /* only the shorter side recurses */
        const int64_t size = take_sample(keys, count, sample);
        const cut c = cut_at(keys, count, sample, size, size / 2);
        if (c.start < count - c.end) {
            sort_keys(keys, c.start);
            keys += c.end;
            count -= c.end;
        } else {
            sort_keys(keys + c.end, count - c.end);
            count = c.start;
        }
    }
    sort_few(keys, count);
}

/* The key of a sample that most likely leaves `place` in the shorter side, and that side short. */
static int64_t aim_at(int64_t place, int64_t count, int64_t size)
{
    const int64_t expected = (int64_t)((double)place / (double)count * (double)size),
                  margin = size == SAMPLE ? 4 : 2;
    return expected < size / 2 ? tdb_min(expected + margin, size / 2)
                               : tdb_max(expected - margin, size / 2 - 1);
}

static void select_within(key *keys, int64_t start, int64_t end, const int64_t *places,
                          int64_t wanted)
{
    key sample[SAMPLE];
    while (wanted && end - start > FEW / 2 + SMALL_SAMPLE / 2) {
        const int64_t count = end - start, size = take_sample(keys + start, count, sample);
        const bool close = places[wanted - 1] - places[0] < count / size;
        const cut c = cut_at(keys + start, count, sample, size,
                             close ? aim_at(places[0] - start, count, size) : size / 2);
        int64_t before = 0, settled;
        while (before < wanted && places[before] < start + c.start)
            before++;
        for (settled = before; settled < wanted && places[settled] < start + c.end;)
            settled++;
        if (settled < wanted) {
            select_within(keys, start, start + c.start, places, before);
            start += c.end;
            places += settled;
            wanted -= settled;
        } else {
            end = start + c.start;
            wanted = before;
        }
    }
    if (wanted)
        sort_few(keys + start, end - start);
}

static void select_keys(void *keys, int64_t count, const int64_t *places, int64_t place_count)
{
    select_within(keys, 0, count, places, place_count);
}

enum { TOGETHER = 128, SHORT_TABLE = sizeof(key) == 4 ? 32 : 6 };

/* A short table is quicker to compare with all of, in vectors. */
TDB_INLINE void compare_with_all(const key *sorted, int64_t length, tdb_search how, int64_t count,
                                 const key *keys, int64_t *restrict places)
{
    enum { HELD = 128 / sizeof(key) }; /* in registers */
    for (int64_t first = 0; first < count; first += HELD) {
        key own[HELD] = {0}, found[HELD] = {0};
        const int64_t some = tdb_min(HELD, count - first);
        for (int64_t i = 0; i < some; i++)
            own[i] = keys[first + i];
        for (key j = (key)length; j--;)
#pragma GCC unroll 1
            for (int i = 0; i < HELD; i++)
                found[i] = how == TDB_SEARCH_EQUAL  ? (sorted[j] == own[i] ? j + 1 : found[i])
                           : how == TDB_SEARCH_LEFT ? found[i] + (sorted[j] < own[i])
                                                    : found[i] + (sorted[j] <= own[i]);
        for (int64_t i = 0; i < some; i++)
            places[first + i] = found[i] - (how == TDB_SEARCH_EQUAL);
    }
}

/* Many keys take each step together, so that their misses in the cache overlap. */
TDB_INLINE void bisect(const key *sorted, int64_t length, tdb_search how, int64_t count,
                       const key *keys, int64_t *restrict places)
{
    memset(places, 0, (size_t)count * sizeof *places);
    for (int64_t rest = length; rest; rest /= 2) {
        const int64_t step = (rest + 1) / 2;
        for (int64_t i = 0; i < count; i++) {
            const key middle = sorted[places[i] + step - 1];
            const bool is_before = how == TDB_SEARCH_RIGHT ? middle <= keys[i] : middle < keys[i];
            places[i] += step & -(int64_t)is_before;
        }
    }
    for (int64_t i = 0; how == TDB_SEARCH_EQUAL && i < count; i++)
        places[i] |= -(int64_t)(sorted[tdb_min(places[i], length - 1)] != keys[i]);
}

TDB_INLINE void search_for(const key *sorted, int64_t length, tdb_search how, int64_t count,
                           const key *keys, int64_t *places)
{
    if (length <= SHORT_TABLE) {
        compare_with_all(sorted, length, how, count, keys, places);
        return;
    }
    for (int64_t first = 0; first < count; first += TOGETHER)
        bisect(sorted, length, how, tdb_min(TOGETHER, count - first), keys + first, places + first);
}

static void search(const void *sorted, int64_t length, tdb_search how, int64_t count,
                   const void *keys, int64_t *places)
{
    switch (how) {
    case TDB_SEARCH_LEFT: search_for(sorted, length, TDB_SEARCH_LEFT, count, keys, places); break;
    case TDB_SEARCH_RIGHT: search_for(sorted, length, TDB_SEARCH_RIGHT, count, keys, places); break;
    case TDB_SEARCH_EQUAL: search_for(sorted, length, TDB_SEARCH_EQUAL, count, keys, places); break;
    }
}

const tdb_key_kernels TDB_ISA_NAME(KERNELS) = {LAST_KEY,  encode,      decode, count_equal,
                                               sort_keys, select_keys, search};
