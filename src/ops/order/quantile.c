/* The builders of medians and quantiles. */
#include <math.h>
#include <stdlib.h>

#include "expr/nat.h"
#include "ops/order/order.h"
#include "ops/order/selection.h"

/* Whether its results are among the cells. */
static bool picks_a_cell(int how)
{
    return how == TDB_Q_LOWER || how == TDB_Q_HIGHER || how == TDB_Q_NEAREST ||
           how == TDB_Q_INVERTED_CDF || how == TDB_Q_CLOSEST_OBSERVATION;
}

enum { MOST_LEVELS = 1 << 20 };

static int compare_levels(const void *a, const void *b)
{
    const tdb_level *x = a, *y = b;
    return x->q != y->q ? (x->q > y->q) - (x->q < y->q) : (x->result > y->result) * 2 - 1;
}

static const char *name_of(const tdb_quantiles *what)
{
    return !what->q ? "median" : what->percent ? "percentile" : "quantile";
}

static tdb_status check_q(const tdb_quantiles *what)
{
    const tdb_expr *q = what->q;
    TDB_TRY(tdb_expr_status(q));
    if (q->rank > 1)
        return TDB_FAIL(TDB_ESHAPE, "q is a number or a vector, not of shape %s",
                        tdb_shape_format(q->rank, q->shape).text);
    if (q->words || tdb_dtype_kind(q->dtype) == TDB_KIND_COMPLEX)
        return TDB_FAIL(TDB_ETYPE, "q is real, not %s", tdb_dtype_name(q->dtype));
    if (tdb_expr_cells(q) > MOST_LEVELS)
        return TDB_FAIL(TDB_ELIMIT, "q has over %d values; sort and index instead", MOST_LEVELS);
    return TDB_OK;
}

/* `s` is zeroed, and has room for them. */
static tdb_status read_levels(const tdb_quantiles *what, tdb_quantile_spec *s, int64_t count)
{
    const double most = what->percent ? 100 : 1;
    int64_t stride = sizeof *s->levels;
    s->levels[0].q = most / 2;
    if (what->q)
        TDB_TRY(tdb_read_strided(tdb_cast(what->q, TDB_FLOAT64), &s->levels[0].q, &stride));
    for (int64_t i = 0; i < count; i++) {
        const double q = s->levels[i].q;
        if (!(q >= 0 && q <= most))
            return TDB_FAIL(TDB_EINVAL, "the q of a %s is from 0 to %g, not %g", name_of(what),
                            most, q);
        s->levels[i] = (tdb_level){q / most, i};
    }
    qsort(s->levels, (size_t)count, sizeof *s->levels, compare_levels);
    return TDB_OK;
}

/* NumPy's rule, but that integers interpolate in float64 whatever q is. */
static tdb_dtype result_dtype(const tdb_expr *x, const tdb_expr *q, const tdb_quantile_spec *s)
{
    if (s->gives_keys)
        return x->dtype;
    if (!tdb_is_inexact(x->dtype))
        return TDB_FLOAT64;
    return !q || q->weak || picks_a_cell(s->method)
               ? x->dtype
               : tdb_promote(x->dtype, tdb_is_inexact(q->dtype) ? q->dtype : TDB_FLOAT64);
}

