/* groupby, resample and coarsen through their own builders. */
#include "support.h"

static void set_up(void)
{
    open_test_store();
    run("time = arange(6) * 20; time.dims = ('time',); time.attrs['units'] = 'days since "
        "2001-01-01'\n"
        "x = arange(12.0).reshape(6, 2); x.dims = ('time', 'site')");
}

TestSuite(groups, .init = set_up, .fini = remove_test_store, .timeout = 120);

#define EXPECT(x, ...)                                   \
    do {                                                 \
        const double expected[] = {__VA_ARGS__};         \
        double got[sizeof expected / sizeof *expected];  \
        MUST(tdb_read(x, got, sizeof got));              \
        cr_expect_arr_eq(got, expected, sizeof got, #x); \
    } while (0)

Test(groups, are_reduced_as_a_tensor_is)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_ref(txn, "x");
    tdb_expr *months = tdb_groupby(x, 1, &(tdb_group_by){.name = "time.month"});
    cr_assert(tdb_expr_grouped(months) && !tdb_expr_grouped(x));
    tdb_expr *means = tdb_reduce("mean", months, NULL);
    EXPECT(means, 1, 2, 4, 5, 7, 8, 10, 11);
    cr_expect_str_eq(tdb_expr_dim(means, 0), "month");
    EXPECT(tdb_slice(tdb_binary("-", months, means), ":, 0"), -1, 1, 0, -1, 1, 0);

    tdb_expr *quarters = tdb_resample(x, 0, "QS");
    EXPECT(tdb_reduce("percentile", quarters, &(tdb_reduction){.q = tdb_int(txn, 25)}), 2, 3, 10,
           11);
    EXPECT(tdb_call(txn, "median", 1, &(tdb_arg){TDB_ARG_EXPR, .expr = quarters}), 4, 5, 10, 11);
    tdb_expr *blocks = tdb_coarsen(x, 2, (int[]){0, -1}, (int64_t[]){4, 2}, TDB_BOUNDARY_PAD);
    EXPECT(tdb_reduce("sum", blocks, NULL), 28, 38);
    tdb_abort(txn);
}

Test(groups, are_no_tensor_and_go_stale)
{
    double values[12];
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *weeks = tdb_resample(tdb_ref(txn, "x"), 0, "W"), *fixed = tdb_fix(weeks);
    MUST_FAIL(tdb_read(weeks, values, sizeof values), TDB_ETYPE);
    MUST_FAIL(tdb_store("y", weeks, NULL), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_unary("sin", weeks)), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_reduce("quantile", weeks, NULL)), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_reduce("mode", weeks, NULL)), TDB_ENOTFOUND);
    MUST_FAIL(tdb_expr_status(tdb_reduce("sum", tdb_resample(weeks, 0, "W"), NULL)), TDB_ETYPE);
    MUST(tdb_exec(txn, "x[0] = 100"));
    MUST_FAIL(tdb_expr_status(tdb_reduce("max", weeks, NULL)), TDB_ESTALE);
    EXPECT(tdb_slice(tdb_reduce("max", fixed, NULL), "0"), 0, 1);
    tdb_abort(txn);
}
