/* Decoding what is wanted of a page: nothing if it lacks the columns; or else the parts that the
 * marks allow, in those the rows, and in those the entries that lie on a thin region. */
#include "base/error.h"
#include "codec/codec.h"
#include "sparse/page.h"
#include "sparse/presence.h"

typedef struct decoding {
    tdb_page page;
    size_t start;  /* of the part with the first entry */
    tdb_span span; /* of the entries */
    size_t found;  /* if there are `places`: so many, counted from `start`, take its place */
    uint32_t *places;
    int64_t *ends, *rows;  /* of the runs */
    int64_t *gaps, *whole; /* room for a column of each */
} decoding;

static tdb_status off_the_box(void)
{
    return TDB_DAMAGED("its entries do not match its bounding box");
}

static tdb_status decode_column(const decoding *d, const tdb_page_column *column, tdb_dtype dtype,
                                size_t count, tdb_span span, void *out)
{
    TDB_TRY(tdb_page_check(&d->page, column));
    return tdb_decode(dtype, count, column->bytes, &span, out);
}

static tdb_status decode_of_runs(const decoding *d, const tdb_page_column *column, tdb_ring ring,
                                 int64_t *at)
{
    const size_t runs = d->page.runs;
    TDB_TRY(decode_column(d, column, tdb_gap_dtype(ring), runs, (tdb_span){0, runs}, d->gaps));
    return tdb_gap_kernels_for(ring)->join(runs, d->gaps, ring, at) ? TDB_OK : off_the_box();
}

static tdb_status decode_runs(decoding *d)
{
    const tdb_page *page = &d->page;
    if (!(d->ends = tdb_scratch(2 * page->runs * sizeof *d->ends)))
        return TDB_ENOMEM;
    d->rows = d->ends + page->runs;
    TDB_TRY(decode_of_runs(d, &page->lengths, tdb_ring_of_ends(page->count), d->ends));
    TDB_TRY(decode_of_runs(d, &page->gaps[0], tdb_ring_of(page->head, 0), d->rows));
    bool ascend = d->ends[0] > 0 && d->ends[page->runs - 1] == (int64_t)page->count;
    for (size_t run = 1; run < page->runs; run++)
        ascend &= d->ends[run - 1] < d->ends[run] && d->rows[run - 1] < d->rows[run];
    return ascend ? TDB_OK : TDB_DAMAGED("its runs are out of order");
}

/* Those from `start` to the end of the span, and the ring that they go on. */
static tdb_status decode_gaps(const decoding *d, int axis, tdb_ring *ring, const char **gaps)
{
    *ring = tdb_ring_of(d->page.head, axis);
    ring->from = d->start ? tdb_page_mark(&d->page, d->start / TDB_PAGE_PART, axis) : 0;
    *gaps = (char *)d->gaps + d->start * tdb_dtype_size(tdb_gap_dtype(*ring));
    return decode_column(d, &d->page.gaps[axis], tdb_gap_dtype(*ring), d->page.count,
                         (tdb_span){d->start, d->span.end}, d->gaps);
}

static void spell_out_runs(const decoding *d, int64_t *at)
{
    size_t run = 0;
    for (size_t i = 0; i < d->found; at[i++] = d->rows[run])
        while ((size_t)d->ends[run] <= d->start + d->places[i])
            run++;
    for (size_t first = d->span.first; !d->places && first < d->span.end; run++) {
        const size_t end = tdb_min_size((size_t)d->ends[run], d->span.end);
        if (first < end) {
            tdb_fill_flat(end - first, sizeof *at, at + first, &d->rows[run]);
            first = end;
        }
    }
}

/* Into the span of `at`; or if there are places, into its front. */
static tdb_status decode_axis(const decoding *d, int axis, int64_t *at)
{
    tdb_ring ring = tdb_ring_of(d->page.head, axis);
    const char *gaps;
    if (axis == 0 && d->page.runs) {
        spell_out_runs(d, at);
    } else if (ring.length == 1) {
        tdb_fill_flat(d->places ? d->found : d->span.end - d->span.first, sizeof *at,
                      d->places ? at : at + d->span.first, &ring.low);
    } else {
        int64_t *all = (d->places ? d->whole : at) + d->start;
        TDB_TRY(decode_gaps(d, axis, &ring, &gaps));
        if (!tdb_gap_kernels_for(ring)->join(d->span.end - d->start, gaps, ring, all))
            return off_the_box();
        tdb_pick(d->found, sizeof *at, at, d->places, all);
    }
    return TDB_OK;
}

static int compare_mark(const tdb_page *page, size_t part, const int64_t *cell)
{
    int64_t mark[TDB_MAX_RANK];
    for (int axis = 0; axis < page->rank; axis++)
        mark[axis] = page->head->low[axis] + (int64_t)tdb_page_mark(page, part, axis);
    return tdb_coordinates_compare(page->rank, mark, cell);
}

