/* The values of an operand at given entries. One that is small beside the entries is computed whole
 * and gathered from; any other is asked cell by cell, so that the work follows the entries. */
#include "exec/sparse/entries.h"

/* About how many cells can be computed in the time that asking for one takes. */
enum { DENSE_CELLS_PER_ASK = 1024, SPARSE_CELLS_PER_ASK = 16, ALWAYS_SMALL = 1 << 16 };

tdb_status tdb_plan_lookup(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           int64_t entries, tdb_lookup *lookup)
{
    tdb_region inner = *region;
    tdb_expr *base = node->kind == TDB_NODE_VIEW ? node->operands[0] : node;
    if (base != node)
        tdb_view_operand_region(node, region, &inner);
    for (int axis = 0; axis < base->rank; axis++)
        lookup->axes[axis] = inner.count[axis] == 1 ? -1
                             : base == node         ? axis
                                                    : node->map[axis].axis;
    int64_t per_ask = base->fill ? SPARSE_CELLS_PER_ASK : DENSE_CELLS_PER_ASK;
    bool small =
        (tdb_cells(inner.rank, inner.count) - tdb_min(ALWAYS_SMALL, plan->most_cells)) / per_ask <=
        entries;
    lookup->fill = NULL;
    if (small || !base->fill) {
        TDB_TRY(tdb_plan_stream(plan, base, &inner, &lookup->stream));
        return small && !lookup->stream->class->look_up ? tdb_materialize(&lookup->stream) : TDB_OK;
    }
    tdb_entry_stream *stream;
    tdb_cached_stream *cache;
    TDB_TRY(tdb_plan_value(plan, base->fill, &lookup->fill));
    TDB_TRY(tdb_plan_entries(plan, base, &inner, &stream));
    TDB_TRY(tdb_cache_entries(stream, &cache));
    lookup->stream = &cache->entries.base;
    return TDB_OK;
}

static bool depends_on_rows_alone(int rank, const int64_t *strides)
{
    while (rank > 1 && !strides[rank - 1])
        rank--;
    return rank == 1;
}

static tdb_status gather(const tdb_lookup *lookup, const tdb_columns *at, char *values)
{
    enum { STRIP = 1024 };
    const tdb_stream *stream = lookup->stream;
    int64_t strides[TDB_MAX_RANK] = {0}, offsets[STRIP];
    for (int axis = 0; axis < stream->rank; axis++)
        if (lookup->axes[axis] >= 0)
            strides[lookup->axes[axis]] = stream->memory->stride[axis];
    if (depends_on_rows_alone(at->rank, strides) && tdb_columns_have_long_rows(at)) {
        for (size_t first = 0, end; first < at->count; first = end) {
            end = tdb_columns_row_end(at, first);
            tdb_fill_flat(end - first, stream->size, values + first * stream->size,
                          stream->memory->data + at->at[0][first] * strides[0]);
        }
        return TDB_OK;
    }
    for (size_t first = 0; first < at->count; first += STRIP) {
        tdb_columns strip;
        tdb_columns_slice(at, first, first + STRIP < at->count ? first + STRIP : at->count, &strip);
        tdb_columns_offsets(&strip, 0, strides, offsets);
        tdb_gather(strip.count, stream->size, values + first * stream->size, stream->memory->data,
                   offsets);
    }
    return TDB_OK;
}

static void ask(const tdb_lookup *lookup, const tdb_columns *at, char *values)
{
    static int64_t zeros[TDB_STRIP];
    const tdb_stream *stream = lookup->stream;
    for (size_t first = 0; first < at->count; first += TDB_STRIP) {
        tdb_columns strip = {stream->rank, .count = tdb_min_size(at->count - first, TDB_STRIP)};
        for (int axis = 0; axis < stream->rank; axis++)
            strip.at[axis] = lookup->axes[axis] < 0 ? zeros : at->at[lookup->axes[axis]] + first;
        stream->class->look_up(stream, &strip, values + first * stream->size);
    }
}

static const char *find(const tdb_lookup *lookup, tdb_finger *finger, const int64_t *cell)
{
    int64_t found[TDB_MAX_RANK];
    if (!tdb_finger_seek(finger, cell))
        return lookup->fill->memory->data;
    tdb_columns_get(&finger->columns, finger->index, found);
    return tdb_shape_equal(lookup->stream->rank, found, cell)
               ? finger->columns.values + finger->index * finger->columns.size
               : lookup->fill->memory->data;
}

tdb_status tdb_look_up(const tdb_lookup *lookup, const tdb_columns *at, char **values)
{
    const tdb_stream *stream = lookup->stream;
    if (!(*values = tdb_scratch(at->count * stream->size)))
        return TDB_ENOMEM;
    if (stream->memory)
        return gather(lookup, at, *values);
    if (stream->class->look_up) {
        ask(lookup, at, *values);
        return TDB_OK;
    }
    tdb_finger finger;
    tdb_box cell = {stream->rank};
    tdb_window out = {*values};
    if (lookup->fill)
        tdb_finger_init(&finger, &((const tdb_cached_stream *)stream)->cache);
    for (size_t i = 0; i < at->count; i++, out.data += stream->size) {
        for (int axis = 0; axis < stream->rank; axis++) {
            cell.start[axis] = lookup->axes[axis] < 0 ? 0 : at->at[lookup->axes[axis]][i];
            cell.count[axis] = 1;
        }
        if (lookup->fill)
            memcpy(out.data, find(lookup, &finger, cell.start), stream->size);
        else
            TDB_TRY(tdb_stream_read(stream, &cell, &out));
    }
    return TDB_OK;
}
