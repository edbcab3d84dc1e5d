/* Laying out a page, and finding its columns again. */
#include "sparse/page.h"

#include "base/error.h"
#include "codec/codec.h"
#include "sparse/presence.h"

enum { LEAST_INDEXED = 1024, CHECK = 8, MOST_COLUMNS = TDB_MAX_RANK + 3 };

static size_t marks_for(size_t count)
{
    return (count - 1) / TDB_PAGE_PART;
}

/* The checksums that a column has of its own parts are at its end. */
static uint64_t check_of(tdb_bytes column)
{
    enum { END = 64 };
    if (column.size > END && tdb_checks_its_parts(column))
        tdb_take_bytes(&column, column.size - END);
    return tdb_checksum(column.data, column.size, 0);
}

tdb_status tdb_page_check(const tdb_page *page, const tdb_page_column *column)
{
    const tdb_bytes bytes = column->bytes;
    return !page->indexed || column->check == (column == &page->presence
                                                   ? tdb_checksum(bytes.data, bytes.size, 0)
                                                   : check_of(bytes))
               ? TDB_OK
               : TDB_DAMAGED("a column fails its checksum");
}

/* In the order in which they are stored. Returns how many there are. */
static size_t list_columns(tdb_page *page, tdb_page_column **list)
{
    size_t count = 0;
    if (page->runs)
        list[count++] = &page->lengths;
    for (int axis = 0; axis < page->rank; axis++)
        if (tdb_ring_of(page->head, axis).length > 1)
            list[count++] = &page->gaps[axis];
    list[count++] = &page->values;
    if (page->indexed)
        list[count++] = &page->presence;
    return count;
}

static bool index_fits(const tdb_page *page)
{
    for (size_t part = 1; part <= page->marks; part++)
        for (int axis = 0; axis < page->rank; axis++)
            if (tdb_page_mark(page, part, axis) >= tdb_ring_of(page->head, axis).length)
                return false;
    return page->runs <= page->count && (!page->runs || tdb_ring_of(page->head, 0).length > 1);
}

static tdb_status find_columns(tdb_page *page, tdb_bytes in)
{
    const tdb_bytes all = in;
    tdb_page_column *list[MOST_COLUMNS];
    page->indexed = tdb_take_le(&(tdb_bytes){in.data, in.size}, 4) == 0;
    page->presence = (tdb_page_column){0};
    page->runs = page->indexed ? tdb_take_le(&in, 8) >> 32 : 0;
    page->marks = page->indexed ? marks_for(page->count) : 0;
    const size_t count = list_columns(page, list);
    if (page->indexed) {
        for (size_t i = 0; i < count; i++) {
            list[i]->bytes.size = tdb_take_le(&in, 4);
            list[i]->check = tdb_take_le(&in, CHECK);
        }
        page->mark_bytes = tdb_take_bytes(&in, 8 * page->marks * (size_t)page->rank);
        const uint64_t check = in.data ? tdb_checksum(all.data, all.size - in.size, 0) : 0;
        if (tdb_take_le(&in, CHECK) != check || !in.data || !index_fits(page))
            return TDB_DAMAGED("its index is malformed or fails its checksum");
    }
    for (size_t i = 0; i < count; i++) {
        if (!page->indexed)
            list[i]->bytes.size = tdb_take_le(&in, 4);
        list[i]->bytes.data = tdb_take_bytes(&in, list[i]->bytes.size);
    }
    return in.data ? TDB_OK : TDB_DAMAGED("its columns are malformed");
}

tdb_status tdb_page_open(tdb_page *page, const tdb_stored *tensor, const tdb_head *head, bool whole)
{
    tdb_bytes payload;
    page->head = head;
    page->rank = tensor->schema.rank;
    page->count = (size_t)head->summary.cells;
    TDB_TRY(tdb_block_payload(tensor, head, !whole, &payload));
    return tdb_block_blame(tensor, head->at, find_columns(page, payload));
}

/* ---- Storing ---- */

