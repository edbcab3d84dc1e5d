/* Finding functions and binding their arguments. Element-wise operations and reductions have no
 * rows here: they come straight from their own tables. */
#include "query/function.h"

#include <stdio.h>
#include <stdlib.h>

static const tdb_function_row *const tables[] = {tdb_math_functions, tdb_array_functions,
                                                 tdb_shape_functions, tdb_creation_functions,
                                                 tdb_statement_functions};

const char tdb_gathered_marker[] = "*";

static const char *const aliases[][2] = {{"amin", "min"},
                                         {"amax", "max"},
                                         {"swish", "silu"},
                                         {"index_select", "take"},
                                         {"gather", "take_along_axis"},
                                         {"around", "round"},
                                         {"unsqueeze", "expand_dims"},
                                         {"permute", "transpose"},
                                         {"ravel", "flatten"},
                                         {"concat", "concatenate"},
                                         {"asarray", "array"},
                                         {"permute_dims", "transpose"}};

static tdb_expr *build_op(tdb_invocation *call)
{
    tdb_op op;
    tdb_op_find(call->name, 0, &op);
    tdb_expr *x = tdb_param_expr(call, 0);
    return tdb_apply(op, x, tdb_op_arity(op) == 2 ? tdb_param_expr(call, 1) : NULL);
}

static const char *reduction_parameters(const char *name)
{
    if (strstr(name, "var") || strstr(name, "std"))
        return "(x, axis=None, dtype=None, ddof=0, keepdims=False)";
    bool typed = strstr(name, "sum") || strstr(name, "prod") || strstr(name, "mean");
    return typed ? "(x, axis=None, dtype=None, keepdims=False)" : "(x, axis=None, keepdims=False)";
}

static tdb_expr *build_reduction(tdb_invocation *call)
{
    bool typed = strstr(call->signature, "dtype"), spread = strstr(call->signature, "ddof");
    tdb_expr *x = tdb_param_expr(call, 0);
    tdb_integers axes = tdb_param_integers(call, 1);
    tdb_reduction how = {axes.count, tdb_axes_or_null(&axes),
                         tdb_param_bool(call, 2 + typed + spread)};
    how.dtype = typed ? tdb_param_dtype(call, 2) : TDB_AUTO;
    how.ddof = spread ? tdb_param_real(call, 3) : 0;
    return tdb_reduce(call->name, x, &how);
}

static tdb_expr *build_cast(tdb_invocation *call)
{
    tdb_dtype dtype;
    TDB_BUILD(call->txn, tdb_dtype_parse(call->name, &dtype));
    return tdb_astype(tdb_param_expr(call, 0), dtype);
}

static const char *op_parameters(tdb_op op)
{
    return tdb_op_arity(op) == 1 ? "(x)" : "(x, y)";
}

static const tdb_function_row *find_row(const char *name)
{
    size_t length = strlen(name);
    for (size_t t = 0; t < TDB_COUNT_OF(tables); t++)
        for (const tdb_function_row *row = tables[t]; row->signature; row++)
            if (*row->signature == *name && !strncmp(row->signature, name, length) &&
                row->signature[length] == '(')
                return row;
    return NULL;
}

tdb_status tdb_functions(tdb_text_fn *visit, void *context)
{
    char line[128];
    for (tdb_op op = 0; op < TDB_OP_COUNT; op++) {
        snprintf(line, sizeof line, "%s%s", tdb_op_name(op), op_parameters(op));
        if (!find_row(tdb_op_name(op)))
            TDB_TRY(tdb_emit(visit, context, line));
    }
    for (size_t i = 0; tdb_reduction_name(i); i++) {
        snprintf(line, sizeof line, "%s%s", tdb_reduction_name(i),
                 reduction_parameters(tdb_reduction_name(i)));
        TDB_TRY(tdb_emit(visit, context, line));
    }
    for (size_t t = 0; t < TDB_COUNT_OF(tables); t++)
        for (const tdb_function_row *row = tables[t]; row->signature; row++)
            TDB_TRY(tdb_emit(visit, context, row->signature));
    return TDB_OK;
}

static bool offer_name(void *suggestion, const char *signature)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(signature, "("), signature);
    return tdb_suggestion_offer(suggestion, name);
}

static bool find(const char *name, tdb_function_row *found)
{
    const tdb_function_row *row = find_row(name);
    tdb_op op;
    tdb_dtype dtype;
    *found = row ? *row : (tdb_function_row){0};
    for (size_t i = 0; !found->signature && tdb_reduction_name(i); i++)
        if (!strcmp(name, tdb_reduction_name(i)))
            *found = (tdb_function_row){reduction_parameters(name), build_reduction};
    if (!found->signature && tdb_op_find(name, 0, &op))
        *found = (tdb_function_row){op_parameters(op), build_op};
    if (!found->signature && !tdb_dtype_parse(name, &dtype))
        *found = (tdb_function_row){"(x)", build_cast};
    return found->signature;
}

