/* Read a slice of an expression into the program's own memory. Run open_store first.
 *
 *     query_slice example.tdb
 */
#include <stdio.h>

#include <tensordb.h>

static tdb_status show_slice(tdb_txn *txn)
{
    /* Nothing is read, and nothing needs checking, until tdb_read_as(). */
    tdb_expr *doubled = tdb_binary("*", tdb_ref(txn, "grid"), tdb_int(txn, 2));
    float corner[2][2];
    tdb_status status = tdb_read_as(tdb_slice(doubled, "1:, ::-2"), TDB_FLOAT32, corner, 4);
    for (int row = 0; !status && row < 2; row++)
        printf("%g %g\n", corner[row][0], corner[row][1]);
    return status;
}

int main(int argc, char **argv)
{
    tdb_db *db;
    tdb_txn *txn = NULL;
    tdb_status status = tdb_open(argc > 1 ? argv[1] : "example.tdb", NULL, &db);
    if (!status && !(status = tdb_begin(db, TDB_READ, &txn)))
        status = show_slice(txn);
    if (status)
        fprintf(stderr, "%s\n", tdb_errmsg());
    tdb_abort(txn);
    tdb_close(db);
    return status != TDB_OK;
}
