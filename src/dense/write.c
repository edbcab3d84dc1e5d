/* Replacing, editing and trimming chunks. */
#include "base/error.h"
#include "base/memory.h"
#include "codec/codec.h"
#include "dense/dense.h"

enum { TRIM_BATCH = 1024 };

static bool all_fill(const tdb_schema *schema, size_t cells, const char *values)
{
    size_t size = tdb_dtype_size(schema->dtype);
    return !memcmp(values, &schema->fill, size) &&
           !memcmp(values, values + size, (cells - 1) * size);
}

static tdb_status encode_and_put(tdb_stored *tensor, tdb_head *head, const tdb_encodable *run,
                                 const void *values)
{
    size_t size;
    tdb_head old;
    bool same;
    tdb_summarize(run->dtype, run->count, values, &head->summary);
    TDB_TRY(tdb_head_get(tensor, head->at, &old));
    TDB_TRY(tdb_chunk_holds(tensor, &old, head, values, &same));
    if (same)
        return TDB_OK;
    uint8_t *payload = tdb_scratch(tdb_encode_bound(run));
    TDB_TRY(payload ? tdb_encode(run, values, payload, &size) : TDB_ENOMEM);
    return tdb_block_put(tensor, &old, head, (tdb_bytes){payload, size});
}

tdb_status tdb_chunk_write(tdb_stored *tensor, const int64_t *cell, const void *values)
{
    tdb_region region;
    tdb_head head;
    tdb_chunk_region(&tensor->schema, cell, &region);
    tdb_encodable run = {tensor->schema.dtype, (size_t)tdb_cells(region.rank, region.count), 1,
                         .read_in_parts = true};
    if (all_fill(&tensor->schema, run.count, values))
        return tdb_block_erase(tensor, cell);

    /* A short last axis, such as colour, makes rows only together with the axis before it. */
    for (int axis = region.rank; axis-- > 1 && run.row < 8;)
        run.row *= (size_t)region.count[axis];
    for (int axis = 0; axis < region.rank; axis++) {
        head.at[axis] = cell[axis];
        head.high[axis] = region.count[axis] - 1;
    }
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = encode_and_put(tensor, &head, &run, values);
    tdb_scratch_release(mark);
    return status;
}

int64_t tdb_chunk_edit_memory(const tdb_schema *schema)
{
    static const int64_t first[TDB_MAX_RANK];
    enum { COPIES = 4 }; /* old values, new values, their encoding and its record */
    tdb_region region;
    tdb_chunk_region(schema, first, &region);
    return COPIES * tdb_cells(region.rank, region.count) * (int64_t)tdb_dtype_size(schema->dtype);
}

tdb_status tdb_chunk_edit_begin(tdb_chunk_edit *edit, tdb_stored *tensor, const int64_t *cell)
{
    const int rank = tensor->schema.rank;
    const size_t size = tdb_dtype_size(tensor->schema.dtype);
    edit->tensor = tensor;
    edit->loaded = false;
    memcpy(edit->cell, cell, (size_t)rank * sizeof *cell);
    tdb_chunk_region(&tensor->schema, cell, &edit->region);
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
    return tdb_chunk_write(edit->tensor, edit->cell, edit->values.data);
}

typedef struct trimming {
    tdb_stored *tensor;
    int64_t *cells; /* TRIM_BATCH of them, TDB_MAX_RANK apart */
} trimming;

static bool lies_outside(const tdb_schema *schema, const int64_t *cell)
{
    for (int axis = 0; axis < schema->rank; axis++)
        if (cell[axis] * schema->chunks[axis] >= schema->shape[axis])
            return true;
    return false;
}

tdb_status tdb_dense_drop_outside(tdb_stored *tensor, tdb_job *job)
{
    tdb_head head = {0};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        TDB_TRY(tdb_head_seek(tensor, head.at, seek, &head));
        if (!head.found)
            return TDB_OK;
        if (lies_outside(&tensor->schema, head.at))
            TDB_TRY(tdb_block_erase(tensor, head.at));
        TDB_TRY(tdb_job_report(job, "resizing", 0, 0));
    }
}

static tdb_status trim_chunk(void *context, int64_t index)
{
    const trimming *t = context;
    const int64_t *cell = t->cells + index * TDB_MAX_RANK;
    if (lies_outside(&t->tensor->schema, cell))
        return tdb_block_erase(t->tensor, cell);
    tdb_chunk_edit edit;
    TDB_TRY(tdb_chunk_edit_begin(&edit, t->tensor, cell));
    return tdb_chunk_edit_end(&edit);
}

static bool reaches_past_shape(const tdb_schema *schema, const tdb_head *head)
{
    for (int axis = 0; axis < schema->rank; axis++)
        if (head->at[axis] * schema->chunks[axis] + head->high[axis] >= schema->shape[axis])
            return true;
    return false;
}

static tdb_status trim_all(trimming *t, tdb_job *job)
{
    tdb_tasks tasks = {trim_chunk, t, .stage = "resizing"};
    tdb_head head = {0};
    tasks.task_memory = tdb_chunk_edit_memory(&t->tensor->schema);
    for (tdb_seek seek = TDB_SEEK_FROM; seek == TDB_SEEK_FROM || head.found;
         seek = TDB_SEEK_AFTER) {
        TDB_TRY(tdb_head_seek(t->tensor, head.at, seek, &head));
        if (head.found && reaches_past_shape(&t->tensor->schema, &head))
            memcpy(t->cells + tasks.count++ * TDB_MAX_RANK, head.at, sizeof head.at);
        if (tasks.count == TRIM_BATCH || !head.found) {
            TDB_TRY(tdb_job_run(job, &tasks));
            tasks.count = 0;
        }
    }
    return TDB_OK;
}

tdb_status tdb_dense_trim(tdb_stored *tensor, tdb_job *job)
{
    trimming t = {tensor, tdb_alloc(sizeof(int64_t[TRIM_BATCH][TDB_MAX_RANK]))};
    tdb_status status = t.cells ? trim_all(&t, job) : TDB_ENOMEM;
    tdb_free(t.cells);
    return status;
}
