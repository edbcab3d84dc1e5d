#include "ops/order/parts.h"

/* The first or the last part of a range, which may be the same one. */
typedef struct end {
    int64_t lane, key, ties; /* with its outermost key */
    tdb_key_counts own;
    tdb_key_counts whole; /* of its lane */
    int64_t ties_beyond;  /* with that key, in other ranges */
} end;

typedef struct tdb_range_ends {
    bool is_empty;
    end head, tail;
    tdb_key_counts before; /* the head, in its lane */
    int64_t next;          /* the key after the tail */
} range_ends;

typedef struct records {
    int64_t count;
    const int64_t *lanes, *keys, *positions;
} records;

/* The lane in which a range starts; -1 for the first range and after the last. */
static int64_t lane_at_cut(const tdb_record_sorter *sorter, int64_t range)
{
    const uint64_t *cut = tdb_record_sorter_bound(sorter, range);
    int64_t indices[TDB_MOST_KEYS] = {-1};
    if (cut)
        tdb_unpack_indices(tdb_record_sorter_layout(sorter), cut, indices);
    return indices[0];
}

static tdb_status read_whole_lanes(const tdb_record_sorter *sorter, int64_t range,
                                   tdb_record_columns *found)
{
    uint64_t keys[2][TDB_LANE_POSITION + 1];
    const int64_t lanes[] = {lane_at_cut(sorter, range), lane_at_cut(sorter, range + 1)};
    if (lanes[0] == lanes[1] && lanes[0] >= 0)
        return tdb_record_columns_create(&tdb_record_sorter_layout(sorter)->type, 0, found);
    for (int i = 0; i < 2; i++)
        tdb_pack_indices(tdb_record_sorter_layout(sorter), (int64_t[]){tdb_max(lanes[i], 0), 0},
                         keys[i]);
    return tdb_record_sorter_read_between(sorter, lanes[0] < 0 ? NULL : keys[0],
                                          lanes[1] < 0 ? NULL : keys[1], found);
}

static tdb_status read_range(const tdb_sorted_lanes *sorted, int64_t range, records *r)
{
    tdb_record_columns found;
    TDB_TRY(
        (sorted->ends ? tdb_record_sorter_read : read_whole_lanes)(sorted->sorter, range, &found));
    void *keys = found.keys[TDB_LANE_KEY];
    if (sorted->lanes->size != sizeof *r->keys) {
        if (!(keys = tdb_scratch(found.count * sizeof *r->keys)))
            return TDB_ENOMEM;
        tdb_cast_kernel(TDB_INT64, TDB_INT32)(found.count, keys, found.keys[TDB_LANE_KEY], NULL);
    }
    *r = (records){(int64_t)found.count, found.keys[TDB_LANE_NUMBER], keys,
                   found.keys[TDB_LANE_POSITION]};
    return TDB_OK;
}

/* How many of `count` items equal the first, going by steps of 1 or -1. */
static int64_t run_length(const int64_t *first, int64_t count, int64_t step)
{
    int64_t length = 1;
    while (length < count && first[length * step] == *first)
        length++;
    return length;
}

static tdb_status survey_range(void *context, int64_t range)
{
    const tdb_sorted_lanes *sorted = context;
    range_ends *ends = &sorted->ends[range];
    records r;
    TDB_TRY(read_range(sorted, range, &r));
    if ((ends->is_empty = r.count == 0))
        return TDB_OK;
    const int64_t last = r.count - 1, head = run_length(r.lanes, r.count, 1),
                  tail = head == r.count ? head : run_length(r.lanes + last, r.count, -1);
    ends->head = (end){r.lanes[0], r.keys[0], run_length(r.keys, head, 1),
                       tdb_key_counts_of(sorted->lanes, head, r.keys, sorted->fill)};
    ends->tail = (end){r.lanes[last], r.keys[last], run_length(r.keys + last, tail, -1),
                       head == r.count ? ends->head.own
                                       : tdb_key_counts_of(sorted->lanes, tail,
                                                           r.keys + r.count - tail, sorted->fill)};
    return TDB_OK;
}

static bool is_one_lane(const range_ends *ends)
{
    return ends->head.lane == ends->tail.lane;
}

/* The ties at one end of a range, with those beyond its other end if the range is all ties. */
static int64_t ties_through(const range_ends *ends, const end *near, const end *far)
{
    return near->ties + (is_one_lane(ends) && near->key == far->key ? far->ties_beyond : 0);
}

