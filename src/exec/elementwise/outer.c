/* Products of two sparse operands that are both broadcast, as in v[:, None] * w. Repeating the
 * entries of one would cost the cells of the other, so each is repeated only where the other has an
 * entry. */
#include "exec/sparse/entries.h"

enum { BATCH = 4096 };

/* The other operand is held with the axes along which the driver varies too first, and then those
 * along which the driver repeats. */
typedef struct cached_axes {
    int shared, count;
    int in_result[TDB_MAX_RANK];
} cached_axes;

typedef struct outer_stream {
    tdb_entry_stream entries; /* inputs, held: the driver without its repeats, and the other */
    cached_axes axes;
} outer_stream;

/* Pairs on their way to the sorter. */
typedef struct pairing {
    const outer_stream *stream;
    const tdb_columns *driver;
    uint32_t sources[BATCH]; /* among the driver's entries */
    tdb_columns out;
} pairing;

static tdb_status send_pairs(pairing *p)
{
    const tdb_columns *driver = p->driver;
    const tdb_stream *input = p->stream->entries.base.inputs[0];
    for (int axis = 0; axis < driver->rank; axis++)
        if (input->shape[axis] == p->stream->entries.base.shape[axis])
            tdb_pick(p->out.count, sizeof(int64_t), p->out.at[axis], p->sources, driver->at[axis]);
    tdb_pick(p->out.count, driver->size, p->out.values, p->sources, driver->values);
    TDB_TRY(tdb_sorter_add(p->stream->entries.sorter, &p->out));
    p->out.count = 0;
    return tdb_job_poll();
}

static tdb_status pair_entry(pairing *p, size_t entry, tdb_finger *other)
{
    const cached_axes *axes = &p->stream->axes;
    int64_t first[TDB_MAX_RANK] = {0}, cell[TDB_MAX_RANK];
    for (int k = 0; k < axes->shared; k++)
        first[k] = p->driver->at[axes->in_result[k]][entry];
    for (bool more = tdb_finger_seek(other, first); more; more = tdb_finger_advance(other, 1)) {
        tdb_columns_get(&other->columns, other->index, cell);
        if (!tdb_shape_equal(axes->shared, cell, first))
            break;
        for (int k = axes->shared; k < axes->count; k++)
            p->out.at[axes->in_result[k]][p->out.count] = cell[k];
        p->sources[p->out.count++] = (uint32_t)entry;
        if (p->out.count == BATCH)
            TDB_TRY(send_pairs(p));
    }
    return TDB_OK;
}

static tdb_status pair_range(void *context, const tdb_columns *driver)
{
    pairing p = {context, driver};
    tdb_finger other;
    tdb_finger_init(&other, &((const tdb_cached_stream *)p.stream->entries.base.inputs[1])->cache);
    TDB_TRY(tdb_columns_create(&p.out, driver->rank, driver->size, BATCH));
    for (size_t entry = 0; entry < driver->count; entry++)
        TDB_TRY(pair_entry(&p, entry, &other));
    return p.out.count ? send_pairs(&p) : TDB_OK;
}

static int64_t count_entries(const tdb_stream *stream)
{
    const tdb_cache *cache = &((const tdb_cached_stream *)stream)->cache;
    size_t count = 0;
    for (int64_t range = 0; range < tdb_sorted_ranges(&cache->sorted); range++)
        count += cache->ranges[range].count;
    return (int64_t)count;
}

/* How many of the other operand's `entries` each of the driver's meets, on average. */
static int64_t partners(const outer_stream *s, int64_t entries)
{
    return tdb_ceil_div(entries, tdb_cells(s->axes.shared, s->entries.base.inputs[1]->shape));
}

static tdb_status pair_all(tdb_stream *stream)
{
    outer_stream *s = (outer_stream *)stream;
    TDB_TRY(tdb_check_repeats(stream->rank, stream->shape, count_entries(stream->inputs[0]),
                              partners(s, count_entries(stream->inputs[1]))));
    return tdb_entry_stream_sort_from_input(stream, pair_range);
}

/* The other operand as the stream holds it. */
static tdb_expr *arrange_other(tdb_expr *other, tdb_axes driver_repeats, const tdb_region *region,
                               cached_axes *axes)
{
    const tdb_axes shared = ~(driver_repeats | tdb_repeated_axes(other));
    tdb_axis_map map[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    axes->shared = axes->count = __builtin_popcount(shared & tdb_all_axes(other->rank));
    for (int axis = 0, next_shared = 0; axis < other->rank; axis++) {
        int place = tdb_has_axis(shared, axis)           ? next_shared++
                    : tdb_has_axis(driver_repeats, axis) ? axes->count++
                                                         : -1;
        map[axis] = (tdb_axis_map){place, region->start[axis], region->step[axis]};
        if (place >= 0) {
            axes->in_result[place] = axis;
            shape[place] = region->count[axis];
        }
    }
    return tdb_view_node(other, axes->count, shape, map);
}

bool tdb_is_outer_product(const tdb_expr *node)
{
    return node->zeros_win == 3 && tdb_repeats(node->operands[0]) && tdb_repeats(node->operands[1]);
}

tdb_status tdb_plan_outer_driver(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"pair entries", .prepare = pair_all,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    tdb_expr *driver = node->operands[node->drivers >> 1],
             *other = node->operands[node->drivers & 1];
    tdb_region once = *region;
    for (int axis = 0; axis < node->rank; axis++)
        if (tdb_has_axis(tdb_repeated_axes(driver), axis))
            once.count[axis] = once.step[axis] = 1;
    cached_axes axes;
    tdb_entry_stream *first, *second;
    tdb_cached_stream *cache[2];
    TDB_TRY(tdb_plan_entries(plan, driver, &once, &first));
    TDB_TRY(tdb_plan_entries(plan, arrange_other(other, tdb_repeated_axes(driver), region, &axes),
                             NULL, &second));
    TDB_TRY(tdb_cache_entries(first, &cache[0]));
    TDB_TRY(tdb_cache_entries(second, &cache[1]));
    tdb_stream *inputs[] = {&cache[0]->entries.base, &cache[1]->entries.base};
    outer_stream *s =
        tdb_entry_stream_create(plan, &class, sizeof *s, driver, region->count, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->axes = axes;
    s->entries.base.fanout = 1;
    s->entries.estimate = tdb_times(first->estimate, partners(s, second->estimate));
    *stream = &s->entries;
    return TDB_OK;
}
