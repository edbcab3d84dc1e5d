/* What groupby, resample, rolling and coarsen have in common in the language. */
#include "query/groups.h"

#include "expr/groups.h"

/* The place of a parameter in the function's row, or -1. */
static int find(const tdb_invocation *call, const char *name)
{
    for (int i = 0; call->row.parameters[i].name; i++)
        if (!strcmp(call->row.parameters[i].name, name))
            return i;
    return -1;
}

bool tdb_is_reduction_of_groups(const tdb_invocation *call)
{
    return call->row.parameters[0].name && call->args[0].kind == TDB_ARG_EXPR &&
           tdb_expr_grouped(call->args[0].expr) && tdb_reduces_groups(call->name);
}

tdb_expr *tdb_invoke_on_groups(tdb_invocation *call)
{
    const tdb_axis_list axes = tdb_param_axes(call, find(call, "axis"));
    tdb_reduction how = {axes.count, tdb_axes_or_null(&axes)};
    int at;
    if ((at = find(call, "keepdims")) >= 0)
        how.keepdims = tdb_param_bool(call, at);
    if ((at = find(call, "dtype")) >= 0)
        how.dtype = tdb_param_dtype(call, at);
    if ((at = find(call, "ddof")) >= 0)
        how.ddof = tdb_param_real(call, at);
    if ((at = find(call, "q")) >= 0)
        how.q = tdb_param_expr(call, at);
    if ((at = find(call, "method")) >= 0)
        how.method = tdb_param_optional_text(call, at);
    return tdb_reduce(call->name, call->args[0].expr, &how);
}

static void refuse(tdb_invocation *call, int index, const char *why)
{
    tdb_invocation_note(call, index, tdb_fail(TDB_ETYPE, "%s", why));
}

static tdb_per_axis by_name(tdb_invocation *call, int keywords)
{
    const tdb_arg *dict = &call->args[keywords];
    tdb_per_axis list = {0};
    if (dict->count > TDB_MAX_RANK)
        refuse(call, keywords, "these are more dimensions than a tensor has");
    for (; !call->failure && (size_t)list.count < dict->count; list.count++) {
        const tdb_arg name = tdb_arg_of_text(dict->items[list.count].keyword);
        list.axes[list.count] = tdb_part_axes(call, keywords, &name, &call->args[0]).items[0];
        list.values[list.count] = &dict->items[list.count];
    }
    return list;
}

tdb_per_axis tdb_param_per_axis(tdb_invocation *call, int value, int axis, int keywords)
{
    const tdb_arg *given = &call->args[value];
    if (call->args[keywords].count) {
        if (tdb_param_given(call, value) || tdb_param_given(call, axis))
            refuse(call, value, "give it with an axis or under a dimension's name, not both");
        return by_name(call, keywords);
    }
    if (given->kind == TDB_ARG_DICT && !tdb_param_given(call, axis))
        return by_name(call, value);
    const tdb_axis_list axes = tdb_param_axes(call, axis);
    const bool several = tdb_value_is_sequence(given);
    const size_t count = axes.given ? (size_t)axes.count : several ? given->count : 1;
    tdb_per_axis list = {0};
    if (!tdb_param_given(call, value))
        refuse(call, value, "it is missing; give it with an axis, or under a dimension's name");
    else if (count > TDB_MAX_RANK || (several && given->count != count))
        refuse(call, value, "give one value, or one for each axis");
    for (; !call->failure && (size_t)list.count < count; list.count++) {
        list.axes[list.count] = axes.given ? axes.items[list.count] : list.count;
        list.values[list.count] = several ? &given->items[list.count] : given;
    }
    return list;
}

void tdb_read_sides(tdb_invocation *call, const tdb_per_axis *lengths, tdb_window_side *sides)
{
    for (int i = 0; i < lengths->count; i++) {
        sides[i] = (tdb_window_side){.axis = lengths->axes[i]};
        tdb_invocation_note(call, 1, tdb_value_int(lengths->values[i], &sides[i].length));
    }
}
