/* x.attrs, and the store's own attrs. */
#include "query/interpreter.h"

typedef struct owner {
    tdb_view view; /* the transaction's, or a snapshot's */
    const char *name;
} owner;

bool tdb_is_attrs(tdb_interpreter *in, const tdb_syntax *node)
{
    if (node->kind == TDB_SYNTAX_NAME)
        return !strcmp(node->text, "attrs") && !tdb_name_is_taken(in, node->text);
    return node->kind == TDB_SYNTAX_ATTRIBUTE && !strcmp(node->text, "attrs");
}

bool tdb_is_attrs_item(tdb_interpreter *in, const tdb_syntax *node)
{
    return node->kind == TDB_SYNTAX_SUBSCRIPT && tdb_is_attrs(in, node->first);
}

static tdb_status find_owner(tdb_interpreter *in, const tdb_syntax *attrs, owner *found)
{
    *found = (owner){tdb_interpreter_view(in), ""};
    if (in->past && in->past->view.version != in->past->version)
        return TDB_FAIL(TDB_ESTALE, "the version that these attributes belong to is gone");
    if (attrs->kind == TDB_SYNTAX_NAME)
        return TDB_OK;
    tdb_expr *x;
    TDB_TRY(tdb_eval_expr(in, attrs->first, &x));
    if (x->kind != TDB_NODE_STORED)
        return tdb_blame(in, attrs, tdb_fail(TDB_ETYPE, "only a stored tensor has attributes"));
    *found = (owner){x->tensor->now.stored.view, x->tensor->now.stored.name};
    return TDB_OK;
}

static tdb_status read_item(tdb_interpreter *in, const owner *of, const char *key, tdb_arg *value)
{
    tdb_text json = {0};
    tdb_status status =
        tdb_attribute_get_in(in->txn, of->view, of->name, key, tdb_text_collect, &json);
    if (!status)
        status = tdb_text_string(&json)
                     ? tdb_value_of_json(in->txn, &in->arena, tdb_text_string(&json), value)
                     : TDB_ENOMEM;
    tdb_text_free(&json);
    return status;
}

tdb_status tdb_eval_attrs_item(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    owner of;
    const char *key;
    TDB_TRY(find_owner(in, node->first, &of));
    TDB_TRY(tdb_eval_key(in, node, &key));
    return read_item(in, &of, key, value);
}

typedef struct key_list {
    tdb_arena *arena;
    TDB_LIST(const char *) keys;
} key_list;

static bool collect_key(void *context, const char *key)
{
    key_list *list = context;
    key = tdb_arena_text(list->arena, key, strlen(key));
    return key && TDB_LIST_PUSH(&list->keys, key);
}

static tdb_status read_all(tdb_interpreter *in, const owner *of, key_list *list, tdb_arg *dict)
{
    tdb_status status = tdb_attribute_list_in(in->txn, of->view, of->name, collect_key, list);
    if (status)
        return status == TDB_ECANCELED ? TDB_FAIL(TDB_ENOMEM, "out of memory") : status;
    tdb_arg *items;
    TDB_TRY(tdb_value_list(&in->arena, TDB_ARG_DICT, list->keys.count, dict, &items));
    for (size_t i = 0; i < list->keys.count; i++) {
        TDB_TRY(read_item(in, of, list->keys.items[i], &items[i]));
        items[i].keyword = list->keys.items[i];
    }
    return TDB_OK;
}

tdb_status tdb_eval_attrs(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    owner of;
    TDB_TRY(find_owner(in, node, &of));
    key_list list = {&in->arena};
    tdb_status status = read_all(in, &of, &list, value);
    tdb_free(list.keys.items);
    return status;
}

tdb_status tdb_set_attrs_item(tdb_interpreter *in, const tdb_syntax *node, const tdb_arg *value)
{
    owner of;
    const char *key;
    TDB_TRY(find_owner(in, node->first, &of));
    TDB_TRY(tdb_eval_key(in, node, &key));
    if (of.view.version != in->txn->view.version)
        return TDB_FAIL(TDB_EREADONLY, "the attributes in a snapshot cannot be changed");
    if (!value)
        return tdb_attr_set(in->txn, of.name, key, NULL);
    tdb_text json = {0};
    tdb_status status = tdb_value_write(value, TDB_STYLE_JSON, &json);
    if (!status)
        status = tdb_text_string(&json)
                     ? tdb_attr_set(in->txn, of.name, key, tdb_text_string(&json))
                     : TDB_ENOMEM;
    tdb_text_free(&json);
    return status;
}