static void narrow_to_parts(decoding *d, const tdb_wanted *wanted)
{
    size_t first = 0, last = d->page.marks;
    while (wanted->low && first < last && compare_mark(&d->page, first + 1, wanted->low) < 0)
        first++;
    while (wanted->high && last > first && compare_mark(&d->page, last, wanted->high) >= 0)
        last--;
    d->start = d->span.first = first * TDB_PAGE_PART;
    d->span.end = last < d->page.marks ? (last + 1) * TDB_PAGE_PART : d->page.count;
}

static size_t count_below(size_t count, int64_t *ascending, int64_t bound)
{
    return tdb_columns_search(&(tdb_columns){1, .count = count, .at = {ascending}}, 0, &bound);
}

/* The first entry of the span that is in this row or a later one. */
static size_t find_row(const decoding *d, int64_t *rows, int64_t row)
{
    const tdb_span span = d->span;
    if (!d->page.runs)
        return span.first + count_below(span.end - span.first, rows + span.first, row);
    const size_t run = count_below(d->page.runs, d->rows, row);
    return (size_t)tdb_min(tdb_max(run ? d->ends[run - 1] : 0, (int64_t)span.first),
                           (int64_t)span.end);
}

/* If it has to decode the first axis, into `rows`, it sets *decoded. */
static tdb_status narrow_to_rows(decoding *d, const tdb_wanted *wanted, int64_t *rows,
                                 bool *decoded)
{
    static const int64_t zeros[TDB_MAX_RANK];
    const tdb_head *head = d->page.head;
    const int64_t *low = wanted->low, *high = wanted->high;
    const int64_t first = low ? low[0] : 0;
    const int64_t end =
        !high ? INT64_MAX : high[0] + !tdb_shape_equal(d->page.rank - 1, high + 1, zeros);
    if (first <= head->low[0] && head->high[0] < end)
        return TDB_OK;
    if ((*decoded = !d->page.runs))
        TDB_TRY(decode_axis(d, 0, rows));
    d->span.first = find_row(d, rows, first);
    d->span.end = find_row(d, rows, end);
    return TDB_OK;
}

/* The axis after the first on which the region has the least of the page, if that is little; or 0.
 */
static int thinnest_axis(const tdb_head *head, const tdb_region *region, int64_t *least,
                         int64_t *most)
{
    int thinnest = 0;
    double share = 0.25;
    for (int axis = 1; axis < region->rank; axis++) {
        const int64_t last = region->start[axis] + (region->count[axis] - 1) * region->step[axis];
        const int64_t low = tdb_max(region->start[axis], head->low[axis]),
                      high = tdb_min(last, head->high[axis]);
        const double own = (double)(high - low + 1) / (double)tdb_ring_of(head, axis).length;
        if (own > 0 && own < share) {
            thinnest = axis;
            share = own;
            *least = low;
            *most = high;
        }
    }
    return thinnest;
}

static tdb_status sift(decoding *d, int axis, int64_t least, int64_t most, int64_t *at)
{
    const size_t count = d->span.end - d->start;
    tdb_ring ring;
    const char *gaps;
    d->places = tdb_scratch(count * sizeof *d->places);
    d->whole = tdb_scratch(d->page.count * sizeof(tdb_scalar));
    TDB_TRY(d->places && d->whole ? decode_gaps(d, axis, &ring, &gaps) : TDB_ENOMEM);
    d->found = tdb_gap_kernels_for(ring)->sift(count, gaps, ring, least, most, d->places, at);
    if (d->found == SIZE_MAX)
        return off_the_box();
    d->span = d->found ? (tdb_span){d->start + d->places[0], d->start + d->places[d->found - 1] + 1}
                       : (tdb_span){0};
    return TDB_OK;
}

static tdb_status lacks_columns(const tdb_page *page, const tdb_region *region, bool *lacks)
{
    enum { MOST_LOOKED_UP = 32 }; /* of any more, one is nearly sure to be there */
    const int last = page->rank - 1;
    if (!(*lacks = page->presence.bytes.size && region->count[last] <= MOST_LOOKED_UP))
        return TDB_OK;
    TDB_TRY(tdb_page_check(page, &page->presence));
    for (int64_t i = 0; *lacks && i < region->count[last]; i++)
        *lacks = !tdb_presence_admits(page->presence.bytes, tdb_ring_of(page->head, last),
                                      region->start[last] + i * region->step[last]);
    return TDB_OK;
}

