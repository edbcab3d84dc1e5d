/* Finding functions by name. Element-wise operations, reductions and dtypes have no rows of their
 * own: they come straight from their tables. */
#include "query/function.h"

static const tdb_function_row *const tables[] = {
    tdb_math_functions,     tdb_array_functions, tdb_algebra_functions, tdb_shape_functions,
    tdb_creation_functions, tdb_time_functions,  tdb_text_functions,    tdb_order_functions,
    tdb_window_functions,   tdb_move_functions,  tdb_label_functions,   tdb_group_functions,
    tdb_statement_functions};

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

static tdb_expr *unary(tdb_invocation *call)
{
    return tdb_unary(call->name, tdb_param_expr(call, 0));
}

static tdb_expr *binary(tdb_invocation *call)
{
    return tdb_binary(call->name, tdb_param_expr(call, 0), tdb_param_expr(call, 1));
}

static const tdb_function_row rows_by_arity[] = {
    [1] = {NULL, TAKES({"x"}), unary}, [2] = {NULL, TAKES({"x"}, {"y"}), binary}};

static tdb_expr *reduce(tdb_invocation *call, tdb_dtype dtype, double ddof, bool keepdims)
{
    tdb_axis_list axes = tdb_param_axes(call, 1);
    return tdb_reduce(call->name, tdb_param_expr(call, 0),
                      &(tdb_reduction){axes.count, tdb_axes_or_null(&axes), keepdims, dtype, ddof});
}

static tdb_expr *reduce_plainly(tdb_invocation *call)
{
    return reduce(call, TDB_AUTO, 0, tdb_param_bool(call, 2));
}

static tdb_expr *reduce_with_dtype(tdb_invocation *call)
{
    return reduce(call, tdb_param_dtype(call, 2), 0, tdb_param_bool(call, 3));
}

static tdb_expr *reduce_with_ddof(tdb_invocation *call)
{
    return reduce(call, tdb_param_dtype(call, 2), tdb_param_real(call, 3), tdb_param_bool(call, 4));
}

static const tdb_function_row rows_by_options[] = {
    [TDB_TAKES_AXES] = {NULL, TAKES({"x"}, OR_NONE("axis"), OR_BOOL("keepdims", false)),
                        reduce_plainly},
    [TDB_TAKES_DTYPE] = {NULL,
                         TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype"),
                               OR_BOOL("keepdims", false)),
                         reduce_with_dtype},
    [TDB_TAKES_DDOF] = {NULL,
                        TAKES({"x"}, OR_NONE("axis"), OR_NONE("dtype"), OR_INT("ddof", 0),
                              OR_BOOL("keepdims", false)),
                        reduce_with_ddof},
};

static tdb_expr *cast(tdb_invocation *call)
{
    tdb_dtype dtype;
    TDB_BUILD(call->txn, tdb_dtype_parse(call->name, &dtype));
    return tdb_astype(tdb_param_expr(call, 0), dtype);
}

static const tdb_function_row row_of_dtypes = {NULL, TAKES({"x"}), cast};

static const tdb_function_row *find_own_row(const char *name)
{
    for (size_t t = 0; t < TDB_COUNT_OF(tables); t++)
        for (const tdb_function_row *row = tables[t]; row->name; row++)
            if (*row->name == *name && !strcmp(row->name, name))
                return row;
    return NULL;
}

static const tdb_function_row *find_shared_row(const char *name)
{
    const char *reduction;
    tdb_reduction_options options;
    for (size_t i = 0; tdb_reduction_describe(i, &reduction, &options); i++)
        if (!strcmp(name, reduction))
            return &rows_by_options[options];
    tdb_op op;
    if (tdb_op_find(name, 0, &op))
        return &rows_by_arity[tdb_op_arity(op)];
    tdb_dtype dtype;
    return tdb_dtype_parse(name, &dtype) ? NULL : &row_of_dtypes;
}

