/* HDF5's deflated chunks. */
#pragma once

#include "base/bytes.h"
#include "base/shape.h"

typedef struct tdb_chunk {
    const int64_t *shape;
    size_t element_size;
    bool shuffled;
    tdb_bytes packed;
} tdb_chunk;

/* Copy a box of its cells to `out`. TDB_EFORMAT, with no message, if it does not inflate to its
 * size. The first holds the whole chunk in scratch memory; the second, which is slower, very
 * little. */
tdb_status tdb_chunk_read(const tdb_chunk *chunk, const tdb_box *box, const tdb_window *out);
tdb_status tdb_chunk_stream(const tdb_chunk *chunk, const tdb_box *box, const tdb_window *out);

/* Join `size` planes, one for each byte of an element. */
void tdb_unshuffle(size_t size, size_t cells, uint8_t *out, const uint8_t *planes);
