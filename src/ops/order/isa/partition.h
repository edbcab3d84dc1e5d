/* The two steps of a quicksort, for the type `key`: partitioning in place, and sorting a few.
 * Neither has a branch that depends on a key. */
#pragma once

#include <string.h>

#include "ops/order/kernels.h"

/* Put the keys that are at most `pivot` first, and return their number. */
static int64_t partition_singly(key *keys, int64_t count, key pivot)
{
    int64_t low = 0;
    for (int64_t i = 0; i < count; i++) {
        const key k = keys[i];
        keys[i] = keys[low];
        keys[low] = k;
        low += k <= pivot;
    }
    return low;
}

#ifndef __AVX2__

enum { FEW = 16 };

static int64_t partition(key *keys, int64_t count, key pivot)
{
    return partition_singly(keys, count, pivot);
}

static void sort_few(key *keys, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const key k = keys[i];
        int64_t at = i;
        for (; at && keys[at - 1] > k; at--)
            keys[at] = keys[at - 1];
        keys[at] = k;
    }
}

#else

#include <immintrin.h>

/* A vector is moved about as eight words, of which a key is one or two. */
typedef __m256i vector;
enum { WORDS = sizeof(key) / 4, WIDTH = 8 / WORDS, BLOCK_VECTORS = 4, MOST_VECTORS = 16 };
enum { BLOCK = BLOCK_VECTORS * WIDTH, FEW = MOST_VECTORS * WIDTH };

TDB_INLINE vector load(const key *from)
{
    return _mm256_loadu_si256((const vector *)from);
}

TDB_INLINE void store(key *to, vector v)
{
    _mm256_storeu_si256((vector *)to, v);
}

TDB_INLINE vector splat(key k)
{
    return WORDS == 1 ? _mm256_set1_epi32((int32_t)k) : _mm256_set1_epi64x(k);
}

TDB_INLINE vector greater(vector a, vector b)
{
    return WORDS == 1 ? _mm256_cmpgt_epi32(a, b) : _mm256_cmpgt_epi64(a, b);
}

TDB_INLINE vector word_numbers(void)
{
    return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
}

/* For each set of words: four bits for each place, naming the word that goes there so that the set
 * comes last. Both parts keep their order, and so the words of a key stay together. */
#define MEMBERS(set) __builtin_popcount(set)
#define PLACE(set, word) \
    ((set) >> (word)&1 ? 8 - MEMBERS((set) >> (word)) : (word)-MEMBERS((set) & ((1 << (word)) - 1)))
#define MOVE(set, word) ((uint32_t)(word) << 4 * PLACE(set, word))
#define ORDER(set)                                                                             \
    (MOVE(set, 1) | MOVE(set, 2) | MOVE(set, 3) | MOVE(set, 4) | MOVE(set, 5) | MOVE(set, 6) | \
     MOVE(set, 7))
#define ORDERS4(set) ORDER(set), ORDER((set) + 1), ORDER((set) + 2), ORDER((set) + 3)
#define ORDERS16(set) ORDERS4(set), ORDERS4((set) + 4), ORDERS4((set) + 8), ORDERS4((set) + 12)
#define ORDERS64(set) \
    ORDERS16(set), ORDERS16((set) + 16), ORDERS16((set) + 32), ORDERS16((set) + 48)
static const uint32_t orders[256] = {ORDERS64(0), ORDERS64(64), ORDERS64(128), ORDERS64(192)};

/* The room that is left between the low keys and the high ones. */
typedef struct gap {
    key *start, *end;
} gap;

/* A whole vector is written at both ends, and only its part that belongs there is kept. */
TDB_INLINE void deal(gap *room, vector v, vector pivot)
{
    const unsigned high = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(greater(v, pivot)));
    const size_t high_bytes = 4 * (size_t)__builtin_popcount(high);
    v = _mm256_permutevar8x32_epi32(v, _mm256_srlv_epi32(_mm256_set1_epi32((int)orders[high]),
                                                         _mm256_slli_epi32(word_numbers(), 2)));
    store(room->start, v);
    store(room->end - WIDTH, v);
    room->start = (key *)((char *)room->start + sizeof v - high_bytes);
    room->end = (key *)((char *)room->end - high_bytes);
}

/* A block from each end is set aside. Reading on at the end with less room then always leaves room
 * for a block at both. */
