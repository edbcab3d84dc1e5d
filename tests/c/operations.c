/* The operations as C spells them. Their values are checked against NumPy in tests/python. */
#include <stdatomic.h>

#include "support.h"

STORE_SUITE(operations);

#define ASSERT_READS(x, ...)                             \
    do {                                                 \
        const int64_t expected[] = {__VA_ARGS__};        \
        int64_t got[sizeof expected / sizeof *expected]; \
        MUST(tdb_read(x, got, sizeof got));              \
        cr_assert_arr_eq(got, expected, sizeof got, #x); \
    } while (0)

static tdb_txn *with_matrix(void)
{
    run("a = [[1, 2], [3, 4]]");
    return begin(TDB_WRITE);
}

Test(operations, a_rolling_mean_has_nan_where_its_window_is_short)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_query(txn, "array([0, 2, 7, 3])");
    tdb_window_side three = {.length = 3};
    tdb_expr *means = tdb_reduce("mean", tdb_rolling(x, 1, &three, TDB_OMITTED), NULL);
    means = tdb_where(tdb_unary("isnan", means), tdb_int(txn, -1), means);
    ASSERT_READS(tdb_convert(means, TDB_INT64), -1, -1, 3, 4);
    three.centered = true;
    tdb_expr *centered = tdb_rolling(x, 1, &three, 1);
    ASSERT_READS(tdb_convert(tdb_reduce("median", centered, NULL), TDB_INT64), 1, 2, 3, 5);
    MUST_FAIL(tdb_expr_status(tdb_rolling(x, 0, NULL, 1)), TDB_EINVAL);
    tdb_abort(txn);
}

Test(operations, products_and_take)
{
    tdb_txn *txn = with_matrix();
    tdb_expr *a = tdb_ref(txn, "a");
    ASSERT_READS(tdb_matmul(a, a), 7, 10, 15, 22);
    ASSERT_READS(tdb_einsum("ij,ji->i", 2, (tdb_expr *[]){a, a}), 7, 22);
    ASSERT_READS(tdb_take(a, tdb_query(txn, "[1, 1, 0]"), -1), 2, 2, 1, 4, 4, 3);
    ASSERT_READS(tdb_call(txn, "cumsum", 1, &(tdb_arg){TDB_ARG_EXPR, .expr = a}), 1, 3, 6, 10);
    MUST_FAIL(tdb_expr_status(tdb_matmul(a, tdb_ref(txn, "missing"))), TDB_ENOTFOUND);
    tdb_abort(txn);
}

Test(operations, labels)
{
    run("a = [[1, 2], [3, 4]]; a.dims = ('y', 'x'); x = [30, 10]; x.dims = 'x'");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *a = tdb_ref(txn, "a"), *twelve = tdb_int(txn, 12);
    ASSERT_READS(tdb_sel(a, 1, &(tdb_selector){"x", twelve, .match = TDB_MATCH_NEAREST}), 2, 4);
    ASSERT_READS(tdb_sel(a, 1, &(tdb_selector){"x", .to = twelve}), 1, 3);
    MUST_FAIL(tdb_expr_status(tdb_sel(a, 1, &(tdb_selector){"x", twelve})), TDB_ENOTFOUND);
    ASSERT_READS(tdb_isel(a, 1, (const char *[]){"y"}, &(tdb_index){TDB_INDEX_AT, -1}), 3, 4);
    tdb_expr *flipped = tdb_fix(tdb_flip(a, 0, NULL));
    tdb_label_state state;
    MUST(tdb_expr_label_state(tdb_binary("+", a, tdb_flip(a, 0, NULL)), 1, &state));
    cr_assert_eq(state, TDB_LABELS_LOST);
    MUST_FAIL(tdb_store("b", flipped, NULL), TDB_ESHAPE);
    MUST(tdb_exec(txn, "append(x, 5)"));
    ASSERT_READS(tdb_coord(flipped, "x"), 10, 30);
    MUST_FAIL(tdb_commit(txn), TDB_ESHAPE);
}

Test(operations, an_index_array_of_rank_zero)
{
    tdb_txn *txn = with_matrix();
    const tdb_index one = {TDB_INDEX_ARRAY, .array = tdb_int(txn, 1)}, cell[] = {one, one};
    MUST(tdb_store("s", tdb_tosparse(tdb_ref(txn, "a"), NULL), NULL));
    for (const char *const *name = (const char *[]){"a", "s", NULL}; *name; name++) {
        tdb_expr *x = tdb_ref(txn, *name);
        MUST(tdb_add_at(x, 2, cell, tdb_int(txn, 10)));
        ASSERT_READS(tdb_select(x, 2, cell), 14);
        MUST(tdb_assign(x, 1, cell, tdb_int(txn, 0)));
        ASSERT_READS(x, 1, 2, 0, 0);
    }
    tdb_abort(txn);
}

