/* Dense lanes, gathered a panel at a time. A panel is all of the lanes that pass through one chunk,
 * so each chunk is decoded once. Its tiles are gathered, and then its lanes are taken a strip at a
 * time.
 *
 * Where neighbouring cells belong to different lanes, the lanes of a strip are interleaved in rows
 * of one cache line. So a tile is gathered in whole lines, and a strip is turned round in cache. */
#pragma once

#include "ops/order/lane_streams.h"

typedef struct tdb_panel_layout {
    int64_t tile[TDB_MAX_RANK];
    int64_t lanes, width; /* in the largest panel, and in a strip */
    bool interleaved;
} tdb_panel_layout;

typedef struct tdb_panel_stream {
    tdb_eager_stream eager; /* whose window and spill are unused if its panels are small */
    tdb_lanes lanes;
    tdb_panel_layout layout;
    int64_t first, step; /* the results of each lane that are wanted */
    tdb_spill groups;    /* the start of each group, the end, and the positions by group */
} tdb_panel_stream;

typedef struct tdb_panel {
    const tdb_panel_stream *stream;
    tdb_box face; /* one cell of each lane */
    int64_t lanes;
    tdb_tiling tiles;
    char *keys;
    tdb_window results;
} tdb_panel;

tdb_panel_layout tdb_panel_layout_for(const tdb_lanes *lanes, const tdb_stream *input);

/* The keys of a panel of `count` lanes, and the scratch memory of each of the two tasks. */
int64_t tdb_panel_bytes(const tdb_lanes *lanes, const tdb_panel_layout *l, int64_t count);
int64_t tdb_panel_tile_memory(const tdb_panel_stream *s);
int64_t tdb_strip_memory(const tdb_panel_stream *s);

/* Given its stream and its face, set its lanes and tiles. Returns the number of its strips. */
int64_t tdb_panel_cut(tdb_panel *p);

/* Tasks whose context is a panel: one for each tile, and after those, one for each strip. */
tdb_status tdb_panel_gather(void *context, int64_t index);
tdb_status tdb_panel_take(void *context, int64_t index);