int tdb_parameters_of(const char *signature, tdb_parameter *list)
{
    int count = 0;
    for (const char *c = strchr(signature, '(') + 1; *c != ')'; c += strspn(c, ", ")) {
        bool gathers = *c == '*';
        c += gathers;
        int length = (int)strcspn(c, "=,)");
        list[count++] =
            (tdb_parameter){c, c[length] == '=' ? c + length + 1 : NULL, length, gathers};
        c += strcspn(c, ",)");
    }
    return count;
}

static tdb_arg default_of(const char *text)
{
    char *end;
    if (*text == 'N' || *text == 'T' || *text == 'F')
        return *text == 'N' ? (tdb_arg){TDB_ARG_NONE} : tdb_arg_of_bool(*text == 'T');
    tdb_arg value = tdb_arg_of_int(strtoll(text, &end, 10));
    return *end == '.' ? (tdb_arg){TDB_ARG_FLOAT, .real = tdb_parse_double(text, NULL)} : value;
}

static tdb_status misfit(const tdb_invocation *call, tdb_status status)
{
    return tdb_error_suffix(status, "; use %s%s", call->name, strchr(call->signature, '('));
}

static tdb_status bind_keyword(tdb_invocation *call, const tdb_parameter *list, int count,
                               bool *bound, const tdb_arg *arg)
{
    if (!arg->keyword)
        return TDB_FAIL(TDB_ETYPE, "an argument without a name cannot follow one with a name");
    for (int i = 0; i < count; i++) {
        if (strncmp(arg->keyword, list[i].name, (size_t)list[i].length) != 0 ||
            arg->keyword[list[i].length])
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
    tdb_parameter list[TDB_MOST_PARAMETERS];
    bool bound[TDB_MOST_PARAMETERS] = {0};
    int parameters = tdb_parameters_of(call->signature, list);
    size_t positional = 0, used = 0;
    while (positional < count && !args[positional].keyword)
        positional++;
    for (int i = 0; i < parameters && used < positional; i++) {
        size_t taken = list[i].gathers ? positional - used : 1;
        call->args[i] = taken == 1 ? args[used]
                                   : (tdb_arg){TDB_ARG_LIST, .text = tdb_gathered_marker,
                                               .items = args + used, .count = taken};
        used += taken;
        bound[i] = true;
    }
    if (used < positional)
        return TDB_FAIL(TDB_ETYPE, "%zu arguments are too many", positional);
    for (; used < count; used++)
        TDB_TRY(bind_keyword(call, list, parameters, bound, &args[used]));
    for (int i = 0; i < parameters; i++) {
        if (!bound[i] && !list[i].fallback && !list[i].gathers)
            return TDB_FAIL(TDB_ETYPE, "'%.*s' is missing", list[i].length, list[i].name);
        if (!bound[i])
            call->args[i] = default_of(list[i].fallback ? list[i].fallback : "None");
    }
    return TDB_OK;
}

tdb_status tdb_invocation_bind(tdb_invocation *call, const char *name, size_t count,
                               const tdb_arg *args, tdb_function_row *row)
{
    for (size_t i = 0; i < TDB_COUNT_OF(aliases); i++)
        name = strcmp(name, aliases[i][0]) ? name : aliases[i][1];
    if (!find(name, row)) {
        tdb_suggestion near = {name};
        TDB_TRY(tdb_functions(offer_name, &near));
        tdb_fail(TDB_ENOTFOUND, "there is no function '%s'", name);
        tdb_suggestion_add(&near, TDB_ENOTFOUND);
        return TDB_ENOTFOUND;
    }
    snprintf(call->name, sizeof call->name, "%s", name);
    call->signature = row->signature;
    call->failure = NULL;
    tdb_status status = bind(call, count, args);
    return status ? misfit(call, status) : TDB_OK;
}

tdb_status tdb_invocation_status(const tdb_invocation *call)
{
    return call->failure ? tdb_expr_status(call->failure) : TDB_OK;
}

tdb_status tdb_invocation_run(tdb_invocation *call, const tdb_function_row *row, tdb_arg *result)
{
    *result = (tdb_arg){TDB_ARG_NONE};
    tdb_status status;
    if (row->build) {
        *result = tdb_arg_of_expr(row->build(call));
        status = tdb_expr_status(result->expr);
    } else {
        status = row->answer ? row->answer(call, result) : row->write(call);
    }
    return call->failure ? tdb_invocation_status(call) : status;
}
