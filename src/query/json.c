/* Values to and from JSON, which is how attributes are kept. */
#include "base/json.h"
#include "print/print.h"
#include "query/value.h"

static tdb_status write_list(const tdb_arg *list, tdb_style style, tdb_text *out)
{
    bool dict = list->kind == TDB_ARG_DICT;
    bool tuple = style == TDB_STYLE_TEXT && list->kind == TDB_ARG_TUPLE;
    tdb_text_format(out, "%c", dict ? '{' : tuple ? '(' : '[');
    for (size_t i = 0; i < list->count; i++) {
        const tdb_arg *item = &list->items[i];
        tdb_text_collect(out, i ? ", " : "");
        if (dict) {
            tdb_text_quote(out, item->keyword);
            tdb_text_collect(out, ": ");
        }
        TDB_TRY(tdb_value_write(item, item->kind == TDB_ARG_TEXT ? TDB_STYLE_JSON : style, out));
    }
    tdb_text_collect(out, dict ? "}" : !tuple ? "]" : list->count == 1 ? ",)" : ")");
    return TDB_OK;
}

tdb_status tdb_value_write(const tdb_arg *value, tdb_style style, tdb_text *out)
{
    switch (value->kind) {
    case TDB_ARG_EXPR: return tdb_print(value->expr, style, tdb_text_collect, out);
    case TDB_ARG_LIST:
    case TDB_ARG_TUPLE:
    case TDB_ARG_DICT: return write_list(value, style, out);
    case TDB_ARG_SLICE: return TDB_FAIL(TDB_ETYPE, "a slice can only select");
    case TDB_ARG_BOOL: tdb_element_write(out, TDB_BOOL, &(bool){value->integer != 0}, style); break;
    case TDB_ARG_INT: tdb_element_write(out, TDB_INT64, &value->integer, style); break;
    case TDB_ARG_FLOAT: tdb_element_write(out, TDB_FLOAT64, &value->real, style); break;
    case TDB_ARG_TEXT:
        if (style == TDB_STYLE_JSON)
            tdb_text_quote(out, value->text);
        else
            tdb_text_collect(out, value->text);
        break;
    default: tdb_text_collect(out, style == TDB_STYLE_JSON ? "null" : "None");
    }
    return TDB_OK;
}

static tdb_arg of_numeral(tdb_txn *txn, tdb_numeral n)
{
    int64_t integer;
    if (n.whole && tdb_numeral_store(&n, TDB_INT64, true, &integer))
        return tdb_arg_of_int(integer);
    return n.whole && !n.negative ? tdb_arg_of_expr(tdb_uint(txn, n.magnitude))
                                  : tdb_arg_of_float(n.real);
}

static tdb_status of_node(tdb_txn *txn, tdb_arena *arena, const tdb_json *json, json_t *node,
                          tdb_arg *value)
{
    tdb_arg *item;
    switch (json_typeof(node)) {
    case JSON_NULL: *value = (tdb_arg){TDB_ARG_NONE}; return TDB_OK;
    case JSON_TRUE:
    case JSON_FALSE: *value = tdb_arg_of_bool(json_is_true(node)); return TDB_OK;
    case JSON_STRING:
        if (strlen(json_string_value(node)) != json_string_length(node))
            return TDB_FAIL(TDB_EINVAL, "the attribute holds a string that the language cannot");
        *value = tdb_arg_of_text(
            tdb_arena_text(arena, json_string_value(node), json_string_length(node)));
        return value->text ? TDB_OK : TDB_ENOMEM;
    case JSON_ARRAY:
        TDB_TRY(tdb_value_list(arena, TDB_ARG_LIST, json_array_size(node), value, &item));
        for (size_t i = 0; i < value->count; i++)
            TDB_TRY(of_node(txn, arena, json, json_array_get(node, i), &item[i]));
        return TDB_OK;
    case JSON_OBJECT:
        TDB_TRY(tdb_value_list(arena, TDB_ARG_DICT, json_object_size(node), value, &item));
        for (void *at = json_object_iter(node); at; at = json_object_iter_next(node, at), item++) {
            const char *key = json_object_iter_key(at);
            TDB_TRY(of_node(txn, arena, json, json_object_iter_value(at), item));
            if (!(item->keyword = tdb_arena_text(arena, key, strlen(key))))
                return TDB_ENOMEM;
        }
        return TDB_OK;
    default: *value = of_numeral(txn, tdb_json_number(json, node)); return TDB_OK;
    }
}

tdb_status tdb_value_of_json(tdb_txn *txn, tdb_arena *arena, const char *text, tdb_arg *value)
{
    tdb_json json;
    tdb_status status = tdb_json_read(text, &json);
    if (!status)
        status = of_node(txn, arena, &json, json.root, value);
    tdb_json_free(&json);
    return status;
}