/* Going forwards, `whole` counts a lane up to the end of a part. */
static void carry_forwards(const range_ends *previous, range_ends *ends, int64_t fill)
{
    end *head = &ends->head;
    if (previous && previous->tail.lane == head->lane) {
        ends->before = previous->tail.whole;
        if (previous->tail.key == head->key)
            head->ties_beyond = ties_through(previous, &previous->tail, &previous->head);
    }
    const tdb_key_counts *a = &ends->before, *b = &head->own;
    const bool shared = head->ties_beyond > 0;
    head->whole = (tdb_key_counts){
        a->all + b->all, a->missing + b->missing, a->distinct + b->distinct - shared,
        a->below + b->below, a->distinct_below + b->distinct_below - (shared && head->key < fill)};
    ends->tail.whole = is_one_lane(ends) ? head->whole : ends->tail.own;
}

static void carry_backwards(range_ends *ends, const range_ends *next)
{
    if (!next || next->head.lane != ends->tail.lane)
        return;
    ends->next = next->head.key;
    ends->tail.whole = next->head.whole;
    if (ends->next == ends->tail.key)
        ends->tail.ties_beyond = ties_through(next, &next->head, &next->tail);
    if (is_one_lane(ends))
        ends->head.whole = ends->tail.whole;
}

/* The most ranges that a range of whole lanes reaches into. */
static int64_t widest_span(const tdb_record_sorter *sorter)
{
    int64_t widest = 1;
    for (int64_t range = 1, span = 1; range < tdb_record_sorter_ranges(sorter); range++) {
        span = lane_at_cut(sorter, range) == lane_at_cut(sorter, range - 1) ? span + 1 : 2;
        widest = tdb_max(widest, span);
    }
    return widest;
}

tdb_status tdb_sorted_lanes_survey(tdb_sorted_lanes *sorted, tdb_job *job)
{
    enum { LEAST_THREADS = 4 };
    const int64_t ranges = tdb_record_sorter_ranges(sorted->sorter),
                  bytes = tdb_record_sorter_count(sorted->sorter) * (int64_t)sorted->lanes->size,
                  for_whole_lanes = (widest_span(sorted->sorter) + 1) * sorted->task_memory / 2;
    if (for_whole_lanes <= tdb_job_share(job, TDB_SHARE_WORKERS) / LEAST_THREADS) {
        sorted->task_memory = for_whole_lanes;
        return TDB_OK;
    }
    range_ends *ends = sorted->ends = tdb_alloc_zero((size_t)ranges * sizeof *ends);
    if (!ends)
        return TDB_ENOMEM;
    TDB_TRY(tdb_job_run(
        job, &(tdb_tasks){survey_range, sorted, ranges, "sorting", bytes, sorted->task_memory}));
    const range_ends *neighbour = NULL;
    for (int64_t range = 0; range < ranges; range++)
        if (!ends[range].is_empty) {
            carry_forwards(neighbour, &ends[range], sorted->fill);
            neighbour = &ends[range];
        }
    neighbour = NULL;
    for (int64_t range = ranges; range--;)
        if (!ends[range].is_empty) {
            carry_backwards(&ends[range], neighbour);
            neighbour = &ends[range];
        }
    return TDB_OK;
}

tdb_status tdb_sorted_lanes_visit(const tdb_sorted_lanes *sorted, int64_t range,
                                  tdb_lane_part_fn *visit, void *context)
{
    const range_ends *ends = sorted->ends ? &sorted->ends[range] : NULL;
    records r;
    TDB_TRY(read_range(sorted, range, &r));
    for (int64_t first = 0, count; first < r.count; first += count) {
        count = run_length(r.lanes + first, r.count - first, 1);
        tdb_lane_part part = {count, r.keys + first, r.positions + first, .fill = sorted->fill};
        const bool is_head = ends && first == 0, is_tail = ends && first + count == r.count;
        part.lane = is_head   ? ends->head.whole
                    : is_tail ? ends->tail.whole
                              : tdb_key_counts_of(sorted->lanes, count, part.keys, part.fill);
        if (is_head) {
            part.before = ends->before;
            part.ties_before = ends->head.ties_beyond;
        }
        if (is_tail) {
            part.next = ends->next;
            part.ties_after = ends->tail.ties_beyond;
        }
        visit(context, r.lanes[first], &part);
    }
    return TDB_OK;
}