static tdb_status begin(decoding *d, const tdb_wanted *wanted)
{
    d->start = d->found = 0;
    d->span = (tdb_span){0, d->page.count};
    d->places = NULL;
    if (wanted)
        narrow_to_parts(d, wanted);
    if (!(d->gaps = tdb_scratch(d->page.count * sizeof *d->gaps)))
        return TDB_ENOMEM;
    return d->page.runs ? decode_runs(d) : TDB_OK;
}

/* `out` comes with room for the page, and leaves as the part that is wanted. */
static tdb_status decode(decoding *d, tdb_dtype dtype, const tdb_wanted *wanted, tdb_columns *out)
{
    bool rows_decoded = false;
    int64_t least = 0, most = 0;
    int thin = wanted ? thinnest_axis(d->page.head, wanted->region, &least, &most) : 0;
    TDB_TRY(begin(d, wanted));
    /* Sifting may well find nothing, and spare the rows their decoding. */
    if (wanted && (!thin || d->page.runs))
        TDB_TRY(narrow_to_rows(d, wanted, out->at[0], &rows_decoded));
    thin = d->span.first < d->span.end ? thin : 0;
    if (thin)
        TDB_TRY(sift(d, thin, least, most, out->at[thin]));
    if (d->span.first == d->span.end) {
        out->count = 0;
        return TDB_OK;
    }
    for (int axis = rows_decoded; axis < out->rank; axis++)
        if (!thin || axis != thin)
            TDB_TRY(decode_axis(d, axis, out->at[axis]));
    char *values = thin ? (char *)d->whole : out->values;
    TDB_TRY(decode_column(d, &d->page.values, dtype, d->page.count, d->span, values));
    tdb_pick(d->found, out->size, out->values, d->places, values + d->start * out->size);
    tdb_columns_slice(out, thin ? 0 : d->span.first, thin ? d->found : d->span.end, out);
    return TDB_OK;
}

static tdb_status check_index(const tdb_page *page, const tdb_columns *all)
{
    for (size_t part = 1; part <= page->marks; part++) {
        int64_t cell[TDB_MAX_RANK];
        tdb_columns_get(all, part * TDB_PAGE_PART - 1, cell);
        if (compare_mark(page, part, cell))
            return TDB_DAMAGED("its entries do not match its index");
    }
    const int last = page->rank - 1;
    const tdb_ring ring = tdb_ring_of(page->head, last);
    for (size_t i = 0; page->presence.bytes.size && i < all->count; i++)
        if (!tdb_presence_admits(page->presence.bytes, ring, all->at[last][i]))
            return TDB_DAMAGED("it has an entry in a column that it says is absent");
    return TDB_OK;
}

tdb_status tdb_page_verify_index(const tdb_stored *tensor, const tdb_head *head,
                                 const tdb_columns *all)
{
    tdb_page page;
    TDB_TRY(tdb_page_open(&page, tensor, head, false));
    return tdb_block_blame(tensor, head->at, check_index(&page, all));
}

static tdb_status load(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted,
                       tdb_columns *room)
{
    decoding d;
    bool lacks = false;
    TDB_TRY(tdb_page_open(&d.page, tensor, head, !wanted));
    tdb_status status = wanted ? lacks_columns(&d.page, wanted->region, &lacks) : TDB_OK;
    if (lacks)
        room->count = 0;
    else if (!status)
        status = decode(&d, tensor->schema.dtype, wanted, room);
    return tdb_block_blame(tensor, head->at, status);
}

tdb_status tdb_page_load(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted,
                         tdb_columns *columns)
{
    tdb_columns room;
    tdb_columns_slice(columns, columns->count, columns->count + (size_t)head->summary.cells, &room);
    const tdb_arena_mark mark = tdb_scratch_mark();
    const tdb_status status = load(tensor, head, wanted, &room);
    tdb_scratch_release(mark);
    TDB_TRY(status);
    if (columns->count)
        tdb_columns_append(columns, &room);
    else
        tdb_columns_slice(&room, 0, room.count, columns);
    return TDB_OK;
}

static tdb_status find_span(const tdb_stored *tensor, const tdb_head *head,
                            const tdb_wanted *wanted, decoding *d)
{
    TDB_TRY(tdb_page_open(&d->page, tensor, head, false));
    int64_t *rows = tdb_scratch(d->page.count * sizeof *rows);
    tdb_status status = rows ? begin(d, wanted) : TDB_ENOMEM;
    if (!status)
        status = narrow_to_rows(d, wanted, rows, &(bool){false});
    return tdb_block_blame(tensor, head->at, status);
}

tdb_status tdb_page_count(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted,
                          int64_t *count)
{
    decoding d;
    const tdb_arena_mark mark = tdb_scratch_mark();
    const tdb_status status = find_span(tensor, head, wanted, &d);
    tdb_scratch_release(mark);
    *count = status ? 0 : (int64_t)(d.span.end - d.span.first);
    return status;
}
