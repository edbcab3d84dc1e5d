/* What scans and windows share: their results have the shape of their operand, and each lane along
 * one axis comes from that lane alone.
 *
 *  1. The input has the wanted cells on the other axes, and a run without gaps on this one.
 *  2. Results are computed at the input's positions, of which the stream shows those wanted. */
#pragma once

#include "exec/sparse/entries.h"

/* along.c: dense streams, which compute a tile at a time. */

typedef struct tdb_along tdb_along;
struct tdb_along {
    tdb_stream base;
    /* Write a box that lies within one tile, in row-major order. */
    tdb_status (*compute)(const tdb_along *stream, const tdb_box *box, char *out);
    bool from_tile_start; /* whether such a box must start where its tile does, along the axis */
    int axis;
    tdb_region wanted;
    int64_t tile[TDB_MAX_RANK], phase[TDB_MAX_RANK]; /* at first the input's chunking */
};

/* The positions [*first, *end) that a region spans along an axis. */
void tdb_region_span(const tdb_region *region, int axis, int64_t *first, int64_t *end);

/* A stream for `region` of `node`, whose input starts at position `first` of the axis. NULL if
 * memory ran out. Once it has its tile, declare that. */
void *tdb_along_create(const tdb_stream_class *class, size_t bytes, const tdb_expr *node,
                       const tdb_region *region, int axis, int64_t first, tdb_stream *input);
void tdb_along_declare(tdb_along *stream);

/* The `read` of its class. */
tdb_status tdb_along_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);

/* Read a box of any size on this thread, by the stream's own tiles. */
tdb_status tdb_read_by_tiles(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);

/* along_entries.c: entry streams. Their input is cached and has the axis last, so that each lane's
 * entries are together. Their results go through a sort, in their own order of axes. */

typedef struct tdb_along_entries tdb_along_entries;

/* Where one task puts its results. */
typedef struct tdb_outlet {
    const tdb_along_entries *stream;
    tdb_columns columns;
} tdb_outlet;

struct tdb_along_entries {
    tdb_entry_stream entries;
    /* Do the share of the work that goes with the input's cells in [low, high). */
    tdb_status (*walk)(const tdb_along_entries *stream, const int64_t *low, const int64_t *high,
                       tdb_outlet *outlet);
    int64_t walk_memory;
    int axis;
    int64_t start, step; /* of the wanted positions */
    const tdb_cache *cache;
};

/* The input is positions [first, end) of the axis. Each of its entries gives up to `spread`. */
typedef struct tdb_along_request {
    const tdb_stream_class *class;
    size_t bytes;
    int axis;
    int64_t first, end, spread;
} tdb_along_request;

tdb_status tdb_plan_along_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                  const tdb_along_request *request, tdb_entry_stream **stream);

/* The `prepare` of its class, whose other functions are those of any stream that sorts. */
tdb_status tdb_along_entries_prepare(tdb_stream *stream);

/* Results for `count` cells from the input's `cell` on along the axis. They lie `stride` bytes
 * apart, which may be 0. Those that are not wanted or equal the fill value are dropped. */
tdb_status tdb_outlet_put(tdb_outlet *outlet, const int64_t *cell, int64_t count,
                          const char *values, int64_t stride);

/* Whether the finger is at an entry in the lane of `cell`. */
static inline bool tdb_finger_in_lane(const tdb_finger *finger, const int64_t *cell)
{
    bool same = finger->index < finger->columns.count;
    for (int axis = 0; same && axis < finger->columns.rank - 1; axis++)
        same = finger->columns.at[axis][finger->index] == cell[axis];
    return same;
}

static inline int64_t tdb_finger_position(const tdb_finger *finger)
{
    return finger->columns.at[finger->columns.rank - 1][finger->index];
}

static inline const char *tdb_finger_value(const tdb_finger *finger)
{
    return finger->columns.values + finger->index * finger->columns.size;
}
