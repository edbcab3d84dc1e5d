/* Covariances and decompositions. Rows are observations, and columns are variables. */
#pragma once

#include "expr/expr.h"

/* covariance.c: of the columns of a matrix. */

/* NumPy's ddof, fweights and aweights. Either vector may be NULL. */
typedef struct tdb_weighting {
    double ddof;
    tdb_expr *frequencies, *importances;
} tdb_weighting;

tdb_expr *tdb_covariance(tdb_expr *x, tdb_weighting how);
tdb_expr *tdb_correlation(tdb_expr *x);

/* decompose.c. Each sets three results, or fails. A `tolerance` of 0 asks for the default. */

/* u, s and vt. */
tdb_status tdb_svd(tdb_expr *x, int64_t k, double tolerance, tdb_expr **results);

/* Scores, components and variances. All axes but the first count as columns. */
tdb_status tdb_pca(tdb_expr *x, int64_t k, bool scale, double tolerance, tdb_expr **results);
