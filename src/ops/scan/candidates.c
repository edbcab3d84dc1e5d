#include "ops/scan/candidates.h"

#include <string.h>

#include "base/shape.h"

/* The slots of leaders that pile up. The second has their count as its index. */
enum { BAR, COUNT, PILE };

enum { FEW = 8 }; /* that are sorted by insertion */

static const tdb_candidate nobody = {INT64_MAX, 0};

tdb_contest tdb_contest_among(int64_t k, int64_t length)
{
    return (tdb_contest){k, k <= TDB_MOST_IN_ORDER ? k : PILE + k + tdb_min(k, length - k + 1)};
}

void tdb_leaders_clear(tdb_contest contest, tdb_candidate *leaders)
{
    if (contest.k > TDB_MOST_IN_ORDER) {
        leaders[BAR] = nobody;
        leaders[COUNT].index = 0;
        return;
    }
    for (int64_t i = 0; i < contest.k; i++)
        leaders[i] = nobody;
}

/* Field by field: a load of both at once would wait for the two stores of the last swap. */
static void swap(tdb_candidate *a, tdb_candidate *b)
{
    const int64_t index = a->index;
    a->index = b->index;
    b->index = index;
    const uint64_t key = a->key;
    a->key = b->key;
    b->key = key;
}

/* The median of three, from places that no ordinary pattern in the data follows. */
static int64_t choose_pivot(const tdb_candidate *items, int64_t count)
{
    const int64_t third = count / 3;
    if (third == 0)
        return 0;
    const uint64_t noise = (uint64_t)(count ^ items->index) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    const int64_t a = (int64_t)(noise * (uint32_t)third >> 32), b = a + third, c = b + third;
    const bool a_over_b = tdb_beats(items[a], items[b]);
    if (a_over_b == tdb_beats(items[b], items[c]))
        return b;
    return a_over_b == tdb_beats(items[a], items[c]) ? c : a;
}

/* Put a pivot after all that beat it, and return its place. There is no branch to guess. */
static int64_t partition(tdb_candidate *items, int64_t count)
{
    swap(&items[choose_pivot(items, count)], &items[count - 1]);
    const tdb_candidate pivot = items[count - 1];
    int64_t better = 0;
    for (int64_t i = 0; i < count - 1; i++) {
        const bool beats = tdb_beats(items[i], pivot);
        swap(&items[i], &items[better]);
        better += beats;
    }
    swap(&items[better], &items[count - 1]);
    return better;
}

/* Put the best k first, and the worst of those last among them. */
static void select_best(tdb_candidate *items, int64_t count, int64_t k)
{
    for (int64_t first = 0, end = count; end - first > 1;) {
        const int64_t pivot = first + partition(items + first, end - first);
        if (pivot <= k - 1)
            first = pivot + 1;
        if (pivot >= k - 1)
            end = pivot;
    }
}

static void sort_best_first(tdb_candidate *items, int64_t count)
{
    while (count > FEW) { /* only the smaller side recurses */
        const int64_t before = partition(items, count), after = count - before - 1;
        if (before < after) {
            sort_best_first(items, before);
            items += before + 1;
        } else {
            sort_best_first(items + before + 1, after);
        }
        count = tdb_max(before, after);
    }
    for (int64_t i = 1; i < count; i++)
        for (int64_t at = i; at && tdb_beats(items[at], items[at - 1]); at--)
            swap(&items[at], &items[at - 1]);
}

void tdb_leaders_pile(tdb_contest contest, tdb_candidate *leaders, tdb_candidate fresh)
{
    tdb_candidate *pile = leaders + PILE;
    int64_t *count = &leaders[COUNT].index;
    pile[(*count)++] = fresh;
    if (PILE + *count < contest.slots)
        return;
    select_best(pile, *count, contest.k);
    *count = contest.k;
    leaders[BAR] = pile[contest.k - 1];
}

void tdb_leaders_rank(tdb_contest contest, tdb_candidate *leaders)
{
    const int64_t k = contest.k;
    if (k <= TDB_MOST_IN_ORDER) {
        for (int64_t i = 0; i < k / 2; i++)
            swap(&leaders[i], &leaders[k - 1 - i]);
        return;
    }
    const int64_t count = leaders[COUNT].index, winners = tdb_min(count, k);
    if (count > k)
        select_best(leaders + PILE, count, k);
    memmove(leaders, leaders + PILE, (size_t)winners * sizeof *leaders);
    sort_best_first(leaders, winners);
    for (int64_t i = winners; i < k; i++)
        leaders[i] = nobody;
}
