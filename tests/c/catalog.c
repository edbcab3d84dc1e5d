/* What the catalog accepts from a caller. */
#include <stdio.h>
#include <string.h>

#include "support.h"

STORE_SUITE(catalog);

Test(catalog, any_nonzero_byte_is_a_true_fill)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_create(txn, "b", &(tdb_schema){TDB_BOOL, 1, {10}, .fill = {.u8 = 255}}));
    MUST(tdb_commit(txn));
    cr_assert_eq(number("sum(b)"), 10);
    cr_assert_eq(number("sum(~b)"), 0);
    cr_assert_eq(number("sum(arange(10)[b])"), 45);
}

Test(catalog, an_attribute_is_json_with_nan_and_infinity)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_attr_set(txn, "", "k", "[NaN,Infinity,-Infinity,\"NaN\"]"));
    const char *const others[] = {"1NaN", "1.Infinity", "-NaN", "NaN1", "\"\\u000NaN\""};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        MUST_FAIL(tdb_attr_set(txn, "", "k", others[i]), TDB_EINVAL);
    tdb_abort(txn);
}

Test(catalog, an_attribute_may_start_with_white_space)
{
    run("time = [59]; time.attrs['units'] = 'days since 2001-01-01'");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_attr_set(txn, "time", "calendar", "\n \"360_day\""));
    cr_assert_eq(number_in(txn, "time.dt.day[0]"), 30);
    tdb_abort(txn);
}

Test(catalog, an_attribute_must_fit_its_dtype)
{
    static const struct {
        const char *json, *name;
        tdb_dtype dtype;
    } cases[] = {{"[1, 128]", "int8", TDB_INT8},
                 {"-1", "uint64", TDB_UINT64},
                 {"0.5", "int32", TDB_INT32},
                 {"1e39", "float32", TDB_FLOAT32},
                 {"\"1\"", "float64", TDB_FLOAT64}};
    tdb_txn *txn = begin(TDB_WRITE);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char words[64];
        snprintf(words, sizeof words, "attribute 'k' is not numbers that fit %s", cases[i].name);
        MUST_FAIL(tdb_attr_set_as(txn, "", "k", cases[i].json, cases[i].dtype), TDB_ERANGE);
        cr_assert(strstr(tdb_errmsg(), words), "%s", tdb_errmsg());
    }
    tdb_abort(txn);
}
