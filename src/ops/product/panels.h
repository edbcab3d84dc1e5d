/* How a dense matrix product is cut up. Its space has the result's axes and then the depth; a box
 * of that space is one call's worth of work, and reads one panel of each operand. */
#pragma once

#include "exec/plan/stream.h"

typedef struct tdb_panels {
    int rank; /* of the result, and so the number of the depth's axis */
    int64_t shape[TDB_MAX_RANK], size[TDB_MAX_RANK], phase[TDB_MAX_RANK];
    /* For each axis of each operand: its axis of the space. One of length 1 is broadcast. */
    int axis_of[2][TDB_MAX_RANK];
} tdb_panels;

/* Set `size` and `phase`. An operand that would be costly to read so is materialized. */
tdb_status tdb_panels_choose(tdb_panels *panels, tdb_stream **operands);

/* The cells in a tile of the result, and in a panel of an operand. */
int64_t tdb_panels_tile_cells(const tdb_panels *panels);
int64_t tdb_panel_cells(const tdb_panels *panels, int side, const tdb_stream *operand);
