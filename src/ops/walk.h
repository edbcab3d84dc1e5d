/* Small steps through boxes and windows. */
#pragma once

#include "base/shape.h"

/* Step `at` to the next cell of `count` in row-major order; false after the last. */
static inline bool tdb_next_cell(int rank, const int64_t *count, int64_t *at)
{
    while (rank--) {
        if (++at[rank] < count[rank])
            return true;
        at[rank] = 0;
    }
    return false;
}

static inline char *tdb_window_at(const tdb_window *window, int rank, const int64_t *at)
{
    char *cell = window->data;
    for (int axis = 0; axis < rank; axis++)
        cell += at[axis] * window->stride[axis];
    return cell;
}

static inline void tdb_region_copy_axis(tdb_region *to, int axis, const tdb_region *from,
                                        int from_axis)
{
    to->start[axis] = from->start[from_axis];
    to->count[axis] = from->count[from_axis];
    to->step[axis] = from->step[from_axis];
}
