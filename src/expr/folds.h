/* The folds that reductions are lowered to. A fold keeps a state for each output: it starts the
 * state, adds cells to it, merges it with others, and finishes it. The first three are its kernels,
 * and everything else that is known of it is a column of its row in folds.c. */
#pragma once

#include "kernel/kernel.h"

typedef struct tdb_folding tdb_folding;

/* A number of cells, which may be beyond 2^64. */
typedef struct tdb_multitude {
    double about;
    uint64_t wrapped;
} tdb_multitude;

typedef enum tdb_summary_field {
    TDB_SUMMARY_NONE,
    TDB_SUMMARY_SUM,
    TDB_SUMMARY_MIN,
    TDB_SUMMARY_MAX
} tdb_summary_field;

typedef struct tdb_fold_row {
    const char *name;
    tdb_fold kernels;
    /* Turn the state of one cell into that of many like it; NULL if it is the same. */
    tdb_status (*repeat)(const tdb_folding *folding, const tdb_states *state, tdb_multitude times);
    /* Turn states into results, in their values or indices; NULL if they are that already. */
    tdb_status (*finish)(const tdb_folding *folding, const tdb_states *states, int64_t outputs);
    tdb_summary_field summary; /* that is the state of a whole block */

    bool has_count, has_spread; /* in its state, beside the value */
    bool has_index;             /* likewise, and that is its result */
    bool skips_nan;
    bool selects;      /* its value is one of the cells */
    bool keeps_zero;   /* the result of zeros alone is zero */
    bool ignores_zero; /* a zero changes no result */
} tdb_fold_row;

extern const tdb_fold_row tdb_fold_sum, tdb_fold_nansum, tdb_fold_nanmean, tdb_fold_prod,
    tdb_fold_min, tdb_fold_max, tdb_fold_nanmin, tdb_fold_nanmax, tdb_fold_argmin, tdb_fold_argmax,
    tdb_fold_nanargmin, tdb_fold_nanargmax, tdb_fold_var, tdb_fold_nanvar;

typedef struct tdb_fold_spec {
    const tdb_fold_row *fold;
    tdb_axes axes;
    double ddof;
} tdb_fold_spec;

/* A fold, ready for operands of one dtype. */
struct tdb_folding {
    tdb_fold_spec spec;
    tdb_dtype dtype;
    const tdb_fold_kernels *kernels;
    size_t value_size; /* in a state */
};

tdb_folding tdb_folding_of(tdb_fold_spec spec, tdb_dtype dtype);
