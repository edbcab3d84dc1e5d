/* Dense tensors: one level of chunks, keyed by their place in the grid.
 *
 *  1. An absent chunk reads as the fill value; a chunk that holds only fill, bit for bit, is
 *     absent.
 *  2. A chunk records its extent, and cells beyond it are fill. So growing touches no chunk, and
 *     shrinking rewrites the ones that it cuts.
 *  3. The grid stays where it is when leading slices are trimmed. A chunk that a trim cuts keeps
 * its dead cells until it is next written, and is erased once it has no other.
 *  4. Slices that are appended a few at a time wait in the tail, whose chunks are thin and wide,
 *     until they fill a row of the others, the body. Each cell is in one of these two zones, and is
 *     read and written there.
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

/* The boxes in which a region is cheapest to read. They are cut where index + origin is a multiple
 * of `size`. Several chunks make one only up to `most_cells`. */
void tdb_dense_tile(const tdb_stored *tensor, const tdb_region *region, int64_t most_cells,
                    int64_t *size);

/* The cells of the tensor that chunk `cell` covers, and whether there are any. */
bool tdb_chunk_region(const tdb_stored *tensor, const int64_t *cell, tdb_region *region);

/* TDB_ECORRUPT unless a stored chunk has such cells, and reaches past none. */
tdb_status tdb_chunk_check_place(const tdb_stored *tensor, const tdb_head *head);

/* The part of an ascending region that lies in the body or the tail, cut by its chunks. It borrows
 * the tensor, and must not be moved. `grid` may be made anew, of `cells` and multiples of `chunks`.
 */
typedef struct tdb_zone {
    const tdb_stored *tensor;
    bool in_tail;
    const int64_t *chunks;
    tdb_region cells; /* with the origin added */
    int64_t passed;   /* positions of the region before it, along the tail's axis */
    tdb_grid grid;
} tdb_zone;

void tdb_zone_init(tdb_zone *zone, const tdb_stored *tensor, const tdb_region *region,
                   bool in_tail);

/* As tdb_grid_piece(), in positions of the whole region. */
void tdb_zone_piece(const tdb_zone *zone, int64_t index, tdb_box *piece, int64_t *cell);

/* Along one axis, the place of the zone's chunks that hold an index. */
int64_t tdb_zone_place(const tdb_zone *zone, int axis, int64_t index);

/* Both zones: all the chunks that an ascending region meets. */
typedef struct tdb_chunk_grid {
    tdb_zone body, tail;
    int64_t pieces;
} tdb_chunk_grid;

void tdb_chunk_grid_init(tdb_chunk_grid *grid, const tdb_stored *tensor, const tdb_region *region);
void tdb_chunk_grid_piece(const tdb_chunk_grid *grid, int64_t index, tdb_box *piece, int64_t *cell);

/* The reverse, for a region without steps. */
int64_t tdb_chunk_grid_index(const tdb_chunk_grid *grid, const int64_t *cell);

/* Replace a chunk with `values`, which are its region in row-major order. */
tdb_status tdb_chunk_write(tdb_stored *tensor, const int64_t *cell, const void *values);

/* unchanged.c: whether the chunk `old` reads as the values that `head` describes, and is sound. */
tdb_status tdb_chunk_holds(const tdb_stored *tensor, const tdb_head *old, const tdb_head *head,
                           const void *values, bool *same);

/* A chunk being changed, in scratch memory. */
typedef struct tdb_chunk_edit {
    tdb_stored *tensor;
    const tdb_stored *source; /* where its cells were, and so their scales are; usually the same */
    int64_t cell[TDB_MAX_RANK];
    tdb_region region;
    tdb_window values;
    bool loaded;
} tdb_chunk_edit;

/* The most scratch memory that an edit takes. */
int64_t tdb_chunk_edit_memory(const tdb_stored *tensor);

tdb_status tdb_chunk_edit_begin(tdb_chunk_edit *edit, tdb_stored *tensor, const int64_t *cell);

/* Make edit->values hold the chunk's present contents, if it does not yet. */
tdb_status tdb_chunk_edit_load(tdb_chunk_edit *edit);

/* Copy in the part of an ascending `region` that lies in the chunk; `from` shows all of it. */
tdb_status tdb_chunk_edit_paste(tdb_chunk_edit *edit, const tdb_region *region,
                                const tdb_window *from);
tdb_status tdb_chunk_edit_end(tdb_chunk_edit *edit);

/* cut.c */

/* After tensor->schema.shape has shrunk: drop or cut the chunks that reach past it. */
tdb_status tdb_dense_shrink(tdb_stored *tensor, tdb_job *job);

/* Drop the first `count` slices along an axis. No chunk is decoded. */
tdb_status tdb_dense_trim(tdb_stored *tensor, int axis, int64_t count, tdb_job *job);

/* Erase the stored chunks that cover no cell, from the place `from` on unless it is NULL. */
tdb_status tdb_chunks_erase_dead(tdb_stored *tensor, const int64_t *from, tdb_job *job);

/* tail.c */

/* Whether so few slices are better added to a tail than to the body's chunks. */
bool tdb_is_thin(const tdb_stored *tensor, int axis, int64_t slices);

/* After growth along one axis from the length `start`: make that a tail, if it pays. */
void tdb_tail_open(tdb_stored *tensor, int axis, int64_t start, const tdb_job *job);
void tdb_tail_close_if_empty(tdb_stored *tensor);

/* The rest are for an open tail. Across its axis, its chunks are multiples of the body's. */
bool tdb_tail_is_valid(const tdb_stored *tensor);
tdb_status tdb_tail_has_chunks(const tdb_stored *tensor, bool *any);

/* How many of its slices complete rows of the body's chunks. */
int64_t tdb_tail_whole_rows(const tdb_stored *tensor);

/* Move its first slices to the body, in a statement that puts no other chunk of the tensor. */
tdb_status tdb_tail_fold(tdb_stored *tensor, int64_t slices, tdb_job *job);
