/* From the keys of a grouping to the slots of a tile's cells, or of entries. */
#include "exec/reduce/group_map.h"

static tdb_status fetch_codes(const tdb_planned_key *key, const tdb_box *tile, char **codes)
{
    tdb_box box = *tile;
    for (int axis = 0; axis < box.rank; axis++)
        if (!tdb_has_axis(key->key.axes, axis)) {
            box.start[axis] = 0;
            box.count[axis] = 1;
        }
    return tdb_stream_fetch(key->codes, &box, codes);
}

typedef struct finding {
    const tdb_group_map *map;
    const tdb_partial *target;
    const tdb_box *tile;
    int64_t strides[TDB_MAX_RANK];
} finding;

static bool is_raster(const tdb_planned_key *key)
{
    return key->key.axes & (key->key.axes - 1);
}

static void terms_of_blocks(const finding *f, const tdb_planned_key *key, int64_t *terms)
{
    const int axis = key->axis;
    const int64_t width = key->key.width, start = key->origin + f->tile->start[axis];
    int64_t group = start / width - key->first - f->target->start[axis],
            left = width - start % width;
    for (int64_t i = 0; i < f->tile->count[axis]; i++) {
        terms[i] =
            group >= 0 && group < f->target->count[axis] ? group * f->strides[axis] : TDB_NO_SLOT;
        group += !--left;
        left = left ? left : width;
    }
}

/* What each position along an axis adds to a slot. Rasters are added later. */
static tdb_status find_terms(const finding *f, int axis, int64_t *terms)
{
    const int64_t count = f->tile->count[axis], start = f->target->start[axis];
    const tdb_planned_key *key = f->map->keys;
    char *codes;
    if (!tdb_has_axis(f->map->axes, axis)) {
        for (int64_t i = 0; i < count; i++)
            terms[i] = (f->tile->start[axis] + i - start) * f->strides[axis];
        return TDB_OK;
    }
    while (!tdb_has_axis(key->key.axes, axis))
        key++;
    if (is_raster(key)) {
        memset(terms, 0, (size_t)count * sizeof *terms);
    } else if (key->key.width) {
        terms_of_blocks(f, key, terms);
    } else {
        TDB_TRY(fetch_codes(key, f->tile, &codes));
        TDB_ISA_PICK(tdb_slot_kernels)
            ->of_codes((size_t)count, terms, false, (const int32_t *)codes, key->first + start,
                       f->target->count[axis], f->strides[axis]);
    }
    return TDB_OK;
}

/* The sum of those terms for each cell of the axes [first, end), in scratch. */
static tdb_status add_up_terms(const finding *f, int first, int end, int64_t **slots, size_t *count)
{
    *count = (size_t)tdb_cells(end - first, f->tile->count + first);
    if (!(*slots = tdb_scratch(*count * sizeof **slots)))
        return TDB_ENOMEM;
    **slots = 0;
    size_t filled = 1;
    for (int axis = end; axis-- > first; filled *= (size_t)f->tile->count[axis]) {
        const size_t length = (size_t)f->tile->count[axis];
        int64_t *terms = axis == end - 1 ? *slots : tdb_scratch(length * sizeof *terms);
        TDB_TRY(terms ? find_terms(f, axis, terms) : TDB_ENOMEM);
        if (terms != *slots)
            TDB_ISA_PICK(tdb_slot_kernels)->repeat(filled, *slots, length, terms);
    }
    return TDB_OK;
}

static tdb_status add_raster(const finding *f, const tdb_planned_key *key, int first, int end,
                             const tdb_slots *s)
{
    const int64_t *count = f->tile->count;
    char *codes;
    tdb_window from = {0}, to;
    int64_t stride = sizeof(int32_t);
    TDB_TRY(fetch_codes(key, f->tile, &codes));
    for (int axis = end; axis-- > first;)
        if (tdb_has_axis(key->key.axes, axis)) {
            from.stride[axis - first] = stride;
            stride *= count[axis];
        }
    if ((size_t)stride < s->middle * sizeof(int32_t)) { /* other axes lie among its own */
        from.data = codes;
        if (!(codes = tdb_scratch(s->middle * sizeof(int32_t))))
            return TDB_ENOMEM;
        tdb_window_packed(&to, codes, end - first, count + first, sizeof(int32_t));
        tdb_copy(end - first, count + first, sizeof(int32_t), &to, &from);
    }
    TDB_ISA_PICK(tdb_slot_kernels)
        ->of_codes(s->middle, s->slots, true, (const int32_t *)codes,
                   key->first + f->target->start[key->axis], f->target->count[key->axis],
                   f->strides[key->axis]);
    return TDB_OK;
}

/* The first of the last axes whose cells are neighbours among the outputs too. */
static int find_inner(const finding *f)
{
    const tdb_box *tile = f->tile;
    int first = tile->rank;
    for (bool whole = !f->map->base.lead; whole && !tdb_has_axis(f->map->axes, first - 1);) {
        first--;
        whole = tile->count[first] == f->target->count[first];
    }
    return tdb_cells(tile->rank - first, tile->count + first) < TDB_LEAST_INNER ? tile->rank
                                                                                : first;
}

