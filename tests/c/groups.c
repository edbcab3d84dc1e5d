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
    tdb_expr *months = tdb_groupby(x, 1, &(tdb_group_by){"time.month"});
    cr_assert(tdb_expr_grouped(months) && !tdb_expr_grouped(x));
    tdb_expr *means = tdb_reduce("mean", months, NULL);
    EXPECT(means, 1, 2, 4, 5, 7, 8, 10, 11);
    cr_expect_str_eq(tdb_expr_dim(means, 0), "month");
    EXPECT(tdb_slice(tdb_binary("-", months, means), ":, 0"), -1, 1, 0, -1, 1, 0);

    tdb_expr *quarters = tdb_resample(x, "time", "QS");
    EXPECT(tdb_reduce("percentile", quarters, &(tdb_reduction){.q = tdb_int(txn, 25)}), 2, 3, 10,
           11);
    EXPECT(tdb_call(txn, "median", 1, &(tdb_arg){TDB_ARG_EXPR, .expr = quarters}), 4, 5, 10, 11);
    tdb_expr *blocks = tdb_coarsen(
        x, 2, (tdb_window_side[]){{"time", 4}, {.axis = -1, .length = 2}}, TDB_BOUNDARY_PAD);
    EXPECT(tdb_reduce("sum", blocks, NULL), 28, 38);
    tdb_abort(txn);
}

Test(groups, take_dimensions_by_name)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_ref(txn, "x");
    const tdb_reduction sites = {1, .dims = (const char *[]){"site"}};
    EXPECT(tdb_reduce("sum", x, &sites), 1, 5, 9, 13, 17, 21);
    EXPECT(tdb_reduce("median", x, &sites), 0.5, 2.5, 4.5, 6.5, 8.5, 10.5);
    tdb_expr *sums =
        tdb_reduce("sum", tdb_groupby(x, 1, &(tdb_group_by){"time.month", .dim = "m"}), &sites);
    EXPECT(sums, 6, 9, 30, 21);
    cr_expect_str_eq(tdb_expr_dim(sums, 0), "m");
    tdb_expr *pairs = tdb_rolling(x, 1, &(tdb_window_side){"site", 2}, 1);
    EXPECT(tdb_slice(tdb_reduce("sum", pairs, NULL), "1"), 2, 5);

    const tdb_window_side twice[] = {{"time", 2}, {.length = 3}},
                          centered = {"time", 2, .centered = true};
    MUST_FAIL(tdb_expr_status(tdb_rolling(x, 2, twice, 1)), TDB_ESHAPE);
    MUST_FAIL(tdb_expr_status(tdb_coarsen(x, 1, &centered, TDB_BOUNDARY_PAD)), TDB_EINVAL);
    MUST_FAIL(tdb_expr_status(tdb_rolling(x, 1, &(tdb_window_side){"tim", 2}, 1)), TDB_ENOTFOUND);
    MUST_FAIL(tdb_expr_status(tdb_resample(x, NULL, "MS")), TDB_ENOTFOUND);
    MUST_FAIL(tdb_expr_status(tdb_reduce("sum", sums, &sites)), TDB_ENOTFOUND);
    MUST_FAIL(
        tdb_expr_status(tdb_reduce("sum", x, &(tdb_reduction){1, &(int){0}, .dims = sites.dims})),
        TDB_EINVAL);
    MUST_FAIL(tdb_expr_status(tdb_groupby(x, 1, &(tdb_group_by){"time", x})), TDB_EINVAL);
    tdb_abort(txn);
}

Test(groups, a_call_takes_a_dict_and_checks_it)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_arg three = {TDB_ARG_INT, "time", 3};
    tdb_arg args[] = {{TDB_ARG_EXPR, .expr = tdb_ref(txn, "x")},
                      {TDB_ARG_DICT, .items = &three, .count = 1}};
    EXPECT(tdb_reduce("sum", tdb_call(txn, "coarsen", 2, args), NULL), 6, 9, 24, 27);
    three.keyword = NULL;
    MUST_FAIL(tdb_expr_status(tdb_call(txn, "coarsen", 2, args)), TDB_EINVAL);
    args[1].kind = TDB_ARG_SLICE;
    MUST_FAIL(tdb_expr_status(tdb_call(txn, "delete", 2, args)), TDB_EINVAL);
    args[1].kind = TDB_ARG_TEXT;
    MUST_FAIL(tdb_expr_status(tdb_call(txn, "groupby", 2, args)), TDB_EINVAL);
    tdb_abort(txn);
}

Test(groups, dates_are_told_from_numbers_and_compare_with_text)
{
    bool dated;
    int32_t late;
    float sum;
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_ref(txn, "x"), *time = tdb_coord(x, "time");
    cr_assert(!tdb_expr_dated(time, &dated) && dated);
    cr_assert(!tdb_expr_dated(x, &dated) && !dated);
    tdb_expr *counts[] = {
        tdb_reduce("sum", tdb_binary(">", time, tdb_text_constant(txn, "2001-02")), NULL),
        tdb_reduce("sum", x, NULL)};
    MUST(tdb_read_many(2, counts, (tdb_buffer[]){{TDB_INT32, &late, 1}, {TDB_FLOAT32, &sum, 1}}));
    cr_assert(late == 3 && sum == 66);
    tdb_abort(txn);
}

Test(groups, are_no_tensor_and_go_stale)
{
    double values[12];
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *weeks = tdb_resample(tdb_ref(txn, "x"), "time", "W"), *fixed = tdb_fix(weeks);
    MUST_FAIL(tdb_read(weeks, values, sizeof values), TDB_ETYPE);
    MUST_FAIL(tdb_store("y", weeks, NULL), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_unary("sin", weeks)), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_reduce("quantile", weeks, NULL)), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_reduce("mode", weeks, NULL)), TDB_ENOTFOUND);
    MUST_FAIL(tdb_expr_status(tdb_reduce("sum", tdb_resample(weeks, "time", "W"), NULL)),
              TDB_ETYPE);
    MUST(tdb_exec(txn, "x[0] = 100"));
    MUST_FAIL(tdb_expr_status(tdb_reduce("max", weeks, NULL)), TDB_ESTALE);
    EXPECT(tdb_slice(tdb_reduce("max", fixed, NULL), "0"), 0, 1);
    tdb_abort(txn);
}
