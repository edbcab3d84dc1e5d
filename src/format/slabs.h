/* Storing what a library decodes chunk by chunk. Where its chunks and the tensor's differ much in
 * shape, the executor first copies the whole source aside. Written in slabs along the first axis,
 * each copy is small, and fits in memory. Chunks that the file never wrote are passed over. */
#pragma once

#include "tensordb.h"

/* The parts of an array that may differ from its cell `blank`. All zero stands for every part. */
typedef struct tdb_written {
    const int64_t *blank;
    const int64_t *size;    /* of each part, unless the array ends first */
    const int64_t *corners; /* in row-major order */
    size_t count;
} tdb_written;

/* As tdb_store() under a free name, and as tdb_append(). */
tdb_status tdb_store_in_slabs(const char *name, tdb_expr *x, const tdb_written *written,
                              const int64_t *chunks);
tdb_status tdb_append_in_slabs(const char *name, tdb_expr *x, const tdb_written *written, int axis);

/* A tensor like `x`, but with length 0 along `empty_axis` unless that is -1. */
tdb_status tdb_create_for(const char *name, tdb_expr *x, const tdb_written *written,
                          const int64_t *chunks, int empty_axis);
