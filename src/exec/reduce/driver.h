/* Dense results of reductions. */
#pragma once

#include "exec/reduce/partial.h"

tdb_status tdb_reduce_stream(const tdb_reduction_plan *reduction, tdb_stream **stream);

/* plan.c: whether a state for each of so many outputs fits in memory, and is cheap beside the
 * operand's entries. */
bool tdb_dense_states_suit(int64_t outputs, const tdb_entry_stream *operand);

/* segments.c: the entries of the result, from an operand that has those of each output together.
 * Either its reduced axes come last, or it has the result's axes and then more. */
tdb_status tdb_segment_stream(const tdb_reduction_plan *reduction, tdb_entry_stream **stream);
