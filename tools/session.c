/* Opening the store for a command, and lists of its tensors. */
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool.h"

tdb_status open_store(const invocation *call, const tdb_options *options, tdb_db **db)
{
    const char *path = call->store;
    struct stat facts;
    tdb_status status = tdb_open(path, options, db);
    if (status == TDB_EFORMAT && call->command == &import_command)
        return tdb_fail(status, "%s; the store comes first: tensordb import STORE FILE...",
                        tdb_errmsg());
    if (status == TDB_EFORMAT)
        return tdb_fail(status, "%s; to make one from a data file: tensordb import STORE FILE",
                        tdb_errmsg());
    char longer[PATH_MAX];
    snprintf(longer, sizeof longer, "%s.tdb", path);
    if (status == TDB_ENOTFOUND && !access(longer, F_OK))
        return tdb_fail(status, "%s; did you mean %s?", tdb_errmsg(), longer);
    if (status && !stat(path, &facts) && S_ISDIR(facts.st_mode))
        return tdb_fail(status, "%s; a store is one file, such as x.tdb", tdb_errmsg());
    if (status == TDB_ENOTFOUND && !options->create)
        return tdb_fail(status,
                        "%s; the first argument is the store, which import, exec or shell makes",
                        tdb_errmsg());
    return status;
}

static tdb_status run_in(tdb_db *db, tdb_txn *txn, const invocation *call, transaction_fn *work,
                         void *context)
{
    invocation opened = *call;
    opened.db = db;
    tdb_status status = work(txn, &opened, context);
    if (!status)
        status = check_interrupt();
    if (status)
        tdb_abort(txn);
    else
        status = tdb_commit(txn);
    clear_progress();
    return status;
}

tdb_status with_reader(const invocation *call, transaction_fn *work, void *context)
{
    const char *snapshot = option_value(call, "--at");
    if (call->txn && !snapshot)
        return work(call->txn, call, context);
    tdb_options options = call->options;
    tdb_db *db;
    tdb_txn *txn;
    options.read_only = true;
    TRY(open_store(call, &options, &db));
    tdb_status status = snapshot ? tdb_begin_at(db, snapshot, &txn) : tdb_begin(db, TDB_READ, &txn);
    if (!status)
        status = run_in(db, txn, call, work, context);
    tdb_close(db);
    return status;
}

tdb_status with_writer(const invocation *call, bool create, transaction_fn *work, void *context)
{
    if (call->txn)
        return tdb_fail(TDB_EREADONLY, "%s is a transaction of its own; commit or rollback first",
                        call->command->name);
    tdb_options options = call->options;
    tdb_db *db;
    tdb_txn *txn;
    options.create = create;
    TRY(open_store(call, &options, &db));
    tdb_status status = tdb_begin(db, TDB_WRITE, &txn);
    if (!status)
        status = run_in(db, txn, call, work, context);
    (status ? tdb_close_unused : tdb_close)(db);
    return status;
}

tdb_expr *argument_expr(tdb_txn *txn, const invocation *call)
{
    return txn == call->txn ? tdb_scope_query(call->scope, call->args[0])
                            : tdb_query(txn, call->args[0]);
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
    const char *prefix, *pattern; /* the latter may be NULL */
    names *list;
} filter;

static bool add_if_matching(void *context, const char *name)
{
    const filter *f = context;
    bool matches = !strncmp(name, f->prefix, strlen(f->prefix)) &&
                   !(f->pattern && fnmatch(f->pattern, name, 0));
    return !matches || names_add(f->list, name);
}

static tdb_status choose(tdb_txn *txn, const char *wanted, names *list)
{
    tdb_info info;
    size_t before = list->count;
    bool group = *wanted && wanted[strlen(wanted) - 1] == '/';
    if (!group && !(strpbrk(wanted, "*?[") && tdb_describe(txn, wanted, &info)))
        return names_add(list, wanted) ? TDB_OK : tdb_fail(TDB_ENOMEM, "out of memory");
    TRY(tdb_list(txn, add_if_matching,
                 &(filter){group ? wanted : "", group ? NULL : wanted, list}));
    return list->count > before
               ? TDB_OK
               : tdb_fail(TDB_ENOTFOUND, "no tensor's name matches '%s'; ls lists them", wanted);
}

tdb_status chosen_tensors(tdb_txn *txn, const invocation *call, int first, const char *prefix,
                          names *list)
{
    for (int i = first; i < call->count; i++)
        TRY(choose(txn, call->args[i], list));
    return first < call->count
               ? TDB_OK
               : tdb_list(txn, add_if_matching, &(filter){prefix ? prefix : "", NULL, list});
}
