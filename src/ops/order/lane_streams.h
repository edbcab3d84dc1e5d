/* What the two ways to gather lanes share. A stream's inputs are the keys; then their fill, if they
 * are sparse; and last the codes, packed, if there are any. */
#pragma once

#include "exec/dense/materialize.h"
#include "ops/order/lanes.h"

typedef struct tdb_lane_inputs {
    tdb_lanes lanes;
    int count;
    tdb_stream *streams[3];
} tdb_lane_inputs;

/* lanes.c */

/* The lengths of `shape` on `axes`, and 1 elsewhere; returns their product. */
int64_t tdb_lengths_on(int rank, const int64_t *shape, tdb_axes axes, int64_t *lengths);

/* Set the strides of `axes` so that they are packed, `size` bytes apart. */
void tdb_pack_axes(tdb_window *window, int rank, const int64_t *count, tdb_axes axes, int64_t size);

/* Declare a stream that keeps each lane's results together, lane after lane. */
void tdb_lanes_declare(tdb_eager_stream *eager, const tdb_lanes *lanes);

/* In `prepare`: set `codes`. */
void tdb_find_codes(tdb_lanes *lanes, const tdb_stream *stream);

/* starts[g] becomes the number of cells in the groups before g, for each g up to their count. */
void tdb_count_groups(const tdb_lanes *lanes, int64_t *starts);

tdb_key_counts tdb_key_counts_of(const tdb_lanes *lanes, int64_t count, const int64_t *keys,
                                 int64_t fill);

/* The spare bytes for taking one whole lane. */
int64_t tdb_whole_lane_spare(const tdb_lanes *lanes);
void tdb_take_whole_lane(const tdb_lanes *lanes, char *keys, int64_t length, char *spare,
                         tdb_lane_results *results);

/* panels.c. The first says whether all of the results must be worked out at once; if so, the region
 * has all of each lane's. */
bool tdb_panels_are_eager(const tdb_lane_inputs *inputs);
tdb_status tdb_plan_panels(const tdb_lane_inputs *inputs, const tdb_expr *node,
                           const tdb_region *region, tdb_stream **stream);

/* runs.c: an entry stream if the node is sparse. `shape` has all of each lane's results. */
tdb_status tdb_plan_runs(const tdb_lane_inputs *inputs, const tdb_expr *node, const int64_t *shape,
                         tdb_stream **stream);
