/* Where the cells of a value come from, so that an export can cut what lies beside them, such as
 * latitudes on a curved grid, in the same way. Labels do this for one axis with a coordinate; this
 * also serves axes without one, and those that an index has taken away. */
#pragma once

#include "expr/expr.h"

typedef struct tdb_lineage {
    const tdb_expr *value;
    const tdb_expr *leaf;           /* the stored tensor that it is mostly made of, or NULL */
    tdb_axis_map map[TDB_MAX_RANK]; /* for each axis of that, as in a view */
    tdb_axes mixed;                 /* but for these, whose cells were merged or moved */
} tdb_lineage;

void tdb_lineage_trace(const tdb_expr *value, tdb_lineage *lineage);

/* The cells of `stored` that go with the value's, going by the names of its axes; NULL if there is
 * no telling. Each axis of the result lies along axis `along[i]` of the value, or if -1, none. */
tdb_expr *tdb_lineage_select(const tdb_lineage *lineage, tdb_expr *stored, int *along);
