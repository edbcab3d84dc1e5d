/* Reading pages: a slice on leading axes seeks, and one on other axes skips by bounding box. */
#include "base/error.h"
#include "sparse/sparse.h"

typedef tdb_status page_fn(const tdb_scan *scan, const tdb_head *head, void *context);

/* Visit the pages that may hold cells of the region in [low, high). */
static tdb_status each_page(const tdb_scan *scan, const int64_t *low, const int64_t *high,
                            page_fn *visit, void *context)
{
    const tdb_region *region = scan->region;
    const int rank = region->rank;
    int64_t position[TDB_MAX_RANK], wanted[TDB_MAX_RANK];
    tdb_head head;
    for (const int64_t *from = low ? low : region->start;
         tdb_region_ceil(region, from, position);) {
        tdb_region_locate(region, position, wanted);
        if (high && tdb_coordinates_compare(rank, wanted, high) >= 0)
            break;
        if (from != head.at || tdb_coordinates_compare(rank, wanted, head.at) != 0)
            TDB_TRY(tdb_page_from(scan->tensor, wanted, &head));
        if (!head.found || (high && tdb_coordinates_compare(rank, head.at, high) >= 0))
            break;
        TDB_TRY(visit(scan, &head, context));
        TDB_TRY(tdb_head_seek(scan->tensor, head.at, TDB_SEEK_AFTER, &head));
        if (!head.found)
            break;
        from = head.at;
    }
    return TDB_OK;
}

static tdb_status count_entries(const tdb_scan *scan, const tdb_head *head, void *total)
{
    *(size_t *)total += tdb_page_overlap(head, scan->region) ? (size_t)head->summary.cells : 0;
    return TDB_OK;
}

static tdb_status read_page(const tdb_scan *scan, const tdb_head *head, void *columns)
{
    return tdb_page_overlap(head, scan->region) ? tdb_page_load(scan->tensor, head, columns)
                                                : TDB_OK;
}

static tdb_status read_pages(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    size_t total = 0;
    TDB_TRY(each_page(sorted->context, low, high, count_entries, &total));
    TDB_TRY(tdb_columns_create(out, sorted->rank, sorted->size, total));
    TDB_TRY(each_page(sorted->context, low, high, read_page, out));
    tdb_columns_clip(out, low, high);
    return TDB_OK;
}

static tdb_status survey_page(const tdb_scan *unchanged, const tdb_head *head, void *context)
{
    tdb_scan *scan = context;
    int64_t position[TDB_MAX_RANK], cut[TDB_MAX_RANK];
    if (!tdb_page_overlap(head, unchanged->region)) {
        scan->skipped++;
        return TDB_OK;
    }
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

tdb_status tdb_scan_open(tdb_scan *scan, const tdb_stored *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->schema;
    *scan = (tdb_scan){{schema->rank, tdb_dtype_size(schema->dtype), schema->shape, .typical = 1,
                        .read = read_pages, .context = scan},
                       tensor,
                       region};
    return each_page(scan, NULL, NULL, survey_page, scan);
}

static tdb_status find_in_page(const tdb_stored *tensor, const tdb_head *head, const int64_t *cell,
                               void *value)
{
    tdb_columns page;
    int64_t found[TDB_MAX_RANK];
    TDB_TRY(tdb_columns_create(&page, tensor->schema.rank, tdb_dtype_size(tensor->schema.dtype),
                               (size_t)head->summary.cells));
    TDB_TRY(tdb_page_load(tensor, head, &page));
    size_t index = tdb_columns_search(&page, 0, cell);
    if (index < page.count)
        tdb_columns_get(&page, index, found);
    if (index < page.count && tdb_shape_equal(page.rank, found, cell))
        memcpy(value, page.values + index * page.size, page.size);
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
