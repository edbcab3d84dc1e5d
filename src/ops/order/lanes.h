/* Operations that need each lane in order. A lane is the keys along some axes, at one place on the
 * others. Each is gathered once: by panels.c, in memory, if it is dense and fits; otherwise by
 * runs.c, through the external sort.
 *
 *  1. A lane gives a fixed number of results, which lie along the first of its axes.
 *  2. With groups, the cells of each group count as a lane, and their results follow each other.
 *  3. Unstored cells are never listed. They and the entries that equal them are one run of ties,
 *     known by its length. A sparse result needs no results from lanes without other entries.
 *  4. An operation takes its lanes in parts, which are sorted and know their place in the whole. It
 *     may also have a quicker way with a whole lane that is not sorted. */
#pragma once

#include "exec/sparse/entries.h"
#include "ops/order/keys.h"

typedef struct tdb_lanes tdb_lanes;

/* Of the listed keys of a lane, or of some of them. */
typedef struct tdb_key_counts {
    int64_t all, missing, distinct;
    int64_t below, distinct_below; /* the fill */
} tdb_key_counts;

typedef struct tdb_lane_part {
    int64_t count;
    const int64_t *keys, *positions; /* ascending by key, and then by position */
    tdb_key_counts before, lane;     /* of the parts before this one, and of all */
    int64_t ties_before, ties_after; /* in other parts, with its first key and its last */
    int64_t next;                    /* the first key of the next part */
    int64_t unstored, fill;
} tdb_lane_part;

/* Where a lane's results go: to their places in memory, or else to a sorter in batches. */
typedef struct tdb_lane_results {
    size_t size;
    char *data;
    struct tdb_result_batch *batch;
} tdb_lane_results;

typedef struct tdb_lane_class {
    void (*take_part)(const tdb_lanes *lanes, const tdb_lane_part *part, tdb_lane_results *results);
    /* May be NULL. It may reorder the keys. If it selects, `spare` has two int64 for each result.
     */
    void (*take_whole)(const tdb_lanes *lanes, char *keys, int64_t length, int64_t *spare,
                       tdb_lane_results *results);
    /* May be NULL. The same on all threads, for a lane that would keep one too long. */
    tdb_status (*take_long)(const tdb_lanes *lanes, tdb_job *job, char *keys, char *results);
    bool selects;  /* a few results from many keys */
    bool scatters; /* its results do not follow the order of its keys */
} tdb_lane_class;

typedef struct tdb_lane_spec {
    const tdb_lane_class *class;
    int64_t results; /* of each lane or group */
    int64_t groups;  /* 0 without them */
    tdb_axes axes;
    tdb_dtype dtype; /* of the values behind the keys */
} tdb_lane_spec;

struct tdb_lanes {
    tdb_lane_spec spec;
    const void *parameters; /* the operation's own */
    const tdb_key_kernels *kernels;
    size_t size; /* of a key */
    int axis;    /* of the results */
    int64_t length;
    const int64_t *codes; /* once they are prepared, if it has any */
};

/* For a node of `dtype`, which is sparse if `fill` is given. `codes` is NULL, or an int64 vector
 * with the group of each position along the one axis, or -1. Where the spec has no groups, the
 * codes are for the operation itself. Empty lanes cannot be evaluated. */
typedef struct tdb_lane_request {
    tdb_lane_spec spec;
    tdb_expr *keys, *codes;
    tdb_dtype dtype;
    tdb_expr *fill;
    const void *parameters;
    size_t parameter_size;
} tdb_lane_request;

tdb_expr *tdb_lanes_node(const tdb_lane_request *request);

static inline bool tdb_is_missing_key(const tdb_lanes *lanes, int64_t key)
{
    return key == lanes->kernels->last && tdb_may_be_missing(lanes->spec.dtype);
}

/* The place of a part's key `index` in its whole lane, unstored cells included. */
static inline int64_t tdb_place_in_lane(const tdb_lane_part *part, int64_t index)
{
    return part->before.all + index + (part->keys[index] > part->fill ? part->unstored : 0);
}

/* runs.c */
void tdb_result_batch_add(struct tdb_result_batch *batch, int64_t place, int64_t bits);

static inline void tdb_put_integer(tdb_lane_results *results, int64_t place, int64_t integer)
{
    if (results->data)
        tdb_key_put(results->data, results->size, place, integer);
    else
        tdb_result_batch_add(results->batch, place, integer);
}

static inline void tdb_put_double(tdb_lane_results *results, int64_t place, double real)
{
    tdb_put_integer(results, place, (tdb_scalar){.f64 = real}.i64);
}
