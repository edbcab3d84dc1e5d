/* The entries of a dense result that lies in memory in row-major order. They are found as they are
 * read, so nothing is sorted or kept. */
#pragma once

#include "exec/sparse/entries.h"

bool tdb_can_sift_in_order(const tdb_stream *dense);

/* The inputs are that stream and the fill value. */
tdb_status tdb_sift_in_order(tdb_stream *const *inputs, tdb_entry_stream **stream);
