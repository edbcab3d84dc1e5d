/* Store a tensor ten times the memory budget, then reduce it within that budget.
 *
 *     reduce_large example.tdb
 */
#include <stdio.h>

#include <tensordb.h>

static tdb_status store_and_reduce(tdb_txn *txn, double *spread)
{
    const int64_t shape[] = {80, 512, 512}; /* 168 MB of float64 */
    tdb_expr *noise = tdb_normal(tdb_float(txn, 280), tdb_float(txn, 2), 3, shape, 1);
    tdb_status status = tdb_store("field", noise, NULL);
    if (status)
        return status;
    tdb_expr *field = tdb_ref(txn, "field");
    tdb_expr *mean = tdb_reduce("mean", field, &(tdb_reduction){.count = 1, .axes = (int[]){0}});
    tdb_expr *deviation = tdb_reduce("std", tdb_binary("-", field, mean), NULL);
    return tdb_read_as(deviation, TDB_FLOAT64, spread, 1);
}

int main(int argc, char **argv)
{
    tdb_db *db;
    tdb_txn *txn = NULL;
    double spread;
    const tdb_options options = {.create = true, .memory = 16 << 20};
    tdb_status status = tdb_open(argc > 1 ? argv[1] : "example.tdb", &options, &db);
    if (!status && !(status = tdb_begin(db, TDB_WRITE, &txn)) &&
        !(status = store_and_reduce(txn, &spread)))
        printf("%.2f\n", spread);
    if (status)
        fprintf(stderr, "%s\n", tdb_errmsg());
    tdb_abort(txn); /* the field was only for show */
    tdb_close(db);
    return status != TDB_OK;
}
