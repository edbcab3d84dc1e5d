/* The builders of this folder that are not public. An optional operand may be NULL. */
#pragma once

#include "expr/expr.h"

/* product/dense.c: the operands have the result's rank and dtype, and `shape` is the result's. */
tdb_expr *tdb_dense_matmul(tdb_expr *a, tdb_expr *b, int64_t *shape);
extern const struct tdb_operator tdb_dense_product;

/* product/contract.c */
tdb_expr *tdb_tensordot(tdb_expr *a, tdb_expr *b, int count, const int *a_axes, const int *b_axes);
tdb_expr *tdb_dot(tdb_expr *a, tdb_expr *b);

/* gather/diagonal.c */
tdb_expr *tdb_diagonal(tdb_expr *x, int64_t offset, int first, int second);

/* index/take.c */
tdb_expr *tdb_take_along_axis(tdb_expr *x, tdb_expr *indices, int axis);
tdb_expr *tdb_index_add(tdb_expr *x, tdb_expr *index, tdb_expr *source, int axis);
tdb_expr *tdb_scatter_add(tdb_expr *x, tdb_expr *index, tdb_expr *source, int axis);

/* gather/nonzero.c, mask.c and omit.c. These evaluate their masks. */

/* The coordinates of the cells that are not zero, in row-major order: one vector for each axis. */
tdb_status tdb_nonzero(tdb_expr *x, tdb_expr **coordinates);
tdb_expr *tdb_argwhere(tdb_expr *x);

/* The cells of a dense `x` under a mask of its shape; for NULL, their flat positions. */
tdb_expr *tdb_compress(tdb_expr *x, tdb_expr *mask);

/* A sparse `x` under a sparse mask whose fill is true, and whose axes are x's from `axis` on. */
tdb_expr *tdb_omit(tdb_expr *x, tdb_expr *mask, int axis);

/* scan/scan.c; scan.h has the others. */
tdb_expr *tdb_cumsum(tdb_expr *x, int axis, tdb_dtype dtype);

/* scan/topk.c: the largest or the smallest first. NaN is larger than any number, and ties go to the
 * lowest index. */
tdb_expr *tdb_topk(tdb_expr *x, int64_t k, int axis, bool largest);
tdb_expr *tdb_argtopk(tdb_expr *x, int64_t k, int axis, bool largest);
