/* Replacing and editing chunks. */
#include "dense/write.h"

#include "base/error.h"
#include "base/memory.h"
#include "dense/scales.h"

bool tdb_all_fill(const tdb_schema *schema, size_t cells, const char *values)
{
    size_t size = tdb_dtype_size(schema->dtype);
    return !memcmp(values, &schema->fill, size) &&
           !memcmp(values, values + size, (cells - 1) * size);
}

tdb_encodable tdb_chunk_run(const tdb_stored *tensor, const int64_t *cell, const int64_t *count)
{
    const int rank = tensor->schema.rank;
    tdb_encodable run = {tensor->schema.dtype, (size_t)tdb_cells(rank, count), 1,
                         .read_in_parts = true};
    /* A short last axis, such as colour, makes rows only together with the axis before it. */
    for (int axis = rank; axis-- > 1 && run.row < 8;)
        run.row *= (size_t)count[axis];
    /* Zstandard has no segments, so each of the body's chunks would decode all of it. */
    if (tdb_in_tail(tensor, cell))
        run.least_saving = SIZE_MAX;
    return run;
}

void tdb_head_place(const tdb_stored *tensor, const int64_t *cell, const tdb_region *region,
                    tdb_head *head)
{
    for (int axis = 0; axis < region->rank; axis++) {
        head->at[axis] = cell[axis];
        head->low[axis] = region->start[axis] - tdb_chunk_corner(tensor, cell, axis);
        head->high[axis] = head->low[axis] + region->count[axis] - 1;
    }
}

static tdb_status encode_and_put(tdb_stored *tensor, const tdb_stored *source, tdb_head *head,
                                 tdb_encodable *run, const void *values)
{
    size_t size;
    tdb_head old;
    bool same;
    tdb_summarize(run->dtype, run->count, values, &head->summary);
    TDB_TRY(tdb_head_get(tensor, head->at, &old));
    TDB_TRY(tdb_chunk_holds(tensor, &old, head, values, &same));
    if (same)
        return TDB_OK;
    TDB_TRY(tdb_scales_for_chunk(tensor, source, head->at, &run->scales));
    uint8_t *payload = tdb_scratch(tdb_encode_bound(run));
    TDB_TRY(payload ? tdb_encode(run, values, payload, &size) : TDB_ENOMEM);
    return tdb_block_put(tensor, &old, head, (tdb_bytes){payload, size});
}

static tdb_status write_chunk(tdb_stored *tensor, const tdb_stored *source, const int64_t *cell,
                              const void *values)
{
    tdb_region region;
    tdb_head head;
    tdb_chunk_region(tensor, cell, &region);
    tdb_encodable run = tdb_chunk_run(tensor, cell, region.count);
    TDB_TRY(tdb_snap_copy(&tensor->schema, run.count, &values));
    if (tdb_all_fill(&tensor->schema, run.count, values))
        return tdb_block_erase(tensor, cell);
    tdb_head_place(tensor, cell, &region, &head);
    return encode_and_put(tensor, source, &head, &run, values);
}

static tdb_status write_in_scratch(tdb_stored *tensor, const tdb_stored *source,
                                   const int64_t *cell, const void *values)
{
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = write_chunk(tensor, source, cell, values);
    tdb_scratch_release(mark);
    return status;
}

tdb_status tdb_chunk_write(tdb_stored *tensor, const int64_t *cell, const void *values)
{
    return write_in_scratch(tensor, tensor, cell, values);
}

tdb_status tdb_chunk_edit_begin(tdb_chunk_edit *edit, tdb_stored *tensor, const int64_t *cell)
{
    const int rank = tensor->schema.rank;
    const size_t size = tdb_dtype_size(tensor->schema.dtype);
    edit->source = edit->tensor = tensor;
    edit->loaded = false;
    memcpy(edit->cell, cell, (size_t)rank * sizeof *cell);
    tdb_chunk_region(tensor, cell, &edit->region);
    void *values = tdb_scratch((size_t)tdb_cells(rank, edit->region.count) * size);
    tdb_window_packed(&edit->values, values, rank, edit->region.count, size);
    return values ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_chunk_edit_load(tdb_chunk_edit *edit)
{
    if (!edit->loaded)
        TDB_TRY(tdb_dense_read(edit->tensor, &edit->region, &edit->values));
    edit->loaded = true;
    return TDB_OK;
}

tdb_status tdb_chunk_edit_paste(tdb_chunk_edit *edit, const tdb_region *region,
                                const tdb_window *from)
{
    const int rank = region->rank;
    tdb_box inside;
    tdb_region part;
    tdb_window source, target;
    inside.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t low = edit->region.start[axis];
        inside.count[axis] =
            tdb_region_clip(region, axis, low, low + edit->region.count[axis], &inside.start[axis]);
    }
    edit->loaded |= tdb_shape_equal(rank, inside.count, edit->region.count);
    TDB_TRY(tdb_chunk_edit_load(edit));
    tdb_region_part(region, &inside, &part);
    for (int axis = 0; axis < rank; axis++)
        part.start[axis] -= edit->region.start[axis];
    tdb_window_select(&edit->values, &part, &target);
    tdb_window_shift(from, rank, inside.start, &source);
    tdb_copy(rank, inside.count, tdb_dtype_size(edit->tensor->schema.dtype), &target, &source);
    return TDB_OK;
}

tdb_status tdb_chunk_edit_end(tdb_chunk_edit *edit)
{
    TDB_TRY(tdb_chunk_edit_load(edit));
    return write_in_scratch(edit->tensor, edit->source, edit->cell, edit->values.data);
}