/* The results of each lane or group lie along the first of the axes. */
static tdb_expr *quantiles_of(tdb_expr *x, const tdb_quantiles *what, tdb_lane_request request,
                              tdb_quantile_spec *s)
{
    int how = TDB_Q_MEDIAN;
    if (what->q)
        TDB_BUILD(x->txn, tdb_quantile_method(what->method, &how));
    TDB_BUILD(x->txn, read_levels(what, s, request.spec.results));
    s->method = how;
    s->skips_nan = what->skips_nan;
    s->gives_keys = picks_a_cell(s->method) && !request.codes;
    bool has_nat;
    TDB_BUILD(x->txn, tdb_nat_find(x, &has_nat));
    if (has_nat) { /* it takes the key that NaN has */
        x = s->gives_keys ? x : tdb_cast(x, TDB_FLOAT64);
        TDB_PASS(x);
        request.spec.dtype = TDB_FLOAT64;
    }
    const tdb_dtype dtype = result_dtype(x, what->q, s);
    request.keys = tdb_keys_of(has_nat && s->gives_keys ? tdb_nat_last(x) : x,
                               TDB_KEYS_SIGNED_ZEROS, name_of(what));
    TDB_PASS(request.keys);
    request.dtype = s->gives_keys ? request.keys->dtype : TDB_FLOAT64;
    request.parameters = s;

    int64_t length = 1, lanes = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t *cells = tdb_has_axis(request.spec.axes, axis) ? &length : &lanes;
        *cells = tdb_times(*cells, x->shape[axis]);
    }
    if (length == 0 && !tdb_is_inexact(dtype))
        return TDB_REFUSE(x->txn, TDB_EINVAL,
                          "there is no %s of nothing: shape %s is empty along the reduced axes",
                          name_of(what), tdb_shape_format(x->rank, x->shape).text);
    if (request.keys->fill && !request.codes && length && lanes > 1)
        request.fill = s->gives_keys ? request.keys->fill : tdb_cast(x->fill, TDB_FLOAT64);
    tdb_expr *node = tdb_lanes_node(&request);
    TDB_PASS(node);
    if (length == 0) {
        tdb_expr *nans = tdb_same_values(
            tdb_broadcast_to(tdb_number(x->txn, dtype, NAN), node->rank, node->shape));
        tdb_inherit_labels(nans, node, 0);
        return nans;
    }
    if (has_nat && s->gives_keys)
        return tdb_nat_restore(node, x);
    return s->gives_keys ? tdb_values_of_keys(node, TDB_KEYS_SIGNED_ZEROS, x)
                         : tdb_cast(node, dtype);
}

/* Give q an axis of its own, before all others. */
static tdb_expr *split_off_q(tdb_expr *results, int axis, int64_t groups, tdb_expr *q)
{
    TDB_PASS(results);
    const int rank = results->rank;
    if (rank == TDB_MAX_RANK)
        return TDB_REFUSE(q->txn, TDB_ELIMIT, "a vector of q needs an axis, and there are %d",
                          rank);
    int64_t shape[TDB_MAX_RANK];
    for (int to = 0; to <= rank; to++)
        shape[to] = to == axis       ? groups
                    : to == axis + 1 ? q->shape[0]
                                     : results->shape[to - (to > axis)];
    tdb_expr *split =
        groups == 1 ? tdb_expand_dims(results, 1, &axis) : tdb_reshape(results, rank + 1, shape);
    split = tdb_same_values(tdb_moveaxis(split, axis + 1, 0));
    for (int from = 0; from < rank; from++)
        if (from != axis)
            tdb_inherit_axis(split, from + 1, results, from);
    return tdb_with_labels(split, 0, "quantile", q);
}

static tdb_expr *take_quantiles(tdb_expr *x, const tdb_quantiles *what, tdb_axes axes,
                                tdb_expr *codes, int64_t groups)
{
    if (x->words)
        return tdb_expr_error(x->txn, tdb_refuse_text(name_of(what)));
    if (what->q)
        TDB_BUILD(x->txn, check_q(what));
    const int64_t count = what->q ? tdb_expr_cells(what->q) : 1;
    const tdb_lane_request request = {{&tdb_selecting, count, groups, axes, x->dtype},
                                      .codes = codes,
                                      .parameter_size = sizeof(tdb_quantile_spec) +
                                                        (size_t)count * sizeof(tdb_level)};
    tdb_quantile_spec *s = tdb_alloc_zero(request.parameter_size + sizeof(tdb_level));
    TDB_BUILD(x->txn, s ? TDB_OK : TDB_ENOMEM);
    tdb_expr *results = quantiles_of(x, what, request, s);
    tdb_free(s);
    if (what->q && what->q->rank)
        results = split_off_q(results, __builtin_ctz(axes), codes ? groups : 1, what->q);
    tdb_inherit_origin(results, x);
    return results;
}

