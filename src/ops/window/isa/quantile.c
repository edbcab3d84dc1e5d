/* Running quantiles. Short windows are kept sorted, for many lanes at once and without a branch.
 * Long ones are split at the quantile into two heaps, lane by lane. */
#include <math.h>

#include "base/error.h"
#include "base/job.h"
#include "base/memory.h"
#include "ops/window/running.h"

enum {
    LANES = 16,
    ROWS_AHEAD = 8,
    LEAST_SORTED_LANES = 4,
    MOST_SORTED_BYTES = 768 /* in a window */
};

static const char *row_at(const tdb_rows *rows, int64_t position)
{
    return position >= rows->first && position < rows->end
               ? rows->data + (position - rows->first) * rows->row
               : NULL;
}

/* How many numbers the window needs for a result. */
static int64_t needed(const tdb_running *run, const tdb_rows *x, int64_t window)
{
    const int64_t cells = tdb_min(window + run->length, x->end) - tdb_max(window, x->first);
    return tdb_max((int64_t)run->least, run->skips_nan ? 1 : cells);
}

/* ---- Sorted windows. A missing cell is an infinity there, which the count leaves out. ---- */

/* Unrolled first, it would not be vectorised. */
#define FOR_LANES(i) _Pragma("GCC unroll 2") for (int i = 0; i < LANES; i++)

