/* The public handles: a store, and a transaction joined to its graph of expressions. */
#include <inttypes.h>

#include "base/host.h"
#include "exec/exec.h"
#include "format/subprocess/subprocess.h"
#include "ops/order/order.h"
#include "ops/rules/rules.h"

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
    static const tdb_engine engine = {tdb_compute, tdb_read, tdb_take, tdb_reduce_quantile,
                                      tdb_rules};
    tdb_status status = tdb_graph_create(made, &engine);
    if (!status)
        status = tdb_txn_open(made, db->file, &db->options, access);
    if (status)
        tdb_abort(made);
    else
        *txn = made;
    return status;
}

static tdb_status rebase(tdb_txn **txn, uint64_t version, tdb_status status)
{
    if (status) {
        tdb_abort(*txn);
        *txn = NULL;
        return status;
    }
    tdb_records_rebase((*txn)->records, version);
    (*txn)->view = tdb_records_view((*txn)->records);
    return TDB_OK;
}

tdb_status tdb_begin_at(tdb_db *db, const char *snapshot, tdb_txn **txn)
{
    uint64_t version = 0;
    TDB_TRY(tdb_begin(db, TDB_READ, txn));
    const tdb_status status = tdb_snapshots_pin((*txn)->records, snapshot, &version);
    return rebase(txn, version, status);
}

tdb_status tdb_begin_in(tdb_db *db, tdb_state state, tdb_txn **txn)
{
    tdb_past past;
    TDB_TRY(tdb_begin(db, TDB_READ, txn));
    tdb_status status = tdb_past_of(*txn, state, &past);
    if (!status && past.view.version != state.version)
        status =
            TDB_FAIL(TDB_ESTALE, "version %" PRIu64 " is gone: nothing held it", state.version);
    return rebase(txn, state.version, status);
}

tdb_status tdb_commit(tdb_txn *txn)
{
    tdb_status status = tdb_check_commit_rule(txn);
    if (!status)
        status = tdb_txn_commit(txn);
    tdb_abort(txn);
    return status;
}

void tdb_abort(tdb_txn *txn)
{
    if (!txn)
        return;
    tdb_graph_destroy(txn);
    tdb_subprocess_stop(txn->subprocess);
    tdb_txn_close(txn);
    release(txn->db, false);
    tdb_free(txn);
}

tdb_status tdb_poll(tdb_db *db, uint64_t *version)
{
    return db ? tdb_file_poll(db->file, &db->options, version)
              : TDB_FAIL(TDB_EMISUSE, "the store is NULL");
}
