/* The parts of the C interface that the language does not reach. */
#include <malloc.h>
#include <string.h>

#include "support.h"

STORE_SUITE(api);

Test(api, an_error_travels_through_builders_and_spares_the_transaction)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "weights = ones(3)"));
    tdb_expr *sum =
        tdb_reduce("sum", tdb_binary("+", tdb_slice(tdb_ref(txn, "wieghts"), "::2"), NULL), NULL);
    MUST_FAIL(tdb_store("b", sum, NULL), TDB_ENOTFOUND);
    cr_assert_str_eq(tdb_errmsg(), "there is no tensor 'wieghts'; did you mean 'weights'?");
    cr_assert_eq(tdb_errdetail(), TDB_DETAIL_MISSPELLED);
    MUST(tdb_commit(txn));
    cr_assert_eq(number("sum(weights)"), 3);
}

Test(api, views_follow_writes_and_computed_expressions_go_stale)
{
    tdb_txn *txn = begin(TDB_WRITE);
    int64_t value;
    MUST(tdb_exec(txn, "a = arange(4)"));
    tdb_expr *view = tdb_slice(tdb_ref(txn, "a"), "2"), *computed = tdb_unary("-", view),
             *held = tdb_compute(computed);
    MUST(tdb_set(txn, "a", (int64_t[]){-2}, TDB_FLOAT64, &(double){9}));
    MUST(tdb_read(view, &value, sizeof value));
    cr_assert_eq(value, 9);
    MUST_FAIL(tdb_read(computed, &value, sizeof value), TDB_ESTALE);
    MUST(tdb_read(held, &value, sizeof value));
    cr_assert_eq(value, -2);
    MUST(tdb_exec(txn, "resize(a, 2)"));
    MUST_FAIL(tdb_read(view, &value, sizeof value), TDB_ESTALE);
    tdb_abort(txn);
}

Test(api, single_elements_are_checked_and_the_last_write_wins)
{
    enum { SIDE = 300 };
    static int16_t expected[SIDE][SIDE], stored[SIDE][SIDE];
    reopen_with((tdb_options){.memory = 1 << 20});
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_create(txn, "a", &(tdb_schema){TDB_INT16, 2, {SIDE, SIDE}, {50, 70}}));
    uint64_t seed = 3;
    for (int32_t i = 0, back; i < 20000; i++) {
        int64_t index[] = {(int64_t)(next_random(&seed) % SIDE),
                           (int64_t)(next_random(&seed) % SIDE)};
        MUST(tdb_set(txn, "a", index, TDB_INT32, &i));
        expected[index[0]][index[1]] = (int16_t)i;
        if (i % 5000 == 0) {
            MUST(tdb_get(txn, "a", index, TDB_INT32, &back));
            cr_assert_eq(back, i);
        }
    }
    MUST_FAIL(tdb_set(txn, "a", (int64_t[]){0, 0}, TDB_INT32, &(int32_t){40000}), TDB_ERANGE);
    MUST_FAIL(tdb_set(txn, "a", (int64_t[]){0, SIDE}, TDB_INT32, &(int32_t){1}), TDB_EINDEX);
    MUST(tdb_read(tdb_ref(txn, "a"), stored, sizeof stored));
    cr_assert(!memcmp(stored, expected, sizeof stored));
    MUST(tdb_commit(txn));
}

Test(api, strided_and_misaligned_buffers_go_both_ways)
{
    char in[1 + 6 * sizeof(double)], out[1 + 12 * sizeof(double)] = {0};
    memcpy(in + 1, (double[]){1, 2, 3, 4, 5, 6}, sizeof in - 1);
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_array columns_backwards = {in + 1 + 32, TDB_FLOAT64, 2, (int64_t[]){2, 3},
                                   (int64_t[]){8, -16}};
    MUST(tdb_store("a", tdb_wrap(txn, &columns_backwards), NULL));
    MUST(tdb_read_strided(tdb_unary("-", tdb_ref(txn, "a")), out + 1, (int64_t[]){48, 16}));
    const double expected[] = {-5, 0, -3, 0, -1, 0, -6, 0, -4, 0, -2, 0};
    cr_assert(!memcmp(out + 1, (const char *)expected, sizeof expected));
    tdb_abort(txn);
}

