/* The public ways into the language. */
#include <stdio.h>

#include "query/interpreter.h"

tdb_status tdb_locate_failure(const tdb_interpreter *in, tdb_status status)
{
    bool has_place = status && status != TDB_ECANCELED && in->failed_at;
    return has_place ? tdb_error_locate(status, in->source, in->failed_at) : status;
}

static tdb_status finish(tdb_interpreter *in, tdb_status status)
{
    tdb_locate_failure(in, status);
    tdb_bindings_release(in);
    tdb_arena_free(&in->arena);
    return status;
}

static tdb_status run_script(tdb_interpreter *in, bool *has_written)
{
    tdb_syntax *script;
    TDB_TRY(tdb_txn_status(in->txn));
    TDB_TRY(tdb_parse_script(in->source, &in->arena, &script));
    for (const tdb_syntax *node = script->first; node; node = node->next) {
        TDB_TRY(tdb_run_statement(in, node));
        *has_written |= node->kind != TDB_SYNTAX_LET && node->kind != TDB_SYNTAX_ASSERT;
    }
    return TDB_OK;
}

tdb_status tdb_exec(tdb_txn *txn, const char *text)
{
    tdb_interpreter in = {txn, text};
    return finish(&in, run_script(&in, &(bool){false}));
}

tdb_status tdb_exec_whole(tdb_txn *txn, const char *text)
{
    tdb_interpreter in = {txn, text};
    bool has_written = false;
    const tdb_status status = finish(&in, run_script(&in, &has_written));
    return has_written ? tdb_txn_poison(txn, status) : status;
}

static tdb_status visit_unbound(const tdb_syntax *statement, tdb_text_fn *visit, void *context)
{
    const tdb_syntax *first = statement->first;
    if (statement->kind == TDB_SYNTAX_CALL) /* whose argument may be any text */
        return first->text && (!strcmp(first->text, "rename") || !strcmp(first->text, "store"))
                   ? tdb_emit(visit, context, "")
                   : TDB_OK;
    const bool stores = statement->kind == TDB_SYNTAX_ASSIGN && !*statement->text;
    if (!stores && statement->kind != TDB_SYNTAX_DEL)
        return TDB_OK;
    const tdb_syntax *end = stores ? tdb_targets_end(statement) : NULL;
    for (const tdb_syntax *at = stores ? tdb_targets(statement) : first; at != end; at = at->next)
        if (tdb_syntax_is_name(at))
            TDB_TRY(tdb_emit(visit, context, at->text));
    return TDB_OK;
}

tdb_status tdb_exec_unbinds(const char *text, tdb_text_fn *visit, void *context)
{
    tdb_arena arena = {0};
    tdb_syntax *script;
    tdb_status status = tdb_parse_script(text, &arena, &script);
    for (const tdb_syntax *node = status ? NULL : script->first; node && !status; node = node->next)
        status = visit_unbound(node, visit, context);
    tdb_arena_free(&arena);
    return status;
}

tdb_status tdb_run_query(tdb_interpreter *in, tdb_arg *value)
{
    tdb_syntax *script;
    TDB_TRY(tdb_txn_status(in->txn));
    TDB_TRY(tdb_parse_script(in->source, &in->arena, &script));
    if (!script->last)
        return TDB_FAIL(TDB_ESYNTAX, "the query is empty");
    for (const tdb_syntax *node = script->first; node != script->last; node = node->next) {
        if (node->kind != TDB_SYNTAX_LET)
            return tdb_blame(in, node,
                             tdb_fail(TDB_ESYNTAX, "only let can come before a query's expression; "
                                                   "run other statements with exec"));
        TDB_TRY(tdb_run_statement(in, node));
    }
    return tdb_eval(in, script->last, value);
}

static tdb_expr *query(tdb_txn *txn, const char *text, const tdb_past *past)
{
    tdb_interpreter in = {txn, text, .past = past};
    tdb_arg value;
    tdb_status status = tdb_run_query(&in, &value);
    tdb_expr *x = status ? NULL : tdb_value_expr(txn, &value, TDB_AUTO);
    return finish(&in, status) ? tdb_expr_error(txn, status) : x;
}

