/* Reading a sparse tensor by index arrays: a join of its entries with the sorted points. */
#include "exec/sparse/entries.h"
#include "ops/index/indexing.h"

enum { BATCH = 4096, LARGEST_SIEVE = 1 << 20 };

typedef struct join {
    const tdb_points *points;
    const tdb_sorted *entries;
    tdb_matches_fn *visit;
    void *context;
    /* Which low bits the points have on their last axis. Most entries need no search. */
    bool *sieve;
    int64_t low_bits;
} join;

static bool has_key(const tdb_columns *columns, size_t index, const int64_t *key)
{
    bool same = index < columns->count;
    for (int k = 0; same && k < columns->rank; k++)
        same = columns->at[k][index] == key[k];
    return same;
}

/* Only the indexed axes that lead the tensor's can tell that a range holds nothing wanted. */
static bool may_match(const tdb_points *points, const int64_t *low, const int64_t *high)
{
    tdb_columns leading = points->sorted;
    int64_t first[TDB_MAX_RANK];
    for (leading.rank = 0;
         leading.rank < points->axis_count && points->axes[leading.rank] == leading.rank;)
        leading.rank++;
    size_t index = low && leading.rank ? tdb_columns_search(&leading, 0, low) : 0;
    if (index == leading.count)
        return false;
    tdb_columns_get(&leading, index, first);
    return !high || tdb_coordinates_compare(leading.rank, first, high) <= 0;
}

static tdb_status pass_on(const join *j, const tdb_columns *entries, size_t count,
                          const uint32_t *places, const int64_t *indexed)
{
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_columns matches;
    TDB_TRY(tdb_columns_create(&matches, entries->rank, entries->size, count));
    matches.count = count;
    for (int axis = 0; axis < entries->rank; axis++)
        tdb_pick(count, sizeof(int64_t), matches.at[axis], places, entries->at[axis]);
    tdb_pick(count, entries->size, matches.values, places, entries->values);
    tdb_status status = j->visit(j->context, &matches, indexed);
    tdb_scratch_release(mark);
    return status ? status : tdb_job_poll();
}

static tdb_status join_range(void *context, int64_t range)
{
    const join *j = context;
    const tdb_points *points = j->points;
    const int64_t *low = tdb_sorted_bound(j->entries, range),
                  *high = tdb_sorted_bound(j->entries, range + 1);
    if (!may_match(points, low, high))
        return TDB_OK;
    tdb_columns entries;
    TDB_TRY(j->entries->read(j->entries, low, high, &entries));
    uint32_t places[BATCH];
    int64_t indexed[BATCH], key[TDB_MAX_RANK] = {-1};
    const int64_t *last = entries.at[points->axes[points->axis_count - 1]];
    size_t count = 0, first = 0;
    for (size_t i = 0; i < entries.count; i++) {
        if (!j->sieve[last[i] & j->low_bits])
            continue;
        int64_t change = 0;
        for (int k = 0; k < points->axis_count; k++) {
            change = change ? change : entries.at[points->axes[k]][i] - key[k];
            key[k] = entries.at[points->axes[k]][i];
        }
        if (change)
            first = tdb_columns_search(&points->sorted, change > 0 ? first : 0, key);
        for (size_t match = first; has_key(&points->sorted, match, key); match++) {
            places[count] = (uint32_t)i;
            indexed[count++] = points->order[match];
            if (count == BATCH) {
                TDB_TRY(pass_on(j, &entries, count, places, indexed));
                count = 0;
            }
        }
    }
    return count ? pass_on(j, &entries, count, places, indexed) : TDB_OK;
}

