/* Groups and bins. */
#include "ops/group/group.h"
#include "query/groups.h"

static bool is_labels(const tdb_arg *item, bool in_tuple)
{
    return item->kind == TDB_ARG_TEXT ||
           (item->kind == TDB_ARG_EXPR && tdb_expr_rank(item->expr)) ||
           (in_tuple && tdb_value_is_sequence(item));
}

/* Whether a list holds several sets of labels, and is not one itself. Strings are their names,
 * unless they are as many as an axis is long and the first names nothing. */
static bool is_several(const tdb_arg *by, tdb_expr *x)
{
    bool several = tdb_value_is_sequence(by) && by->count, fits = false;
    for (size_t i = 0; several && i < by->count; i++)
        several = is_labels(&by->items[i], by->kind == TDB_ARG_TUPLE);
    for (int axis = 0; several && axis < tdb_expr_rank(x); axis++)
        fits |= x->shape[axis] == (int64_t)by->count;
    return several &&
           !(fits && by->items->kind == TDB_ARG_TEXT && tdb_failed(tdb_coord(x, by->items->text)));
}

typedef struct by_list {
    int count;
    tdb_group_by items[TDB_MAX_RANK];
} by_list;

static void add_by(tdb_invocation *call, by_list *list, const char *dim, const tdb_arg *value,
                   const tdb_axis_list *axes)
{
    if (list->count == TDB_MAX_RANK) {
        tdb_invocation_note(call, 1,
                            tdb_fail(TDB_ELIMIT, "there are over %d sets of labels", TDB_MAX_RANK));
        return;
    }
    tdb_group_by *by = &list->items[list->count++];
    *by = (tdb_group_by){.dim = dim, .count = axes->count, .axes = tdb_axes_or_null(axes)};
    if (value->kind == TDB_ARG_TEXT)
        by->name = value->text;
    else
        by->labels = tdb_value_expr(call->txn, value, TDB_AUTO);
}

static tdb_expr *groupby(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    const tdb_arg *by = &call->args[1], *named = &call->args[3];
    const tdb_axis_list axes = tdb_param_axes(call, 2);
    const bool several = by->kind == TDB_ARG_DICT || is_several(by, x);
    by_list list = {0};
    for (size_t i = 0; i < (several ? by->count : tdb_param_given(call, 1)); i++)
        add_by(call, &list, by->kind == TDB_ARG_DICT ? by->items[i].keyword : NULL,
               several ? &by->items[i] : by, &axes);
    for (size_t i = 0; i < named->count; i++)
        add_by(call, &list, named->items[i].keyword, &named->items[i], &axes);
    if (!list.count)
        tdb_invocation_note(call, 1, tdb_fail(TDB_ETYPE, "give labels, or their name"));
    return call->failure ? call->failure : tdb_groupby(x, list.count, list.items);
}

static tdb_expr *resample(tdb_invocation *call)
{
    const tdb_per_axis list = tdb_param_per_axis(call, 1, 2, 3);
    if (list.count != 1 || list.values[0]->kind != TDB_ARG_TEXT)
        return TDB_REFUSE(call->txn, TDB_ETYPE,
                          "resample takes one frequency in quotes, as in resample(time=\"MS\")");
    return tdb_resample_axis(tdb_param_expr(call, 0), list.axes[0], list.values[0]->text);
}

static tdb_boundary boundary_of(tdb_invocation *call, int index)
{
    static const char *const names[] = {
        [TDB_BOUNDARY_EXACT] = "exact", [TDB_BOUNDARY_TRIM] = "trim", [TDB_BOUNDARY_PAD] = "pad"};
    const char *name = tdb_param_given(call, index) ? tdb_param_text(call, index) : names[0];
    for (size_t i = 0; i < TDB_COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return (tdb_boundary)i;
    tdb_invocation_note(
        call, index,
        tdb_fail(TDB_EINVAL, "expected \"exact\", \"trim\" or \"pad\", not \"%s\"", name));
    return TDB_BOUNDARY_EXACT;
}

static tdb_expr *coarsen(tdb_invocation *call)
{
    const tdb_per_axis list = tdb_param_per_axis(call, 1, 2, 4);
    tdb_window_side sides[TDB_MAX_RANK];
    tdb_read_sides(call, &list, sides);
    return tdb_coarsen(tdb_param_expr(call, 0), list.count, sides, boundary_of(call, 3));
}

static tdb_expr *bincount(tdb_invocation *call)
{
    return tdb_bincount(tdb_param_expr(call, 0), tdb_param_optional(call, 1),
                        tdb_param_int(call, 2));
}

static int histogram(tdb_invocation *call, tdb_expr **results)
{
    results[0] =
        tdb_histogram(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_optional(call, 2),
                      tdb_param_optional(call, 4), tdb_param_bool(call, 3), &results[1]);
    return 2;
}

const tdb_function_row tdb_group_functions[] = {
    {"groupby", TAKES({"x"}, OR_NONE("by"), OR_NONE("axis"), KEYWORDS("named")), groupby},
    {"resample", TAKES({"x"}, OR_NONE("frequency"), OR_NONE("axis"), KEYWORDS("dims")), resample},
    {"coarsen",
     TAKES({"x"}, OR_NONE("length"), OR_NONE("axis"), OR_NONE("boundary"), KEYWORDS("dims")),
     coarsen},
    {"bincount", TAKES({"x"}, OR_NONE("weights"), OR_INT("minlength", 0)), bincount},
    {"histogram",
     TAKES({"x"}, OR_INT("bins", 10), OR_NONE("range"), OR_BOOL("density", false),
           OR_NONE("weights")),
     .several = histogram},
    {NULL},
};
