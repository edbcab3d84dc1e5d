#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

char test_folder[256], test_path[300];
tdb_db *test_db;

void open_test_store(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(test_folder, sizeof test_folder, "%s/tensordb-test-XXXXXX", parent ? parent : "/tmp");
    cr_assert_not_null(mkdtemp(test_folder));
    snprintf(test_path, sizeof test_path, "%s/test.tdb", test_folder);
    reopen_with((tdb_options){.create = true});
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

void remove_test_store(void)
{
    tdb_close(test_db);
    nftw(test_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void reopen_with(tdb_options options)
{
    tdb_close(test_db);
    MUST(tdb_open(test_path, &options, &test_db));
}

tdb_txn *begin(tdb_access access)
{
    tdb_txn *txn;
    MUST(tdb_begin(test_db, access, &txn));
    return txn;
}

void run(const char *statements)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, statements));
    MUST(tdb_commit(txn));
}

double number_in(tdb_txn *txn, const char *query)
{
    double value;
    MUST(tdb_read(tdb_astype(tdb_query(txn, query), TDB_FLOAT64), &value, sizeof value));
    return value;
}

double number(const char *query)
{
    tdb_txn *txn = begin(TDB_READ);
    double value = number_in(txn, query);
    tdb_abort(txn);
    return value;
}

uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}
