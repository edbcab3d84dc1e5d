/* Statements `name = value` that follow each other and do not depend on each other. They wait, to
 * be stored together in one pass. */
#include "query/interpreter.h"

bool tdb_is_plain_store(const tdb_syntax *node)
{
    return node->kind == TDB_SYNTAX_ASSIGN && !*node->text && tdb_syntax_is_name(node->first);
}

/* Labels are found by the last part of their name, from any group. */
static const char *stem_of(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

/* As "obs/kind" does "kind", and "time.month" does "time". */
static bool may_name(const char *text, const char *stem)
{
    const char *own = stem_of(text);
    const size_t length = strlen(stem);
    return !strncmp(own, stem, length) && (!own[length] || own[length] == '.');
}

static bool names_waiting(const tdb_waiting_stores *stores, const tdb_arg *value)
{
    bool found = false;
    for (size_t i = 0; value->kind == TDB_ARG_TEXT && !found && i < stores->count; i++)
        found = may_name(value->text, stem_of(stores->names[i]));
    for (size_t i = 0; !found && i < value->count; i++)
        found = names_waiting(stores, &value->items[i]);
    return found;
}

static bool is_labelled_by_waiting(tdb_interpreter *in, const char *name)
{
    const size_t mark = tdb_mark(in->txn);
    const tdb_expr *x = tdb_name_is_taken(in, name) ? tdb_ref(in->txn, name) : NULL;
    bool found = false;
    for (size_t i = 0; !tdb_failed(x) && !found && i < in->stores.count; i++)
        found = tdb_axis_named(x, stem_of(in->stores.names[i])) >= 0;
    tdb_rewind(in->txn, mark);
    return found;
}

/* Whether `node` may read a tensor that waits: by name, or as the labels of any but `exempt`. */
static bool depends(tdb_interpreter *in, const tdb_syntax *node, const char *exempt)
{
    bool found = false;
    if (tdb_syntax_is_name(node)) {
        const tdb_binding *binding = tdb_binding_find(in, node->text);
        for (size_t i = 0; !found && i < in->stores.count; i++)
            found = !strcmp(node->text, in->stores.names[i]);
        return found || (binding ? names_waiting(&in->stores, &binding->value)
                                 : strcmp(node->text, exempt) != 0 &&
                                       is_labelled_by_waiting(in, node->text));
    }
    if (node->kind == TDB_SYNTAX_STRING || node->kind == TDB_SYNTAX_KEYWORD)
        found = names_waiting(&in->stores, &(tdb_arg){TDB_ARG_TEXT, .text = node->text});
    for (const tdb_syntax *child = node->first; child && !found; child = child->next)
        found = depends(in, child, exempt);
    return found;
}

/* Whether values may come from labels that it does not name, as in resample(x, "MS"). */
static bool uses_labels(const tdb_syntax *node)
{
    static const char *const readers[] = {"resample", "coord", "coords"};
    bool found = false;
    for (size_t i = 0; node->text && !found && i < TDB_COUNT_OF(readers); i++)
        found = !strcmp(node->text, readers[i]);
    for (const tdb_syntax *child = node->first; child && !found; child = child->next)
        found = uses_labels(child);
    return found;
}

/* A tensor that is made from itself joins its coordinate, so both can be cut or reordered. */
bool tdb_stores_admit(tdb_interpreter *in, const tdb_syntax *node)
{
    if (!node || !tdb_is_plain_store(node) || in->stores.count == TDB_MOST_WAITING)
        return false;
    return !in->stores.count || !depends(in, node, uses_labels(node) ? "" : node->first->text);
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
