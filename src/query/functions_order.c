/* Sorting, quantiles, ranks and sets. */
#include "ops/order/order.h"
#include "query/function.h"

static const char *optional_text(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) ? tdb_param_text(call, index) : NULL;
}

/* Every sort is stable, so `stable` and `kind` change nothing. */
static tdb_expr *sort(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 1, &axis);
    return tdb_sort(x, axis, tdb_param_bool(call, 2));
}

static tdb_expr *argsort(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 1, &axis);
    return tdb_argsort(x, axis, tdb_param_bool(call, 2));
}

static tdb_expr *rankdata(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_rankdata(x, axis, optional_text(call, 1), optional_text(call, 3));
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
                                       .method = optional_text(call, 3)});
}

static tdb_expr *searchsorted(tdb_invocation *call)
{
    static const char *const sides[] = {"left", "right", NULL};
    int side;
    tdb_expr *sorted = tdb_param_expr(call, 0);
    TDB_BUILD(call->txn, tdb_option_find("side", sides, optional_text(call, 2), &side));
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

static tdb_expr *unique(tdb_invocation *call)
{
    tdb_distinct distinct;
    TDB_BUILD(call->txn, tdb_unique(tdb_param_expr(call, 0), &distinct));
    return distinct.values;
}

static int unique_and_more(tdb_invocation *call, tdb_expr **results)
{
    const bool index = tdb_param_bool(call, 1), inverse = tdb_param_bool(call, 2),
               counts = tdb_param_bool(call, 3);
    if (!index && !inverse && !counts)
        return 0;
    tdb_expr *x = tdb_param_expr(call, 0);
    tdb_distinct distinct;
    const tdb_status status = tdb_unique(x, &distinct);
    int count = 1;
    results[0] = status ? tdb_expr_error(call->txn, status) : distinct.values;
    if (index && !status)
        results[count++] = tdb_label_positions(tdb_flatten(x), distinct.values);
    if (inverse && !status)
        results[count++] = distinct.inverse;
    if (counts && !status)
        results[count++] = distinct.counts;
    return count;
}

#define SORTING                                                                             \
    TAKES({"x"}, OR_INT("axis", -1), OR_BOOL("descending", false), OR_BOOL("stable", true), \
          OR_NONE("kind"))
#define MEDIAN TAKES({"x"}, OR_NONE("axis"), OR_BOOL("keepdims", false)), median
#define QUANTILE \
    TAKES({"x"}, {"q"}, OR_NONE("axis"), OR_NONE("method"), OR_BOOL("keepdims", false)), quantile

const tdb_function_row tdb_order_functions[] = {
    {"sort", SORTING, sort},
    {"argsort", SORTING, argsort},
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
     TAKES({"x"}, {"test_elements"}, OR_BOOL("assume_unique", false), OR_BOOL("invert", false)),
     isin},
    {"unique",
     TAKES({"x"}, OR_BOOL("return_index", false), OR_BOOL("return_inverse", false),
           OR_BOOL("return_counts", false)),
     unique, .several = unique_and_more},
    {NULL},
};
