#include "support.h"

STORE_SUITE(snapshots);

static void change(tdb_status (*how)(tdb_txn *, const char *), const char *name)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(how(txn, name));
    MUST(tdb_commit(txn));
}

static double number_at(const char *snapshot, const char *query)
{
    tdb_txn *txn;
    MUST(tdb_begin_at(test_db, snapshot, &txn));
    double value = number_in(txn, query);
    tdb_abort(txn);
    return value;
}

static uint64_t used_bytes(void)
{
    tdb_db_info info;
    MUST(tdb_describe_db(test_db, &info));
    return info.bytes - info.free_bytes;
}

Test(snapshots, they_share_what_is_unchanged_and_deleting_frees_the_rest)
{
    run("a = sin(arange(1000000))");
    const uint64_t one = used_bytes();
    change(tdb_snapshot_create, "first");
    change(tdb_snapshot_create, "same");
    run("a[0] = 5");
    cr_assert_lt(used_bytes(), one + one / 10);
    run("a *= 3");
    cr_assert_gt(used_bytes(), one + one / 2);
    change(tdb_snapshot_delete, "first");
    cr_assert_eq(number_at("same", "a[0]"), 0);
    change(tdb_snapshot_delete, "same");
    cr_assert_lt(used_bytes(), one + one / 10);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(snapshots, names_are_checked_and_an_abort_forgets_them)
{
    tdb_txn *txn = begin(TDB_WRITE), *at;
    MUST(tdb_snapshot_create(txn, "monday"));
    MUST_FAIL(tdb_snapshot_create(txn, "monday"), TDB_EEXIST);
    MUST_FAIL(tdb_snapshot_create(txn, ""), TDB_EINVAL);
    MUST_FAIL(tdb_snapshot_restore(txn, NULL), TDB_EINVAL);
    MUST_FAIL(tdb_snapshot_delete(txn, "mondy"), TDB_ENOTFOUND);
    cr_assert(strstr(tdb_errmsg(), "monday"));
    tdb_abort(txn);
    MUST_FAIL(tdb_begin_at(test_db, "monday", &at), TDB_ENOTFOUND);
}

Test(snapshots, restoring_keeps_the_present_under_the_first_free_name)
{
    char kept[TDB_MAX_NAME + 1];
    run("a = 1");
    change(tdb_snapshot_create, "before-restore-2");
    run("a = 2");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST_FAIL(tdb_snapshot_restore_keeping(txn, "before-restore-1", kept), TDB_ENOTFOUND);
    MUST(tdb_snapshot_restore_keeping(txn, "before-restore-2", kept));
    cr_assert_str_eq(kept, "before-restore-1");
    MUST(tdb_snapshot_restore_keeping(txn, "before-restore-2", kept));
    cr_assert_str_eq(kept, "before-restore-3");
    MUST(tdb_commit(txn));
    cr_assert_eq(number("a * 10 + at(a, 'before-restore-1')"), 12);
}

Test(snapshots, restoring_brings_back_names_shapes_and_attributes)
{
    run("a = arange(10); b = arange(3); c = arange(4); a.attrs['u'] = 1; same = arange(5)");
    change(tdb_snapshot_create, "old");
    run("resize(a, (20,)); a.attrs['u'] = 2; a.attrs['v'] = 3; del b; rename(c, 'd'); g = d * 2");

    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "a[0] = 99; f = arange(2)"));
    tdb_expr *changed = tdb_query(txn, "sum(a)"), *untouched = tdb_query(txn, "sum(same)");
    int64_t value;
    MUST(tdb_snapshot_restore(txn, "old"));
    MUST_FAIL(tdb_read(changed, &value, sizeof value), TDB_ESTALE);
    MUST(tdb_read(untouched, &value, sizeof value));
    cr_assert_eq(value, 10);
    MUST(tdb_exec(txn, "assert a.size == 10; assert sum(a) == 45; assert a.attrs['u'] == 1; assert "
                       "sum(b) + sum(c) == 9"));
    for (const char *const *gone = (const char *[]){"d", "g", "f", "a.attrs['v']", NULL}; *gone;
         gone++)
        MUST_FAIL(tdb_expr_status(tdb_query(txn, *gone)), TDB_ENOTFOUND);
    MUST(tdb_exec(txn, "b[0] = 7"));
    MUST(tdb_commit(txn));
    cr_assert_eq(number("sum(b) * 100 + sum(at(b, 'old'))"), 1003);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(snapshots, one_holds_the_writes_that_came_before_it)
{
    run("a = arange(4)");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "a[0] = 10; b = a * 2"));
    MUST(tdb_snapshot_create(txn, "between"));
    MUST(tdb_exec(txn, "a[0] = 20; del b; assert sum(at(b, 'between')) == 32"));
    MUST(tdb_commit(txn));
    cr_assert_eq(number_at("between", "sum(a) + sum(b)"), 16 + 32);
    cr_assert_eq(number("sum(a)"), 26);
    MUST(tdb_verify(test_db, NULL, NULL));
}
