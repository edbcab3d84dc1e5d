/* NumPy's reductions of windows, lowered onto the folds of running.h. As in xarray their results
 * are floats, since a window with too few cells gives NaN. */
#include <inttypes.h>
#include <math.h>

#include "expr/groups.h"
#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"
#include "ops/order/order.h"
#include "ops/shape/shape.h"
#include "ops/window/fine_times.h"

/* A reduction on its way down. */
typedef struct request {
    const char *op;
    const tdb_windows *windows;
    const tdb_reduction *how;
    tdb_rolling_spec spec;
    tdb_dtype dtype; /* of the result, if the operand is real */
} request;

static tdb_expr *run(const request *r, tdb_expr *x)
{
    TDB_PASS(x);
    tdb_rolling_spec spec = r->spec;
    const bool narrow = tdb_working_dtype(x->dtype) == TDB_FLOAT32 && r->dtype != TDB_FLOAT64;
    const bool is_sum = spec.run.fold == TDB_RUN_SUM;
    /* If a window must be full, to skip a NaN is to pass it on. */
    if (spec.run.skips_nan && (is_sum || spec.run.fold == TDB_RUN_MAX)) {
        if (spec.run.least == tdb_window_cells(r->windows, x->rank))
            spec.run.skips_nan = false;
        else
            spec.run.fold = is_sum ? TDB_RUN_COUNTED_SUM : TDB_RUN_COUNTED_MAX;
    }
    return tdb_run_windows(tdb_cast(x, narrow ? TDB_FLOAT32 : TDB_FLOAT64), r->windows, spec);
}

static bool is_complex(const tdb_expr *x)
{
    return tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX;
}

/* A part of a complex `x`, with NaN wherever either has it. */
static tdb_expr *part_of(const request *r, tdb_expr *x, tdb_op part)
{
    tdb_expr *values = tdb_apply(part, x, NULL);
    return r->spec.run.skips_nan ? tdb_where(TDB_DO1(isnan, x), tdb_float(x->txn, NAN), values)
                                 : values;
}

static void join_parts(void *unused, size_t count, void *out, const void *x, const void *y)
{
    (void)unused;
    for (size_t i = 0; i < count; i++) {
        ((double *)out)[2 * i] = ((const double *)x)[i];
        ((double *)out)[2 * i + 1] = ((const double *)y)[i];
    }
}

static tdb_expr *total(request *r, tdb_expr *x)
{
    if (!is_complex(x))
        return tdb_cast(run(r, x), r->dtype);
    tdb_expr *both =
        tdb_map_pure(&(tdb_mapper){TDB_FLOAT64, TDB_COMPLEX128, join_parts},
                     run(r, part_of(r, x, TDB_OP_real)), run(r, part_of(r, x, TDB_OP_imag)));
    return tdb_cast(both, r->how->dtype ? r->how->dtype : x->dtype);
}

static tdb_expr *spread(request *r, tdb_expr *x)
{
    if (!is_complex(x))
        return tdb_cast(run(r, x), r->dtype);
    const bool roots = r->spec.run.roots;
    r->spec.run.roots = false;
    tdb_expr *both =
        TDB_DO(add, run(r, part_of(r, x, TDB_OP_real)), run(r, part_of(r, x, TDB_OP_imag)));
    return tdb_cast(roots ? TDB_DO1(sqrt, both) : both, r->dtype);
}

static tdb_expr *of_reals(request *r, tdb_expr *x)
{
    if (is_complex(x))
        return TDB_REFUSE(x->txn, TDB_ETYPE, "there is no rolling %s of complex numbers", r->op);
    return tdb_cast(run(r, x), r->dtype);
}

static tdb_expr *extreme(request *r, tdb_expr *x)
{
    r->spec.run.least = fmax(r->spec.run.least, 1);
    r->dtype = r->spec.run.fold == TDB_RUN_ARGMAX ? TDB_FLOAT64 : r->dtype;
    return of_reals(r, x);
}

static tdb_expr *count_nonzero(request *r, tdb_expr *x)
{
    r->dtype = TDB_FLOAT64;
    return run(r, tdb_cast(x, TDB_BOOL));
}

static tdb_expr *truth(request *r, tdb_expr *x)
{
    r->dtype = TDB_FLOAT32;
    return TDB_DO(equal, run(r, tdb_cast(tdb_cast(x, TDB_BOOL), TDB_FLOAT32)), tdb_int(x->txn, 1));
}

