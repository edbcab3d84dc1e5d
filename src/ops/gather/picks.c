#include "ops/gather/picks.h"

#include <string.h>

#include "base/error.h"

int64_t tdb_picks_bytes(const tdb_job *job, int64_t length, int64_t entries)
{
    enum { ALWAYS_CHEAP = 4096, POSITIONS_PER_ENTRY = 4 };
    const int64_t bytes = tdb_times(length, sizeof(int32_t));
    const bool fits =
        length <= INT32_MAX && bytes <= tdb_max(tdb_job_share(job, TDB_SHARE_BLOCK), ALWAYS_CHEAP);
    return fits && (bytes <= ALWAYS_CHEAP || length / POSITIONS_PER_ENTRY <= entries) ? bytes : 0;
}

tdb_status tdb_picks_keep(const tdb_picks *picks, tdb_columns *entries)
{
    const size_t count = entries->count;
    const int32_t *table = (const int32_t *)picks->table.data;
    const int64_t *at = entries->at[picks->axis];
    int64_t *restrict moved = entries->at[picks->axis] = tdb_scratch(count * sizeof *moved);
    uint32_t *restrict places = tdb_scratch(count * sizeof *places);
    if (!moved || !places)
        return TDB_ENOMEM;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const int32_t pick = table[at[i]];
        moved[kept] = pick;
        places[kept] = (uint32_t)i;
        kept += pick >= 0;
    }
    if (kept == count)
        return TDB_OK;
    entries->count = kept;
    for (int axis = 0; axis < entries->rank; axis++) {
        const int64_t *all = entries->at[axis];
        if (axis == picks->axis)
            continue;
        if (!(entries->at[axis] = tdb_scratch(kept * sizeof *all)))
            return TDB_ENOMEM;
        tdb_pick(kept, sizeof *all, entries->at[axis], places, all);
    }
    const char *values = entries->values;
    if (!(entries->values = tdb_scratch(kept * entries->size)))
        return TDB_ENOMEM;
    tdb_pick(kept, entries->size, entries->values, places, values);
    return TDB_OK;
}

/* The first cell of a shape at or after `cell`, or NULL. */
static const int64_t *within(const tdb_sorted *space, const int64_t *cell, int64_t *room)
{
    tdb_region whole;
    tdb_region_whole(&whole, space->rank, space->shape);
    return tdb_region_ceil(&whole, cell, room) ? room : NULL;
}

/* The source's bound just past the last cell below `high`, so that no needless page is read. */
static const int64_t *source_end(const tdb_picks *picks, const int64_t *high, int64_t *room)
{
    const tdb_sorted *own = &picks->sorted;
    int64_t last[TDB_MAX_RANK];
    bool borrows = true;
    for (int axis = own->rank; axis--;) {
        last[axis] = (high ? high[axis] : 0) - borrows;
        if ((borrows = last[axis] < 0))
            last[axis] = own->shape[axis] - 1;
    }
    last[picks->axis] = picks->positions[last[picks->axis]];
    last[own->rank - 1]++;
    return within(picks->source, last, room);
}

typedef struct gathering {
    const tdb_picks *picks;
    tdb_entry_buffer buffer;
} gathering;

static tdb_status gather_picked(void *context, const tdb_columns *entries)
{
    gathering *g = context;
    tdb_columns kept = *entries;
    TDB_TRY(tdb_picks_keep(g->picks, &kept));
    return tdb_entry_buffer_add(&g->buffer, &kept);
}

static tdb_status read_picked(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                              tdb_columns *out)
{
    const tdb_picks *picks = sorted->context;
    const tdb_sorted *source = picks->source;
    int64_t from[TDB_MAX_RANK] = {0}, to[TDB_MAX_RANK];
    if (low && !within(sorted, low, from))
        return tdb_columns_create(out, sorted->rank, sorted->size, 0);
    high = high ? within(sorted, high, to) : NULL;
    if (high && tdb_coordinates_compare(sorted->rank, from, high) >= 0)
        return tdb_columns_create(out, sorted->rank, sorted->size, 0);
    from[picks->axis] = picks->positions[from[picks->axis]];
    high = source_end(picks, high, to);
    if (sorted->shape[picks->axis] == source->shape[picks->axis])
        return source->read(source, from, high, out);
    /* A gap between two picks may hold very many of the source's ranges. */
    const int64_t last = high ? tdb_sorted_find(source, high) : tdb_sorted_ranges(source) - 1;
    if (last - tdb_sorted_find(source, from) > 2) {
        gathering g = {picks};
        return tdb_entry_buffer_finish(
            &g.buffer, tdb_sorted_each(source, from, high, gather_picked, &g), sorted, out);
    }
    TDB_TRY(source->read(source, from, high, out));
    return tdb_picks_keep(picks, out);
}

static tdb_status carry_cuts_over(tdb_picks *picks)
{
    tdb_sorted *own = &picks->sorted;
    const int axis = picks->axis;
    const tdb_columns positions = {1, 0, (size_t)own->shape[axis], {(int64_t *)picks->positions}};
    for (int64_t range = 1; range < tdb_sorted_ranges(picks->source); range++) {
        int64_t cut[TDB_MAX_RANK], cell[TDB_MAX_RANK];
        memcpy(cut, tdb_sorted_bound(picks->source, range), (size_t)own->rank * sizeof *cut);
        const size_t pick = tdb_columns_search(&positions, 0, &cut[axis]);
        if (pick == positions.count || picks->positions[pick] != cut[axis])
            memset(cut + axis, 0, (size_t)(own->rank - axis) * sizeof *cut);
        cut[axis] = (int64_t)pick;
        if (within(own, cut, cell))
            TDB_TRY(tdb_sorted_cut(own, cell));
    }
    return TDB_OK;
}

tdb_status tdb_picks_open(tdb_picks *picks, tdb_job *job, const tdb_sorted *source, int axis,
                          const int64_t *shape, const int64_t *positions)
{
    *picks = (tdb_picks){{source->rank, source->size, shape, .typical = source->typical,
                          .read = read_picked, .context = picks},
                         source,
                         axis,
                         positions,
                         .distinct = true,
                         .ascending = true};
    TDB_TRY(tdb_spill_create(job, source->shape[axis] * (int64_t)sizeof(int32_t), &picks->table));
    int32_t *table = memset(picks->table.data, -1, picks->table.size);
    for (int64_t i = 0; i < shape[axis] && picks->distinct; i++) {
        picks->distinct = table[positions[i]] < 0;
        picks->ascending &= !i || positions[i - 1] < positions[i];
        table[positions[i]] = (int32_t)i;
    }
    return picks->ascending ? carry_cuts_over(picks) : TDB_OK;
}

void tdb_picks_close(tdb_picks *picks)
{
    tdb_free(picks->sorted.cuts.items);
    tdb_spill_free(&picks->table);
    *picks = (tdb_picks){0};
}
