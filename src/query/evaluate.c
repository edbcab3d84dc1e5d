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

static tdb_status eval_list(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg *items;
    TDB_TRY(tdb_value_list(&in->arena, node->count, value, &items));
    value->text = node->kind == TDB_SYNTAX_DICT ? tdb_dict_marker
                  : *node->text == '['          ? node->text
                                                : NULL;
    return eval_items(in, node->first, items);
}

/* Python's own comparison, for shapes, dtypes and attributes. */
static tdb_status are_equal(tdb_interpreter *in, const tdb_arg *a, const tdb_arg *b, bool *equal)
{
    tdb_arg result;
    tdb_dtype first, second;
    if (a->kind == TDB_ARG_EXPR || b->kind == TDB_ARG_EXPR ||
        (tdb_value_is_number(a) && tdb_value_is_number(b))) {
        TDB_TRY(tdb_eval_operator(in, "==", a, b, &result));
        return tdb_value_truth(&result, equal);
    }
    *equal = a->kind == b->kind && (a->kind != TDB_ARG_LIST || a->count == b->count);
    if (*equal && a->kind == TDB_ARG_TEXT && strcmp(a->text, b->text) != 0)
        *equal = !tdb_dtype_parse(a->text, &first) && !tdb_dtype_parse(b->text, &second) &&
                 first == second;
    for (size_t i = 0; *equal && a->kind == TDB_ARG_LIST && i < a->count; i++) {
        const char *key = a->items[i].keyword, *other_key = b->items[i].keyword;
        if ((*equal = key && other_key ? !strcmp(key, other_key) : key == other_key))
            TDB_TRY(are_equal(in, &a->items[i], &b->items[i], equal));
    }
    return TDB_OK;
}

static tdb_status operate_on_plain(tdb_interpreter *in, tdb_op op, const tdb_arg *a,
                                   const tdb_arg *b, tdb_arg *result)
{
    bool equal;
    tdb_arg *items;
    if (op == TDB_OP_equal || op == TDB_OP_not_equal) {
        TDB_TRY(are_equal(in, a, b, &equal));
        *result = tdb_arg_of_bool(equal == (op == TDB_OP_equal));
        return TDB_OK;
    }
    if (op != TDB_OP_add || a->kind != TDB_ARG_LIST || b->kind != TDB_ARG_LIST)
        return TDB_FAIL(TDB_ETYPE, "%s is not defined for %s and %s%s", tdb_op_name(op),
                        tdb_value_kind(a), tdb_value_kind(b),
                        a->kind == TDB_ARG_LIST || b->kind == TDB_ARG_LIST
                            ? "; make a list a tensor with array()"
                            : "");
    TDB_TRY(tdb_value_list(&in->arena, a->count + b->count, result, &items));
    for (size_t i = 0; i < result->count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    result->text = a->text;
    return TDB_OK;
}

static tdb_status invoke(tdb_interpreter *in, const char *name, size_t count, const tdb_arg *args,
                         tdb_arg *result)
{
    tdb_invocation call = {in->txn, &in->arena};
    tdb_function_row row;
    TDB_TRY(tdb_invocation_bind(&call, name, count, args, &row));
    return tdb_invocation_run(&call, &row, result);
}

tdb_status tdb_eval_operator(tdb_interpreter *in, const char *symbol, const tdb_arg *left,
                             const tdb_arg *right, tdb_arg *result)
{
    tdb_op op;
    if (right && !tdb_op_find(symbol, 2, &op))
        return invoke(in, "matmul", 2, (tdb_arg[]){*left, *right}, result);
    if (!right)
        tdb_op_find(symbol, 1, &op);
    if (tdb_value_is_number(left) && (!right || tdb_value_is_number(right)))
        return tdb_number_apply(in->txn, op, left, right, result);
    if (right && left->kind != TDB_ARG_EXPR && right->kind != TDB_ARG_EXPR)
        return operate_on_plain(in, op, left, right, result);
    tdb_expr *x = tdb_value_expr(in->txn, left, TDB_AUTO);
    *result =
        tdb_arg_of_expr(tdb_apply(op, x, right ? tdb_value_expr(in->txn, right, TDB_AUTO) : NULL));
    return tdb_expr_status(result->expr);
}

static tdb_status eval_operation(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg left, right;
    bool truth;
    TDB_TRY(tdb_eval(in, node->first, &left));
    if (strchr("aon", *node->text)) { /* and, or, not */
        TDB_TRY(tdb_value_truth(&left, &truth));
        *value = *node->text == 'n' ? tdb_arg_of_bool(!truth) : left;
        return *node->text != 'n' && truth == (*node->text == 'a') ? tdb_eval(in, node->last, value)
                                                                   : TDB_OK;
    }
    if (node->kind == TDB_SYNTAX_BINARY)
        TDB_TRY(tdb_eval(in, node->last, &right));
    return tdb_eval_operator(in, node->text, &left, node->kind == TDB_SYNTAX_BINARY ? &right : NULL,
                             value);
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

tdb_status tdb_eval_invocation(tdb_interpreter *in, const tdb_syntax *node, tdb_invocation *call,
                               tdb_function_row *row)
{
    const char *name;
    const tdb_syntax *object, *first = node->first->next;
    tdb_arg list, *args;
    TDB_TRY(callee(in, node->first, &name, &object));
    TDB_TRY(tdb_value_list(&in->arena, node->count - !object, &list, &args));
    if (object) {
        TDB_TRY(tdb_eval(in, object, args));
        args->keyword = NULL;
    }
    /* at() names a tensor that may since have been deleted. */
    bool by_name = !object && !strcmp(name, "at") && first &&
                   (first->kind == TDB_SYNTAX_NAME || first->kind == TDB_SYNTAX_QUOTED_NAME);
    if (by_name)
        *args = tdb_arg_of_text(first->text);
    TDB_TRY(eval_items(in, by_name ? first->next : first, args + (object || by_name)));
    call->txn = in->txn;
    call->arena = &in->arena;
    return tdb_invocation_bind(call, name, list.count, args, row);
}

static tdb_status eval_call(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_invocation *call =
        tdb_arena_alloc(&in->arena, sizeof *call); /* too large for deep recursion */
    tdb_function_row row;
    TDB_TRY(call ? tdb_eval_invocation(in, node, call, &row) : TDB_ENOMEM);
    if (row.write)
        return TDB_FAIL(
            TDB_ESYNTAX,
            "%s changes the store, so it has no value; run it as a statement, with exec",
            call->name);
    return tdb_invocation_run(call, &row, value);
}

static tdb_status dispatch(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    switch (node->kind) {
    case TDB_SYNTAX_NUMBER: return tdb_number_parse(in->txn, node->text, value);
    case TDB_SYNTAX_STRING: *value = tdb_arg_of_text(node->text); return TDB_OK;
    case TDB_SYNTAX_NAME:
    case TDB_SYNTAX_QUOTED_NAME: return tdb_eval_name(in, node, value);
    case TDB_SYNTAX_LIST:
    case TDB_SYNTAX_DICT: return eval_list(in, node, value);
    case TDB_SYNTAX_UNARY:
    case TDB_SYNTAX_BINARY: return eval_operation(in, node, value);
    case TDB_SYNTAX_ATTRIBUTE: return tdb_eval_attribute(in, node, value);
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
