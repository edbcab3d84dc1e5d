/* How far apart cells are, and where those that differ lie. */
#include <math.h>

#include "base/words.h"
#include "ops/diff/compare.h"

enum { STRIP = 1024 };

#define INTEGER_GAPS(name, type)                                               \
    static void name(size_t count, double *gaps, const type *a, const type *b) \
    {                                                                          \
        for (size_t i = 0; i < count; i++)                                     \
            gaps[i] = (double)(a[i] < b[i] ? (uint64_t)b[i] - (uint64_t)a[i]   \
                                           : (uint64_t)a[i] - (uint64_t)b[i]); \
    }

INTEGER_GAPS(signed_gaps, int64_t)
INTEGER_GAPS(unsigned_gaps, uint64_t)

/* Equal infinities are no distance apart. */
static double distance(double a, double b)
{
    return a == b ? 0 : fabs(a - b);
}

static void real_gaps(size_t count, double *gaps, const double *a, const double *b)
{
    for (size_t i = 0; i < count; i++)
        gaps[i] = isnan(a[i]) && isnan(b[i]) ? 0 : distance(a[i], b[i]);
}

static void complex_gaps(size_t count, double *gaps, const double *a, const double *b)
{
    for (size_t i = 0; i < count; i++, a += 2, b += 2) {
        const int missing = (isnan(a[0]) || isnan(a[1])) + (isnan(b[0]) || isnan(b[1]));
        gaps[i] = missing == 2   ? 0
                  : missing == 1 ? NAN
                                 : hypot(distance(a[0], b[0]), distance(a[1], b[1]));
    }
}

static void text_gaps(const tdb_recoding *r, size_t count, double *gaps, const int32_t *a,
                      const int32_t *b)
{
    const int32_t *table = (const int32_t *)r->table.data;
    for (size_t i = 0; i < count; i++) {
        const int32_t code = table && a[i] >= 0 && a[i] < r->words ? table[a[i]] : a[i];
        gaps[i] = code == b[i] ? 0 : code == TDB_MISSING_TEXT || b[i] == TDB_MISSING_TEXT ? NAN : 1;
    }
}

void tdb_gaps(void *comparison, size_t count, void *gaps, const void *old, const void *now)
{
    const tdb_comparison *c = comparison;
    switch (c->dtype) {
    case TDB_INT32: text_gaps(&c->recoding, count, gaps, old, now); break;
    case TDB_INT64: signed_gaps(count, gaps, old, now); break;
    case TDB_UINT64: unsigned_gaps(count, gaps, old, now); break;
    case TDB_FLOAT64: real_gaps(count, gaps, old, now); break;
    default: complex_gaps(count, gaps, old, now);
    }
}

/* The gaps of up to a strip of the two sides' own values, from cell `first` on. */
static void measure(tdb_comparison *c, void *const values[2], size_t first, size_t count,
                    double *gaps, tdb_scalar (*room)[STRIP])
{
    const void *wide[2];
    for (int side = 0; side < 2; side++) {
        const tdb_dtype own = tdb_cell_dtype(c->stored[side]->schema.dtype);
        wide[side] = (const char *)values[side] + first * tdb_dtype_size(own);
        if (own != c->dtype) {
            tdb_cast_kernel(c->dtype, own)(count, room[side], wide[side], NULL);
            wide[side] = room[side];
        }
    }
    tdb_gaps(c, count, gaps, wide[TDB_OLD], wide[TDB_NEW]);
}

static void include(tdb_differing *t, int rank, const int64_t *low, const int64_t *high)
{
    for (int axis = 0; axis < rank; axis++) {
        t->low[axis] = t->cells ? tdb_min(t->low[axis], low[axis]) : low[axis];
        t->high[axis] = t->cells ? tdb_max(t->high[axis], high[axis]) : high[axis];
    }
}

static void add_gaps(tdb_differing *t, size_t count, const double *gaps)
{
    int64_t cells = 0, missing = 0;
    double largest = t->largest;
    for (size_t i = 0; i < count; i++) {
        cells += gaps[i] != 0;
        missing += gaps[i] != gaps[i];
        largest = gaps[i] > largest ? gaps[i] : largest;
    }
    t->cells += cells;
    t->missing += missing;
    t->largest = largest;
}

/* A run of cells along the last axis, which starts at `at`. */
static void add_run(tdb_differing *t, int rank, const int64_t *at, size_t count, const double *gaps)
{
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
    size_t first = 0;
    while (first < count && gaps[first] == 0)
        first++;
    if (first == count)
        return;
    while (gaps[count - 1] == 0)
        count--;
    for (int axis = 0; axis < rank; axis++) {
        low[axis] = at[axis] + (axis == rank - 1 ? (int64_t)first : 0);
        high[axis] = at[axis] + (axis == rank - 1 ? (int64_t)count - 1 : 0);
    }
    include(t, rank, low, high);
    add_gaps(t, count - first, gaps + first);
}

