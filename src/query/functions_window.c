/* Windows and scans. */
#include "ops/scan/scan.h"
#include "ops/window/window.h"
#include "query/groups.h"

/* `center` is one truth value, a list in the order of the windows, or a dict by dimension. */
static bool is_centered(tdb_invocation *call, const tdb_per_axis *windows, int index)
{
    const tdb_arg *center = &call->args[4];
    const tdb_expr *x = tdb_param_expr(call, 0);
    bool truth = false;
    int axis = windows->axes[index];
    if (center->kind == TDB_ARG_DICT)
        center = !tdb_failed(x) && !tdb_axis_resolve(x->rank, &axis) && x->dims[axis]
                     ? tdb_value_find(center, x->dims[axis])
                     : NULL;
    else if (tdb_value_is_sequence(center) && center->count == (size_t)windows->count)
        center = &center->items[index];
    else if (tdb_value_is_sequence(center))
        tdb_invocation_note(call, 4, tdb_fail(TDB_ETYPE, "give one value, or one for each axis"));
    if (center)
        tdb_invocation_note(call, 4, tdb_value_truth(center, &truth));
    return truth;
}

static tdb_expr *rolling(tdb_invocation *call)
{
    const tdb_per_axis windows = tdb_param_per_axis(call, 1, 2, 5);
    const int64_t min_periods = tdb_param_given(call, 3) ? tdb_param_int(call, 3) : TDB_OMITTED;
    tdb_window_side sides[TDB_MAX_RANK];
    if (tdb_param_given(call, 3) && min_periods < 0)
        tdb_invocation_note(call, 3, tdb_fail(TDB_EINVAL, "it cannot be negative"));
    tdb_read_sides(call, &windows, sides);
    const tdb_arg *center = &call->args[4];
    for (size_t i = 0; center->kind == TDB_ARG_DICT && i < center->count; i++)
        tdb_invocation_note(
            call, 4, tdb_expr_axis(tdb_param_expr(call, 0), center->items[i].keyword, &(int){0}));
    for (int i = 0; i < windows.count; i++)
        sides[i].centered = is_centered(call, &windows, i);
    return tdb_rolling(tdb_param_expr(call, 0), windows.count, sides, min_periods);
}

static tdb_expr *sliding_window_view(tdb_invocation *call)
{
    const tdb_length_list lengths = tdb_param_lengths(call, 1);
    const tdb_axis_list axes = tdb_param_axes(call, 2);
    if (tdb_param_bool(call, 4))
        return TDB_REFUSE(call->txn, TDB_EINVAL, "a sliding_window_view cannot be writeable");
    if (axes.given && axes.count != lengths.count)
        return TDB_REFUSE(call->txn, TDB_ESHAPE, "window_shape needs one length for each axis");
    return tdb_sliding_window_view(tdb_param_expr(call, 0), lengths.count, lengths.items,
                                   tdb_axes_or_null(&axes));
}

static tdb_expr *accumulate(tdb_invocation *call, tdb_scan_kind kind)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 1, &axis);
    return tdb_accumulate(kind, x, axis, tdb_param_dtype(call, 2), !strncmp(call->name, "nan", 3));
}

static tdb_expr *cumsum(tdb_invocation *call)
{
    return accumulate(call, TDB_SCAN_SUM);
}

static tdb_expr *cumprod(tdb_invocation *call)
{
    return accumulate(call, TDB_SCAN_PRODUCT);
}

static tdb_expr *fill(tdb_invocation *call, tdb_expr *(*build)(tdb_expr *, int, int64_t))
{
    return build(tdb_param_expr(call, 0), tdb_param_axis(call, 1),
                 tdb_param_given(call, 2) ? tdb_param_int(call, 2) : INT64_MAX);
}

static tdb_expr *ffill(tdb_invocation *call)
{
    return fill(call, tdb_ffill);
}

static tdb_expr *bfill(tdb_invocation *call)
{
    return fill(call, tdb_bfill);
}

const tdb_function_row tdb_window_functions[] = {
    {"rolling",
     TAKES({"x"}, OR_NONE("window"), OR_NONE("axis"), OR_NONE("min_periods"),
           OR_BOOL("center", false), KEYWORDS("dims")),
     rolling},
    {"sliding_window_view",
     TAKES({"x"}, {"window_shape"}, OR_NONE("axis"), OR_BOOL("subok", false),
           OR_BOOL("writeable", false)),
     sliding_window_view},
    {"cumsum", TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype")), cumsum},
    {"nancumsum", TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype")), cumsum},
    {"cumprod", TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype")), cumprod},
    {"nancumprod", TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype")), cumprod},
    {"ffill", TAKES({"x"}, OR_INT("axis", 0), OR_NONE("limit")), ffill},
    {"bfill", TAKES({"x"}, OR_INT("axis", 0), OR_NONE("limit")), bfill},
    {NULL},
};