static tdb_expr *present(request *r, tdb_expr *x)
{
    tdb_expr *missing =
        x->words ? TDB_DO(less, tdb_text_codes(x), tdb_int(x->txn, 0)) : TDB_DO1(isnan, x);
    r->dtype = TDB_FLOAT64;
    r->spec.run.skips_nan = true;
    return run(r, tdb_where(missing, tdb_float(x->txn, NAN), tdb_float(x->txn, 1)));
}

/* Windows along several axes are laid out and ranked one by one. A running sum of zeros, with the
 * NaNs of `x`, says which of them have a result. */
static tdb_expr *quantile_of_blocks(request r, tdb_expr *x)
{
    tdb_txn *txn = x->txn;
    tdb_expr *nan = tdb_float(txn, NAN);
    tdb_padding padding = {.mode = "constant", .values = nan};
    int64_t lengths[TDB_MAX_RANK];
    int axes[TDB_MAX_RANK], count = 0;
    if (!tdb_expr_cells(x))
        return tdb_cast(x, r.dtype);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t *widths = padding.widths[axis], before = tdb_cells_before(r.windows, axis);
        widths[0] = tdb_min(before, x->shape[axis] - 1);
        widths[1] = tdb_min(r.windows->length[axis] - 1 - before, x->shape[axis] - 1);
        lengths[count] = widths[0] + 1 + widths[1];
        axes[count] = axis;
        count += lengths[count] > 1;
    }
    tdb_expr *blocks =
        tdb_sliding_window_view(tdb_pad(tdb_cast(x, r.dtype), &padding), count, lengths, axes);
    TDB_PASS(blocks);
    const tdb_quantiles what = {tdb_float(txn, r.spec.q), .method = r.how->method,
                                .skips_nan = true};
    r.spec.run.fold = TDB_RUN_SUM;
    tdb_expr *marks = run(&r, tdb_where(TDB_DO1(isnan, x), nan, tdb_float(txn, 0)));
    return tdb_where(
        TDB_DO1(isnan, marks), nan,
        tdb_quantile(blocks, &what, tdb_all_axes(blocks->rank) & ~tdb_all_axes(x->rank), false));
}

static tdb_expr *one_quantile(request *r, tdb_expr *x, tdb_expr *q)
{
    const double most = tdb_quantiles_named(r->op, r->how).percent ? 100 : 1;
    double level;
    TDB_BUILD(x->txn, tdb_read(tdb_cast(q, TDB_FLOAT64), &level, sizeof level));
    if (!(level >= 0 && level <= most))
        return TDB_REFUSE(x->txn, TDB_EINVAL, "the q of a rolling %s is from 0 to %g, not %g",
                          r->op, most, level);
    r->spec.q = level / most;
    const bool has_blocks = __builtin_popcount(tdb_rolled_axes(r->windows, x->rank)) > 1;
    return tdb_labelled_like(
        has_blocks && !is_complex(x) ? quantile_of_blocks(*r, x) : of_reals(r, x), x, 0);
}

static tdb_expr *quantile(request *r, tdb_expr *x)
{
    enum { MOST_LEVELS = 1024 };
    tdb_expr *q = r->how->q, *levels[MOST_LEVELS];
    if (is_complex(q) || q->words || q->rank > 1 || !tdb_expr_cells(q) ||
        tdb_expr_cells(q) > MOST_LEVELS)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "q is a real number, or a vector of 1 to %d",
                          MOST_LEVELS);
    r->spec.run.least = fmax(r->spec.run.least, 1);
    TDB_BUILD(x->txn, tdb_quantile_method(r->how->method, &r->spec.method));
    if (!q->rank)
        return one_quantile(r, x, q);
    for (int i = 0; i < q->shape[0]; i++)
        levels[i] = one_quantile(r, x, tdb_narrow(q, 0, i, 1));
    return tdb_with_labels(tdb_stack((int)q->shape[0], levels, 0), 0, "quantile", q);
}

