/* Calls into LMDB, with its codes translated. */
#include <errno.h>

#include "store/internal.h"

tdb_status tdb_lmdb_status(int code)
{
    switch (code) {
    case MDB_SUCCESS: return TDB_OK;
    case MDB_MAP_FULL:
    case MDB_MAP_RESIZED:
        return TDB_FAIL(TDB_ELIMIT, "the store has outgrown the address space that this process "
                                    "reserved for it; close it and open it again");
    case MDB_READERS_FULL: return TDB_FAIL(TDB_EBUSY, "the store has too many open transactions");
    case MDB_PANIC:
        return TDB_FAIL(TDB_EIO,
                        "an earlier write to the store failed; close it and open it again");
    case EIO: /* also what LMDB makes of a short write */
        return TDB_FAIL(TDB_EIO, "cannot write the store: the disk is full or failing");
    default:
        return code > 0 ? tdb_fail_errno(code, "cannot use the store")
                        : TDB_FAIL(TDB_ECORRUPT, "the store is damaged (%s)", mdb_strerror(code));
    }
}

tdb_status tdb_lmdb_begin(tdb_file *file, unsigned flags, MDB_txn **txn, MDB_cursor **cursor)
{
    *txn = NULL;
    *cursor = NULL;
    int code = mdb_txn_begin(file->env, NULL, flags, txn), dead = 0;
    if (code == MDB_READERS_FULL && !mdb_reader_check(file->env, &dead) && dead)
        code = mdb_txn_begin(file->env, NULL, flags, txn);
    if (!code && (code = mdb_cursor_open(*txn, file->dbi, cursor))) {
        mdb_txn_abort(*txn);
        *txn = NULL;
    }
    return tdb_lmdb_status(code);
}

tdb_status tdb_lmdb_move(MDB_cursor *cursor, MDB_val *key, MDB_val *value, MDB_cursor_op op,
                         bool *found)
{
    int code = mdb_cursor_get(cursor, key, value, op);
    *found = code == MDB_SUCCESS;
    return code == MDB_NOTFOUND ? TDB_OK : tdb_lmdb_status(code);
}

tdb_status tdb_lmdb_delete(MDB_cursor *cursor, MDB_val key)
{
    MDB_val value;
    bool found;
    TDB_TRY(tdb_lmdb_move(cursor, &key, &value, MDB_SET, &found));
    return found ? tdb_lmdb_status(mdb_cursor_del(cursor, 0)) : TDB_OK;
}

tdb_status tdb_lmdb_edit(tdb_file *file, tdb_status (*edit)(MDB_cursor *, void *), void *context)
{
    MDB_txn *txn;
    MDB_cursor *cursor; /* goes with the transaction */
    TDB_TRY(tdb_lmdb_begin(file, 0, &txn, &cursor));
    tdb_status status = edit(cursor, context);
    if (!status)
        return tdb_lmdb_status(mdb_txn_commit(txn));
    mdb_txn_abort(txn);
    return status;
}
