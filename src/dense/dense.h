/* Dense tensors: one level of chunks, keyed by their place in the grid.
 *
 *  1. An absent chunk reads as the fill value; a chunk that holds only fill, bit for bit, is
 *     absent.
 *  2. A chunk records its extent, and cells beyond it are fill. So growing touches no chunk, and
 *     shrinking rewrites the ones that it cuts.
 *
 * Reads and writes of different chunks may run at once. */
#pragma once

#include "store/blocks.h"

/* Set schema->chunks. Axes in `growing`, and empty ones, are taken to have no end. `least`,
 * unless NULL, is a box that the first chunk must cover. */
void tdb_chunks_choose(tdb_schema *schema, tdb_axes growing, const int64_t *least);

/* Check that a dense tensor can have this shape and these chunks. */
tdb_status tdb_dense_check(const tdb_schema *schema);

tdb_status tdb_dense_read(const tdb_stored *tensor, const tdb_region *region,
                          const tdb_window *out);

typedef enum tdb_knowledge {
    TDB_KNOWN_NOTHING,
    TDB_KNOWN_RANGE, /* min, max and nans are those of some superset of the cells */
    TDB_KNOWN_EXACTLY
} tdb_knowledge;

/* Whether so few chunks are stored that summarising a region by those is far quicker than by its
 * own. */
bool tdb_dense_mostly_absent(const tdb_stored *tensor, const tdb_region *region);

/* What the chunks' summaries say of a region. */
tdb_status tdb_dense_summarize(const tdb_stored *tensor, const tdb_region *region,
                               tdb_summary *summary, tdb_knowledge *known);

/* The cells of the tensor that chunk `cell` covers. */
void tdb_chunk_region(const tdb_schema *schema, const int64_t *cell, tdb_region *region);

/* Replace a chunk with `values`, which are its region in row-major order. */
tdb_status tdb_chunk_write(tdb_stored *tensor, const int64_t *cell, const void *values);

/* unchanged.c: whether the chunk `old` reads as the values that `head` describes, and is sound. */
tdb_status tdb_chunk_holds(const tdb_stored *tensor, const tdb_head *old, const tdb_head *head,
                           const void *values, bool *same);

/* A chunk being changed, in scratch memory. */
typedef struct tdb_chunk_edit {
    tdb_stored *tensor;
    int64_t cell[TDB_MAX_RANK];
    tdb_region region;
    tdb_window values;
    bool loaded;
} tdb_chunk_edit;

/* The most scratch memory that an edit takes. */
int64_t tdb_chunk_edit_memory(const tdb_schema *schema);

tdb_status tdb_chunk_edit_begin(tdb_chunk_edit *edit, tdb_stored *tensor, const int64_t *cell);

/* Make edit->values hold the chunk's present contents, if it does not yet. */
tdb_status tdb_chunk_edit_load(tdb_chunk_edit *edit);

/* Copy in the part of an ascending `region` that lies in the chunk; `from` shows all of it. */
tdb_status tdb_chunk_edit_paste(tdb_chunk_edit *edit, const tdb_region *region,
                                const tdb_window *from);
tdb_status tdb_chunk_edit_end(tdb_chunk_edit *edit);

/* After tensor->schema.shape has shrunk: drop or cut the chunks that reach past it. */
tdb_status tdb_dense_trim(tdb_stored *tensor, tdb_job *job);

/* The same in a statement that writes all chunks inside the shape: drop the others. */
tdb_status tdb_dense_drop_outside(tdb_stored *tensor, tdb_job *job);
