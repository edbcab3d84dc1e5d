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

/* The others are reached through their reductions. */
extern const tdb_fold_row tdb_fold_sum, tdb_fold_nansum, tdb_fold_prod;

/* What reduce.c puts around a fold, and so which options its reduction takes. */
typedef enum tdb_lowering {
    TDB_AS_TOTAL,     /* the result has the dtype of a sum */
    TDB_AS_MEAN,      /* divided by the number of cells, unless the fold skips NaN */
    TDB_AS_VARIANCE,  /* of floats, and with ddof; those of complex parts are added */
    TDB_AS_DEVIATION, /* the root of that */
    TDB_AS_EXTREME,   /* the result is a cell or its index, so there must be one */
    TDB_AS_TRUTH,     /* of whether each cell is not zero */
    TDB_AS_PRESENT    /* of whether each cell is not missing */
} tdb_lowering;

/* A name that C, the language and Python all take. */
typedef struct tdb_reduction_row {
    const char *name;
    tdb_lowering lowering;
    const tdb_fold_row *fold;
    const tdb_fold_row *skipping_nan; /* if it does, the fold for a dtype that has NaN */
} tdb_reduction_row;

extern const tdb_reduction_row tdb_reductions[];
extern const size_t tdb_reduction_count;

/* NULL if there is none. */
const tdb_reduction_row *tdb_reduction_named(const char *name);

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
