/* Sums of products that are never stored. Each product is rounded to its dtype first, and rows are
 * added in order, so the bits are those of multiplying and then folding. */
#pragma once

#include "kernel/kernel.h"

/* Add x[length][outputs] * y[length][outputs] to the states of a sum. If they have counts, it is
 * one that skips NaN. */
typedef void tdb_products_kernel(const tdb_states *states, size_t outputs, size_t length,
                                 const void *x, const void *y);

/* For float32 and float64. */
typedef tdb_products_kernel *const tdb_products_table[TDB_DTYPE_COUNT];
TDB_ISA_DECLARE_WIDE(tdb_products_table, tdb_products_kernels);
