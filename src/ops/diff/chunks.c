/* Two dense tensors, chunk by chunk: the new one's, and then the old one's where it has none. */
#include "dense/dense.h"
#include "ops/diff/compare.h"

enum { BOXES_AT_ONCE = 256 };

typedef struct chunk_walk {
    tdb_comparison *c;
    tdb_box *boxes; /* that wait to be compared */
    int64_t waiting;
} chunk_walk;

static tdb_status compare_box(void *context, int64_t index)
{
    const chunk_walk *w = context;
    const tdb_box *box = &w->boxes[index];
    void *values[2];
    for (int side = 0; side < 2; side++) {
        const tdb_stored *tensor = w->c->stored[side];
        const size_t size = tdb_dtype_size(tensor->schema.dtype);
        tdb_region region;
        tdb_window window;
        if (!(values[side] = tdb_scratch((size_t)tdb_cells(box->rank, box->count) * size)))
            return TDB_ENOMEM;
        tdb_region_part(&w->c->common[side], box, &region);
        tdb_window_packed(&window, values[side], box->rank, box->count, size);
        TDB_TRY(tdb_dense_read(tensor, &region, &window));
    }
    return tdb_tally_box(w->c, box, values);
}

static tdb_status compare_waiting(chunk_walk *w)
{
    const tdb_tasks tasks = {compare_box,
                             w,
                             w->waiting,
                             "comparing",
                             0,
                             tdb_max(tdb_chunk_edit_memory(w->c->stored[TDB_OLD]),
                                     tdb_chunk_edit_memory(w->c->stored[TDB_NEW]))};
    w->waiting = 0;
    return tdb_job_run(w->c->job, &tasks);
}

static tdb_status compare_later(chunk_walk *w, const tdb_box *box)
{
    w->boxes[w->waiting++] = *box;
    return w->waiting == BOXES_AT_ONCE ? compare_waiting(w) : TDB_OK;
}

/* The common cells that a chunk covers, and whether there are any. */
static bool box_of(const tdb_comparison *c, int side, const int64_t *place, tdb_box *box)
{
    tdb_region chunk;
    if (!tdb_chunk_region(c->stored[side], place, &chunk))
        return false;
    box->rank = c->rank;
    for (int axis = 0; axis < c->rank; axis++)
        box->count[axis] =
            tdb_region_clip(&c->common[side], axis, chunk.start[axis],
                            chunk.start[axis] + chunk.count[axis], &box->start[axis]);
    return tdb_cells(box->rank, box->count) > 0;
}

/* Whether a new chunk stores all cells of its box, and leaves none to the fill value. */
static bool stores_all(const tdb_comparison *c, const tdb_head *head, const tdb_box *box)
{
    for (int axis = 0; axis < c->rank; axis++)
        if (tdb_chunk_corner(c->stored[TDB_NEW], head->at, axis) + head->high[axis] + 1 <
            c->common[TDB_NEW].start[axis] + box->start[axis] + box->count[axis])
            return false;
    return true;
}

/* Whether one side's chunk shows the same record on the same cells as the other's does. */
static tdb_status find_shared(const tdb_comparison *c, int side, const tdb_head *head,
                              const tdb_box *box, bool *shared)
{
    tdb_head other;
    tdb_box same;
    *shared = false;
    if (c->stored[TDB_OLD]->id != c->stored[TDB_NEW]->id)
        return TDB_OK;
    TDB_TRY(tdb_head_seek(c->stored[!side], head->at, TDB_SEEK_FROM, &other));
    const tdb_head *old = side == TDB_OLD ? head : &other, *now = side == TDB_OLD ? &other : head;
    *shared = other.found && tdb_shape_equal(c->rank, head->at, other.at) &&
              tdb_block_is_shared(c, old, now) && box_of(c, !side, other.at, &same) &&
              tdb_shape_equal(c->rank, box->start, same.start) &&
              tdb_shape_equal(c->rank, box->count, same.count) &&
              (c->fill_gap == 0 || stores_all(c, now, box));
    return TDB_OK;
}

static tdb_status compare_where_absent(chunk_walk *w, const tdb_box *box)
{
    const tdb_stored *now = w->c->stored[TDB_NEW];
    tdb_region region;
    tdb_chunk_grid grid;
    tdb_region_part(&w->c->common[TDB_NEW], box, &region);
    tdb_chunk_grid_init(&grid, now, &region);
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        tdb_head head;
        tdb_chunk_grid_piece(&grid, index, &piece, head.at);
        TDB_TRY(tdb_head_get(now, head.at, &head));
        for (int axis = 0; axis < piece.rank; axis++)
            piece.start[axis] += box->start[axis];
        TDB_TRY(head.found ? TDB_OK : compare_later(w, &piece));
    }
    return TDB_OK;
}

static tdb_status walk_side(chunk_walk *w, int side)
{
    tdb_comparison *c = w->c;
    tdb_head head = {0};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        tdb_box box;
        bool shared;
        TDB_TRY(tdb_job_report(c->job, "comparing", 0, 0));
        TDB_TRY(tdb_head_seek(c->stored[side], head.at, seek, &head));
        if (!head.found)
            return compare_waiting(w);
        if (!box_of(c, side, head.at, &box))
            continue;
        TDB_TRY(find_shared(c, side, &head, &box, &shared));
        c->blocks_read += !shared;
        if (!shared)
            TDB_TRY(side == TDB_NEW ? compare_later(w, &box) : compare_where_absent(w, &box));
        else if (side == TDB_NEW)
            tdb_tally_equal(c, tdb_cells(box.rank, box.count));
    }
}

tdb_status tdb_compare_chunks(tdb_comparison *c)
{
    chunk_walk w = {c, tdb_alloc(BOXES_AT_ONCE * sizeof *w.boxes)};
    tdb_status status = w.boxes ? walk_side(&w, TDB_NEW) : TDB_ENOMEM;
    if (!status)
        status = walk_side(&w, TDB_OLD);
    tdb_free(w.boxes);
    return status;
}
