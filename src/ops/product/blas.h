/* OpenBLAS and its LAPACK, on the thread that calls it.
 *
 *  1. Ours is a private copy, so the program's own keeps its threads, buffers and settings.
 *  2. OpenBLAS waits for ever for a buffer that it cannot map. So its buffers are mapped
 *     beforehand, where there is room, and no more calls run at once than there are buffers.
 */
#pragma once

#include "kernel/kernel.h"

/* Load OpenBLAS and map buffers for up to `threads`. It is not `usable` if there is no room. */
tdb_status tdb_blas_prepare(int threads, bool *usable);

/* After a product: give back the memory that all but a few buffers have touched. */
void tdb_blas_trim(void);

/* Whether tdb_gemm() would call OpenBLAS for a product of these lengths. */
bool tdb_blas_suits(tdb_dtype dtype, int64_t rows, int64_t columns, int64_t depth);

/* Of each operand's two distances one is 1; the other is at least its length, and fits an int. */
void tdb_gemm(const tdb_product *product, tdb_dtype dtype, void *c, const void *a, const void *b);

/* c += a @ a.T in float64, but only its upper triangle. The product's `b` is not looked at. */
void tdb_syrk(const tdb_product *product, double *c, const double *a);

/* The first `side` rows of a symmetric matrix of `whole` rows, in the form that LAPACK's dsytrd
 * gives a lower triangle. */
typedef struct tdb_tridiagonal {
    int64_t side, whole;
    double *diagonal, *beside, *taus, *reflectors;
} tdb_tridiagonal;

/* So many eigenvalues of the tridiagonal part, upwards from the one at `first`, and their vectors,
 * which lie `distance` apart. `values` has room for `side`. */
tdb_status tdb_tridiagonal_pairs(const tdb_tridiagonal *t, int64_t first, int64_t count,
                                 double *values, double *vectors, int64_t distance);

/* Turn such vectors into those of the whole matrix. */
tdb_status tdb_reflect_back(const tdb_tridiagonal *t, int64_t count, double *vectors,
                            int64_t distance);
