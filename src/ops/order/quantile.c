/* Quantiles, by NumPy's methods and with its arithmetic. Each lies between two order statistics. */
#include <math.h>
#include <stdlib.h>

#include "ops/order/bracket.h"
#include "ops/order/lanes.h"
#include "ops/order/order.h"

typedef enum method {
    LINEAR,
    MIDPOINT,
    AVERAGED_INVERTED_CDF,
    INTERPOLATED_INVERTED_CDF,
    HAZEN,
    WEIBULL,
    MEDIAN_UNBIASED,
    NORMAL_UNBIASED,
    LOWER,
    HIGHER,
    NEAREST,
    INVERTED_CDF,
    CLOSEST_OBSERVATION,
    MEDIAN /* has no name, and rounds as a mean does */
} method;

static const char *const methods[] = {[LINEAR] = "linear",
                                      [MIDPOINT] = "midpoint",
                                      [AVERAGED_INVERTED_CDF] = "averaged_inverted_cdf",
                                      [INTERPOLATED_INVERTED_CDF] = "interpolated_inverted_cdf",
                                      [HAZEN] = "hazen",
                                      [WEIBULL] = "weibull",
                                      [MEDIAN_UNBIASED] = "median_unbiased",
                                      [NORMAL_UNBIASED] = "normal_unbiased",
                                      [LOWER] = "lower",
                                      [HIGHER] = "higher",
                                      [NEAREST] = "nearest",
                                      [INVERTED_CDF] = "inverted_cdf",
                                      [CLOSEST_OBSERVATION] = "closest_observation",
                                      [MEDIAN] = NULL};

/* Whether its results are among the cells. */
static bool picks_a_cell(method how)
{
    return how == LOWER || how == HIGHER || how == NEAREST || how == INVERTED_CDF ||
           how == CLOSEST_OBSERVATION;
}

enum { MOST_LEVELS = 1 << 20 };

typedef struct level {
    double q;
    int64_t result;
} level;

typedef struct selection {
    method method;
    bool skips_nan;
    bool gives_keys; /* and not float64 */
    level levels[];  /* ascending */
} selection;

/* Hyndman and Fan's continuous methods, of which these all have alpha = beta. */
static double plotting_position(double n, double q, double alpha)
{
    return n * q + (alpha + q * (1 - alpha - alpha)) - 1;
}

/* Where a quantile of `n` cells lies among their places. It may be past either end. */
static double position_of(method how, double n, double q)
{
    const double linear = (n - 1) * q, below = n * q - 1;
    switch (how) {
    case MIDPOINT: return (floor(linear) + ceil(linear)) / 2;
    case AVERAGED_INVERTED_CDF: return below == floor(below) ? below + 0.5 : ceil(below);
    case INTERPOLATED_INVERTED_CDF: return below;
    case HAZEN: return plotting_position(n, q, 0.5);
    case WEIBULL: return plotting_position(n, q, 0);
    case MEDIAN_UNBIASED: return plotting_position(n, q, 1.0 / 3);
    case NORMAL_UNBIASED: return plotting_position(n, q, 3.0 / 8);
    case LOWER: return floor(linear);
    case HIGHER: return ceil(linear);
    case NEAREST: return rint(linear);
    case INVERTED_CDF: return ceil(below);
    case CLOSEST_OBSERVATION: return rint(n * q) - 1;
    default: return linear;
    }
}

tdb_status tdb_quantile_method(const char *name, int *how)
{
    return tdb_option_find("method", methods, name, how);
}

tdb_bracket tdb_bracket_of(int how, int64_t count, double q)
{
    const double position = position_of(how, (double)count, q);
    if (position <= 0 || position >= (double)(count - 1))
        return (tdb_bracket){position <= 0 ? 0 : count - 1};
    return (tdb_bracket){(int64_t)position, position - (double)(int64_t)position};
}

static double interpolate(method how, double low, double high, double fraction)
{
    return how == MEDIAN && fraction != 0 && low != high && isfinite(low + high)
               ? (low + high) / 2
               : tdb_interpolate(low, high, fraction);
}

static void put_quantile(const tdb_lanes *lanes, const level *l, int64_t low, int64_t high,
                         double fraction, tdb_lane_results *results)
{
    const selection *s = lanes->parameters;
    const tdb_dtype dtype = lanes->spec.dtype;
    if (s->gives_keys)
        tdb_put_integer(results, l->result, low);
    else
        tdb_put_double(results, l->result,
                       interpolate(s->method, tdb_number_of_key(dtype, low),
                                   tdb_number_of_key(dtype, high), fraction));
}

static void put_nans(const tdb_lanes *lanes, tdb_lane_results *results)
{
    for (int64_t i = 0; i < lanes->spec.results; i++)
        if (((const selection *)lanes->parameters)->gives_keys)
            tdb_put_integer(results, i, lanes->kernels->last);
        else
            tdb_put_double(results, i, NAN);
}

/* The cells that quantiles are taken of; with none, they are NaN. */
static int64_t cells_that_count(const selection *s, int64_t length, int64_t missing)
{
    return missing && !s->skips_nan ? 0 : length - missing;
}

