#include "ops/scan/top.h"

#include <string.h>

#include "base/shape.h"

/* The slots of a top that is buffered. The second has their count as its index. */
enum { BAR, COUNT, BUFFER };

enum { FEW = 8 }; /* that are sorted by insertion */

static const tdb_candidate nobody = {INT64_MAX, INT64_MIN};

tdb_top_form tdb_top_form_for(int64_t k, int64_t length)
{
    return (tdb_top_form){k, k <= TDB_MOST_IN_ORDER ? k : BUFFER + k + tdb_min(k, length - k + 1)};
}

void tdb_top_clear(tdb_top_form form, tdb_candidate *top)
{
    if (form.k > TDB_MOST_IN_ORDER) {
        top[BAR] = nobody;
        top[COUNT].index = 0;
        return;
    }
    for (int64_t i = 0; i < form.k; i++)
        top[i] = nobody;
}

/* Field by field: a load of both at once would wait for the two stores of the last swap. */
static void swap(tdb_candidate *a, tdb_candidate *b)
{
    const int64_t index = a->index;
    a->index = b->index;
    b->index = index;
    const int64_t key = a->key;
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

void tdb_top_append(tdb_top_form form, tdb_candidate *top, tdb_candidate fresh)
{
    tdb_candidate *buffer = top + BUFFER;
    int64_t *count = &top[COUNT].index;
    buffer[(*count)++] = fresh;
    if (BUFFER + *count < form.slots)
        return;
    select_best(buffer, *count, form.k);
    *count = form.k;
    top[BAR] = buffer[form.k - 1];
}

void tdb_top_rank(tdb_top_form form, tdb_candidate *top)
{
    const int64_t k = form.k;
    if (k <= TDB_MOST_IN_ORDER) {
        for (int64_t i = 0; i < k / 2; i++)
            swap(&top[i], &top[k - 1 - i]);
        return;
    }
    const int64_t count = top[COUNT].index, winners = tdb_min(count, k);
    if (count > k)
        select_best(top + BUFFER, count, k);
    memmove(top, top + BUFFER, (size_t)winners * sizeof *top);
    sort_best_first(top, winners);
    for (int64_t i = winners; i < k; i++)
        top[i] = nobody;
}
