/* Element-wise functions that are a few operations, which the executor fuses anyway. */
#pragma once

#include "expr/expr.h"

/* Shorthand for builders: TDB_DO(add, x, y), TDB_DO1(exp, x). */
#define TDB_DO(op, x, y) tdb_apply(TDB_OP_##op, x, y)
#define TDB_DO1(op, x) tdb_apply(TDB_OP_##op, x, NULL)

static inline tdb_expr *tdb_flatten(tdb_expr *x)
{
    return tdb_reshape(x, 1, (int64_t[]){-1});
}

/* `base`, `low` and `high` may be NULL. */
tdb_expr *tdb_log_base(tdb_expr *x, tdb_expr *base);
tdb_expr *tdb_clip(tdb_expr *x, tdb_expr *low, tdb_expr *high);
tdb_expr *tdb_round(tdb_expr *x, int64_t decimals);
tdb_expr *tdb_angle(tdb_expr *x);
tdb_expr *tdb_isclose(tdb_expr *x, tdb_expr *y, double relative, double absolute, bool equal_nan);
tdb_expr *tdb_array_equal(tdb_expr *x, tdb_expr *y, bool equal_nan);
