/* One matrix product on one thread, by OpenBLAS where that pays. */
#pragma once

#include "kernel/kernel.h"

/* Whether tdb_gemm() would call OpenBLAS for a product of these lengths. */
bool tdb_blas_suits(tdb_dtype dtype, int64_t rows, int64_t columns, int64_t depth);

/* Between these calls OpenBLAS is loaded and keeps to the thread that calls it. They nest. */
tdb_status tdb_blas_acquire(void);
void tdb_blas_release(void);

/* Of each operand's two distances one is 1; the other is at least its length, and fits an int. */
void tdb_gemm(const tdb_product *product, tdb_dtype dtype, void *c, const void *a, const void *b);
