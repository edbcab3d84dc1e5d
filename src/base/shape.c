#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

tdb_status tdb_shape_check(int rank, const int64_t *shape)
{
    if (rank < 0 || rank > TDB_MAX_RANK)
        return TDB_FAIL(TDB_ELIMIT, "a tensor has at most %d axes, not %d", TDB_MAX_RANK, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return TDB_FAIL(TDB_ESHAPE, "shape %s has a negative length",
                            tdb_shape_format(rank, shape).text);
        if (shape[axis] == INT64_MAX) /* where products of lengths stop */
            return TDB_FAIL(TDB_ELIMIT, "an axis would be longer than 2^62");
        if (shape[axis] > TDB_MAX_LENGTH)
            return TDB_FAIL(TDB_ELIMIT, "shape %s has an axis longer than 2^62",
                            tdb_shape_format(rank, shape).text);
    }
    return TDB_OK;
}

bool tdb_shape_equal(int rank, const int64_t *a, const int64_t *b)
{
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return false;
    return true;
}

tdb_status tdb_shape_broadcast(int *rank, int64_t *shape, int other_rank, const int64_t *other)
{
    int64_t common[TDB_MAX_RANK];
    int common_rank = *rank > other_rank ? *rank : other_rank;
    for (int back = 1; back <= common_rank; back++) {
        int64_t a = back <= *rank ? shape[*rank - back] : 1;
        int64_t b = back <= other_rank ? other[other_rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return TDB_FAIL(TDB_ESHAPE, "cannot broadcast %s with %s",
                            tdb_shape_format(*rank, shape).text,
                            tdb_shape_format(other_rank, other).text);
        common[common_rank - back] = a == 1 ? b : a;
    }
    *rank = common_rank;
    memcpy(shape, common, (size_t)common_rank * sizeof *shape);
    return TDB_OK;
}

tdb_status tdb_axis_resolve(int rank, int *axis)
{
    if (*axis < -rank || *axis >= rank)
        return tdb_detailed(
            TDB_DETAIL_BAD_AXIS,
            tdb_fail(TDB_ESHAPE, "axis %d is out of range for a tensor of rank %d", *axis, rank));
    *axis += *axis < 0 ? rank : 0;
    return TDB_OK;
}

tdb_status tdb_axes_resolve(int rank, int count, const int *list, tdb_axes *axes)
{
    *axes = list ? 0 : tdb_all_axes(rank);
    for (int i = 0; list && i < count; i++) {
        int axis = list[i];
        TDB_TRY(tdb_axis_resolve(rank, &axis));
        if (tdb_has_axis(*axes, axis))
            return TDB_FAIL(TDB_ESHAPE, "axis %d is given twice", axis);
        *axes |= (tdb_axes)1 << axis;
    }
    return TDB_OK;
}

tdb_status tdb_index_resolve(int64_t length, int axis, int64_t *index)
{
    if (*index < -length || *index >= length)
        return TDB_FAIL(TDB_EINDEX,
                        "index %" PRId64 " is out of range for axis %d of length %" PRId64, *index,
                        axis, length);
    *index += *index < 0 ? length : 0;
    return TDB_OK;
}

tdb_shape_text tdb_shape_format(int rank, const int64_t *shape)
{
    tdb_shape_text out = {"("};
    size_t used = 1;
    for (int axis = 0; axis < rank && axis < TDB_MAX_RANK; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    snprintf(out.text + used, sizeof out.text - used, rank == 1 ? ",)" : ")");
    return out;
}

void tdb_box_whole(tdb_box *box, int rank, const int64_t *shape)
{
    box->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        box->start[axis] = 0;
        box->count[axis] = shape[axis];
    }
}

void tdb_region_whole(tdb_region *region, int rank, const int64_t *shape)
{
    region->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        region->start[axis] = 0;
        region->count[axis] = shape[axis];
        region->step[axis] = 1;
    }
}

bool tdb_region_equal(const tdb_region *a, const tdb_region *b)
{
    return a->rank == b->rank && tdb_shape_equal(a->rank, a->start, b->start) &&
           tdb_shape_equal(a->rank, a->count, b->count) &&
           tdb_shape_equal(a->rank, a->step, b->step);
}

void tdb_region_part(const tdb_region *region, const tdb_box *box, tdb_region *part)
{
    part->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        part->start[axis] = region->start[axis] + box->start[axis] * region->step[axis];
        part->count[axis] = box->count[axis];
        part->step[axis] = box->count[axis] > 1 ? region->step[axis] : 1;
    }
}

