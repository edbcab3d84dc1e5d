/* Dense results of reductions. */
#pragma once

#include "exec/reduce/partial.h"

/* The stream of `node` for a result of `shape`. `inputs` are as for tdb_reducer_of(). */
tdb_status tdb_reduce_stream(tdb_plan *plan, const tdb_expr *node, const int64_t *shape,
                             const tdb_cell_map *map, tdb_stream *const *inputs,
                             tdb_stream **stream);

/* segments.c: the entries of the result, from an operand whose reduced axes come last. */
tdb_status tdb_segment_stream(tdb_plan *plan, const tdb_expr *node, const int64_t *shape,
                              tdb_stream *const *inputs, tdb_entry_stream **stream);
