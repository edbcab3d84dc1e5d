/* A reduction over the added axes of sliding windows is a rolling one, even with element-wise steps
 * between, as in xarray's sum(where(isnan(w), 0, w)). */
#include "ops/ops.h"
#include "ops/order/order.h"
#include "ops/window/convolve.h"
#include "ops/window/window.h"

enum { MOST_STEPS = 6 };

static bool is_single(const tdb_expr *x)
{
    return tdb_view_base(x)->rank == 0;
}

/* The expression of which `x` is the sliding windows, or NULL. `spec` says which windows, and is
 * set unless it has a length already. */
static tdb_expr *unslide(tdb_expr *x, tdb_sliding_spec *spec, int steps)
{
    if (x->kind == TDB_NODE_OPERATOR && x->operator== & tdb_sliding_operator) {
        const tdb_sliding_spec *own = x->extra;
        *spec = spec->length ? *spec : *own;
        return own->length == spec->length && own->axis == spec->axis ? x->operands[0] : NULL;
    }
    if (!steps || (x->kind != TDB_NODE_OP && x->kind != TDB_NODE_CAST && x->kind != TDB_NODE_WHERE))
        return NULL;
    tdb_expr *operands[3];
    for (int i = 0; i < x->count; i++) {
        tdb_expr *operand = x->operands[i];
        operands[i] = is_single(operand) ? (tdb_expr *)tdb_view_base(operand)
                                         : unslide(operand, spec, steps - 1);
        if (tdb_failed(operands[i]) || operand->fill)
            return NULL;
    }
    tdb_expr model = {x->kind, .dtype = x->dtype, .count = x->count, .operands = operands};
    model.op = x->op;
    tdb_expr *inner = tdb_elementwise_node(&model);
    return spec->length && inner->rank == x->rank - 1 ? inner : NULL;
}

/* The rolling results of the windows that are full. */
static tdb_expr *of_full_windows(tdb_expr *x, const tdb_windows *windows, const char *op,
                                 const tdb_reduction *how)
{
    tdb_expr *all = tdb_reduce_windows(x, windows, op, how);
    for (int axis = 0; axis < all->rank; axis++)
        all = tdb_narrow(all, axis, windows->length[axis] - 1,
                         all->shape[axis] - windows->length[axis] + 1);
    return all;
}

static tdb_expr *roll(tdb_expr *x, const tdb_windows *windows, const tdb_expr *node)
{
    const tdb_fold_row *fold = node->reduce.fold;
    const bool is_wide = tdb_dtype_size(node->dtype) == sizeof(double) && !fold->has_index;
    const tdb_reduction how = {.dtype = is_wide ? TDB_FLOAT64 : TDB_AUTO,
                               .ddof = node->reduce.ddof};
    return tdb_cast(of_full_windows(x, windows, fold->name, &how), node->dtype);
}

/* Windows are folded in float64, which must hold every integer on the way. */
static tdb_expr *roll_integers(tdb_expr *x, const tdb_windows *windows, const tdb_expr *node)
{
    const tdb_fold_row *fold = node->reduce.fold;
    const int bits = 8 * (int)tdb_dtype_size(x->dtype);
    if (fold->selects || fold->has_index)
        return bits <= 32 ? roll(x, windows, node) : NULL;
    if (fold != &tdb_fold_sum)
        return NULL;
    const double largest = (double)(UINT64_C(1) << tdb_min(bits, 32));
    if (tdb_window_cells(windows, x->rank) * largest > 0x1p53)
        return NULL;
    if (bits <= 32)
        return roll(x, windows, node);
    tdb_expr *half = tdb_int(x->txn, 32);
    tdb_expr *high = roll(TDB_DO(right_shift, x, half), windows, node);
    tdb_expr *low = roll(tdb_astype(x, TDB_UINT32), windows, node);
    return TDB_DO(add, TDB_DO(left_shift, high, half), low);
}

tdb_expr *tdb_fold_of_windows(tdb_expr *node)
{
    const tdb_fold_row *fold = node->reduce.fold;
    const int kept = node->rank - __builtin_popcount(node->reduce.axes);
    tdb_expr *x = node->operands[0];
    tdb_windows windows = {0};
    if (!kept || kept == node->rank || node->reduce.axes & tdb_all_axes(kept) || x->fill ||
        !tdb_expr_cells(x) || tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX ||
        (fold->has_index && fold->skips_nan)) /* which is an error where all is NaN */
        return NULL;
    for (int64_t later = kept; x->rank > kept;) {
        tdb_sliding_spec spec = {0};
        x = unslide(x, &spec, MOST_STEPS);
        if (tdb_failed(x) || spec.axis >= kept || windows.length[spec.axis] ||
            (fold->has_index && spec.axis > later))
            return NULL;
        windows.length[later = spec.axis] = spec.length;
    }
    for (int axis = 0; axis < kept; axis++)
        windows.length[axis] = tdb_max(windows.length[axis], 1);
    tdb_expr *rolled = (tdb_is_inexact(x->dtype) ? roll : roll_integers)(x, &windows, node);
    return rolled ? tdb_reshape(rolled, node->rank, node->shape) : NULL;
}

tdb_expr *tdb_quantile_of_windows(tdb_expr *node)
{
    enum { LONGEST = 1 << 16 }; /* that every budget lets a rolling quantile keep */
    tdb_quantiles what;
    tdb_axes axes;
    tdb_sliding_spec spec = {0};
    tdb_windows windows = {0};
    tdb_expr *x = tdb_quantile_operand(node, &what, &axes);
    if (!x || x->fill || !tdb_expr_cells(x) || axes != (tdb_axes)1 << (x->rank - 1) ||
        tdb_failed(x = unslide(x, &spec, MOST_STEPS)) || spec.length > LONGEST)
        return NULL;
    for (int axis = 0; axis < x->rank; axis++)
        windows.length[axis] = axis == spec.axis ? spec.length : 1;
    const tdb_reduction how = {.dtype = TDB_FLOAT64, .q = what.q, .method = what.method};
    return tdb_reshape(
        of_full_windows(x, &windows, what.skips_nan ? "nanquantile" : "quantile", &how), node->rank,
        node->shape);
}

tdb_expr *tdb_product_of_windows(tdb_expr *node)
{
    if (node->operator!= & tdb_dense_product || !tdb_expr_cells(node) ||
        (node->dtype != TDB_FLOAT32 && node->dtype != TDB_FLOAT64))
        return NULL;
    tdb_expr *rows = node->operands[0], *weights = node->operands[1];
    const int64_t length = rows->shape[rows->rank - 1];
    tdb_expr *windows = rows->kind == TDB_NODE_RESHAPE ? rows->operands[0] : rows;
    tdb_sliding_spec spec = {0};
    tdb_expr *x = tdb_expr_cells(weights) == length ? unslide(windows, &spec, MOST_STEPS) : NULL;
    if (tdb_failed(x) || x->fill || spec.length != length ||
        length > tdb_job_share(&node->txn->job, TDB_SHARE_WORKERS) >> 10)
        return NULL;
    return tdb_reshape(tdb_convolve(x, (int)spec.axis, tdb_flatten(weights)), node->rank,
                       node->shape);
}
