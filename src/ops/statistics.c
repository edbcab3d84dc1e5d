#include "ops/statistics.h"

#include "expr/times.h"
#include <float.h>
#include <math.h>

#include "expr/groups.h"
#include "expr/nat.h"

/* Give the weights the rank of `x`. They have its shape, or its lengths along the reduced axes. */
static tdb_expr *aligned_weights(const tdb_expr *x, tdb_expr *weights, const tdb_reduction *how,
                                 tdb_axes axes)
{
    TDB_PASS(weights);
    if (weights->rank == x->rank && tdb_shape_equal(x->rank, x->shape, weights->shape))
        return weights;
    int64_t shape[TDB_MAX_RANK];
    tdb_expr *by_name = tdb_line_up(weights, x);
    TDB_PASS(by_name);
    if (by_name != weights) {
        for (int axis = 0; axis < x->rank; axis++)
            shape[axis] = (tdb_has_axis(axes, axis) ? x : by_name)->shape[axis];
        return tdb_broadcast_to(by_name, x->rank, shape);
    }
    tdb_axis_map map[TDB_MAX_RANK];
    bool fits = how->axes && weights->rank == how->count;
    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = 1;
    for (int i = 0; fits && i < how->count; i++) {
        map[i] = (tdb_axis_map){(how->axes[i] + x->rank) % x->rank, 0, 1};
        fits = (shape[map[i].axis] = weights->shape[i]) == x->shape[map[i].axis];
    }
    if (fits)
        return tdb_view_node(weights, x->rank, shape, map);
    return TDB_REFUSE(
        x->txn, TDB_ESHAPE,
        "weights of shape %s have neither shape %s nor its lengths along the given axes",
        tdb_shape_format(weights->rank, weights->shape).text,
        tdb_shape_format(x->rank, x->shape).text);
}

static tdb_expr *sum_of_products(tdb_expr *x, tdb_expr *weights, const tdb_reduction *along)
{
    return tdb_reduce("sum", TDB_DO(multiply, x, tdb_cast(weights, along->dtype)), along);
}

/* Sums over the cells that are not `missing`, where those are too many to visit. Each is a total
 * less the missing cells' part. In floats that would cancel badly, so it is done in integers. */
typedef struct remaining {
    tdb_expr *missing;
    tdb_reduction along;
} remaining;

static tdb_expr *remaining_integers(const remaining *r, tdb_expr *integers)
{
    tdb_reduction along = r->along;
    along.dtype = TDB_INT64;
    return TDB_DO(subtract, tdb_reduce("sum", integers, &along),
                  sum_of_products(r->missing, integers, &along));
}

static tdb_status read_reduced(const char *name, tdb_expr *x, double *result)
{
    return tdb_read(tdb_cast(tdb_reduce(name, x, NULL), TDB_FLOAT64), result, sizeof *result);
}

/* Add the bits of finite values to `sum`, highest first, as many at a time as int64 can add up. */
static tdb_expr *add_remaining_finite(const remaining *r, tdb_expr *sum, tdb_expr *values)
{
    tdb_txn *txn = r->missing->txn;
    double terms, largest;
    TDB_BUILD(txn, read_reduced("count_nonzero", values, &terms));
    if (terms == 0)
        return sum;
    const int bits = (int)tdb_max(61 - ilogb(terms), 1);
    for (;;) {
        TDB_BUILD(txn, read_reduced("max", TDB_DO1(abs, values), &largest));
        if (largest == 0)
            return sum;
        tdb_expr *unit = tdb_float(txn, fmax(ldexp(1, ilogb(largest) + 1 - bits), DBL_TRUE_MIN));
        tdb_expr *units = TDB_DO1(trunc, TDB_DO(divide, values, unit));
        tdb_expr *count = remaining_integers(r, tdb_cast(units, TDB_INT64));
        sum = TDB_DO(add, sum, TDB_DO(multiply, count, unit));
        values = TDB_DO(subtract, values, TDB_DO(multiply, units, unit));
    }
}

static tdb_expr *remaining_reals(const remaining *r, tdb_expr *values)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    tdb_txn *txn = r->missing->txn;
    tdb_expr *zero = tdb_float(txn, 0), *sum = zero, *finite = TDB_DO1(isfinite, values);
    double all_finite;
    TDB_BUILD(txn, read_reduced("all", finite, &all_finite));
    for (size_t i = 0; !all_finite && i < TDB_COUNT_OF(specials); i++) {
        tdb_expr *special = tdb_float(txn, specials[i]);
        tdb_expr *is_it =
            isnan(specials[i]) ? TDB_DO1(isnan, values) : TDB_DO(equal, values, special);
        sum = TDB_DO(add, sum, tdb_where(remaining_integers(r, is_it), special, zero));
    }
    return add_remaining_finite(r, sum, all_finite ? values : tdb_where(finite, values, zero));
}

static tdb_expr *remaining_weight(const remaining *r, tdb_expr *weights)
{
    TDB_PASS(r->missing);
    tdb_expr *wide = tdb_cast(weights, r->along.dtype);
    if (tdb_dtype_kind(weights->dtype) != TDB_KIND_COMPLEX)
        return remaining_reals(r, tdb_cast(weights, TDB_FLOAT64));
    tdb_expr *i = tdb_constant(weights->txn, TDB_COMPLEX128, (double[]){0, 1});
    return TDB_DO(add, remaining_reals(r, TDB_DO1(real, wide)),
                  TDB_DO(multiply, remaining_reals(r, TDB_DO1(imag, wide)), i));
}

