/* Reductions that are built from others. They use only the axes and `keepdims` of `how`. */
#pragma once

#include "expr/expr.h"

/* `weights` may be NULL. */
tdb_expr *tdb_average(tdb_expr *x, tdb_expr *weights, const tdb_reduction *how, bool skip_nan);

/* The p-norm of all cells along the axes. */
tdb_expr *tdb_vector_norm(tdb_expr *x, double p, const tdb_reduction *how);

/* Over exactly two axes: the extreme sum of a column (order 1, -1) or a row (inf, -inf). */
tdb_expr *tdb_matrix_norm(tdb_expr *x, double order, const tdb_reduction *how);
