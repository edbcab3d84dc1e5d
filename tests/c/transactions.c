/* Atomicity, isolation and queueing, across threads and processes. */
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

STORE_SUITE(transactions);

Test(transactions, a_writer_reads_its_own_writes_and_nobody_else_does)
{
    run("a = arange(10)");
    tdb_txn *before = begin(TDB_READ), *writer = begin(TDB_WRITE);
    MUST(tdb_exec(writer, "a[3] = 100; b = a * 2"));
    cr_assert_eq(number_in(writer, "sum(b)"), 2 * (45 - 3 + 100));
    cr_assert_eq(number("sum(a)"), 45);
    MUST(tdb_commit(writer));
    cr_assert_eq(number_in(before, "sum(a)"), 45);
    MUST_FAIL(tdb_expr_status(tdb_ref(before, "b")), TDB_ENOTFOUND);
    cr_assert_eq(number("a[3] + b[3]"), 300);
    tdb_abort(before);
}

static off_t file_size(void)
{
    struct stat facts;
    cr_assert_eq(stat(test_path, &facts), 0);
    return facts.st_size;
}

Test(transactions, one_larger_than_memory_aborts_whole_and_its_space_is_used_again)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    run("a = ones(5)");
    off_t first = 0;
    for (int round = 0; round < 6; round++) {
        tdb_txn *txn = begin(TDB_WRITE);
        MUST(tdb_exec(txn, "a[0] = 9; big = uniform(0, 1, (500, 1000)); a[1] = 9"));
        cr_assert_eq(number("sum(a)"), 5);
        cr_assert_float_eq(number_in(txn, "mean(big)"), 0.5, 0.01);
        tdb_abort(txn);
        first = round ? first : file_size();
    }
    cr_assert_leq(file_size(), 3 * first); /* freed pages sit out one commit */
    run("c = 1");                          /* takes the version that the aborted ones had */
    cr_assert_eq(number("sum(a)"), 5);
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_expr_status(tdb_ref(txn, "big")), TDB_ENOTFOUND);
    tdb_abort(txn);
}

Test(transactions, a_failed_statement_changes_nothing_or_forbids_commit)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    run("a = zeros(2000000, dtype=uint8)");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "a[0] = 1"));
    MUST_FAIL(tdb_exec(txn, "a[:3] = arange(254, 257)"), TDB_ERANGE);
    cr_assert_eq(number_in(txn, "sum(a)"), 1);
    MUST_FAIL(
        tdb_exec(txn,
                 "a[:] = where(arange(2000000) < 1999999, floor(uniform(0, 255, 2000000)), 300)"),
        TDB_ERANGE);
    MUST_FAIL(tdb_commit(txn), TDB_ERANGE);
    cr_assert_eq(number("sum(a)"), 0);
}

Test(transactions, a_second_writer_on_one_thread_is_an_error)
{
    tdb_db *again;
    tdb_txn *first = begin(TDB_WRITE), *second;
    MUST(tdb_open(test_path, NULL, &again));
    MUST_FAIL(tdb_begin(again, TDB_WRITE, &second), TDB_EMISUSE);
    cr_assert_null(second);
    tdb_abort(first);
    tdb_close(again);
}

static void *commit_it(void *txn)
{
    return tdb_exec(txn, "a = 7") || tdb_commit(txn) ? txn : NULL;
}

Test(transactions, a_writer_may_end_on_another_thread)
{
    pthread_t thread;
    void *failed;
    pthread_create(&thread, NULL, commit_it, begin(TDB_WRITE));
    pthread_join(thread, &failed);
    cr_assert_null(failed);
    run("a += 1");
    cr_assert_eq(number("a"), 8);
}

static bool repeat(const char *statements, int times)
{
    tdb_db *db;
    tdb_txn *txn;
    bool ok = !tdb_open(test_path, NULL, &db);
    for (int i = 0; ok && i < times; i++)
        ok = !tdb_begin(db, TDB_WRITE, &txn) && !tdb_exec(txn, statements) && !tdb_commit(txn);
    tdb_close(db);
    return ok;
}

static void *increment(void *ok)
{
    *(bool *)ok = repeat("n += 1", 50);
    return NULL;
}

Test(transactions, writers_on_threads_queue_and_lose_no_update)
{
    pthread_t threads[4];
    bool ok[4];
    run("n = 0");
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, increment, &ok[i]);
    for (int i = 0; i < 4; i++)
        cr_assert(!pthread_join(threads[i], NULL) && ok[i]);
    cr_assert_eq(number("n"), 200);
}

Test(transactions, two_processes_grow_one_store)
{
    run("create('rows', shape=(0, 1024))");
    pid_t children[2];
    for (int i = 0; i < 2; i++)
        if (!(children[i] = fork())) {
            tdb_txn *inherited;
            bool refused = tdb_begin(test_db, TDB_READ, &inherited) == TDB_EMISUSE;
            _exit(!refused ||
                  !repeat(i ? "append(rows, full(1024, 2.0))" : "append(rows, ones(1024))", 200));
        }
    for (int i = 0, status; i < 2; i++)
        cr_assert(waitpid(children[i], &status, 0) > 0 && status == 0);
    cr_assert_eq(number("rows.shape[0]"), 400);
    cr_assert_eq(number("sum(rows)"), 614400);
}

Test(transactions, the_version_grows_only_with_a_change)
{
    uint64_t before, after;
    MUST(tdb_poll(test_db, &before));
    MUST(tdb_commit(begin(TDB_WRITE)));
    MUST(tdb_poll(test_db, &after));
    cr_assert_eq(after, before);
    run("a = 1");
    MUST(tdb_poll(test_db, &after));
    cr_assert_gt(after, before);
}

Test(transactions, a_reader_cannot_write_and_outlives_its_store_handle)
{
    run("a = arange(4)");
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_exec(txn, "a[0] = 1"), TDB_EREADONLY);
    reopen_with((tdb_options){.read_only = true});
    cr_assert_eq(number_in(txn, "sum(a)"), 6);
    tdb_abort(txn);
    MUST_FAIL(tdb_begin(test_db, TDB_WRITE, &txn), TDB_EREADONLY);
}
