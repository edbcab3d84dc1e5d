/* Lanes in the external sort, as records of a lane's number, a key and a position, to be handed
 * over a range at a time on any thread.
 *
 * The sort's ranges cut lanes and runs of ties anywhere. If no lane is much longer than a range,
 * the cuts are moved back to the starts of lanes. Otherwise a first reading notes how each range
 * starts and ends, which tells each part its place. */
#pragma once

#include "ops/order/lane_streams.h"

enum { TDB_LANE_NUMBER, TDB_LANE_KEY, TDB_LANE_POSITION }; /* the keys of a record */

typedef struct tdb_sorted_lanes {
    const tdb_lanes *lanes;
    tdb_record_sorter *sorter;   /* finished */
    int64_t fill;                /* a key that no record has, unless there are no unstored cells */
    int64_t task_memory;         /* for a range of the sort that is twice the usual size */
    struct tdb_range_ends *ends; /* NULL if ranges have whole lanes */
} tdb_sorted_lanes;

/* Settle the ranges and their memory. The caller frees `ends`, whether or not this succeeds. */
tdb_status tdb_sorted_lanes_survey(tdb_sorted_lanes *sorted, tdb_job *job);

/* Visit a range's parts, which lack only `unstored`. Takes scratch. */
typedef void tdb_lane_part_fn(void *context, int64_t lane, tdb_lane_part *part);
tdb_status tdb_sorted_lanes_visit(const tdb_sorted_lanes *sorted, int64_t range,
                                  tdb_lane_part_fn *visit, void *context);
