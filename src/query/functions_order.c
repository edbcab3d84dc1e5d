/* Sorting, quantiles, ranks and sets. */
#include "ops/order/order.h"
#include "query/function.h"

/* Every sort is stable, and no operand is overwritten. So NumPy's `kind`, `stable`, `sorted` and
 * `overwrite_input` change nothing. */
static tdb_expr *in_order(tdb_invocation *call, tdb_expr *(*build)(tdb_expr *, int, bool))
{
    static const char *const kinds[] = {"stable", "quicksort", "mergesort", "heapsort", NULL};
    int axis;
    TDB_BUILD(call->txn,
              tdb_option_find("kind", kinds, tdb_param_optional_text(call, 4), &(int){0}));
    if (tdb_param_given(call, 5))
        return TDB_REFUSE(
            call->txn, TDB_EINVAL,
            "'order' names fields, and a tensor has none; did you mean descending=True?");
    tdb_expr *x = tdb_param_along(call, 1, &axis);
    return build(x, axis, tdb_param_bool(call, 2));
}

static tdb_expr *sort(tdb_invocation *call)
{
    return in_order(call, tdb_sort);
}

static tdb_expr *argsort(tdb_invocation *call)
{
    return in_order(call, tdb_argsort);
}

/* One key, or a list of names and tensors. */
static tdb_expr *sortby(tdb_invocation *call)
{
    const tdb_arg *given = &call->args[1];
    const bool is_list = (given->kind == TDB_ARG_LIST || given->kind == TDB_ARG_TUPLE) &&
                         given->count &&
                         (given->items->kind == TDB_ARG_TEXT || given->items->kind == TDB_ARG_EXPR);
    const size_t count = is_list ? given->count : 1;
    tdb_expr *x = tdb_param_expr(call, 0), **keys = tdb_arena_zero(call->arena, count * sizeof(x));
    TDB_BUILD(call->txn, keys ? TDB_OK : TDB_ENOMEM);
    for (size_t i = 0; i < count; i++) {
        const tdb_arg *key = is_list ? &given->items[i] : given;
        keys[i] = key->kind == TDB_ARG_TEXT ? tdb_coord(x, key->text)
                                            : tdb_value_expr(call->txn, key, TDB_AUTO);
    }
    return tdb_sortby(x, count, keys, tdb_param_bool(call, 2));
}

static tdb_expr *rankdata(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_rankdata(x, axis, tdb_param_optional_text(call, 1),
                        tdb_param_optional_text(call, 3));
}

static tdb_expr *median(tdb_invocation *call)
{
    const tdb_axis_list axes = tdb_param_axes(call, 1);
    return tdb_reduce(
        call->name, tdb_param_expr(call, 0),
        &(tdb_reduction){axes.count, tdb_axes_or_null(&axes), tdb_param_bool(call, 2)});
}

static tdb_expr *quantile(tdb_invocation *call)
{
    const tdb_axis_list axes = tdb_param_axes(call, 2);
    return tdb_reduce(call->name, tdb_param_expr(call, 0),
                      &(tdb_reduction){axes.count, tdb_axes_or_null(&axes), tdb_param_bool(call, 4),
                                       .q = tdb_param_expr(call, 1),
                                       .method = tdb_param_optional_text(call, 3)});
}

static tdb_expr *searchsorted(tdb_invocation *call)
{
    static const char *const sides[] = {"left", "right", NULL};
    int side;
    tdb_expr *sorted = tdb_param_expr(call, 0);
    TDB_BUILD(call->txn, tdb_option_find("side", sides, tdb_param_optional_text(call, 2), &side));
    if (tdb_param_given(call, 3))
        sorted = tdb_take(sorted, tdb_param_expr(call, 3), 0);
    return tdb_searchsorted(sorted, tdb_param_expr(call, 1), side);
}

static tdb_expr *digitize(tdb_invocation *call)
{
    return tdb_digitize(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_bool(call, 2));
}

