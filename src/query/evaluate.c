/* Expressions to values. Tensors stay lazy, except where a single value decides something. */
#include "query/interpreter.h"

tdb_status tdb_eval_expr(tdb_interpreter *in, const tdb_syntax *node, tdb_expr **x)
{
    tdb_arg value;
    TDB_TRY(tdb_eval(in, node, &value));
    return tdb_blame(in, node, tdb_expr_status(*x = tdb_value_expr(in->txn, &value, TDB_AUTO)));
}

static tdb_status eval_items(tdb_interpreter *in, const tdb_syntax *first, tdb_arg *items)
{
    for (const tdb_syntax *child = first; child; child = child->next, items++) {
        bool named = child->kind == TDB_SYNTAX_KEYWORD;
        TDB_TRY(tdb_eval(in, named ? child->first : child, items));
        items->keyword = named ? child->text : NULL;
    }
    return TDB_OK;
}

static tdb_status eval_list(tdb_interpreter *in, const tdb_syntax *node, tdb_arg_kind kind,
                            tdb_arg *value)
{
    tdb_arg *items;
    TDB_TRY(tdb_value_list(&in->arena, kind, node->count, value, &items));
    return eval_items(in, node->first, items);
}

static tdb_status eval_unary(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg operand;
    bool truth;
    TDB_TRY(tdb_eval(in, node->first, &operand));
    if (strcmp(node->text, "not") != 0)
        return tdb_value_operate(in->txn, &in->arena, node->text, &operand, NULL, value);
    TDB_TRY(tdb_value_truth(&operand, &truth));
    *value = tdb_arg_of_bool(!truth);
    return TDB_OK;
}

static tdb_status eval_binary(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg left, right;
    TDB_TRY(tdb_eval(in, node->first, &left));
    const bool is_and = !strcmp(node->text, "and");
    if (is_and || !strcmp(node->text, "or")) {
        bool truth;
        TDB_TRY(tdb_value_truth(&left, &truth));
        *value = left;
        return truth == is_and ? tdb_eval(in, node->last, value) : TDB_OK;
    }
    TDB_TRY(tdb_eval(in, node->last, &right));
    return tdb_value_operate(in->txn, &in->arena, node->text, &left, &right, value);
}

/* The name of the function, which for a method comes with the object as a first argument. */
static tdb_status callee(tdb_interpreter *in, const tdb_syntax *node, const char **name,
                         const tdb_syntax **object)
{
    *name = node->text;
    *object = NULL;
    if (node->kind != TDB_SYNTAX_NAME && node->kind != TDB_SYNTAX_ATTRIBUTE)
        return TDB_FAIL(TDB_ESYNTAX, "only a function can be called; index a tensor with [ ]");
    if (node->kind == TDB_SYNTAX_NAME || tdb_is_module(in, node->first))
        return TDB_OK;
    const tdb_syntax *owner = node->first;
    bool bare = owner->kind == TDB_SYNTAX_NAME ||
                (owner->kind == TDB_SYNTAX_ATTRIBUTE && tdb_is_module(in, owner->first));
    if (bare && !strcmp(owner->text, "add") && !strcmp(node->text, "at"))
        *name = "add.at";
    else
        *object = owner;
    return TDB_OK;
}

bool tdb_calls_writer(tdb_interpreter *in, const tdb_syntax *node)
{
    const char *name;
    const tdb_syntax *object;
    tdb_function_row row;
    return node->kind == TDB_SYNTAX_CALL && !callee(in, node->first, &name, &object) &&
           !tdb_function_find(&name, &row) && row.write;
}

tdb_status tdb_eval_invocation(tdb_interpreter *in, const tdb_syntax *node, tdb_invocation *call)
{
    const char *name;
    const tdb_syntax *object, *first = node->first->next;
    tdb_arg list, *args;
    TDB_TRY(callee(in, node->first, &name, &object));
    TDB_TRY(tdb_value_list(&in->arena, TDB_ARG_TUPLE, node->count - !object, &list, &args));
    if (object) {
        TDB_TRY(tdb_eval(in, object, args));
        args->keyword = NULL;
    }
    /* at() names a tensor that may since have been deleted. */
    bool by_name = !object && !strcmp(name, "at") && first && tdb_syntax_is_name(first);
    if (by_name)
        *args = tdb_arg_of_text(first->text);
    TDB_TRY(eval_items(in, by_name ? first->next : first, args + (object || by_name)));
    call->txn = in->txn;
    call->arena = &in->arena;
    return tdb_invocation_bind(call, name, list.count, args);
}

static tdb_status eval_call(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    /* Too large for the stack of a deep recursion. */
    tdb_invocation *call = tdb_arena_alloc(&in->arena, sizeof *call);
    TDB_TRY(call ? tdb_eval_invocation(in, node, call) : TDB_ENOMEM);
    if (call->row.write)
        return TDB_FAIL(
            TDB_ESYNTAX,
            "%s changes the store, so it has no value; run it as a statement, with exec",
            call->name);
    TDB_TRY(tdb_invocation_run(call, value));
    if (in->past && !strcmp(call->name, "at") && !tdb_failed(value->expr) &&
        value->expr->tensor->now.stored.view.version > in->past->version)
        return TDB_FAIL(TDB_ESTALE, "the snapshot was taken anew after this query was made");
    return TDB_OK;
}

static tdb_status dispatch(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    if (tdb_is_attrs(in, node))
        return tdb_eval_attrs(in, node, value);
    if (tdb_is_attrs_item(in, node))
        return tdb_eval_attrs_item(in, node, value);
    switch (node->kind) {
    case TDB_SYNTAX_NUMBER: return tdb_number_parse(in->txn, node->text, value);
    case TDB_SYNTAX_STRING: *value = tdb_arg_of_text(node->text); return TDB_OK;
    case TDB_SYNTAX_NAME:
    case TDB_SYNTAX_QUOTED_NAME: return tdb_eval_name(in, node, value);
    case TDB_SYNTAX_TUPLE: return eval_list(in, node, TDB_ARG_TUPLE, value);
    case TDB_SYNTAX_LIST: return eval_list(in, node, TDB_ARG_LIST, value);
    case TDB_SYNTAX_DICT: return eval_list(in, node, TDB_ARG_DICT, value);
    case TDB_SYNTAX_UNARY: return eval_unary(in, node, value);
    case TDB_SYNTAX_BINARY: return eval_binary(in, node, value);
    case TDB_SYNTAX_ATTRIBUTE: return tdb_eval_property(in, node, value);
    case TDB_SYNTAX_SUBSCRIPT: return tdb_eval_subscript(in, node, value);
    case TDB_SYNTAX_CALL: return eval_call(in, node, value);
    case TDB_SYNTAX_ELLIPSIS: return TDB_FAIL(TDB_ESYNTAX, "'...' can only be an index");
    default:
        return TDB_FAIL(TDB_ESYNTAX,
                        "this is a statement, not a value; run it with exec, or compare with ==");
    }
}

tdb_status tdb_eval(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_status status = dispatch(in, node, value);
    if (!status && value->kind == TDB_ARG_EXPR)
        status = tdb_expr_status(value->expr);
    return tdb_blame(in, node, status);
}
