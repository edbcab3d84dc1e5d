/* Grouping points by block, so that each block is decoded once whatever their order. */
#include "ops/index/points.h"

enum { COORDINATES, ORDER, GROUPS, SORTED = GROUPS };
enum { MOST_DIGIT_BITS = 16, BETWEEN_REPORTS = 1 << 20 };

/* The coordinates and their order; then groups, or the coordinates again, or a second order. */
int64_t tdb_points_bytes(int64_t count, tdb_axes axes)
{
    const int64_t coordinates = __builtin_popcount(axes) * (int64_t)sizeof(int64_t);
    return tdb_times(tdb_plus(count, 1), coordinates + (int64_t)sizeof(int64_t) +
                                             tdb_max(coordinates, sizeof(tdb_point_group)));
}

tdb_status tdb_points_read(tdb_points *points, tdb_job *job, int rank, tdb_axes axes, int64_t count,
                           tdb_stream *const *indices)
{
    points->rank = rank;
    points->count = count;
    for (int axis = 0; axis < rank; axis++)
        if (tdb_has_axis(axes, axis))
            points->axes[points->axis_count++] = axis;
    TDB_TRY(tdb_spill_create(job, tdb_times(count, points->axis_count * (int64_t)sizeof(int64_t)),
                             &points->spills[COORDINATES]));
    for (int k = 0; k < points->axis_count; k++) {
        tdb_window window;
        points->at[k] = (int64_t *)points->spills[COORDINATES].data + k * count;
        tdb_window_packed(&window, points->at[k], indices[k]->rank, indices[k]->shape,
                          sizeof(int64_t));
        TDB_TRY(tdb_stream_evaluate(indices[k], NULL, &window));
    }
    return TDB_OK;
}

void tdb_points_free(tdb_points *points)
{
    for (size_t i = 0; i < TDB_COUNT_OF(points->spills); i++)
        tdb_spill_free(&points->spills[i]);
}

static inline int64_t block_of(const tdb_points *points, int64_t point)
{
    int64_t block = 0;
    for (int k = 0; k < points->axis_count; k++) {
        uint64_t size = (uint64_t)points->size[k],
                 at = (uint64_t)(points->at[k][point] + points->phase[k]);
        block = block * points->along[k] +
                (int64_t)(size & (size - 1) ? at / size : at >> __builtin_ctzll(size));
    }
    return block;
}

