/* From a label for each cell to the distinct labels, and each cell's place among them. Whole
 * numbers that lie close together are counted in a table, and only other labels are sorted. */
#include <math.h>

#include "exec/text.h"
#include "expr/nat.h"
#include "expr/text.h"
#include "ops/group/group.h"
#include "ops/ops.h"
#include "ops/order/order.h"

/* `offsets` are int32 below `range`, or -1. The labels are left as offsets. */
static tdb_status count_offsets(tdb_expr *offsets, int64_t range, tdb_division *d)
{
    tdb_expr *counts = tdb_compute(tdb_tally(offsets, range));
    TDB_TRY(tdb_expr_status(counts));
    TDB_TRY(tdb_nonzero(counts, &d->labels));
    tdb_txn *txn = counts->txn;
    d->groups = d->labels->shape[0];
    d->codes = offsets;
    d->sizes = counts;
    if (d->groups == range)
        return TDB_OK;
    tdb_expr *so_far = tdb_cumsum(TDB_DO(greater, counts, tdb_int(txn, 0)), 0, TDB_INT32);
    tdb_expr *parts[] = {TDB_DO(subtract, so_far, tdb_int(txn, 1)),
                         tdb_full(tdb_int(txn, -1), 1, (int64_t[]){1}, TDB_INT32)};
    d->codes = tdb_take(tdb_compute(tdb_concatenate(2, parts, 0)), offsets, 0);
    d->sizes = tdb_take(counts, d->labels, 0);
    return TDB_OK;
}

static tdb_status factorize_text(tdb_expr *labels, tdb_division *d)
{
    TDB_TRY(tdb_expr_status(labels = tdb_text_trim(labels)));
    TDB_TRY(count_offsets(tdb_text_ranks(labels), tdb_dictionary_count(labels->words), d));
    d->labels = tdb_text_from_ranks(tdb_cast(d->labels, TDB_INT32), labels);
    return TDB_OK;
}

/* *range is 0 unless the labels are whole, and close enough for a table. */
static tdb_status find_range(tdb_expr *labels, int64_t *low, int64_t *range)
{
    enum { ALWAYS_CLOSE = 1 << 16, PLACES_PER_LABEL = 4 };
    double bounds[2];
    bool whole = true;
    *range = 0;
    if (!tdb_expr_cells(labels))
        return TDB_OK;
    tdb_expr *ends[] = {tdb_reduce("nanmin", labels, NULL), tdb_reduce("nanmax", labels, NULL)};
    TDB_TRY(tdb_read(tdb_cast(tdb_stack(2, ends, 0), TDB_FLOAT64), bounds, sizeof bounds));
    const double most =
        fmin(ALWAYS_CLOSE + PLACES_PER_LABEL * (double)tdb_expr_cells(labels), INT32_MAX - 1);
    if (!(bounds[0] > -0x1p53 && bounds[1] < 0x1p53 && bounds[1] - bounds[0] < most))
        return TDB_OK;
    if (tdb_is_inexact(labels->dtype)) {
        tdb_expr *broken = TDB_DO(greater, labels, TDB_DO1(floor, labels));
        TDB_TRY(
            tdb_read(TDB_DO1(logical_not, tdb_reduce("any", broken, NULL)), &whole, sizeof whole));
    }
    *low = (int64_t)bounds[0];
    *range = whole ? (int64_t)(bounds[1] - bounds[0]) + 1 : 0;
    return TDB_OK;
}

static tdb_status factorize_by_sorting(tdb_expr *labels, tdb_division *d)
{
    tdb_distinct distinct;
    TDB_TRY(tdb_unique(labels, &distinct));
    d->groups = distinct.values->shape[0] - distinct.has_missing;
    if (d->groups > INT32_MAX)
        return TDB_FAIL(TDB_ELIMIT, "the labels make 2^31 groups or more");
    d->labels = tdb_narrow(distinct.values, 0, 0, d->groups);
    d->sizes = tdb_narrow(distinct.counts, 0, 0, d->groups);
    d->codes = tdb_cast(distinct.inverse, TDB_INT32);
    if (distinct.has_missing)
        d->codes = tdb_where(TDB_DO1(isnan, labels), tdb_int(labels->txn, -1), d->codes);
    return TDB_OK;
}

static tdb_status factorize_numbers(tdb_expr *labels, tdb_division *d)
{
    tdb_txn *txn = labels->txn;
    int64_t low, range;
    TDB_TRY(find_range(labels, &low, &range));
    if (!range)
        return factorize_by_sorting(labels, d);
    tdb_expr *offsets =
        low ? TDB_DO(subtract, tdb_cast(labels, TDB_INT64), tdb_int(txn, low)) : labels;
    offsets = tdb_cast(offsets, TDB_INT32);
    bool timed;
    TDB_TRY(tdb_nat_possible(labels, &timed));
    if (timed || tdb_is_inexact(labels->dtype))
        offsets = tdb_where(TDB_DO1(isnan, labels), tdb_int(txn, -1), offsets);
    TDB_TRY(count_offsets(offsets, range, d));
    d->labels = tdb_cast(TDB_DO(add, d->labels, tdb_int(txn, low)), labels->dtype);
    return TDB_OK;
}

tdb_status tdb_factorize(tdb_expr *labels, tdb_division *d)
{
    TDB_TRY(tdb_expr_status(labels));
    if (labels->dtype == TDB_STR) {
        TDB_TRY(factorize_text(labels, d));
    } else if (tdb_dtype_kind(labels->dtype) == TDB_KIND_COMPLEX) {
        return TDB_FAIL(TDB_ETYPE, "complex labels have no order to put groups in");
    } else {
        TDB_TRY(factorize_numbers(labels, d));
    }
    d->labels = tdb_compute(d->labels);
    tdb_inherit_origin(d->labels, labels);
    TDB_TRY(tdb_expr_status(d->labels));
    return tdb_expr_status(d->codes);
}
