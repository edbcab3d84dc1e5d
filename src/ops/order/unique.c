/* The distinct values of a tensor. Each tile or range counts its own, and the external sort adds
 * those counts up. Where a tile has few repeats that gains nothing, and all the keys are sorted. */
#include "exec/sparse/entries.h"
#include "exec/text.h"
#include "expr/nat.h"
#include "ops/ops.h"
#include "ops/order/keys.h"
#include "ops/order/order.h"

enum { FEW_TILES = 4 };

typedef struct census {
    tdb_stream *input, *fill;
    size_t size;
    tdb_tiling tiles;
    tdb_record_sorter *sorter;
    atomic_int_fast64_t entries;
    int64_t *starts; /* of each range's results */
    tdb_spill keys, counts;
    bool is_futile;
} census;

/* Both of these turn `keys` into the distinct ones, and return their number. */
static int64_t count_in_table(size_t size, char *keys, int64_t count, int64_t least, int64_t most,
                              int64_t *counts)
{
    int64_t found = 0;
    memset(counts, 0, (size_t)(most - least + 1) * sizeof *counts);
    for (int64_t i = 0; i < count; i++)
        counts[tdb_key_at(keys, size, i) - least]++;
    for (int64_t offset = 0; offset <= most - least; offset++) {
        tdb_key_put(keys, size, found, least + offset);
        counts[found] = counts[offset];
        found += counts[found] != 0;
    }
    return found;
}

static int64_t count_by_sorting(size_t size, char *keys, int64_t count, int64_t *counts)
{
    int64_t last = 0;
    tdb_key_kernels_for(size)->sort(keys, count);
    counts[0] = 1;
    for (int64_t i = 1; i < count; i++) {
        const int64_t key = tdb_key_at(keys, size, i);
        const bool is_new = key != tdb_key_at(keys, size, last);
        const int64_t so_far = is_new ? 0 : counts[last];
        last += is_new;
        tdb_key_put(keys, size, last, key);
        counts[last] = so_far + 1;
    }
    return last + 1;
}

/* Leaves the distinct ones in `keys`, as records in scratch. */
static tdb_status count_keys(const census *c, char *keys, int64_t count, tdb_record_columns *found)
{
    int64_t *counts = tdb_scratch((size_t)count * sizeof *counts);
    if (!counts)
        return TDB_ENOMEM;
    tdb_summary range;
    tdb_summarize(c->input->dtype, (size_t)count, keys, &range);
    const int64_t least = tdb_key_at(&range.min, c->size, 0),
                  most = tdb_key_at(&range.max, c->size, 0);
    count = (uint64_t)most - (uint64_t)least < (uint64_t)count
                ? count_in_table(c->size, keys, count, least, most, counts)
                : count_by_sorting(c->size, keys, count, counts);
    *found = (tdb_record_columns){(size_t)count, {keys}, counts};
    return TDB_OK;
}

static tdb_status count_tile(const census *c, int64_t index, int64_t *cells,
                             tdb_record_columns *found)
{
    tdb_box tile;
    tdb_window keys;
    tdb_tiling_tile(&c->tiles, index, &tile, NULL, NULL);
    *cells = tdb_cells(tile.rank, tile.count);
    tdb_window_packed(&keys, tdb_scratch((size_t)*cells * c->size), tile.rank, tile.count, c->size);
    TDB_TRY(keys.data ? tdb_stream_read(c->input, &tile, &keys) : TDB_ENOMEM);
    return count_keys(c, keys.data, *cells, found);
}

static tdb_status add_tile(void *context, int64_t index)
{
    const census *c = context;
    tdb_record_columns found;
    TDB_TRY(count_tile(c, index, &(int64_t){0}, &found));
    return tdb_record_sorter_add(c->sorter, &found);
}

/* Going by the tile in the middle. */
static tdb_status judge_repeats(census *c)
{
    enum { ENOUGH_REPEATS = 4 };
    tdb_record_columns found;
    int64_t cells;
    TDB_TRY(count_tile(c, c->tiles.grid.pieces / 2, &cells, &found));
    c->is_futile = (int64_t)found.count * ENOUGH_REPEATS > cells;
    return TDB_OK;
}

