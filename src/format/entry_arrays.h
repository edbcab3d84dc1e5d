/* Sparse tensors that a file holds as dense arrays of indices and values: COO, CSR and so on. */
#pragma once

#include "tensordb.h"

/* `values` and each of `indices` have one element for each entry. With `pointers`, as in a CSR or
 * CSC matrix, entries pointers[i] to pointers[i + 1] have index i on axis `major`, whose `indices`
 * are NULL. In BSR those are the places within a block, and i counts blocks. */
typedef struct tdb_entry_arrays {
    int rank;
    int64_t shape[TDB_MAX_RANK];
    tdb_expr *values, *indices[TDB_MAX_RANK], *pointers;
    int major;
    int64_t block_height; /* 0 but in BSR */
} tdb_entry_arrays;

/* Set the rank and shape from an array of lengths. */
tdb_status tdb_entry_arrays_shape(tdb_entry_arrays *arrays, tdb_expr *lengths);

/* Of an array with a row of coordinates for each axis: one row, or all of them as the indices. */
tdb_expr *tdb_entry_arrays_row(tdb_expr *coordinates, int axis);
tdb_status tdb_entry_arrays_unstack(tdb_entry_arrays *arrays, tdb_expr *coordinates);

/* Duplicates are summed. If the user `asked` for another dtype, that is done in 64 bits. The result
 * may go on reading the arrays. */
tdb_expr *tdb_entry_arrays_load(tdb_entry_arrays *arrays, tdb_dtype asked);

/* The entries of `x` as dense arrays: int64 coordinates with a row for each axis, and values. */
tdb_status tdb_entry_arrays_of(tdb_expr *x, tdb_expr **coordinates, tdb_expr **values);
