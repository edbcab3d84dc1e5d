/* The stream of a rolling node. Rows and windows are numbered as the positions of its input.
 *
 *  1. A tile is read with a halo, which is as long as a window and a small part of the tile.
 *  2. A window that is too long for that has a middle. A first pass folds the input into a table of
 *     those, and a tile then reads only the rows at which its windows start and those at which they
 *     end. So no length makes it read the input more than about three times. */
#pragma once

#include "ops/scan/along.h"
#include "ops/window/window.h"

/* States for all lanes, in row-major order, with rows [first, end) along the axis. */
typedef struct tdb_state_table {
    tdb_spill spill;
    int64_t first, end;
} tdb_state_table;

typedef struct tdb_rolling_stream {
    tdb_along along;
    tdb_running run;
    int64_t before;
    bool has_planes; /* on its first axis, or on its input's */
    int64_t block, origin, spanned;
    tdb_state_table middles; /* a row for each block */
    /* While those are found: the block's worth of rows with which each starts. */
    tdb_state_table segments;
    tdb_tiling tasks;
} tdb_rolling_stream;

/* dense.c */

/* A slide over the lanes of a box, with all rows of the input and the middles, but no data yet. */
tdb_slide tdb_rolling_slide(const tdb_rolling_stream *s, const tdb_box *box);

/* Give `rows` the input's data for the lanes of a box, in scratch. */
tdb_status tdb_rolling_fetch(const tdb_rolling_stream *s, const tdb_box *box, tdb_rows *rows);

/* middles.c */

/* Once the stream has its blocks: settle which rows its tables have. */
void tdb_middles_plan(tdb_rolling_stream *s);

/* For the stream's class. */
tdb_status tdb_middles_prepare(tdb_stream *stream);
tdb_footprint tdb_middles_footprint(const tdb_stream *stream);
void tdb_middles_release(tdb_stream *stream);

/* Give `rows` the middles for the lanes of a box, in scratch. */
tdb_status tdb_middles_fetch(const tdb_rolling_stream *s, const tdb_box *box, tdb_rows *rows);
