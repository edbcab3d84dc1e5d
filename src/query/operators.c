/* Operators: NumPy's if either side is a tensor, and otherwise Python's. */
#include "query/value.h"

static tdb_status are_equal(tdb_txn *txn, tdb_arena *arena, const tdb_arg *a, const tdb_arg *b,
                            bool *equal);

static tdb_status items_are_equal(tdb_txn *txn, tdb_arena *arena, const tdb_arg *a,
                                  const tdb_arg *b, bool *equal)
{
    const bool dict = a->kind == TDB_ARG_DICT;
    *equal = a->count == b->count && dict == (b->kind == TDB_ARG_DICT);
    for (size_t i = 0; *equal && i < a->count; i++) {
        const tdb_arg *other = dict ? tdb_value_find(b, a->items[i].keyword) : &b->items[i];
        if ((*equal = other))
            TDB_TRY(are_equal(txn, arena, &a->items[i], other, equal));
    }
    return TDB_OK;
}

/* As in NumPy, the dtype float32 equals "f4", though the text "float32" does not. */
static bool is_dtype_named(const tdb_arg *value, const char *name)
{
    tdb_dtype named;
    return value->integer && !tdb_dtype_parse(name, &named) && named == value->integer;
}

static bool texts_are_equal(const tdb_arg *a, const tdb_arg *b)
{
    return !strcmp(a->text, b->text) || is_dtype_named(a, b->text) || is_dtype_named(b, a->text);
}

static tdb_status are_equal(tdb_txn *txn, tdb_arena *arena, const tdb_arg *a, const tdb_arg *b,
                            bool *equal)
{
    if (a->kind == TDB_ARG_EXPR || b->kind == TDB_ARG_EXPR ||
        (tdb_value_is_number(a) && tdb_value_is_number(b))) {
        tdb_arg result;
        TDB_TRY(tdb_value_operate(txn, arena, "==", a, b, &result));
        return tdb_value_truth(&result, equal);
    }
    if ((tdb_value_is_collection(a) && tdb_value_is_collection(b)) ||
        (a->kind == TDB_ARG_SLICE && b->kind == TDB_ARG_SLICE))
        return items_are_equal(txn, arena, a, b, equal);
    *equal = a->kind == b->kind && (a->kind != TDB_ARG_TEXT || texts_are_equal(a, b));
    return TDB_OK;
}

static tdb_status join_lists(tdb_arena *arena, const tdb_arg *a, const tdb_arg *b, tdb_arg *result)
{
    tdb_arg *items;
    TDB_TRY(tdb_value_list(arena, a->kind, a->count + b->count, result, &items));
    for (size_t i = 0; i < result->count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    return TDB_OK;
}

/* For shapes, dtypes and attributes. */
static tdb_status operate_on_plain(tdb_txn *txn, tdb_arena *arena, tdb_op op, const tdb_arg *a,
                                   const tdb_arg *b, tdb_arg *result)
{
    if (op == TDB_OP_equal || op == TDB_OP_not_equal) {
        bool equal;
        TDB_TRY(are_equal(txn, arena, a, b, &equal));
        *result = tdb_arg_of_bool(equal == (op == TDB_OP_equal));
        return TDB_OK;
    }
    if (op == TDB_OP_add && tdb_value_is_sequence(a) && tdb_value_is_sequence(b))
        return join_lists(arena, a, b, result);
    bool has_list = tdb_value_is_sequence(a) || tdb_value_is_sequence(b);
    return TDB_FAIL(TDB_ETYPE, "%s is not defined for %s and %s%s", tdb_op_name(op),
                    tdb_value_kind(a), tdb_value_kind(b),
                    has_list ? "; make a list a tensor with array()" : "");
}

static tdb_expr *operand(tdb_txn *txn, const tdb_arg *value, const tdb_arg *other)
{
    const bool is_missing = value->kind == TDB_ARG_NONE && other && tdb_value_holds_text(other);
    return tdb_value_expr(txn, value, is_missing ? TDB_STR : TDB_AUTO);
}

tdb_status tdb_value_operate(tdb_txn *txn, tdb_arena *arena, const char *symbol,
                             const tdb_arg *left, const tdb_arg *right, tdb_arg *result)
{
    tdb_op op;
    const bool elementwise = tdb_op_find(symbol, right ? 2 : 1, &op); /* all but @ are */
    if (elementwise && tdb_value_is_number(left) && (!right || tdb_value_is_number(right)))
        return tdb_number_apply(txn, op, left, right, result);
    if (elementwise && right && left->kind != TDB_ARG_EXPR && right->kind != TDB_ARG_EXPR)
        return operate_on_plain(txn, arena, op, left, right, result);
    tdb_expr *x = operand(txn, left, right), *y = right ? operand(txn, right, left) : NULL;
    *result = tdb_arg_of_expr(elementwise ? tdb_apply(op, x, y) : tdb_matmul(x, y));
    return tdb_expr_status(result->expr);
}
