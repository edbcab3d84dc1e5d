#include "sparse/rows.h"

#include "base/error.h"
#include "store/foresight.h"

enum { ROWS_IN_TASK = 32 };

bool tdb_rows_suit(const tdb_stored *tensor, int64_t count)
{
    /* Finding a row costs as much as sorting so many entries, or decoding that part of a page. */
    enum { ENTRIES = 256, ROWS_IN_PAGE = 3 };
    return tensor->entries / tensor->schema.shape[0] >= ENTRIES ||
           count / ROWS_IN_PAGE <= tensor->blocks;
}

/* The cells of the tensor that a pick has within [low, high) of the result. */
typedef struct bounds {
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
} bounds;

static void find_bounds(const tdb_rows *r, int64_t pick, const int64_t *low, const int64_t *high,
                        bounds *b)
{
    const bool starts = low && low[0] == pick, ends = high && high[0] == pick;
    for (int axis = 1; axis < r->sorted.rank; axis++) {
        b->low[axis] = starts ? low[axis] : 0;
        b->high[axis] = ends ? high[axis] : 0;
    }
    b->low[0] = r->rows[pick];
    b->high[0] = r->rows[pick] + !ends;
}

static tdb_status read_pick(const tdb_rows *r, int64_t pick, const int64_t *low,
                            const int64_t *high, tdb_columns *out)
{
    bounds b;
    find_bounds(r, pick, low, high, &b);
    TDB_TRY(r->scan.sorted.read(&r->scan.sorted, b.low, b.high, out));
    tdb_fill_flat(out->count, sizeof pick, out->at[0], &pick);
    return TDB_OK;
}

static tdb_status append_pick(const tdb_rows *r, int64_t pick, const int64_t *low,
                              const int64_t *high, size_t room, tdb_columns *out)
{
    tdb_columns row;
    const tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = read_pick(r, pick, low, high, &row);
    if (!status && row.count > room - out->count)
        status = TDB_DAMAGED("the entries of '%s' are out of order", r->scan.tensor->name);
    if (!status)
        tdb_columns_append(out, &row);
    tdb_scratch_release(mark);
    return status ? status : tdb_job_poll();
}

typedef struct counting {
    const tdb_scan *scan;
    bounds bounds;
    int64_t total;
} counting;

static tdb_status count_page(void *context, const tdb_head *head, tdb_overlap overlap)
{
    counting *c = context;
    const tdb_wanted wanted = {c->scan->region, c->bounds.low, c->bounds.high};
    int64_t count = 0;
    if (overlap)
        TDB_TRY(tdb_page_count(c->scan->tensor, head, &wanted, &count));
    c->total += count;
    return TDB_OK;
}

static tdb_status count_pick(const tdb_rows *r, int64_t pick, const int64_t *low,
                             const int64_t *high, int64_t *count)
{
    counting c = {&r->scan};
    find_bounds(r, pick, low, high, &c.bounds);
    TDB_TRY(tdb_scan_pages(&r->scan, c.bounds.low, c.bounds.high, count_page, &c));
    *count = c.total;
    return TDB_OK;
}

static tdb_status read_rows(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                            tdb_columns *out)
{
    static const int64_t zeros[TDB_MAX_RANK];
    const tdb_rows *r = sorted->context;
    const int64_t *counts = (const int64_t *)r->counts.data, first = low ? low[0] : 0;
    const int64_t end = !high
                            ? sorted->shape[0]
                            : tdb_min(high[0] + !tdb_shape_equal(sorted->rank - 1, high + 1, zeros),
                                      sorted->shape[0]);
    if (end - first == 1)
        return read_pick(r, first, low, high, out);
    size_t room = 0;
    for (int64_t pick = first; pick < end; pick++) {
        int64_t count = counts[pick];
        if (count > sorted->typical) /* only a part of it may be wanted */
            TDB_TRY(count_pick(r, pick, low, high, &count));
        room += (size_t)count;
    }
    TDB_TRY(tdb_columns_create(out, sorted->rank, sorted->size, room));
    for (int64_t pick = first; pick < end; pick++)
        if (counts[pick])
            TDB_TRY(append_pick(r, pick, low, high, room, out));
    return TDB_OK;
}

