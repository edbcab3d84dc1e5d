/* The largest singular values of a matrix, and their vectors on its shorter side, by block Lanczos
 * steps on its Gram matrix, which is never formed: a step multiplies by the matrix and by its
 * transpose.
 *
 *  1. The basis is orthonormal to rounding. When it is full, it starts again from its best vectors.
 *  2. Squaring buries small values in the rounding errors of large ones. So a round accepts only
 *     values within TDB_SPECTRUM_RANGE of its largest, and the next works in what is orthogonal to
 *     their vectors, where those errors are gone.
 *  3. A block is wider than the values wanted, so a repeated one is found as often as it occurs. */
#pragma once

#include "ops/algebra/matrix.h"

/* Of a singular value to the largest, in float64 and in float32. */
#define TDB_SPECTRUM_RANGE 3e-4
#define TDB_SINGLE_SPECTRUM_RANGE 1e-2

/* How far to take the first round, whose values a Gram matrix could give as well. */
typedef struct tdb_trial {
    int32_t steps; /* that such a matrix is worth, or 0 if there is no room for one */
    int32_t exact; /* go on to rounding, whatever the tolerance */
} tdb_trial;

/* Each row of `spectrum` is a vector and then its value. The first `found` rows are final, and
 * those up to `guessed` hold vectors to start from. The residual of each eigenvalue of the Gram
 * matrix ends within `tolerance` of that value, or within rounding; or else this fails. */
tdb_status tdb_lanczos(const tdb_matrix *matrix, double tolerance, tdb_sheet spectrum,
                       int64_t found, int64_t guessed);

/* The same from nothing, but it gives up once it looks like needing more steps than the trial's. */
tdb_status tdb_lanczos_try(const tdb_matrix *matrix, double tolerance, tdb_trial trial,
                           tdb_sheet spectrum, bool *gave_up);

/* How many vectors a step multiplies for `k` values. */
int64_t tdb_lanczos_block(int64_t k);

/* That it holds for `k` values. */
int64_t tdb_lanczos_bytes(const tdb_matrix *matrix, int64_t k);
