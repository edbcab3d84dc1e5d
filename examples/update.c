/* Move an amount from one row to another: both rows change, or neither. Run open_store first.
 *
 *     update example.tdb
 */
#include <stdio.h>

#include <tensordb.h>

static tdb_status add_to_row(tdb_txn *txn, int row, double amount)
{
    tdb_expr *cells = tdb_slice(tdb_ref(txn, "grid"), "%d", row);
    return tdb_assign(cells, 0, NULL, tdb_binary("+", cells, tdb_float(txn, amount)));
}

static tdb_status transfer(tdb_txn *txn)
{
    tdb_status status = add_to_row(txn, 2, -5);
    if (!status)
        status = add_to_row(txn, 0, +5);
    return status ? status : tdb_exec(txn, "assert min(grid) >= 0, 'a cell would go negative'");
}

int main(int argc, char **argv)
{
    tdb_db *db;
    tdb_txn *txn = NULL;
    tdb_status status = tdb_open(argc > 1 ? argv[1] : "example.tdb", NULL, &db);
    if (!status && !(status = tdb_begin(db, TDB_WRITE, &txn)) && !(status = transfer(txn)))
        status = tdb_commit(txn);
    else
        tdb_abort(txn);
    fprintf(status ? stderr : stdout, "%s\n", status ? tdb_errmsg() : "committed");
    tdb_close(db);
    return status != TDB_OK;
}
