/* Between a space and the positions of a region in it. Both ways keep the order of entries, so
 * bounds and cuts carry over. */
#include "base/error.h"
#include "sparse/sorted.h"

static tdb_status move_columns(const tdb_region *region, bool to_positions, tdb_columns *columns)
{
    for (int axis = 0; axis < columns->rank; axis++) {
        const int64_t start = region->start[axis], step = region->step[axis],
                      *at = columns->at[axis];
        if (start == 0 && step == 1)
            continue;
        int64_t *restrict moved = columns->at[axis] = tdb_scratch(columns->count * sizeof *moved);
        if (!moved)
            return TDB_ENOMEM;
        for (size_t i = 0, count = columns->count; i < count; i++)
            moved[i] = !to_positions ? start + at[i] * step
                       : step == 1   ? at[i] - start
                                     : (at[i] - start) / step;
    }
    return TDB_OK;
}

static tdb_status keep_selected(const tdb_selection *s, tdb_columns *columns)
{
    tdb_axes tested = 0; /* the bounds have seen to a plain range along the first axis */
    for (int axis = 0; axis < columns->rank; axis++)
        tested |= (tdb_axes)(axis ? s->region->count[axis] < s->source->shape[axis]
                                  : s->region->step[0] > 1)
                  << axis;
    if (tested) {
        const uint8_t *keep = tdb_columns_within(columns, s->region, tested);
        TDB_TRY(keep ? tdb_columns_filter(columns, keep) : TDB_ENOMEM);
    }
    return move_columns(s->region, true, columns);
}

typedef struct gathering {
    const tdb_selection *selection;
    tdb_entry_buffer buffer;
} gathering;

static tdb_status gather_selected(void *context, const tdb_columns *columns)
{
    gathering *g = context;
    tdb_columns kept = *columns;
    TDB_TRY(keep_selected(g->selection, &kept));
    return tdb_entry_buffer_add(&g->buffer, &kept);
}

static tdb_status read_selection(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                                 tdb_columns *out)
{
    const tdb_selection *s = sorted->context;
    const tdb_region *region = s->region;
    int64_t from[TDB_MAX_RANK],
        to[TDB_MAX_RANK] = {region->start[0] + (region->count[0] - 1) * region->step[0] + 1};
    low = low ? tdb_region_locate(region, low, from) : region->start;
    high = high ? tdb_region_locate(region, high, to) : to[0] < s->source->shape[0] ? to : NULL;
    /* A thin region can draw one range from very many of the source's. */
    int64_t last = high ? tdb_sorted_find(s->source, high) : tdb_sorted_ranges(s->source) - 1;
    if (last - tdb_sorted_find(s->source, low) > 2) {
        gathering g = {s};
        return tdb_entry_buffer_finish(
            &g.buffer, tdb_sorted_each(s->source, low, high, gather_selected, &g), sorted, out);
    }
    TDB_TRY(s->source->read(s->source, low, high, out));
    return keep_selected(s, out);
}

tdb_status tdb_selection_open(tdb_selection *s, const tdb_sorted *source, const tdb_region *region)
{
    *s = (tdb_selection){{source->rank, source->size, region->count, .typical = source->typical,
                          .read = read_selection, .context = s},
                         source,
                         region};
    int64_t position[TDB_MAX_RANK];
    for (int64_t range = tdb_sorted_find(source, region->start) + 1;
         range < tdb_sorted_ranges(source) &&
         tdb_region_ceil(region, tdb_sorted_bound(source, range), position);
         range++)
        TDB_TRY(tdb_sorted_cut(&s->sorted, position));
    return TDB_OK;
}

static tdb_status read_placement(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                                 tdb_columns *out)
{
    const tdb_selection *s = sorted->context;
    int64_t from[TDB_MAX_RANK], to[TDB_MAX_RANK];
    if (low && !tdb_region_ceil(s->region, low, from))
        return tdb_columns_create(out, sorted->rank, sorted->size, 0);
    TDB_TRY(s->source->read(s->source, low ? from : NULL,
                            high && tdb_region_ceil(s->region, high, to) ? to : NULL, out));
    return move_columns(s->region, false, out);
}

tdb_status tdb_placement_open(tdb_selection *s, const tdb_sorted *source, const tdb_region *region,
                              const int64_t *shape)
{
    *s = (tdb_selection){{source->rank, source->size, shape, .typical = source->typical,
                          .read = read_placement, .context = s},
                         source,
                         region};
    int64_t cell[TDB_MAX_RANK];
    for (int64_t range = 1; range < tdb_sorted_ranges(source); range++)
        TDB_TRY(tdb_sorted_cut(&s->sorted,
                               tdb_region_locate(region, tdb_sorted_bound(source, range), cell)));
    return TDB_OK;
}
