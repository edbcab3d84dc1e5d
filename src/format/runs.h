/* Cutting an array whose elements lie in row-major order into boxes that have no gaps. */
#pragma once

#include "base/shape.h"

enum { TDB_SOURCE_RUN = 4096 }; /* cells, in the chunks that a source of such an array declares */

/* The shape of such boxes, of at most `cells`. */
static inline void tdb_row_major_runs(int rank, const int64_t *shape, int64_t cells, int64_t *run)
{
    for (int axis = rank; axis--; cells /= run[axis])
        run[axis] = shape[axis] <= cells ? tdb_max(shape[axis], 1)
                                         : INT64_C(1) << (63 - __builtin_clzll((uint64_t)cells));
}
