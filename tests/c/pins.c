/* Readers, states, fixed values and handles keep what they saw, and no more. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

STORE_SUITE(pins);

static tdb_db_info describe(void)
{
    tdb_db_info info;
    MUST(tdb_describe_db(test_db, &info));
    return info;
}

static double value_of(tdb_expr *x)
{
    double value;
    MUST(tdb_read(tdb_astype(tdb_reduce("sum", x, NULL), TDB_FLOAT64), &value, sizeof value));
    return value;
}

static void run_in_another_process(const char *statements, int times)
{
    int outcome;
    const pid_t child = fork();
    if (child == 0) {
        tdb_db *db;
        tdb_txn *txn;
        bool ok = !tdb_open(test_path, NULL, &db);
        while (ok && times--)
            ok = !tdb_begin(db, TDB_WRITE, &txn) && !tdb_exec(txn, statements) && !tdb_commit(txn);
        _exit(!ok);
    }
    cr_assert(waitpid(child, &outcome, 0) == child && outcome == 0);
}

static void close_other_descriptors(void)
{
    char lock[4096];
    snprintf(lock, sizeof lock, "%s-lock", test_path);
    cr_assert(!close(open(lock, O_RDONLY)) && !close(open(test_path, O_RDONLY)));
}

static bool rewrite_during_a_read(void *txn, const char *name)
{
    (void)name;
    close_other_descriptors();
    run_in_another_process("a = a * 0 + 7", 6);
    cr_assert_eq(number_in(txn, "sum(a * a)"), 338350);
    return true;
}

Test(pins, closing_other_descriptors_of_the_files_takes_nothing_from_a_reader)
{
    run("a = arange(1, 101)");
    tdb_txn *reader = begin(TDB_READ);
    MUST(tdb_list(reader, rewrite_during_a_read, reader));
    rewrite_during_a_read(reader, NULL);
    tdb_abort(reader);
}

Test(pins, an_idle_reader_keeps_its_records_and_no_pages)
{
    run("a = sin(arange(64))");
    tdb_txn *reader = begin(TDB_READ);
    tdb_cursor *cursor;
    const tdb_block *block;
    MUST(tdb_cursor_blocks(tdb_ref(reader, "a"), TDB_ORDER_ANY, &cursor));
    for (int i = 0; i < 300; i++)
        run("append(a, sin(arange(32)))");
    cr_assert_lt(describe().bytes, 1 << 20);
    MUST(tdb_cursor_next_block(cursor, &block));
    cr_assert_eq(block->array.shape[0], 64);
    tdb_cursor_close(cursor);
    tdb_abort(reader);
}

Test(pins, a_state_lasts_while_it_is_held_and_its_unchanged_tensors_after_that)
{
    run("a = arange(5); b = arange(4); e = 3");
    tdb_txn *holder = begin(TDB_READ), *txn;
    const tdb_state state = tdb_txn_state(holder);
    run("a += 10; del e");
    run("a += 10");
    MUST(tdb_begin_in(test_db, state, &txn));
    tdb_abort(holder);
    run("a += 10");
    run("a += 10");
    cr_assert_eq(number_in(txn, "sum(a) + e"), 13);

    tdb_txn *writer = begin(TDB_WRITE);
    MUST(tdb_store("c", tdb_query_in(writer, "a * 2", state), NULL));
    MUST_FAIL(tdb_assign(tdb_ref_in(writer, "a", state), 0, NULL, tdb_int(writer, 0)),
              TDB_EREADONLY);
    MUST(tdb_commit(writer));
    tdb_abort(txn);
    cr_assert_eq(number("sum(c)"), 20);

    MUST_FAIL(tdb_begin_in(test_db, state, &txn), TDB_ESTALE);
    txn = begin(TDB_READ);
    cr_assert_eq(value_of(tdb_ref_in(txn, "b", state)), 6);
    for (const char *const *gone = (const char *[]){"a", "c", "b + e", "b.attrs", NULL}; *gone;
         gone++)
        MUST_FAIL(tdb_expr_status(tdb_query_in(txn, *gone, state)), TDB_ESTALE);
    MUST_FAIL(tdb_expr_status(tdb_ref_in(txn, "b", (tdb_state){state.store + 1, state.version})),
              TDB_ESTALE);
    MUST_FAIL(tdb_expr_status(tdb_ref_in(txn, "b", (tdb_state){state.store, 1000})), TDB_ESTALE);
    tdb_abort(txn);
}

Test(pins, a_write_under_a_fixed_value_stores_only_its_own_block)
{
    run("a = sin(arange(2000000))");
    const tdb_db_info before = describe();
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *ref = tdb_ref(txn, "a"), *computed = tdb_slice(tdb_binary("*", ref, ref), ":1");
    MUST(tdb_exec(txn, "a[0] = 3"));
    MUST_FAIL(tdb_expr_status(tdb_fix(computed)), TDB_ESTALE);
    computed = tdb_slice(tdb_binary("*", ref, ref), ":1");
    tdb_expr *fixed = tdb_fix(computed), *whole = tdb_fix(ref);
    MUST(tdb_exec(txn, "a[0] = 4"));
    cr_assert(value_of(fixed) == 9 && value_of(tdb_slice(whole, "0")) == 3);
    MUST_FAIL(tdb_read(computed, &(double){0}, sizeof(double)), TDB_ESTALE);
    MUST_FAIL(tdb_assign(whole, 0, NULL, tdb_int(txn, 0)), TDB_EREADONLY);
    MUST(tdb_commit(txn));
    cr_assert_lt(describe().bytes, before.bytes + (1 << 20));
}

Test(pins, versions_within_a_transaction_give_their_space_to_later_ones)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    run("a = sin(arange(100000))");
    const uint64_t one = describe().bytes;
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_scope *scope;
    MUST(tdb_scope_open(txn, &scope));
    for (int step = 0; step < 30; step++)
        MUST(tdb_scope_exec(scope,
                            step % 3 ? "let old = a; a[:] = old + 1" : "let old = a; a = old + 1",
                            NULL, NULL));
    tdb_scope_close(scope);
    MUST(tdb_commit(txn));
    cr_assert_eq(number("a[0]"), 30);
    cr_assert_lt(describe().bytes, 7 * one);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(pins, a_handle_follows_its_tensor_and_outlasts_its_name)
{
    run("a = arange(4)");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_handle *handle;
    MUST(tdb_handle_open(txn, "a", &handle));
    MUST(tdb_exec(txn, "rechunk(a, (2,)); rename(a, 'b'); append(b, 4); b[0] = 10"));
    MUST_FAIL(tdb_exec(txn, "b = (b * 100).astype(float64)[[9]]"), TDB_EINDEX);
    cr_assert_str_eq(tdb_handle_name(handle), "b");
    MUST(tdb_exec(txn, "b[1] = 11; b = zeros(2); b[0] = 1"));
    cr_assert_null(tdb_handle_name(handle));
    cr_assert_eq(value_of(tdb_handle_ref(handle)), 10 + 11 + 2 + 3 + 4);
    tdb_handle_close(handle);
    tdb_abort(txn);
}
