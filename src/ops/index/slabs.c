/* Moving slabs, as runs that are as long as both sides allow. */
#include "ops/index/points.h"

enum { BATCH = 512 };

/* Few slabs that have many runs: let the kernel's loop go along `axis` and not over the slabs. */
static void move_along(const tdb_slabs *s, int axis, tdb_runs runs, bool adds)
{
    int64_t to_offsets[BATCH], from_offsets[BATCH], at[TDB_MAX_RANK] = {0};
    const int64_t length = s->shape[axis];
    for (int64_t i = 0; i < tdb_min(length, BATCH); i++) {
        to_offsets[i] = i * s->to->stride[axis];
        from_offsets[i] = i * s->from->stride[axis];
    }
    runs.to_offsets = to_offsets;
    runs.from_offsets = from_offsets;
    for (size_t slab = 0; slab < s->count; slab++)
        do {
            for (at[axis] = 0; at[axis] < length; at[axis] += BATCH) {
                runs.count = (size_t)tdb_min(length - at[axis], BATCH);
                runs.to = tdb_window_at(s->to, axis + 1, at) + s->to_offsets[slab];
                runs.from = tdb_window_at(s->from, axis + 1, at) + s->from_offsets[slab];
                tdb_move_runs(&runs, s->dtype, adds);
            }
        } while (tdb_next_cell(axis, s->shape, at));
}

void tdb_move_slabs(const tdb_slabs *s, bool adds)
{
    const int64_t size = (int64_t)tdb_dtype_size(s->dtype);
    int64_t length = 1, at[TDB_MAX_RANK] = {0};
    int outer = s->rank;
    for (; outer; length *= s->shape[--outer])
        if (s->shape[outer - 1] > 1 && (s->to->stride[outer - 1] != length * size ||
                                        s->from->stride[outer - 1] != length * size))
            break;
    tdb_runs runs = {s->count, (size_t)length, NULL, NULL, s->to_offsets, s->from_offsets};
    if (outer && s->shape[outer - 1] > (int64_t)s->count) {
        move_along(s, outer - 1, runs, adds);
        return;
    }
    do {
        runs.to = tdb_window_at(s->to, outer, at);
        runs.from = tdb_window_at(s->from, outer, at);
        tdb_move_runs(&runs, s->dtype, adds);
    } while (tdb_next_cell(outer, s->shape, at));
}

void tdb_points_move(const tdb_points *points, int64_t group, tdb_move move, tdb_dtype dtype,
                     const tdb_region *part, const tdb_window *cells, const tdb_slab_list *list)
{
    int64_t shape[TDB_MAX_RANK], in_cells[BATCH], in_list[BATCH];
    bool outside[BATCH];
    memcpy(shape, part->count, (size_t)part->rank * sizeof *shape);
    const int64_t end = points->groups[group + 1].first;
    for (int64_t first = points->groups[group].first; first < end; first += BATCH) {
        const int64_t *order = points->order + first;
        size_t count = (size_t)tdb_min(end - first, BATCH), kept = 0;
        memset(in_cells, 0, count * sizeof *in_cells);
        memset(outside, 0, count);
        for (int k = 0; k < points->axis_count; k++) {
            const int axis = points->axes[k];
            const int64_t start = part->start[axis], step = part->step[axis];
            for (size_t i = 0; i < count; i++) {
                int64_t distance = points->at[k][order[i]] - start;
                int64_t at = step == 1 ? distance : distance % step ? -1 : distance / step;
                bool inside = (uint64_t)at < (uint64_t)part->count[axis];
                outside[i] |= !inside;
                in_cells[i] += inside * at * cells->stride[axis];
            }
            shape[axis] = 1;
        }
        for (size_t i = 0; i < count; kept += !outside[i++]) {
            in_cells[kept] = in_cells[i];
            in_list[kept] = order[i] * list->step;
        }
        tdb_slabs slabs = {dtype, part->rank, shape, kept, cells, &list->window, in_cells, in_list};
        if (move == TDB_MOVE_READ)
            slabs = (tdb_slabs){dtype,         part->rank, shape,   kept,
                                &list->window, cells,      in_list, in_cells};
        tdb_move_slabs(&slabs, move == TDB_MOVE_ADD);
    }
}