tdb_status tdb_slots_of_tile(const tdb_group_map *map, const tdb_partial *target,
                             const tdb_box *tile, tdb_slots *s)
{
    finding f = {map, target, tile};
    tdb_partial_strides(&map->base, target, 1, f.strides);
    const int first = s->first = __builtin_ctz(map->axes), end = s->end = find_inner(&f);
    s->inner = (size_t)tdb_cells(tile->rank - end, tile->count + end);
    TDB_TRY(add_up_terms(&f, 0, first, &s->origins, &s->outer));
    TDB_TRY(add_up_terms(&f, first, end, &s->slots, &s->middle));
    for (size_t o = 0; end < tile->rank && o < s->outer; o++)
        s->origins[o] += (tile->start[end] - target->start[end]) * f.strides[end];
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++)
        if (is_raster(key))
            TDB_TRY(add_raster(&f, key, first, end, s));
    TDB_ISA_PICK(tdb_slot_kernels)->survey(s);
    return TDB_OK;
}

/* ---- Entries ---- */

static void gather_codes(const tdb_planned_key *key, const tdb_columns *entries, int32_t *codes)
{
    int64_t strides[TDB_MAX_RANK], offsets[TDB_STRIP];
    const tdb_window *memory = key->codes->memory;
    assert(entries->count <= TDB_STRIP);
    if (!is_raster(key) && memory->stride[key->axis] == sizeof *codes) {
        const int64_t *at = entries->at[key->axis];
        for (size_t i = 0, count = entries->count; i < count; i++)
            codes[i] = ((const int32_t *)memory->data)[at[i]];
        return;
    }
    for (int axis = 0; axis < entries->rank; axis++)
        strides[axis] = tdb_has_axis(key->key.axes, axis) ? memory->stride[axis] : 0;
    tdb_columns_offsets(entries, 0, strides, offsets);
    tdb_gather(entries->count, sizeof *codes, codes, memory->data, offsets);
}

/* Along the first axis entries ascend, and a row often has many. */
static bool add_by_rows(const tdb_planned_key *key, const tdb_columns *entries, int64_t first,
                        int64_t groups, int64_t stride, int64_t *slots)
{
    enum { LONG_ROW = 32 };
    const int64_t *rows = entries->at[0];
    const tdb_columns leading = {1, .count = entries->count, .at = {entries->at[0]}};
    if (key->key.axes != 1 ||
        rows[entries->count - 1] - rows[0] > (int64_t)entries->count / LONG_ROW)
        return false;
    for (size_t i = 0; i < entries->count;) {
        const tdb_window *codes = key->codes->memory;
        const int64_t group = *(const int32_t *)(codes->data + rows[i] * codes->stride[0]) - first;
        const int64_t term = group >= 0 && group < groups ? group * stride : TDB_NO_SLOT;
        for (const size_t end = tdb_columns_search(&leading, i, &(int64_t){rows[i] + 1}); i < end;
             i++)
            slots[i] += term;
    }
    return true;
}

static void add_key(const tdb_planned_key *key, const tdb_columns *entries, int64_t start,
                    int64_t groups, int64_t stride, int64_t *slots)
{
    int32_t codes[TDB_STRIP];
    if (!key->key.width && key->ascends &&
        add_by_rows(key, entries, key->first + start, groups, stride, slots))
        return;
    if (!key->key.width) {
        gather_codes(key, entries, codes);
        TDB_ISA_PICK(tdb_slot_kernels)
            ->of_codes(entries->count, slots, true, codes, key->first + start, groups, stride);
        return;
    }
    for (size_t i = 0; i < entries->count; i++) {
        const int64_t at = key->origin + entries->at[key->axis][i];
        slots[i] += (at / key->key.width - key->first - start) * stride;
    }
}

void tdb_groups_of_entries(const tdb_planned_key *key, const tdb_columns *entries, int64_t *groups)
{
    memset(groups, 0, entries->count * sizeof *groups);
    add_key(key, entries, 0, key->groups, 1, groups);
}

bool tdb_slots_of_entries(const tdb_group_map *map, const tdb_partial *target,
                          const tdb_columns *entries, int64_t *slots)
{
    int64_t strides[TDB_MAX_RANK], kept[TDB_MAX_RANK], origin = 0, all = 0;
    tdb_partial_strides(&map->base, target, 1, strides);
    for (int axis = 0; axis < target->rank; axis++) {
        kept[axis] = tdb_has_axis(map->axes, axis) ? 0 : strides[axis];
        origin -= target->start[axis] * kept[axis];
    }
    tdb_columns_offsets(entries, origin, kept, slots);
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++)
        add_key(key, entries, target->start[key->axis], target->count[key->axis],
                strides[key->axis], slots);
    for (size_t i = 0, count = entries->count; i < count; i++)
        all |= slots[i];
    return all < 0;
}