static const struct rolled {
    const char *name; /* without "nan" */
    tdb_expr *(*lower)(request *r, tdb_expr *x);
    tdb_running run;
    bool selects; /* its result is a cell, or lies between two */
} reductions[] = {
    {"sum", total, {.fold = TDB_RUN_SUM}},
    {"mean", total, {.fold = TDB_RUN_SUM, .averages = true}},
    {"prod", of_reals, {.fold = TDB_RUN_PRODUCT}},
    {"var", spread, {.fold = TDB_RUN_MOMENTS}},
    {"std", spread, {.fold = TDB_RUN_MOMENTS, .roots = true}},
    {"min", extreme, {.fold = TDB_RUN_MAX, .negates = true}, true},
    {"max", extreme, {.fold = TDB_RUN_MAX}, true},
    {"argmin", extreme, {.fold = TDB_RUN_ARGMAX, .negates = true}},
    {"argmax", extreme, {.fold = TDB_RUN_ARGMAX}},
    {"all", truth, {.fold = TDB_RUN_MAX, .negates = true}},
    {"any", truth, {.fold = TDB_RUN_MAX}},
    {"count_nonzero", count_nonzero, {.fold = TDB_RUN_SUM}},
    {"count", present, {.fold = TDB_RUN_SUM}},
    {"quantile", quantile, {.fold = TDB_RUN_QUANTILE}, true},
    {"percentile", quantile, {.fold = TDB_RUN_QUANTILE}, true},
};

tdb_expr *tdb_reduce_windows(tdb_expr *x, const tdb_windows *windows, const char *op,
                             const tdb_reduction *how)
{
    bool is_fine;
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_times_are_fine(x, &is_fine));
    tdb_expr *exact = is_fine ? tdb_reduce_fine_windows(x, windows, op, how) : NULL;
    if (exact)
        return exact;
    x = tdb_nat_as_nan(x);
    TDB_PASS(x);
    const bool is_nan_form = !strncmp(op, "nan", 3);
    const struct rolled *row = reductions, *end = reductions + TDB_COUNT_OF(reductions);
    while (row < end && strcmp(row->name, is_nan_form ? op + 3 : op) != 0)
        row++;
    if (row == end)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "there is no rolling %s", op);
    if (x->words && row->lower != present)
        return tdb_expr_error(x->txn, tdb_refuse_text(op));
    if (how->axes)
        return TDB_REFUSE(x->txn, TDB_EINVAL,
                          "a rolling %s takes no axis; give that to rolling(), or reduce again",
                          op);
    if (how->dtype && !tdb_is_inexact(how->dtype))
        return TDB_REFUSE(x->txn, TDB_ETYPE, "a rolling %s has NaN, so its dtype cannot be %s", op,
                          tdb_dtype_name(how->dtype));
    request r = {op, windows, how, {row->run}, how->dtype};
    if (!r.dtype)
        r.dtype = tdb_is_inexact(x->dtype) ? tdb_real_dtype(x->dtype) : TDB_FLOAT64;
    r.spec.run.skips_nan = is_nan_form && tdb_is_inexact(x->dtype);
    r.spec.run.least = windows->least;
    r.spec.run.ddof = how->ddof;
    tdb_expr *result = row->lower(&r, x);
    result = row->lower == quantile ? result : tdb_labelled_like(result, x, 0);
    if (row->selects)
        tdb_inherit_origin(result, x);
    if (row->run.averages)
        return tdb_timed_as(result, x);
    return row->lower == total || row->run.roots ? tdb_lengths_as(result, x) : result;
}

static tdb_expr *reduce(tdb_expr *groups, const char *op, const tdb_reduction *how)
{
    return tdb_reduce_windows(groups->operands[0], groups->extra, op, how);
}

tdb_expr *tdb_rolling(tdb_expr *x, int count, const tdb_window_side *sides, int64_t min_periods)
{
    static const tdb_grouper grouper = {"rolling", reduce};
    TDB_PASS(x);
    tdb_windows windows = {0};
    int axes[TDB_MAX_RANK];
    TDB_BUILD(x->txn, tdb_side_axes(x, count, sides, axes));
    for (int axis = 0; axis < x->rank; axis++)
        windows.length[axis] = 1;
    for (int i = 0; i < count; i++) {
        const int64_t length = sides[i].length;
        if (length < 1 || length > TDB_MAX_LENGTH)
            return TDB_REFUSE(x->txn, TDB_EINVAL,
                              "a window is from 1 to 2^62 cells long, not %" PRId64, length);
        windows.length[axes[i]] = length;
        windows.centered |= (tdb_axes)sides[i].centered << axes[i];
    }
    const double cells = tdb_window_cells(&windows, x->rank);
    windows.least = min_periods < 0 ? cells : (double)min_periods;
    if (windows.least > cells)
        return TDB_REFUSE(x->txn, TDB_EINVAL,
                          "min_periods is %" PRId64 ", but a window has only %.0f cells",
                          min_periods, cells);
    return tdb_groups_node(&grouper, 1, &x, &windows, sizeof windows);
}
