/* The names that `let` gives. Each holds a reference to the expressions in its value. */
#include "query/interpreter.h"

static void retain(const tdb_arg *value)
{
    if (value->kind == TDB_ARG_EXPR)
        tdb_retain(value->expr);
    for (size_t i = 0; i < value->count; i++)
        retain(&value->items[i]);
}

static void release(const tdb_arg *value)
{
    if (value->kind == TDB_ARG_EXPR)
        tdb_release(value->expr);
    for (size_t i = 0; i < value->count; i++)
        release(&value->items[i]);
}

static bool has_name(const void *binding, const void *name)
{
    return !strcmp(((const tdb_binding *)binding)->name, name);
}

static uint64_t hash_of(const char *name)
{
    return tdb_hash(name, strlen(name), 0);
}

tdb_binding *tdb_binding_find(const tdb_interpreter *in, const char *name)
{
    return tdb_table_find(&in->bindings, hash_of(name), has_name, name);
}

tdb_status tdb_binding_set(tdb_interpreter *in, const char *name, tdb_arg value)
{
    TDB_TRY(tdb_value_fix(&in->arena, &value));
    tdb_binding *binding = tdb_binding_find(in, name);
    if (!binding &&
        (!(binding = tdb_arena_copy(&in->arena, &(tdb_binding){name}, sizeof *binding)) ||
         !tdb_table_add(&in->bindings, hash_of(name), binding)))
        return TDB_ENOMEM;
    retain(&value);
    release(&binding->value);
    binding->value = value;
    return TDB_OK;
}

static tdb_status keep(const tdb_arg *value)
{
    for (size_t i = 0; i < value->count; i++)
        TDB_TRY(keep(&value->items[i]));
    return value->kind == TDB_ARG_EXPR ? tdb_expr_status(tdb_keep(value->expr)) : TDB_OK;
}

tdb_status tdb_binding_get(const tdb_binding *binding, tdb_arg *value)
{
    *value = binding->value;
    return keep(value);
}

void tdb_bindings_release(tdb_interpreter *in)
{
    for (size_t at = 0; at < in->bindings.capacity; at++) {
        const tdb_binding *binding = in->bindings.slots[at].item;
        if (binding)
            release(&binding->value);
    }
    tdb_table_free(&in->bindings);
}
