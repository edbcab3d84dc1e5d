/* What plans read and hold, by the counters of real runs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exec/explain/explain.h"
#include "support.h"

enum { CHUNK = 8 * 64 * 64, CELLS = 32 * 128 * 128 };

static void set_up(void)
{
    open_test_store();
    run("let n = arange(32 * 128 * 128.0).reshape(32, 128, 128)\n"
        "a = n % 1000; rechunk(a, (8, 64, 64))\n"
        "b = n % 7; rechunk(b, (8, 64, 64))\n"
        "m = n.reshape(512, 1024)[:, :512] % 5\n"
        "s = tosparse(where(arange(512 * 512) % 11 == 0, 1.5, 0).reshape(512, 512))\n"
        "i = arange(20000) * 7 % 32");
}

TestSuite(planning, .init = set_up, .fini = remove_test_store, .timeout = 120);

static void evaluate(tdb_expr *x)
{
    tdb_cursor *cursor;
    const tdb_block *block = NULL;
    const tdb_entries *entries = NULL;
    const bool sparse = tdb_expr_sparse(x);
    MUST(sparse ? tdb_cursor_entries(x, &cursor) : tdb_cursor_blocks(x, TDB_ORDER_ANY, &cursor));
    do
        MUST(sparse ? tdb_cursor_next_entries(cursor, &entries)
                    : tdb_cursor_next_block(cursor, &block));
    while (block || entries);
    tdb_cursor_close(cursor);
}

static double scans(const tdb_txn *txn)
{
    return (double)txn->job.counters.cells_read / CELLS;
}

Test(planning, a_tensor_is_decoded_once_for_all_that_one_pass_can_serve)
{
    static const struct {
        const char *text;
        double scans;
    } cases[] = {
        {"sum(a * a + sin(a))", 1},
        {"max(a, axis=0) - min(a, axis=0)", 1},
        {"where(a > 500, a, b)", 2},
        {"sum(a, axis=0)[None] + std(a, axis=1)[:, None] + argmax(a, axis=2)[..., None]", 1},
        {"mean(a * a, axis=0) + mean(b * b, axis=0) + mean(a * b, axis=0)", 2},
        {"std(a[1:].T) + max(sin(a[1:].T) + a[1:].T)", 31.0 / 32},
        {"max(a) - min(a) + std(b)", 1},
        {"percentile(a, 90, axis=0)", 1},
        {"topk(a, 3, axis=0) + argtopk(a, 3, axis=0)", 1},
        {"let q = quantile(a, [0.25, 0.75], axis=(0, 2)); q[1] - q[0]", 1},
        {"sum((a - mean(a, axis=0)) ** 2) + max(a * b)", 3},
    };
    for (size_t i = 0; i < TDB_COUNT_OF(cases); i++) {
        tdb_txn *txn = begin(TDB_READ);
        evaluate(tdb_query(txn, cases[i].text));
        cr_expect_eq(scans(txn), cases[i].scans, "%s: %g scans", cases[i].text, scans(txn));
        tdb_abort(txn);
    }
}

Test(planning, results_too_large_to_keep_alone_still_share_a_pass)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    tdb_txn *txn = begin(TDB_READ);
    evaluate(tdb_query(txn, "max(a, axis=0) - min(a, axis=0)"));
    cr_assert_eq(scans(txn), 1);
    tdb_abort(txn);
}

Test(planning, lanes_beyond_the_budget_are_still_gathered_once)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    tdb_txn *txn = begin(TDB_READ);
    evaluate(tdb_query(txn, "percentile(a, 90, axis=0)"));
    cr_assert_eq(scans(txn), 1);
    evaluate(tdb_query(txn, "median(a)"));
    cr_assert_eq(scans(txn), 2);
    tdb_abort(txn);
}

Test(planning, several_results_are_read_in_one_pass)
{
    static double sums[32], doubled[CELLS], least[128 * 128];
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *values[] = {tdb_query(txn, "sum(a, axis=(1, 2))"), tdb_query(txn, "2 * a"),
                          tdb_query(txn, "min(a, axis=0)")};
    const tdb_buffer outs[] = {{TDB_FLOAT64, sums, 32},
                               {TDB_FLOAT64, doubled, CELLS},
                               {TDB_FLOAT64, least, sizeof least / sizeof *least}};
    MUST(tdb_read_many(3, values, outs));
    cr_assert_eq(scans(txn), 1);
    for (int i = 0; i < CELLS; i++) {
        sums[i / (128 * 128)] -= i % 1000;
        cr_assert(doubled[i] == 2 * (i % 1000) && least[i % (128 * 128)] <= i % 1000);
    }
    cr_assert_arr_eq(sums, (double[32]){0}, sizeof sums);

    MUST_FAIL(tdb_read_many(2, values, (tdb_buffer[]){outs[0], outs[0]}), TDB_ESHAPE);
    tdb_txn *other = begin(TDB_READ);
    values[1] = tdb_ref(other, "a");
    MUST_FAIL(tdb_read_many(2, values, outs), TDB_EMISUSE);
    tdb_abort(other);
    tdb_abort(txn);
}

static double total(tdb_expr *x)
{
    double sum;
    MUST(tdb_read(tdb_reduce("sum", x, NULL), &sum, sizeof sum));
    return sum;
}

Test(planning, several_results_are_computed_each_in_its_layout)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *results[4], *values[] = {tdb_query(txn, "s + 1"), tdb_query(txn, "max(b)"),
                                       tdb_query(txn, "sum(s, axis=0)"), tdb_query(txn, "b[:0]")};
    MUST(tdb_compute_many(4, values, results));
    const double entries = ceil(512 * 512 / 11.0);
    cr_assert(tdb_expr_sparse(results[0]) && !tdb_expr_sparse(results[1]));
    cr_assert_eq(total(results[0]), 1.5 * entries + 512 * 512);
    cr_assert_eq(total(results[1]), 6);
    cr_assert_eq(total(results[2]), 1.5 * entries);
    cr_assert_eq(total(results[3]), 0);
    tdb_abort(txn);
}

Test(planning, several_stores_read_the_old_tensors_and_fail_together)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_store_many(3, (const char *[]){"a", "b", "s"},
                        (tdb_expr *[]){tdb_ref(txn, "b"), tdb_ref(txn, "s"), tdb_ref(txn, "a")}));
    cr_assert_eq(number_in(txn, "max(a) + max(b) + max(s)"), 6 + 1.5 + 999);

    tdb_expr *values[] = {tdb_query(txn, "a + 1"), tdb_convert(tdb_ref(txn, "s"), TDB_INT8)};
    MUST_FAIL(tdb_store_many(2, (const char *[]){"c", "c"}, values), TDB_EINVAL);
    MUST_FAIL(tdb_store_many(2, (const char *[]){"a", "c"}, values), TDB_ERANGE);
    cr_assert_eq(number_in(txn, "max(a)"), 6);
    MUST_FAIL(tdb_expr_status(tdb_ref(txn, "c")), TDB_ENOTFOUND);
    MUST(tdb_commit(txn));
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(planning, statements_that_do_not_depend_on_each_other_share_a_pass)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "lo = min(a, axis=0); hi = max(a, axis=0); sd = std(a, axis=2)"));
    cr_assert_eq(scans(txn), 1);
    MUST(tdb_exec(txn, "x = 1; y = x + 1; x = 5; z = x + y; w = z; z = 0"));
    cr_assert_eq(number_in(txn, "1000 * x + 100 * y + 10 * z + w"), 5207);

    MUST_FAIL(tdb_exec(txn, "p = 1\nq = 2 ** (arange(3) - 1)\nr = 3"), TDB_EINVAL);
    cr_assert_not_null(strstr(tdb_errmsg(), "q = 2"), "%s", tdb_errmsg());
    MUST_FAIL(tdb_exec(txn, "t = 4\nu = absent"), TDB_ENOTFOUND);
    cr_assert_not_null(strstr(tdb_errmsg(), "u = absent"), "%s", tdb_errmsg());
    cr_assert_eq(number_in(txn, "p + t"), 5);
    MUST_FAIL(tdb_expr_status(tdb_ref(txn, "r")), TDB_ENOTFOUND);
    tdb_abort(txn);
}

#define REGRIDDING                                      \
    "pad(tosparse(m[:4, :64]), ((0, 0), (0, 4032))) @ " \
    "(arange(8192.0)[:, None, None] + m[:64, :64]).reshape(-1, 4096).T"

/* Every kind of stream, which tests/python/test_explain.py sees to. A forecast is `loose` if it
 * rests on a bound from above for the number of entries. */
