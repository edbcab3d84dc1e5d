/* Numbers, strings and nested lists as tensors. */
#include <math.h>

#include "expr/text.h"
#include "query/value.h"

static tdb_expr *scalar_expr(tdb_txn *txn, const tdb_arg *value)
{
    switch (value->kind) {
    case TDB_ARG_BOOL: return tdb_constant(txn, TDB_BOOL, &(bool){value->integer != 0});
    case TDB_ARG_INT: return tdb_int(txn, value->integer);
    case TDB_ARG_FLOAT: return tdb_float(txn, value->real);
    case TDB_ARG_EXPR: return value->expr;
    case TDB_ARG_TEXT: return tdb_text_constant(txn, value->text);
    default:
        return TDB_REFUSE(txn, TDB_ETYPE, "expected a tensor or a number, not %s",
                          tdb_value_kind(value));
    }
}

static bool stands_for_missing(const tdb_arg *value)
{
    return value->kind == TDB_ARG_NONE || (value->kind == TDB_ARG_FLOAT && isnan(value->real));
}

static bool holds_text(const tdb_arg *value, int depth)
{
    bool found = value->kind == TDB_ARG_TEXT ||
                 (value->kind == TDB_ARG_EXPR && tdb_expr_dtype(value->expr) == TDB_STR);
    for (size_t i = 0;
         tdb_value_is_sequence(value) && depth < TDB_MAX_RANK && !found && i < value->count; i++)
        found = holds_text(&value->items[i], depth + 1);
    return found;
}

bool tdb_value_holds_text(const tdb_arg *value)
{
    return holds_text(value, 0);
}

/* Nested lists of plain numbers or strings. */
typedef struct literal {
    tdb_txn *txn;
    int rank;
    int64_t shape[TDB_MAX_RANK];
    tdb_dtype dtype;
    bool has_tensor;
    char *next;
} literal;

static tdb_status survey(literal *l, const tdb_arg *value, int depth)
{
    if (value->kind == TDB_ARG_EXPR &&
        (tdb_failed(value->expr) || value->expr->kind != TDB_NODE_CONSTANT || value->expr->words))
        l->has_tensor = true;
    if (l->has_tensor)
        return TDB_OK;
    if (tdb_value_is_sequence(value) != (depth < l->rank) ||
        (depth < l->rank && (int64_t)value->count != l->shape[depth]))
        return TDB_FAIL(TDB_ESHAPE, "the rows of this list differ in length");
    for (size_t i = 0; depth < l->rank && i < value->count; i++)
        TDB_TRY(survey(l, &value->items[i], depth + 1));
    if (depth < l->rank)
        return TDB_OK;
    tdb_dtype own = value->kind == TDB_ARG_EXPR   ? value->expr->dtype
                    : value->kind == TDB_ARG_BOOL ? TDB_BOOL
                    : value->kind == TDB_ARG_INT  ? TDB_INT64
                                                  : TDB_FLOAT64;
    l->dtype = l->dtype ? tdb_promote(l->dtype, own) : own;
    return TDB_OK;
}

static tdb_status pour(literal *l, const tdb_arg *value, bool checked)
{
    if (tdb_value_is_sequence(value)) {
        for (size_t i = 0; i < value->count; i++)
            TDB_TRY(pour(l, &value->items[i], checked));
        return TDB_OK;
    }
    size_t mark = tdb_mark(l->txn), size = tdb_dtype_size(l->dtype);
    tdb_expr *element = (checked ? tdb_convert : tdb_cast)(scalar_expr(l->txn, value), l->dtype);
    tdb_status status = tdb_expr_status(element);
    if (!status)
        l->next = (char *)tdb_put((uint8_t *)l->next, &element->value, size);
    tdb_rewind(l->txn, mark);
    return status;
}

static tdb_status pour_texts(tdb_text_loader *loader, const tdb_arg *value)
{
    if (value->kind == TDB_ARG_TEXT || stands_for_missing(value))
        return tdb_text_loader_add(
            loader, 1, &(const char *){value->kind == TDB_ARG_TEXT ? value->text : NULL}, NULL);
    if (!tdb_value_is_sequence(value))
        return TDB_FAIL(TDB_ETYPE, "a list of text holds strings and None, not %s",
                        tdb_value_kind(value));
    for (size_t i = 0; i < value->count; i++)
        TDB_TRY(pour_texts(loader, &value->items[i]));
    return TDB_OK;
}

static tdb_expr *text_list(const literal *l, const tdb_arg *list)
{
    tdb_text_loader *loader;
    TDB_BUILD(l->txn, tdb_text_loader_begin(l->txn, &loader));
    const tdb_status status = pour_texts(loader, list);
    tdb_expr *failure = status ? tdb_expr_error(l->txn, status) : NULL;
    tdb_expr *x = tdb_text_loader_end(loader, l->rank, l->shape);
    return status ? failure : x;
}

static tdb_expr *list_expr(tdb_txn *txn, const tdb_arg *list, tdb_dtype dtype, int depth);

static tdb_expr *stack_items(tdb_txn *txn, const tdb_arg *list, tdb_dtype dtype, int depth)
{
    tdb_expr **parts =
        list->count <= INT32_MAX ? tdb_alloc(list->count * sizeof(tdb_expr *)) : NULL;
    if (!parts)
        return tdb_expr_error(txn, TDB_ENOMEM);
    for (size_t i = 0; i < list->count; i++)
        parts[i] = tdb_computed(list_expr(txn, &list->items[i], dtype, depth + 1));
    tdb_expr *stacked = tdb_stack((int)list->count, parts, 0);
    tdb_free(parts);
    return stacked;
}

static tdb_expr *list_expr(tdb_txn *txn, const tdb_arg *list, tdb_dtype dtype, int depth)
{
    if (dtype == TDB_STR && stands_for_missing(list))
        return tdb_text_constant(txn, NULL);
    if (!tdb_value_is_sequence(list))
        return dtype ? tdb_convert(scalar_expr(txn, list), dtype) : scalar_expr(txn, list);
    literal l = {txn};
    for (const tdb_arg *first = list; first && tdb_value_is_sequence(first);
         first = first->count ? first->items : NULL) {
        if (depth + l.rank >= TDB_MAX_RANK)
            return TDB_REFUSE(txn, TDB_ELIMIT, "a tensor has at most %d axes", TDB_MAX_RANK);
        l.shape[l.rank++] = (int64_t)first->count;
    }
    TDB_BUILD(txn, survey(&l, list, 0));
    if (l.has_tensor)
        return stack_items(txn, list, dtype, depth);
    if (dtype == TDB_STR)
        return text_list(&l, list);
    l.dtype = dtype ? dtype : l.dtype ? l.dtype : TDB_FLOAT64;
    tdb_spill values;
    TDB_BUILD(txn, tdb_spill_create(&txn->job,
                                    tdb_cells(l.rank, l.shape) * (int64_t)tdb_dtype_size(l.dtype),
                                    &values));
    l.next = values.data;
    tdb_status status = pour(&l, list, dtype != TDB_AUTO);
    if (!status)
        return tdb_spilled_node(txn, l.dtype, l.rank, l.shape, &values);
    tdb_spill_free(&values);
    return tdb_expr_error(txn, status);
}

tdb_expr *tdb_value_expr(tdb_txn *txn, const tdb_arg *value, tdb_dtype dtype)
{
    return list_expr(txn, value, !dtype && tdb_value_holds_text(value) ? TDB_STR : dtype, 0);
}
