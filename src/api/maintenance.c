/* Calls on a store as a whole. */
#include "txn/verify.h"

tdb_status tdb_describe_db(tdb_db *db, tdb_db_info *info)
{
    tdb_txn *txn;
    tdb_status status = tdb_begin(db, TDB_READ_BRIEFLY, &txn);
    if (!status)
        status = tdb_records_describe(txn->records, info);
    tdb_abort(txn);
    return status;
}

tdb_status tdb_verify(tdb_db *db, tdb_text_fn *report, void *context)
{
    tdb_txn *txn;
    tdb_faults faults = {report, context};
    tdb_status status = tdb_begin(db, TDB_READ_BRIEFLY, &txn);
    if (!status)
        status = tdb_txn_verify(txn, &faults);
    tdb_abort(txn);
    TDB_TRY(tdb_fault(&faults, status));
    return tdb_error_raise(&faults.first);
}

tdb_status tdb_backup(tdb_db *db, const char *path, bool sealed)
{
    tdb_txn *txn;
    if (!path || !*path)
        return TDB_FAIL(TDB_EINVAL, "a backup needs a path");
    tdb_status status = tdb_begin(db, TDB_READ_BRIEFLY, &txn);
    if (!status)
        status = tdb_records_copy(txn->records, path, sealed);
    tdb_abort(txn);
    return status;
}

tdb_status tdb_compact(const char *path, const tdb_options *options)
{
    const tdb_options defaults = {0};
    options = options ? options : &defaults;
    if (!path)
        return TDB_FAIL(TDB_EINVAL, "the path is NULL");
    if (options->read_only)
        return TDB_FAIL(TDB_EREADONLY, "a store cannot be compacted read-only");
    return tdb_file_compact(path, options);
}
