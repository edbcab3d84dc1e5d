/* Sorting numbers along with their indices, nearly as quickly as 32-bit keys alone. A key has the
 * index in its low bits, and in the rest what fits of the number. That leaves few out of order, and
 * those are sorted again by their next bits. */
#pragma once

#include "ops/order/kernels.h"

typedef struct tagged_sort {
    const double *cells; /* by index; none that is sorted is NaN or -0.0 */
    int index_bits;      /* at most 28 */
} tagged_sort;

static inline int bits_in(uint64_t n)
{
    return 64 - __builtin_clzll(n | 1);
}

TDB_INLINE int32_t index_of(tagged_sort s, int32_t key)
{
    return key & ((1 << s.index_bits) - 1);
}

TDB_INLINE int64_t magnitude_of(double number)
{
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits & INT64_MAX;
}

/* Magnitudes count from the least but zero, or most keys would go to exponents that none has. */
static void make_keys(tagged_sort s, const double *restrict numbers, int32_t *restrict keys,
                      int64_t count)
{
    int64_t below = INT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        below = tdb_min(below, (magnitude_of(numbers[i]) - 1) & INT64_MAX);
        most = tdb_max(most, magnitude_of(numbers[i]));
    }
    const int shift = (int)tdb_max(bits_in((uint64_t)(most - below)) - (30 - s.index_bits), 0);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t above = (uint64_t)(magnitude_of(numbers[i]) - below);
        const int32_t size = (int32_t)(((above >> shift) + 1) << s.index_bits & INT32_MAX);
        keys[i] = (numbers[i] > 0 ? size : numbers[i] < 0 ? -size : 0) | index_of(s, keys[i]);
    }
}

/* The first place from `start` on whose number is less than the one before, or `count`. */
TDB_INLINE int64_t next_descent(const double *numbers, int64_t start, int64_t count)
{
    enum { TOGETHER = 16 };
    for (int64_t descents = 0; start + TOGETHER <= count; start += TOGETHER) {
#pragma GCC unroll 1
        for (int i = 0; i < TOGETHER; i++)
            descents += numbers[start + i] < numbers[start + i - 1];
        if (descents)
            break;
    }
    while (start < count && numbers[start] >= numbers[start - 1])
        start++;
    return tdb_min(start, count);
}

static void sort_by_insertion(double *numbers, int32_t *keys, int64_t count)
{
    for (int64_t i = 1, at; i < count; i++) {
        const double number = numbers[i];
        const int32_t key = keys[i];
        for (at = i; at && numbers[at - 1] > number; at--) {
            numbers[at] = numbers[at - 1];
            keys[at] = keys[at - 1];
        }
        numbers[at] = number;
        keys[at] = key;
    }
}

/* Each of `keys` has the index of its number, before and after. */
static void sort_tagged(tagged_sort s, double *restrict numbers, int32_t *restrict keys,
                        int64_t count)
{
    enum { FEW = 8 };
    if (count <= FEW) {
        sort_by_insertion(numbers, keys, count);
        return;
    }
    make_keys(s, numbers, keys, count);
    tdb_key_kernels_for(sizeof *keys)->sort(keys, count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = s.cells[index_of(s, keys[i])];
    for (int64_t settled = 0, end; (end = next_descent(numbers, settled + 1, count)) < count;
         settled = end) {
        const int32_t shared = keys[end] >> s.index_bits;
        int64_t start = end;
        while (start > settled && keys[start - 1] >> s.index_bits == shared)
            start--;
        while (end < count && keys[end] >> s.index_bits == shared)
            end++;
        sort_tagged(s, numbers + start, keys + start, end - start);
    }
}
