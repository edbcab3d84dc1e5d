/* Loops over plain buffers. Each is written once and compiled for every instruction set.
 *
 * Buffers are aligned for their elements, and an output never overlaps an input. Booleans are 0 or
 * 1. Nothing here allocates or fails. */
#pragma once

#include "base/dtype.h"
#include "base/shape.h"
#include "kernel/isa.h"
#include "kernel/ops.h"

/* out[i] = f(x[i], y[i]); a unary kernel or a cast ignores `y`. */
typedef void tdb_map_kernel(size_t count, void *out, const void *x, const void *y);

/* out[i] = condition[i] ? x[i] : y[i] */
typedef void tdb_where_kernel(size_t count, void *out, const uint8_t *condition, const void *x,
                              const void *y);

/* NULL where the operation has no kernel for the dtype, as for all 16-bit floats. */
tdb_map_kernel *tdb_op_kernel(tdb_op op, tdb_dtype dtype);
tdb_map_kernel *tdb_cast_kernel(tdb_dtype to, tdb_dtype from);
tdb_where_kernel *tdb_where_kernel_for(tdb_dtype dtype);

/* One element, as astype converts it. Bytes past its size are zero. */
tdb_scalar tdb_scalar_cast(tdb_dtype to, tdb_dtype from, const void *value);

/* Copy a box of elements of `size` bytes, at any alignment. A source stride may be 0. */
void tdb_copy(int rank, const int64_t *count, size_t size, const tdb_window *to,
              const tdb_window *from);
void tdb_fill(int rank, const int64_t *count, size_t size, const tdb_window *to, const void *value);
void tdb_fill_flat(size_t count, size_t size, void *out, const void *value);

/* out[i][0 .. length) = values[i] */
void tdb_fill_rows(size_t rows, size_t length, size_t size, void *out, const void *values);

/* out[i] = the element at base + offsets[i] bytes, and the reverse. */
void tdb_gather(size_t count, size_t size, void *out, const void *base, const int64_t *offsets);
void tdb_scatter(size_t count, size_t size, void *base, const int64_t *offsets, const void *values);

/* `count` runs of `length` elements at any alignment, each at an offset in bytes on either side. */
typedef struct tdb_runs {
    size_t count, length;
    char *to;
    const char *from;
    const int64_t *to_offsets, *from_offsets;
} tdb_runs;

/* Copy or add the runs in order, so several may have one destination. */
void tdb_move_runs(const tdb_runs *runs, tdb_dtype dtype, bool adds);

/* c = a @ b, or c += a @ b. Distances are in elements, and c's columns are adjacent. */
typedef struct tdb_product {
    int64_t rows, columns, depth;
    int64_t a_row, a_column, b_row, b_column, c_row;
    bool adds;
} tdb_product;

/* For dtypes of 32 bits or more. */
void tdb_multiply_matrices(const tdb_product *product, tdb_dtype dtype, void *c, const void *a,
                           const void *b);

/* XXH3 of the bytes. */
uint64_t tdb_checksum(const void *data, size_t size, uint64_t seed);

/* The running states that all reductions are built from. */
typedef enum tdb_fold {
    TDB_FOLD_SUM,    /* value, in the widest dtype of its kind */
    TDB_FOLD_NANSUM, /* the same over what is not NaN, and its count */
    TDB_FOLD_PROD,
    TDB_FOLD_MIN, /* value, in the operand's dtype */
    TDB_FOLD_MAX,
    TDB_FOLD_NANMIN,
    TDB_FOLD_NANMAX,
    TDB_FOLD_ARGMIN, /* value and index */
    TDB_FOLD_ARGMAX,
    TDB_FOLD_NANARGMIN,
    TDB_FOLD_NANARGMAX,
    TDB_FOLD_MOMENTS, /* value (the mean), count and spread (the sum of squared deviations) */
    TDB_FOLD_NANMOMENTS,
    TDB_FOLD_COUNT
} tdb_fold;

/* The states of many outputs, one array per field. A fold touches only the fields named above. */
typedef struct tdb_states {
    void *value;
    union {
        double *count;
        int64_t *index;
    };
    double *spread;
} tdb_states;

/* The state of moments as a record, so that a scattered cell touches one cache line for three. */
typedef struct tdb_moments {
    _Alignas(32) double mean;
    double count, spread;
} tdb_moments;

/* Results depend on the order of elements and calls, never on the instruction set. */
typedef struct tdb_fold_kernels {
    tdb_dtype value_dtype;
    void (*start)(const tdb_states *states, size_t outputs);
    /* Fold in x[outputs][length], or x[length][outputs]. Folds with an index instead replace the
     * states with the best of these `length` elements and its position among them. */
    void (*rows)(const tdb_states *states, size_t outputs, size_t length, const void *x);
    void (*columns)(const tdb_states *states, size_t outputs, size_t length, const void *x);
    /* Fold x[i] into state slots[i]. `indices` holds each element's index, for folds with one. */
    void (*scatter)(const tdb_states *states, size_t count, const int64_t *slots, const void *x,
                    const int64_t *indices);
    /* Fold each row x[i][width] into the states from slots[i] on, unless that is negative. NULL for
     * folds with an index. */
    void (*slabs)(const tdb_states *states, size_t count, const int64_t *slots, size_t width,
                  const void *x);
    void (*merge)(const tdb_states *states, size_t outputs, const tdb_states *others);
    /* The same as `scatter`, bit for bit. NULL for all folds but moments. */
    void (*scatter_records)(tdb_moments *records, size_t count, const int64_t *slots,
                            const void *x);
} tdb_fold_kernels;

/* Integers have no NaN folds and no moments; 16-bit floats have nothing. */
const tdb_fold_kernels *tdb_fold_kernels_for(tdb_fold fold, tdb_dtype dtype);

/* What is known of some elements without reading them. NaN is left out of all but `nonzero`. */
typedef struct tdb_summary {
    int64_t cells, nans, nonzero;
    tdb_scalar min, max; /* in the working dtype; NaN if there is nothing else */
    tdb_scalar sum;      /* as TDB_FOLD_SUM holds it */
} tdb_summary;

void tdb_summarize(tdb_dtype dtype, size_t count, const void *values, tdb_summary *summary);
void tdb_summary_merge(tdb_dtype dtype, tdb_summary *summary, const tdb_summary *other);
void tdb_summary_of_constant(tdb_dtype dtype, int64_t cells, const void *value,
                             tdb_summary *summary);
