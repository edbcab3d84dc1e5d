/* Sorted entries kept as plain columns, an item of a spill list for each range. */
#include <string.h>

#include "base/error.h"
#include "sparse/sorted.h"

void tdb_cache_range(const tdb_cache *cache, int64_t range, tdb_columns *columns)
{
    static int64_t nothing[8 * (TDB_MAX_RANK + 1)];
    struct tdb_cache_range r = cache->ranges[range];
    tdb_columns_in(columns, cache->sorted.rank, cache->sorted.size, r.count,
                   r.count ? (void *)cache->items.items.items[r.item].data : nothing);
    columns->count = r.count;
}

static tdb_status read_cache(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    const tdb_cache *cache = sorted->context;
    int64_t first = tdb_sorted_find(sorted, low),
            last = high ? tdb_sorted_find(sorted, high) : tdb_sorted_ranges(sorted) - 1;
    last -= high && last > first &&
            !tdb_coordinates_compare(sorted->rank, tdb_sorted_bound(sorted, last), high);
    size_t capacity = 0;
    for (int64_t range = first; range <= last; range++)
        capacity += cache->ranges[range].count;
    if (first < last)
        TDB_TRY(tdb_columns_create(out, sorted->rank, sorted->size, capacity));
    for (int64_t range = first; range == first || range <= last; range++) {
        tdb_columns own, *part = first < last ? &own : out;
        tdb_cache_range(cache, range, part);
        tdb_columns_clip(part, low, high);
        if (first < last)
            tdb_columns_append(out, part);
    }
    return TDB_OK;
}

static tdb_status cache_range(void *context, const tdb_columns *columns)
{
    tdb_cache *cache = context;
    tdb_columns copy;
    int64_t first[TDB_MAX_RANK];
    size_t bytes = tdb_columns_bytes(columns->rank, columns->size, columns->count);
    TDB_TRY(tdb_columns_create(&copy, columns->rank, columns->size, columns->count));
    tdb_columns_append(&copy, columns);
    tdb_columns_get(columns, 0, first);
    struct tdb_cache_range *range = &cache->ranges[tdb_sorted_find(&cache->sorted, first)];
    range->count = columns->count;
    return tdb_spill_list_put(&cache->items, copy.at[0], bytes, &range->item);
}

tdb_status tdb_cache_create(tdb_cache *cache, const tdb_sorted *source, tdb_job *job)
{
    cache->sorted = *source;
    memset(&cache->sorted.cuts, 0, sizeof cache->sorted.cuts);
    cache->sorted.read = read_cache;
    cache->sorted.context = cache;
    tdb_spill_list_init(&cache->items, job);
    for (int64_t range = 1; range < tdb_sorted_ranges(source); range++)
        TDB_TRY(tdb_sorted_cut(&cache->sorted, tdb_sorted_bound(source, range)));
    if (!(cache->ranges =
              tdb_alloc_zero((size_t)tdb_sorted_ranges(source) * sizeof *cache->ranges)))
        return TDB_ENOMEM;
    TDB_TRY(tdb_sorted_each_at_once(source, job, "computing", cache_range, cache));
    return tdb_spill_list_seal(&cache->items);
}

void tdb_cache_free(tdb_cache *cache)
{
    tdb_spill_list_free(&cache->items);
    tdb_free(cache->ranges);
    tdb_free(cache->sorted.cuts.items);
}

static void enter(tdb_finger *finger, int64_t range)
{
    finger->range = range;
    finger->index = 0;
    tdb_cache_range(finger->cache, range, &finger->columns);
}

void tdb_finger_init(tdb_finger *finger, const tdb_cache *cache)
{
    finger->cache = cache;
    enter(finger, 0);
}

bool tdb_finger_advance(tdb_finger *finger, size_t count)
{
    finger->index += count;
    while (finger->index == finger->columns.count &&
           finger->range + 1 < tdb_sorted_ranges(&finger->cache->sorted))
        enter(finger, finger->range + 1);
    return finger->index < finger->columns.count;
}

bool tdb_finger_seek(tdb_finger *finger, const int64_t *cell)
{
    const tdb_sorted *sorted = &finger->cache->sorted;
    const int64_t *low = tdb_sorted_bound(sorted, finger->range),
                  *high = tdb_sorted_bound(sorted, finger->range + 1);
    int64_t previous[TDB_MAX_RANK];
    if (finger->index)
        tdb_columns_get(&finger->columns, finger->index - 1, previous);
    if ((low && tdb_coordinates_compare(sorted->rank, cell, low) < 0) ||
        (high && tdb_coordinates_compare(sorted->rank, cell, high) >= 0))
        enter(finger, tdb_sorted_find(sorted, cell));
    else if (finger->index && tdb_coordinates_compare(sorted->rank, previous, cell) >= 0)
        finger->index = 0;
    return tdb_finger_advance(finger, tdb_columns_search(&finger->columns, finger->index, cell) -
                                          finger->index);
}