Test(operations, a_gather_goes_stale_and_a_mask_does_not)
{
    tdb_txn *txn = with_matrix();
    tdb_expr *a = tdb_ref(txn, "a"), *rows = tdb_slice(a, "[1]"), *large = tdb_slice(a, "a > 2");
    tdb_index by_itself = {TDB_INDEX_ARRAY, .array = tdb_query(txn, "a[0] - 1")};
    MUST(tdb_exec(txn, "a *= -1"));
    int64_t row[2];
    MUST_FAIL(tdb_read(rows, row, sizeof row), TDB_ESTALE);
    MUST_FAIL(tdb_assign(a, 1, &by_itself, tdb_int(txn, 0)), TDB_ESTALE);
    ASSERT_READS(large, 3, 4);
    tdb_abort(txn);
}

static void digits(void *base, size_t count, void *out, const void *x, const void *y)
{
    for (size_t i = 0; i < count; i++)
        ((int64_t *)out)[i] =
            ((const int64_t *)x)[i] * *(int64_t *)base + (y ? ((const int64_t *)y)[i] : 1);
}

Test(operations, the_callers_own_function)
{
    tdb_txn *txn = with_matrix();
    const tdb_mapper function = {TDB_INT64, TDB_INT64, digits, &(int64_t){10}};
    tdb_expr *a = tdb_ref(txn, "a"), *sparse = tdb_query(txn, "tosparse(a - 2)");
    ASSERT_READS(tdb_map(&function, a, tdb_slice(a, "0")), 11, 22, 31, 42);
    ASSERT_READS(tdb_map(&function, sparse, NULL), -9, 1, 11, 21);
    ASSERT_READS(tdb_expr_fill(tdb_map(&function, sparse, NULL)), 1);
    tdb_abort(txn);
}

Test(operations, a_function_gives_a_tuple)
{
    tdb_txn *txn = with_matrix();
    const tdb_arg mask = {TDB_ARG_EXPR, .expr = tdb_query(txn, "a > 1")};
    tdb_results found;
    MUST_FAIL(tdb_expr_status(tdb_call(txn, "nonzero", 1, &mask)), TDB_ETYPE);
    MUST(tdb_call_many(txn, "nonzero", 1, &mask, &found));
    cr_assert(found.tuple && found.count == 2);
    ASSERT_READS(found.items[1], 1, 0, 1);
    MUST(tdb_call_many(txn, "sum", 1, &mask, &found));
    cr_assert(!found.tuple && found.count == 1);
    ASSERT_READS(found.items[0], 3);
    tdb_abort(txn);
}

enum { ROWS = 1 << 16, WIDTH = 64, CHUNK_ROWS = 256 };

/* Each cell holds its row. */
static tdb_status read_rows(void *reads, const int64_t *start, const int64_t *count, void *out)
{
    ((atomic_int *)reads)[start[0] / CHUNK_ROWS]++;
    for (int64_t i = 0; i < count[0] * count[1]; i++)
        ((int64_t *)out)[i] = start[0] + i / count[1];
    return TDB_OK;
}

Test(operations, rows_in_any_order_read_each_chunk_once)
{
    static atomic_int reads[ROWS / CHUNK_ROWS];
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_from_source(txn, &(tdb_source){TDB_INT64, 2, (int64_t[]){ROWS, WIDTH},
                                                     (int64_t[]){CHUNK_ROWS, WIDTH}, true,
                                                     read_rows, .context = reads});
    tdb_expr *rows = tdb_query(txn, "uniform(0, 2**15, 5000).astype(int32)");
    tdb_expr *right = tdb_binary("==", tdb_take(x, rows, 0), tdb_slice(rows, ":, None"));
    ASSERT_READS(tdb_reduce("sum", right, NULL), 5000 * WIDTH);
    for (int chunk = 0; chunk < ROWS / CHUNK_ROWS; chunk++)
        cr_assert_eq(reads[chunk], chunk < ROWS / CHUNK_ROWS / 2, "chunk %d", chunk);
    tdb_abort(txn);
}
