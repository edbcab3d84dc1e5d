/* Groups: the cells of a tensor as groupby, resample, rolling or coarsen arranges them, waiting for
 * a reduction.
 *
 *  1. They are a node, so that `let`, tdb_fix(), tdb_call() and Python hold them as they do a
 *     tensor. Its first operand is the tensor, whose dtype and shape it has. Its parameters are
 *     `extra`.
 *  2. They have no values. No node takes them as an operand, and no plan takes them.
 *  3. tdb_reduce() and tdb_apply() hand them to their grouper, and so do the language's reductions.
 *
 * To add a kind, define a grouper and a builder that calls tdb_groups_node(), and give the builder
 * a row in the language. */
#pragma once

#include "expr/expr.h"

typedef struct tdb_grouper {
    const char *name;
    /* `op` is a reduction of expr/folds.c, or else a quantile or a percentile, which have `q`.
     * `how` is not NULL, has only options that `op` takes, and does not keep dimensions. */
    tdb_expr *(*reduce)(tdb_expr *groups, const char *op, const tdb_reduction *how);
    /* For arithmetic: at each cell of the tensor, what `values` has for its group. May be NULL. */
    tdb_expr *(*spread)(tdb_expr *groups, tdb_expr *values);
} tdb_grouper;

tdb_expr *tdb_groups_node(const tdb_grouper *grouper, int count, tdb_expr **operands,
                          const void *parameters, size_t size);

/* The axis of each side, counted from 0. There are some, and no two are the same. */
tdb_status tdb_side_axes(const tdb_expr *x, int count, const tdb_window_side *sides, int *axes);

/* TDB_ETYPE, for groups where a tensor is needed. */
tdb_status tdb_refuse_groups(const tdb_expr *groups);

/* Whether it names a median, a quantile or a percentile. */
bool tdb_is_quantile(const char *name);

/* Whether groups take the function of this name as a reduction. */
bool tdb_reduces_groups(const char *name);

/* tdb_reduce() of groups, and tdb_apply() where either operand is groups. */
tdb_expr *tdb_reduce_groups(const char *op, tdb_expr *groups, const tdb_reduction *how);
tdb_expr *tdb_apply_to_groups(tdb_op op, tdb_expr *x, tdb_expr *y);
