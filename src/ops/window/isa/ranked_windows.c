/* Quantiles of long windows. The numbers of a span are sorted once. A window is then the set of
 * their ranks, which each step changes by two bits. */
#include <assert.h>

#include "ops/window/isa/brackets.h"
#include "ops/window/isa/rank_set.h"
#include "ops/window/isa/tagged_sort.h"

typedef struct span {
    int64_t rows; /* of all its windows, whether they are there or not */
    double *cells, *sorted;
    tag *tags;
    /* For each row. Those without a number share one past the others, and no result depends on its
     * bit. That lies beside the set's last, so it never empties a word. */
    uint32_t *ranks, missing;
    rank_set set;
} span;

static span lay_out(int64_t rows, void *work)
{
    span s = {rows, work, .missing = (uint32_t)(rows + rows % 2)};
    s.sorted = s.cells + rows;
    s.tags = (tag *)(s.sorted + s.missing + 2);
    s.ranks = (uint32_t *)(s.tags + rows);
    s.set = set_of_last(s.missing + 1, (uint64_t *)(s.ranks + s.missing));
    s.sorted[s.missing] = s.sorted[s.missing + 1] = INFINITY;
    assert((char *)(s.set.levels[MOST_LEVELS - 1] + 1) <= (char *)work + tdb_ranked_bytes(rows));
    return s;
}

/* Rank the cells of `x`, which are the span's from row `first` on. Returns how many are numbers. */
static int64_t rank_cells(const span *s, const tdb_rows *x, tdb_row_form form, int64_t first)
{
    const int64_t cells = x->end - x->first;
    int64_t count = 0;
    for (int64_t i = 0; i < cells; i++) {
        s->cells[i] = (form == TDB_ROW_FLOATS ? ((float *)x->data)[i] : ((double *)x->data)[i]) + 0;
        s->tags[i] = (tag){(uint32_t)i};
        s->sorted[i] = s->cells[i];
        count += s->cells[i] == s->cells[i];
    }
    if (count && count < cells)
        for (int64_t i = 0, kept = 0; i < cells; i++) {
            const double cell = s->cells[i];
            s->tags[kept].index = (uint32_t)i;
            s->sorted[kept] = cell;
            kept += cell == cell;
        }
    sort_tagged(s->cells, s->sorted, s->tags, count);
    for (int64_t row = 0, rows = s->rows; row < rows; row++)
        s->ranks[row] = s->missing;
    for (int64_t rank = 0; rank < count; rank++)
        s->ranks[first + s->tags[rank].index] = (uint32_t)rank;
    return count;
}

/* Between steps it lacks its last row. */
typedef struct window {
    int64_t first; /* row, in the span */
    int64_t count; /* of numbers */
    cursor at;
} window;

TDB_INLINE void change_row(const span *s, window *w, int64_t row, int change)
{
    const uint32_t rank = s->ranks[row];
    change_member(&s->set, &w->at, rank, change);
    w->count += rank != s->missing ? change : 0;
}

/* Take some steps. `b` comes with the numbers that each window needs, as if it lacked them all. */
TDB_INLINE void find_brackets(const tdb_running *run, const span *s, window *w, int64_t steps,
                              brackets *restrict b)
{
    for (int64_t i = 0; i < steps; i++) {
        change_row(s, w, w->first + run->length - 1, 1);
        if ((b->lacking[i] -= w->count) <= 0) {
            const tdb_bracket wanted = run->quantiles[w->count];
            int64_t members[2];
            find_members(&s->set, &w->at, wanted.place, members);
            b->low[i] = s->sorted[members[0]];
            b->high[i] = s->sorted[members[1]];
            b->fraction[i] = wanted.fraction;
        }
        change_row(s, w, w->first++, -1);
    }
}

void TDB_ISA_NAME(tdb_ranked_windows)(const tdb_running *given, tdb_rows x, tdb_rows out,
                                      void *work)
{
    const tdb_running run = *given; /* which no store can change */
    const int64_t windows = out.end - out.first;
    const span s = lay_out(windows + run.length - 1, work);
    if (rank_cells(&s, &x, run.from, x.first - out.first) < (int64_t)run.least) {
        const tdb_scalar nan =
            run.to == TDB_ROW_FLOATS ? (tdb_scalar){.f32 = NAN} : (tdb_scalar){.f64 = NAN};
        tdb_fill_flat((size_t)windows, (size_t)out.row, out.data, &nan);
        return;
    }
    window w = {0};
    brackets b = {0};
    for (int64_t row = 0; row < run.length - 1; row++)
        change_row(&s, &w, row, 1);
    for (int64_t first = 0; first < windows; first += MOST_BRACKETS) {
        const int64_t steps = tdb_min(MOST_BRACKETS, windows - first);
        for (int64_t i = 0; i < steps; i++)
            b.lacking[i] = numbers_needed(&run, &x, out.first + first + i);
        find_brackets(&run, &s, &w, steps, &b);
        put_results(&b, steps, run.to, out.data + first * out.row);
    }
}
