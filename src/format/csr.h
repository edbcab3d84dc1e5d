/* Compressed sparse rows, which are in row-major order but perhaps within each row. So they need no
 * external sort: any thread reads a range of rows from the file's arrays, and sorts them if need
 * be. `pointers` is what tdb_compute() made of int64 values that rise from 0. */
#pragma once

#include "kernel/isa.h"
#include "tensordb.h"

/* The row of each of `count` entries, from number `first` on. */
void tdb_csr_rows(const tdb_expr *pointers, int64_t first, int64_t count, int64_t *rows);

/* The matrix as an expression that reads the three arrays, and sums duplicates in `dtype`. NULL if
 * a row that is longer than a page is out of order, which leaves *columns as it was or computed. */
tdb_expr *tdb_csr_matrix(const int64_t *shape, tdb_dtype dtype, tdb_expr *pointers,
                         tdb_expr **columns, tdb_expr *values);

/* isa/csr.c, for int32 and then int64: widen at least one column index, and count those that are
 * not above the one before. If any is outside [0, width) the result is more than `count`. */
typedef size_t (*const tdb_column_table[2])(size_t count, const void *in, int64_t width,
                                            int64_t *out);

TDB_ISA_DECLARE(tdb_column_table, tdb_csr_columns);