static tdb_expr *isin(tdb_invocation *call)
{
    tdb_expr *found = tdb_isin(tdb_param_expr(call, 0), tdb_param_expr(call, 1));
    return tdb_param_bool(call, 3) ? TDB_DO1(logical_not, found) : found;
}

static tdb_status find_distinct(tdb_invocation *call, bool with_firsts, tdb_distinct *distinct)
{
    int axis;
    tdb_expr *x = tdb_param_expr(call, 0), *along = tdb_param_along(call, 4, &axis);
    TDB_TRY(tdb_expr_status(along));
    TDB_TRY(tdb_axis_resolve(along->rank, &axis));
    const bool is_flat = !tdb_param_given(call, 4);
    const bool equal_nan = along->rank == 1 && tdb_param_bool(call, 5);
    if (equal_nan && tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX) {
        TDB_TRY(tdb_unique(x, distinct));
        distinct->firsts = with_firsts ? tdb_label_positions(along, distinct->values) : NULL;
        return TDB_OK;
    }
    TDB_TRY(tdb_unique_slices(along, axis, equal_nan, distinct));
    if (is_flat)
        distinct->inverse = tdb_reshape(distinct->inverse, x->rank, x->shape);
    return TDB_OK;
}

static tdb_expr *unique(tdb_invocation *call)
{
    tdb_distinct distinct;
    TDB_BUILD(call->txn, find_distinct(call, false, &distinct));
    return distinct.values;
}

static int unique_and_more(tdb_invocation *call, tdb_expr **results)
{
    const bool index = tdb_param_bool(call, 1), inverse = tdb_param_bool(call, 2),
               counts = tdb_param_bool(call, 3);
    if (!index && !inverse && !counts)
        return 0;
    tdb_distinct distinct;
    const tdb_status status = find_distinct(call, index, &distinct);
    int count = 1;
    results[0] = status ? tdb_expr_error(call->txn, status) : distinct.values;
    if (index && !status)
        results[count++] = distinct.firsts;
    if (inverse && !status)
        results[count++] = distinct.inverse;
    if (counts && !status)
        results[count++] = distinct.counts;
    return count;
}

#define SORTING                                                                             \
    TAKES({"x"}, OR_INT("axis", -1), OR_BOOL("descending", false), OR_BOOL("stable", true), \
          OR_NONE("kind"), OR_NONE("order"))
#define KEEPING OR_BOOL("keepdims", false), OR_BOOL("overwrite_input", false)
#define MEDIAN TAKES({"x"}, OR_NONE("axis"), KEEPING), median
#define QUANTILE TAKES({"x"}, {"q"}, OR_NONE("axis"), OR_NONE("method"), KEEPING), quantile

const tdb_function_row tdb_order_functions[] = {
    {"sort", SORTING, sort},
    {"argsort", SORTING, argsort},
    {"sortby", TAKES({"x"}, {"variables"}, OR_BOOL("ascending", true)), sortby},
    {"rankdata", TAKES({"x"}, OR_NONE("method"), OR_NONE("axis"), OR_NONE("nan_policy")), rankdata},
    {"median", MEDIAN},
    {"nanmedian", MEDIAN},
    {"quantile", QUANTILE},
    {"nanquantile", QUANTILE},
    {"percentile", QUANTILE},
    {"nanpercentile", QUANTILE},
    {"searchsorted", TAKES({"x"}, {"v"}, OR_NONE("side"), OR_NONE("sorter")), searchsorted},
    {"digitize", TAKES({"x"}, {"bins"}, OR_BOOL("right", false)), digitize},
    {"isin",
     TAKES({"x"}, {"test_elements"}, OR_BOOL("assume_unique", false), OR_BOOL("invert", false),
           OR_NONE("kind")),
     isin},
    {"unique",
     TAKES({"x"}, OR_BOOL("return_index", false), OR_BOOL("return_inverse", false),
           OR_BOOL("return_counts", false), OR_NONE("axis"), OR_BOOL("equal_nan", true),
           OR_BOOL("sorted", true)),
     unique, .several = unique_and_more},
    {NULL},
};
