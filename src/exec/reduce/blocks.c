/* Blocks that are narrow along the last axis, where no vector could be filled from one of them. The
 * other axes are folded first, as columns. That leaves a few states for each block, to be merged.
 */
#include "exec/reduce/group_map.h"

enum { WIDEST = 32, LEAST_COLUMNS = 16 };

/* The key of the last axis, if its blocks are narrow and others share the work. */
static const tdb_planned_key *find_narrow_key(const tdb_group_map *map, const tdb_box *tile)
{
    const tdb_planned_key *last = NULL;
    int64_t depth = 1;
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++) {
        if (!key->key.width)
            return NULL;
        if (key->axis == tile->rank - 1)
            last = key;
        else
            depth *= tdb_min(key->key.width, tile->count[key->axis]);
    }
    return last && depth > 1 && last->key.width <= WIDEST &&
                   tile->count[last->axis] >= LEAST_COLUMNS
               ? last
               : NULL;
}

bool tdb_has_narrow_blocks(const tdb_reducer *r, const tdb_box *tile)
{
    return !r->folding.spec.fold->has_index && !r->map->lead &&
           find_narrow_key(tdb_group_map_of(r), tile);
}

/* Each state of `to` is that of `from` at `width` times its place. */
static void thin_states(const tdb_reducer *r, int64_t count, const tdb_states *to,
                        const tdb_states *from, int64_t width)
{
    const tdb_slot_loops *loops = TDB_ISA_PICK(tdb_slot_kernels);
    loops->thin((size_t)count, r->folding.value_size, to->value, from->value, (size_t)width);
    if (to->count)
        loops->thin((size_t)count, sizeof *to->count, to->count, from->count, (size_t)width);
    if (to->spread)
        loops->thin((size_t)count, sizeof *to->spread, to->spread, from->spread, (size_t)width);
}

/* Merge each `width` neighbours into one block, in strips that stay in L1 meanwhile. */
static tdb_status merge_columns(const tdb_reducer *r, const tdb_partial *blocks,
                                const tdb_partial *columns, int64_t width)
{
    const int64_t strip = TDB_STRIP / width;
    tdb_partial layer = {0};
    TDB_TRY(tdb_states_create(r, strip, &layer.states));
    for (int64_t first = 0; first < blocks->outputs; first += strip) {
        const int64_t count = tdb_min(strip, blocks->outputs - first);
        for (int64_t offset = 0; offset < width; offset++) {
            const tdb_states from = tdb_states_from(r, &columns->states, first * width + offset);
            thin_states(r, count, &layer.states, &from, width);
            tdb_partial_merge_run(r, blocks, first, &layer, 0, count);
        }
    }
    return TDB_OK;
}

/* `columns` is in whole blocks of `key`, which may reach past the tile. */
static tdb_status fold_other_axes(const tdb_reducer *r, const tdb_planned_key *key,
                                  const tdb_partial *columns, const tdb_box *tile)
{
    const tdb_group_map *map = tdb_group_map_of(r);
    tdb_group_map *others = tdb_scratch(sizeof *others);
    tdb_slots slots;
    char *values;
    if (!others)
        return TDB_ENOMEM;
    others->base = map->base;
    others->axes = map->axes & ~key->key.axes;
    others->count = 0;
    for (const tdb_planned_key *other = map->keys; other < map->keys + map->count; other++)
        if (other != key)
            others->keys[others->count++] = *other;
    TDB_TRY(tdb_slots_of_tile(others, columns, tile, &slots));
    TDB_TRY(tdb_stream_fetch(r->operand, tile, &values));
    return TDB_ISA_PICK(tdb_slot_kernels)->fold(r, columns, &slots, values, NULL);
}

tdb_status tdb_add_narrow_blocks(const tdb_reducer *r, const tdb_partial *partial,
                                 const tdb_box *tile)
{
    const tdb_planned_key *key = find_narrow_key(tdb_group_map_of(r), tile);
    const int64_t width = key->key.width;
    tdb_box reach = *tile;
    r->map->reach(r, tile, &reach);
    tdb_box wide = reach;
    wide.start[key->axis] *= width;
    wide.count[key->axis] *= width;
    tdb_partial columns = {wide.rank, wide.start, wide.count};
    TDB_TRY(tdb_partial_create(r, &columns));
    TDB_TRY(fold_other_axes(r, key, &columns, tile));
    if (tdb_cells(reach.rank, reach.count) == partial->outputs)
        return merge_columns(r, partial, &columns, width);

    tdb_partial blocks = {reach.rank, reach.start, reach.count};
    TDB_TRY(tdb_partial_create(r, &blocks));
    TDB_TRY(merge_columns(r, &blocks, &columns, width));
    tdb_partial_merge(r, partial, &blocks);
    return TDB_OK;
}
