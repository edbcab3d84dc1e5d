/* Entries, sorted by their output in a grouping. That is for results too large to have a state for
 * every output. */
#include "exec/reduce/group_map.h"

typedef struct relabel_stream {
    tdb_entry_stream entries;
    const tdb_group_map *map;
    int64_t places[TDB_MAX_RANK]; /* along each axis, that the cells of one output can have */
    bool counts_cells;
    tdb_spill seats; /* then: the place of each position in its group, and a count for each group */
} relabel_stream;

static tdb_status relabel_strip(const relabel_stream *s, const tdb_columns *in)
{
    const tdb_group_map *map = s->map;
    tdb_columns out;
    uint8_t *keep = tdb_scratch(in->count);
    TDB_TRY(keep ? tdb_columns_create(&out, in->rank + 1, in->size, in->count) : TDB_ENOMEM);
    const size_t count = out.count = in->count;
    int64_t *const place = memset(out.at[in->rank], 0, count * sizeof *place);
    out.values = in->values;
    for (int axis = 0; axis < in->rank; axis++) {
        if (!tdb_has_axis(map->axes, axis)) {
            out.at[axis] = in->at[axis];
            continue;
        }
        memset(out.at[axis], 0, count * sizeof(int64_t));
        for (size_t i = 0; i < count; i++)
            place[i] = place[i] * s->places[axis] + in->at[axis][i] % s->places[axis];
    }
    for (size_t i = 0; s->counts_cells && i < count; i++)
        place[i] = ((const int64_t *)s->seats.data)[place[i]];
    memset(keep, 1, count);
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++) {
        tdb_groups_of_entries(key, in, out.at[key->axis]);
        for (size_t i = 0; i < count; i++)
            keep[i] &= out.at[key->axis][i] >= 0;
    }
    TDB_TRY(tdb_columns_filter(&out, keep));
    return tdb_sorter_add(s->entries.sorter, &out);
}

static tdb_status relabel_range(void *stream, const tdb_columns *in)
{
    for (size_t first = 0; first < in->count; first += TDB_STRIP) {
        tdb_columns strip;
        tdb_columns_slice(in, first, tdb_min_size(first + TDB_STRIP, in->count), &strip);
        TDB_TRY_IN_SCRATCH(relabel_strip(stream, &strip));
    }
    return TDB_OK;
}

static int64_t bytes_of_seats(const relabel_stream *s)
{
    const tdb_planned_key *key = s->map->keys;
    return s->counts_cells ? (s->places[key->axis] + key->key.groups) * (int64_t)sizeof(int64_t)
                           : 0;
}

static tdb_status assign_seats(relabel_stream *s)
{
    const tdb_planned_key *key = s->map->keys;
    const tdb_window *codes = key->codes->memory;
    TDB_TRY(tdb_spill_create(s->entries.base.plan->job, bytes_of_seats(s), &s->seats));
    int64_t *seats = memset(s->seats.data, 0, s->seats.size), *taken = seats + s->places[key->axis];
    for (int64_t at = 0; at < s->places[key->axis]; at++) {
        const int32_t code = *(const int32_t *)(codes->data + at * codes->stride[key->axis]);
        seats[at] = code >= 0 && code < key->key.groups ? taken[code]++ : 0;
    }
    return TDB_OK;
}

static tdb_status sort_by_output(tdb_stream *stream)
{
    relabel_stream *s = (relabel_stream *)stream;
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_NONE));
    tdb_status status = s->counts_cells ? assign_seats(s) : TDB_OK;
    if (!status)
        status = tdb_sorted_each_at_once(tdb_entry_input(stream, 0)->sorted, stream->plan->job,
                                         "sorting", relabel_range, s);
    tdb_spill_free(&s->seats);
    return status ? status : tdb_entry_stream_sorted(&s->entries);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    tdb_footprint own = tdb_sorting_footprint(stream);
    own.transient = tdb_plus(own.transient, bytes_of_seats((const relabel_stream *)stream));
    return own;
}

tdb_status tdb_relabel_entries(const tdb_group_map *map, const int64_t *shape, bool counts_cells,
                               int count, tdb_stream **inputs)
{
    static const tdb_stream_class class = {"sort entries by group", .prepare = sort_by_output,
                                           .release = tdb_entry_stream_release,
                                           .footprint = footprint};
    const tdb_stream *x = inputs[0];
    relabel_stream *s =
        tdb_entry_stream_create(x->plan, &class, sizeof *s, x->node, x->shape, count, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->map = map;
    s->counts_cells = counts_cells;
    for (int axis = 0; axis < x->rank; axis++)
        s->places[axis] = tdb_has_axis(map->axes, axis) ? x->shape[axis] : 1;
    for (const tdb_planned_key *key = map->keys; key < map->keys + map->count; key++)
        s->places[key->axis] = key->key.width ? key->key.width : s->places[key->axis];
    const int64_t places = tdb_cells(x->rank, s->places);
    if (x->rank == TDB_MAX_RANK || places > TDB_MAX_LENGTH)
        return TDB_FAIL(TDB_ELIMIT, "the groups of shape %s have too many cells or axes to sort",
                        tdb_shape_format(x->rank, x->shape).text);
    tdb_stream *stream = inputs[0] = &s->entries.base;
    memcpy(stream->shape, shape, (size_t)x->rank * sizeof *shape);
    stream->shape[x->rank] = places;
    stream->rank = s->entries.own.rank = x->rank + 1;
    return TDB_OK;
}