Test(api, a_read_converts_to_the_buffers_dtype_or_refuses)
{
    double total;
    int8_t narrow[3];
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *x = tdb_query(txn, "array([1, 2, 300])");
    MUST(tdb_read_as(tdb_reduce("sum", x, NULL), TDB_FLOAT64, &total, 1));
    cr_expect_eq(total, 303);
    MUST(tdb_read_as(tdb_slice(x, ":2"), TDB_INT8, narrow, 2));
    cr_expect_arr_eq(narrow, ((int8_t[]){1, 2}), 2);
    MUST_FAIL(tdb_read_as(x, TDB_INT8, narrow, 3), TDB_ERANGE);
    MUST_FAIL(tdb_read_as(tdb_float(txn, 0.5), TDB_INT8, narrow, 1), TDB_ERANGE);
    MUST_FAIL(tdb_read_as(x, TDB_FLOAT64, &total, 1), TDB_ESHAPE);
    MUST_FAIL(tdb_read_as(x, TDB_AUTO, narrow, 3), TDB_ETYPE);
    MUST_FAIL(tdb_read_as(x, TDB_STR, narrow, 3), TDB_ETYPE);
    MUST_FAIL(tdb_read_as(tdb_text_constant(txn, "1"), TDB_INT8, narrow, 1), TDB_ETYPE);
    MUST_FAIL(tdb_read_as(tdb_ref(txn, "absent"), TDB_INT8, narrow, 1), TDB_ENOTFOUND);
    tdb_abort(txn);
}

Test(api, blocks_cover_each_cell_once_and_in_order_when_asked)
{
    enum { ROWS = 90, COLUMNS = 700 };
    reopen_with((tdb_options){.memory = 64 << 10});
    run("a = arange(63000).reshape(90, 700); rechunk(a, (32, 16))");
    tdb_txn *txn = begin(TDB_READ);
    for (tdb_order order = TDB_ORDER_ANY; order <= TDB_ORDER_ROW_MAJOR; order++) {
        tdb_cursor *cursor;
        int64_t seen = 0, total = 0, blocks = 0;
        MUST(tdb_cursor_blocks(tdb_ref(txn, "a"), order, &cursor));
        for (const tdb_block *b; !tdb_cursor_next_block(cursor, &b) && b; blocks++)
            for (int64_t i = 0; i < b->array.shape[0] * b->array.shape[1]; i++, seen++) {
                int64_t value = ((const int64_t *)b->array.data)[i], width = b->array.shape[1];
                if (value != (b->start[0] + i / width) * COLUMNS + b->start[1] + i % width ||
                    (order && value != seen))
                    cr_assert_fail("cell %ld of block %ld is %ld", i, blocks, value);
                total += value;
            }
        cr_assert(blocks > 1 && seen == (int64_t)ROWS * COLUMNS && total == seen * (seen - 1) / 2);
        tdb_cursor_close(cursor);
    }
    tdb_abort(txn);
}

static tdb_status read_sums(void *calls, const int64_t *start, const int64_t *count, void *out)
{
    for (int64_t i = 0; i < count[0] * count[1]; i++)
        ((int32_t *)out)[i] = (int32_t)(1000 * (start[0] + i / count[1]) + start[1] + i % count[1]);
    ++*(int *)calls;
    return start[0] + count[0] > 90 ? tdb_fail(TDB_EIO, "the tape ends here") : TDB_OK;
}

Test(api, a_source_is_read_only_where_needed_and_its_failure_is_passed_on)
{
    int calls = 0;
    int32_t picked[2][3];
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *x = tdb_from_source(txn, &(tdb_source){TDB_INT32, 2, (int64_t[]){100, 500},
                                                     .read = read_sums, .context = &calls});
    MUST(tdb_read(tdb_slice(x, "7:2:-3, 10:31:10"), picked, sizeof picked));
    cr_assert(!memcmp(picked, (int32_t[]){7010, 7020, 7030, 4010, 4020, 4030}, sizeof picked) &&
              calls == 1);
    MUST_FAIL(tdb_store("a", x, NULL), TDB_EIO);
    cr_assert_str_eq(tdb_errmsg(), "the tape ends here");
    tdb_abort(txn);
}

static void scaled_difference(void *factor, size_t count, void *out, const void *x, const void *y)
{
    for (size_t i = 0; i < count; i++)
        ((double *)out)[i] =
            *(double *)factor * (((const float *)x)[i] - (y ? ((const float *)y)[i] : 0));
}

