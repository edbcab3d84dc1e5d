/* Labels by their order. The chunks' summaries first say which stretch can matter, so that a
 * coordinate that ascends or descends is never read whole. */
#include <math.h>

#include "exec/plan/stream.h"
#include "ops/labels/labels.h"
#include "ops/ops.h"

typedef struct stretch {
    int64_t start, end; /* empty unless start < end */
} stretch;

static void widen(stretch *s, stretch more)
{
    if (more.start < more.end)
        *s = s->start < s->end ? (stretch){tdb_min(s->start, more.start), tdb_max(s->end, more.end)}
                               : more;
}

/* The chunks that come closest from one side. */
typedef struct closest {
    double distance;
    stretch where;
} closest;

static void offer(closest *c, double distance, stretch chunk)
{
    if (distance < c->distance)
        *c = (closest){distance};
    if (distance == c->distance)
        widen(&c->where, chunk);
}

static tdb_status scan_summaries(const tdb_stream *stream, double low, double high, stretch *found)
{
    const tdb_dtype dtype = tdb_working_dtype(stream->dtype);
    closest below = {INFINITY}, above = {INFINITY};
    tdb_tiling tiling;
    tdb_stream_tiling(stream, NULL, &tiling);
    for (int64_t i = 0; i < tiling.grid.pieces; i++) {
        tdb_box tile;
        tdb_summary summary;
        tdb_knowledge known;
        tdb_tiling_tile(&tiling, i, &tile, NULL, NULL);
        TDB_TRY(tdb_stream_summarize(stream, &tile, &summary, &known));
        const stretch chunk = {tile.start[0], tile.start[0] + tile.count[0]};
        const bool exact = known == TDB_KNOWN_EXACTLY;
        const double least = exact ? tdb_scalar_cast(TDB_FLOAT64, dtype, &summary.min).f64 : NAN;
        const double most = exact ? tdb_scalar_cast(TDB_FLOAT64, dtype, &summary.max).f64 : NAN;
        if (most < low)
            offer(&below, low - most, chunk);
        else if (least > high)
            offer(&above, least - high, chunk);
        else
            widen(found, chunk);
    }
    widen(found, below.where);
    widen(found, above.where);
    return TDB_OK;
}

static tdb_status real_of(tdb_expr *x, double otherwise, double *value)
{
    *value = otherwise;
    return x ? tdb_read(tdb_cast(x, TDB_FLOAT64), value, sizeof *value) : TDB_OK;
}

tdb_status tdb_labels_narrow(tdb_expr **labels, tdb_expr *low, tdb_expr *high, int64_t *offset)
{
    *offset = 0;
    if ((*labels)->dtype == TDB_STR || !(*labels)->shape[0])
        return TDB_OK;
    double from, to;
    TDB_TRY(real_of(low, -INFINITY, &from));
    TDB_TRY(real_of(high, INFINITY, &to));
    tdb_plan plan;
    tdb_stream *stream;
    stretch found = {0};
    tdb_status status = tdb_plan_open(&plan, *labels);
    if (!status && !(status = tdb_plan_stream(&plan, *labels, NULL, &stream)) &&
        !(status = tdb_plan_prepare(&plan)))
        status = scan_summaries(stream, from, to, &found);
    tdb_plan_close(&plan);
    TDB_TRY(status);
    *offset = found.start;
    return tdb_expr_status(*labels = tdb_narrow(*labels, 0, found.start, found.end - found.start));
}

static tdb_status read_at(tdb_expr *positions, int64_t at, int64_t *position)
{
    return tdb_read(tdb_narrow(positions, 0, at, 1), position, sizeof *position);
}

