/* Groups (expr/groups.h) in the language. */
#pragma once

#include "query/function.h"

/* A reduction whose first argument is groups takes its options from its usual row, by their names.
 */
bool tdb_is_reduction_of_groups(const tdb_invocation *call);
tdb_expr *tdb_invoke_on_groups(tdb_invocation *call);

/* A value for each of some axes: f(x, 4, axis=1), f(x, (4, 2), axis=(1, 2)) or f(x, lat=4, lon=2).
 * Without an axis or a name they go to the first axes. The arguments are the places of those three
 * parameters, of which the last is KEYWORDS(). */
typedef struct tdb_per_axis {
    int count;
    int axes[TDB_MAX_RANK];
    const tdb_arg *values[TDB_MAX_RANK];
} tdb_per_axis;

tdb_per_axis tdb_param_per_axis(tdb_invocation *call, int value, int axis, int keywords);

/* Those of the second parameter, as lengths. */
void tdb_read_sides(tdb_invocation *call, const tdb_per_axis *lengths, tdb_window_side *sides);