Test(api, own_functions_broadcast_and_fuse)
{
    tdb_txn *txn = begin(TDB_READ);
    const tdb_mapper function = {TDB_FLOAT32, TDB_FLOAT64, scaled_difference, &(double){0.5}};
    tdb_expr *line = tdb_query(txn, "arange(3000)");
    double total;
    MUST(tdb_read(tdb_reduce("sum", tdb_map(&function, line, NULL), NULL), &total, sizeof total));
    cr_assert_eq(total, 0.5 * 2999 * 3000 / 2);
    MUST(tdb_read(tdb_reduce("max", tdb_map(&function, tdb_slice(line, ":4, None"), line), NULL),
                  &total, sizeof total));
    cr_assert_eq(total, 1.5);
    tdb_abort(txn);
}

Test(api, rewinding_keeps_a_loop_in_constant_memory)
{
    run("a = arange(100)");
    tdb_txn *txn = begin(TDB_READ);
    size_t mark = tdb_mark(txn), used = 0;
    tdb_expr *doubled = tdb_retain(tdb_query(txn, "a * 2"));
    for (int64_t i = 0, value; i < 20000; i++) {
        tdb_rewind(txn, mark);
        if (tdb_read(tdb_slice(doubled, "%d", (int)(i % 100)), &value, sizeof value) ||
            value != 2 * (i % 100))
            cr_assert_fail("read %ld went wrong: %s", i, tdb_errmsg());
        used = i == 100 ? mallinfo2().uordblks : used;
    }
    cr_assert_leq(mallinfo2().uordblks, used + 65536);
    tdb_release(doubled);
    tdb_abort(txn);
}

static bool refuse(void *calls, const tdb_progress *progress)
{
    *(int *)calls += progress->done <= progress->total;
    return false;
}

Test(api, a_long_call_reports_progress_and_can_be_canceled)
{
    int calls = 0;
    double never;
    reopen_with((tdb_options){.progress = refuse, .progress_context = &calls});
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_read(tdb_query(txn, "sum(sin(arange(10**14)))"), &never, sizeof never),
              TDB_ECANCELED);
    cr_assert_eq(calls, 1);
    cr_assert_eq(number_in(txn, "sum(arange(4))"), 6);
    tdb_abort(txn);
}

Test(api, a_long_call_that_summaries_answer_can_be_canceled)
{
    int calls = 0;
    float never[2];
    run("create('x', (2, 2**50), float32, chunks=(1, 2**16))");
    reopen_with((tdb_options){.progress = refuse, .progress_context = &calls});
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_read(tdb_query(txn, "max(x, axis=1)"), never, sizeof never), TDB_ECANCELED);
    tdb_abort(txn);
}

Test(api, the_deepest_expressions_evaluate_and_deeper_ones_are_refused)
{
    run("a = arange(6.0).reshape(2, 3)");
    tdb_txn *txn = begin(TDB_WRITE); /* a reader would evaluate the chain as it grows */
    for (int kind = 0; kind < 3; kind++) {
        tdb_expr *x = tdb_ref(txn, "a"), *next = x;
        for (; !tdb_expr_status(tdb_reduce("max", next, NULL));) {
            x = next;
            next = kind == 0 ? tdb_binary("maximum", x, x)
                   : kind == 1
                       ? tdb_reduce("max", x, &(tdb_reduction){0, (int[]){0}})
                       : tdb_binary("maximum", tdb_flip(x, 0, NULL),
                                    tdb_reshape(tdb_transpose(x, 0, NULL), 2, (int64_t[]){2, 3}));
        }
        MUST_FAIL(tdb_expr_status(tdb_reduce("max", next, NULL)), TDB_ELIMIT);
        double most;
        MUST(tdb_read(tdb_reduce("max", x, NULL), &most, sizeof most));
        cr_assert_eq(most, 5);
    }
    tdb_abort(txn);
}

static bool find_clip(void *found, const tdb_signature *signature)
{
    if (!strcmp(signature->name, "clip"))
        *(bool *)found = signature->gives_tensor && signature->count == 3 &&
                         !signature->parameters[0].optional && signature->parameters[2].optional &&
                         !strcmp(signature->parameters[2].name, "max") &&
                         !strcmp(signature->text, "clip(x, min=None, max=None)");
    return true;
}

static bool find_clip_as_text(void *found, const char *text)
{
    *(bool *)found |= !strcmp(text, "clip(x, min=None, max=None)");
    return true;
}

Test(api, signatures_are_texts)
{
    bool found = false;
    cr_assert_eq(tdb_function_list(find_clip_as_text, &found), TDB_OK);
    cr_assert(found);
}

Test(api, signatures_are_structures)
{
    bool found = false;
    cr_assert_eq(tdb_signature_list(find_clip, &found), TDB_OK);
    cr_assert(found);
}
