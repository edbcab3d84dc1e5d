/* Eigenvectors of a symmetric matrix. Most of the work is to make enough of it tridiagonal, which
 * is done here on all threads, and cut by the matrix's size alone. LAPACK does the rest. */
#pragma once

#include "ops/algebra/sheet.h"

/* The largest eigenvalues, largest first, with a row of `vectors` for each. `symmetric` is finite
 * and without gaps; its upper triangle is read, and all of it is used up. `values` has room for one
 * in each of its rows. */
tdb_status tdb_largest_eigenpairs(tdb_job *job, tdb_sheet symmetric, double *values,
                                  tdb_sheet vectors);
