/* What stands in square brackets. */
#include "query/interpreter.h"

enum { MOST_INDICES = 3 * TDB_MAX_RANK };

static tdb_status bound_of(const tdb_arg *value, int64_t *bound)
{
    *bound = TDB_OMITTED;
    if (value->kind == TDB_ARG_NONE)
        return TDB_OK;
    TDB_TRY(tdb_value_int(value, bound));
    *bound = tdb_max(*bound, -INT64_MAX);
    return TDB_OK;
}

static tdb_status slice_bound(tdb_interpreter *in, const tdb_syntax *node, int64_t *bound)
{
    tdb_arg value = {TDB_ARG_NONE};
    if (node->kind != TDB_SYNTAX_OMITTED)
        TDB_TRY(tdb_eval(in, node, &value));
    return tdb_blame(in, node, bound_of(&value, bound));
}

static tdb_status position_of(const tdb_arg *value, int64_t *position)
{
    tdb_status status = tdb_value_int(value, position);
    if (status != TDB_ETYPE)
        return status;
    return tdb_error_suffix(status, "; an index is a position, so to select by value use sel, "
                                    "as in x.sel(time=1.5), or a mask");
}

/* Lists, bools and tensors with axes are arrays. */
tdb_status tdb_value_index(tdb_txn *txn, const tdb_arg *value, tdb_index *index)
{
    if (value->kind == TDB_ARG_SLICE) {
        index->kind = TDB_INDEX_SLICE;
        TDB_TRY(bound_of(&value->items[0], &index->start));
        TDB_TRY(bound_of(&value->items[1], &index->stop));
        return bound_of(&value->items[2], &index->step);
    }
    bool is_array = value->kind == TDB_ARG_EXPR
                        ? value->expr->rank || value->expr->dtype == TDB_BOOL
                        : tdb_value_is_collection(value) || value->kind == TDB_ARG_BOOL;
    if (is_array) {
        index->kind = TDB_INDEX_ARRAY;
        return tdb_expr_status(index->array = tdb_value_expr(txn, value, TDB_AUTO));
    }
    index->kind = value->kind == TDB_ARG_NONE ? TDB_INDEX_NEW : TDB_INDEX_AT;
    return value->kind == TDB_ARG_NONE ? TDB_OK : position_of(value, &index->start);
}