#define DEFINE_SORTED(T)                                                                           \
    TDB_INLINE void take_##T(const char *row, int lanes, int change, T *restrict values,           \
                             int *restrict counts)                                                 \
    {                                                                                              \
        T few[LANES];                                                                              \
        if (!row || lanes < LANES)                                                                 \
            for (int i = 0; i < LANES; i++)                                                        \
                few[i] = row && i < lanes ? ((const T *)row)[i] : NAN;                             \
        const T *cells = row && lanes == LANES ? (const T *)row : few;                             \
        FOR_LANES(i)                                                                               \
        {                                                                                          \
            counts[i] += cells[i] == cells[i] ? change : 0;                                        \
            values[i] = cells[i] < INFINITY ? cells[i] + 0 : (T)INFINITY;                          \
        }                                                                                          \
    }                                                                                              \
    /* Close the gap that `old` leaves, and open one for `new`, in one sweep. */                   \
    TDB_INLINE void replace_##T(T(*restrict sorted)[LANES], int64_t length, const T *restrict old, \
                                const T *restrict new)                                             \
    {                                                                                              \
        T below[LANES];                                                                            \
        FOR_LANES(i)                                                                               \
        below[i] = -INFINITY;                                                                      \
        for (int64_t k = 0; k < length; k++)                                                       \
            FOR_LANES(i)                                                                           \
            {                                                                                      \
                const T here = sorted[k][i], above = sorted[k + 1][i];                             \
                const T kept = here < old[i] ? here : above;                                       \
                const T lower = kept < new[i] ? kept : new[i];                                     \
                sorted[k][i] = lower > below[i] ? lower : below[i];                                \
                below[i] = kept;                                                                   \
            }                                                                                      \
    }                                                                                              \
    static void by_sorting_##T(const tdb_running *run, tdb_rows x, tdb_rows out, int lanes,        \
                               void *work)                                                         \
    {                                                                                              \
        const int64_t length = run->length;                                                        \
        T(*sorted)[LANES] = work, old[LANES], new[LANES];                                          \
        int counts[LANES] = {0};                                                                   \
        for (int64_t k = 0; k <= length; k++)                                                      \
            FOR_LANES(i)                                                                           \
        sorted[k][i] = INFINITY;                                                                   \
        for (int64_t window = out.first - length + 1; window < out.end; window++) {                \
            T *results = (T *)row_at(&out, window);                                                \
            __builtin_prefetch(row_at(&x, window + length + ROWS_AHEAD));                          \
            __builtin_prefetch(row_at(&out, window + ROWS_AHEAD));                                 \
            take_##T(window > out.first ? row_at(&x, window - 1) : NULL, lanes, -1, old, counts);  \
            take_##T(row_at(&x, window + length - 1), lanes, 1, new, counts);                      \
            replace_##T(sorted, length, old, new);                                                 \
            const int64_t least = needed(run, &x, window);                                         \
            for (int i = 0; results && i < lanes; i++) {                                           \
                const tdb_bracket at = run->quantiles[counts[i]];                                  \
                const T low = sorted[at.place][i], high = sorted[at.place + 1][i];                 \
                results[i] = counts[i] < least ? NAN : (T)tdb_interpolate(low, high, at.fraction); \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_SORTED(float)
DEFINE_SORTED(double)

/* ---- Heaps. Both have their least key on top, so the lower one holds its values negated. ---- */

enum { LOWER, UPPER, ABSENT = -1 };

typedef struct item {
    double key;
    int64_t slot; /* of its cell, in a ring as long as the window */
} item;

typedef struct heaps {
    item *items[2];
    int64_t count[2];
    int64_t *places; /* for each slot: twice the index of its item, plus its side */
} heaps;

TDB_INLINE void put(heaps *h, int side, int64_t index, item it)
{
    h->items[side][index] = it;
    h->places[it.slot] = 2 * index + side;
}

/* Put an item where it belongs, given a hole at `index`. */
static void settle(heaps *h, int side, int64_t index, item it)
{
    const item *items = h->items[side];
    const int64_t count = h->count[side];
    for (; index && it.key < items[(index - 1) / 2].key; index = (index - 1) / 2)
        put(h, side, index, items[(index - 1) / 2]);
    for (int64_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && items[child + 1].key < items[child].key;
        if (items[child].key >= it.key)
            break;
        put(h, side, index, items[child]);
    }
    put(h, side, index, it);
}

static void take_out(heaps *h, int side, int64_t index)
{
    h->places[h->items[side][index].slot] = ABSENT;
    if (index < --h->count[side])
        settle(h, side, index, h->items[side][h->count[side]]);
}

static item crossed(item it)
{
    return (item){-it.key, it.slot};
}

/* The slot's cell, if any, gives way to `value`, unless that is NaN. */
static void replace(heaps *h, int64_t slot, double value)
{
    const int64_t place = h->places[slot];
    const int side = place == ABSENT ? LOWER : (int)(place & 1);
    if (value != value) {
        if (place != ABSENT)
            take_out(h, side, place / 2);
        return;
    }
    const int64_t index = place == ABSENT ? h->count[side]++ : place / 2;
    settle(h, side, index, (item){side == LOWER ? -value : value, slot});
    if (h->count[LOWER] && h->count[UPPER] && -h->items[LOWER]->key > h->items[UPPER]->key) {
        const item lower = *h->items[LOWER], upper = *h->items[UPPER];
        settle(h, LOWER, 0, crossed(upper));
        settle(h, UPPER, 0, crossed(lower));
    }
}

/* Have the lower heap end at the quantile's rank. */
static void balance(heaps *h, const tdb_running *run)
{
    const int64_t count = h->count[LOWER] + h->count[UPPER];
    const int64_t wanted = count ? run->quantiles[count].place + 1 : 0;
    while (h->count[LOWER] != wanted) {
        const int from = h->count[LOWER] > wanted ? LOWER : UPPER;
        const item top = *h->items[from];
        take_out(h, from, 0);
        settle(h, !from, h->count[!from]++, crossed(top));
    }
}

static void by_heaps(const tdb_running *run, tdb_rows x, tdb_rows out, void *work)
{
    const int64_t length = run->length;
    const bool floats = run->from == TDB_ROW_FLOATS;
    heaps h = {{work, (item *)work + length}, .places = (int64_t *)((item *)work + 2 * length)};
    for (int64_t slot = 0; slot < length; slot++)
        h.places[slot] = ABSENT;
    for (int64_t window = out.first - length + 1, slot = 0; window < out.end; window++) {
        const char *cell = row_at(&x, window + length - 1);
        replace(&h, slot,
                !cell ? NAN : (floats ? *(const float *)cell : *(const double *)cell) + 0);
        balance(&h, run);
        slot = slot + 1 < length ? slot + 1 : 0;
        if (window < out.first)
            continue;
        const int64_t count = h.count[LOWER] + h.count[UPPER];
        double result = NAN;
        if (count >= needed(run, &x, window))
            result =
                tdb_interpolate(-h.items[LOWER]->key, h.count[UPPER] ? h.items[UPPER]->key : NAN,
                                run->quantiles[count].fraction);
        if (floats)
            *(float *)row_at(&out, window) = (float)result;
        else
            *(double *)row_at(&out, window) = result;
    }
}

tdb_status TDB_ISA_NAME(tdb_running_quantile)(const tdb_running *run, const tdb_slide *slide)
{
    const int64_t size = (int64_t)tdb_row_size(run->from), length = run->length;
    const bool sorts = slide->inner >= LEAST_SORTED_LANES && length * size <= MOST_SORTED_BYTES;
    const int64_t lanes = sorts ? LANES : 1;
    void *work = tdb_scratch(sorts ? (size_t)((length + 1) * LANES * size)
                                   : (size_t)length * (2 * sizeof(item) + sizeof(int64_t)));
    if (!work)
        return TDB_ENOMEM;
    tdb_rows x = slide->tail, out = slide->out;
    for (int64_t lane = 0; lane < slide->inner; lane += lanes) {
        if (sorts)
            (size == sizeof(float) ? by_sorting_float : by_sorting_double)(
                run, x, out, (int)tdb_min(lanes, slide->inner - lane), work);
        else
            by_heaps(run, x, out, work);
        x.data += lanes * size;
        out.data += lanes * size;
        TDB_TRY(tdb_job_poll());
    }
    return TDB_OK;
}
