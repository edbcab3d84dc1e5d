#include "ops/gather/picks.h"

#include <string.h>

#include "base/error.h"
#include "kernel/kernel.h"

enum { MOST_GAPS = 256, POSITION_BYTES = sizeof(int32_t) + sizeof(bool) };

int64_t tdb_picks_bytes(const tdb_job *job, int64_t length, int64_t entries)
{
    enum { ALWAYS_CHEAP = 1024 * POSITION_BYTES, POSITIONS_PER_ENTRY = 4 };
    const int64_t bytes = tdb_times(length, POSITION_BYTES);
    const bool fits =
        length <= INT32_MAX && bytes <= tdb_max(tdb_job_share(job, TDB_SHARE_BLOCK), ALWAYS_CHEAP);
    return fits && (bytes <= ALWAYS_CHEAP || length / POSITIONS_PER_ENTRY <= entries) ? bytes : 0;
}

/* A few runs of entries that are left out, in order. */
typedef struct gaps {
    size_t count;
    struct gap {
        size_t first, end;
    } items[MOST_GAPS];
} gaps;

static bool add_gap(gaps *g, size_t first, size_t end)
{
    if (g->count == MOST_GAPS)
        return false;
    g->items[g->count++] = (struct gap){first, end};
    return true;
}

/* These two write the new position of each entry that is kept, unless they find too many gaps. */
static bool renumber_rows(const int32_t *table, const tdb_columns *entries, int64_t *moved, gaps *g)
{
    for (size_t first = 0, end; first < entries->count; first = end) {
        const int64_t pick = table[entries->at[0][first]];
        end = tdb_columns_row_end(entries, first);
        if (pick >= 0) {
            tdb_fill_flat(end - first, sizeof pick, moved, &pick);
            moved += end - first;
        } else if (!add_gap(g, first, end)) {
            return false;
        }
    }
    return true;
}

static bool renumber_each(const int32_t *table, size_t count, const int64_t *at,
                          int64_t *restrict moved, gaps *g)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const int64_t pick = table[at[i]];
        if (__builtin_expect(pick >= 0, 1))
            *moved++ = pick;
        else if (!add_gap(g, i, i + 1))
            return false;
    }
    return true;
}

static size_t find_kept(const tdb_picks *picks, size_t count, const int64_t *at,
                        uint32_t *restrict places, int64_t *restrict moved)
{
    const int32_t *table = (const int32_t *)picks->table.data;
    const bool *picked = picks->picked;
    size_t kept = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        places[kept] = (uint32_t)i;
        kept += picked[at[i]];
    }
    for (size_t i = 0; i < kept; i++)
        moved[i] = table[at[places[i]]];
    return kept;
}

/* What is kept of a range: the entries at `places`, or if that is NULL, those outside the gaps. */
typedef struct keeping {
    size_t count, kept;
    uint32_t *places;
    gaps gaps;
} keeping;

static void *copy_kept(const keeping *k, size_t size, const void *all)
{
    char *fewer = tdb_scratch(k->kept * size), *to = fewer;
    if (fewer && k->places)
        tdb_pick(k->kept, size, fewer, k->places, all);
    for (size_t i = 0; fewer && !k->places && i <= k->gaps.count; i++) {
        const size_t first = i ? k->gaps.items[i - 1].end : 0;
        const size_t end = i < k->gaps.count ? k->gaps.items[i].first : k->count;
        to = mempcpy(to, (const char *)all + first * size, (end - first) * size);
    }
    return fewer;
}

tdb_status tdb_picks_keep(const tdb_picks *picks, tdb_columns *entries)
{
    const int32_t *table = (const int32_t *)picks->table.data;
    const int64_t *at = entries->at[picks->axis];
    int64_t *moved = tdb_scratch(entries->count * sizeof *moved);
    if (!moved)
        return TDB_ENOMEM;
    keeping k;
    k.count = k.kept = entries->count;
    k.places = NULL;
    k.gaps.count = 0;
    if (picks->axis == 0 && tdb_columns_have_long_rows(entries)
            ? renumber_rows(table, entries, moved, &k.gaps)
            : renumber_each(table, k.count, at, moved, &k.gaps)) {
        for (size_t i = 0; i < k.gaps.count; i++)
            k.kept -= k.gaps.items[i].end - k.gaps.items[i].first;
    } else {
        if (!(k.places = tdb_scratch(k.count * sizeof *k.places)))
            return TDB_ENOMEM;
        k.kept = find_kept(picks, k.count, at, k.places, moved);
    }
    entries->count = k.kept;
    entries->at[picks->axis] = moved;
    if (k.kept == k.count)
        return TDB_OK;
    for (int axis = 0; axis < entries->rank; axis++)
        if (axis != picks->axis &&
            !(entries->at[axis] = copy_kept(&k, sizeof *at, entries->at[axis])))
            return TDB_ENOMEM;
    return (entries->values = copy_kept(&k, entries->size, entries->values)) ? TDB_OK : TDB_ENOMEM;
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
    const size_t length = (size_t)source->shape[axis];
    TDB_TRY(tdb_spill_create(job, (int64_t)length * POSITION_BYTES, &picks->table));
    int32_t *table = memset(picks->table.data, -1, length * sizeof *table);
    picks->picked = memset(table + length, 0, length);
    for (int64_t i = 0; i < shape[axis] && picks->distinct; i++) {
        picks->distinct = table[positions[i]] < 0;
        picks->ascending &= !i || positions[i - 1] < positions[i];
        table[positions[i]] = (int32_t)i;
        picks->picked[positions[i]] = true;
    }
    return picks->ascending ? carry_cuts_over(picks) : TDB_OK;
}

void tdb_picks_close(tdb_picks *picks)
{
    tdb_free(picks->sorted.cuts.items);
    tdb_spill_free(&picks->table);
    *picks = (tdb_picks){0};
}
