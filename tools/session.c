/* Opening the store for a command, and lists of its tensors. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

static tdb_status run_in(tdb_txn *txn, const invocation *call, transaction_fn *work, void *context)
{
    tdb_status status = work(txn, call, context);
    if (!status)
        status = check_interrupt();
    if (!status)
        return tdb_commit(txn);
    tdb_abort(txn);
    return status;
}

tdb_status with_reader(const invocation *call, transaction_fn *work, void *context)
{
    const char *snapshot = option_value(call, "--at");
    tdb_options options = call->options;
    tdb_db *db;
    tdb_txn *txn;
    options.read_only = true;
    TRY(tdb_open(call->store, &options, &db));
    tdb_status status = snapshot ? tdb_begin_at(db, snapshot, &txn) : tdb_begin(db, TDB_READ, &txn);
    if (!status)
        status = run_in(txn, call, work, context);
    tdb_close(db);
    return status;
}

tdb_status with_writer(const invocation *call, bool create, transaction_fn *work, void *context)
{
    tdb_options options = call->options;
    tdb_db *db;
    tdb_txn *txn;
    options.create = create;
    TRY(tdb_open(call->store, &options, &db));
    tdb_status status = tdb_begin(db, TDB_WRITE, &txn);
    if (!status)
        status = run_in(txn, call, work, context);
    (status ? tdb_close_unused : tdb_close)(db);
    return status;
}

bool names_add(void *list, const char *name)
{
    names *n = list;
    bool full = (n->count & (n->count - 1)) == 0; /* the room doubles at each power of two */
    char **items = full ? realloc(n->items, (2 * n->count + 1) * sizeof *items) : n->items;
    if (!items)
        return false;
    n->items = items;
    return (items[n->count] = strdup(name)) && ++n->count;
}

void names_free(names *list)
{
    while (list->count)
        free(list->items[--list->count]);
    free(list->items);
    list->items = NULL;
}

typedef struct filter {
    const char *prefix;
    names *list;
} filter;

static bool add_if_prefixed(void *context, const char *name)
{
    const filter *f = context;
    return strncmp(name, f->prefix, strlen(f->prefix)) != 0 || names_add(f->list, name);
}

tdb_status chosen_tensors(tdb_txn *txn, const invocation *call, int first, const char *prefix,
                          names *list)
{
    for (int i = first; i < call->count; i++)
        if (!names_add(list, call->args[i]))
            return tdb_fail(TDB_ENOMEM, "out of memory");
    return first < call->count
               ? TDB_OK
               : tdb_list(txn, add_if_prefixed, &(filter){prefix ? prefix : "", list});
}
