/* From entries to dense boxes, and back. */
#include "exec/sparse/sift.h"

/* Merely writing out more cells than this takes many minutes. */
#define MOST_DENSIFIED (INT64_C(1) << 40)

/* Copy the entries from the finger on that lie in the same row of the box as the first. */
static size_t copy_row(const tdb_finger *finger, const tdb_box *box, int64_t *cell,
                       const tdb_window *out)
{
    const tdb_columns *columns = &finger->columns;
    const int last = box->rank - 1;
    char *row = out->data;
    for (int axis = 0; axis < last; axis++)
        row += (cell[axis] - box->start[axis]) * out->stride[axis];
    cell[last] = box->start[last] + box->count[last];
    size_t end = tdb_columns_search(columns, finger->index, cell);
    for (size_t first = finger->index; first < end;) {
        int64_t offsets[256];
        size_t count = tdb_min_size(end - first, TDB_COUNT_OF(offsets));
        for (size_t i = 0; i < count; i++)
            offsets[i] = (columns->at[last][first + i] - box->start[last]) * out->stride[last];
        tdb_scatter(count, columns->size, row, offsets, columns->values + first * columns->size);
        first += count;
    }
    return end - finger->index;
}

static tdb_status read_densified(const tdb_stream *stream, const tdb_box *box,
                                 const tdb_window *out)
{
    tdb_region region;
    tdb_finger finger;
    int64_t cell[TDB_MAX_RANK], position[TDB_MAX_RANK], wanted[TDB_MAX_RANK];
    tdb_fill(box->rank, box->count, stream->size, out, stream->inputs[1]->memory->data);
    tdb_region_whole(&region, box->rank, box->count);
    memcpy(region.start, box->start, (size_t)box->rank * sizeof *box->start);
    tdb_finger_init(&finger, &((const tdb_cached_stream *)stream->inputs[0])->cache);
    for (bool more = tdb_finger_seek(&finger, box->start); more;) {
        tdb_columns_get(&finger.columns, finger.index, cell);
        if (!tdb_region_ceil(&region, cell, position))
            break;
        more = tdb_shape_equal(box->rank, cell, tdb_region_locate(&region, position, wanted))
                   ? tdb_finger_advance(&finger, copy_row(&finger, box, cell, out))
                   : tdb_finger_seek(&finger, wanted);
    }
    return TDB_OK;
}

tdb_status tdb_densify(tdb_entry_stream *entries, tdb_expr *fill, tdb_stream **stream)
{
    static const tdb_stream_class class = {"make dense", read_densified};
    const tdb_stream *input = &entries->base;
    tdb_plan *plan = input->plan;
    if (tdb_cells(input->rank, input->shape) > MOST_DENSIFIED)
        return tdb_refuse_dense(input->dtype, input->rank, input->shape);
    tdb_cached_stream *cache;
    tdb_stream *inputs[2];
    TDB_TRY(tdb_plan_value(plan, fill, &inputs[1]));
    TDB_TRY(tdb_cache_entries(entries, &cache));
    inputs[0] = &cache->entries.base;
    plan->densifies = true;
    return (*stream = tdb_stream_create(plan, &class, sizeof **stream, input->node, input->shape, 2,
                                        inputs))
               ? TDB_OK
               : TDB_ENOMEM;
}

typedef struct sparsifying {
    tdb_entry_stream *stream;
    tdb_tiling tiling;
} sparsifying;

static tdb_status sift_tile(void *context, int64_t index)
{
    const sparsifying *s = context;
    const tdb_stream *dense = s->stream->base.inputs[0];
    tdb_box tile;
    tdb_columns flat = {0, dense->size}, found;
    tdb_tiling_tile(&s->tiling, index, &tile, NULL, NULL);
    TDB_TRY(tdb_stream_fetch(dense, &tile, &flat.values));
    flat.count = (size_t)tdb_cells(tile.rank, tile.count);
    const uint8_t *differs = tdb_columns_differing(&flat, s->stream->base.inputs[1]->memory->data);
    size_t count;
    uint32_t *places = differs ? tdb_places_of_flags(flat.count, differs, &count) : NULL;
    TDB_TRY(places ? tdb_columns_create(&found, tile.rank, dense->size, count) : TDB_ENOMEM);
    found.count = count;
    tdb_pick(count, dense->size, found.values, places, flat.values);
    for (int axis = tile.rank; axis--;) {
        const uint32_t length = (uint32_t)tile.count[axis];
        for (size_t i = 0; i < count; i++) {
            found.at[axis][i] = tile.start[axis] + (axis ? places[i] % length : places[i]);
            places[i] = axis ? places[i] / length : 0;
        }
    }
    return tdb_sorter_add(s->stream->sorter, &found);
}

static tdb_status sift(tdb_stream *stream)
{
    const tdb_stream *dense = stream->inputs[0];
    sparsifying s = {(tdb_entry_stream *)stream};
    tdb_stream_tiling(dense, NULL, &s.tiling);
    int64_t cells = tdb_tile_cells(dense->rank, dense->shape, s.tiling.size);
    int64_t memory = tdb_stream_memory(dense, cells) +
                     (int64_t)tdb_columns_bytes(dense->rank + 1, dense->size, (size_t)cells);
    TDB_TRY(tdb_entry_stream_sort(s.stream, TDB_DUPLICATES_NONE));
    TDB_TRY(
        tdb_job_run(stream->plan->job, &(tdb_tasks){sift_tile, &s, s.tiling.grid.pieces,
                                                    "computing", tdb_stream_bytes(dense), memory}));
    return tdb_entry_stream_sorted(s.stream);
}

tdb_status tdb_sparsify(tdb_stream *dense, tdb_expr *fill, tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"make sparse", .prepare = sift,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    tdb_stream *inputs[2] = {dense};
    if (tdb_cells(dense->rank, dense->shape) > MOST_DENSIFIED)
        return tdb_refuse_dense(dense->dtype, dense->rank, dense->shape);
    TDB_TRY(tdb_plan_value(dense->plan, fill, &inputs[1]));
    if (tdb_can_sift_in_order(dense))
        return tdb_sift_in_order(inputs, stream);
    if (!(*stream = tdb_entry_stream_create(dense->plan, &class, sizeof **stream, dense->node,
                                            dense->shape, 2, inputs)))
        return TDB_ENOMEM;
    (*stream)->estimate = tdb_cells(dense->rank, dense->shape);
    (*stream)->base.fanout = 1;
    return TDB_OK;
}

tdb_status tdb_plan_sparsified(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    tdb_stream *dense;
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], region, &dense));
    return tdb_sparsify(dense, node->fill, stream);
}
