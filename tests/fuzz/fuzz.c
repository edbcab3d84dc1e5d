#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool fuzz_accepted;

void fuzz_require(bool condition)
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

const tdb_options fuzz_options = {.threads = 1, .memory = 16 << 20, .progress = cancel};

const char *fuzz_store(const char *setup)
{
    static char path[32];
    const tdb_options options = {.create = true, .threads = 1, .memory = fuzz_options.memory};
    tdb_db *db;
    tdb_txn *txn;
    snprintf(path, sizeof path, "%d.tdb", (int)getpid());
    fuzz_require(!tdb_open(path, &options, &db) && !tdb_begin(db, TDB_WRITE, &txn) &&
                 !tdb_exec(txn, setup) && !tdb_commit(txn) && !tdb_begin(db, TDB_WRITE, &txn) &&
                 !tdb_snapshot_create(txn, "old") && !tdb_commit(txn));
    tdb_close(db);
    return path;
}

tdb_txn *fuzz_begin(const char *setup)
{
    static tdb_db *db;
    tdb_txn *txn;
    fuzz_require(db || !tdb_open(fuzz_store(setup), &fuzz_options, &db));
    fuzz_require(!tdb_begin(db, TDB_WRITE, &txn));
    return txn;
}

bool fuzz_discard(void *total, const char *text)
{
    return (*(size_t *)total += strlen(text)) < 1 << 16;
}

bool fuzz_judge(tdb_status status)
{
    fuzz_require(status != TDB_ECORRUPT && status != TDB_EMISUSE && (!status || *tdb_errmsg()));
    fuzz_accepted |= !status || status == TDB_ECANCELED;
    return !status;
}
