/* Indexing. */
#include "exec/exec.h"

tdb_expr *tdb_select(tdb_expr *x, int count, const tdb_index *index)
{
    return tdb_select_basic(x, count, index);
}

tdb_status tdb_assign(tdb_expr *target, int count, const tdb_index *index, tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(target));
    TDB_RETURN_REWOUND(target->txn, tdb_assign_view(tdb_select_basic(target, count, index), x));
}
