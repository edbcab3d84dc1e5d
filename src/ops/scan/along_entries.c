#include "ops/scan/along.h"

/* Sorting more entries than this takes hours. */
#define MOST_ENTRIES (INT64_C(1) << 36)

enum { OUTLET_ENTRIES = 4096 };

/* The place of an axis once `last` has been moved behind the others. */
static int turned(int axis, int last, int rank)
{
    return axis == last ? rank - 1 : axis - (axis > last);
}

static tdb_status flush(tdb_outlet *outlet)
{
    if (outlet->columns.count)
        TDB_TRY_IN_SCRATCH(tdb_sorter_add(outlet->stream->entries.sorter, &outlet->columns));
    outlet->columns.count = 0;
    return tdb_job_poll();
}

/* A zero of either sign, and any NaN, is as good as another. */
static bool is_fill(const tdb_expr *fill, const char *value)
{
    double number, expected;
    if (fill->dtype == TDB_FLOAT32) {
        number = *(const float *)value;
        expected = fill->value.f32;
    } else if (fill->dtype == TDB_FLOAT64) {
        number = *(const double *)value;
        expected = fill->value.f64;
    } else if (fill->dtype == TDB_COMPLEX128) {
        const double *parts = (const double *)value;
        return parts[0] == fill->value.c128[0] && parts[1] == fill->value.c128[1];
    } else {
        return !memcmp(value, fill->value.bytes, tdb_dtype_size(fill->dtype));
    }
    return number == expected || (number != number && expected != expected);
}

tdb_status tdb_outlet_put(tdb_outlet *outlet, const int64_t *cell, int64_t count,
                          const char *values, int64_t stride)
{
    const tdb_along_entries *s = outlet->stream;
    const tdb_expr *fill = s->entries.base.node->fill;
    tdb_columns *out = &outlet->columns;
    if (!stride && is_fill(fill, values))
        return TDB_OK;
    const int64_t offset = cell[out->rank - 1] - s->start;
    const int64_t end =
        tdb_min(tdb_ceil_div(tdb_max(offset + count, 0), s->step), s->entries.base.shape[s->axis]);
    for (int64_t place = tdb_ceil_div(tdb_max(offset, 0), s->step); place < end; place++) {
        const char *value = values + (place * s->step - offset) * stride;
        if (is_fill(fill, value))
            continue;
        for (int axis = 0; axis < out->rank; axis++)
            out->at[axis][out->count] = axis == s->axis ? place : cell[axis - (axis > s->axis)];
        memcpy(out->values + out->count * out->size, value, out->size);
        if (++out->count == OUTLET_ENTRIES)
            TDB_TRY(flush(outlet));
    }
    return TDB_OK;
}

static tdb_status walk_range(void *context, int64_t range)
{
    static const int64_t origin[TDB_MAX_RANK];
    const tdb_along_entries *s = context;
    const tdb_sorted *sorted = &s->cache->sorted;
    tdb_outlet outlet = {s};
    TDB_TRY(
        tdb_columns_create(&outlet.columns, sorted->rank, s->entries.base.size, OUTLET_ENTRIES));
    TDB_TRY(s->walk(s, range ? tdb_sorted_bound(sorted, range) : origin,
                    tdb_sorted_bound(sorted, range + 1), &outlet));
    return flush(&outlet);
}

tdb_status tdb_along_entries_prepare(tdb_stream *stream)
{
    tdb_along_entries *s = (tdb_along_entries *)stream;
    const tdb_sorted *input = &s->cache->sorted;
    const int64_t entry = (int64_t)tdb_columns_bytes(stream->rank, stream->size, 1);
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_NONE));
    TDB_TRY(tdb_job_run(stream->plan->job,
                        &(tdb_tasks){walk_range, s, tdb_sorted_ranges(input), "computing",
                                     tdb_times(tdb_entry_input(stream, 0)->estimate, entry),
                                     s->walk_memory + OUTLET_ENTRIES * entry}));
    return tdb_entry_stream_sorted(&s->entries);
}

static tdb_status plan_input(tdb_plan *plan, tdb_expr *x, const tdb_region *region,
                             const tdb_along_request *request, tdb_cached_stream **cache)
{
    tdb_axis_map map[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    tdb_entry_stream *entries;
    for (int axis = 0; axis < x->rank; axis++) {
        const int place = turned(axis, request->axis, x->rank);
        const bool is_last = axis == request->axis;
        map[axis] = (tdb_axis_map){place, is_last ? request->first : region->start[axis],
                                   is_last ? 1 : region->step[axis]};
        shape[place] = is_last ? request->end - request->first : region->count[axis];
    }
    TDB_TRY(tdb_plan_entries(plan, tdb_view_node(x, x->rank, shape, map), NULL, &entries));
    return tdb_cache_entries(entries, cache);
}

tdb_status tdb_plan_along_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                  const tdb_along_request *request, tdb_entry_stream **stream)
{
    tdb_cached_stream *cache;
    TDB_TRY(plan_input(plan, node->operands[0], region, request, &cache));
    const int64_t each = tdb_min(request->spread, region->count[request->axis]);
    const int64_t estimate =
        tdb_min(tdb_times(cache->entries.estimate, each), tdb_cells(region->rank, region->count));
    if (estimate > MOST_ENTRIES)
        return TDB_FAIL(TDB_ELIMIT,
                        "%s would turn a sparse tensor of shape %s into as many as %.3g entries, "
                        "or %.3g bytes; take a slice",
                        node->operator->name, tdb_shape_format(region->rank, region->count).text,
                        (double)estimate, (double)estimate * (double)tdb_dtype_size(node->dtype));
    tdb_along_entries *s =
        tdb_entry_stream_create(plan, request->class, request->bytes, node, region->count, 1,
                                (tdb_stream *[]){&cache->entries.base});
    if (!s)
        return TDB_ENOMEM;
    s->entries.estimate = estimate;
    s->entries.base.fanout = 1;
    s->axis = request->axis;
    s->start = region->start[s->axis] - request->first;
    s->step = tdb_max(region->step[s->axis], 1);
    s->cache = &cache->cache;
    *stream = &s->entries;
    return TDB_OK;
}
