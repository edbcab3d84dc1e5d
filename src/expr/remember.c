/* Nodes that keep their values in place of the way to compute them. That is what lets a loop such
 * as x = f(x) run in linear time and flat memory. Plans say when: see exec/plan/remember.c. */
#include <assert.h>

#include "expr/expr.h"

bool tdb_can_remember(const tdb_expr *x)
{
    return x->count && !x->varies && !tdb_is_view(x) && x->kind != TDB_NODE_RESULT &&
           tdb_expr_bytes(x) <= tdb_job_share(&x->txn->job, TDB_SHARE_REMEMBERED) / 2;
}

void tdb_remember(tdb_expr *x, tdb_expr *result)
{
    assert(tdb_can_remember(x) && x->copy != x &&
           (!result->count || result->kind == TDB_NODE_LAYOUT));
    assert(tdb_cell_dtype(result->dtype) == tdb_cell_dtype(x->dtype) && !result->fill == !x->fill);
    for (int i = 0; i < x->count; i++)
        tdb_release(x->operands[i]);
    x->kind = TDB_NODE_RESULT;
    x->count = 1;
    x->operands[0] = tdb_retain(result);
    x->drivers = x->zeros_win = 0;
    x->depth = tdb_depth_of(x);
}

tdb_status tdb_cut_chain(tdb_expr *x)
{
    if (tdb_is_view(x)) {
        TDB_TRY(tdb_cut_chain(x->operands[0]));
        x->depth = tdb_depth_of(x);
    } else if (tdb_can_remember(x)) {
        const size_t mark = tdb_mark(x->txn);
        tdb_expr *result = tdb_engine_of(x->txn)->compute(x);
        const tdb_status status = tdb_expr_status(result);
        if (!status && tdb_can_remember(x)) /* unless the plan has seen to it */
            tdb_remember(x, result);
        tdb_rewind(x->txn, mark);
        return status;
    }
    return TDB_OK;
}
