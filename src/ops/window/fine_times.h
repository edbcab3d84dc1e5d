/* Windows are folded in float64, which would round int64 micro- and nanoseconds. So those are taken
 * apart into numbers that it holds. */
#pragma once

#include "ops/window/window.h"

/* tdb_reduce_windows() of such times, or NULL if float64 will do. Results that are times are the
 * nearest int64, or NaT. */
tdb_expr *tdb_reduce_fine_windows(tdb_expr *x, const tdb_windows *windows, const char *op,
                                  const tdb_reduction *how);
