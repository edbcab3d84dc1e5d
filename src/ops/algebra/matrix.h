/* A tensor as a matrix that is too large for memory: a row for each slice of its first axis.
 *
 *  1. What is read of cell x is (x - shift) * weight, by its column. The shift is near the column's
 *     mean wherever that is large beside its spread, so what is left to centre cancels little.
 *  2. A NaN shift marks a column that is absent: its NaNs read as 0, and any number in it as NaN.
 *  3. A sparse tensor has rank 2, is float64, and comes with all that done to its entries.
 *  4. Sums are cut by shapes and the budget, never by the number of threads. */
#pragma once

#include "exec/dense/materialize.h"
#include "exec/sparse/entries.h"
#include "ops/algebra/sheet.h"

/* A matrix in the graph. `shift` and `weight` are float64 vectors. */
typedef struct tdb_shifted {
    tdb_expr *x, *shift, *weight;
    int64_t rows, columns;
} tdb_shifted;

/* matrix.c */

/* `x`, which is real and has rank 2 or more, with no shift and no weights. */
tdb_shifted tdb_as_it_is(tdb_expr *x);

/* The same, shifted by what its first `rows` show. It is to be centred: that hides the shift. */
tdb_shifted tdb_shifted_by(tdb_expr *x, int64_t rows);
enum { TDB_ROWS_OF_A_SHIFT = 32 }; /* are enough for sums of float64 */

/* Have the cells of a dense one computed once, and kept for all passes. */
void tdb_hold_cells(tdb_shifted *matrix);

/* Of one that has no weights yet, as float64: its cells as they are read, and a vector. */
tdb_expr *tdb_matrix_cells(const tdb_shifted *matrix);
tdb_expr *tdb_column_variances(const tdb_shifted *matrix);

/* A float64 node of rank 2 that reads the matrix and, unless it is NULL, `other`. */
tdb_expr *tdb_matrix_node(const tdb_operator *runner, const tdb_shifted *matrix, tdb_expr *other,
                          int64_t rows, int64_t columns, const void *parameters, size_t size);

/* Its planner: an eager stream of this class, whose last input is that other operand. */
tdb_status tdb_plan_matrix_node(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                const tdb_stream_class *class, tdb_stream **stream);

/* In its `prepare`: allocate the result, and load OpenBLAS. */
tdb_status tdb_matrix_node_start(tdb_stream *stream, tdb_sheet *result);

/* The `release` of its class. */
void tdb_matrix_node_release(tdb_stream *stream);

typedef struct tdb_matrix {
    const tdb_stream *cells;
    const double *shift, *weight; /* of a dense one, once prepared */
    int64_t rows, columns;
    bool centred; /* products see each column less its mean */
    bool single;  /* a dense float32 one is multiplied in that dtype */
} tdb_matrix;

/* The matrix that the stream of such a node reads. */
tdb_matrix tdb_matrix_of(const tdb_stream *stream);

static inline tdb_job *tdb_matrix_job(const tdb_matrix *matrix)
{
    return matrix->cells->plan->job;
}

/* panels.c: a dense matrix, in boxes that follow its chunks. */

/* Boxes of about so many rows and columns. A side that is asked for in full is never cut; otherwise
 * a box has at most `most_cells`. */
void tdb_matrix_cut(const tdb_matrix *matrix, int64_t rows, int64_t columns, int64_t most_cells,
                    tdb_tiling *panels);

/* The scratch memory of a task that holds one. */
int64_t tdb_panel_memory(const tdb_matrix *matrix, const tdb_tiling *panels);

/* Write a box in row-major order, as float64, or float32 for a `single` matrix. */
tdb_status tdb_panel_read(const tdb_matrix *matrix, const tdb_box *box, void *out);

/* products.c: out = matrix @ in, or the same with its transpose. Both sheets are without gaps, and
 * `in` is used up. */
tdb_status tdb_matrix_multiply(const tdb_matrix *matrix, bool transposed, tdb_sheet in,
                               tdb_sheet out);
int64_t tdb_matrix_multiply_bytes(const tdb_matrix *matrix, int64_t width); /* that it may hold */

/* gram.c: the products of all pairs of columns, or of rows, in one pass. If `centred`, each column
 * has had its mean taken off. */
tdb_expr *tdb_gram(const tdb_shifted *matrix, bool of_rows, bool centred);

/* The same into a sheet with a row to spare. A sparse matrix comes transposed for `of_rows`. */
tdb_status tdb_form_gram(const tdb_matrix *matrix, bool of_rows, tdb_sheet result);
tdb_footprint tdb_gram_footprint(const tdb_matrix *matrix, bool of_rows); /* beside that sheet */

/* gram_sparse.c: add the pairs of columns to the upper triangle of `gram`, and the sums below. */
tdb_status tdb_add_sparse_gram(const tdb_entry_stream *entries, tdb_sheet gram);
tdb_footprint tdb_sparse_gram_footprint(const tdb_entry_stream *entries);