tdb_expr *tdb_query(tdb_txn *txn, const char *text)
{
    return query(txn, text, NULL);
}

tdb_expr *tdb_query_in(tdb_txn *txn, const char *text, tdb_state state)
{
    tdb_past past;
    TDB_BUILD(txn, tdb_past_of(txn, state, &past));
    return query(txn, text, &past);
}

tdb_status tdb_value_print(const tdb_arg *value, tdb_style style, tdb_text_fn *write, void *context)
{
    if (value->kind == TDB_ARG_EXPR)
        return tdb_print(value->expr, style, write, context);
    tdb_text text = {0};
    tdb_status status = tdb_value_write(value, style, &text);
    if (!status)
        status = tdb_text_flush(&text, write, context);
    tdb_text_free(&text);
    return status;
}

tdb_status tdb_print_query(tdb_txn *txn, const char *text, tdb_style style, tdb_text_fn *write,
                           void *context)
{
    TDB_TRY(tdb_txn_status(txn));
    tdb_interpreter in = {txn, text};
    tdb_arg value;
    size_t mark = tdb_mark(txn);
    tdb_status status = tdb_run_query(&in, &value);
    status = finish(&in, status ? status : tdb_value_print(&value, style, write, context));
    tdb_rewind(txn, mark);
    return status;
}

static tdb_status select_by_text(tdb_interpreter *in, tdb_expr **x)
{
    tdb_syntax *index;
    tdb_index *indices;
    int count;
    TDB_TRY(tdb_parse_index(in->source, &in->arena, &index));
    TDB_TRY(tdb_eval_indices(in, index, &indices, &count));
    *x = tdb_select(*x, count, indices);
    return TDB_OK;
}

tdb_expr *tdb_slice(tdb_expr *x, const char *format, ...)
{
    TDB_PASS(x);
    char text[2048];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length >= (int)sizeof text)
        return TDB_REFUSE(x->txn, TDB_ELIMIT, "the indices are over %zu bytes long",
                          sizeof text - 1);
    tdb_interpreter in = {x->txn, text};
    tdb_status status = finish(&in, select_by_text(&in, &x));
    return status ? tdb_expr_error(in.txn, status) : x;
}

static tdb_status call_for_tensor(tdb_invocation *call, const char *function, size_t count,
                                  const tdb_arg *args, tdb_arg *result)
{
    TDB_TRY(tdb_txn_status(call->txn));
    for (size_t i = 0; i < count; i++)
        TDB_TRY(tdb_value_check(&args[i]));
    TDB_TRY(tdb_invocation_bind(call, function, count, args));
    return call->row.build || call->row.several
               ? tdb_invocation_run(call, result)
               : tdb_detailed(
                     TDB_DETAIL_NO_FUNCTION,
                     tdb_fail(TDB_ENOTFOUND, "the function '%s' does not give a tensor", function));
}

tdb_expr *tdb_call(tdb_txn *txn, const char *function, size_t count, const tdb_arg *args)
{
    tdb_arena arena = {0};
    tdb_invocation call = {txn, &arena};
    tdb_arg result;
    tdb_status status = call_for_tensor(&call, function, count, args, &result);
    if (!status && result.kind == TDB_ARG_TUPLE)
        status = tdb_fail(TDB_ETYPE, "%s gives a tuple of tensors; use tdb_call_many()", function);
    tdb_arena_free(&arena);
    return status ? tdb_expr_error(txn, status) : result.expr;
}

tdb_status tdb_call_many(tdb_txn *txn, const char *function, size_t count, const tdb_arg *args,
                         tdb_results *results)
{
    tdb_arena arena = {0};
    tdb_invocation call = {txn, &arena};
    tdb_arg result;
    *results = (tdb_results){0};
    const tdb_status status = call_for_tensor(&call, function, count, args, &result);
    if (!status) {
        results->tuple = result.kind == TDB_ARG_TUPLE;
        results->count = results->tuple ? result.count : 1;
        for (size_t i = 0; i < results->count; i++)
            results->items[i] = results->tuple ? result.items[i].expr : result.expr;
    }
    tdb_arena_free(&arena);
    return status;
}
