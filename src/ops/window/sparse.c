/* Rolling over sparse operands. Only the blocks of windows that hold an entry are made dense, and
 * those stand side by side as lanes. */
#include "ops/scan/along.h"
#include "ops/window/window.h"

enum { MOST_LANES = 256, ALWAYS_HELD = 1 << 12 /* cells of a window */ };

typedef struct rolling_entries {
    tdb_along_entries along;
    tdb_running run;
    int64_t before, lanes;
} rolling_entries;

/* Blocks that wait to be run, in all of which the same rows are there. Their rows are numbered from
 * the start of their first window. */
typedef struct batch {
    const rolling_entries *stream;
    tdb_outlet *outlet;
    tdb_slide slide; /* its `inner` is the number of blocks */
    int64_t *cells;  /* of the first result of each */
} batch;

static tdb_status flush(batch *b)
{
    const tdb_columns *form = &b->outlet->columns;
    const tdb_rows *out = &b->slide.out;
    if (b->slide.inner)
        TDB_TRY(tdb_slide_run(&b->stream->run, &b->slide));
    for (int64_t lane = 0; lane < b->slide.inner; lane++)
        TDB_TRY(tdb_outlet_put(b->outlet, b->cells + lane * form->rank, out->end,
                               out->data + lane * (int64_t)form->size, out->row));
    b->slide.inner = 0;
    return TDB_OK;
}

static tdb_status open_batch(batch *b, const rolling_entries *s, int64_t lanes, tdb_outlet *outlet)
{
    const int64_t length = s->run.length;
    *b = (batch){s, outlet, {1, 0, length}};
    b->slide.tail = tdb_rows_packed(NULL, s->run.from, 1, lanes, 0, 2 * length - 1);
    b->slide.out = tdb_rows_packed(NULL, s->run.to, 1, lanes, 0, length);
    b->slide.tail.data = tdb_scratch((size_t)b->slide.tail.plane);
    b->slide.out.data = tdb_scratch((size_t)b->slide.out.plane);
    b->cells = tdb_scratch((size_t)(lanes * outlet->columns.rank) * sizeof *b->cells);
    return b->slide.tail.data && b->slide.out.data && b->cells ? TDB_OK : TDB_ENOMEM;
}

/* Add the block whose first result is at `cell`. The finger is at its first entry. */
static tdb_status add_block(batch *b, const int64_t *cell, tdb_finger finger, int64_t first,
                            int64_t end)
{
    const rolling_entries *s = b->stream;
    const tdb_expr *x = s->along.entries.base.node->operands[0];
    const size_t size = finger.columns.size;
    const int64_t offset = cell[x->rank - 1] - s->before;
    tdb_rows *rows = &b->slide.tail;
    if (!b->slide.inner) {
        rows->first = first;
        rows->end = end;
        tdb_fill_flat((size_t)((end - first) * rows->row) / size, size, rows->data,
                      &x->fill->value);
    }
    char *lane = rows->data + b->slide.inner * (int64_t)size;
    for (; tdb_finger_in_lane(&finger, cell) && tdb_finger_position(&finger) - offset < end;
         tdb_finger_advance(&finger, 1))
        memcpy(lane + (tdb_finger_position(&finger) - offset - first) * rows->row,
               tdb_finger_value(&finger), size);
    memcpy(b->cells + b->slide.inner * x->rank, cell, (size_t)x->rank * sizeof *cell);
    return ++b->slide.inner * (int64_t)size == rows->row ? flush(b) : TDB_OK;
}

/* A task takes the blocks whose first result it has. Those at an edge are run one by one. */
static tdb_status walk(const tdb_along_entries *stream, const int64_t *low, const int64_t *high,
                       tdb_outlet *outlet)
{
    const rolling_entries *s = (const rolling_entries *)stream;
    const int rank = stream->entries.base.rank, last = rank - 1;
    const int64_t length = s->run.length, rows = stream->cache->sorted.shape[last];
    int64_t cell[TDB_MAX_RANK];
    batch inside, at_edge;
    tdb_finger finger;
    TDB_TRY(open_batch(&inside, s, s->lanes, outlet));
    TDB_TRY(open_batch(&at_edge, s, 1, outlet));
    tdb_finger_init(&finger, stream->cache);
    memcpy(cell, low, (size_t)rank * sizeof *cell);
    for (int64_t next = tdb_ceil_div(low[last], length) * length;; next = cell[last] + length) {
        cell[last] = next < rows ? tdb_max(next - s->before, 0) : rows;
        if (!tdb_finger_seek(&finger, cell))
            break;
        next = tdb_finger_in_lane(&finger, cell) ? next : 0;
        tdb_columns_get(&finger.columns, finger.index, cell);
        const int64_t earliest = cell[last] - (length - 1 - s->before);
        cell[last] = tdb_max(next, earliest / length * length);
        if (high && tdb_coordinates_compare(rank, cell, high) >= 0)
            break;
        const int64_t offset = cell[last] - s->before;
        const int64_t first = tdb_max(-offset, 0), end = tdb_min(rows - offset, 2 * length - 1);
        TDB_TRY(
            add_block(end - first < 2 * length - 1 ? &at_edge : &inside, cell, finger, first, end));
    }
    return flush(&inside);
}

tdb_status tdb_plan_rolling_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                    tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"rolling entries", .prepare = tdb_along_entries_prepare,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    const tdb_rolling_spec *spec = node->extra;
    const int64_t length = spec->run.length;
    if (length > tdb_max(plan->most_cells, ALWAYS_HELD)) {
        tdb_stream *dense;
        TDB_TRY(tdb_plan_rolling(plan, node, region, &dense));
        return tdb_sparsify(dense, node->fill, stream);
    }
    tdb_along_request request = {&class, sizeof(rolling_entries), spec->axis, .spread = length};
    tdb_rolling_reach(node, region, &request.first, &request.end);
    request.first -= request.first % length; /* so that blocks are the same in every region */
    TDB_TRY(tdb_plan_along_entries(plan, node, region, &request, stream));
    rolling_entries *s = (rolling_entries *)*stream;
    TDB_TRY(tdb_rolling_run(plan, node, &s->run));
    s->before = spec->before;
    s->lanes = tdb_min(tdb_max(plan->tile_cells / length, 1), MOST_LANES);
    s->along.walk = walk;
    s->along.walk_memory = 3 * length * (s->lanes + 1) * (int64_t)tdb_dtype_size(node->dtype) +
                           tdb_slide_memory(&s->run, length, length, s->lanes);
    return TDB_OK;
}
