/* Named snapshots: the store's pins, as a transaction sees them. */
#include "txn/txn.h"

tdb_status tdb_snapshot_create(tdb_txn *txn, const char *name)
{
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    return tdb_pin_add(txn->records, name);
}

tdb_status tdb_snapshot_delete(tdb_txn *txn, const char *name)
{
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    return tdb_pin_remove(txn->records, name);
}

tdb_status tdb_snapshot_list(tdb_txn *txn, tdb_snapshot_fn *visit, void *context)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_pin_list(txn->records, visit, context);
}
