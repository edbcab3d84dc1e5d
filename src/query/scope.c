/* An interpreter that lasts from one text to the next, for a prompt. */
#include "query/interpreter.h"

struct tdb_scope {
    tdb_interpreter in;
};

tdb_status tdb_scope_open(tdb_txn *txn, tdb_scope **scope)
{
    *scope = NULL;
    TDB_TRY(tdb_txn_status(txn));
    if (!(*scope = tdb_alloc_zero(sizeof **scope)))
        return TDB_ENOMEM;
    (*scope)->in.txn = txn;
    return TDB_OK;
}

void tdb_scope_close(tdb_scope *scope)
{
    if (!scope)
        return;
    tdb_bindings_release(&scope->in);
    tdb_arena_free(&scope->in.arena);
    tdb_free(scope);
}

static tdb_interpreter *start(tdb_scope *scope, const char *text)
{
    scope->in.source = text;
    scope->in.failed_at = NULL;
    return &scope->in;
}

tdb_expr *tdb_scope_query(tdb_scope *scope, const char *text)
{
    tdb_interpreter *in = start(scope, text);
    tdb_arg value;
    TDB_BUILD(in->txn, tdb_locate_failure(in, tdb_run_query(in, &value)));
    return tdb_value_expr(in->txn, &value, TDB_AUTO);
}

static bool writes(tdb_interpreter *in, const tdb_syntax *node)
{
    return node->kind == TDB_SYNTAX_ASSIGN || node->kind == TDB_SYNTAX_DEL ||
           tdb_calls_writer(in, node);
}

static tdb_status show(tdb_interpreter *in, const tdb_syntax *node, tdb_text_fn *write,
                       void *context)
{
    tdb_arg value;
    TDB_TRY(tdb_eval(in, node, &value));
    TDB_TRY(tdb_value_print(&value, TDB_STYLE_TEXT, write, context));
    return tdb_emit(write, context, "\n");
}

static tdb_status run(tdb_interpreter *in, const tdb_syntax *node, tdb_text_fn *write,
                      void *context)
{
    if (writes(in, node) || node->kind == TDB_SYNTAX_LET || node->kind == TDB_SYNTAX_ASSERT)
        return tdb_run_statement(in, node);
    size_t mark = tdb_mark(in->txn);
    tdb_status status = write ? show(in, node, write, context) : TDB_OK;
    tdb_rewind(in->txn, mark);
    return status;
}

tdb_status tdb_scope_exec(tdb_scope *scope, const char *text, tdb_text_fn *write, void *context)
{
    tdb_interpreter *in = start(scope, text);
    tdb_syntax *script;
    TDB_TRY(tdb_txn_status(in->txn));
    TDB_TRY(tdb_parse_script(text, &in->arena, &script));
    for (const tdb_syntax *node = script->first; node; node = node->next)
        if (writes(in, node))
            TDB_TRY(tdb_txn_check(in->txn, TDB_WRITE));
    for (const tdb_syntax *node = script->first; node; node = node->next)
        TDB_TRY(tdb_locate_failure(in, run(in, node, write, context)));
    return TDB_OK;
}

static tdb_status bind_as_lost(tdb_interpreter *in, const tdb_syntax *let)
{
    for (const tdb_syntax *name = tdb_targets(let); name != tdb_targets_end(let);
         name = name->next) {
        tdb_expr *lost =
            TDB_REFUSE(in->txn, TDB_ESTALE,
                       "'%s' was named after a write, and ended with that transaction; "
                       "name it again",
                       name->text);
        TDB_TRY(tdb_binding_set(in, name->text, tdb_arg_of_expr(lost)));
    }
    return TDB_OK;
}

static tdb_status recall(tdb_interpreter *in)
{
    tdb_syntax *script;
    bool written = false;
    TDB_TRY(tdb_parse_script(in->source, &in->arena, &script));
    for (const tdb_syntax *node = script->first; node; node = node->next) {
        written |= writes(in, node);
        if (node->kind == TDB_SYNTAX_LET)
            TDB_TRY(written ? bind_as_lost(in, node) : tdb_run_statement(in, node));
    }
    return TDB_OK;
}

tdb_status tdb_scope_recall(tdb_scope *scope, const char *text, tdb_state state)
{
    tdb_interpreter *in = start(scope, text);
    tdb_past past;
    TDB_TRY(tdb_past_of(in->txn, state, &past));
    in->past = &past;
    const tdb_status status = tdb_locate_failure(in, recall(in));
    in->past = NULL;
    return status;
}
