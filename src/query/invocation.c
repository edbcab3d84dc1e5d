/* Binding arguments to a signature as Python does, and making the call. */
#include "expr/text.h"
#include "query/groups.h"

/* Then a keyword that is the name of a parameter given by position means a dimension, as in sel(a,
 * x=3). */
static bool takes_keywords(const tdb_parameter *list)
{
    while (list->name && !list->gathers_keywords)
        list++;
    return list->name;
}

static tdb_status gather_keyword(tdb_arg *dict, const tdb_arg *arg)
{
    if (tdb_value_find(dict, arg->keyword))
        return TDB_FAIL(TDB_ETYPE, "'%s' is given twice", arg->keyword);
    ((tdb_arg *)dict->items)[dict->count++] = *arg;
    return TDB_OK;
}

/* xarray and PyTorch call an axis `dim`. */
static bool is_named(const tdb_parameter *parameter, const char *keyword)
{
    return !strcmp(keyword, parameter->name) ||
           (!strcmp(keyword, "dim") && !strcmp(parameter->name, "axis") &&
            !takes_keywords(parameter));
}

static tdb_status bind_keyword(tdb_invocation *call, bool *bound, const tdb_arg *arg)
{
    const tdb_parameter *list = call->row.parameters;
    if (!arg->keyword)
        return TDB_FAIL(TDB_ETYPE, "an argument without a name cannot follow one with a name");
    for (int i = 0; list[i].name; i++) {
        if (list[i].gathers_keywords)
            return gather_keyword(&call->args[i], arg);
        if (!is_named(&list[i], arg->keyword) || (bound[i] && takes_keywords(list)))
            continue;
        if (bound[i])
            return TDB_FAIL(TDB_ETYPE, "'%s' is given twice", arg->keyword);
        call->args[i] = *arg;
        bound[i] = true;
        return TDB_OK;
    }
    return TDB_FAIL(TDB_ETYPE, "%s has no parameter '%s'", call->name, arg->keyword);
}

static tdb_status bind(tdb_invocation *call, size_t count, const tdb_arg *args)
{
    const tdb_parameter *list = call->row.parameters;
    bool bound[TDB_MOST_PARAMETERS] = {0};
    size_t positional = 0, used = 0;
    while (positional < count && !args[positional].keyword)
        positional++;
    for (int i = 0; list[i].name; i++)
        if ((bound[i] = list[i].gathers_keywords)) {
            tdb_arg *room;
            TDB_TRY(tdb_value_list(call->arena, TDB_ARG_DICT, count, &call->args[i], &room));
            call->args[i].count = 0;
        }
    for (int i = 0; list[i].name && !bound[i] && used < positional; i++) {
        size_t taken = list[i].gathers ? positional - used : 1;
        call->args[i] = taken == 1 ? args[used]
                                   : (tdb_arg){TDB_ARG_TUPLE, .items = args + used, .count = taken};
        call->gathered_several |= taken > 1;
        used += taken;
        bound[i] = true;
    }
    if (used < positional)
        return TDB_FAIL(TDB_ETYPE, "%zu arguments are too many", positional);
    for (; used < count; used++)
        TDB_TRY(bind_keyword(call, bound, &args[used]));
    for (int i = 0; list[i].name; i++) {
        if (!bound[i] && !list[i].optional && !list[i].gathers)
            return TDB_FAIL(TDB_ETYPE, "'%s' is missing", list[i].name);
        if (!bound[i])
            call->args[i] = list[i].fallback;
    }
    return TDB_OK;
}

tdb_status tdb_invocation_bind(tdb_invocation *call, const char *name, size_t count,
                               const tdb_arg *args)
{
    TDB_TRY(tdb_function_find(&name, &call->row));
    call->name = name;
    call->gathered_several = false;
    call->failure = NULL;
    tdb_status status = bind(call, count, args);
    if (!status)
        return TDB_OK;
    tdb_text usage = {0};
    tdb_signature_write(name, call->row.parameters, &usage);
    if (tdb_text_string(&usage))
        tdb_error_suffix(status, "; use %s", tdb_text_string(&usage));
    tdb_text_free(&usage);
    return status;
}

bool tdb_invocation_note(tdb_invocation *call, int index, tdb_status status)
{
    if (status && !call->failure) {
        tdb_error_prefix(status, "'%s' of %s: ", call->row.parameters[index].name, call->name);
        call->failure = tdb_expr_error(call->txn, status);
    }
    return !status;
}

tdb_status tdb_invocation_status(const tdb_invocation *call)
{
    return call->failure ? tdb_expr_status(call->failure) : TDB_OK;
}

static tdb_status build_one(tdb_invocation *call, tdb_arg *result)
{
    *result = tdb_arg_of_expr(tdb_is_reduction_of_groups(call) ? tdb_invoke_on_groups(call)
                                                               : call->row.build(call));
    return tdb_expr_status(result->expr);
}

/* Fixing each result later would copy the steps that they share, which none could then remember. */
static tdb_status build_several(tdb_invocation *call, tdb_arg *result)
{
    for (int i = 0; call->row.parameters[i].name; i++)
        TDB_TRY(tdb_value_fix(call->arena, &call->args[i]));
    tdb_expr *results[TDB_MAX_RANK];
    const int count = call->row.several(call, results);
    if (!count && call->row.build)
        return build_one(call, result);
    tdb_arg *items;
    TDB_TRY(tdb_value_list(call->arena, TDB_ARG_TUPLE, (size_t)count, result, &items));
    for (int i = 0; i < count; i++) {
        TDB_TRY(tdb_expr_status(results[i]));
        items[i] = tdb_arg_of_expr(results[i]);
    }
    return TDB_OK;
}

bool tdb_invocation_has_text(const tdb_invocation *call)
{
    bool found = false;
    for (int i = 0; !found && call->row.parameters[i].name; i++)
        found = tdb_value_holds_text(&call->args[i]);
    return found;
}

/* Whichever step of it met the text, the caller knows only the function. */
static tdb_status refuse_text(const tdb_invocation *call, tdb_arg *result)
{
    tdb_op op;
    const tdb_status status =
        tdb_op_find(call->name, 0, &op) ? TDB_ETYPE : tdb_refuse_text(call->name);
    if (call->args[0].kind == TDB_ARG_TEXT)
        tdb_error_suffix(status, "; write a tensor's name bare or in `backticks`");
    if (result->kind == TDB_ARG_EXPR)
        result->expr = tdb_expr_error(call->txn, status);
    return status;
}

tdb_status tdb_invocation_run(tdb_invocation *call, tdb_arg *result)
{
    const tdb_function_row *row = &call->row;
    *result = (tdb_arg){TDB_ARG_NONE};
    const tdb_status status = row->several  ? build_several(call, result)
                              : row->build  ? build_one(call, result)
                              : row->answer ? row->answer(call, result)
                                            : row->write(call);
    if (call->failure)
        return tdb_invocation_status(call);
    const bool met_text = status == TDB_ETYPE && tdb_errdetail() == TDB_DETAIL_IS_TEXT;
    return met_text && tdb_invocation_has_text(call) ? refuse_text(call, result) : status;
}
