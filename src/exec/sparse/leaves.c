/* Entry streams that read stored pages or loaded entries, and selections from any. */
#include "exec/sparse/entries.h"
#include "sparse/sparse.h"

typedef struct selected_stream {
    tdb_entry_stream entries;
    tdb_selection selection;
} selected_stream;

static tdb_status open_selection(tdb_stream *stream)
{
    selected_stream *s = (selected_stream *)stream;
    s->entries.sorted = &s->selection.sorted;
    return tdb_selection_open(&s->selection, tdb_entry_input(stream, 0)->sorted,
                              s->selection.region);
}

static void release_selection(tdb_stream *stream)
{
    tdb_free(((selected_stream *)stream)->selection.sorted.cuts.items);
}

tdb_status tdb_select_entries(const tdb_region *region, tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"select entries", .prepare = open_selection,
                                           .release = release_selection};
    tdb_stream *input = &(*stream)->base;
    if (tdb_shape_equal(region->rank, region->count, input->shape))
        return TDB_OK;
    selected_stream *s = tdb_entry_stream_create(input->plan, &class, sizeof *s, input->node,
                                                 region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->selection.region = region;
    *stream = &s->entries;
    return TDB_OK;
}

typedef struct scan_stream {
    tdb_entry_stream entries;
    tdb_scan scan;
} scan_stream;

static void release_scan(tdb_stream *stream)
{
    tdb_free(((scan_stream *)stream)->scan.sorted.cuts.items);
}

static const tdb_stream_class scan_class = {"read pages", .release = release_scan};

const tdb_scan *tdb_stream_scan(const tdb_stream *stream)
{
    return stream->class == &scan_class ? &((const scan_stream *)stream)->scan : NULL;
}

tdb_status tdb_plan_stored_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    TDB_TRY(tdb_patches_flush(node->tensor));
    scan_stream *s =
        tdb_entry_stream_create(plan, &scan_class, sizeof *s, node, node->shape, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    TDB_TRY(tdb_scan_open(&s->scan, &node->tensor->now.stored, region));
    s->entries.sorted = &s->scan.sorted;
    s->entries.estimate = s->scan.entries;
    s->entries.summary = s->scan.pages ? &s->scan.summary : NULL;
    *stream = &s->entries;
    return tdb_select_entries(region, stream);
}

static tdb_status read_nothing(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                               tdb_columns *out)
{
    (void)low, (void)high;
    return tdb_columns_create(out, sorted->rank, sorted->size, 0);
}

/* Also stands in for any node of which no cell is needed. */
tdb_status tdb_plan_loaded_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"entries"};
    bool none = tdb_cells(region->rank, region->count) == 0 || !node->sorter;
    if (!(*stream = tdb_entry_stream_create(plan, &class, sizeof **stream, node,
                                            none ? region->count : node->shape, 0, NULL)))
        return TDB_ENOMEM;
    (*stream)->own.read = read_nothing;
    if (none)
        return TDB_OK;
    (*stream)->sorted = tdb_sorter_result(node->sorter);
    (*stream)->estimate = tdb_sorter_count(node->sorter);
    return tdb_select_entries(region, stream);
}
