/* Reductions that take their groups along one axis. The grouped axes are flattened into that, and
 * all keys are joined into one. A result has the shape of a fold by group. */
#pragma once

#include "ops/group/group.h"
#include "ops/order/order.h"

/* Of operands[0]. A vector of q adds a first axis. */
tdb_expr *tdb_quantiles_of_groups(const tdb_quantiles *what, const tdb_grouping *grouping,
                                  tdb_expr *const *operands);

/* Whether a fold with an index can follow the entries of `x`; and that fold, whose index is a
 * cell's place among those of all the grouped axes. */
bool tdb_indexes_entries(const tdb_expr *x, const tdb_fold_row *fold, const tdb_grouping *grouping);
tdb_expr *tdb_indices_of_entries(tdb_expr *x, const tdb_fold_row *fold,
                                 const tdb_grouping *grouping, tdb_expr *const *operands);
