/* The builders of scans. */
#include "ops/scan/scan.h"

#include <inttypes.h>
#include <math.h>

#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"
#include "ops/ops.h"
#include "ops/window/window.h"

/* A result that runs on from each entry to the end of its lane is mostly entries, and quicker
 * dense, unless it has more cells than this. */
#define MOST_DENSE_CELLS (INT64_C(1) << 36)

/* The fill value of the result, or NULL if that is to be dense. */
static tdb_expr *fill_of(tdb_scan_kind kind, const tdb_expr *x)
{
    if (!x->fill || x->fill->kind != TDB_NODE_CONSTANT)
        return NULL;
    const tdb_scalar fill = tdb_scalar_cast(TDB_COMPLEX128, x->dtype, &x->fill->value);
    const bool is_real = fill.c128[1] == 0, is_nan = fill.c128[0] != fill.c128[0];
    const bool is_zero = is_real && fill.c128[0] == 0, is_one = is_real && fill.c128[0] == 1;
    const bool forgets =
        kind == TDB_SCAN_LAST ? is_real && !is_nan : kind == TDB_SCAN_PRODUCT && is_zero;
    const bool carries = kind == TDB_SCAN_LAST      ? is_real && is_nan
                         : kind == TDB_SCAN_PRODUCT ? is_one && x->dtype != TDB_COMPLEX128
                                                    : is_zero;
    return forgets || (carries && tdb_expr_cells(x) > MOST_DENSE_CELLS) ? x->fill : NULL;
}

static tdb_expr *scan_node(tdb_scan_kind kind, tdb_expr *x, int axis)
{
    static const tdb_operator scans[] = {
        [TDB_SCAN_SUM] = {"cumsum", tdb_plan_scan, tdb_plan_scan_entries, .keeps_places = true},
        [TDB_SCAN_PRODUCT] = {"cumprod", tdb_plan_scan, tdb_plan_scan_entries,
                              .keeps_places = true},
        [TDB_SCAN_LAST] = {"ffill", tdb_plan_scan, tdb_plan_scan_entries, .keeps_places = true}};
    TDB_PASS(x);
    const tdb_expr model = {.dtype = x->dtype,
                            .rank = x->rank,
                            .shape = x->shape,
                            .fill = fill_of(kind, x),
                            .count = 1,
                            .operands = &x};
    tdb_expr *node =
        tdb_operator_node(&scans[kind], model, &(tdb_scan_spec){kind, axis}, sizeof(tdb_scan_spec));
    tdb_inherit_labels(node, x, 0);
    return node;
}

tdb_expr *tdb_accumulate(tdb_scan_kind kind, tdb_expr *x, int axis, tdb_dtype dtype, bool skips_nan)
{
    x = tdb_nat_as_nan(x);
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    if (x->words)
        return tdb_expr_error(x->txn, tdb_refuse_text(kind == TDB_SCAN_SUM ? "cumsum" : "cumprod"));
    const tdb_expr *given = x;
    dtype = dtype ? dtype : tdb_is_inexact(x->dtype) ? x->dtype : tdb_widest_dtype(x->dtype);
    if (skips_nan && tdb_is_inexact(x->dtype))
        x = tdb_where(TDB_DO1(isnan, x), tdb_int(x->txn, kind == TDB_SCAN_PRODUCT), x);
    x = tdb_cast(scan_node(kind, tdb_cast(tdb_cast(x, dtype), tdb_widest_dtype(dtype)), axis),
                 dtype);
    return kind == TDB_SCAN_SUM ? tdb_lengths_as(x, given) : x;
}

tdb_expr *tdb_cumsum(tdb_expr *x, int axis, tdb_dtype dtype)
{
    return tdb_accumulate(TDB_SCAN_SUM, x, axis, dtype, false);
}

/* The last number in a window. For complex numbers a window only says whether there is one. */
static tdb_expr *fill_within(tdb_expr *x, int axis, int64_t limit)
{
    TDB_PASS(x);
    if (tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX)
        return tdb_last_in_window(x, axis, limit + 1);
    tdb_expr *marks = tdb_where(TDB_DO1(isnan, x), tdb_float(x->txn, NAN), tdb_float(x->txn, 0));
    return tdb_where(TDB_DO1(isnan, fill_within(marks, axis, limit)), x,
                     scan_node(TDB_SCAN_LAST, x, axis));
}

/* Only floats can be filled, and those hold half of an int64 exactly. */
static tdb_expr *fill_times(tdb_expr *x, int axis, int64_t limit)
{
    tdb_txn *txn = x->txn;
    tdb_expr *half = tdb_int(txn, 32), *missing = tdb_is_nat(x);
    tdb_expr *halves[] = {TDB_DO(right_shift, x, half),
                          TDB_DO(bitwise_and, x, tdb_int(txn, UINT32_MAX))};
    for (int i = 0; i < 2; i++)
        halves[i] = tdb_ffill(tdb_where(missing, tdb_float(txn, NAN), halves[i]), axis, limit);
    tdb_expr *whole = TDB_DO(bitwise_or, TDB_DO(left_shift, tdb_cast(halves[0], TDB_INT64), half),
                             tdb_cast(halves[1], TDB_INT64));
    return tdb_with_origin(tdb_where(TDB_DO1(isnan, halves[0]), tdb_int(txn, INT64_MIN), whole), x);
}

tdb_expr *tdb_ffill(tdb_expr *x, int axis, int64_t limit)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    if (limit < 0)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "the limit of a fill cannot be %" PRId64, limit);
    if (x->words) {
        tdb_expr *codes = tdb_cast(tdb_text_codes(x), TDB_FLOAT64), *none = tdb_int(x->txn, -1);
        codes = tdb_where(TDB_DO(equal, codes, none), tdb_float(x->txn, NAN), codes);
        codes = tdb_ffill(codes, axis, limit);
        return tdb_text_from_codes(
            tdb_cast(tdb_where(TDB_DO1(isnan, codes), none, codes), TDB_INT32), x);
    }
    bool has_nat;
    TDB_BUILD(x->txn, tdb_nat_find(x, &has_nat));
    if (has_nat)
        return fill_times(x, axis, limit);
    if (!tdb_is_inexact(x->dtype) || !limit)
        return tdb_computed(x);
    tdb_expr *filled =
        tdb_cast(x, x->dtype == TDB_COMPLEX64 ? TDB_COMPLEX128 : tdb_working_dtype(x->dtype));
    filled = limit < x->shape[axis] - 1 ? fill_within(filled, axis, limit)
                                        : scan_node(TDB_SCAN_LAST, filled, axis);
    filled = tdb_cast(filled, x->dtype);
    tdb_inherit_origin(filled, x);
    return filled;
}

tdb_expr *tdb_bfill(tdb_expr *x, int axis, int64_t limit)
{
    return tdb_flip(tdb_ffill(tdb_flip(x, 1, &axis), axis, limit), 1, &axis);
}
