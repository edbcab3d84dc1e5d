/* Element-wise functions that are a few operations, which the executor fuses anyway. */
#pragma once

#include "expr/expr.h"

/* `base`, `low` and `high` may be NULL. */
tdb_expr *tdb_log_base(tdb_expr *x, tdb_expr *base);
tdb_expr *tdb_clip(tdb_expr *x, tdb_expr *low, tdb_expr *high);
tdb_expr *tdb_round(tdb_expr *x, int64_t decimals);
tdb_expr *tdb_angle(tdb_expr *x);
tdb_expr *tdb_logaddexp(tdb_expr *x, tdb_expr *y);
tdb_expr *tdb_isclose(tdb_expr *x, tdb_expr *y, double relative, double absolute, bool equal_nan);
tdb_expr *tdb_array_equal(tdb_expr *x, tdb_expr *y, bool equal_nan);

/* The dtype in which NumPy computes a function, called `name`, that is only for real floats. */
tdb_status tdb_real_loop(const char *name, tdb_expr *x, tdb_expr *y, tdb_dtype *loop);

/* float_bits.c */
tdb_expr *tdb_signbit(tdb_expr *x);
tdb_expr *tdb_copysign(tdb_expr *x, tdb_expr *y);
tdb_expr *tdb_nextafter(tdb_expr *x, tdb_expr *y);
