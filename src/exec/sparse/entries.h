/* Sparse evaluation. A sparse node becomes an entry stream, which is planned, prepared and released
 * along with dense ones. Either kind can be the input of the other.
 *
 *  1. Its entries are in row-major order, without duplicates, and are read range by range, on any
 *     thread. One may happen to hold the fill value.
 *  2. Its ranges are known only once it is prepared. Until then its entries are estimated.
 *  3. The planner of each kind of node is given a region that ascends and is not empty.
 *  4. One that drains holds all its entries, and borrows nothing from its inputs. */
#pragma once

#include "exec/plan/stream.h"
#include "sparse/sort.h"

/* The first member of each class's own struct. Its class has no `read`. */
typedef struct tdb_entry_stream {
    tdb_stream base;
    const tdb_sorted *sorted;   /* readable once prepared; at first it is `own` */
    tdb_sorted own;             /* whose context is the stream */
    tdb_sorter *sorter;         /* if it has made one */
    int64_t estimate;           /* of its entries, from above where that is known */
    const tdb_summary *summary; /* of all its entries, or NULL */
    struct tdb_cached_stream *cache;
} tdb_entry_stream;

typedef struct tdb_cached_stream {
    tdb_entry_stream entries;
    tdb_cache cache;
} tdb_cached_stream;

static inline tdb_entry_stream *tdb_entry_input(const tdb_stream *stream, int index)
{
    return (tdb_entry_stream *)stream->inputs[index];
}

/* The entries of `region` of a sparse node, or of all of it if that is NULL, at their positions in
 * the region. */
tdb_status tdb_plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_entry_stream **stream);

/* A node of rank 0, such as a fill value. Once prepared it is at (*stream)->memory->data. */
tdb_status tdb_plan_value(tdb_plan *plan, tdb_expr *node, tdb_stream **stream);

/* As tdb_stream_create(). The estimate is the sum of those of the inputs that are entry streams. */
void *tdb_entry_stream_create(tdb_plan *plan, const tdb_stream_class *class, size_t bytes,
                              const tdb_expr *node, const int64_t *shape, int count,
                              tdb_stream *const *inputs);

/* The `footprint` of a class that sorts its entries. */
tdb_footprint tdb_sorting_footprint(const tdb_stream *stream);

/* The `release` of a class, or the last step of it. */
void tdb_entry_stream_release(tdb_stream *stream);

/* In `prepare`: give the stream a sorter, and when all is added, make its result the stream's. */
tdb_status tdb_entry_stream_sort(tdb_entry_stream *stream, tdb_duplicates duplicates);
tdb_status tdb_entry_stream_sorted(tdb_entry_stream *stream);

/* Both, where `add` is given the stream and each range of its first input, and repeats no cell. */
tdb_status tdb_entry_stream_sort_from_input(tdb_stream *stream, tdb_columns_fn *add);

/* A copy of the stream for lookups and small reads; made once however often it is asked for. */
tdb_status tdb_cache_entries(tdb_entry_stream *stream, tdb_cached_stream **cache);

/* The part of `stream` on an ascending region, which must live as long as the plan. */
tdb_status tdb_select_entries(const tdb_region *region, tdb_entry_stream **stream);

/* One for each kind of node. The region lives as long as the plan. */
typedef tdb_status tdb_entry_planner(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                     tdb_entry_stream **stream);
tdb_entry_planner tdb_plan_stored_entries, tdb_plan_loaded_entries, tdb_plan_view_entries,
    tdb_plan_reshape_entries, tdb_plan_concat_entries, tdb_plan_reduce_entries,
    tdb_plan_elementwise_entries, tdb_plan_sparsified;

/* entries.c: the stream for a region that has not been asked for before. */
tdb_status tdb_plan_entries_anew(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream);

/* leaves.c: the scan behind a stream that reads a stored tensor, or NULL. */
const struct tdb_scan *tdb_stream_scan(const tdb_stream *stream);

/* reorder.c: reverse the axes along which `region` descends. */
tdb_status tdb_flip_entries(const tdb_region *region, tdb_entry_stream **stream);

/* TDB_ELIMIT if repeating so many entries to fill `shape` would make too many. */
tdb_status tdb_check_repeats(int rank, const int64_t *shape, int64_t entries, int64_t repeats);

/* elementwise/outer.c: the driver's entries, but only where the other operand has one too. */
bool tdb_is_outer_product(const tdb_expr *node);
tdb_status tdb_plan_outer_driver(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream);

/* reshape.c: the same entries in the same order, in another shape. */
tdb_status tdb_reshape_entries(const tdb_expr *node, const int64_t *shape,
                               tdb_entry_stream **stream);

/* convert.c: between the layouts. */
tdb_status tdb_densify(tdb_entry_stream *entries, tdb_expr *fill, tdb_stream **stream);
tdb_status tdb_sparsify(tdb_stream *dense, tdb_expr *fill, tdb_entry_stream **stream);

/* reduce/plan.c: a dense stream for a reduction of a sparse operand. */
tdb_planner tdb_plan_reduce_of_sparse;

/* lookup.c: the values of any node at the coordinates of some entries. */
typedef struct tdb_lookup {
    tdb_stream *stream;     /* of the node, or of what it is a view of */
    tdb_stream *fill;       /* if that stream is a tdb_cached_stream */
    int axes[TDB_MAX_RANK]; /* for each axis of the stream: the entries' axis, or -1 */
} tdb_lookup;

tdb_status tdb_plan_lookup(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           int64_t entries, tdb_lookup *lookup);

/* *values is in scratch. */
tdb_status tdb_look_up(const tdb_lookup *lookup, const tdb_columns *at, char **values);