/* 0 / 0 is NaN here, even where the zero is a sparse one. */
static tdb_expr *quotient_or_nan(tdb_expr *sum, tdb_expr *total)
{
    TDB_PASS(sum);
    tdb_expr *zero = tdb_int(sum->txn, 0), *quotient = TDB_DO(divide, sum, total);
    return sum->fill ? tdb_where(TDB_DO(equal, sum, zero), TDB_DO(divide, zero, total), quotient)
                     : quotient;
}

/* The weight of a NaN must not matter, even if it is huge or NaN itself. */
static tdb_expr *average_of_present(tdb_expr *x, tdb_expr *weights, const tdb_reduction *along)
{
    tdb_expr *missing = TDB_DO1(isnan, x), *zero = tdb_int(x->txn, 0);
    tdb_expr *values = tdb_where(missing, zero, x);
    /* Weights that repeat over a sparse tensor may have far more cells than it has entries. */
    if (tdb_has_zero_fill(x) &&
        (tdb_repeats(weights) || !tdb_shape_equal(x->rank, x->shape, weights->shape)))
        return quotient_or_nan(sum_of_products(values, weights, along),
                               remaining_weight(&(remaining){missing, *along}, weights));
    weights = tdb_where(missing, zero, weights);
    return quotient_or_nan(sum_of_products(values, weights, along),
                           tdb_reduce("sum", weights, along));
}

static tdb_expr *average_of_all(tdb_expr *x, tdb_expr *weights, const tdb_reduction *along)
{
    tdb_expr *total = tdb_reduce("sum", weights, along);
    total = tdb_require(total, TDB_DO(not_equal, total, tdb_int(x->txn, 0)), total, TDB_EINVAL,
                        "there is no average when the weights sum to ", "%s", "");
    return TDB_DO(divide, sum_of_products(x, weights, along), total);
}

tdb_expr *tdb_average(tdb_expr *x, tdb_expr *weights, const tdb_reduction *how, bool skip_nan)
{
    TDB_PASS(x);
    if (!weights)
        return tdb_reduce(skip_nan ? "nanmean" : "mean", x, how);
    x = tdb_nat_as_nan(x);
    TDB_PASS(x);
    tdb_axes axes;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, how->count, how->axes, &axes));
    weights = tdb_plain_numbers(tdb_nat_as_nan(weights)); /* their unit cancels */
    weights = aligned_weights(x, weights, how, axes);
    TDB_PASS(weights);
    tdb_dtype dtype = tdb_promote(x->dtype, weights->dtype);
    dtype = tdb_is_inexact(x->dtype) ? dtype : tdb_promote(dtype, TDB_FLOAT64);
    const tdb_reduction along = {how->count, how->axes, .keepdims = true,
                                 .dtype = tdb_widest_dtype(dtype)};
    tdb_expr *mean =
        tdb_cast((skip_nan ? average_of_present : average_of_all)(x, weights, &along), dtype);
    return tdb_timed_as(how->keepdims ? mean : tdb_drop_axes(mean, axes), x);
}

static tdb_expr *as_norm_of(const tdb_expr *x, tdb_expr *norm)
{
    return tdb_cast(norm, tdb_is_inexact(x->dtype) ? tdb_real_dtype(x->dtype) : TDB_FLOAT64);
}

static tdb_expr *widened(tdb_expr *x)
{
    return tdb_cast(x, tdb_promote(x->dtype, TDB_FLOAT64));
}

tdb_expr *tdb_vector_norm(tdb_expr *x, double p, const tdb_reduction *how)
{
    TDB_PASS(x);
    if (tdb_expr_grouped(x)) /* their powers would be those of all cells */
        return tdb_expr_error(x->txn, tdb_refuse_groups(x));
    tdb_expr *wide = widened(x), *sizes = TDB_DO1(abs, wide), *norm;
    if (p == 0) {
        norm = tdb_reduce("count_nonzero", x, how);
    } else if (p == 1 || (p == INFINITY && !tdb_expr_cells(x))) { /* of nothing, that is 0 */
        norm = tdb_reduce("sum", sizes, how);
    } else if (isinf(p)) {
        norm = tdb_reduce(p > 0 ? "max" : "min", sizes, how);
    } else {
        tdb_expr *powers =
            TDB_DO(power, p == 2 && !tdb_failed(wide) && wide->dtype == TDB_FLOAT64 ? wide : sizes,
                   tdb_float(x->txn, p));
        norm = TDB_DO(power, tdb_reduce("sum", powers, how), tdb_float(x->txn, 1 / p));
    }
    return as_norm_of(x, norm);
}

tdb_expr *tdb_matrix_norm(tdb_expr *x, double order, const tdb_reduction *how)
{
    TDB_PASS(x);
    if (fabs(order) != 1 && !isinf(order))
        return TDB_REFUSE(
            x->txn, TDB_EINVAL,
            "the order of a matrix norm is \"fro\", 1, -1, inf or -inf; order %g %s", order,
            fabs(order) == 2 ? "needs singular values, which svd gives" : "has no meaning");
    int summed = how->axes ? how->axes[isinf(order) != 0] : isinf(order) != 0;
    tdb_expr *sums =
        tdb_reduce("sum", TDB_DO1(abs, widened(x)), &(tdb_reduction){1, &summed, .keepdims = true});
    return as_norm_of(x, tdb_vector_norm(sums, copysign(INFINITY, order), how));
}