/* The next cells of a box in row-major order. `at` moves past them. */
static void add_cells(tdb_differing *t, const tdb_box *box, int64_t *at, size_t count,
                      const double *gaps)
{
    const int last = box->rank - 1;
    for (size_t run; count; count -= run, gaps += run) {
        const int64_t left = last < 0 ? 1 : box->start[last] + box->count[last] - at[last];
        add_run(t, box->rank, at, run = tdb_min_size(count, (size_t)left), gaps);
        int64_t step = (int64_t)run;
        for (int axis = last;
             axis >= 0 && (at[axis] += step) == box->start[axis] + box->count[axis];
             axis--, step = 1)
            at[axis] = box->start[axis];
    }
}

static void merge(tdb_comparison *c, const tdb_differing *part)
{
    tdb_differing *all = &c->tally;
    pthread_mutex_lock(&c->tallying);
    if (part->cells)
        include(all, c->rank, part->low, part->high);
    all->visited += part->visited;
    all->cells += part->cells;
    all->missing += part->missing;
    all->largest = fmax(all->largest, part->largest);
    pthread_mutex_unlock(&c->tallying);
}

void tdb_tally_equal(tdb_comparison *c, int64_t cells)
{
    merge(c, &(tdb_differing){.visited = cells});
}

static bool have_same_bits(const tdb_comparison *c, size_t count, void *const values[2])
{
    const tdb_dtype dtype = c->stored[TDB_OLD]->schema.dtype;
    return dtype == c->stored[TDB_NEW]->schema.dtype && !c->recoding.count &&
           !memcmp(values[TDB_OLD], values[TDB_NEW], count * tdb_dtype_size(dtype));
}

tdb_status tdb_tally_box(tdb_comparison *c, const tdb_box *box, void *const values[2])
{
    tdb_differing t = {.visited = tdb_cells(box->rank, box->count)};
    const size_t cells = have_same_bits(c, (size_t)t.visited, values) ? 0 : (size_t)t.visited;
    tdb_scalar(*room)[STRIP] = tdb_scratch(2 * sizeof *room);
    double gaps[STRIP];
    int64_t at[TDB_MAX_RANK];
    if (!room)
        return TDB_ENOMEM;
    memcpy(at, box->start, (size_t)box->rank * sizeof *at);
    for (size_t first = 0; first < cells; first += STRIP) {
        const size_t count = tdb_min_size(cells - first, STRIP);
        measure(c, values, first, count, gaps, room);
        add_cells(&t, box, at, count, gaps);
    }
    merge(c, &t);
    return TDB_OK;
}

void tdb_tally_gaps(tdb_comparison *c, const tdb_box *box, const double *gaps)
{
    tdb_differing t = {.visited = tdb_cells(box->rank, box->count)};
    int64_t at[TDB_MAX_RANK];
    memcpy(at, box->start, (size_t)box->rank * sizeof *at);
    add_cells(&t, box, at, (size_t)t.visited, gaps);
    merge(c, &t);
}

tdb_status tdb_tally_entries(tdb_comparison *c, size_t count, int64_t *const *at,
                             void *const values[2])
{
    tdb_differing t = {.visited = (int64_t)count};
    tdb_scalar(*room)[STRIP] = tdb_scratch(2 * sizeof *room);
    double gaps[STRIP];
    int64_t cell[TDB_MAX_RANK];
    if (!room)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++) {
        if (i % STRIP == 0)
            measure(c, values, i, tdb_min_size(count - i, STRIP), gaps, room);
        if (gaps[i % STRIP] == 0)
            continue;
        for (int axis = 0; axis < c->rank; axis++)
            cell[axis] = at[axis][i];
        include(&t, c->rank, cell, cell);
        add_gaps(&t, 1, &gaps[i % STRIP]);
    }
    merge(c, &t);
    return TDB_OK;
}

void tdb_compare_fills(tdb_comparison *c)
{
    tdb_scalar fills[2];
    for (int side = 0; side < 2; side++) {
        const tdb_schema *schema = &c->stored[side]->schema;
        fills[side] = tdb_scalar_cast(c->dtype, tdb_cell_dtype(schema->dtype), &schema->fill);
    }
    tdb_gaps(c, 1, &c->fill_gap, &fills[TDB_OLD], &fills[TDB_NEW]);
}

/* They may be anywhere, so their box is all that was compared. */
void tdb_tally_rest(tdb_comparison *c)
{
    const int64_t *shape = c->common[TDB_NEW].count;
    tdb_differing rest = {.cells = tdb_cells(c->rank, shape) - c->tally.visited};
    if (c->fill_gap == 0 || !rest.cells)
        return;
    rest.missing = isnan(c->fill_gap) ? rest.cells : 0;
    rest.largest = c->fill_gap;
    for (int axis = 0; axis < c->rank; axis++)
        rest.high[axis] = shape[axis] - 1;
    merge(c, &rest);
}
