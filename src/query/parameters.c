/* Reading the arguments of a call as the types that builders take. */
#include "query/function.h"

static tdb_expr *expr_of(tdb_invocation *call, int index, const tdb_arg *value)
{
    const bool is_missing = value->kind == TDB_ARG_NONE && tdb_invocation_has_text(call);
    tdb_expr *x = tdb_value_expr(call->txn, value, is_missing ? TDB_STR : TDB_AUTO);
    if (value->kind != TDB_ARG_EXPR)
        tdb_invocation_note(call, index, tdb_expr_status(x));
    return tdb_failure_of(x);
}

tdb_expr *tdb_param_expr(tdb_invocation *call, int index)
{
    return expr_of(call, index, &call->args[index]);
}

tdb_expr *tdb_param_fill(tdb_invocation *call, int index, tdb_dtype dtype)
{
    const tdb_arg *value = &call->args[index];
    if (dtype == TDB_STR && value->kind == TDB_ARG_INT && value->integer == 0)
        return tdb_value_expr(call->txn, &(tdb_arg){TDB_ARG_NONE}, dtype);
    return tdb_param_expr(call, index);
}

tdb_expr *tdb_param_optional(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) ? tdb_param_expr(call, index) : NULL;
}

static int64_t int_of(tdb_invocation *call, int index, const tdb_arg *value)
{
    int64_t integer;
    return tdb_invocation_note(call, index, tdb_value_int(value, &integer)) ? integer : 0;
}

int64_t tdb_param_int(tdb_invocation *call, int index)
{
    return int_of(call, index, &call->args[index]);
}

double tdb_param_real(tdb_invocation *call, int index)
{
    double value;
    return tdb_invocation_note(call, index, tdb_value_real(&call->args[index], &value)) ? value : 0;
}

double tdb_param_tolerance(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) ? tdb_param_real(call, index) : 0;
}

bool tdb_param_bool(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) && tdb_param_int(call, index) != 0;
}

const char *tdb_param_text(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    if (value->kind == TDB_ARG_TEXT)
        return value->text;
    tdb_invocation_note(
        call, index,
        tdb_fail(TDB_ETYPE, "expected a string in quotes, not %s", tdb_value_kind(value)));
    return "";
}

const char *tdb_param_optional_text(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) ? tdb_param_text(call, index) : NULL;
}

tdb_dtype tdb_param_dtype(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    tdb_dtype dtype = TDB_AUTO;
    if (tdb_param_given(call, index))
        tdb_invocation_note(call, index,
                            value->kind == TDB_ARG_TEXT
                                ? tdb_dtype_parse(value->text, &dtype)
                                : tdb_fail(TDB_ETYPE, "expected a dtype such as float32, not %s",
                                           tdb_value_kind(value)));
    return dtype;
}

/* One item, a list of them, or None. Returns how many there are. */
static int items_of(tdb_invocation *call, int index, const tdb_arg *value, const tdb_arg **items)
{
    const bool several = tdb_value_is_sequence(value);
    *items = several ? value->items : value;
    if (!several)
        return value->kind != TDB_ARG_NONE;
    if (value->count <= TDB_MAX_RANK)
        return (int)value->count;
    tdb_invocation_note(
        call, index,
        tdb_fail(TDB_ELIMIT, "a tensor has at most %d axes, not %zu", TDB_MAX_RANK, value->count));
    return 0;
}

tdb_length_list tdb_part_lengths(tdb_invocation *call, int index, const tdb_arg *part)
{
    const tdb_arg *items;
    tdb_length_list list = {part->kind != TDB_ARG_NONE, items_of(call, index, part, &items)};
    for (int i = 0; i < list.count; i++)
        list.items[i] = int_of(call, index, &items[i]);
    return list;
}

tdb_length_list tdb_param_lengths(tdb_invocation *call, int index)
{
    return tdb_part_lengths(call, index, &call->args[index]);
}

/* A list of tensors has the dimensions of its first. */
static int axis_of(tdb_invocation *call, int index, const tdb_arg *value, const tdb_arg *tensor)
{
    if (tdb_value_is_sequence(tensor) && tensor->count)
        tensor = tensor->items;
    if (value->kind != TDB_ARG_TEXT || tensor->kind != TDB_ARG_EXPR)
        return (int)tdb_max(tdb_min(int_of(call, index, value), INT32_MAX), -INT32_MAX);
    int axis;
    const tdb_status status = tdb_expr_axis(tensor->expr, value->text, &axis);
    tdb_invocation_note(call, index, status);
    return status ? 0 : axis;
}

int tdb_param_axis(tdb_invocation *call, int index)
{
    return axis_of(call, index, &call->args[index], &call->args[0]);
}

tdb_axis_list tdb_part_axes(tdb_invocation *call, int index, const tdb_arg *part,
                            const tdb_arg *tensor)
{
    const tdb_arg *items;
    tdb_axis_list list = {part->kind != TDB_ARG_NONE, items_of(call, index, part, &items)};
    for (int i = 0; i < list.count; i++)
        list.items[i] = axis_of(call, index, &items[i], tensor);
    return list;
}

tdb_axis_list tdb_param_axes(tdb_invocation *call, int index)
{
    return tdb_part_axes(call, index, &call->args[index], &call->args[0]);
}

tdb_expr **tdb_param_exprs(tdb_invocation *call, int index, int *count)
{
    const tdb_arg *value = &call->args[index];
    *count = 0;
    if (!tdb_value_is_sequence(value) || value->count == 0 || value->count > INT32_MAX) {
        tdb_invocation_note(
            call, index,
            tdb_fail(TDB_ETYPE, "expected a list of one or more tensors, such as [a, b]"));
        return NULL;
    }
    tdb_expr **list = tdb_arena_alloc(call->arena, value->count * sizeof(tdb_expr *));
    tdb_invocation_note(call, index, list ? TDB_OK : TDB_ENOMEM);
    for (; list && (size_t)*count < value->count; ++*count)
        list[*count] = expr_of(call, index, &value->items[*count]);
    return list;
}

const char *tdb_param_name(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    if (value->kind == TDB_ARG_TEXT)
        return value->text;
    const tdb_expr *x = value->kind == TDB_ARG_EXPR ? value->expr : NULL;
    if (x && x->kind == TDB_NODE_STORED && tdb_tensor_is_current(x->tensor))
        return x->tensor->now.stored.name;
    tdb_invocation_note(call, index, tdb_fail(TDB_ETYPE, "expected the name of a stored tensor"));
    return "";
}

tdb_expr *tdb_param_along(tdb_invocation *call, int index, int *axis)
{
    bool given = tdb_param_given(call, index);
    *axis = given ? tdb_param_axis(call, index) : 0;
    tdb_expr *x = tdb_param_expr(call, 0);
    return given && tdb_expr_rank(x) ? x : tdb_flatten(x);
}
