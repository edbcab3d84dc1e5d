/* Partial results of a reduction, dense or sparse. A reduction is a fold and a map from the
 * operand's cells to outputs; a partial holds the fold's states for a box of outputs.
 *
 *  1. The map mixes cells only along the fold's axes. On any other, a cell's output has its
 *     coordinate.
 *  2. A cell that has an output is added to one partial. Those that overlap are merged, in an order
 * that does not depend on the number of threads.
 *  3. The cells of a sparse operand that have no entry are added last, all at once, on finishing.
 */
#pragma once

#include "exec/sparse/entries.h"

typedef struct tdb_reducer tdb_reducer;

typedef struct tdb_partial {
    int rank;
    const int64_t *start, *count; /* borrowed */
    int64_t outputs;
    tdb_states states; /* in row-major order, from the map's `lead` axis on and around */
    /* If the fill counts: each output's entries, unless its state has that, and for an index, its
     * first cell without one. */
    int64_t *taken, *gaps;
    const tdb_columns *listed; /* the outputs, if they are a list and no box */
    tdb_moments *records;      /* unless NULL, entries go to these in place of the states */
} tdb_partial;

/* The first member of any struct of a map's own. */
typedef struct tdb_cell_map {
    /* Read a tile, and add it to a partial. Takes scratch. */
    tdb_status (*add_tile)(const tdb_reducer *r, const tdb_partial *partial, const tdb_box *tile);
    /* Add up to TDB_STRIP entries. */
    void (*add_entries)(const tdb_reducer *r, const tdb_partial *partial,
                        const tdb_columns *entries);
    /* How many cells each of the partial's outputs has. NULL if the map sees to the fill itself. */
    void (*count_cells)(const tdb_reducer *r, const tdb_partial *partial, tdb_multitude *cells);

    /* The rest may be NULL. The places in the partial of the outputs of up to TDB_STRIP entries,
     * negative for none. With it, long rows are added whole. */
    void (*find_slots)(const tdb_reducer *r, const tdb_partial *partial, const tdb_columns *entries,
                       int64_t *slots);
    /* Narrow all the `outputs` along the fold's axes to those that some cells
     * reach, which may be none. */
    void (*reach)(const tdb_reducer *r, const tdb_box *cells, tdb_box *outputs);
    /* So that a result can be computed as it is read: cut those axes into batches, of at most so
     * many outputs if it can. Then turn a box within one batch into box `index` of its cells,
     * or return false past the last. */
    tdb_status (*batch)(const tdb_reducer *r, const tdb_stream *stream, int64_t most_outputs,
                        tdb_chunking *batches);
    bool (*find_source)(const tdb_reducer *r, int64_t index, tdb_box *box);

    tdb_axes ordered; /* along which neighbouring boxes reach at most one output in common */
    int lead; /* the axis along which states lie farthest apart; those before it come last */
    int64_t cell_bytes; /* of scratch, to add a tile */
    /* Whether all cells along the fold's axes have one output. If so, add_tile() is given a partial
     * of just the tile's outputs. */
    bool drops_axes;
} tdb_cell_map;

/* drop_axes.c */
extern const tdb_cell_map tdb_drop_axes_map;

struct tdb_reducer {
    tdb_folding folding;
    const tdb_cell_map *map;
    const tdb_stream *operand;
    const tdb_stream *fill; /* NULL if the operand is dense, or its fill changes no result */
};

/* What the stream of a reduction is made from. Its inputs are the operand, its fill if it is
 * sparse, and any that the map reads. */
typedef struct tdb_reduction_plan {
    const tdb_expr *node;
    tdb_fold_spec spec;
    const tdb_cell_map *map;
    const int64_t *shape; /* of the result */
    int count;
    tdb_stream *const *inputs;
} tdb_reduction_plan;

tdb_reducer tdb_reducer_of(const tdb_reduction_plan *reduction);

/* Whether the cells of a sparse operand that have no entry change any result. */
static inline bool tdb_fill_counts(const tdb_fold_row *fold, const tdb_expr *x)
{
    return !(fold->ignores_zero && tdb_has_zero_fill(x));
}

/* States alone: fresh ones in scratch, and those from `first` on. */
tdb_status tdb_states_create(const tdb_reducer *r, int64_t outputs, tdb_states *states);

static inline tdb_states tdb_states_from(const tdb_reducer *r, const tdb_states *states,
                                         int64_t first)
{
    return (tdb_states){(char *)states->value + (size_t)first * r->folding.value_size,
                        {states->count ? states->count + first : NULL},
                        states->spread ? states->spread + first : NULL};
}

/* How far apart a partial's states lie along each axis, if one takes `unit`. */
void tdb_partial_strides(const tdb_cell_map *map, const tdb_partial *partial, int64_t unit,
                         int64_t *strides);

/* Start a partial whose rank, start and count are set: in memory of that size, or in scratch. */
int64_t tdb_partial_size(const tdb_reducer *r, int64_t outputs);
void tdb_partial_start(const tdb_reducer *r, tdb_partial *partial, void *memory);
tdb_status tdb_partial_create(const tdb_reducer *r, tdb_partial *partial);

/* A fresh partial that expects many entries may take them in records, which are in scratch, until
 * it is settled. That changes no bit. The first says how much scratch a partial may take. */
int64_t tdb_records_size(const tdb_reducer *r, int64_t outputs);
tdb_status tdb_partial_expect(const tdb_reducer *r, tdb_partial *partial, int64_t entries);
void tdb_partial_settle(tdb_partial *partial);

/* `indices` are those of the entries among their outputs' cells, ascending for each; or NULL. */
void tdb_partial_add_at(const tdb_reducer *r, const tdb_partial *partial, size_t count,
                        const int64_t *slots, const void *values, const int64_t *indices);
/* Values that all have one output, for a fold without an index. */
void tdb_partial_add_run(const tdb_reducer *r, const tdb_partial *partial, int64_t slot,
                         size_t count, const void *values);
void tdb_partial_add_entries(const tdb_reducer *r, const tdb_partial *partial,
                             const tdb_columns *entries);

/* Whether a summary serves the fold; and adding one to a partial of one output. */
bool tdb_summary_serves(const tdb_folding *folding, const tdb_summary *summary);
void tdb_partial_add_summary(const tdb_reducer *r, const tdb_partial *partial,
                             const tdb_summary *summary);

/* Merge in the outputs that both have; or `count` of them from given places. */
void tdb_partial_merge(const tdb_reducer *r, const tdb_partial *into, const tdb_partial *other);
void tdb_partial_merge_run(const tdb_reducer *r, const tdb_partial *into, int64_t at,
                           const tdb_partial *other, int64_t from, int64_t count);

/* Turn the states into results, in place; *results points into them. Takes scratch. */
tdb_status tdb_partial_finish(const tdb_reducer *r, const tdb_partial *partial, char **results);
