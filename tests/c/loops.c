/* Loops that build on their own results: the work and the memory follow the number of steps. */
#include <malloc.h>
#include <math.h>
#include <string.h>

#include "support.h"
#include "txn/txn.h"

STORE_SUITE(loops);

enum { N = 1000 };

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static double value_of(tdb_expr *x)
{
    double value;
    MUST(tdb_read(x, &value, sizeof value));
    return value;
}

/* Leave only `next` alive of what was built since `mark`. */
static void advance(tdb_expr **x, tdb_expr *next, size_t mark)
{
    MUST(tdb_expr_status(next));
    tdb_retain(next);
    tdb_rewind(tdb_expr_txn(next), mark);
    tdb_release(*x);
    *x = next;
}

static tdb_expr *smoothed(tdb_expr *x)
{
    tdb_expr *sum = tdb_binary("+", tdb_binary("+", tdb_slice(x, ":-2"), tdb_slice(x, "1:-1")),
                               tdb_slice(x, "2:"));
    tdb_expr *parts[] = {tdb_slice(x, ":1"), tdb_binary("/", sum, tdb_int(tdb_expr_txn(x), 3)),
                         tdb_slice(x, "-1:")};
    return tdb_concatenate(3, parts, 0);
}

static void check_stencil(tdb_expr *(*wrap)(tdb_txn *, const tdb_array *), int steps)
{
    static double start[N], want[N], old[N], got[N];
    for (int i = 0; i < N; i++)
        start[i] = want[i] = i % 7;
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_retain(wrap(txn, &(tdb_array){start, TDB_FLOAT64, 1, &(int64_t){N}}));
    for (int step = 0; step < steps; step++) {
        const size_t mark = tdb_mark(txn);
        advance(&x, smoothed(x), mark);
        memcpy(old, want, sizeof old);
        for (int i = 1; i < N - 1; i++)
            want[i] = (old[i - 1] + old[i] + old[i + 1]) / 3;
    }
    cr_assert_eq(value_of(tdb_slice(x, "500")), want[500]);
    const size_t before = heap_in_use();
    tdb_cursor *cursor;
    MUST(tdb_cursor_blocks(x, TDB_ORDER_ANY, &cursor));
    cr_assert_lt(heap_in_use(), before + (16 << 20), "the open plan is too large");
    tdb_cursor_close(cursor);
    MUST(tdb_read(x, got, sizeof got));
    cr_assert_arr_eq(got, want, sizeof got);
    tdb_abort(txn);
}

Test(loops, a_stencil_over_values_that_may_change_has_a_small_plan)
{
    check_stencil(tdb_wrap, 100);
}

Test(loops, a_stencil_over_fixed_values_has_no_limit_of_depth)
{
    check_stencil(tdb_wrap_fixed, 1000);
}

/* A matrix in which cell (i, j) is 1 / (1 + i + j), and that counts its readings. */
enum { SIDE = 40 };

/* numpy.linalg.eigvalsh(scipy.linalg.hilbert(40))[-1] */
#define LARGEST_EIGENVALUE 2.0383668353150224

static tdb_status read_matrix(void *cells, const int64_t *start, const int64_t *count, void *out)
{
    for (int64_t i = 0; i < count[0]; i++)
        for (int64_t j = 0; j < count[1]; j++)
            ((double *)out)[i * count[1] + j] = 1.0 / (double)(1 + start[0] + i + start[1] + j);
    *(int64_t *)cells += count[0] * count[1];
    return TDB_OK;
}

static tdb_expr *matrix(tdb_txn *txn, bool fixed, int64_t *cells)
{
    return tdb_from_source(txn,
                           &(tdb_source){TDB_FLOAT64, 2, (int64_t[]){SIDE, SIDE},
                                         .read = read_matrix, .context = cells, .fixed = fixed});
}

static tdb_expr *norm(tdb_expr *x)
{
    return tdb_unary("sqrt", tdb_reduce("sum", tdb_binary("*", x, x), NULL));
}

