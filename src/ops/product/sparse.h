/* Matrix products with a sparse operand. The zeros of a sparse operand add nothing to a sum, even
 * against NaN or infinity. */
#pragma once

#include "exec/sparse/entries.h"

/* A longer dense factor is read only where there are entries. */
enum { TDB_LONGEST_HELD_VECTOR = 1 << 27 };

/* With so many columns of a dense factor, a pass over the entries or a sort of them costs little
 * beside the arithmetic. */
enum { TDB_WIDE_FACTOR = 256 };

/* The operands have the result's dtype and rank, which is at least 2, and any fill value is zero.
 * Their batch axes broadcast to those of `shape`. The result is sparse if both are. */
tdb_expr *tdb_sparse_matmul(tdb_expr *a, tdb_expr *b, const int64_t *shape);

/* filled.c: the same where either operand is a large sparse one with another fill value. */
bool tdb_is_filled_factor(const tdb_expr *x);
tdb_expr *tdb_filled_matmul(tdb_expr *a, tdb_expr *b);

/* vector @ x along axis -2, or x @ vector along axis -1, as a sum. It takes the entries in their
 * stored order, with no sort, and reads the vector only where they are. */
tdb_expr *tdb_weighted_sum(tdb_expr *x, tdb_expr *vector, int axis);

extern const tdb_operator tdb_sparse_times_sparse, tdb_sparse_times_dense;

/* The regions of the two operands behind a region of their product. */
void tdb_factor_regions(const tdb_expr *node, const tdb_region *region, tdb_region *left,
                        tdb_region *right);

/* The stream of sparse times sparse. Its inputs are the two operands. */
typedef struct tdb_sparse_product {
    tdb_entry_stream entries;
    bool turned; /* the right operand's last two axes are swapped, so that it comes by columns */
    /* From an entry of each operand to its inner key: its batch and inner index as one number. */
    int64_t inner_strides[2][TDB_MAX_RANK];
    tdb_spill full; /* the right operand as a dense matrix, with a row for each inner key */
} tdb_sparse_product;

static inline bool tdb_same_row(const tdb_columns *entries, size_t a, size_t b)
{
    for (int axis = 0; axis + 1 < entries->rank; axis++)
        if (entries->at[axis][a] != entries->at[axis][b])
            return false;
    return true;
}

/* sparse_full.c: if the right operand suits it, a quicker way to prepare the product. That reads
 * its left operand again whenever it is read, unless it `drains`. */
int64_t tdb_full_factor_bytes(const tdb_entry_stream *right); /* that it may hold */
tdb_status tdb_full_factor_suits(const tdb_sparse_product *product, bool *suits);
tdb_status tdb_multiply_by_full_factor(tdb_sparse_product *product);

/* One dense matrix, in rows without gaps, and sums that go with it. */
typedef struct tdb_row_sums {
    const char *matrix;
    int64_t stride; /* bytes from row to row */
    size_t width;
    void *sums; /* [row - first_row][width], in the widest dtype */
    int64_t first_row;
} tdb_row_sums;

/* sums[rows[i]] += values[i] * matrix[columns[i]], for float32 and the widest dtypes. `count` is
 * not 0. */
typedef void tdb_row_sums_kernel(const tdb_row_sums *to, size_t count, const int64_t *rows,
                                 const int64_t *columns, const void *values);

typedef struct tdb_sparse_loops {
    tdb_row_sums_kernel *gather[TDB_DTYPE_COUNT];
    /* sums[columns[i]] += values[i] * matrix[rows[i]], for a matrix without gaps; and the same with
     * sums of float32. */
    tdb_row_sums_kernel *scatter[TDB_DTYPE_COUNT], *scatter_into_floats;
} tdb_sparse_loops;

TDB_ISA_DECLARE_WIDE(const tdb_sparse_loops, tdb_sparse_kernels);

/* transposed.c: sparse.T @ dense, for two matrices of one dtype that those loops take. */
tdb_expr *tdb_transposed_product(tdb_expr *sparse, tdb_expr *dense);

/* The same now: set the sums, which have a row for each column of the entries. */
tdb_status tdb_multiply_transposed(const tdb_entry_stream *entries, const tdb_row_sums *to);
int64_t tdb_transposed_bytes(const tdb_entry_stream *entries, int64_t width); /* that it holds */
