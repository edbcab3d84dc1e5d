/* The cursor over batches, while the transaction is used for other things. */
#include "support.h"

enum { ROWS = 10000 };

STORE_SUITE(batches);

Test(batches, are_read_ahead_beside_other_calls)
{
    run("x = arange(10000); s = tosparse(stack([x % 2, 0 * x, x + 1], axis=1))");
    reopen_with((tdb_options){.memory = 1 << 19});
    tdb_txn *txn = begin(TDB_READ);
    tdb_expr *const values[] = {tdb_query(txn, "x * 2"), tdb_ref(txn, "s")};
    const tdb_batch_options options = {.size = 300, .shuffle = true};
    const tdb_row_batch *batch;
    tdb_cursor *cursor, *abandoned;
    static int visits[ROWS];
    MUST(tdb_cursor_batches(2, values, &options, &cursor));
    MUST(tdb_cursor_batches(2, values, &options, &abandoned));
    MUST(tdb_cursor_next_batch(abandoned, &batch));
    MUST_FAIL(tdb_cursor_next_block(abandoned, &(const tdb_block *){0}), TDB_EMISUSE);
    tdb_cursor_close(abandoned);
    for (;;) {
        MUST(tdb_cursor_next_batch(cursor, &batch));
        if (!batch)
            break;
        cr_assert_eq(number_in(txn, "x[77]"), 77);
        const tdb_batch_part *sparse = &batch->parts[1];
        const int32_t *pointers = sparse->pointers, *columns = sparse->columns;
        const int64_t *doubled = batch->parts[0].values.data, *entries = sparse->values.data;
        bool right = sparse->index_dtype == TDB_INT32 && !batch->parts[0].pointers;
        for (int64_t i = 0; i < batch->size; i++) {
            const int64_t row = batch->rows[i], last = pointers[i + 1] - 1;
            visits[row]++;
            right &= doubled[i] == 2 * row && last - pointers[i] == row % 2 && columns[last] == 2 &&
                     entries[last] == row + 1;
        }
        cr_assert(right);
    }
    int once = 0;
    for (int row = 0; row < ROWS; row++)
        once += visits[row] == 1;
    cr_expect_eq(once, ROWS);
    tdb_cursor_close(cursor);
    MUST_FAIL(tdb_cursor_batches(2, values, &(tdb_batch_options){1, .worker = 1}, &cursor),
              TDB_EINVAL);
    MUST_FAIL(tdb_cursor_batches(2, values, &(tdb_batch_options){1, .rank = 1}, &cursor),
              TDB_EINVAL);
    tdb_abort(txn);
}
