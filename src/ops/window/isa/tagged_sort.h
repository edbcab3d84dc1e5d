/* Sorting numbers along with their indices. Two digits say roughly how large each is, so two passes
 * leave few out of order. Those are then sorted by finer digits. */
#pragma once

#include <string.h>

#include "kernel/kernel.h"

enum { MOST_DIGIT_BITS = 11 };

typedef struct tag {
    uint32_t index, digits;
} __attribute__((may_alias)) tag;

TDB_INLINE int bits_in(uint64_t n)
{
    return 64 - __builtin_clzll(n | 1);
}

TDB_INLINE int64_t magnitude_of(double number)
{
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits & INT64_MAX;
}

/* Magnitudes count from the least but zero, or most digits would go to exponents that none has. */
static void find_digits(const double *restrict numbers, tag *restrict tags, int64_t count,
                        int digit_bits)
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
        tags[i] = (tag){tags[i].index, digits};
    }
}

/* Not inlined, so that its tables are off the stack before finer digits are sorted. */
static __attribute__((noinline)) void sort_by_digits(tag *restrict tags, tag *restrict spare,
                                                     int64_t count, int digit_bits)
{
    uint32_t lows[1 << MOST_DIGIT_BITS], highs[1 << MOST_DIGIT_BITS];
    const uint32_t mask = (1U << digit_bits) - 1;
    memset(lows, 0, sizeof *lows << digit_bits);
    memset(highs, 0, sizeof *highs << digit_bits);
    for (int64_t i = 0; i < count; i++) {
        lows[tags[i].digits & mask]++;
        highs[tags[i].digits >> digit_bits]++;
    }
    for (uint32_t digit = 0, low_start = 0, high_start = 0; digit <= mask; digit++) {
        const uint32_t low_count = lows[digit], high_count = highs[digit];
        lows[digit] = low_start;
        highs[digit] = high_start;
        low_start += low_count;
        high_start += high_count;
    }
    for (int64_t i = 0; i < count; i++)
        spare[lows[tags[i].digits & mask]++] = tags[i];
    for (int64_t i = 0; i < count; i++)
        tags[highs[spare[i].digits >> digit_bits]++] = spare[i];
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

static void sort_by_insertion(double *numbers, tag *tags, int64_t count)
{
    for (int64_t i = 1, at; i < count; i++) {
        const double number = numbers[i];
        const tag own = tags[i];
        for (at = i; at && numbers[at - 1] > number; at--) {
            numbers[at] = numbers[at - 1];
            tags[at] = tags[at - 1];
        }
        numbers[at] = number;
        tags[at] = own;
    }
}

/* Before and after, each number is the one of `cells` that its tag names. None is NaN or -0.0. */
static void sort_tagged(const double *cells, double *restrict numbers, tag *restrict tags,
                        int64_t count)
{
    enum { FEW = 12, EXTRA_BITS = 4 /* of a digit, which make ties rare */ };
    if (count <= FEW) {
        sort_by_insertion(numbers, tags, count);
        return;
    }
    const int digit_bits = (int)tdb_min(bits_in((uint64_t)count) / 2 + EXTRA_BITS, MOST_DIGIT_BITS);
    find_digits(numbers, tags, count, digit_bits);
    sort_by_digits(tags, (tag *)numbers, count, digit_bits);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = cells[tags[i].index];
    for (int64_t settled = 0, end; (end = next_descent(numbers, settled + 1, count)) < count;
         settled = end) {
        const uint32_t tied = tags[end].digits;
        int64_t start = end;
        while (start > settled && tags[start - 1].digits == tied)
            start--;
        while (end < count && tags[end].digits == tied)
            end++;
        sort_tagged(cells, numbers + start, tags + start, end - start);
    }
}