tdb_status tdb_points_join(const tdb_points *points, const tdb_sorted *entries, tdb_job *job,
                           bool in_order, tdb_matches_fn *visit, void *context)
{
    int64_t ranges = tdb_sorted_ranges(entries);
    int64_t bytes =
        (int64_t)tdb_columns_bytes(entries->rank, entries->size, (size_t)entries->typical);
    join j = {points, entries, visit, context, .low_bits = 255};
    while (j.low_bits + 1 < tdb_min(tdb_times(points->count, 256), LARGEST_SIEVE))
        j.low_bits += j.low_bits + 1;
    if (!(j.sieve = tdb_alloc_zero((size_t)j.low_bits + 1)))
        return TDB_ENOMEM;
    for (size_t i = 0; i < points->sorted.count; i++)
        j.sieve[points->sorted.at[points->axis_count - 1][i] & j.low_bits] = true;
    tdb_status status =
        tdb_job_run(job, &(tdb_tasks){join_range, &j, ranges, "computing", ranges * bytes,
                                      in_order ? INT64_MAX : tdb_sorted_memory(entries)});
    tdb_free(j.sieve);
    return status;
}

static tdb_status place_matches(void *context, tdb_columns *matches, const int64_t *indexed)
{
    const tdb_entry_stream *s = context;
    const tdb_placement *place = s->base.node->extra;
    tdb_columns out = {s->base.rank, matches->size, matches->count, .values = matches->values};
    for (int axis = 0; axis < matches->rank; axis++)
        if (!tdb_has_axis(place->axes, axis))
            out.at[tdb_placed_axis(place, axis)] = matches->at[axis];
    int64_t inner = 1;
    for (int axis = place->at + place->rank; axis-- > place->at; inner *= s->base.shape[axis]) {
        if (!(out.at[axis] = tdb_scratch(out.count * sizeof *indexed)))
            return TDB_ENOMEM;
        for (size_t i = 0; i < out.count; i++)
            out.at[axis][i] =
                place->rank == 1 ? indexed[i] : indexed[i] / inner % s->base.shape[axis];
    }
    return tdb_sorter_add(s->sorter, &out);
}

static tdb_status gather_entries(tdb_stream *stream)
{
    tdb_entry_stream *s = (tdb_entry_stream *)stream;
    const tdb_entry_stream *x = tdb_entry_input(stream, 0);
    const tdb_placement *place = stream->node->extra;
    tdb_job *job = stream->plan->job;
    tdb_points points = {0};
    tdb_status status;
    if (!(status = tdb_points_read(&points, job, x->base.rank, place->axes,
                                   tdb_cells(place->rank, stream->shape + place->at),
                                   stream->inputs + 1)) &&
        !(status = tdb_points_sort(&points, job, x->base.shape)) &&
        !(status = tdb_entry_stream_sort(s, TDB_DUPLICATES_NONE)))
        status = tdb_points_join(&points, x->sorted, job, false, place_matches, s);
    tdb_points_free(&points);
    return status ? status : tdb_entry_stream_sorted(s);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const tdb_placement *place = stream->node->extra;
    tdb_footprint own = tdb_sorting_footprint(stream);
    own.transient =
        tdb_points_bytes(tdb_cells(place->rank, stream->shape + place->at), place->axes);
    return own;
}

tdb_status tdb_plan_gather_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"gather entries", .prepare = gather_entries,
                                           .release = tdb_entry_stream_release,
                                           .footprint = footprint, .gathers = true};
    const tdb_placement *place = node->extra;
    tdb_region of_tensor, of_indices;
    tdb_stream *inputs[TDB_MAX_RANK + 1];
    tdb_entry_stream *x;
    tdb_placement_split(place, node->operands[0], region, &of_tensor, &of_indices);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &of_tensor, &x));
    inputs[0] = &x->base;
    for (int i = 1; i < node->count; i++)
        TDB_TRY(tdb_plan_stream(plan, node->operands[i], &of_indices, &inputs[i]));
    if (!(*stream = tdb_entry_stream_create(plan, &class, sizeof **stream, node, region->count,
                                            node->count, inputs)))
        return TDB_ENOMEM;
    (*stream)->base.fanout = 1;
    return TDB_OK;
}
