/* Where some values are among labels, which need be in no order. The values are sorted, and each
 * label is searched for among them; a chunk whose range has none of them is not read. */
#include "exec/sparse/entries.h"
#include "ops/order/keys.h"
#include "ops/order/order.h"

typedef struct matching {
    tdb_stream *labels, *keys, *fill;
    tdb_tiling tiles;
    const tdb_key_kernels *kernels;
    size_t size;
    const char *wanted; /* ascending keys */
    int64_t count;
    tdb_spill firsts, counts; /* for each of those; a first is unsigned, so that -1 is the worst */
    int64_t entries, first_unstored; /* of sparse labels, so far */
} matching;

static void note(const matching *m, int64_t index, int64_t position, int64_t times)
{
    _Atomic uint64_t *first = (_Atomic uint64_t *)m->firsts.data + index;
    for (uint64_t known = *first; (uint64_t)position < known;)
        if (atomic_compare_exchange_weak(first, &known, (uint64_t)position))
            break;
    ((_Atomic int64_t *)m->counts.data)[index] += times;
}

/* Look among the wanted keys [low, high). Key i is at `positions[i]`, or if that is NULL, at
 * `start + i`. A run of one key is noted once. */
static tdb_status match(const matching *m, int64_t low, int64_t high, int64_t count,
                        const char *keys, const int64_t *positions, int64_t start)
{
    if (high - low == 1 && !m->kernels->count(keys, count, tdb_key_at(m->wanted, m->size, low)))
        return TDB_OK;
    int64_t *places = tdb_scratch((size_t)count * sizeof *places);
    if (!places)
        return TDB_ENOMEM;
    m->kernels->search(m->wanted + (size_t)low * m->size, high - low, TDB_SEARCH_EQUAL, count, keys,
                       places);
    for (int64_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && places[end] == places[i];)
            end++;
        if (places[i] >= 0)
            note(m, low + places[i], positions ? positions[i] : start + i, end - i);
    }
    return TDB_OK;
}

/* The wanted keys that a tile may hold. */
static tdb_status narrow(const matching *m, const tdb_box *tile, int64_t *low, int64_t *high)
{
    tdb_summary summary;
    tdb_knowledge known;
    *low = 0;
    *high = m->count;
    TDB_TRY(tdb_stream_summarize(m->labels, tile, &summary, &known));
    if (known == TDB_KNOWN_NOTHING)
        return TDB_OK;
    const tdb_dtype dtype = m->labels->dtype;
    const tdb_scalar least = tdb_key_of_value(dtype, &summary.min),
                     most = tdb_key_of_value(dtype, &summary.max);
    m->kernels->search(m->wanted, m->count, TDB_SEARCH_LEFT, 1, &least, low);
    if (!summary.nans || tdb_key_at(m->wanted, m->size, m->count - 1) != m->kernels->last)
        m->kernels->search(m->wanted, m->count, TDB_SEARCH_RIGHT, 1, &most, high);
    return TDB_OK;
}

static tdb_status match_tile(void *context, int64_t index)
{
    const matching *m = context;
    tdb_box tile;
    int64_t low, high;
    char *keys;
    tdb_tiling_tile(&m->tiles, index, &tile, NULL, NULL);
    TDB_TRY(narrow(m, &tile, &low, &high));
    if (low >= high)
        return TDB_OK;
    TDB_TRY(tdb_stream_fetch(m->keys, &tile, &keys));
    return match(m, low, high, tile.count[0], keys, NULL, tile.start[0]);
}

static tdb_status match_tiles(tdb_plan *plan, matching *m, tdb_expr *labels, tdb_expr *keys)
{
    TDB_TRY(tdb_plan_stream(plan, labels, NULL, &m->labels));
    TDB_TRY(tdb_plan_stream(plan, keys, NULL, &m->keys));
    TDB_TRY(tdb_plan_prepare(plan));
    tdb_stream_tiling(m->keys, NULL, &m->tiles);
    const int64_t cells = tdb_min(m->tiles.size[0], keys->shape[0]);
    return tdb_job_run(plan->job, &(tdb_tasks){match_tile, m, m->tiles.grid.pieces, "computing",
                                               tdb_stream_work(m->keys, keys->shape[0]),
                                               tdb_stream_memory(m->keys, cells) +
                                                   cells * (int64_t)sizeof(int64_t)});
}

static tdb_status match_range(void *context, const tdb_columns *entries)
{
    matching *m = context;
    for (size_t i = 0; i < entries->count && entries->at[0][i] == m->first_unstored; i++)
        m->first_unstored++;
    m->entries += (int64_t)entries->count;
    return match(m, 0, m->count, (int64_t)entries->count, entries->values, entries->at[0], 0);
}

