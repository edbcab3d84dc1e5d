/* The inner loops of this folder. */
#pragma once

#include "kernel/kernel.h"

/* Some rows and neighbouring columns of a dense matrix. Distances are in elements. */
typedef struct tdb_shifting {
    size_t rows, columns, from_row, to_row;
    const double *shift, *weight;
} tdb_shifting;

/* Read them by the rules of matrix.h. */
typedef void tdb_shift_kernel(const tdb_shifting *shifting, void *to, const void *from);

/* The entries of a sparse row from one of them to its end. */
typedef struct tdb_row_tail {
    uint32_t first, end;
} tdb_row_tail;

typedef struct tdb_algebra_loops {
    tdb_shift_kernel *shift_floats, *shift_and_widen, *shift_doubles;

    /* sums[columns[i]] += values[first] * values[i], for each entry i of each tail. Returns the sum
     * of values[first]. */
    double (*add_pairs)(size_t count, const tdb_row_tail *tails, const uint16_t *columns,
                        const double *values, double *sums);

    /* sums += a @ x, for the cells of a symmetric `a` that the rows from `first` up to `end` of its
     * upper triangle stand for. Rows lie `distance` apart. */
    void (*add_symmetric)(const double *a, int64_t distance, int64_t side, int64_t first,
                          int64_t end, const double *x, double *sums);
} tdb_algebra_loops;

TDB_ISA_DECLARE(const tdb_algebra_loops, tdb_algebra_kernels);
