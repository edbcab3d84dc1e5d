/* Labels, groups and windows: two figures about the anomalies of sst(time, lat, ...).
 *
 *     tensordb import example.tdb sst.nc && climatology example.tdb
 */
#include <stdio.h>

#include <tensordb.h>

static tdb_expr *anomaly_of(tdb_txn *txn, const char *name)
{
    const tdb_selector tropics[] = {
        {"time", .from = tdb_text_constant(txn, "2001"), .to = tdb_text_constant(txn, "2002-03")},
        {"lat", .from = tdb_int(txn, -30), .to = tdb_int(txn, 30)},
    };
    tdb_expr *selected = tdb_sel(tdb_ref(txn, name), 2, tropics);
    tdb_expr *months = tdb_groupby(selected, 1, &(tdb_group_by){"time.month"});
    return tdb_binary("-", months, tdb_reduce("nanmean", months, NULL));
}

static tdb_status report(tdb_expr *anomaly)
{
    tdb_expr *windows = tdb_rolling(anomaly, 1, &(tdb_window_side){"time", 30}, TDB_OMITTED);
    tdb_expr *figures[] = {
        tdb_reduce("nanstd", anomaly, NULL),
        tdb_reduce("nanmax", tdb_reduce("mean", windows, NULL), NULL),
    };
    double spread, peak; /* read together, so that they share passes */
    tdb_status status = tdb_read_many(
        2, figures, (tdb_buffer[]){{TDB_FLOAT64, &spread, 1}, {TDB_FLOAT64, &peak, 1}});
    if (!status)
        printf("deviation %.4f K; warmest 30 days %+.4f K\n", spread, peak);
    return status;
}

int main(int argc, char **argv)
{
    tdb_db *db;
    tdb_txn *txn = NULL;
    tdb_status status = tdb_open(argc > 1 ? argv[1] : "example.tdb", NULL, &db);
    if (!status && !(status = tdb_begin(db, TDB_READ, &txn)))
        status = report(anomaly_of(txn, "sst"));
    if (status)
        fprintf(stderr, "%s\n", tdb_errmsg());
    tdb_abort(txn);
    tdb_close(db);
    return status != TDB_OK;
}
