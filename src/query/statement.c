/* Statements: assignments, let, del, assert, and calls that change the store. */
#include "exec/exec.h"
#include "query/interpreter.h"

static tdb_status bind(tdb_interpreter *in, const char *name, tdb_arg value)
{
    if (value.kind == TDB_ARG_EXPR && !value.expr->weak) /* a value, not a way to write */
        TDB_TRY(tdb_expr_status(value.expr = tdb_computed(value.expr)));
    return tdb_binding_set(in, name, value);
}

static tdb_status let(tdb_interpreter *in, const tdb_syntax *node)
{
    tdb_arg value;
    const tdb_arg *item = &value;
    TDB_TRY(tdb_eval(in, node->last, &value));
    if (node->first->kind == TDB_SYNTAX_TUPLE)
        TDB_TRY(tdb_value_unpack(&in->arena, &value, node->first->count, &item));
    for (const tdb_syntax *name = tdb_targets(node); name != tdb_targets_end(node);
         name = name->next)
        TDB_TRY(bind(in, name->text, *item++));
    return TDB_OK;
}

static tdb_status check_not_bound(tdb_interpreter *in, const tdb_syntax *node)
{
    while (node->first)
        node = node->first;
    if (tdb_syntax_is_name(node) && tdb_binding_find(in, node->text))
        return tdb_blame(
            in, node,
            tdb_fail(TDB_EINVAL,
                     "'%s' is a let name, not a stored tensor; only another let can change it",
                     node->text));
    return TDB_OK;
}

/* The right side of an assignment; for `+=` and the like, combined with the present value. */
static tdb_status assigned_value(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg old, operand;
    if (!*node->text)
        return tdb_eval(in, node->last, value);
    TDB_TRY(tdb_eval(in, node->first, &old));
    TDB_TRY(tdb_eval(in, node->last, &operand));
    return tdb_value_operate(in->txn, &in->arena, node->text, &old, &operand, value);
}

static tdb_status set_dims(tdb_interpreter *in, const tdb_syntax *target, const tdb_arg *value)
{
    const char *dims[TDB_MAX_RANK];
    const tdb_arg *items = tdb_value_is_sequence(value) ? value->items : value;
    size_t count = tdb_value_is_sequence(value) ? value->count : 1;
    if (strcmp(target->text, "dims") != 0 || !tdb_syntax_is_name(target->first))
        return TDB_FAIL(TDB_ESYNTAX, "only a stored tensor's dims and attrs[\"key\"] can be set");
    for (size_t i = 0; i < count; i++) {
        if (i == TDB_MAX_RANK || (items[i].kind != TDB_ARG_TEXT && items[i].kind != TDB_ARG_NONE))
            return TDB_FAIL(TDB_ETYPE, "dims are a string or None for each axis");
        dims[i] = items[i].kind == TDB_ARG_TEXT ? items[i].text : NULL;
    }
    return tdb_set_dims(in->txn, target->first->text, (int)count, dims);
}

static tdb_status assign_cells(tdb_interpreter *in, const tdb_syntax *target, const tdb_arg *value)
{
    bool indexed = target->kind == TDB_SYNTAX_SUBSCRIPT;
    tdb_expr *whole;
    tdb_tensor *tensor;
    tdb_index *indices = NULL;
    int count = 0;
    TDB_TRY(tdb_eval_expr(in, indexed ? target->first : target, &whole));
    TDB_TRY(tdb_blame(in, target, tdb_target_tensor(whole, &tensor)));
    if (indexed)
        TDB_TRY(tdb_eval_indices(in, target->last, &indices, &count));
    tdb_expr *x = tdb_value_expr(in->txn, value, whole->dtype);
    TDB_TRY(tdb_expr_status(x));
    return tdb_assign(whole, count, indices, x);
}

/* `a, b = ...`, where `_` stands for a value that is not wanted. */
static tdb_status store_several(tdb_interpreter *in, const tdb_syntax *node)
{
    const size_t most = node->first->count;
    const char **names = tdb_arena_alloc(&in->arena, most * sizeof *names);
    tdb_expr **values = tdb_arena_alloc(&in->arena, most * sizeof(tdb_expr *));
    if (!names || !values)
        return TDB_ENOMEM;
    tdb_arg value;
    const tdb_arg *item;
    TDB_TRY(tdb_eval(in, node->last, &value));
    TDB_TRY(tdb_value_unpack(&in->arena, &value, most, &item));
    size_t count = 0;
    for (const tdb_syntax *name = tdb_targets(node); name; name = name->next, item++) {
        if (*node->text || !tdb_syntax_is_name(name))
            return TDB_FAIL(TDB_ESYNTAX,
                            "several values can only be stored whole, as in a, b = ...");
        if (name->kind == TDB_SYNTAX_NAME && !strcmp(name->text, "_"))
            continue;
        TDB_TRY(check_not_bound(in, name));
        names[count] = name->text;
        values[count] = tdb_value_expr(in->txn, item, TDB_AUTO);
        TDB_TRY(tdb_blame(in, name, tdb_expr_status(values[count++])));
    }
    return tdb_store_many(count, names, values);
}

