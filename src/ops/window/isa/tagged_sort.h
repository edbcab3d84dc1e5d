/* Sorting numbers along with their indices, by keys of only 32 bits. A key has the index in its low
 * bits, and above that two digits that roughly say how large the number is. Those leave few numbers
 * out of order, which are then sorted by finer digits. */
#pragma once

#include <string.h>

#include "kernel/kernel.h"

enum { MOST_DIGIT_BITS = 11 };

typedef struct tagged_sort {
    const double *cells; /* by index; none that is sorted is NaN or -0.0 */
    uint32_t *spare;     /* as long as the keys */
    int index_bits;      /* at most 28, or the digits might not get finer */
} tagged_sort;

TDB_INLINE int bits_in(uint64_t n)
{
    return 64 - __builtin_clzll(n | 1);
}

TDB_INLINE uint32_t index_of(tagged_sort s, uint32_t key)
{
    return key & ((1U << s.index_bits) - 1);
}

TDB_INLINE int64_t magnitude_of(double number)
{
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits & INT64_MAX;
}

/* Magnitudes count from the least but zero, or most keys would go to exponents that none has. */
static void make_keys(tagged_sort s, const double *restrict numbers, uint32_t *restrict keys,
                      int64_t count, int digit_bits)
{
    int64_t below = INT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        below = tdb_min(below, (magnitude_of(numbers[i]) - 1) & INT64_MAX);
        most = tdb_max(most, magnitude_of(numbers[i]));
    }
    const int size_bits = 2 * digit_bits - 1;
    const int shift = (int)tdb_max(bits_in((uint64_t)(most - below)) - size_bits, 0);
    const uint32_t zero = 1U << size_bits;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t size = (uint32_t)((uint64_t)(magnitude_of(numbers[i]) - below) >> shift);
        const uint32_t digits = numbers[i] > 0   ? zero + size + !size
                                : numbers[i] < 0 ? zero - 1 - size
                                                 : zero;
        keys[i] = digits << s.index_bits | index_of(s, keys[i]);
    }
}

/* Not inlined, so that its tables are off the stack before finer digits are sorted. */
static __attribute__((noinline)) void sort_by_digits(tagged_sort s, uint32_t *restrict keys,
                                                     int64_t count, int digit_bits)
{
    uint32_t lows[1 << MOST_DIGIT_BITS], highs[1 << MOST_DIGIT_BITS];
    const uint32_t mask = (1U << digit_bits) - 1;
    const int low = s.index_bits, high = low + digit_bits;
    memset(lows, 0, sizeof *lows << digit_bits);
    memset(highs, 0, sizeof *highs << digit_bits);
    for (int64_t i = 0; i < count; i++) {
        lows[keys[i] >> low & mask]++;
        highs[keys[i] >> high]++;
    }
    for (uint32_t digit = 0, low_start = 0, high_start = 0; digit <= mask; digit++) {
        const uint32_t low_count = lows[digit], high_count = highs[digit];
        lows[digit] = low_start;
        highs[digit] = high_start;
        low_start += low_count;
        high_start += high_count;
    }
    for (int64_t i = 0; i < count; i++)
        s.spare[lows[keys[i] >> low & mask]++] = keys[i];
    for (int64_t i = 0; i < count; i++)
        keys[highs[s.spare[i] >> high]++] = s.spare[i];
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

static void sort_by_insertion(double *numbers, uint32_t *keys, int64_t count)
{
    for (int64_t i = 1, at; i < count; i++) {
        const double number = numbers[i];
        const uint32_t key = keys[i];
        for (at = i; at && numbers[at - 1] > number; at--) {
            numbers[at] = numbers[at - 1];
            keys[at] = keys[at - 1];
        }
        numbers[at] = number;
        keys[at] = key;
    }
}

/* Each of `keys` has the index of its number, before and after. */
static void sort_tagged(tagged_sort s, double *restrict numbers, uint32_t *restrict keys,
                        int64_t count)
{
    enum { FEW = 12, SPARE_BITS = 4 /* of a digit, which make ties rare */ };
    if (count <= FEW) {
        sort_by_insertion(numbers, keys, count);
        return;
    }
    const int64_t room = tdb_min((32 - s.index_bits) / 2, MOST_DIGIT_BITS);
    const int digit_bits = (int)tdb_min(bits_in((uint64_t)count) / 2 + SPARE_BITS, room);
    make_keys(s, numbers, keys, count, digit_bits);
    sort_by_digits(s, keys, count, digit_bits);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = s.cells[index_of(s, keys[i])];
    for (int64_t settled = 0, end; (end = next_descent(numbers, settled + 1, count)) < count;
         settled = end) {
        const uint32_t shared = keys[end] >> s.index_bits;
        int64_t start = end;
        while (start > settled && keys[start - 1] >> s.index_bits == shared)
            start--;
        while (end < count && keys[end] >> s.index_bits == shared)
            end++;
        sort_tagged(s, numbers + start, keys + start, end - start);
    }
}
