/* The public handles: a store, and a transaction joined to its graph of expressions. */
#include "base/host.h"
#include "expr/expr.h"

struct tdb_db {
    tdb_file *file;
    tdb_options options;
    atomic_int users; /* the caller, and each open transaction */
};

const char *tdb_version(void)
{
    return TDB_VERSION;
}

tdb_status tdb_open(const char *path, const tdb_options *options, tdb_db **db)
{
    const tdb_options defaults = {0};
    options = options ? options : &defaults;
    *db = NULL;
    if (options->create && options->read_only)
        return TDB_FAIL(TDB_EINVAL, "a store cannot be both created and read-only");
    if (!path || options->threads < 0 || options->memory > INT64_MAX)
        return TDB_FAIL(TDB_EINVAL,
                        path ? "threads and memory cannot be negative" : "the path is NULL");
    tdb_db *made = tdb_alloc(sizeof *made);
    if (!made)
        return TDB_ENOMEM;
    *made = (tdb_db){.options = *options, .users = 1};
    made->options.threads = options->threads ? options->threads : tdb_host_cores();
    tdb_status status = tdb_file_acquire(path, options, &made->file);
    if (status)
        tdb_free(made);
    else
        *db = made;
    return status;
}

static void release(tdb_db *db, bool undo_creation)
{
    if (!db || --db->users)
        return;
    TDB_QUIETLY(tdb_file_close(db->file, undo_creation));
    tdb_free(db);
}

void tdb_close(tdb_db *db)
{
    release(db, false);
}

void tdb_close_unused(tdb_db *db)
{
    release(db, true);
}

tdb_status tdb_begin(tdb_db *db, tdb_access access, tdb_txn **txn)
{
    *txn = NULL;
    if (!db)
        return TDB_FAIL(TDB_EMISUSE, "the store is NULL");
    if (access == TDB_WRITE && db->options.read_only)
        return TDB_FAIL(TDB_EREADONLY, "the store was opened read-only");
    tdb_txn *made = tdb_alloc_zero(sizeof *made);
    if (!made)
        return TDB_ENOMEM;
    made->db = db;
    db->users++;
    tdb_status status = tdb_graph_create(made);
    if (!status)
        status = tdb_txn_open(made, db->file, &db->options, access);
    if (status)
        tdb_abort(made);
    else
        *txn = made;
    return status;
}

tdb_status tdb_begin_at(tdb_db *db, const char *snapshot, tdb_txn **txn)
{
    TDB_TRY(tdb_begin(db, TDB_READ, txn));
    tdb_status status = tdb_pin_find((*txn)->records, snapshot, &(*txn)->view.version);
    if (status) {
        tdb_abort(*txn);
        *txn = NULL;
    }
    return status;
}

tdb_status tdb_commit(tdb_txn *txn)
{
    tdb_status status = tdb_txn_commit(txn);
    tdb_abort(txn);
    return status;
}

void tdb_abort(tdb_txn *txn)
{
    if (!txn)
        return;
    tdb_graph_destroy(txn);
    tdb_txn_close(txn);
    release(txn->db, false);
    tdb_free(txn);
}

tdb_status tdb_poll(tdb_db *db, uint64_t *version)
{
    tdb_txn *txn;
    if (db && tdb_file_recall(db->file, version))
        return TDB_OK;
    TDB_TRY(tdb_begin(db, TDB_READ, &txn));
    *version = tdb_txn_version(txn);
    tdb_records_remember(txn->records);
    tdb_abort(txn);
    return TDB_OK;
}
