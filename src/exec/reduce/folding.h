/* The states of a reduction, dense or sparse, from their start to its result. */
#pragma once

#include "expr/expr.h"

typedef struct tdb_folding {
    tdb_fold_spec spec;
    const tdb_fold_kernels *kernels;
    tdb_dtype dtype; /* of the operand */
    size_t value_size;
    int fields; /* after the value, of 8 bytes each */
} tdb_folding;

void tdb_folding_init(tdb_folding *folding, const tdb_expr *node);

size_t tdb_states_size(const tdb_folding *folding, int64_t outputs);

/* The states of `outputs` outputs, as they lie in `memory`. */
tdb_states tdb_states_in(const tdb_folding *folding, void *memory, int64_t outputs);

/* Fresh states in scratch memory. */
tdb_status tdb_states_start(const tdb_folding *folding, int64_t outputs, tdb_states *states);
tdb_states tdb_states_from(const tdb_folding *folding, const tdb_states *states, int64_t first);

/* Fold in a row-major tile of the operand, whose whole shape is `shape`. Takes scratch memory. */
tdb_status tdb_fold_tile(const tdb_folding *folding, const tdb_states *states, const int64_t *shape,
                         const tdb_box *tile, size_t size, const char *values);

/* Fold in the cells of a sparse operand of `shape` that have no entry: for each state, all its
 * cells but the `taken` ones. `gaps` has the first of them, for a fold with an index. */
tdb_status tdb_fold_fills(const tdb_folding *folding, const tdb_states *states, int64_t outputs,
                          const int64_t *taken, const int64_t *gaps, const int64_t *shape,
                          const void *fill);

/* Whether this summary, or with NULL any, serves the fold; and folding one into a single state. */
bool tdb_folding_takes_summary(const tdb_folding *folding, const tdb_summary *summary);
void tdb_fold_summary(const tdb_folding *folding, const tdb_states *state,
                      const tdb_summary *summary);

/* Turn the states into results, in place; *results points into them. */
tdb_status tdb_states_finish(const tdb_folding *folding, const tdb_states *states, int64_t outputs,
                             char **results);
