#include "exec/sparse/sift.h"

bool tdb_can_sift_in_order(const tdb_stream *dense)
{
    if (!dense->drains || !dense->memory)
        return false;
    tdb_window strides = *dense->memory;
    strides.data = NULL;
    return tdb_window_is_packed(&strides, dense->rank, dense->shape, dense->size);
}

/* Row-major positions are used for cells. A bound may lie past the end of an axis. */
static int64_t position_of(const tdb_stream *stream, const int64_t *bound)
{
    tdb_region whole;
    int64_t cell[TDB_MAX_RANK], position = 0;
    tdb_region_whole(&whole, stream->rank, stream->shape);
    if (!bound || !tdb_region_ceil(&whole, bound, cell))
        return tdb_cells(stream->rank, stream->shape);
    for (int axis = 0; axis < stream->rank; axis++)
        position = position * stream->shape[axis] + cell[axis];
    return position;
}

/* From ascending positions in at[0] to coordinates, with a division only where a row ends. */
static void locate(const tdb_stream *stream, const tdb_columns *entries)
{
    int64_t *restrict rest = entries->at[0];
    for (int axis = stream->rank - 1; axis > 0; axis--) {
        const int64_t length = stream->shape[axis];
        int64_t *restrict at = entries->at[axis], row = 0, start = 0;
        for (size_t i = 0, count = entries->count; i < count; i++) {
            if (rest[i] - start >= length)
                start = (row = rest[i] / length) * length;
            at[i] = rest[i] - start;
            rest[i] = row;
        }
    }
}

/* A page's worth of cells from `first` on, or those up to `end`; and flags for its entries. */
static uint8_t *flag_run(const tdb_stream *stream, int64_t first, int64_t end, tdb_columns *run)
{
    *run = (tdb_columns){0, stream->size,
                         (size_t)tdb_min(end - first, tdb_page_entries(stream->plan->job))};
    run->values = stream->inputs[0]->memory->data + (size_t)first * stream->size;
    return tdb_columns_differing(run, stream->inputs[1]->memory->data);
}

static tdb_status count_run(const tdb_stream *stream, int64_t first, int64_t end, int64_t *entries)
{
    tdb_columns run;
    const uint8_t *flags = flag_run(stream, first, end, &run);
    size_t set = 0;
    for (size_t i = 0; flags && i < run.count; i++)
        set += flags[i];
    *entries = (int64_t)set;
    return flags ? TDB_OK : TDB_ENOMEM;
}

static tdb_status append_run(const tdb_stream *stream, int64_t first, int64_t end,
                             tdb_entry_buffer *buffer)
{
    tdb_columns run, found;
    size_t count;
    const uint8_t *flags = flag_run(stream, first, end, &run);
    const uint32_t *places = flags ? tdb_places_of_flags(run.count, flags, &count) : NULL;
    TDB_TRY(places ? tdb_columns_create(&found, stream->rank, stream->size, count) : TDB_ENOMEM);
    found.count = count;
    tdb_pick(count, stream->size, found.values, places, run.values);
    for (size_t i = 0; i < count; i++)
        found.at[0][i] = first + places[i];
    locate(stream, &found);
    return tdb_entry_buffer_add(buffer, &found);
}

static tdb_status append_runs(const tdb_stream *stream, int64_t first, int64_t end,
                              tdb_entry_buffer *buffer)
{
    for (; first < end; first += tdb_page_entries(stream->plan->job))
        TDB_TRY_IN_SCRATCH(append_run(stream, first, end, buffer));
    return TDB_OK;
}

static tdb_status read_entries(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                               tdb_columns *out)
{
    const tdb_stream *stream = sorted->context;
    tdb_entry_buffer buffer = {0};
    const int64_t first = low ? position_of(stream, low) : 0;
    return tdb_entry_buffer_finish(
        &buffer, append_runs(stream, first, position_of(stream, high), &buffer), sorted, out);
}

/* Runs are joined into ranges for as long as their entries fit a page. */
static tdb_status cut(tdb_stream *stream)
{
    tdb_sorted *own = &((tdb_entry_stream *)stream)->own;
    const int64_t cells = tdb_cells(stream->rank, stream->shape);
    const int64_t page = own->typical = tdb_page_entries(stream->plan->job);
    for (int64_t first = 0, taken = 0, entries; first < cells; first += page, taken += entries) {
        TDB_TRY_IN_SCRATCH(count_run(stream, first, cells, &entries));
        if (taken + entries <= page)
            continue;
        int64_t cell[TDB_MAX_RANK], rest = first;
        for (int axis = stream->rank; axis--; rest /= stream->shape[axis])
            cell[axis] = rest % stream->shape[axis];
        TDB_TRY(tdb_sorted_cut(own, cell));
        taken = 0;
    }
    return TDB_OK;
}

tdb_status tdb_sift_in_order(tdb_stream *const *inputs, tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"find entries", .prepare = cut,
                                           .release = tdb_entry_stream_release};
    const tdb_stream *dense = inputs[0];
    tdb_entry_stream *s = *stream = tdb_entry_stream_create(dense->plan, &class, sizeof *s,
                                                            dense->node, dense->shape, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->estimate = tdb_cells(dense->rank, dense->shape);
    s->own.read = read_entries;
    return TDB_OK;
}
