/* The C interface of the writer of datasets. Its rules are tested through Python and the tool. */
#include "support.h"

STORE_SUITE(datasets);

static const char *const dims[] = {"t", "x"};

static tdb_dataset *describe(tdb_txn *txn, tdb_if_exists mode, const char *t, const char *x)
{
    tdb_dataset *dataset;
    MUST(tdb_dataset_open(txn, &(tdb_dataset_options){"g", mode}, &dataset));
    MUST(tdb_dataset_add(dataset, &(tdb_variable){"t", tdb_query(txn, t), .dims = dims}));
    MUST(tdb_dataset_add(dataset, &(tdb_variable){"x", tdb_query(txn, x), .dims = dims + 1}));
    MUST(tdb_dataset_add(dataset,
                         &(tdb_variable){"v", NULL, &(tdb_schema){TDB_INT32, 2, {1, 3}}, dims}));
    return dataset;
}

static void write_in_blocks(tdb_txn *txn, tdb_dataset *dataset, const char *left, const char *right)
{
    const tdb_awaited *awaited;
    MUST(tdb_dataset_write(dataset, &awaited));
    cr_assert_str_eq(awaited->name, "v");
    MUST(tdb_dataset_put(dataset, (int64_t[]){0, 2}, tdb_query(txn, right)));
    MUST(tdb_dataset_put(dataset, (int64_t[]){0, 0}, tdb_query(txn, left)));
    MUST(tdb_dataset_write(dataset, &awaited));
    cr_assert_null(awaited);
    MUST_FAIL(tdb_dataset_write(dataset, &awaited), TDB_EMISUSE);
    tdb_dataset_close(dataset);
}

Test(datasets, blocks_come_in_any_order_and_go_by_label)
{
    tdb_txn *txn = begin(TDB_WRITE);
    write_in_blocks(txn, describe(txn, TDB_IF_EXISTS_APPEND, "[0]", "[10, 20, 30]"), "[[1, 2]]",
                    "[[3]]");
    write_in_blocks(txn, describe(txn, TDB_IF_EXISTS_APPEND, "[1]", "[20, 30, 10]"), "[[5, 6]]",
                    "[[4]]");
    MUST(tdb_commit(txn));
    cr_assert_eq(number("all(`g/v` == [[1, 2, 3], [4, 5, 6]])"), 1);
}

Test(datasets, a_dataset_that_is_not_finished_is_taken_back)
{
    tdb_txn *txn = begin(TDB_WRITE);
    for (int fault = 0; fault < 4; fault++) {
        tdb_dataset *dataset = describe(txn, TDB_IF_EXISTS_REFUSE, "[0]", "[10, 20, 30]");
        const tdb_awaited *awaited;
        bool exists;
        MUST_FAIL(tdb_dataset_put(dataset, (int64_t[]){0, 0}, tdb_query(txn, "[[1]]")),
                  TDB_EMISUSE);
        MUST_FAIL(tdb_dataset_attr(dataset, "w", "units", "1", TDB_AUTO), TDB_ENOTFOUND);
        MUST_FAIL(tdb_dataset_write(dataset, fault ? &awaited : NULL),
                  fault ? TDB_OK : TDB_EMISUSE);
        if (fault == 1)
            MUST_FAIL(tdb_dataset_write(dataset, &awaited), TDB_EMISUSE);
        if (fault == 2)
            MUST_FAIL(tdb_dataset_put(dataset, (int64_t[]){0, 2}, tdb_query(txn, "[[1, 2]]")),
                      TDB_EMISUSE);
        tdb_dataset_close(dataset);
        MUST(tdb_exists(txn, "g/t", &exists));
        cr_assert(!exists);
    }
    MUST(tdb_commit(txn));
}

Test(datasets, a_value_brings_its_own_labels)
{
    run("x = [10, 20, 30]; x.dims = \"x\"; x.attrs[\"units\"] = \"m\"; v = [1, 2, 3]; v.dims = "
        "\"x\"");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_dataset *dataset;
    MUST(
        tdb_dataset_open(txn, &(tdb_dataset_options){.if_exists = TDB_IF_EXISTS_UPDATE}, &dataset));
    MUST(tdb_dataset_add(dataset, &(tdb_variable){"v", tdb_query(txn, "v[::-2] * 10")}));
    MUST(tdb_dataset_write(dataset, NULL));
    tdb_dataset_close(dataset);
    MUST(tdb_commit(txn));
    cr_assert_eq(number("all(v == [10, 2, 30])"), 1);
}