static void select_whole(const tdb_lanes *lanes, char *keys, int64_t length, int64_t *places,
                         tdb_lane_results *results)
{
    const selection *s = lanes->parameters;
    const level *const end = s->levels + lanes->spec.results;
    const int64_t count =
        cells_that_count(s, length,
                         tdb_may_be_missing(lanes->spec.dtype)
                             ? lanes->kernels->count(keys, length, lanes->kernels->last)
                             : 0);
    if (count == 0) {
        put_nans(lanes, results);
        return;
    }
    int64_t wanted = 0;
    for (const level *l = s->levels; l < end; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        for (int64_t place = b.place; place <= b.place + (b.fraction > 0); place++)
            if (wanted == 0 || place > places[wanted - 1])
                places[wanted++] = place;
    }
    lanes->kernels->select(keys, length, places, wanted);
    for (const level *l = s->levels; l < end; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        put_quantile(lanes, l, tdb_key_at(keys, lanes->size, b.place),
                     tdb_key_at(keys, lanes->size, b.place + (b.fraction > 0)), b.fraction,
                     results);
    }
}

/* The key at a place in the lane, from the part's first to the first of the next. */
static int64_t key_at_place(const tdb_lane_part *part, int64_t place)
{
    const int64_t past_below = place - part->lane.below;
    if (past_below >= 0 && past_below < part->unstored)
        return part->fill;
    const int64_t index = place - (past_below < 0 ? 0 : part->unstored) - part->before.all;
    return index < part->count ? part->keys[index] : part->next;
}

/* A part answers for the places up to the first key of the next. */
static void select_in_part(const tdb_lanes *lanes, const tdb_lane_part *part,
                           tdb_lane_results *results)
{
    const selection *s = lanes->parameters;
    const bool fill_is_missing = tdb_is_missing_key(lanes, part->fill);
    const int64_t length = part->lane.all + part->unstored, done = part->before.all + part->count,
                  missing = part->lane.missing + (fill_is_missing ? part->unstored : 0),
                  count = cells_that_count(s, length, missing);
    const int64_t start = part->before.all ? tdb_place_in_lane(part, 0) : 0,
                  end = done + (done >= part->lane.below ? part->unstored : 0);
    if (count == 0 && part->before.all == 0)
        put_nans(lanes, results);
    for (const level *l = s->levels; count && l < s->levels + lanes->spec.results; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        if (b.place >= start && b.place < end)
            put_quantile(lanes, l, key_at_place(part, b.place),
                         key_at_place(part, b.place + (b.fraction > 0)), b.fraction, results);
    }
}

static int compare_levels(const void *a, const void *b)
{
    const level *x = a, *y = b;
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
static tdb_status read_levels(const tdb_quantiles *what, selection *s, int64_t count)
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
        s->levels[i] = (level){q / most, i};
    }
    qsort(s->levels, (size_t)count, sizeof *s->levels, compare_levels);
    return TDB_OK;
}

/* NumPy's rule, but that integers interpolate in float64 whatever q is. */
static tdb_dtype result_dtype(const tdb_expr *x, const tdb_expr *q, const selection *s)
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
                              selection *s)
{
    int how = MEDIAN;
    if (what->q)
        TDB_BUILD(x->txn, tdb_quantile_method(what->method, &how));
    TDB_BUILD(x->txn, read_levels(what, s, request.spec.results));
    s->method = how;
    s->skips_nan = what->skips_nan;
    s->gives_keys = picks_a_cell(s->method) && !request.codes;
    const tdb_dtype dtype = result_dtype(x, what->q, s);
    request.keys = tdb_keys_of(x, TDB_KEYS_SIGNED_ZEROS, name_of(what));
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
    static const tdb_lane_class selecting = {select_in_part, select_whole, .selects = true};
    if (x->words)
        return tdb_expr_error(x->txn, tdb_refuse_text(name_of(what)));
    if (what->q)
        TDB_BUILD(x->txn, check_q(what));
    const int64_t count = what->q ? tdb_expr_cells(what->q) : 1;
    const tdb_lane_request request = {{&selecting, count, groups, axes, x->dtype},
                                      .codes = codes,
                                      .parameter_size =
                                          sizeof(selection) + (size_t)count * sizeof(level)};
    selection *s = tdb_alloc_zero(request.parameter_size + sizeof(level));
    TDB_BUILD(x->txn, s ? TDB_OK : TDB_ENOMEM);
    tdb_expr *results = quantiles_of(x, what, request, s);
    tdb_free(s);
    if (what->q && what->q->rank)
        results = split_off_q(results, __builtin_ctz(axes), codes ? groups : 1, what->q);
    tdb_inherit_origin(results, x);
    return results;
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

tdb_expr *tdb_reduce_quantile(const char *op, tdb_expr *x, const tdb_reduction *how)
{
    const bool is_median = strstr(op, "median");
    if (how->dtype || how->ddof != 0)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "%s takes no dtype or ddof", op);
    if (is_median ? how->q || how->method : !how->q)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "%s %s", op,
                          is_median ? "takes no q or method" : "needs q");
    const tdb_quantiles what = {how->q, strstr(op, "percent") != NULL, how->method,
                                !strncmp(op, "nan", 3)};
    tdb_axes axes;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, how->count, how->axes, &axes));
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
