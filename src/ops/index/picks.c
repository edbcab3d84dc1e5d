/* Grouping picks by block, so that each block is decoded once whatever their order. */
#include "ops/index/picks.h"

enum { COORDINATES, ORDER, GROUPS, SORTED = GROUPS };
enum { MOST_DIGIT_BITS = 16, BETWEEN_REPORTS = 1 << 20 };

/* The coordinates and their order; then groups, or the coordinates again, or a second order. */
int64_t tdb_picks_bytes(int64_t count, tdb_axes axes)
{
    const int64_t coordinates = __builtin_popcount(axes) * (int64_t)sizeof(int64_t);
    return tdb_times(tdb_plus(count, 1), coordinates + (int64_t)sizeof(int64_t) +
                                             tdb_max(coordinates, sizeof(tdb_pick_group)));
}

tdb_status tdb_picks_read(tdb_picks *picks, tdb_job *job, int rank, tdb_axes axes, int64_t count,
                          tdb_stream *const *indices)
{
    picks->rank = rank;
    picks->count = count;
    for (int axis = 0; axis < rank; axis++)
        if (tdb_has_axis(axes, axis))
            picks->axes[picks->axis_count++] = axis;
    TDB_TRY(tdb_spill_create(job, tdb_times(count, picks->axis_count * (int64_t)sizeof(int64_t)),
                             &picks->spills[COORDINATES]));
    for (int k = 0; k < picks->axis_count; k++) {
        tdb_window window;
        picks->at[k] = (int64_t *)picks->spills[COORDINATES].data + k * count;
        tdb_window_packed(&window, picks->at[k], indices[k]->rank, indices[k]->shape,
                          sizeof(int64_t));
        TDB_TRY(tdb_stream_evaluate(indices[k], NULL, &window));
    }
    return TDB_OK;
}

void tdb_picks_free(tdb_picks *picks)
{
    for (size_t i = 0; i < TDB_COUNT_OF(picks->spills); i++)
        tdb_spill_free(&picks->spills[i]);
}

static inline int64_t block_of(const tdb_picks *picks, int64_t pick)
{
    int64_t block = 0;
    for (int k = 0; k < picks->axis_count; k++) {
        uint64_t size = (uint64_t)picks->size[k],
                 at = (uint64_t)(picks->at[k][pick] + picks->phase[k]);
        block = block * picks->along[k] +
                (int64_t)(size & (size - 1) ? at / size : at >> __builtin_ctzll(size));
    }
    return block;
}

