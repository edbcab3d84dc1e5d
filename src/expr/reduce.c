/* NumPy's reductions, lowered onto folds as their rows in folds.c say. */
#include <math.h>

#include "base/text.h"
#include "expr/groups.h"
#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"

tdb_expr *tdb_fold_node(tdb_expr *x, tdb_fold_spec spec)
{
    TDB_PASS(x);
    if (x->words)
        return tdb_expr_error(x->txn, tdb_refuse_text("a reduction"));
    int64_t shape[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = tdb_has_axis(spec.axes, axis) ? 1 : x->shape[axis];
    tdb_dtype dtype =
        spec.fold->has_index ? TDB_INT64 : tdb_folding_of(spec, x->dtype).kernels->value_dtype;
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_REDUCE, x->txn, dtype, x->rank, shape,
                                          .count = 1, .operands = &x, .reduce = spec},
                              0);
    tdb_inherit_labels(node, x, 0); /* an axis that was reduced has another length */
    if (spec.fold->selects && !spec.fold->has_index)
        tdb_inherit_origin(node, x);
    return node;
}

/* A reduction on its way down. `x` is in its working dtype, and `dtype` is the one it had. */
typedef struct request {
    const char *name;
    tdb_expr *x;
    tdb_dtype dtype, wanted;
    const tdb_fold_row *fold;
    bool skips_nan;
    tdb_axes axes;
    double length, ddof;
    const tdb_folder *folder; /* NULL if it drops `axes` */
} request;

static tdb_expr *fold(const request *r, tdb_expr *x, const tdb_fold_row *row)
{
    return r->folder ? r->folder->fold(r->folder, x, row, r->ddof)
                     : tdb_fold_node(x, (tdb_fold_spec){row, r->axes, r->ddof});
}

static tdb_expr *without_nan(tdb_expr *x, int64_t substitute)
{
    return tdb_where(TDB_DO1(isnan, x), tdb_int(x->txn, substitute), x);
}

static tdb_expr *total(const request *r)
{
    tdb_dtype result = r->wanted                  ? r->wanted
                       : tdb_is_inexact(r->dtype) ? r->dtype
                                                  : tdb_widest_dtype(r->dtype);
    tdb_expr *x = r->x;
    const tdb_fold_row *row = r->fold;
    if (r->skips_nan && (!row->skips_nan || r->wanted)) {
        x = without_nan(x, row == &tdb_fold_prod);
        row = row->skips_nan ? &tdb_fold_sum : row; /* the wanted dtype may have no NaN */
    }
    if (r->wanted && !(tdb_dtype_holds(r->wanted, r->dtype) &&
                       tdb_dtype_kind(r->wanted) == tdb_dtype_kind(r->dtype)))
        x = tdb_cast(tdb_cast(x, r->wanted), tdb_working_dtype(r->wanted));
    return tdb_cast(fold(r, x, row), result);
}

static tdb_dtype float_result(const request *r)
{
    return r->wanted ? r->wanted : tdb_is_inexact(r->dtype) ? r->dtype : TDB_FLOAT64;
}

static tdb_expr *mean(const request *r)
{
    if (r->skips_nan)
        return tdb_timed_as(tdb_cast(fold(r, r->x, r->fold), float_result(r)), r->x);
    /* Integers add up exactly, and from summaries, while the sum cannot overflow. */
    double largest =
        (double)(UINT64_MAX >> (64 - 8 * tdb_min((int64_t)tdb_dtype_size(r->dtype), 8)));
    bool as_is = tdb_is_inexact(r->dtype) || r->length * largest < 0x1p62;
    tdb_expr *sum = fold(r, as_is ? r->x : tdb_cast(r->x, TDB_FLOAT64), r->fold);
    tdb_expr *lengths = r->folder ? r->folder->lengths : tdb_float(r->x->txn, r->length);
    return tdb_timed_as(tdb_cast(TDB_DO(divide, sum, lengths), float_result(r)), r->x);
}

static tdb_expr *wide_variance(const request *r, tdb_expr *x)
{
    TDB_PASS(x);
    if (tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX) {
        /* Adding x * 0 would also spread infinities, so a NaN in one part is copied by hand. */
        tdb_expr *missing = TDB_DO1(isnan, x), *nan = tdb_float(x->txn, NAN);
        return TDB_DO(add, wide_variance(r, tdb_where(missing, nan, TDB_DO1(real, x))),
                      wide_variance(r, tdb_where(missing, nan, TDB_DO1(imag, x))));
    }
    return fold(r, tdb_cast(x, tdb_working_dtype(tdb_inexact_dtype(x->dtype))), r->fold);
}

