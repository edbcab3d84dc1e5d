/* Windows along axes: reductions of each, and a view of them all. */
#pragma once

#include "exec/sparse/entries.h"
#include "ops/window/running.h"

/* A window for each cell of a tensor. */
typedef struct tdb_windows {
    int64_t length[TDB_MAX_RANK]; /* 1 along the axes that do not roll */
    tdb_axes centered;            /* along the others a window ends with its cell */
    double least;                 /* cells that give a result */
} tdb_windows;

static inline double tdb_window_cells(const tdb_windows *windows, int rank)
{
    double cells = 1;
    for (int axis = 0; axis < rank; axis++)
        cells *= (double)windows->length[axis];
    return cells;
}

static inline tdb_axes tdb_rolled_axes(const tdb_windows *windows, int rank)
{
    tdb_axes axes = 0;
    for (int axis = 0; axis < rank; axis++)
        axes |= (tdb_axes)(windows->length[axis] > 1) << axis;
    return axes;
}

static inline int64_t tdb_cells_before(const tdb_windows *windows, int axis)
{
    const int64_t length = windows->length[axis];
    return tdb_has_axis(windows->centered, axis) ? length / 2 : length - 1;
}

/* rolling.c: what a reduction of tdb_rolling() gives. */
tdb_expr *tdb_reduce_windows(tdb_expr *x, const tdb_windows *windows, const char *op,
                             const tdb_reduction *how);

/* stages.c */

/* One run over all the axes that roll, of which a quantile has at most one. `x` is float32 or
 * float64, and `spec` has what does not depend on an axis. */
typedef struct tdb_rolling_spec tdb_rolling_spec;
tdb_expr *tdb_run_windows(tdb_expr *x, const tdb_windows *windows, tdb_rolling_spec spec);

/* For each cell of a float32 or float64 `x`, the last number among the `length` that end with it.
 */
tdb_expr *tdb_last_in_window(tdb_expr *x, int axis, int64_t length);

/* sliding.c */

/* As NumPy's. NULL `axes` are all of them. */
tdb_expr *tdb_sliding_window_view(tdb_expr *x, int count, const int64_t *lengths, const int *axes);

/* The parameters of its nodes, each of which adds one axis after the others. */
typedef struct tdb_sliding_spec {
    int64_t length, axis;
} tdb_sliding_spec;

extern const tdb_operator tdb_sliding_operator;

/* rule.c: a reduction over the added axes of such a view is a rolling one. */
tdb_expr *tdb_fold_of_windows(tdb_expr *node);
tdb_expr *tdb_quantile_of_windows(tdb_expr *node);

/* Likewise, its product with a vector is a convolution. */
tdb_expr *tdb_product_of_windows(tdb_expr *node);

/* The parameters of a rolling node. If it takes or gives states, its first axis has their planes.
 */
struct tdb_rolling_spec {
    tdb_running run; /* without its quantiles, which come from the next two */
    double q;
    int method, axis;
    int64_t before; /* cells of a window that come before its result */
};

/* dense.c and sparse.c */
tdb_planner tdb_plan_rolling;
tdb_entry_planner tdb_plan_rolling_entries;

/* For both. The positions [*first, *end) of the operand that `region` of the node needs. */
void tdb_rolling_reach(const tdb_expr *node, const tdb_region *region, int64_t *first,
                       int64_t *end);

/* The node's run, with any quantiles in the plan's memory. */
tdb_status tdb_rolling_run(tdb_plan *plan, const tdb_expr *node, tdb_running *run);
