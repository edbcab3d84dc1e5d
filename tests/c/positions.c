/* Looking labels up. */
#include "ops/order/order.h"
#include "support.h"

TestSuite(positions, .init = open_test_store, .fini = remove_test_store, .timeout = 120);

static void expect_vector(tdb_expr *x, size_t count, const int64_t *expected)
{
    int64_t found[8];
    MUST(tdb_read(x, found, count * sizeof *found));
    cr_expect_arr_eq(found, expected, count * sizeof *found);
}

Test(positions, the_first_of_each_is_found_and_repeats_are_told)
{
    static const char *const forms[] = {"array([5, 0, nan, 7.5, 0, 5, -0.0], float32)",
                                        "tosparse([5, 0, nan, 7.5, 0, 5, -0.0])"};
    tdb_txn *txn = begin(TDB_READ);
    for (size_t i = 0; i < TDB_COUNT_OF(forms); i++) {
        tdb_matches matches;
        tdb_expr *labels = tdb_query(txn, forms[i]);
        MUST(tdb_label_matches(labels, tdb_query(txn, "array([0, nan, 7.5, 6, 5 + 1e-9])"),
                               &matches));
        expect_vector(matches.positions, 5, (int64_t[]){1, 2, 3, -1, -1});
        expect_vector(matches.counts, 5, (int64_t[]){3, 1, 1, 0, 0});
        cr_expect_eq(matches.repeated, 1);
        MUST(tdb_label_matches(labels, tdb_query(txn, "array([7.5, 5 + 1e-9])"), &matches));
        cr_expect_eq(matches.repeated, -1);
    }
    tdb_abort(txn);
}

Test(positions, a_few_labels_cost_a_chunk_each)
{
    enum { CHUNK = 4096 };
    run("ids = 2 ** 60 - 3 * arange(1000000); rechunk(ids, (4096,))");
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *wanted = tdb_query(txn, "2 ** 60 - array([2999997, 0, 1, -5])");
    expect_vector(tdb_label_positions(tdb_ref(txn, "ids"), wanted), 4,
                  (int64_t[]){999999, 0, -1, -1});
    cr_expect_leq(txn->job.counters.cells_read, 16 * CHUNK);
    tdb_abort(txn);
}

Test(positions, many_labels_are_lined_up_in_a_small_budget)
{
    run("ids = arange(200000) * 7919 % 200003");
    reopen_with((tdb_options){.memory = 1 << 20});
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *found =
        tdb_label_positions(tdb_ref(txn, "ids"), tdb_query(txn, "float32(ids[::-1])"));
    tdb_expr *wrong = tdb_binary("!=", found, tdb_query(txn, "arange(200000)[::-1]"));
    expect_vector(tdb_reduce("sum", wrong, NULL), 1, (int64_t[]){0});
    tdb_abort(txn);
}