static tdb_expr *variance(const request *r)
{
    return tdb_cast(wide_variance(r, r->x),
                    r->wanted ? r->wanted : tdb_real_dtype(float_result(r)));
}

static tdb_expr *deviation(const request *r)
{
    return tdb_cast(TDB_DO1(sqrt, wide_variance(r, r->x)),
                    r->wanted ? r->wanted : tdb_real_dtype(float_result(r)));
}

static tdb_expr *extreme(const request *r)
{
    if (r->length == 0)
        return TDB_REFUSE(r->x->txn, TDB_EINVAL,
                          "there is no %s of nothing: shape %s is empty along the reduced axes",
                          r->name, tdb_shape_format(r->x->rank, r->x->shape).text);
    if (!r->fold->has_index)
        return tdb_cast(fold(r, r->x, r->fold), r->dtype);
    if (r->length >= 0x1p63)
        return TDB_REFUSE(r->x->txn, TDB_ELIMIT,
                          "an index into shape %s may not fit int64; give %s an axis",
                          tdb_shape_format(r->x->rank, r->x->shape).text, r->name);
    return fold(r, r->x, r->fold);
}

static tdb_expr *nonzero(const request *r)
{
    return r->dtype == TDB_BOOL ? r->x : TDB_DO(not_equal, r->x, tdb_int(r->x->txn, 0));
}

static tdb_expr *truth(const request *r)
{
    return fold(r, nonzero(r), r->fold);
}

static tdb_expr *present(const request *r)
{
    return fold(r, TDB_DO1(logical_not, TDB_DO1(isnan, r->x)), r->fold);
}

static const struct lowering {
    tdb_expr *(*lower)(const request *);
    tdb_reduction_options options;
} lowerings[] = {
    [TDB_AS_TOTAL] = {total, TDB_TAKES_DTYPE},
    [TDB_AS_MEAN] = {mean, TDB_TAKES_DTYPE},
    [TDB_AS_VARIANCE] = {variance, TDB_TAKES_DDOF},
    [TDB_AS_DEVIATION] = {deviation, TDB_TAKES_DDOF},
    [TDB_AS_EXTREME] = {extreme, TDB_TAKES_AXES},
    [TDB_AS_TRUTH] = {truth, TDB_TAKES_AXES},
    [TDB_AS_PRESENT] = {present, TDB_TAKES_AXES},
};

bool tdb_reduction_describe(size_t index, const char **name, tdb_reduction_options *options)
{
    if (index >= tdb_reduction_count)
        return false;
    *name = tdb_reductions[index].name;
    *options = lowerings[tdb_reductions[index].lowering].options;
    return true;
}

static tdb_status find_reduction(const char *name, const tdb_reduction_row **found)
{
    if ((*found = tdb_reduction_named(name)))
        return TDB_OK;
    tdb_suggestion near = {name};
    for (size_t i = 0; i < tdb_reduction_count; i++)
        tdb_suggestion_offer(&near, tdb_reductions[i].name);
    tdb_fail(TDB_ENOTFOUND, "there is no reduction '%s'", name);
    tdb_suggestion_add(&near, TDB_ENOTFOUND);
    return TDB_ENOTFOUND;
}

static tdb_status check_options(const tdb_reduction_row *reduction, const tdb_reduction *how)
{
    const tdb_reduction_options options = lowerings[reduction->lowering].options;
    if (how->dtype && options == TDB_TAKES_AXES)
        return TDB_FAIL(TDB_ETYPE, "%s takes no dtype", reduction->name);
    if (how->ddof != 0 && options != TDB_TAKES_DDOF)
        return TDB_FAIL(TDB_ETYPE, "%s takes no ddof", reduction->name);
    if (how->q || how->method)
        return TDB_FAIL(TDB_ETYPE, "%s takes no q or method", reduction->name);
    return how->dtype ? tdb_dtype_check(how->dtype) : TDB_OK;
}

tdb_status tdb_reduction_check(const char *op, const tdb_reduction *how)
{
    const tdb_reduction_row *reduction;
    TDB_TRY(find_reduction(op, &reduction));
    return check_options(reduction, how);
}

tdb_expr *tdb_reduce(const char *op, tdb_expr *x, const tdb_reduction *how)
{
    if (!how || !how->dims)
        return tdb_reduce_by(NULL, op, x, how);
    TDB_PASS(x);
    if (how->axes || how->count > TDB_MAX_RANK)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "%s takes either axes, or up to %d names of them", op,
                          TDB_MAX_RANK);
    int axes[TDB_MAX_RANK];
    for (int i = 0; i < how->count; i++)
        TDB_BUILD(x->txn, tdb_expr_axis(x, how->dims[i], &axes[i]));
    tdb_reduction by_number = *how;
    by_number.axes = axes;
    by_number.dims = NULL;
    return tdb_reduce_by(NULL, op, x, &by_number);
}