bool tdb_region_ceil(const tdb_region *region, const int64_t *coordinates, int64_t *position)
{
    bool passed = false; /* an earlier axis is already beyond the coordinates */
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t distance = coordinates[axis] - region->start[axis];
        position[axis] =
            passed || distance < 0
                ? 0
                : tdb_min(tdb_ceil_div(distance, region->step[axis]), region->count[axis]);
        passed |= position[axis] == region->count[axis] ||
                  position[axis] * region->step[axis] != distance;
    }
    for (int axis = region->rank; axis-- > 1;)
        if (position[axis] == region->count[axis]) {
            position[axis] = 0;
            position[axis - 1]++;
        }
    return position[0] < region->count[0];
}

const int64_t *tdb_region_locate(const tdb_region *region, const int64_t *position,
                                 int64_t *coordinates)
{
    if (!position)
        return NULL;
    for (int axis = 0; axis < region->rank; axis++)
        coordinates[axis] = region->start[axis] + position[axis] * region->step[axis];
    return coordinates;
}

void tdb_window_packed(tdb_window *window, void *data, int rank, const int64_t *count, size_t size)
{
    int64_t stride = (int64_t)size;
    window->data = data;
    for (int axis = rank; axis--;) {
        window->stride[axis] = stride;
        stride = tdb_times(stride, count[axis]);
    }
}

bool tdb_window_is_packed(const tdb_window *window, int rank, const int64_t *count, size_t size)
{
    int64_t stride = (int64_t)size;
    for (int axis = rank; axis--; stride *= count[axis])
        if (count[axis] > 1 && window->stride[axis] != stride)
            return false;
    return ((uintptr_t)window->data & (size - 1) & 7) == 0;
}

void tdb_window_shift(const tdb_window *window, int rank, const int64_t *offset, tdb_window *moved)
{
    int64_t distance = 0;
    for (int axis = 0; axis < rank; axis++) {
        distance += offset[axis] * window->stride[axis];
        moved->stride[axis] = window->stride[axis];
    }
    moved->data = window->data + distance;
}

void tdb_window_select(const tdb_window *window, const tdb_region *region, tdb_window *part)
{
    tdb_window_shift(window, region->rank, region->start, part);
    for (int axis = 0; axis < region->rank; axis++)
        part->stride[axis] *= region->count[axis] > 1 ? region->step[axis] : 1;
}

void tdb_region_ascend(tdb_region *region, tdb_window *window)
{
    for (int axis = 0; axis < region->rank; axis++) {
        if (region->step[axis] > 0)
            continue;
        region->start[axis] += (region->count[axis] - 1) * region->step[axis];
        region->step[axis] = -region->step[axis];
        if (window) {
            window->data += (region->count[axis] - 1) * window->stride[axis];
            window->stride[axis] = -window->stride[axis];
        }
    }
}

void tdb_grid_init(tdb_grid *grid, const tdb_region *region, const int64_t *size)
{
    grid->region = region;
    grid->size = size;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t first = region->start[axis], count = region->count[axis];
        int64_t last = first + (count - 1) * region->step[axis];
        bool one_cell_each = count <= 1 || region->step[axis] >= size[axis];
        grid->along[axis] = one_cell_each ? count : last / size[axis] - first / size[axis] + 1;
    }
    grid->pieces = tdb_cells(region->rank, grid->along);
}

void tdb_grid_piece(const tdb_grid *grid, int64_t index, tdb_box *piece, int64_t *cell)
{
    const tdb_region *region = grid->region;
    piece->rank = region->rank;
    for (int axis = region->rank; axis--;) {
        int64_t place = 0;
        if (grid->along[axis] > 1) {
            place = index % grid->along[axis];
            index /= grid->along[axis];
        }
        int64_t origin = region->start[axis], step = region->step[axis], size = grid->size[axis];
        int64_t first = place, end = place + 1;
        if (step < size) {
            int64_t low = place * size - (origin ? origin % size : 0);
            first = place ? tdb_ceil_div(low, step) : 0;
            end = place + 1 < grid->along[axis] ? tdb_ceil_div(low + size, step)
                                                : region->count[axis];
        }
        piece->start[axis] = first;
        piece->count[axis] = end - first;
        if (cell)
            cell[axis] = (origin + first * step) / size;
    }
}