static int bit_length(int64_t value)
{
    return value ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

/* One stable pass of a radix sort. A NULL `from` is the order in which the points were given. */
static tdb_status sort_by_digit(const tdb_points *points, tdb_job *job, int shift, int bits,
                                const int64_t *from, int64_t *restrict to)
{
    const int64_t count = points->count, last = (INT64_C(1) << bits) - 1;
    int64_t *starts = tdb_alloc_zero((size_t)(last + 2) * sizeof *starts);
    if (!starts)
        return TDB_ENOMEM;
    for (int64_t point = 0; point < count; point++)
        starts[(block_of(points, point) >> shift & last) + 1]++;
    for (int64_t digit = 0; digit < last; digit++)
        starts[digit + 1] += starts[digit];
    tdb_status status = TDB_OK;
    for (int64_t i = 0; i < count && !status; i++) {
        int64_t point = from ? from[i] : i;
        to[starts[block_of(points, point) >> shift & last]++] = point;
        if (i % BETWEEN_REPORTS == 0)
            status = tdb_job_report(job, "sorting indices", (uint64_t)i * sizeof *to,
                                    (uint64_t)count * sizeof *to);
    }
    tdb_free(starts);
    return status;
}

/* `sorted` holds the order so far, or is empty. */
static tdb_status sort_by_block(const tdb_points *points, tdb_job *job, int64_t blocks,
                                tdb_spill *sorted)
{
    int bits = bit_length(blocks - 1);
    int widest = (int)tdb_min(bit_length(points->count) + 4, MOST_DIGIT_BITS);
    int passes = (int)tdb_max(tdb_ceil_div(bits, widest), 1),
        digit = (int)tdb_ceil_div(bits, passes);
    tdb_spill before = {0};
    tdb_status status = TDB_OK;
    for (int pass = 0; pass < passes && !status; pass++) {
        tdb_spill spare = before;
        before = *sorted;
        *sorted = spare;
        if (sorted->data ||
            !(status = tdb_spill_create(job, points->count * (int64_t)sizeof(int64_t), sorted)))
            status = sort_by_digit(points, job, pass * digit, digit, (int64_t *)before.data,
                                   (int64_t *)sorted->data);
    }
    tdb_spill_free(&before);
    return status;
}

/* By galloping, since each look at a point is likely to miss the cache. */
static int64_t end_of_group(const tdb_points *points, int64_t first, int64_t block)
{
    int64_t last = first, step = 1;
    for (bool growing = true; step; step = growing ? 2 * step : step / 2)
        if (last + step < points->count && block_of(points, points->order[last + step]) == block)
            last += step;
        else
            growing = false;
    return last + 1;
}

tdb_status tdb_points_group(tdb_points *points, tdb_job *job, const int64_t *shape,
                            const int64_t *size, const int64_t *phase)
{
    for (int k = 0; k < points->axis_count; k++) {
        int axis = points->axes[k];
        points->size[k] = size[axis];
        points->phase[k] = phase ? phase[axis] : 0;
        points->along[k] = tdb_ceil_div(shape[axis] + points->phase[k], size[axis]);
    }
    int64_t blocks = tdb_cells(points->axis_count, points->along);
    tdb_spill_free(&points->spills[ORDER]); /* of an earlier grouping */
    tdb_spill_free(&points->spills[GROUPS]);
    points->group_count = 0;
    TDB_TRY(sort_by_block(points, job, blocks, &points->spills[ORDER]));
    points->order = (int64_t *)points->spills[ORDER].data;
    TDB_TRY(tdb_spill_create(job,
                             (tdb_min(blocks, points->count) + 1) * (int64_t)sizeof *points->groups,
                             &points->spills[GROUPS]));
    points->groups = (tdb_point_group *)points->spills[GROUPS].data;
    for (int64_t first = 0; first < points->count;) {
        int64_t block = block_of(points, points->order[first]);
        points->groups[points->group_count++] = (tdb_point_group){block, first};
        first = end_of_group(points, first, block);
    }
    points->groups[points->group_count] = (tdb_point_group){INT64_MAX, points->count};
    return TDB_OK;
}

static bool is_sorted(const tdb_points *points)
{
    for (int64_t i = 1; i < points->count; i++) {
        int k = 0;
        while (k + 1 < points->axis_count && points->at[k][i] == points->at[k][i - 1])
            k++;
        if (points->at[k][i] < points->at[k][i - 1])
            return false;
    }
    return true;
}

tdb_status tdb_points_sort(tdb_points *points, tdb_job *job, const int64_t *shape)
{
    const bool already = is_sorted(points);
    for (int k = already ? 1 : points->axis_count; k--;) {
        const tdb_points by_axis = {
            .axis_count = !already, .count = points->count, .at = {points->at[k]}, .size = {1}};
        TDB_TRY(sort_by_block(&by_axis, job, already ? 1 : shape[points->axes[k]],
                              &points->spills[ORDER]));
    }
    points->order = (int64_t *)points->spills[ORDER].data;
    TDB_TRY(
        tdb_spill_create(job, (int64_t)points->spills[COORDINATES].size, &points->spills[SORTED]));
    points->sorted = (tdb_columns){points->axis_count, 0, (size_t)points->count};
    for (int k = 0; k < points->axis_count; k++) {
        points->sorted.at[k] = (int64_t *)points->spills[SORTED].data + k * points->count;
        for (int64_t i = 0; i < points->count; i++)
            points->sorted.at[k][i] = points->at[k][points->order[i]];
    }
    return TDB_OK;
}

int64_t tdb_points_find(const tdb_points *points, const int64_t *cell)
{
    int64_t block = 0, low = 0;
    for (int k = 0; k < points->axis_count; k++)
        block = block * points->along[k] + cell[points->axes[k]];
    for (int64_t high = points->group_count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (points->groups[middle].block < block)
            low = middle + 1;
        else
            high = middle;
    }
    return points->groups[low].block == block ? low : -1;
}

void tdb_points_bounds(const tdb_points *points, int64_t group, tdb_box *box)
{
    for (int k = 0; k < points->axis_count; k++) {
        int64_t low = INT64_MAX, high = 0;
        for (int64_t i = points->groups[group].first; i < points->groups[group + 1].first; i++) {
            low = tdb_min(low, points->at[k][points->order[i]]);
            high = tdb_max(high, points->at[k][points->order[i]]);
        }
        box->start[points->axes[k]] = low;
        box->count[points->axes[k]] = high - low + 1;
    }
}