tdb_status tdb_labels_within(tdb_expr *labels, tdb_label_span span, tdb_index *index)
{
    int64_t offset, first = 0, last = -1;
    TDB_TRY(tdb_labels_narrow(&labels, span.first, span.last, &offset));
    const tdb_op up_to = span.last_excluded ? TDB_OP_less : TDB_OP_less_equal;
    tdb_expr *from = span.first ? TDB_DO(greater_equal, labels, span.first) : NULL;
    tdb_expr *to = span.last ? tdb_apply(up_to, labels, span.last) : NULL;
    tdb_expr *hits = tdb_compress(NULL, !from ? to : !to ? from : TDB_DO(logical_and, from, to));
    TDB_TRY(tdb_expr_status(hits));
    if (hits->shape[0]) {
        TDB_TRY(read_at(hits, 0, &first));
        TDB_TRY(read_at(hits, -1, &last));
    }
    *index =
        last + 1 - first == hits->shape[0]
            ? (tdb_index){TDB_INDEX_SLICE, offset + first, offset + last + 1, 1}
            : (tdb_index){TDB_INDEX_ARRAY, .array = TDB_DO(add, hits, tdb_int(hits->txn, offset))};
    return TDB_OK;
}

static tdb_expr *clamped_take(tdb_expr *vector, tdb_expr *at)
{
    TDB_PASS(vector);
    tdb_expr *least = tdb_int(vector->txn, 0), *most = tdb_int(vector->txn, vector->shape[0] - 1);
    return tdb_take(vector, TDB_DO(minimum, TDB_DO(maximum, at, least), most), 0);
}

/* As in pandas, the greater of two that are equally near wins. */
static tdb_expr *place_of(tdb_expr *sorted, tdb_expr *wanted, tdb_match match)
{
    tdb_expr *one = tdb_int(sorted->txn, 1);
    tdb_expr *before = TDB_DO(subtract, tdb_searchsorted(sorted, wanted, true), one);
    tdb_expr *after = tdb_searchsorted(sorted, wanted, false);
    if (match != TDB_MATCH_NEAREST)
        return match == TDB_MATCH_BEFORE ? before : after;
    tdb_expr *real = tdb_cast(wanted, TDB_FLOAT64);
    tdb_expr *up = TDB_DO1(abs, TDB_DO(subtract, clamped_take(sorted, after), real));
    tdb_expr *down = TDB_DO1(abs, TDB_DO(subtract, clamped_take(sorted, before), real));
    return tdb_where(TDB_DO(less_equal, up, down), after, before);
}

tdb_expr *tdb_labels_near(tdb_expr *labels, tdb_expr *wanted, tdb_match match)
{
    TDB_PASS(wanted);
    tdb_txn *txn = labels->txn;
    tdb_expr *absent = tdb_int(txn, -1);
    int64_t offset;
    if (!labels->shape[0] || !tdb_expr_cells(wanted))
        return tdb_full(absent, wanted->rank, wanted->shape, TDB_INT64);
    TDB_BUILD(txn, tdb_labels_narrow(&labels, tdb_reduce("nanmin", wanted, NULL),
                                     tdb_reduce("nanmax", wanted, NULL), &offset));
    tdb_expr *order =
        tdb_compute(tdb_with_dims(tdb_argsort(labels, 0, false), 1, (const char *[]){NULL}));
    tdb_expr *sorted =
        tdb_compute(tdb_take(tdb_with_dims(labels, 1, (const char *[]){NULL}), order, 0));
    TDB_PASS(sorted);
    tdb_expr *place = tdb_compute(place_of(sorted, wanted, match));
    tdb_expr *found = clamped_take(sorted, place);
    tdb_expr *missing = TDB_DO(logical_or, TDB_DO1(isnan, found), TDB_DO1(isnan, wanted));
    tdb_expr *holds = match == TDB_MATCH_BEFORE  ? TDB_DO(less_equal, found, wanted)
                      : match == TDB_MATCH_AFTER ? TDB_DO(greater_equal, found, wanted)
                                                 : TDB_DO1(logical_not, missing);
    return tdb_where(holds, TDB_DO(add, clamped_take(order, place), tdb_int(txn, offset)), absent);
}
