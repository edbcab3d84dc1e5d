/* Reading the arguments of a call as the types that builders take. */
#include "query/function.h"

/* Returns whether `status` is success. */
static bool note(tdb_invocation *call, int index, tdb_status status)
{
    tdb_parameter list[TDB_MOST_PARAMETERS];
    if (status && !call->failure && tdb_parameters_of(call->signature, list) > index)
        call->failure =
            tdb_expr_error(call->txn, tdb_error_prefix(status, "'%.*s' of %s: ", list[index].length,
                                                       list[index].name, call->name));
    return !status;
}

static tdb_expr *expr_of(tdb_invocation *call, int index, const tdb_arg *value)
{
    tdb_expr *x = tdb_value_expr(call->txn, value, TDB_AUTO);
    if (value->kind != TDB_ARG_EXPR)
        note(call, index, tdb_expr_status(x));
    return tdb_failure_of(x);
}

tdb_expr *tdb_param_expr(tdb_invocation *call, int index)
{
    return expr_of(call, index, &call->args[index]);
}

tdb_expr *tdb_param_optional(tdb_invocation *call, int index)
{
    return tdb_param_given(call, index) ? tdb_param_expr(call, index) : NULL;
}

int64_t tdb_param_int(tdb_invocation *call, int index)
{
    int64_t value;
    return note(call, index, tdb_value_int(&call->args[index], &value)) ? value : 0;
}

static int as_axis(int64_t value)
{
    return (int)tdb_max(tdb_min(value, INT32_MAX), -INT32_MAX);
}

double tdb_param_real(tdb_invocation *call, int index)
{
    double value;
    return note(call, index, tdb_value_real(&call->args[index], &value)) ? value : 0;
}

bool tdb_param_bool(tdb_invocation *call, int index)
{
    return tdb_param_int(call, index) != 0;
}

const char *tdb_param_text(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    if (value->kind == TDB_ARG_TEXT)
        return value->text;
    note(call, index,
         tdb_fail(TDB_ETYPE, "expected a string in quotes, not %s", tdb_value_kind(value)));
    return "";
}

tdb_dtype tdb_param_dtype(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    tdb_dtype dtype = TDB_AUTO;
    if (tdb_param_given(call, index))
        note(call, index,
             value->kind == TDB_ARG_TEXT
                 ? tdb_dtype_parse(value->text, &dtype)
                 : tdb_fail(TDB_ETYPE, "expected a dtype such as float32, not %s",
                            tdb_value_kind(value)));
    return dtype;
}

/* An axis may also be given by its name in the first argument. */
static tdb_status integer_or_dim(const tdb_invocation *call, const tdb_arg *value, int64_t *integer)
{
    const tdb_arg *first = &call->args[0];
    if (first->kind == TDB_ARG_LIST && first->count)
        first = first->items;
    const tdb_expr *x = first->kind == TDB_ARG_EXPR ? first->expr : NULL;
    if (value->kind != TDB_ARG_TEXT || !x)
        return tdb_value_int(value, integer);
    for (*integer = 0; *integer < x->rank; ++*integer)
        if (x->dims[*integer] && !strcmp(x->dims[*integer], value->text))
            return TDB_OK;
    return TDB_FAIL(TDB_ENOTFOUND, "the tensor has no dimension '%s'", value->text);
}

int tdb_param_axis(tdb_invocation *call, int index)
{
    int64_t value;
    return note(call, index, integer_or_dim(call, &call->args[index], &value)) ? as_axis(value) : 0;
}

tdb_integers tdb_param_integers(tdb_invocation *call, int index)
{
    const tdb_arg *value = &call->args[index];
    tdb_integers list = {.given = tdb_param_given(call, index)};
    size_t count = value->kind == TDB_ARG_LIST ? value->count : list.given;
    const tdb_arg *items = value->kind == TDB_ARG_LIST ? value->items : value;
    if (count > TDB_MAX_RANK)
        note(call, index,
             tdb_fail(TDB_ELIMIT, "a tensor has at most %d axes, not %zu", TDB_MAX_RANK, count));
    for (; !call->failure && (size_t)list.count < count; list.count++)
        if (note(call, index, integer_or_dim(call, &items[list.count], &list.items[list.count])))
            list.axes[list.count] = as_axis(list.items[list.count]);
    return list;
}

tdb_expr **tdb_param_exprs(tdb_invocation *call, int index, int *count)
{
    const tdb_arg *value = &call->args[index];
    *count = 0;
    if (value->kind != TDB_ARG_LIST || value->count == 0 || value->count > INT32_MAX) {
        note(call, index,
             tdb_fail(TDB_ETYPE, "expected a list of one or more tensors, such as [a, b]"));
        return NULL;
    }
    tdb_expr **list = tdb_arena_alloc(call->arena, value->count * sizeof(tdb_expr *));
    note(call, index, list ? TDB_OK : TDB_ENOMEM);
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
    if (x && x->kind == TDB_NODE_STORED &&
        x->tensor->now.stored.view.version == call->txn->view.version)
        return x->tensor->now.stored.name;
    note(call, index, tdb_fail(TDB_ETYPE, "expected the name of a stored tensor"));
    return "";
}
