/* Scans of sparse operands, whose fill value is one that a scan of it repeats. Between two entries
 * the result changes at most once, so each gap is one run, and a run of fill costs nothing. */
#include "ops/scan/along.h"
#include "ops/scan/scan.h"

typedef struct scanning {
    const tdb_scanner *scanner;
    const tdb_expr *fill;
    tdb_outlet *outlet;
    tdb_scalar total;
    int64_t cell[TDB_MAX_RANK]; /* the next to be scanned */
} scanning;

/* Go on to position `end` over cells that all have one value. */
static tdb_status advance(scanning *s, int64_t end, const void *value)
{
    const tdb_columns *form = &s->outlet->columns;
    int64_t *position = &s->cell[form->rank - 1];
    tdb_scalar result;
    if (end == *position)
        return TDB_OK;
    memcpy(&result, value, form->size);
    s->scanner->kernel(1, 1, 1, &s->total, &result);
    TDB_TRY(tdb_outlet_put(s->outlet, s->cell, end - *position, (const char *)&result, 0));
    *position = end;
    return TDB_OK;
}

static tdb_status scan_lane(scanning *s, tdb_finger *finger, int64_t length)
{
    s->total = s->scanner->nothing;
    for (; tdb_finger_in_lane(finger, s->cell); tdb_finger_advance(finger, 1)) {
        TDB_TRY(advance(s, tdb_finger_position(finger), &s->fill->value));
        TDB_TRY(advance(s, tdb_finger_position(finger) + 1, tdb_finger_value(finger)));
    }
    return advance(s, length, &s->fill->value);
}

/* A task takes the lanes whose first cell it has. */
static tdb_status walk(const tdb_along_entries *stream, const int64_t *low, const int64_t *high,
                       tdb_outlet *outlet)
{
    const tdb_expr *node = stream->entries.base.node;
    const int last = node->rank - 1;
    const int64_t length = stream->cache->sorted.shape[last];
    scanning s = {tdb_scanner_of(((const tdb_scan_spec *)node->extra)->kind, node->dtype),
                  node->fill, outlet};
    tdb_finger finger;
    memcpy(s.cell, low, (size_t)node->rank * sizeof *low);
    s.cell[last] = low[last] ? length : 0;
    tdb_finger_init(&finger, stream->cache);
    for (tdb_finger_seek(&finger, s.cell); finger.index < finger.columns.count;) {
        tdb_columns_get(&finger.columns, finger.index, s.cell);
        s.cell[last] = 0;
        if (high && tdb_coordinates_compare(node->rank, s.cell, high) >= 0)
            break;
        TDB_TRY(scan_lane(&s, &finger, length));
    }
    return TDB_OK;
}

/* Whether the cells after an entry mostly go back to the fill value. */
static bool forgets(tdb_scan_kind kind, const tdb_expr *fill)
{
    const double value = tdb_scalar_cast(TDB_FLOAT64, fill->dtype, &fill->value).f64;
    return kind == TDB_SCAN_LAST ? value == value : kind == TDB_SCAN_PRODUCT && value == 0;
}

tdb_status tdb_plan_scan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"scan entries", .prepare = tdb_along_entries_prepare,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    const tdb_scan_spec *spec = node->extra;
    int64_t first, end;
    tdb_region_span(region, spec->axis, &first, &end);
    const tdb_along_request request = {&class, sizeof(tdb_along_entries), spec->axis, .end = end,
                                       .spread = forgets(spec->kind, node->fill) ? 1 : end};
    TDB_TRY(tdb_plan_along_entries(plan, node, region, &request, stream));
    ((tdb_along_entries *)*stream)->walk = walk;
    return TDB_OK;
}
