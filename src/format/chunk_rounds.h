/* Encoding an array's chunks on all threads. A chunk is a run of the cells in row-major order (see
 * runs.h), so they are cut from one stream, and encoded a round of them at a time. */
#pragma once

#include "format/output.h"

typedef struct tdb_chunk_out {
    tdb_box box;
    int64_t place[TDB_MAX_RANK]; /* in the grid of chunks */
    tdb_bytes cells;             /* of a whole chunk, with `padding` beyond the array's end */
    uint8_t *coded;
    size_t size; /* the room at `coded`, and once it is encoded how much of that is used */
} tdb_chunk_out;

typedef struct tdb_chunk_encoder {
    tdb_status (*encode)(void *context, tdb_chunk_out *chunk); /* on any thread */
    /* Unless NULL: then for each in order, on the calling thread. */
    tdb_status (*write)(void *context, const tdb_chunk_out *chunk);
    void *context;
    const int64_t *shape;
    size_t room, scratch; /* bytes for an encoded chunk, and that encoding one takes besides */
    tdb_scalar padding;
} tdb_chunk_encoder;

tdb_status tdb_output_chunks(tdb_output *output, tdb_expr *x, const tdb_chunk_encoder *encoder);
