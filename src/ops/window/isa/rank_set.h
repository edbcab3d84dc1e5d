/* A set of ranks, which finds its member at a place quickly if it was last asked for one nearby.
 *
 *  1. Level 0 has a bit for each rank, and each other level one for each word below that is not 0.
 *  2. The last rank is always a member. So the top word is never 0, and every search ends. */
#pragma once

#include <string.h>
#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include "kernel/kernel.h"

enum { MOST_LEVELS = 6 };

typedef struct rank_set {
    uint64_t *levels[MOST_LEVELS];
} rank_set;

/* A word of level 0, and how many members there are before it. */
typedef struct cursor {
    int64_t word, below;
} cursor;

/* In `words`, which are a bit more than one for each 63 ranks. */
static rank_set set_of_last(int64_t last, uint64_t *words)
{
    rank_set set;
    for (int level = 0; level < MOST_LEVELS; level++, last /= 64) {
        set.levels[level] = memset(words, 0, (size_t)(last / 64) * sizeof *words);
        words += last / 64;
        *words++ = UINT64_C(1) << last % 64;
    }
    return set;
}

/* Returns whether its word was 0, or is now. */
TDB_INLINE bool flip_bit(uint64_t *words, uint32_t index)
{
    const uint64_t bit = UINT64_C(1) << index % 64;
    return !((words[index / 64] ^= bit) & ~bit);
}

/* Add a rank if `change` is 1, or take it out if that is -1. */
TDB_INLINE void change_member(const rank_set *set, cursor *at, uint32_t rank, int change)
{
    at->below += rank / 64 < at->word ? change : 0;
    if (__builtin_expect(flip_bit(set->levels[0], rank), false))
        for (int level = 1; flip_bit(set->levels[level], rank /= 64);)
            level++;
}

/* The nearest bit of a level that is set, after `index`; and the same before it. */
static int64_t bit_after(uint64_t *const *level, int64_t index)
{
    const uint64_t later = (*level)[index / 64] >> index % 64 >> 1;
    if (later)
        return index + 1 + __builtin_ctzll(later);
    const int64_t word = bit_after(level + 1, index / 64);
    return 64 * word + __builtin_ctzll((*level)[word]);
}

static int64_t bit_before(uint64_t *const *level, int64_t index)
{
    const uint64_t earlier = (*level)[index / 64] << (63 - index % 64) << 1;
    if (earlier)
        return index - 1 - __builtin_clzll(earlier);
    const int64_t word = bit_before(level + 1, index / 64);
    return 64 * word + 63 - __builtin_clzll((*level)[word]);
}

#ifdef __AVX512F__ /* Some processors with only AVX2 take hundreds of cycles for this. */

TDB_INLINE int nth_bit(uint64_t word, int64_t n)
{
    return __builtin_ctzll(_pdep_u64(UINT64_C(1) << n, word));
}

#else

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* How many bytes have a running total of at most `n`. */
TDB_INLINE int bytes_within(uint64_t totals, uint64_t n)
{
    return (int)(EACH_BYTE((EACH_BYTE(n | 0x80) - totals) >> 7 & EACH_BYTE(1)) >> 56);
}

/* Find its byte by the counts of all, and then do the same with a byte for each bit of that one. */
TDB_INLINE int nth_bit(uint64_t word, int64_t n)
{
    uint64_t counts = word - (word >> 1 & EACH_BYTE(0x55));
    counts = (counts & EACH_BYTE(0x33)) + (counts >> 2 & EACH_BYTE(0x33));
    const uint64_t totals = EACH_BYTE((counts + (counts >> 4)) & EACH_BYTE(0x0f));
    const int skipped = 8 * bytes_within(totals, (uint64_t)n);
    const uint64_t apart = EACH_BYTE(word >> skipped & 0xff) & UINT64_C(0x8040201008040201);
    const uint64_t bits = (apart + EACH_BYTE(0x7f)) >> 7 & EACH_BYTE(1);
    return skipped + bytes_within(EACH_BYTE(bits), (uint64_t)n - (totals << 8 >> skipped & 0xff));
}

#endif

/* The member that has so many below it, and the next. The first may not be the last rank. */
TDB_INLINE void find_members(const rank_set *set, cursor *at, int64_t place, int64_t members[2])
{
    const uint64_t *words = set->levels[0];
    while (__builtin_expect(place < at->below, false)) {
        at->word = bit_before(set->levels + 1, at->word);
        at->below -= __builtin_popcountll(words[at->word]);
    }
    while (__builtin_expect(place >= at->below + __builtin_popcountll(words[at->word]), false)) {
        at->below += __builtin_popcountll(words[at->word]);
        at->word = bit_after(set->levels + 1, at->word);
    }
    const int bit = nth_bit(words[at->word], place - at->below);
    const uint64_t later = words[at->word] >> bit >> 1;
    members[0] = 64 * at->word + bit;
    members[1] =
        later ? members[0] + 1 + __builtin_ctzll(later) : bit_after(set->levels, members[0]);
}
