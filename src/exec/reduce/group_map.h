/* The keys of groups.h in a plan, as a map from cells to outputs. */
#pragma once

#include "exec/plan/pass.h"
#include "exec/reduce/driver.h"
#include "exec/reduce/groups.h"
#include "exec/reduce/slots.h"

typedef struct tdb_span {
    int64_t start, count;
} tdb_span;

typedef struct tdb_planned_key {
    tdb_group_key key;
    int axis;
    int64_t length;        /* of that axis in the node's operand */
    int64_t origin, first; /* the coordinate and the group at position 0 of the streams */
    int64_t groups;        /* that the result's stream has */
    bool ascends;          /* the entries that it is given are in row-major order */
    tdb_stream *codes, *sizes;
    const int32_t *known; /* the codes along one axis, if they are there while planning */
    /* Where they are known but not ordered: the cells of the groups [b << shift, (b + 1) << shift)
     * lie in spans[batches[b]] up to spans[batches[b + 1]]. NULL if they are all one batch. */
    int shift;
    int64_t *batches;
    tdb_span *spans;
} tdb_planned_key;

typedef struct tdb_group_map {
    tdb_cell_map base;
    tdb_axes axes;
    int count;
    tdb_planned_key keys[TDB_MAX_RANK];
    int64_t index_origin, index_strides[TDB_MAX_RANK]; /* of a cell's index, from its position */
} tdb_group_map;

static inline const tdb_group_map *tdb_group_map_of(const tdb_reducer *r)
{
    return (const tdb_group_map *)r->map;
}

/* group_map.c */
extern const tdb_cell_map tdb_group_map_base;

/* The map's `lead` for tiles of that size. */
int tdb_choose_lead(const tdb_reducer *r, const int64_t *size);

/* group_slots.c: the places of cells' outputs in a box of them, of which only the rank, start and
 * count are used. Those of a tile are in scratch.
 * Those of entries need codes in memory; the result is whether any has no place. */
tdb_status tdb_slots_of_tile(const tdb_group_map *map, const tdb_partial *target,
                             const tdb_box *tile, tdb_slots *slots);
bool tdb_slots_of_entries(const tdb_group_map *map, const tdb_partial *target,
                          const tdb_columns *entries, int64_t *slots);

/* The position of each entry's group in the result, for one key; negative if it has none. */
void tdb_groups_of_entries(const tdb_planned_key *key, const tdb_columns *entries, int64_t *groups);

/* blocks.c: a quicker way for the map to add some tiles. */
bool tdb_has_narrow_blocks(const tdb_reducer *r, const tdb_box *tile);
tdb_status tdb_add_narrow_blocks(const tdb_reducer *r, const tdb_partial *partial,
                                 const tdb_box *tile);

/* batches.c: the map's `batch` and `find_source`; and the cells of some groups of an ordered key.
 */
tdb_status tdb_batch_groups(const tdb_reducer *r, const tdb_stream *stream, int64_t most_outputs,
                            tdb_chunking *batches);
bool tdb_find_group_source(const tdb_reducer *r, int64_t index, tdb_box *box);
tdb_span tdb_span_of_groups(const tdb_planned_key *key, int64_t length, int64_t start,
                            int64_t count);

/* relabel.c: the entries at their outputs, in a space of `shape` with one more axis that tells
 * those of an output apart: with `counts_cells`, by their places in their groups. It replaces the
 * first of a reduction's `inputs`. */
tdb_status tdb_relabel_entries(const tdb_group_map *map, const int64_t *shape, bool counts_cells,
                               int count, tdb_stream **inputs);
