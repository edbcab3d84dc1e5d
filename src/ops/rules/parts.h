/* Nodes that are each a part of one tensor along one axis: picks of it, slices of it, or the same
 * element-wise steps on those. No cell is in two parts. */
#pragma once

#include "base/spill.h"
#include "expr/expr.h"

typedef struct tdb_partition {
    tdb_expr *whole;
    int axis;
    tdb_spill codes; /* int32: for each position along the axis, the part that has it, or -1 */
} tdb_partition;

/* Whether operand 0 of each of two or more `users` is such a part. Free the codes either way. */
bool tdb_partition_find(int count, tdb_expr *const *users, tdb_partition *partition);

/* Operand `index` of each node, in memory to be freed; NULL if that ran out. */
tdb_expr **tdb_operands_of(int count, tdb_expr *const *nodes, int index);
