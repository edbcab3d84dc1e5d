/* Conversions between the language's values. */
#include "query/value.h"

const char *tdb_value_kind(const tdb_arg *value)
{
    static const char *const kinds[] = {
        [TDB_ARG_NONE] = "None",     [TDB_ARG_BOOL] = "a bool",   [TDB_ARG_INT] = "an integer",
        [TDB_ARG_FLOAT] = "a float", [TDB_ARG_TEXT] = "a string", [TDB_ARG_EXPR] = "a tensor",
        [TDB_ARG_LIST] = "a list",   [TDB_ARG_SLICE] = "a slice", [TDB_ARG_TUPLE] = "a tuple",
        [TDB_ARG_DICT] = "a dict"};
    return (size_t)value->kind < TDB_COUNT_OF(kinds) ? kinds[value->kind]
                                                     : "an unknown kind of value";
}

tdb_status tdb_value_check(const tdb_arg *value)
{
    if (value->kind == TDB_ARG_EXPR && !value->expr)
        return tdb_expr_status(NULL);
    if (value->kind == TDB_ARG_TEXT && !value->text)
        return TDB_FAIL(TDB_EINVAL, "the text of an argument is NULL");
    if (value->kind == TDB_ARG_SLICE && value->count != 3)
        return TDB_FAIL(TDB_EINVAL, "a slice has a start, a stop and a step, not %zu items",
                        value->count);
    if (value->kind != TDB_ARG_SLICE && !tdb_value_is_collection(value))
        return TDB_OK;
    for (size_t i = 0; i < value->count; i++) {
        if (value->kind == TDB_ARG_DICT && !value->items[i].keyword)
            return TDB_FAIL(TDB_EINVAL, "each item of a dict needs a keyword");
        TDB_TRY(tdb_value_check(&value->items[i]));
    }
    return TDB_OK;
}

tdb_status tdb_value_list(tdb_arena *arena, tdb_arg_kind kind, size_t count, tdb_arg *list,
                          tdb_arg **items)
{
    *items = tdb_arena_zero(arena, count * sizeof **items);
    *list = (tdb_arg){kind, .items = *items, .count = count};
    return *items ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_value_of_shape(tdb_arena *arena, int rank, const int64_t *shape, tdb_arg *list)
{
    tdb_arg *items;
    TDB_TRY(tdb_value_list(arena, TDB_ARG_TUPLE, (size_t)rank, list, &items));
    for (int axis = 0; axis < rank; axis++)
        items[axis] = tdb_arg_of_int(shape[axis]);
    return TDB_OK;
}

const tdb_arg *tdb_value_find(const tdb_arg *dict, const char *key)
{
    for (size_t i = dict->count; i--;)
        if (!strcmp(dict->items[i].keyword, key))
            return &dict->items[i];
    return NULL;
}

tdb_status tdb_value_fix(tdb_arena *arena, tdb_arg *value)
{
    if (value->kind == TDB_ARG_EXPR && !tdb_failed(value->expr))
        return tdb_expr_status(value->expr = tdb_fix(value->expr));
    if (!value->count)
        return TDB_OK;
    /* Copied, since other values may share the items. */
    tdb_arg *items = tdb_arena_copy(arena, value->items, value->count * sizeof *items);
    if (!items)
        return TDB_ENOMEM;
    value->items = items;
    for (size_t i = 0; i < value->count; i++)
        TDB_TRY(tdb_value_fix(arena, &items[i]));
    return TDB_OK;
}

tdb_status tdb_value_unpack(tdb_arena *arena, const tdb_arg *value, size_t count,
                            const tdb_arg **items)
{
    const bool has_rows = value->kind == TDB_ARG_EXPR && value->expr->rank;
    if (!has_rows && !tdb_value_is_sequence(value))
        return TDB_FAIL(TDB_ETYPE, "%s cannot be unpacked into %zu names",
                        value->kind == TDB_ARG_EXPR ? "a single value" : tdb_value_kind(value),
                        count);
    const size_t length = has_rows ? (size_t)value->expr->shape[0] : value->count;
    if (length != count)
        return TDB_FAIL(TDB_ESHAPE, "%zu values cannot be unpacked into %zu names", length, count);
    *items = value->items;
    if (!has_rows)
        return TDB_OK;
    tdb_arg list, *rows;
    TDB_TRY(tdb_value_list(arena, TDB_ARG_TUPLE, count, &list, &rows));
    tdb_expr *whole = tdb_fix(value->expr);
    for (size_t i = 0; i < count; i++) {
        rows[i] = tdb_arg_of_expr(tdb_select(whole, 1, &(tdb_index){TDB_INDEX_AT, (int64_t)i}));
        TDB_TRY(tdb_expr_status(rows[i].expr));
    }
    *items = rows;
    return TDB_OK;
}

static tdb_status single(tdb_expr *x, tdb_dtype dtype, void *out)
{
    TDB_TRY(tdb_expr_status(x));
    if (tdb_expr_cells(x) != 1)
        return TDB_FAIL(TDB_ESHAPE, "expected a single value, not shape %s%s",
                        tdb_shape_format(x->rank, x->shape).text,
                        dtype == TDB_BOOL ? "; use all() or any(), and & | ~ between masks" : "");
    return tdb_read(dtype == TDB_INT64 ? tdb_convert(x, dtype) : tdb_cast(x, dtype), out,
                    tdb_dtype_size(dtype));
}

tdb_status tdb_value_int(const tdb_arg *value, int64_t *integer)
{
    *integer = value->integer;
    if (value->kind == TDB_ARG_EXPR &&
        (tdb_failed(value->expr) || !tdb_is_inexact(value->expr->dtype)))
        return single(value->expr, TDB_INT64, integer);
    if (value->kind == TDB_ARG_INT || value->kind == TDB_ARG_BOOL)
        return TDB_OK;
    return TDB_FAIL(TDB_ETYPE, "expected an integer, not %s",
                    value->kind == TDB_ARG_EXPR ? tdb_dtype_name(value->expr->dtype)
                                                : tdb_value_kind(value));
}

tdb_status tdb_value_real(const tdb_arg *value, double *real)
{
    if (value->kind == TDB_ARG_EXPR)
        return single(value->expr, TDB_FLOAT64, real);
    *real = value->kind == TDB_ARG_FLOAT ? value->real : (double)value->integer;
    return tdb_value_is_number(value)
               ? TDB_OK
               : TDB_FAIL(TDB_ETYPE, "expected a number, not %s", tdb_value_kind(value));
}

tdb_status tdb_value_truth(const tdb_arg *value, bool *truth)
{
    switch (value->kind) {
    case TDB_ARG_EXPR: return single(value->expr, TDB_BOOL, truth);
    case TDB_ARG_FLOAT: *truth = value->real != 0; break;
    case TDB_ARG_TEXT: *truth = *value->text; break;
    case TDB_ARG_LIST:
    case TDB_ARG_TUPLE:
    case TDB_ARG_DICT: *truth = value->count; break;
    default: *truth = value->kind != TDB_ARG_NONE && value->integer;
    }
    return TDB_OK;
}
