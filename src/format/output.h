/* A file that appears whole or not at all. It is gzipped if its name ends in ".gz". */
#pragma once

#include "exec/exec.h"

typedef struct tdb_output {
    const char *path;
    tdb_job *job;
    int descriptor;
    bool gzipped;
    int64_t reserved;
    char *final, *temporary; /* NULL when writing straight to a pipe or a device */
    bool is_folder;
} tdb_output;

tdb_status tdb_output_open(tdb_job *job, const char *path, tdb_output *output);
tdb_status tdb_output_write(tdb_output *output, const void *data, size_t size);

/* The same for a folder, whose descriptor the writer puts files under. Only an empty one is ever
 * replaced, since nothing tells what else a full one holds. */
tdb_status tdb_output_open_folder(tdb_job *job, const char *path, tdb_output *output);

/* Put the file in place if `status` is TDB_OK, and otherwise remove it. */
tdb_status tdb_output_close(tdb_output *output, tdb_status status);

/* A plain file for a writer that seeks; tdb_output_unstage() passes its bytes on and removes it. */
tdb_status tdb_output_stage(const tdb_output *output, tdb_output *stage);
tdb_status tdb_output_unstage(tdb_output *output, tdb_output *stage, tdb_status status);

/* A path to the file that holds none of the user's text, which a library might take for a URL. */
typedef struct tdb_output_path {
    char text[32];
} tdb_output_path;

tdb_output_path tdb_output_path_of(const tdb_output *output);

/* Refuse at once what cannot fit. */
tdb_status tdb_output_check_room(const tdb_output *output, int64_t size);

/* Claim room on the disk for `size` more bytes, and some for their description. After a failed
 * write libhdf5 crashes, so its writes must not fail. */
tdb_status tdb_output_reserve(tdb_output *output, int64_t size);

/* Items that all threads turn into bytes, and that are written in order. */
typedef struct tdb_encoding {
    /* *size is the room at `out`, and becomes how much of it was used. */
    tdb_status (*encode)(void *context, int64_t first, int64_t count, char *out, size_t *size);
    void *context;
    int64_t count;
    size_t longest; /* bytes for one item */
} tdb_encoding;

tdb_status tdb_output_encode(tdb_output *output, const tdb_encoding *encoding);

static inline size_t tdb_block_bytes(const tdb_block *block)
{
    const tdb_array *array = &block->array;
    return (size_t)tdb_cells(array->rank, array->shape) * tdb_dtype_size(array->dtype);
}

/* Visit `x`, as a dense array, in row-major order. */
typedef tdb_status tdb_block_fn(void *context, const tdb_block *block);
tdb_status tdb_output_blocks(tdb_output *output, tdb_expr *x, tdb_block_fn *visit, void *context);

/* The elements of `x` in row-major order. */
tdb_status tdb_output_elements(tdb_output *output, tdb_expr *x);