static tdb_status add_tiles(census *c)
{
    const tdb_stream *input = c->input;
    const int64_t cells = tdb_tile_cells(input->rank, input->shape, c->tiles.size);
    return tdb_job_run(
        input->plan->job,
        &(tdb_tasks){add_tile, c, c->tiles.grid.pieces, "sorting",
                     tdb_stream_work(input, tdb_cells(input->rank, input->shape)),
                     tdb_stream_memory(input, cells) + cells * (int64_t)sizeof(int64_t)});
}

static tdb_status add_range(void *context, const tdb_columns *entries)
{
    census *c = context;
    char *keys = tdb_scratch(entries->count * c->size);
    if (!keys)
        return TDB_ENOMEM;
    c->entries += (int64_t)entries->count;
    tdb_record_columns found;
    memcpy(keys, entries->values, entries->count * c->size);
    TDB_TRY(count_keys(c, keys, (int64_t)entries->count, &found));
    return tdb_record_sorter_add(c->sorter, &found);
}

static tdb_status add_entries(census *c)
{
    const tdb_stream *input = c->input;
    TDB_TRY(tdb_sorted_each_at_once(((const tdb_entry_stream *)input)->sorted, input->plan->job,
                                    "sorting", add_range, c));
    int64_t unstored = tdb_cells(input->rank, input->shape) - c->entries;
    return tdb_record_sorter_add(
        c->sorter, &(tdb_record_columns){unstored > 0, {c->fill->memory->data}, &unstored});
}

static tdb_status measure_range(void *context, int64_t range)
{
    const census *c = context;
    tdb_record_columns found;
    TDB_TRY(tdb_record_sorter_read(c->sorter, range, &found));
    c->starts[range + 1] = (int64_t)found.count;
    return TDB_OK;
}

static tdb_status copy_range(void *context, int64_t range)
{
    const census *c = context;
    const size_t start = (size_t)c->starts[range];
    tdb_record_columns found;
    TDB_TRY(tdb_record_sorter_read(c->sorter, range, &found));
    memcpy(c->keys.data + start * c->size, found.keys[0], found.count * c->size);
    memcpy((int64_t *)c->counts.data + start, found.payloads, found.count * sizeof(int64_t));
    return TDB_OK;
}

static tdb_status collect(census *c, tdb_job *job, int64_t task_memory, int64_t *count)
{
    const int64_t ranges = tdb_record_sorter_ranges(c->sorter);
    tdb_tasks tasks = {measure_range, c, ranges, "sorting", .task_memory = task_memory};
    tasks.bytes = tdb_record_sorter_count(c->sorter) * (int64_t)c->size;
    if (!(c->starts = tdb_alloc_zero((size_t)(ranges + 1) * sizeof *c->starts)))
        return TDB_ENOMEM;
    TDB_TRY(tdb_job_run(job, &tasks));
    for (int64_t range = 0; range < ranges; range++)
        c->starts[range + 1] += c->starts[range];
    *count = c->starts[ranges];
    TDB_TRY(tdb_spill_create(job, *count * (int64_t)c->size, &c->keys));
    TDB_TRY(tdb_spill_create(job, *count * (int64_t)sizeof(int64_t), &c->counts));
    tasks.run = copy_range;
    return tdb_job_run(job, &tasks);
}

static tdb_status take_census(tdb_plan *plan, census *c, tdb_expr *keys, int64_t *count)
{
    if (keys->fill) {
        tdb_entry_stream *entries;
        TDB_TRY(tdb_plan_entries(plan, keys, NULL, &entries));
        TDB_TRY(tdb_plan_value(plan, keys->fill, &c->fill));
        c->input = &entries->base;
    } else {
        TDB_TRY(tdb_plan_stream(plan, keys, NULL, &c->input));
        tdb_stream_tiling(c->input, NULL, &c->tiles);
    }
    TDB_TRY(tdb_plan_prepare(plan));
    if (c->tiles.grid.pieces > FEW_TILES)
        TDB_TRY_IN_SCRATCH(judge_repeats(c));
    if (c->is_futile)
        return TDB_OK;
    const tdb_record_type type = {1,
                                  {{TDB_SORT_ASCENDING, .dtype = keys->dtype}},
                                  sizeof(int64_t),
                                  TDB_DUPLICATES_SUM,
                                  TDB_INT64};
    const int64_t batch = tdb_page_entries(plan->job);
    TDB_TRY(tdb_record_sorter_create(plan->job, &type, batch, &c->sorter));
    TDB_TRY(keys->fill ? add_entries(c) : add_tiles(c));
    TDB_TRY(tdb_record_sorter_finish(c->sorter));
    const tdb_sort_cost cost =
        tdb_record_sorter_cost(plan->job, &type, batch, tdb_record_sorter_count(c->sorter));
    return collect(c, plan->job, cost.reading, count);
}

