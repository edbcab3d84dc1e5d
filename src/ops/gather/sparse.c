/* Reading a sparse tensor by index arrays: a join of its entries with the sorted points, or for
 * one vector of them, a table. */
#include "exec/sparse/entries.h"
#include "ops/gather/picks.h"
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

typedef struct gather_stream {
    tdb_entry_stream entries;
    int64_t table_bytes; /* if a table of picks serves */
    bool may_stream;     /* if those turn out to ascend */
    tdb_points points;
    tdb_picks picks;
} gather_stream;

static int64_t point_count(const tdb_stream *stream)
{
    const tdb_placement *place = stream->node->extra;
    return tdb_cells(place->rank, stream->shape + place->at);
}

static tdb_status sort_picked(void *context, const tdb_columns *entries)
{
    const gather_stream *s = context;
    tdb_columns kept = *entries;
    TDB_TRY(tdb_picks_keep(&s->picks, &kept));
    return tdb_sorter_add(s->entries.sorter, &kept);
}

/* Along the first axis a join skips the ranges that hold nothing wanted, which beats the table. */
static tdb_status sort_matches(gather_stream *s)
{
    const tdb_entry_stream *x = tdb_entry_input(&s->entries.base, 0);
    tdb_job *job = x->base.plan->job;
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_NONE));
    if (s->picks.distinct && (s->picks.axis || s->may_stream))
        return tdb_sorted_each_at_once(x->sorted, job, "computing", sort_picked, s);
    TDB_TRY(tdb_points_sort(&s->points, job, x->base.shape));
    return tdb_points_join(&s->points, x->sorted, job, false, place_matches, &s->entries);
}

static void forget_points(gather_stream *s)
{
    tdb_picks_close(&s->picks);
    tdb_points_free(&s->points);
    s->points = (tdb_points){0};
}

static tdb_status gather_entries(tdb_stream *stream)
{
    gather_stream *s = (gather_stream *)stream;
    const tdb_entry_stream *x = tdb_entry_input(stream, 0);
    const tdb_placement *place = stream->node->extra;
    tdb_job *job = stream->plan->job;
    TDB_TRY(tdb_points_read(&s->points, job, x->base.rank, place->axes, point_count(stream),
                            stream->inputs + 1));
    if (s->table_bytes)
        TDB_TRY(
            tdb_picks_open(&s->picks, job, x->sorted, place->at, stream->shape, s->points.at[0]));
    if (s->may_stream && s->picks.ascending) {
        s->entries.sorted = &s->picks.sorted;
        return TDB_OK;
    }
    TDB_TRY(sort_matches(s));
    forget_points(s);
    return tdb_entry_stream_sorted(&s->entries);
}

static void release(tdb_stream *stream)
{
    forget_points((gather_stream *)stream);
    tdb_entry_stream_release(stream);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const gather_stream *s = (const gather_stream *)stream;
    const tdb_placement *place = stream->node->extra;
    tdb_footprint own =
        s->may_stream && place->ascends ? (tdb_footprint){0} : tdb_sorting_footprint(stream);
    int64_t *part = s->may_stream ? &own.kept : &own.transient;
    *part = tdb_plus(*part,
                     tdb_plus(tdb_points_bytes(point_count(stream), place->axes), s->table_bytes));
    return own;
}

/* A thin selection is kept, as each user of a stream would read all of the operand again. */
static void choose_way(gather_stream *s, const tdb_entry_stream *x)
{
    tdb_stream *stream = &s->entries.base;
    const tdb_placement *place = stream->node->extra;
    if (place->rank == 1 && place->axes == (tdb_axes)1 << place->at) {
        const int64_t length = x->base.shape[place->at];
        s->may_stream = point_count(stream) >= length / TDB_MOST_THINNING;
        if (s->may_stream || place->at)
            s->table_bytes = tdb_picks_bytes(stream->plan->job, length, x->estimate);
        s->may_stream &= s->table_bytes > 0;
    }
    stream->drains = !s->may_stream;
    stream->fanout = s->may_stream ? x->base.fanout + 1 : 1;
}

tdb_status tdb_plan_gather_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"gather entries", .prepare = gather_entries,
                                           .release = release, .footprint = footprint,
                                           .gathers = true};
    const tdb_placement *place = node->extra;
    tdb_region of_tensor, of_indices;
    tdb_stream *inputs[TDB_MAX_RANK + 1];
    tdb_entry_stream *x;
    TDB_TRY(tdb_plan_stored_rows(plan, node, region, stream));
    if (*stream)
        return TDB_OK;
    tdb_placement_split(place, node->operands[0], region, &of_tensor, &of_indices);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &of_tensor, &x));
    inputs[0] = &x->base;
    for (int i = 1; i < node->count; i++)
        TDB_TRY(tdb_plan_stream(plan, node->operands[i], &of_indices, &inputs[i]));
    gather_stream *s =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, region->count, node->count, inputs);
    if (!s)
        return TDB_ENOMEM;
    choose_way(s, x);
    *stream = &s->entries;
    return TDB_OK;
}
