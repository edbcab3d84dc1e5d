/* Indexing by arrays, in the one form that all its spellings are lowered to. */
#pragma once

#include "exec/sparse/entries.h"
#include "ops/index/points.h"

/* The selection has the tensor's axes that are not indexed, with those of the indices put among
 * them. */
typedef struct tdb_placement {
    tdb_axes axes; /* of the tensor, that are indexed */
    int at, rank;  /* of the indices' axes in the selection */
    int ascends;   /* they come from one mask; no bool, as nodes compare these bytes */
} tdb_placement;

/* The `extra` of a scatter's node. */
typedef struct tdb_scattering {
    tdb_placement place;
    tdb_move move;
} tdb_scattering;

/* The selection's axis for one of the tensor's that is not indexed. */
static inline int tdb_placed_axis(const tdb_placement *place, int axis)
{
    int before = __builtin_popcount(~place->axes & tdb_all_axes(axis));
    return before < place->at ? before : before + place->rank;
}

typedef struct tdb_indexing {
    tdb_expr *x;
    tdb_placement place;
    int count;
    tdb_expr *indices[TDB_MAX_RANK]; /* int64 and within their axes; they all have one shape */
    int rank;
    int64_t shape[TDB_MAX_RANK]; /* of the selection */
} tdb_indexing;

/* indexing.c. Start with `x` and `place.at`, add indices in order of axis, and finish. */

/* `index` may hold negative numbers, and is checked as it is read, unless it is `trusted`. */
tdb_status tdb_indexing_add(tdb_indexing *indexing, int axis, tdb_expr *index, bool trusted);
tdb_status tdb_indexing_finish(tdb_indexing *indexing);

/* Give a finished selection of rank 0 one axis, since a single value cannot be sparse. */
tdb_status tdb_indexing_lift(tdb_indexing *indexing);

/* A node for the selection. Its operands are `x` and the first `indices`; `extra` is the place. */
tdb_expr *tdb_selection_node(const tdb_indexing *indexing, const tdb_operator *reader, int indices);

/* Split a region of the selection into the tensor's, which is whole on the indexed axes, and the
 * indices'. */
void tdb_placement_split(const tdb_placement *place, const tdb_expr *x, const tdb_region *region,
                         tdb_region *of_tensor, tdb_region *of_indices);

/* The list of slabs that a window onto the selection shows, if its indices' axes run on. */
void tdb_placement_list(const tdb_placement *place, int rank, const tdb_window *selection,
                        const int64_t *shape, tdb_slab_list *list);

/* gather/dense.c: the selection. */
tdb_expr *tdb_gather_node(const tdb_indexing *indexing);
bool tdb_is_gather(const tdb_expr *node);

/* gather/runs.c, for a selection by one vector in memory, and otherwise NULL: those indices, which
 * are not checked yet; and the selection as a join of a few slices, if it is one. */
const int64_t *tdb_known_picks(const tdb_expr *node, int *axis);
tdb_expr *tdb_runs_of_picks(const tdb_expr *node);

/* scatter/dense.c and in_place.c: the tensor with `values` added or written to the selection, and
 * the same in place. `values` has the selection's shape and the tensor's dtype. */
tdb_expr *tdb_scatter_node(const tdb_indexing *indexing, tdb_expr *values, tdb_move move);
tdb_status tdb_scatter_in_place(const tdb_indexing *indexing, tdb_expr *values, tdb_move move);

/* gather/sparse.c and scatter/sparse.c: the same for a sparse tensor. */
tdb_entry_planner tdb_plan_gather_entries, tdb_plan_scatter_entries;
tdb_status tdb_update_pages(tdb_plan *plan, const tdb_indexing *indexing, tdb_expr *values,
                            tdb_move move);

/* Visit each entry once for each sorted point that names it: on all threads, unless `in_order`.
 * The matches are a copy, which `visit` may change. */
typedef tdb_status tdb_matches_fn(void *context, tdb_columns *matches, const int64_t *indexed);
tdb_status tdb_points_join(const tdb_points *points, const tdb_sorted *entries, tdb_job *job,
                           bool in_order, tdb_matches_fn *visit, void *context);