typedef tdb_status row_fn(void *context, const char *name, const tdb_function_row *row);

static tdb_status visit_rows(row_fn *visit, void *context)
{
    for (tdb_op op = 0; op < TDB_OP_COUNT; op++)
        if (!find_own_row(tdb_op_name(op)))
            TDB_TRY(visit(context, tdb_op_name(op), &rows_by_arity[tdb_op_arity(op)]));
    const char *reduction;
    tdb_reduction_options options;
    for (size_t i = 0; tdb_reduction_describe(i, &reduction, &options); i++)
        if (!find_own_row(reduction))
            TDB_TRY(visit(context, reduction, &rows_by_options[options]));
    for (size_t t = 0; t < TDB_COUNT_OF(tables); t++)
        for (const tdb_function_row *row = tables[t]; row->name; row++)
            TDB_TRY(visit(context, row->name, row));
    return TDB_OK;
}

void tdb_signature_write(const char *name, const tdb_parameter *parameters, tdb_text *out)
{
    tdb_text_format(out, "%s(", name);
    for (const tdb_parameter *p = parameters; p->name; p++) {
        tdb_text_format(out, "%s%s%s%s", p == parameters ? "" : ", ",
                        p->gathers            ? "*"
                        : p->gathers_keywords ? "**"
                                              : "",
                        p->name, p->optional ? "=" : "");
        const bool is_quoted = p->fallback.kind == TDB_ARG_TEXT;
        if (p->optional)
            tdb_value_write(&p->fallback, is_quoted ? TDB_STYLE_JSON : TDB_STYLE_TEXT, out);
    }
    tdb_text_collect(out, ")");
}

/* One of the two functions is set. */
typedef struct listener {
    tdb_signature_fn *to_signatures;
    tdb_text_fn *to_texts;
    void *context;
} listener;

static tdb_status tell_signature(void *context, const char *name, const tdb_function_row *row)
{
    const listener *l = context;
    tdb_text text = {0};
    tdb_signature_write(name, row->parameters, &text);
    tdb_signature signature = {name, tdb_text_string(&text), row->build != NULL,
                               row->several != NULL, .parameters = row->parameters};
    while (row->parameters[signature.count].name)
        signature.count++;
    const bool goes_on = signature.text && (l->to_texts ? l->to_texts(l->context, signature.text)
                                                        : l->to_signatures(l->context, &signature));
    const tdb_status status = goes_on          ? TDB_OK
                              : signature.text ? tdb_fail(TDB_ECANCELED, "stopped by the caller")
                                               : TDB_ENOMEM;
    tdb_text_free(&text);
    return status;
}

tdb_status tdb_signature_list(tdb_signature_fn *visit, void *context)
{
    return visit_rows(tell_signature, &(listener){.to_signatures = visit, .context = context});
}

tdb_status tdb_function_list(tdb_text_fn *visit, void *context)
{
    return visit_rows(tell_signature, &(listener){.to_texts = visit, .context = context});
}

static tdb_status offer_name(void *suggestion, const char *name, const tdb_function_row *row)
{
    (void)row;
    return tdb_emit(tdb_suggestion_offer, suggestion, name);
}

tdb_status tdb_function_find(const char **name, tdb_function_row *row)
{
    for (size_t i = 0; i < TDB_COUNT_OF(aliases); i++)
        if (!strcmp(*name, aliases[i][0]))
            *name = aliases[i][1];
    const tdb_function_row *found = find_own_row(*name);
    if (found || (found = find_shared_row(*name))) {
        *row = *found;
        return TDB_OK;
    }
    tdb_suggestion near = {*name};
    TDB_TRY(visit_rows(offer_name, &near));
    tdb_fail(TDB_ENOTFOUND, "there is no function '%s'", *name);
    return tdb_detailed(TDB_DETAIL_NO_FUNCTION, tdb_suggestion_add(&near, TDB_ENOTFOUND));
}