static int bit_length(int64_t value)
{
    return value ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

/* One stable pass of a radix sort. A NULL `from` is the order in which the picks were given. */
static tdb_status sort_by_digit(const tdb_picks *picks, tdb_job *job, int shift, int bits,
                                const int64_t *from, int64_t *restrict to)
{
    const int64_t count = picks->count, last = (INT64_C(1) << bits) - 1;
    int64_t *starts = tdb_alloc_zero((size_t)(last + 2) * sizeof *starts);
    if (!starts)
        return TDB_ENOMEM;
    for (int64_t pick = 0; pick < count; pick++)
        starts[(block_of(picks, pick) >> shift & last) + 1]++;
    for (int64_t digit = 0; digit < last; digit++)
        starts[digit + 1] += starts[digit];
    tdb_status status = TDB_OK;
    for (int64_t i = 0; i < count && !status; i++) {
        int64_t pick = from ? from[i] : i;
        to[starts[block_of(picks, pick) >> shift & last]++] = pick;
        if (i % BETWEEN_REPORTS == 0)
            status = tdb_job_report(job, "sorting indices", (uint64_t)i * sizeof *to,
                                    (uint64_t)count * sizeof *to);
    }
    tdb_free(starts);
    return status;
}

/* `sorted` holds the order so far, or is empty. */
static tdb_status sort_by_block(const tdb_picks *picks, tdb_job *job, int64_t blocks,
                                tdb_spill *sorted)
{
    int bits = bit_length(blocks - 1);
    int widest = (int)tdb_min(bit_length(picks->count) + 4, MOST_DIGIT_BITS);
    int passes = (int)tdb_max(tdb_ceil_div(bits, widest), 1),
        digit = (int)tdb_ceil_div(bits, passes);
    tdb_spill before = {0};
    tdb_status status = TDB_OK;
    for (int pass = 0; pass < passes && !status; pass++) {
        tdb_spill spare = before;
        before = *sorted;
        *sorted = spare;
        if (sorted->data ||
            !(status = tdb_spill_create(job, picks->count * (int64_t)sizeof(int64_t), sorted)))
            status = sort_by_digit(picks, job, pass * digit, digit, (int64_t *)before.data,
                                   (int64_t *)sorted->data);
    }
    tdb_spill_free(&before);
    return status;
}

/* By galloping, since each look at a pick is likely to miss the cache. */
static int64_t end_of_group(const tdb_picks *picks, int64_t first, int64_t block)
{
    int64_t last = first, step = 1;
    for (bool growing = true; step; step = growing ? 2 * step : step / 2)
        if (last + step < picks->count && block_of(picks, picks->order[last + step]) == block)
            last += step;
        else
            growing = false;
    return last + 1;
}

tdb_status tdb_picks_group(tdb_picks *picks, tdb_job *job, const int64_t *shape,
                           const int64_t *size, const int64_t *phase)
{
    for (int k = 0; k < picks->axis_count; k++) {
        int axis = picks->axes[k];
        picks->size[k] = size[axis];
        picks->phase[k] = phase ? phase[axis] : 0;
        picks->along[k] = tdb_ceil_div(shape[axis] + picks->phase[k], size[axis]);
    }
    int64_t blocks = tdb_cells(picks->axis_count, picks->along);
    TDB_TRY(sort_by_block(picks, job, blocks, &picks->spills[ORDER]));
    picks->order = (int64_t *)picks->spills[ORDER].data;
    TDB_TRY(tdb_spill_create(job,
                             (tdb_min(blocks, picks->count) + 1) * (int64_t)sizeof *picks->groups,
                             &picks->spills[GROUPS]));
    picks->groups = (tdb_pick_group *)picks->spills[GROUPS].data;
    for (int64_t first = 0; first < picks->count;) {
        int64_t block = block_of(picks, picks->order[first]);
        picks->groups[picks->group_count++] = (tdb_pick_group){block, first};
        first = end_of_group(picks, first, block);
    }
    picks->groups[picks->group_count] = (tdb_pick_group){INT64_MAX, picks->count};
    return TDB_OK;
}

static bool is_sorted(const tdb_picks *picks)
{
    for (int64_t i = 1; i < picks->count; i++) {
        int k = 0;
        while (k + 1 < picks->axis_count && picks->at[k][i] == picks->at[k][i - 1])
            k++;
        if (picks->at[k][i] < picks->at[k][i - 1])
            return false;
    }
    return true;
}

tdb_status tdb_picks_sort(tdb_picks *picks, tdb_job *job, const int64_t *shape)
{
    const bool already = is_sorted(picks);
    for (int k = already ? 1 : picks->axis_count; k--;) {
        const tdb_picks by_axis = {
            .axis_count = !already, .count = picks->count, .at = {picks->at[k]}, .size = {1}};
        TDB_TRY(sort_by_block(&by_axis, job, already ? 1 : shape[picks->axes[k]],
                              &picks->spills[ORDER]));
    }
    picks->order = (int64_t *)picks->spills[ORDER].data;
    TDB_TRY(
        tdb_spill_create(job, (int64_t)picks->spills[COORDINATES].size, &picks->spills[SORTED]));
    picks->sorted = (tdb_columns){picks->axis_count, 0, (size_t)picks->count};
    for (int k = 0; k < picks->axis_count; k++) {
        picks->sorted.at[k] = (int64_t *)picks->spills[SORTED].data + k * picks->count;
        for (int64_t i = 0; i < picks->count; i++)
            picks->sorted.at[k][i] = picks->at[k][picks->order[i]];
    }
    return TDB_OK;
}

int64_t tdb_picks_find(const tdb_picks *picks, const int64_t *cell)
{
    int64_t block = 0, low = 0;
    for (int k = 0; k < picks->axis_count; k++)
        block = block * picks->along[k] + cell[picks->axes[k]];
    for (int64_t high = picks->group_count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (picks->groups[middle].block < block)
            low = middle + 1;
        else
            high = middle;
    }
    return picks->groups[low].block == block ? low : -1;
}

void tdb_picks_bounds(const tdb_picks *picks, int64_t group, tdb_box *box)
{
    for (int k = 0; k < picks->axis_count; k++) {
        int64_t low = INT64_MAX, high = 0;
        for (int64_t i = picks->groups[group].first; i < picks->groups[group + 1].first; i++) {
            low = tdb_min(low, picks->at[k][picks->order[i]]);
            high = tdb_max(high, picks->at[k][picks->order[i]]);
        }
        box->start[picks->axes[k]] = low;
        box->count[picks->axes[k]] = high - low + 1;
    }
}