typedef struct encoding {
    const tdb_columns *entries;
    bool indexed;
    size_t runs;
    int64_t *ends, *rows; /* of those */
    void *gaps;
    uint8_t *listing, *end; /* where the index describes the next column, and where that goes */
} encoding;

static tdb_status find_runs(encoding *e)
{
    const tdb_columns *entries = e->entries;
    const size_t most = (size_t)(entries->at[0][entries->count - 1] - entries->at[0][0]) + 1;
    if (!e->indexed || !tdb_columns_have_long_rows(entries) || most == 1)
        return TDB_OK;
    if (!(e->ends = tdb_scratch(2 * most * sizeof *e->ends)))
        return TDB_ENOMEM;
    e->rows = e->ends + most;
    for (size_t first = 0; first < entries->count; first = (size_t)e->ends[e->runs++]) {
        e->rows[e->runs] = entries->at[0][first];
        e->ends[e->runs] = (int64_t)tdb_columns_row_end(entries, first);
    }
    return TDB_OK;
}

/* The first axis ascends, and within a run so does the second. */
static void find_bounds(const encoding *e, tdb_head *head)
{
    const tdb_fold_kernels *least = tdb_fold_kernels_for(TDB_FOLD_MIN, TDB_INT64),
                           *most = tdb_fold_kernels_for(TDB_FOLD_MAX, TDB_INT64);
    const size_t count = e->entries->count;
    for (int axis = 0; axis < e->entries->rank; axis++) {
        const int64_t *at = e->entries->at[axis];
        int64_t *low = &head->low[axis], *high = &head->high[axis];
        *low = at[0];
        *high = at[count - 1];
        if (axis == 1 && e->runs) {
            for (size_t run = 0; run + 1 < e->runs; run++) {
                *low = tdb_min(*low, at[e->ends[run]]);
                *high = tdb_max(*high, at[e->ends[run] - 1]);
            }
        } else if (axis) {
            least->rows(&(tdb_states){.value = low}, 1, count, at);
            most->rows(&(tdb_states){.value = high}, 1, count, at);
        }
    }
}

static tdb_status put_column(encoding *e, tdb_encodable run, const void *values)
{
    /* A slower column must win half a byte an entry, since the others stay as they are. */
    size_t size;
    uint8_t *start = e->end + (e->indexed ? 0 : 4);
    run.least_saving = e->entries->count / 2;
    run.read_in_parts = e->indexed;
    TDB_TRY(tdb_encode(&run, values, start, &size));
    if (e->indexed)
        e->listing =
            tdb_put_le(tdb_put_le(e->listing, size, 4), check_of((tdb_bytes){start, size}), CHECK);
    else
        tdb_put_le(e->end, size, 4);
    e->end = start + size;
    return TDB_OK;
}

static tdb_status put_gaps(encoding *e, size_t count, const int64_t *at, tdb_ring ring)
{
    if (ring.length == 1)
        return TDB_OK;
    tdb_gap_kernels_for(ring)->split(count, at, ring, e->gaps);
    return put_column(e, (tdb_encodable){tdb_gap_dtype(ring), count}, e->gaps);
}

/* The first axis needs none, since it ascends. */
static tdb_status put_presence(encoding *e, const tdb_head *head, const uint8_t *payload)
{
    const int last = e->entries->rank - 1;
    size_t size = 0;
    if (last)
        TDB_TRY(tdb_presence_make(e->entries->count, e->entries->at[last], tdb_ring_of(head, last),
                                  (size_t)(e->end - payload), e->end, &size));
    e->listing = tdb_put_le(tdb_put_le(e->listing, size, 4), tdb_checksum(e->end, size, 0), CHECK);
    e->end += size;
    return TDB_OK;
}

static size_t index_size(const encoding *e, const tdb_head *head)
{
    const int rank = e->entries->rank;
    tdb_page_column *list[MOST_COLUMNS];
    const size_t columns =
        list_columns(&(tdb_page){head, rank, .runs = e->runs, .indexed = true}, list);
    return 8 + columns * (4 + CHECK) + 8 * marks_for(e->entries->count) * (size_t)rank + CHECK;
}