tdb_expr *tdb_quantile_operand(const tdb_expr *node, tdb_quantiles *what, tdb_axes *axes)
{
    const tdb_lane_spec *spec = node->extra;
    if (strcmp(node->operator->name, "lanes") != 0 || spec->class != &tdb_selecting)
        return NULL;
    const tdb_quantile_spec *s = (const tdb_quantile_spec *)(spec + 1);
    const tdb_expr *keys = node->operands[0];
    if (node->count > 1 || spec->results != 1 || s->gives_keys || !tdb_is_inexact(spec->dtype) ||
        keys->kind != TDB_NODE_FUNCTION)
        return NULL;
    *what =
        (tdb_quantiles){tdb_float(node->txn, s->levels[0].q),
                        .method = tdb_quantile_method_name(s->method), .skips_nan = s->skips_nan};
    *axes = spec->axes;
    return keys->operands[0];
}

tdb_expr *tdb_quantile(tdb_expr *x, const tdb_quantiles *what, tdb_axes axes, bool keepdims)
{
    TDB_PASS(x);
    if (!axes) /* each cell is a lane */
        return tdb_quantile(tdb_expand_dims(x, 1, (int[]){0}), what, 1, false);
    tdb_expr *results = take_quantiles(x, what, axes, NULL, 0);
    TDB_PASS(results);
    return keepdims ? results : tdb_drop_axes(results, axes << (results->rank - x->rank));
}

tdb_quantiles tdb_quantiles_named(const char *op, const tdb_reduction *how)
{
    return (tdb_quantiles){how->q, strstr(op, "percent") != NULL, how->method,
                           !strncmp(op, "nan", 3)};
}

/* The axes of `q` come first, and have no names. */
static tdb_expr *for_table_of_q(tdb_expr *x, tdb_quantiles what, tdb_axes axes, bool keepdims)
{
    const tdb_expr *q = what.q;
    what.q = tdb_flatten(what.q);
    tdb_expr *flat = tdb_quantile(x, &what, axes, keepdims);
    TDB_PASS(flat);
    int64_t shape[2 * TDB_MAX_RANK];
    memcpy(shape, q->shape, (size_t)q->rank * sizeof *shape);
    memcpy(shape + q->rank, flat->shape + 1, (size_t)(flat->rank - 1) * sizeof *shape);
    tdb_expr *table = tdb_same_values(tdb_reshape(flat, q->rank + flat->rank - 1, shape));
    for (int axis = 1; axis < flat->rank; axis++)
        tdb_inherit_axis(table, q->rank + axis - 1, flat, axis);
    return table;
}

tdb_expr *tdb_reduce_quantile(const char *op, tdb_expr *x, const tdb_reduction *how)
{
    const bool is_median = strstr(op, "median");
    if (how->dtype || how->ddof != 0)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "%s takes no dtype or ddof", op);
    if (is_median ? how->q || how->method : !how->q)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "%s %s", op,
                          is_median ? "takes no q or method" : "needs q");
    const tdb_quantiles what = tdb_quantiles_named(op, how);
    tdb_axes axes;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, how->count, how->axes, &axes));
    if (!tdb_failed(what.q) && what.q->rank > 1)
        return for_table_of_q(x, what, axes, how->keepdims);
    return tdb_quantile(x, &what, axes, how->keepdims);
}

tdb_expr *tdb_grouped_quantile(tdb_expr *x, const tdb_quantiles *what, int axis, tdb_expr *codes,
                               int64_t groups)
{
    TDB_PASS(x);
    TDB_PASS(codes);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    assert(codes->rank == 1 && codes->shape[0] == x->shape[axis]);
    codes = TDB_DO(maximum, tdb_cast(tdb_todense(codes), TDB_INT64), tdb_int(x->txn, -1));
    codes = tdb_require(codes, TDB_DO(less, codes, tdb_int(x->txn, groups)), codes, TDB_EINDEX,
                        "group ", " is not among the %lld", (long long)groups);
    tdb_expr *results = take_quantiles(x, what, (tdb_axes)1 << axis, codes, tdb_max(groups, 1));
    return groups ? results : tdb_narrow(results, axis - x->rank, 0, 0);
}
