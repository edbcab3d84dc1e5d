/* Reading pages: a slice on leading axes seeks, and one on other axes skips by bounding box. */
#include "base/error.h"
#include "sparse/sparse.h"
#include "store/foresight.h"

/* Whether a page reaches `bound`, so that the next is past it. */
static bool reaches(const tdb_head *head, int rank, const int64_t *bound)
{
    int64_t last[TDB_MAX_RANK]; /* an entry lies there or later */
    memcpy(last, head->low, (size_t)rank * sizeof *last);
    last[0] = head->high[0];
    return bound && tdb_coordinates_compare(rank, last, bound) >= 0;
}

tdb_status tdb_scan_pages(const tdb_scan *scan, const int64_t *low, const int64_t *high,
                          tdb_page_fn *visit, void *context)
{
    const tdb_region *region = scan->region;
    const int rank = region->rank;
    int64_t position[TDB_MAX_RANK], wanted[TDB_MAX_RANK];
    tdb_head head;
    head.found = false;
    for (const int64_t *from = low ? low : region->start; tdb_region_ceil(region, from, position);
         from = head.at) {
        tdb_region_locate(region, position, wanted);
        if (high && tdb_coordinates_compare(rank, wanted, high) >= 0)
            break;
        if (!head.found ||
            (wanted[0] >= head.high[0] && tdb_coordinates_compare(rank, wanted, head.at) != 0))
            TDB_TRY(tdb_page_from(scan->tensor, wanted, &head));
        if (!head.found || (high && tdb_coordinates_compare(rank, head.at, high) >= 0))
            break;
        TDB_TRY(visit(context, &head, tdb_page_overlap(&head, region)));
        if (reaches(&head, rank, high))
            break;
        TDB_TRY(tdb_head_seek(scan->tensor, head.at, TDB_SEEK_AFTER, &head));
        if (!head.found)
            break;
    }
    return TDB_OK;
}

typedef TDB_LIST(tdb_head) heads;

static tdb_status list_page(void *context, const tdb_head *head, tdb_overlap overlap)
{
    return !overlap || TDB_LIST_PUSH((heads *)context, *head) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status load_pages(const tdb_scan *scan, const heads *pages, const tdb_wanted *wanted,
                             tdb_columns *out)
{
    size_t total = 0;
    for (size_t i = 0; i < pages->count; i++)
        total += (size_t)pages->items[i].summary.cells;
    TDB_TRY(tdb_columns_create(out, scan->sorted.rank, scan->sorted.size, total));
    for (size_t i = 0; i < pages->count; i++)
        TDB_TRY(tdb_page_load(scan->tensor, &pages->items[i], wanted, out));
    return TDB_OK;
}

static tdb_status read_pages(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    const tdb_scan *scan = sorted->context;
    const tdb_wanted wanted = {scan->region, low, high};
    heads pages = {0};
    tdb_status status = tdb_scan_pages(scan, low, high, list_page, &pages);
    if (!status && !(status = load_pages(scan, &pages, &wanted, out)))
        tdb_columns_clip(out, low, high);
    tdb_free(pages.items);
    return status;
}

static tdb_status survey_page(void *context, const tdb_head *head, tdb_overlap overlap)
{
    tdb_scan *scan = context;
    int64_t position[TDB_MAX_RANK], cut[TDB_MAX_RANK];
    if (!overlap) {
        scan->skipped++;
        return TDB_OK;
    }
    if (tdb_records_are_remote(scan->tensor->view.records))
        TDB_TRY(tdb_block_expect(scan->tensor, head->at, TDB_GUESS_VALUES));
    scan->entries += head->summary.cells;
    scan->sorted.typical = tdb_max(scan->sorted.typical, head->summary.cells);
    if (scan->pages++ == 0) {
        scan->summary = head->summary;
        return TDB_OK;
    }
    tdb_summary_merge(scan->tensor->schema.dtype, &scan->summary, &head->summary);
    /* A key is only a bound, and since a resize it may lie outside the shape. */
    return tdb_region_ceil(scan->region, head->at, position)
               ? tdb_sorted_cut(&scan->sorted, tdb_region_locate(scan->region, position, cut))
               : TDB_OK;
}

static tdb_status expect_page(void *scan, const tdb_head *head, tdb_overlap overlap)
{
    return overlap ? tdb_block_expect(((const tdb_scan *)scan)->tensor, head->at, TDB_EXPECT_VALUES)
                   : TDB_OK;
}

tdb_status tdb_scan_expect(const tdb_scan *scan, const int64_t *low, const int64_t *high)
{
    return tdb_scan_pages(scan, low, high, expect_page, (void *)scan);
}

static tdb_status want_index(const tdb_stored *tensor, const tdb_region *region)
{
    int64_t last[TDB_MAX_RANK];
    for (int axis = 0; axis < region->rank; axis++)
        last[axis] = region->start[axis] + (region->count[axis] - 1) * region->step[axis];
    return tdb_blocks_want(tensor, region->start, last);
}

void tdb_scan_init(tdb_scan *scan, const tdb_stored *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->schema;
    *scan = (tdb_scan){{schema->rank, tdb_dtype_size(schema->dtype), schema->shape, .typical = 1,
                        .read = read_pages, .context = scan},
                       tensor,
                       region};
}

tdb_status tdb_scan_open(tdb_scan *scan, const tdb_stored *tensor, const tdb_region *region)
{
    tdb_scan_init(scan, tensor, region);
    if (tdb_records_are_remote(tensor->view.records))
        TDB_TRY(want_index(tensor, region));
    return tdb_scan_pages(scan, NULL, NULL, survey_page, scan);
}

static tdb_status find_in_page(const tdb_stored *tensor, const tdb_head *head, const int64_t *cell,
                               void *value)
{
    tdb_columns page;
    int64_t next[TDB_MAX_RANK];
    tdb_region only = {tensor->schema.rank};
    for (int axis = 0; axis < only.rank; axis++) {
        only.start[axis] = next[axis] = cell[axis];
        only.count[axis] = only.step[axis] = 1;
    }
    if (!tdb_page_overlap(head, &only))
        return TDB_OK;
    TDB_TRY(tdb_columns_create(&page, only.rank, tdb_dtype_size(tensor->schema.dtype),
                               (size_t)head->summary.cells));
    next[only.rank - 1]++;
    TDB_TRY(tdb_page_load(tensor, head, &(tdb_wanted){&only, cell, next}, &page));
    tdb_columns_clip(&page, cell, next);
    if (page.count)
        memcpy(value, page.values, page.size);
    return TDB_OK;
}

tdb_status tdb_sparse_get(const tdb_stored *tensor, const int64_t *cell, void *value)
{
    tdb_head head;
    memcpy(value, &tensor->schema.fill, tdb_dtype_size(tensor->schema.dtype));
    TDB_TRY(tdb_head_seek(tensor, cell, TDB_SEEK_UP_TO, &head));
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = head.found ? find_in_page(tensor, &head, cell, value) : TDB_OK;
    tdb_scratch_release(mark);
    return status;
}