static const struct kind {
    const char *stream, *text;
    bool loose;
} kinds[] = {
    {"read", "a[3:]"},
    {"memory", "a + 1"},
    {"positions", "arange(100)"},
    {"map", "sin(a) * b"},
    {"try summaries", "a > 2000"},
    {"view", "a.T"},
    {"reshape", "sin(a).reshape(128, 32, 128)"},
    {"join", "concatenate([a, b])"},
    {"compute once", "a * sin(b[0])"},
    {"select", "let x = sin(m); let y = x[2:] + x[1:-1] + x[:-2] + x[:-2][::-1]\n"
               "y[2:] + y[1:-1] + y[:-2]"},
    {"reduce", "std(a, axis=0)"},
    {"reduce", "sum(a, axis=0)[None] + std(a, axis=1)[:, None] + max(a, axis=2)[..., None]"},
    {"reduce", "todense(var(s, axis=0))", true},
    {"reduce", "sum(s)"},
    {"reduce", "a.groupby(arange(32) % 3).std()"},
    {"reduce", "a.coarsen((2, 4), axis=(1, 2)).mean()"},
    {"reduce", "bincount(int32(a).flatten())"},
    {"spread", "a.groupby(arange(32) // 8) - b[:4]"},
    {"sort entries by group", "tile(s, (1, 64)).coarsen(2).sum()", true},
    {"order lanes", "sort(a, axis=0)"},
    {"order panels of lanes", "median(concatenate([a, b, -a]))"},
    {"order lanes", "rankdata(a[:16])"},
    {"sort lanes", "median(s)"},
    {"sort lanes of entries", "sort(s, axis=0)", true},
    {"search", "searchsorted(cumsum(m[0]), a)"},
    {"search entries", "searchsorted(cumsum(m[0]), s)"},
    {"scan", "cumsum(a.reshape(-1, 4096), axis=0)"},
    {"scan entries", "cumprod(s, axis=0)", true},
    {"rolling", "a.rolling(3, axis=2).mean()"},
    {"rolling", "m.flatten().rolling(50000).var()"},
    {"rolling", "a.reshape(-1, 64).rolling(300, axis=0).median()"},
    {"rolling", "m.flatten().rolling(50000).median()"},
    {"rolling entries", "s.rolling(3, axis=1, min_periods=1).sum()", true},
    {"convolve", "sliding_window_view(float64(m), 3, axis=0) @ [1.0, 2, 3]"},
    {"windows", "sliding_window_view(m, 3, axis=0)"},
    {"windows of entries", "sliding_window_view(s, 3, axis=0)", true},
    {"top k", "argtopk(m, 50, axis=0)"},
    {"top k of entries", "argtopk(s, 50, axis=0)"},
    {"matmul", "m @ m"},
    {"gather", "m[0][i]"},
    {"gather by chunk", "a[i[:3]]"},
    {"scatter", "index_add(a[:, 0], i, sin(arange(20000 * 128.0)).reshape(20000, 128))"},
    {"read pages", "s"},
    {"entries", "tosparse(zeros(9))"},
    {"select entries", "s[5:]"},
    {"renumber entries", "s.reshape(256, 1024)"},
    {"map entries", "s * sin(m)"},
    {"reduce entries", "argmax(s, axis=1)"},
    {"sort entries", "s.T"},
    {"cache entries", "todense(s)"},
    {"make dense", "todense(s.T)"},
    {"make sparse", "tosparse(sin(m))"},
    {"find entries", "sum(s, axis=0)"},
    {"sparse @ dense", "s @ sin(m)"},
    {"sparse @ planes", REGRIDDING, true},
    {"sort entries by patch", REGRIDDING, true},
    {"sparse @ sparse", "s @ s", true},
    {"sparse.T @ dense", "s.T @ sin(m[:, :40])"},
    {"gram matrix", "cov(m)"},
    {"gram matrix", "cov(m[:, :100], rowvar=False)"},
    {"gram matrix", "cov(s, rowvar=False)", true},
    {"eigenvectors", "svd(m[:, :100], 3)[1]", true},
    {"project", "pca(s[:, :100], 3)[0]", true},
    {"iterate, with these reads twice in each step",
     "svd(tosparse(arange(4000.0))[:, None] * tosparse(arange(4000) == 7), 1)[1]", true},
    {"iterate, with these reads twice in each step",
     "svd(sin(arange(490000.0) ** 2).reshape(700, 700), 1)[1]", true},
    {"gather entries", "s[arange(512) % 5 > 0]", true},
    {"pair entries", "s[0][:, None] * s[11]", true},
    {"gather entries", "s[:, i[:512]]", true},
    {"read rows", "s[i[:3]]"},
    {"scatter entries", "index_add(s, i[:512], s)", true},
    {"diagonal", "diagonal(s)", true},
    {"omit entries", "s[s != 1.5]", true},
};

