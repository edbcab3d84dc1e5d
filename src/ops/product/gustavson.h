/* Gustavson's sparse product: a row of the result is a sum of scaled rows of the right operand,
 * whose terms meet in an accumulator that finds each column in one step. */
#pragma once

#include "tensordb.h"

/* A matrix in compressed rows. Its dtype is one of the widest. */
typedef struct tdb_csr {
    tdb_dtype dtype;
    const uint32_t *starts;  /* of each row, and the end of the last */
    const uint32_t *columns; /* of each entry */
    const void *values;
} tdb_csr;

/* Entries of the result, row after row, and in no order within a row. */
typedef struct tdb_accumulator {
    uint32_t count, capacity;
    uint32_t *columns;
    void *sums;
    /* For each column: where its last entry was put. This is checked, so it is never cleared. */
    uint32_t *places;
} tdb_accumulator;

/* Append the sum of factors[i] * right[rows[i]] as one new row. Stops before a term that might not
 * fit, and returns how many it took. */
size_t tdb_accumulate_row(tdb_accumulator *to, const tdb_csr *right, size_t count,
                          const uint32_t *rows, const void *factors);
