/* The two steps of a truncated singular value decomposition. The first has a small result, which is
 * remembered, so that results that are read one after another still share it. */
#pragma once

#include "ops/algebra/lanczos.h"

/* Nodes compare these by their bytes, so it has no padding. */
typedef struct tdb_decomposition {
    double tolerance;
    int32_t centred, single; /* as in tdb_matrix */
    tdb_trial trial;
} tdb_decomposition;

/* A row for each of the `k` largest singular values: its vector on the matrix's shorter side (that
 * of the columns, if it is square), then the value. `gram` is of that side, or NULL to iterate; a
 * trial that fails makes its own. */
tdb_expr *tdb_spectrum(const tdb_shifted *matrix, const tdb_decomposition *how, int64_t k,
                       tdb_expr *gram);

/* The vectors on the longer side, as columns. */
tdb_expr *tdb_long_vectors(const tdb_shifted *matrix, const tdb_decomposition *how,
                           tdb_expr *spectrum);
