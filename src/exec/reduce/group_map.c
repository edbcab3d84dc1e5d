/* The map of reductions by group. */
#include "exec/reduce/group_map.h"

/* The codes of a span of positions lie in [*low, *high]. */
static void bound_codes(const tdb_planned_key *key, int64_t start, int64_t count, int64_t *low,
                        int64_t *high)
{
    const int32_t *codes = key->known ? key->known + start : NULL;
    if (key->key.width) {
        *low = (key->origin + start) / key->key.width;
        *high = (key->origin + start + count - 1) / key->key.width;
    } else if (!codes) {
        *low = 0;
        *high = key->key.groups - 1;
    } else if (key->key.ordered) {
        *low = codes[0];
        *high = codes[count - 1];
    } else {
        uint32_t least = UINT32_MAX; /* which a missing code never is below */
        int32_t most = -1;
        for (int64_t i = 0; i < count; i++) {
            least = (uint32_t)codes[i] < least ? (uint32_t)codes[i] : least;
            most = codes[i] > most ? codes[i] : most;
        }
        *low = least;
        *high = most;
    }
}

static void reach(const tdb_reducer *r, const tdb_box *cells, tdb_box *outputs)
{
    const tdb_group_map *map = tdb_group_map_of(r);
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++) {
        int64_t low, high;
        bound_codes(key, cells->start[key->axis], cells->count[key->axis], &low, &high);
        low = tdb_max(low - key->first, 0);
        high = tdb_min(high - key->first + 1, key->groups);
        outputs->start[key->axis] = low;
        outputs->count[key->axis] = tdb_max(high - low, 0);
    }
}

static tdb_status find_indices(const tdb_group_map *map, const tdb_box *tile,
                               const tdb_slots *slots, int64_t **indices)
{
    const size_t cells = slots->middle;
    int64_t *terms = tdb_scratch(cells * sizeof *terms);
    if (!terms || !(*indices = tdb_scratch(cells * sizeof **indices)))
        return TDB_ENOMEM;
    **indices = map->index_origin;
    size_t filled = 1;
    for (int axis = slots->end; axis-- > slots->first; filled *= (size_t)tile->count[axis]) {
        for (int64_t i = 0; i < tile->count[axis]; i++)
            terms[i] = (tile->start[axis] + i) * map->index_strides[axis];
        TDB_ISA_PICK(tdb_slot_kernels)->repeat(filled, *indices, (size_t)tile->count[axis], terms);
    }
    return TDB_OK;
}

static tdb_status add_tile(const tdb_reducer *r, const tdb_partial *partial, const tdb_box *tile)
{
    tdb_slots slots;
    int64_t *indices = NULL;
    char *values;
    if (tdb_has_narrow_blocks(r, tile))
        return tdb_add_narrow_blocks(r, partial, tile);
    TDB_TRY(tdb_slots_of_tile(tdb_group_map_of(r), partial, tile, &slots));
    if (slots.missing == slots.middle)
        return TDB_OK;
    if (r->folding.spec.fold->has_index)
        TDB_TRY(find_indices(tdb_group_map_of(r), tile, &slots, &indices));
    TDB_TRY(tdb_stream_fetch(r->operand, tile, &values));
    return TDB_ISA_PICK(tdb_slot_kernels)->fold(r, partial, &slots, values, indices);
}

static void find_slots(const tdb_reducer *r, const tdb_partial *partial, const tdb_columns *entries,
                       int64_t *slots)
{
    tdb_slots_of_entries(tdb_group_map_of(r), partial, entries, slots);
}

static void add_entries(const tdb_reducer *r, const tdb_partial *partial,
                        const tdb_columns *entries)
{
    int64_t slots[TDB_STRIP];
    uint32_t places[TDB_STRIP + 1];
    tdb_scalar picked[TDB_STRIP];
    if (!tdb_slots_of_entries(tdb_group_map_of(r), partial, entries, slots)) {
        tdb_partial_add_at(r, partial, entries->count, slots, entries->values, NULL);
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const int64_t slot = slots[i];
        places[count] = (uint32_t)i;
        slots[count] = slot;
        count += slot >= 0;
    }
    tdb_pick(count, entries->size, picked, places, entries->values);
    tdb_partial_add_at(r, partial, count, slots, picked, NULL);
}

static int64_t size_of_group(const tdb_planned_key *key, int64_t group)
{
    const int64_t width = key->key.width;
    group += key->first;
    return width ? tdb_min(width, key->length - group * width)
                 : *(const int64_t *)(key->sizes->memory->data +
                                      group * key->sizes->memory->stride[0]);
}

static void count_cells(const tdb_reducer *r, const tdb_partial *partial, tdb_multitude *cells)
{
    const tdb_group_map *map = tdb_group_map_of(r);
    for (int64_t k = 0; k < partial->outputs; k++)
        cells[k] = (tdb_multitude){1, 1};
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++) {
        const int axis = key->axis;
        const int64_t run =
            partial->listed ? 1 : tdb_cells(partial->rank - axis - 1, partial->count + axis + 1);
        for (int64_t first = 0; first < partial->outputs; first += run) {
            const int64_t size = size_of_group(
                key, partial->listed ? partial->listed->at[axis][first]
                                     : partial->start[axis] + first / run % partial->count[axis]);
            for (tdb_multitude *each = cells + first; each < cells + first + run; each++)
                *each = (tdb_multitude){each->about * (double)size, each->wrapped * (uint64_t)size};
        }
    }
}

/* Whether neighbours along the last axis mostly have neighbouring groups, as days of the year do.
 */
static bool is_in_ramps(const tdb_planned_key *key, const tdb_box *tile)
{
    if (!key->known || key->axis != tile->rank - 1)
        return false;
    int64_t ramps = 1;
    for (int64_t i = 1; i < tile->count[key->axis]; i++)
        ramps += key->known[i] != (int64_t)key->known[i - 1] + 1;
    return ramps * TDB_LEAST_STRETCH <= tile->count[key->axis];
}

/* Where the last axes cannot fill a vector with cells of neighbouring outputs, the first may. */
int tdb_choose_lead(const tdb_reducer *r, const int64_t *size)
{
    enum { LEAST_ROWS = 4 };
    const tdb_group_map *map = tdb_group_map_of(r);
    const int first = __builtin_ctz(map->axes), end = TDB_MAX_RANK - __builtin_clz(map->axes);
    if (tdb_stream_is_sparse(r->operand) || r->folding.spec.fold->has_index)
        return 0;
    tdb_box tile = {r->operand->rank};
    for (int axis = 0; axis < tile.rank; axis++)
        tile.count[axis] = tdb_min(size[axis], r->operand->shape[axis]);
    bool has_vectors = tdb_cells(tile.rank - end, tile.count + end) >= TDB_LEAST_INNER ||
                       tdb_has_narrow_blocks(r, &tile);
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++)
        has_vectors |= is_in_ramps(key, &tile);
    return has_vectors || tdb_cells(first, tile.count) < LEAST_ROWS ? 0 : first;
}

const tdb_cell_map tdb_group_map_base = {
    add_tile, add_entries, count_cells, find_slots, reach, tdb_batch_groups, tdb_find_group_source};
