/* Opening the store for a command, and its transaction. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool.h"

tdb_status open_store(const invocation *call, const tdb_options *options, tdb_db **db)
{
    const char *path = call->store;
    struct stat facts;
    tdb_status status = tdb_open(path, options, db);
    if (tdb_is_url(path))
        return status;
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

tdb_status open_to_read(const invocation *call, tdb_db **db)
{
    tdb_options options = call->options;
    options.read_only = true;
    return open_store(call, &options, db);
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
    tdb_db *db;
    tdb_txn *txn;
    TRY(open_to_read(call, &db));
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
