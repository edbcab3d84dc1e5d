/* Statements `name = value` that follow each other and do not depend on each other. They wait, to
 * be stored together in one pass. */
#include "query/interpreter.h"

bool tdb_is_plain_store(const tdb_syntax *node)
{
    return node->kind == TDB_SYNTAX_ASSIGN && !*node->text && tdb_syntax_is_name(node->first);
}

/* Any word counts, since a function may take a tensor's name as a string. */
static bool mentions(const tdb_syntax *node, const char *name)
{
    bool found = node->text && !strcmp(node->text, name);
    for (const tdb_syntax *child = node->first; child && !found; child = child->next)
        found = mentions(child, name);
    return found;
}

bool tdb_stores_admit(const tdb_interpreter *in, const tdb_syntax *node)
{
    const tdb_waiting_stores *stores = &in->stores;
    bool admits = node && tdb_is_plain_store(node) && stores->count < TDB_MOST_WAITING;
    for (size_t i = 0; admits && i < stores->count; i++)
        admits = !mentions(node, stores->names[i]);
    return admits;
}

void tdb_stores_add(tdb_interpreter *in, const tdb_syntax *node, tdb_expr *x)
{
    tdb_waiting_stores *stores = &in->stores;
    stores->statements[stores->count] = node;
    stores->names[stores->count] = node->first->text;
    stores->values[stores->count++] = tdb_retain(x);
}

/* Those before a failing statement keep their effect, and it takes the blame. */
static tdb_status store_in_turn(tdb_interpreter *in)
{
    const tdb_waiting_stores *stores = &in->stores;
    for (size_t i = 0; i < stores->count; i++)
        TDB_TRY(tdb_blame(in, stores->statements[i],
                          tdb_store(stores->names[i], stores->values[i], NULL)));
    return TDB_OK;
}

static tdb_status store_together(tdb_interpreter *in)
{
    const tdb_waiting_stores *stores = &in->stores;
    const tdb_status status = tdb_store_many(stores->count, stores->names, stores->values);
    if (!status || status == TDB_ECANCELED || in->txn->failure.status)
        return tdb_blame(in, stores->statements[0], status);
    return store_in_turn(in);
}

tdb_status tdb_stores_flush(tdb_interpreter *in)
{
    const tdb_status status = in->stores.count > 1 ? store_together(in) : store_in_turn(in);
    for (; in->stores.count; in->stores.count--)
        tdb_release(in->stores.values[in->stores.count - 1]);
    return status;
}
