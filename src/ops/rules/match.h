/* Questions that several rules ask of a node. */
#pragma once

#include "expr/expr.h"

static inline bool tdb_is_op(const tdb_expr *x, tdb_op op)
{
    return x->kind == TDB_NODE_OP && x->op == op;
}

/* Whether every cell of `x` is that number, which may be NaN. */
bool tdb_is_number(const tdb_expr *x, double number);

/* Whether `x` shows each cell of its operand once, in any order. */
bool tdb_only_reorders(const tdb_expr *x);

/* Whether both are views that show their operands in the same way. */
bool tdb_same_view(const tdb_expr *a, const tdb_expr *b);

/* `x`, if `test` is ~isnan(x) or, unless `present`, isnan(x); and otherwise NULL. */
tdb_expr *tdb_tested_for_nan(const tdb_expr *test, bool present);

/* `x`, if the node is `x` with `number` in place of each NaN; and otherwise NULL. */
tdb_expr *tdb_filled_with(const tdb_expr *node, double number);

/* Whether it is a dense step on dense cells, which means the same on operands of another shape. */
bool tdb_is_plain_step(const tdb_expr *x);

/* Whether two such steps do the same to their operands. */
bool tdb_same_step(const tdb_expr *a, const tdb_expr *b);

/* Such a step on other operands. */
tdb_expr *tdb_step_on(const tdb_expr *step, tdb_expr **operands);