static int64_t partition(key *keys, int64_t count, key pivot)
{
    if (count < 2L * BLOCK)
        return partition_singly(keys, count, pivot);
    const vector pivots = splat(pivot);
    key aside[3 * BLOCK];
    gap room = {keys, keys + count}, unread = {keys + BLOCK, keys + count - BLOCK};
    memcpy(aside, keys, BLOCK * sizeof(key));
    memcpy(aside + BLOCK, unread.end, BLOCK * sizeof(key));
    while (unread.end - unread.start >= BLOCK) {
        const bool at_start = unread.start - room.start <= room.end - unread.end;
        const key *from = at_start ? unread.start : unread.end - BLOCK;
        unread.start += at_start ? BLOCK : 0;
        unread.end -= at_start ? 0 : BLOCK;
        vector block[BLOCK_VECTORS];
        for (int64_t i = 0; i < BLOCK_VECTORS; i++)
            block[i] = load(from + i * WIDTH);
        for (int i = 0; i < BLOCK_VECTORS; i++)
            deal(&room, block[i], pivots);
    }
    memcpy(aside + 2L * BLOCK, unread.start, BLOCK * sizeof(key));
    int64_t rest = room.end - room.start;
    while (rest % WIDTH) {
        const key k = aside[--rest];
        *room.start = room.end[-1] = k;
        room.start += k <= pivot;
        room.end -= k > pivot;
    }
    for (int64_t i = 0; i < rest; i += WIDTH)
        deal(&room, load(aside + i), pivots);
    return room.start - keys;
}

/* Key i of the result is key i ^ `flips` of `v`. */
TDB_INLINE vector flipped(vector v, int flips)
{
    v = flips * WORDS & 4 ? _mm256_permute2x128_si256(v, v, 1) : v;
    switch (flips * WORDS & 3) {
    case 1: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(2, 3, 0, 1));
    case 2: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(1, 0, 3, 2));
    case 3: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(0, 1, 2, 3));
    default: return v;
    }
}

TDB_INLINE void order_pair(vector *low, vector *high)
{
    const vector a = *low, b = *high, swap = greater(a, b) & (a ^ b);
    *low = WORDS == 1 ? _mm256_min_epi32(a, b) : _mm256_xor_si256(a, swap);
    *high = WORDS == 1 ? _mm256_max_epi32(a, b) : _mm256_xor_si256(b, swap);
}

/* Order each pair of keys i and i ^ `flips`, whose highest bit is `top`. */
TDB_INLINE vector order_within(vector v, int flips, int top)
{
    vector other = flipped(v, flips);
    order_pair(&v, &other);
    switch (top * WORDS) {
    case 1: return _mm256_blend_epi32(v, other, 0xaa);
    case 2: return _mm256_blend_epi32(v, other, 0xcc);
    default: return _mm256_blend_epi32(v, other, 0xf0);
    }
}

/* The steps of a bitonic merge from pairs `distance` apart down to neighbours. */
TDB_INLINE vector settle(vector v, int distance)
{
    v = distance >= 4 ? order_within(v, 4, 4) : v;
    v = distance >= 2 ? order_within(v, 2, 2) : v;
    return distance >= 1 ? order_within(v, 1, 1) : v;
}

TDB_INLINE vector sort_vector(vector v)
{
    v = settle(order_within(order_within(v, 1, 1), 3, 2), 1);
    return WIDTH == 8 ? settle(order_within(v, 7, 4), 2) : v;
}

TDB_INLINE void order_vectors(vector *v, int count, int distance)
{
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
        if (i & distance)
            order_pair(&v[i ^ distance], &v[i]);
}

/* Merge each two sorted runs of `run` vectors. */
TDB_INLINE void merge_runs(vector *v, int count, int run)
{
    if (run >= count)
        return;
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
        if (i & run) {
            v[i] = flipped(v[i], WIDTH - 1);
            order_pair(&v[i ^ (2 * run - 1)], &v[i]);
        }
    order_vectors(v, count, run / 2);
    order_vectors(v, count, run / 4);
    order_vectors(v, count, run / 8);
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
        v[i] = settle(v[i], WIDTH / 2);
}

/* Which words of vector `index` hold any of `count` keys. */
TDB_INLINE vector present(int64_t count, int64_t index)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(count * WORDS - 8 * index)), word_numbers());
}

/* A bitonic network, padded with the last key. */
TDB_INLINE void sort_vectors(key *keys, int64_t count, int vectors)
{
    vector v[MOST_VECTORS];
    key padded[FEW];
#pragma GCC unroll 16
    for (int64_t i = 0; i < vectors; i++) {
        const vector mask = present(count, i);
        const key *from = keys + tdb_min(i * WIDTH, count);
        v[i] = sort_vector(i < vectors / 2
                               ? load(from)
                               : _mm256_blendv_epi8(splat(LAST_KEY),
                                                    _mm256_maskload_epi32((const int *)from, mask),
                                                    mask));
    }
    merge_runs(v, vectors, 1);
    merge_runs(v, vectors, 2);
    merge_runs(v, vectors, 4);
    merge_runs(v, vectors, 8);
#pragma GCC unroll 16
    for (int64_t i = 0; i < vectors; i++)
        store(padded + i * WIDTH, v[i]);
    memcpy(keys, padded, (size_t)count * sizeof *keys);
}

static void sort_few(key *keys, int64_t count)
{
    if (count > 8L * WIDTH)
        sort_vectors(keys, count, 16);
    else if (count > 4L * WIDTH)
        sort_vectors(keys, count, 8);
    else if (count > 2L * WIDTH)
        sort_vectors(keys, count, 4);
    else if (count > WIDTH)
        sort_vectors(keys, count, 2);
    else if (count > 1)
        sort_vectors(keys, count, 1);
}

#endif