static tdb_status match_entries(tdb_plan *plan, matching *m, tdb_expr *keys)
{
    tdb_entry_stream *entries;
    int64_t place;
    TDB_TRY(tdb_plan_entries(plan, keys, NULL, &entries));
    TDB_TRY(tdb_plan_value(plan, keys->fill, &m->fill));
    TDB_TRY(tdb_plan_prepare(plan));
    TDB_TRY(tdb_sorted_each(entries->sorted, NULL, NULL, match_range, m));
    m->kernels->search(m->wanted, m->count, TDB_SEARCH_EQUAL, 1, m->fill->memory->data, &place);
    if (place >= 0 && m->entries < keys->shape[0])
        note(m, place, m->first_unstored, keys->shape[0] - m->entries);
    return TDB_OK;
}

static tdb_status match_labels(matching *m, tdb_expr *labels, tdb_expr *keys)
{
    TDB_TRY(tdb_expr_status(keys));
    const int64_t bytes = (m->count + 1) * (int64_t)sizeof(int64_t); /* the last is for no key */
    TDB_TRY(tdb_spill_create(&keys->txn->job, bytes, &m->firsts));
    TDB_TRY(tdb_spill_create(&keys->txn->job, bytes, &m->counts));
    memset(m->firsts.data, -1, m->firsts.size);
    memset(m->counts.data, 0, m->counts.size);
    if (m->count == 0 || keys->shape[0] == 0)
        return TDB_OK;
    tdb_plan plan;
    tdb_status status = tdb_plan_open(&plan, keys);
    if (!status)
        status = keys->fill ? match_entries(&plan, m, keys) : match_tiles(&plan, m, labels, keys);
    tdb_plan_close(&plan);
    return status;
}

/* Each cell's item of a table, which this takes over. */
static tdb_expr *look_up(tdb_spill *table, tdb_expr *places)
{
    const int64_t length = (int64_t)(table->size / sizeof(int64_t));
    tdb_expr *items = tdb_spilled_node(tdb_expr_txn(places), TDB_INT64, 1, &length, table);
    return tdb_take(items, places, 0);
}

tdb_status tdb_label_matches(tdb_expr *labels, tdb_expr *wanted, tdb_matches *matches)
{
    TDB_TRY(tdb_expr_status(labels));
    TDB_TRY(tdb_expr_status(wanted));
    if (labels->rank != 1)
        return TDB_FAIL(TDB_ESHAPE, "labels are a vector, not of shape %s",
                        tdb_shape_format(labels->rank, labels->shape).text);
    tdb_key_match keys;
    tdb_expr *sorted;
    TDB_TRY(tdb_match_keys(wanted, labels, "looking up a label", &keys));
    TDB_TRY(tdb_distinct_keys(keys.keys, &sorted, NULL));
    tdb_expr *places = tdb_search_keys(sorted, keys.keys, TDB_SEARCH_LEFT);
    places = keys.valid ? tdb_where(keys.valid, places, tdb_int(labels->txn, -1)) : places;
    TDB_TRY(tdb_expr_status(places));

    const size_t size = tdb_dtype_size(sorted->dtype);
    matching m = {.kernels = tdb_key_kernels_for(size),
                  .size = size,
                  .wanted = sorted->array.data,
                  .count = sorted->shape[0]};
    const tdb_status status = match_labels(&m, keys.like, keys.like_keys);
    if (status) {
        tdb_spill_free(&m.firsts);
        tdb_spill_free(&m.counts);
        return status;
    }
    bool any_repeats = false;
    for (int64_t i = 0; i < m.count; i++)
        any_repeats |= ((const int64_t *)m.counts.data)[i] > 1;
    *matches = (tdb_matches){look_up(&m.firsts, places), look_up(&m.counts, places), -1};
    if (!any_repeats)
        return tdb_expr_status(matches->positions);
    tdb_expr *repeats = TDB_DO(greater, matches->counts, tdb_int(labels->txn, 1));
    return tdb_read(
        tdb_reduce("max", tdb_where(repeats, matches->positions, tdb_int(labels->txn, -1)), NULL),
        &matches->repeated, sizeof matches->repeated);
}

tdb_expr *tdb_label_positions(tdb_expr *labels, tdb_expr *wanted)
{
    tdb_matches matches;
    TDB_PASS(labels);
    TDB_BUILD(labels->txn, tdb_label_matches(labels, wanted, &matches));
    return matches.positions;
}
