/* Whether svd and pca make a Gram matrix or iterate. The first costs the same for any values. The
 * second takes a few steps where patterns stand out, and many in noise; so where either could win,
 * it is tried, for as many steps as the first is worth. Only shapes and the budget decide. */
#pragma once

#include "ops/algebra/spectrum.h"

typedef struct tdb_method {
    bool iterates;
    bool holds_cells; /* in memory, so that a step costs the same whatever the operand is */
    tdb_decomposition how;
} tdb_method;

/* For `k` values, which are to be given as `dtype`. A `tolerance` of 0 is the usual one. */
tdb_method tdb_method_for(const tdb_shifted *matrix, int64_t k, bool centred, tdb_dtype dtype,
                          double tolerance);