/* Each run of equal keys ends where the next key differs, or at the last. */
static tdb_status find_runs(tdb_expr *keys, tdb_expr **distinct, tdb_expr **counts)
{
    tdb_txn *txn = keys->txn;
    const int64_t steps = tdb_expr_cells(keys) - 1;
    tdb_expr *sorted = tdb_compute(tdb_sort(tdb_flatten(tdb_unlabelled(keys)), 0, false));
    tdb_expr *marks[] = {
        TDB_DO(not_equal, tdb_narrow(sorted, 0, 0, steps), tdb_narrow(sorted, 0, 1, steps)),
        tdb_flatten(tdb_number(txn, TDB_BOOL, true))};
    tdb_expr *is_end = tdb_concatenate(2, marks, 0);
    TDB_TRY(tdb_expr_status(*distinct = tdb_compress(sorted, is_end)));
    if (!counts)
        return TDB_OK;
    tdb_expr *ends = tdb_compress(NULL, is_end);
    tdb_expr *before[] = {tdb_flatten(tdb_number(txn, TDB_INT64, -1)),
                          tdb_narrow(ends, 0, 0, (*distinct)->shape[0] - 1)};
    return tdb_expr_status(*counts = TDB_DO(subtract, ends, tdb_concatenate(2, before, 0)));
}

tdb_status tdb_distinct_keys(tdb_expr *keys, tdb_expr **distinct, tdb_expr **counts)
{
    TDB_TRY(tdb_expr_status(keys));
    tdb_plan plan;
    census c = {.size = tdb_dtype_size(keys->dtype)};
    int64_t count = 0;
    tdb_status status = tdb_plan_open(&plan, keys);
    if (!status && tdb_expr_cells(keys))
        status = take_census(&plan, &c, keys, &count);
    tdb_record_sorter_free(c.sorter);
    tdb_free(c.starts);
    tdb_plan_close(&plan);
    if (status) {
        tdb_spill_free(&c.keys);
        tdb_spill_free(&c.counts);
        return status;
    }
    if (c.is_futile)
        return find_runs(keys, distinct, counts);
    *distinct = tdb_spilled_node(keys->txn, keys->dtype, 1, &count, &c.keys);
    if (counts)
        *counts = tdb_spilled_node(keys->txn, TDB_INT64, 1, &count, &c.counts);
    tdb_spill_free(&c.counts);
    return tdb_expr_status(tdb_failed(*distinct) || !counts ? *distinct : *counts);
}

bool tdb_ends_with_last_key(const tdb_expr *distinct)
{
    const size_t size = tdb_dtype_size(distinct->dtype);
    const int64_t count = distinct->shape[0];
    return count &&
           tdb_key_at(distinct->array.data, size, count - 1) == tdb_key_kernels_for(size)->last;
}

tdb_status tdb_unique(tdb_expr *x, tdb_distinct *distinct)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->words && tdb_dictionary_count(x->words) > tdb_expr_cells(x))
        x = tdb_text_trim(x); /* so that the other words are not sorted */
    bool has_nat;
    TDB_TRY(tdb_nat_find(x, &has_nat));
    tdb_expr *keys = tdb_keys_of(has_nat ? tdb_nat_last(x) : x, 0, "unique"), *sorted;
    TDB_TRY(tdb_distinct_keys(keys, &sorted, &distinct->counts));
    distinct->has_missing =
        has_nat || (tdb_may_be_missing(x->dtype) && tdb_ends_with_last_key(sorted));
    if (tdb_expr_cells(x) == INT64_MAX)
        distinct->counts =
            TDB_REFUSE(x->txn, TDB_ELIMIT, "a count of the cells of shape %s may not fit int64",
                       tdb_shape_format(x->rank, x->shape).text);
    distinct->values =
        has_nat ? tdb_nat_restore(sorted, x) : tdb_same_values(tdb_values_of_keys(sorted, 0, x));
    tdb_inherit_origin(distinct->values, x);
    distinct->inverse = tdb_search_keys(sorted, keys, TDB_SEARCH_LEFT);
    return tdb_expr_status(tdb_failed(distinct->values) ? distinct->values : distinct->inverse);
}