static tdb_status assign(tdb_interpreter *in, const tdb_syntax *node)
{
    const tdb_syntax *target = node->first;
    if (target->kind == TDB_SYNTAX_TUPLE)
        return store_several(in, node);
    tdb_arg value;
    TDB_TRY(check_not_bound(in, target));
    TDB_TRY(assigned_value(in, node, &value));
    if (tdb_is_attrs_item(in, target))
        return tdb_set_attrs_item(in, target, &value);
    if (target->kind == TDB_SYNTAX_ATTRIBUTE)
        return set_dims(in, target, &value);
    if (!tdb_is_plain_store(node))
        return assign_cells(in, target, &value);
    tdb_expr *x = tdb_value_expr(in->txn, &value, TDB_AUTO);
    const tdb_status status = tdb_blame(in, node->last, tdb_expr_status(x));
    if (status == TDB_ESHAPE && value.kind == TDB_ARG_TUPLE)
        return tdb_error_suffix(status, "; give each of the %zu values a name, as in a, b = ...",
                                value.count);
    TDB_TRY(status);
    tdb_stores_add(in, node, x);
    return TDB_OK;
}

static tdb_status del(tdb_interpreter *in, const tdb_syntax *target)
{
    TDB_TRY(check_not_bound(in, target));
    if (tdb_is_attrs_item(in, target))
        return tdb_set_attrs_item(in, target, NULL);
    if (!tdb_syntax_is_name(target))
        return TDB_FAIL(
            TDB_ESYNTAX,
            "only a tensor or an attribute can be deleted; to clear cells, assign the fill value");
    return tdb_drop(in->txn, target->text);
}

static tdb_status assertion(tdb_interpreter *in, const tdb_syntax *node)
{
    tdb_arg value;
    bool holds;
    TDB_TRY(tdb_eval(in, node->first, &value));
    if (tdb_value_is_collection(&value) || value.kind == TDB_ARG_TEXT)
        return TDB_FAIL(TDB_ETYPE,
                        "asserting %s checks nothing; write assert condition, \"message\"",
                        tdb_value_kind(&value));
    TDB_TRY(tdb_value_truth(&value, &holds));
    if (holds)
        return TDB_OK;
    if (node->count == 1)
        return TDB_FAIL(TDB_EASSERT, "assertion failed");
    tdb_text message = {0};
    tdb_status status = tdb_eval(in, node->last, &value);
    if (!status && !(status = tdb_value_write(&value, TDB_STYLE_TEXT, &message)))
        status = tdb_text_string(&message)
                     ? tdb_fail(TDB_EASSERT, "assertion failed: %.400s", tdb_text_string(&message))
                     : TDB_ENOMEM;
    tdb_text_free(&message);
    return status;
}

static tdb_status call_writer(tdb_interpreter *in, const tdb_syntax *node)
{
    tdb_invocation call;
    tdb_arg unused;
    TDB_TRY(tdb_eval_invocation(in, node, &call));
    return tdb_invocation_run(&call, &unused);
}

/* A mistake within the expression is the more useful thing to tell. */
static tdb_status refuse_unused(tdb_interpreter *in, const tdb_syntax *node)
{
    tdb_arg unused;
    TDB_TRY(tdb_eval(in, node, &unused));
    return TDB_FAIL(TDB_ESYNTAX,
                    "this value is not used; store it with name = ..., or print it with query");
}

static tdb_status dispatch(tdb_interpreter *in, const tdb_syntax *node)
{
    switch (node->kind) {
    case TDB_SYNTAX_LET: return let(in, node);
    case TDB_SYNTAX_ASSIGN: return assign(in, node);
    case TDB_SYNTAX_ASSERT: return assertion(in, node);
    case TDB_SYNTAX_DEL:
        for (const tdb_syntax *target = node->first; target; target = target->next)
            TDB_TRY(tdb_blame(in, target, del(in, target)));
        return TDB_OK;
    default: return tdb_calls_writer(in, node) ? call_writer(in, node) : refuse_unused(in, node);
    }
}

/* A store that waited came first, so its failure would have too. */
static tdb_status fail_after_stores(tdb_interpreter *in, tdb_status status)
{
    const char *const place = in->failed_at;
    tdb_error error;
    tdb_error_save(&error, status);
    in->failed_at = NULL;
    TDB_TRY(tdb_stores_flush(in));
    in->failed_at = place;
    return tdb_error_raise(&error);
}

tdb_status tdb_run_statement(tdb_interpreter *in, const tdb_syntax *node)
{
    size_t mark = tdb_mark(in->txn);
    tdb_status status = tdb_blame(in, node, dispatch(in, node));
    tdb_rewind(in->txn, mark);
    if (status == TDB_ENOTFOUND && in->stores.count) { /* they may bring it, as a coordinate */
        in->failed_at = NULL;
        TDB_TRY(tdb_stores_flush(in));
        return tdb_run_statement(in, node);
    }
    if (status)
        return fail_after_stores(in, status);
    return tdb_stores_admit(in, node->next) ? TDB_OK : tdb_stores_flush(in);
}