static void check_power_iteration(bool sparse)
{
    int64_t cells = 0;
    size_t early = 0;
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *a = matrix(txn, true, &cells), *x = tdb_retain(tdb_query(txn, "ones(40)"));
    a = sparse ? tdb_tosparse(a, NULL) : a;
    for (int step = 0; step < 1000; step++) {
        const size_t mark = tdb_mark(txn);
        tdb_expr *y = tdb_matmul(a, x), *next = tdb_binary("/", y, norm(y));
        cr_assert(value_of(norm(tdb_binary("-", next, x))) < 1e-12 || step < 50);
        advance(&x, next, mark);
        early = step == 100 ? heap_in_use() : early;
    }
    cr_assert_eq(cells, 1000 * SIDE * SIDE, "each step reads the matrix once");
    cr_assert_leq(heap_in_use(), early + (64 << 10));
    cr_assert_float_eq(value_of(norm(tdb_matmul(a, x))), LARGEST_EIGENVALUE, 1e-12);
    tdb_abort(txn);
}

Test(loops, an_iteration_that_tests_for_convergence_does_each_product_once)
{
    check_power_iteration(false);
    check_power_iteration(true);
}

Test(loops, a_chain_of_cheap_steps_stays_short)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_retain(tdb_query(txn, "zeros(100)"));
    size_t early = 0;
    double want = 0;
    const size_t mark = tdb_mark(txn);
    for (int step = 0; step < 5000; step++) {
        advance(&x, tdb_binary("+", x, tdb_query(txn, "arange(100.0)")), mark);
        cr_assert_eq(value_of(tdb_reduce("max", x, NULL)), want += 99);
        early = step == 200 ? heap_in_use() : early;
    }
    cr_assert_leq(heap_in_use(), early + (512 << 10));
    tdb_abort(txn);
}

Test(loops, what_may_change_is_computed_each_time)
{
    int64_t cells = 0;
    double values[] = {1, 2};
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *wrapped = tdb_wrap(txn, &(tdb_array){values, TDB_FLOAT64, 1, &(int64_t){2}});
    tdb_expr *sum = tdb_reduce("sum", wrapped, NULL);
    tdb_expr *top = tdb_reduce("max", matrix(txn, false, &cells), NULL);
    cr_assert_eq(value_of(sum) + value_of(top), 4);
    values[1] = 5;
    cr_assert_eq(value_of(sum) + value_of(top), 7);
    cr_assert_eq(cells, 2 * SIDE * SIDE);

    for (int step = 0; step < 5000; step++)
        wrapped = tdb_unary("negative", wrapped);
    MUST_FAIL(tdb_expr_status(wrapped), TDB_ELIMIT);
    tdb_abort(txn);
}

Test(loops, an_open_cursor_outlives_what_its_nodes_let_go_of)
{
    tdb_txn *txn = begin(TDB_READ);
    const size_t mark = tdb_mark(txn);
    tdb_expr *x = NULL;
    advance(&x, tdb_query(txn, "cumsum(negative(arange(10.0)))"), mark);
    tdb_cursor *cursor;
    const tdb_block *block;
    MUST(tdb_cursor_blocks(x, TDB_ORDER_ANY, &cursor));
    cr_assert_eq(value_of(tdb_reduce("min", x, NULL)), -45);
    tdb_rewind(txn, mark);
    MUST(tdb_cursor_next_block(cursor, &block));
    cr_assert_eq(((const double *)block->array.data)[4], -10);
    tdb_cursor_close(cursor);
    tdb_abort(txn);
}

Test(loops, a_script_in_a_writer_may_test_for_convergence_at_every_step)
{
    run("a = 1 / (1 + arange(40)[:, None] + arange(40))");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_scope *scope;
    MUST(tdb_scope_open(txn, &scope));
    MUST(tdb_scope_exec(scope, "let x = ones(40)", NULL, NULL));
    for (int step = 0; step < 1000; step++)
        MUST(tdb_scope_exec(scope,
                            "let old = x; let y = a @ x; let x = y / norm(y)\n"
                            "assert norm(x - old) < 100",
                            NULL, NULL));
    cr_assert_eq(txn->job.counters.cells_read, 1000 * SIDE * SIDE);
    cr_assert_float_eq(value_of(tdb_scope_query(scope, "norm(a @ x)")), LARGEST_EIGENVALUE, 1e-12);
    tdb_scope_close(scope);
    tdb_abort(txn);
}
