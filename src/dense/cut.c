/* The chunks of a tensor that has lost cells: at the far ends by a resize, or at the near ones. */
#include "base/error.h"
#include "base/memory.h"
#include "dense/dense.h"

enum { CUT_BATCH = 1024, BETWEEN_REPORTS = 1024 };

typedef struct cutting {
    tdb_stored *tensor;
    int64_t *cells; /* CUT_BATCH of them, TDB_MAX_RANK apart */
} cutting;

static tdb_status cut_chunk(void *context, int64_t index)
{
    const cutting *c = context;
    const int64_t *cell = c->cells + index * TDB_MAX_RANK;
    tdb_region region;
    tdb_chunk_edit edit;
    if (!tdb_chunk_region(c->tensor, cell, &region))
        return tdb_block_erase(c->tensor, cell);
    TDB_TRY(tdb_chunk_edit_begin(&edit, c->tensor, cell));
    return tdb_chunk_edit_end(&edit);
}

static bool fits_its_place(const tdb_stored *tensor, const tdb_head *head)
{
    tdb_region region;
    bool fits = tdb_chunk_region(tensor, head->at, &region);
    for (int axis = 0; fits && axis < region.rank; axis++)
        fits = tdb_chunk_corner(tensor, head->at, axis) + head->high[axis] <
               region.start[axis] + region.count[axis];
    return fits;
}

tdb_status tdb_chunk_check_place(const tdb_stored *tensor, const tdb_head *head)
{
    return fits_its_place(tensor, head)
               ? TDB_OK
               : tdb_block_blame(tensor, head->at, TDB_DAMAGED("it reaches outside the tensor"));
}

static tdb_status cut_all(cutting *c, tdb_job *job)
{
    tdb_tasks tasks = {cut_chunk, c, .stage = "resizing"};
    tdb_head head = {0};
    tasks.task_memory = tdb_chunk_edit_memory(c->tensor);
    for (tdb_seek seek = TDB_SEEK_FROM; seek == TDB_SEEK_FROM || head.found;
         seek = TDB_SEEK_AFTER) {
        TDB_TRY(tdb_head_seek(c->tensor, head.at, seek, &head));
        if (head.found && !fits_its_place(c->tensor, &head))
            memcpy(c->cells + tasks.count++ * TDB_MAX_RANK, head.at, sizeof head.at);
        if (tasks.count == CUT_BATCH || !head.found) {
            TDB_TRY(tdb_job_run(job, &tasks));
            tasks.count = 0;
        }
    }
    return TDB_OK;
}

tdb_status tdb_dense_shrink(tdb_stored *tensor, tdb_job *job)
{
    cutting c = {tensor, tdb_alloc(sizeof(int64_t[CUT_BATCH][TDB_MAX_RANK]))};
    const tdb_status status = c.cells ? cut_all(&c, job) : TDB_ENOMEM;
    tdb_free(c.cells);
    tdb_tail_close_if_empty(tensor);
    return status;
}

static tdb_status erase_if_dead(tdb_stored *tensor, const int64_t *cell, int64_t seen, tdb_job *job)
{
    tdb_region region;
    if (seen % BETWEEN_REPORTS == BETWEEN_REPORTS - 1)
        TDB_TRY(tdb_job_report(job, "trimming", 0, 0));
    return tdb_chunk_region(tensor, cell, &region) ? TDB_OK : tdb_block_erase(tensor, cell);
}

tdb_status tdb_chunks_erase_dead(tdb_stored *tensor, const int64_t *from, tdb_job *job)
{
    tdb_head head = {0};
    TDB_TRY(tdb_head_seek(tensor, from ? from : head.at, TDB_SEEK_FROM, &head));
    for (int64_t seen = 0; head.found; seen++) {
        TDB_TRY(erase_if_dead(tensor, head.at, seen, job));
        TDB_TRY(tdb_head_seek(tensor, head.at, TDB_SEEK_AFTER, &head));
    }
    return TDB_OK;
}

static tdb_status erase_dropped(tdb_stored *tensor, const tdb_chunk_grid *dropped, tdb_job *job)
{
    if (dropped->pieces > tensor->blocks)
        return tdb_chunks_erase_dead(tensor, NULL, job);
    for (int64_t index = 0; index < dropped->pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_chunk_grid_piece(dropped, index, &piece, cell);
        TDB_TRY(erase_if_dead(tensor, cell, index, job));
    }
    return TDB_OK;
}

tdb_status tdb_dense_trim(tdb_stored *tensor, int axis, int64_t count, tdb_job *job)
{
    const tdb_stored old = *tensor;
    tdb_region region;
    tdb_chunk_grid dropped;
    tdb_region_whole(&region, old.schema.rank, old.schema.shape);
    region.count[axis] = count;
    tdb_chunk_grid_init(&dropped, &old, &region);
    tensor->origin[axis] += count;
    tensor->schema.shape[axis] -= count;
    if (old.tail.open && old.tail.axis == axis)
        tensor->tail.start = tdb_max(old.tail.start - count, 0);
    TDB_TRY(erase_dropped(tensor, &dropped, job));
    tdb_tail_close_if_empty(tensor);
    return TDB_OK;
}