/* As the least number, NaT wins a minimum and loses a maximum by itself. */
static bool minds_nat(const tdb_reduction_row *reduction)
{
    return reduction->lowering != TDB_AS_TRUTH && reduction->lowering != TDB_AS_PRESENT &&
           strcmp(reduction->name, "min") != 0 && strcmp(reduction->name, "argmin") != 0 &&
           strcmp(reduction->name, "nanmax") != 0;
}

/* Extremes stay exact, and the rest are those of floats. */
static tdb_expr *reduce_with_nat(const tdb_folder *folder, const tdb_reduction_row *reduction,
                                 tdb_expr *x, const tdb_reduction *how)
{
    const char *op = reduction->name;
    if (reduction->lowering != TDB_AS_EXTREME)
        return tdb_reduce_by(folder, op, tdb_cast(x, TDB_FLOAT64), how);
    tdb_expr *numbers = strcmp(op, "nanargmax") != 0 ? tdb_nat_last(x) : tdb_plain_numbers(x);
    tdb_expr *result = tdb_reduce_by(folder, op, numbers, how);
    if (!reduction->fold->has_index)
        return tdb_nat_restore(result, x);
    if (!reduction->skipping_nan)
        return result;
    tdb_expr *missing = tdb_is_nat(x); /* a group without cells has "all", but not "any" */
    tdb_expr *only_nat = TDB_DO(logical_and, tdb_reduce_by(folder, "all", missing, how),
                                tdb_reduce_by(folder, "any", missing, how));
    return tdb_require(result, TDB_DO1(logical_not, only_nat), tdb_float(x->txn, NAN), TDB_EINVAL,
                       "there is no position of an extreme where all values are ", "%s", "");
}

/* A sum or a deviation of lengths of time is one too. */
static tdb_expr *lower(const tdb_reduction_row *reduction, const request *r, const tdb_expr *given)
{
    tdb_expr *result = lowerings[reduction->lowering].lower(r);
    const bool is_sum = reduction->lowering == TDB_AS_TOTAL && reduction->fold != &tdb_fold_prod;
    return is_sum || reduction->lowering == TDB_AS_DEVIATION ? tdb_lengths_as(result, given)
                                                             : result;
}

tdb_expr *tdb_reduce_by(const tdb_folder *folder, const char *op, tdb_expr *x,
                        const tdb_reduction *how)
{
    TDB_PASS(x);
    const tdb_reduction_row *reduction;
    const tdb_reduction defaults = {0};
    how = how ? how : &defaults;
    if (x->kind == TDB_NODE_GROUPS)
        return tdb_reduce_groups(op, x, how);
    if (tdb_is_quantile(op))
        return tdb_engine_of(x->txn)->quantile(op, x, how);
    TDB_BUILD(x->txn, find_reduction(op, &reduction));
    TDB_BUILD(x->txn, check_options(reduction, how));
    if (x->words && reduction->lowering != TDB_AS_PRESENT)
        return tdb_text_reduce(folder, op, x, how);
    const tdb_expr *given = x;
    if (reduction->lowering == TDB_AS_VARIANCE || reduction->lowering == TDB_AS_DEVIATION)
        x = tdb_times_centred(x);
    TDB_PASS(x);
    bool has_nat = false;
    TDB_BUILD(x->txn, minds_nat(reduction) ? tdb_nat_find(x, &has_nat) : TDB_OK);
    if (has_nat)
        return reduce_with_nat(folder, reduction, x, how);
    const bool skips_nan = reduction->skipping_nan && tdb_is_inexact(x->dtype);
    request r = {op,
                 tdb_cast(x, tdb_working_dtype(x->dtype)),
                 x->dtype,
                 how->dtype,
                 skips_nan ? reduction->skipping_nan : reduction->fold,
                 skips_nan,
                 .length = folder ? folder->longest : 1,
                 .ddof = how->ddof,
                 .folder = folder};
    TDB_PASS(r.x);
    if (folder)
        return lower(reduction, &r, given);
    /* As in NumPy, a single number may be reduced along its "first" or "last" axis. */
    TDB_BUILD(x->txn, tdb_axes_resolve((int)tdb_max(x->rank, 1), how->count, how->axes, &r.axes));
    r.axes &= tdb_all_axes(x->rank);
    for (int axis = 0; axis < x->rank; axis++)
        r.length *= tdb_has_axis(r.axes, axis) ? (double)x->shape[axis] : 1;
    tdb_expr *result = lower(reduction, &r, given);
    return how->keepdims ? result : tdb_drop_axes(result, r.axes);
}
