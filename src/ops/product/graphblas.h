/* Products of matrices in memory, by SuiteSparse:GraphBLAS. Each call uses one thread, and calls
 * may overlap. Values have one of the widest dtypes. */
#pragma once

#include "sparse/columns.h"

typedef struct tdb_csr {
    tdb_dtype dtype;
    size_t rows, columns;
    const uint64_t *starts,
        *indices; /* where each row starts, and the last ends; each entry's column */
    const void *values;
} tdb_csr;

typedef struct GB_Matrix_opaque tdb_graphblas_matrix;

/* A copy that threads may share. */
tdb_status tdb_graphblas_import(const tdb_csr *csr, tdb_graphblas_matrix **matrix);
void tdb_graphblas_free(tdb_graphblas_matrix *matrix); /* accepts NULL */

/* The entries of left @ right, in scratch and in any order. `right` has `columns` columns. */
tdb_status tdb_graphblas_multiply(const tdb_csr *left, tdb_graphblas_matrix *right, size_t columns,
                                  tdb_columns *product);
