#include "exec/read/cursor.h"

#include "exec/exec.h"

tdb_status tdb_cursor_open(tdb_expr *x, size_t bytes, void (*release)(tdb_cursor *),
                           tdb_status (*start)(tdb_cursor *, const void *), const void *context,
                           tdb_cursor **cursor)
{
    *cursor = NULL;
    TDB_TRY(tdb_check_numbers(x));
    tdb_cursor *made = *cursor = tdb_alloc_zero(bytes);
    if (!made)
        return TDB_ENOMEM;
    made->release = release;
    tdb_status status = tdb_plan_open(&made->plan, x);
    if (!status) {
        made->root = tdb_retain(x);
        made->clock = x->txn->clock;
        status = tdb_plan_pause(&made->plan, start(made, context));
    }
    if (status) {
        tdb_cursor_close(made);
        *cursor = NULL;
    }
    return status;
}

tdb_status tdb_cursor_check(tdb_cursor *cursor, void (*release)(tdb_cursor *))
{
    if (!cursor || cursor->release != release)
        return TDB_FAIL(TDB_EMISUSE, "the cursor is NULL, or of the other kind");
    TDB_TRY(tdb_txn_status(cursor->plan.txn));
    return cursor->plan.txn->clock == cursor->clock
               ? TDB_OK
               : tdb_expr_check_unwritten(cursor->root, cursor->clock);
}

void tdb_cursor_close(tdb_cursor *cursor)
{
    if (!cursor)
        return;
    cursor->release(cursor);
    tdb_plan_close(&cursor->plan);
    tdb_release(cursor->root);
    tdb_free(cursor);
}
