#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(bool condition)
{
    if (!condition) {
        fprintf(stderr, "%s\n", tdb_errmsg());
        abort();
    }
}

static bool cancel(void *context, const tdb_progress *progress)
{
    (void)context, (void)progress;
    return false;
}

tdb_txn *fuzz_begin(const char *setup)
{
    static tdb_db *db;
    tdb_txn *txn;
    if (!db) {
        char path[32];
        snprintf(path, sizeof path, "%d.tdb", (int)getpid());
        tdb_options options = {.create = true, .threads = 1, .memory = 16 << 20};
        require(!tdb_open(path, &options, &db) && !tdb_begin(db, TDB_WRITE, &txn) &&
                !tdb_exec(txn, setup) && !tdb_commit(txn) && !tdb_begin(db, TDB_WRITE, &txn) &&
                !tdb_snapshot_create(txn, "old") && !tdb_commit(txn));
        tdb_close(db);
        options.progress = cancel;
        require(!tdb_open(path, &options, &db));
    }
    require(!tdb_begin(db, TDB_WRITE, &txn));
    return txn;
}

bool fuzz_discard(void *total, const char *text)
{
    return (*(size_t *)total += strlen(text)) < 1 << 16;
}

void fuzz_judge(tdb_status status)
{
    require(status != TDB_ECORRUPT && status != TDB_EMISUSE && (!status || *tdb_errmsg()));
}
