/* NaT: the least int64, which is a missing value among times (dates or lengths of time). The
 * kernels know it only as a number, so the builders make it behave as NaN does.
 *
 *  1. Only an expression's origin says that it holds times. So a result with a missing time keeps
 *     its origin, or is a float with NaN in that place.
 *  2. Tests, comparisons and casts allow for NaT cell by cell. Other builders first look for one,
 *     with tdb_nat_find(); without any, the times are integers like all others.
 *  3. A plan's nodes have been through this, and are plain numbers. */
#pragma once

#include "expr/expr.h"

/* Whether `x` is int64 times; and whether it also has a NaT, for which its minimum is evaluated. */
tdb_status tdb_nat_possible(const tdb_expr *x, bool *possible);
tdb_status tdb_nat_find(tdb_expr *x, bool *found);

/* The same cells, which are no longer times. */
tdb_expr *tdb_plain_numbers(tdb_expr *x);

/* Where the int64 `x` is the least. */
tdb_expr *tdb_is_nat(tdb_expr *x);

/* float64 with NaN if `x` has a NaT, and otherwise `x`. */
tdb_expr *tdb_nat_as_nan(tdb_expr *x);

/* Whether `x` is int64 micro- or nanoseconds, which as float64 could be rounded. */
tdb_status tdb_times_are_fine(const tdb_expr *x, bool *fine);

/* NaT if `fill` is the constant NaN and `x` is such times, and otherwise `fill`. */
tdb_expr *tdb_nat_for_nan(tdb_expr *fill, const tdb_expr *x);

/* For what depends only on differences: such times as plain float64 with NaN, counted from their
 * middle so that they keep their last digits. Otherwise `x`. */
tdb_expr *tdb_times_centred(tdb_expr *x);

/* Plain int64 in the same order, but with NaT as the greatest; and back, as times like `like`. */
tdb_expr *tdb_nat_last(tdb_expr *x);
tdb_expr *tdb_nat_restore(tdb_expr *moved, const tdb_expr *like);

/* Each of these corrects a `result` that was built as if its operands were plain numbers: that of a
 * cast, of an operation (`y` is NULL for a unary one), and of picking cells from `parts`. */
tdb_expr *tdb_nat_after_cast(tdb_expr *result, tdb_expr *x);
tdb_expr *tdb_nat_after_op(tdb_expr *result, tdb_op op, tdb_expr *x, tdb_expr *y);
tdb_expr *tdb_nat_after_picking(tdb_expr *result, int count, tdb_expr *const *parts);