static tdb_status make_indices(tdb_arena *arena, size_t wanted, tdb_index **indices, int *count)
{
    if (wanted > MOST_INDICES)
        return TDB_FAIL(TDB_ELIMIT, "these are too many indices for any tensor");
    *count = (int)wanted;
    return (*indices = tdb_arena_zero(arena, wanted * sizeof **indices)) ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_value_indices(tdb_txn *txn, tdb_arena *arena, const tdb_arg *value,
                             tdb_index **indices, int *count)
{
    bool tuple = value->kind == TDB_ARG_TUPLE;
    TDB_TRY(make_indices(arena, tuple ? value->count : 1, indices, count));
    for (int i = 0; i < *count; i++)
        TDB_TRY(tdb_value_index(txn, tuple ? &value->items[i] : value, &(*indices)[i]));
    return TDB_OK;
}

static tdb_status eval_index(tdb_interpreter *in, const tdb_syntax *node, tdb_index *index)
{
    tdb_arg value;
    if (node->kind == TDB_SYNTAX_ELLIPSIS) {
        index->kind = TDB_INDEX_REST;
        return TDB_OK;
    }
    if (node->kind == TDB_SYNTAX_SLICE) {
        index->kind = TDB_INDEX_SLICE;
        TDB_TRY(slice_bound(in, node->first, &index->start));
        TDB_TRY(slice_bound(in, node->first->next, &index->stop));
        return slice_bound(in, node->last, &index->step);
    }
    TDB_TRY(tdb_eval(in, node, &value));
    return tdb_blame(in, node, tdb_value_index(in->txn, &value, index));
}

tdb_status tdb_eval_indices(tdb_interpreter *in, const tdb_syntax *node, tdb_index **indices,
                            int *count)
{
    bool tuple = node->kind == TDB_SYNTAX_TUPLE;
    if (!tuple && node->kind != TDB_SYNTAX_SLICE && node->kind != TDB_SYNTAX_ELLIPSIS) {
        tdb_arg value; /* which may be a tuple too */
        TDB_TRY(tdb_eval(in, node, &value));
        return tdb_blame(in, node, tdb_value_indices(in->txn, &in->arena, &value, indices, count));
    }
    TDB_TRY(make_indices(&in->arena, tuple ? node->count : 1, indices, count));
    const tdb_syntax *item = tuple ? node->first : node;
    for (int i = 0; i < *count; i++, item = item->next)
        TDB_TRY(eval_index(in, item, &(*indices)[i]));
    return TDB_OK;
}

tdb_status tdb_eval_key(tdb_interpreter *in, const tdb_syntax *subscript, const char **key)
{
    tdb_arg value = {TDB_ARG_NONE};
    const tdb_syntax *given = subscript->last;
    bool bare = given->kind == TDB_SYNTAX_NAME && !tdb_binding_find(in, given->text);
    if (given->kind != TDB_SYNTAX_TUPLE && given->kind != TDB_SYNTAX_SLICE && !bare)
        TDB_TRY(tdb_eval(in, subscript->last, &value));
    *key = value.text;
    return value.kind == TDB_ARG_TEXT ? TDB_OK : TDB_FAIL(TDB_ETYPE, "expected one key, in quotes");
}

static tdb_status select_from_dict(tdb_interpreter *in, const tdb_syntax *node, const tdb_arg *dict,
                                   tdb_arg *value)
{
    const char *key;
    TDB_TRY(tdb_eval_key(in, node, &key));
    const tdb_arg *item = tdb_value_find(dict, key);
    if (!item)
        return TDB_FAIL(TDB_ENOTFOUND, "there is no key '%s'", key);
    *value = *item;
    return TDB_OK;
}

/* x.coords[key] finds more than x.coords lists. */
static tdb_status select_coordinate(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_expr *x;
    const char *key;
    TDB_TRY(tdb_eval_expr(in, node->first->first, &x));
    TDB_TRY(tdb_eval_key(in, node, &key));
    *value = tdb_arg_of_expr(tdb_coord(x, key));
    return TDB_OK;
}

/* The rules are those of a tensor's first axis, so a view of the positions says what to take. */
static tdb_status select_from_list(tdb_interpreter *in, const tdb_arg *list, int count,
                                   const tdb_index *index, tdb_arg *value)
{
    if (count != 1 || (index->kind != TDB_INDEX_AT && index->kind != TDB_INDEX_SLICE))
        return TDB_FAIL(TDB_ETYPE,
                        "a list takes one integer or slice; make it a tensor with array()");
    const tdb_expr *taken =
        tdb_select_basic(tdb_positions(in->txn, 1, 0, (int64_t)list->count), 1, index);
    TDB_TRY(tdb_expr_status(taken));
    tdb_axis_map map = taken->kind == TDB_NODE_VIEW ? taken->map[0] : (tdb_axis_map){0, 0, 1};
    tdb_arg *items = value;
    if (taken->rank)
        TDB_TRY(tdb_value_list(&in->arena, list->kind, (size_t)taken->shape[0], value, &items));
    for (int64_t i = 0; i < tdb_expr_cells(taken); i++)
        items[i] = list->items[map.start + i * map.step];
    return TDB_OK;
}

tdb_status tdb_eval_subscript(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_arg object;
    tdb_index *indices;
    int count;
    if (node->first->kind == TDB_SYNTAX_ATTRIBUTE && !strcmp(node->first->text, "coords"))
        return select_coordinate(in, node, value);
    TDB_TRY(tdb_eval(in, node->first, &object));
    if (object.kind == TDB_ARG_DICT)
        return select_from_dict(in, node, &object, value);
    TDB_TRY(tdb_eval_indices(in, node->last, &indices, &count));
    if (tdb_value_is_sequence(&object))
        return select_from_list(in, &object, count, indices, value);
    *value =
        tdb_arg_of_expr(tdb_select(tdb_value_expr(in->txn, &object, TDB_AUTO), count, indices));
    return TDB_OK;
}