static tdb_status count_picks(void *context, int64_t task)
{
    const tdb_rows *r = context;
    const int64_t end = tdb_min((task + 1) * ROWS_IN_TASK, r->sorted.shape[0]);
    for (int64_t pick = task * ROWS_IN_TASK; pick < end; pick++)
        TDB_TRY(count_pick(r, pick, NULL, NULL, (int64_t *)r->counts.data + pick));
    return TDB_OK;
}

static tdb_status foresee_picks(const tdb_rows *r, tdb_foresight sight)
{
    for (int64_t pick = 0; pick < r->sorted.shape[0]; pick++) {
        bounds b;
        find_bounds(r, pick, NULL, NULL, &b);
        TDB_TRY(sight == TDB_WANT_INDEX ? tdb_blocks_want(r->scan.tensor, b.low, b.high)
                                        : tdb_scan_expect(&r->scan, b.low, b.high));
    }
    return TDB_OK;
}

typedef struct cutting {
    tdb_rows *rows;
    int64_t pick;
} cutting;

/* A key is only a bound, and since a resize it may lie outside the shape. */
static tdb_status cut_at_page(void *context, const tdb_head *head, tdb_overlap overlap)
{
    const cutting *c = context;
    tdb_sorted *sorted = &c->rows->sorted;
    const tdb_region *region = c->rows->scan.region;
    int64_t position[TDB_MAX_RANK], cut[TDB_MAX_RANK];
    if (!overlap)
        return TDB_OK;
    sorted->typical = tdb_max(sorted->typical, head->summary.cells);
    if (!tdb_region_ceil(region, head->at, position) || position[0] != c->rows->rows[c->pick])
        return TDB_OK;
    tdb_region_locate(region, position, cut);
    cut[0] = c->pick;
    return tdb_sorted_cut(sorted, cut);
}

/* Rows are joined for as long as they fit a page. A longer one is cut as its pages are. */
static tdb_status cut(tdb_rows *r, int64_t page)
{
    const int64_t *counts = (const int64_t *)r->counts.data;
    for (int64_t pick = 0, taken = 0; pick < r->sorted.shape[0]; pick++) {
        if ((taken += counts[pick]) > page) {
            TDB_TRY(tdb_sorted_cut(&r->sorted, (int64_t[TDB_MAX_RANK]){pick}));
            taken = counts[pick];
        }
        r->sorted.typical = tdb_max(r->sorted.typical, tdb_min(taken, page));
        if (counts[pick] > page) {
            bounds b;
            find_bounds(r, pick, NULL, NULL, &b);
            TDB_TRY(tdb_scan_pages(&r->scan, b.low, b.high, cut_at_page, &(cutting){r, pick}));
        }
    }
    return TDB_OK;
}

tdb_status tdb_rows_open(tdb_rows *r, tdb_job *job, const tdb_stored *tensor,
                         const tdb_region *region, const int64_t *shape, const int64_t *rows)
{
    tdb_scan_init(&r->scan, tensor, region);
    r->sorted = (tdb_sorted){region->rank, r->scan.sorted.size, shape,
                             .typical = 1, .read = read_rows,   .context = r};
    r->rows = rows;
    if (tdb_records_are_remote(tensor->view.records)) {
        TDB_TRY(foresee_picks(r, TDB_WANT_INDEX));
        TDB_TRY(foresee_picks(r, TDB_EXPECT_VALUES));
    }
    TDB_TRY(tdb_spill_create(job, shape[0] * (int64_t)sizeof(int64_t), &r->counts));
    TDB_TRY(tdb_job_run(
        job, &(tdb_tasks){count_picks, r, tdb_ceil_div(shape[0], ROWS_IN_TASK), "reading"}));
    return cut(r, tdb_page_entries(job));
}

void tdb_rows_close(tdb_rows *r)
{
    tdb_free(r->sorted.cuts.items);
    tdb_spill_free(&r->counts);
}
