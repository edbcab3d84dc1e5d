/* Indexing by arrays. A point gives a coordinate on each indexed axis, and so names a slab: the
 * cells along all other axes. Reading and writing both move slabs between a tensor and a list of
 * them. */
#pragma once

#include "exec/dense/materialize.h"
#include "ops/walk.h"
#include "sparse/columns.h"

typedef enum tdb_move { TDB_MOVE_READ, TDB_MOVE_WRITE, TDB_MOVE_ADD } tdb_move;

/* `count` slabs, each at an offset in bytes from either window. */
typedef struct tdb_slabs {
    tdb_dtype dtype;
    int rank;
    const int64_t *shape; /* 1 on indexed axes */
    size_t count;
    const tdb_window *to, *from;
    const int64_t *to_offsets, *from_offsets;
} tdb_slabs;

void tdb_move_slabs(const tdb_slabs *slabs, bool adds);

/* Slabs in memory: `window` has the tensor's axes, and slab i lies i * step further on. */
typedef struct tdb_slab_list {
    tdb_window window;
    int64_t step;
} tdb_slab_list;

/* The points that fall in one block are order[first] up to the next group's first. */
typedef struct tdb_point_group {
    int64_t block, first;
} tdb_point_group;

/* All zero is empty. */
typedef struct tdb_points {
    int rank;
    int axis_count, axes[TDB_MAX_RANK];
    int64_t count;
    int64_t *at[TDB_MAX_RANK]; /* for each of `axes`, the coordinate of each point */

    /* Blocks, for each of `axes`: cut where coordinate + phase is a multiple of size. */
    int64_t size[TDB_MAX_RANK], phase[TDB_MAX_RANK], along[TDB_MAX_RANK];
    int64_t *order; /* the points by block, and within one as they were given */
    tdb_point_group *groups;
    int64_t group_count;
    tdb_columns sorted; /* instead of groups: the coordinates, in that order */
    tdb_spill spills[3];
} tdb_points;

/* The most that so many points hold, whether they are grouped or sorted. */
int64_t tdb_points_bytes(int64_t count, tdb_axes axes);

/* Evaluate one prepared stream of coordinates for each of `axes`. Each has `count` cells. */
tdb_status tdb_points_read(tdb_points *points, tdb_job *job, int rank, tdb_axes axes, int64_t count,
                           tdb_stream *const *indices);

/* Group the points by the blocks of a tensor. `phase` may be NULL. */
tdb_status tdb_points_group(tdb_points *points, tdb_job *job, const int64_t *shape,
                            const int64_t *size, const int64_t *phase);

/* Or sort them by coordinates, for a tensor that may have more cells than int64 counts. */
tdb_status tdb_points_sort(tdb_points *points, tdb_job *job, const int64_t *shape);
void tdb_points_free(tdb_points *points);

/* The group of the block that is at `cell` on the indexed axes, or -1. */
int64_t tdb_points_find(const tdb_points *points, const int64_t *cell);

/* On the indexed axes, make `box` the smallest around a group. */
void tdb_points_bounds(const tdb_points *points, int64_t group, tdb_box *box);

/* Move the slabs of those points of a group that lie in `part`, which ascends on the indexed axes.
 * `cells` shows that part; `list` starts where it does on the other axes. */
void tdb_points_move(const tdb_points *points, int64_t group, tdb_move move, tdb_dtype dtype,
                     const tdb_region *part, const tdb_window *cells, const tdb_slab_list *list);
