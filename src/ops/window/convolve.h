/* Weighted sums of windows: out[i] is the sum of weights[k] * x[i + k] along one axis. */
#pragma once

#include "expr/expr.h"
#include "kernel/isa.h"

/* `x` is float32 or float64, and `weights` is a vector of that dtype, no longer than the axis. */
tdb_expr *tdb_convolve(tdb_expr *x, int axis, tdb_expr *weights);

/* isa/convolve.c: `cells` adjacent results. The cells of a window are `stride` elements apart. */
typedef void tdb_convolve_kernel(tdb_dtype dtype, int64_t cells, void *out, const void *x,
                                 int64_t stride, int64_t length, const void *weights);
TDB_ISA_DECLARE_WIDE(tdb_convolve_kernel, tdb_convolve_cells);
