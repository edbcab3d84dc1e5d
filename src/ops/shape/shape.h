/* NumPy's functions that move, repeat or compare neighbouring cells, and xarray's shift. All are
 * made of views, joins and element-wise nodes, so sparse operands stay sparse. An optional operand
 * may be NULL. */
#pragma once

#include "expr/expr.h"

/* pad.c */

typedef struct tdb_padding {
    int64_t widths[TDB_MAX_RANK][2]; /* before and after */
    const char *mode;
    /* NumPy's options, each for some modes. A tensor is one value, or broadcast as the widths are.
     */
    tdb_expr *values, *stat_length, *end_values;
    const char *reflect_type;
} tdb_padding;

tdb_expr *tdb_pad(tdb_expr *x, const tdb_padding *padding);

/* moves.c */

/* `result` with the names of `x`, which has its rank, and outside `except` the labels too. */
tdb_expr *tdb_labelled_like(tdb_expr *result, const tdb_expr *x, tdb_axes except);

/* In the first the labels move with the values. In the second they stay, and `fill` is optional. */
tdb_expr *tdb_roll(tdb_expr *x, int axis, int64_t shift);
tdb_expr *tdb_shift(tdb_expr *x, int axis, int64_t periods, tdb_expr *fill);

/* These evaluate their second operands. */
tdb_expr *tdb_repeat(tdb_expr *x, tdb_expr *repeats, int axis);
tdb_expr *tdb_delete(tdb_expr *x, tdb_expr *which, int axis);

/* The cells of each matrix on and below the diagonal `k`, or on and above it. */
tdb_expr *tdb_triangle(tdb_expr *x, int64_t k, bool upper);

/* `vector` along `axis` of a grid. */
tdb_expr *tdb_grid_of(tdb_expr *vector, int axis, int rank, const int64_t *shape);

/* differences.c */

tdb_expr *tdb_diff(tdb_expr *x, int64_t n, int axis, tdb_expr *prepend, tdb_expr *append);

/* `spacing` is optional: a distance, or a vector of coordinates, which is evaluated. */
tdb_expr *tdb_gradient(tdb_expr *x, int axis, tdb_expr *spacing, int64_t edge_order);