static void finish_index(const encoding *e, const tdb_head *head, const uint8_t *payload)
{
    uint8_t *at = e->listing;
    for (size_t next = TDB_PAGE_PART; next < e->entries->count; next += TDB_PAGE_PART)
        for (int axis = 0; axis < e->entries->rank; axis++)
            at = tdb_put_le(at, (uint64_t)(e->entries->at[axis][next - 1] - head->low[axis]), 8);
    tdb_put_le(at, tdb_checksum(payload, (size_t)(at - payload), 0), CHECK);
}

static tdb_status encode_and_put(tdb_stored *tensor, tdb_head *head, const tdb_columns *columns)
{
    const size_t count = columns->count;
    const void *values = columns->values;
    tdb_encodable run = {tensor->schema.dtype, count};
    encoding e = {columns, count >= LEAST_INDEXED, .gaps = tdb_scratch(count * sizeof(uint64_t))};
    TDB_TRY(e.gaps ? find_runs(&e) : TDB_ENOMEM);
    TDB_TRY(tdb_snap_copy(&tensor->schema, count, &values));
    TDB_TRY(tdb_tolerance_scales(&tensor->schema, &run.scales));
    find_bounds(&e, head);
    tdb_summarize(run.dtype, count, values, &head->summary);
    const size_t index = index_size(&e, head),
                 of_gaps = tdb_encode_bound(&(tdb_encodable){TDB_UINT64, count});
    const size_t most = index + (size_t)(columns->rank + 1) * of_gaps + tdb_encode_bound(&run);
    uint8_t *payload = tdb_scratch(most + tdb_presence_bound(most));
    if (!payload)
        return TDB_ENOMEM;
    e.listing = tdb_put_le(tdb_put_le(payload, 0, 4), e.runs, 4);
    e.end = payload + (e.indexed ? index : 0);
    if (e.runs) {
        TDB_TRY(put_gaps(&e, e.runs, e.ends, tdb_ring_of_ends(count)));
        TDB_TRY(put_gaps(&e, e.runs, e.rows, tdb_ring_of(head, 0)));
    }
    for (int axis = e.runs > 0; axis < columns->rank; axis++)
        TDB_TRY(put_gaps(&e, count, columns->at[axis], tdb_ring_of(head, axis)));
    TDB_TRY(put_column(&e, run, values));
    if (e.indexed) {
        TDB_TRY(put_presence(&e, head, payload));
        finish_index(&e, head, payload);
    }
    tdb_head old;
    TDB_TRY(tdb_head_get(tensor, head->at, &old));
    return tdb_block_put(tensor, &old, head, (tdb_bytes){payload, (size_t)(e.end - payload)});
}

tdb_status tdb_page_store(tdb_stored *tensor, const int64_t *key, const tdb_columns *columns)
{
    tdb_head head;
    memcpy(head.at, key, (size_t)columns->rank * sizeof *key);
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = encode_and_put(tensor, &head, columns);
    tdb_scratch_release(mark);
    return status;
}

tdb_overlap tdb_page_overlap(const tdb_head *head, const tdb_region *region)
{
    tdb_overlap overlap = TDB_OVERLAP_ALL;
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t cells =
            tdb_region_clip(region, axis, head->low[axis], head->high[axis] + 1, NULL);
        if (cells == 0)
            return TDB_OVERLAP_NONE;
        if ((uint64_t)cells < tdb_ring_of(head, axis).length)
            overlap = TDB_OVERLAP_SOME;
    }
    return overlap;
}

tdb_status tdb_page_from(const tdb_stored *tensor, const int64_t *cell, tdb_head *head)
{
    TDB_TRY(tdb_head_seek(tensor, cell, TDB_SEEK_UP_TO, head));
    return head->found ? TDB_OK : tdb_head_seek(tensor, cell, TDB_SEEK_AFTER, head);
}