static void check_forecast(const struct kind *kind, size_t memory)
{
    enum { SLACK = 96 << 10 }; /* for padding, and for partials that had no ranges to take */
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_query(txn, kind->text);
    tdb_forecast forecast;
    MUST(tdb_forecast_open(&forecast, x));
    bool has_stream = false, reads_known = true;
    int64_t chunks = 0;
    for (size_t i = 0; i < forecast.plan.streams.count; i++) {
        const tdb_plan_step *step = &forecast.steps[i];
        has_stream |= !strcmp(step->stream->class->name, kind->stream);
        if (step->region && !tdb_stream_is_sparse(step->stream)) {
            reads_known &= !step->demand.indexed && !step->demand.has_halo &&
                           tdb_cells(step->stream->rank, step->stream->shape) == CELLS;
            chunks += step->blocks.read;
        }
    }
    tdb_plan_close(&forecast.plan);
    cr_expect(has_stream || memory, "%s has no stream '%s'", kind->text, kind->stream);

    const int64_t before = (int64_t)txn->job.held;
    memset(&txn->job.counters, 0, sizeof txn->job.counters);
    evaluate(x);
    const struct tdb_counters *real = &txn->job.counters;
    const int64_t held = tdb_max(real->most_held - before, 0);
    cr_expect(held <= forecast.intermediate +
                          (kind->loose ? SLACK : forecast.intermediate / 50 + 4096) &&
                  (kind->loose || forecast.intermediate <= held + held / 2 + SLACK),
              "%s held %ld bytes, not %ld", kind->text, held, forecast.intermediate);
    cr_expect(real->most_on_disk <= forecast.disk + SLACK &&
                  (kind->loose || !forecast.disk || real->most_on_disk),
              "%s had %ld bytes on disk, not %ld", kind->text, real->most_on_disk, forecast.disk);
    cr_expect(!reads_known || real->cells_read == chunks * CHUNK, "%s read %ld cells, not %ld",
              kind->text, real->cells_read, chunks * CHUNK);
    tdb_abort(txn);
}

Test(planning, the_forecast_of_every_kind_of_stream_comes_true)
{
    static const size_t budgets[] = {0, 4 << 20};
    for (size_t b = 0; b < TDB_COUNT_OF(budgets); b++) {
        reopen_with((tdb_options){.memory = budgets[b]});
        for (size_t i = 0; i < TDB_COUNT_OF(kinds); i++)
            check_forecast(&kinds[i], budgets[b]);
    }
}
