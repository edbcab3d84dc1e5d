/* Entries in row-major order that are too many for memory. Their space is cut into ranges that each
 * hold about a page's worth, and any range can be read on its own, from any thread. */
#pragma once

#include "base/memory.h"
#include "base/spill_list.h"
#include "sparse/columns.h"

typedef struct tdb_sorted tdb_sorted;

struct tdb_sorted {
    int rank;
    size_t size; /* of a value */
    const int64_t *shape;
    TDB_LIST(int64_t) cuts; /* ascending cells, `rank` numbers each; range i ends at cut i */
    int64_t typical;        /* entries in a range, at most or nearly so */

    /* The entries in [low, high), which spans one range or a few. They may lie in memory that the
     * source keeps, so they are not to be changed. */
    tdb_status (*read)(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                       tdb_columns *out);
    void *context;
};

static inline int64_t tdb_sorted_ranges(const tdb_sorted *sorted)
{
    return (int64_t)sorted->cuts.count / sorted->rank + 1;
}

/* The lower bound of range `index`, and so the upper one of the range before; NULL at both ends. */
static inline const int64_t *tdb_sorted_bound(const tdb_sorted *sorted, int64_t index)
{
    return index > 0 && index < tdb_sorted_ranges(sorted)
               ? sorted->cuts.items + (index - 1) * sorted->rank
               : NULL;
}

/* The range that holds a cell; 0 for NULL. */
int64_t tdb_sorted_find(const tdb_sorted *sorted, const int64_t *cell);

/* Add a cut, unless it is not past the last. */
tdb_status tdb_sorted_cut(tdb_sorted *sorted, const int64_t *cell);

/* Keep one cut in `factor`. */
void tdb_sorted_thin(tdb_sorted *sorted, int64_t factor);

/* The scratch memory of reading a range and working on it. */
int64_t tdb_sorted_memory(const tdb_sorted *sorted);

/* Visit the entries in [low, high) in order, a range at a time; never with none. */
typedef tdb_status tdb_columns_fn(void *context, const tdb_columns *columns);
tdb_status tdb_sorted_each(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                           tdb_columns_fn *visit, void *context);

/* Visit all ranges, on all threads. */
tdb_status tdb_sorted_each_at_once(const tdb_sorted *sorted, tdb_job *job, const char *stage,
                                   tdb_columns_fn *visit, void *context);

/* The entries in a page, under this budget. */
int64_t tdb_page_entries(const tdb_job *job);

/* cache.c: a copy, made once, that is cheap to read in any order and in small parts. */
typedef struct tdb_cache {
    tdb_sorted sorted;
    tdb_spill_list items;
    struct tdb_cache_range {
        size_t item, count;
    } * ranges;
} tdb_cache;

/* Free it whether or not this succeeds; all zero needs no freeing. It must not be moved. */
tdb_status tdb_cache_create(tdb_cache *cache, const tdb_sorted *source, tdb_job *job);
void tdb_cache_free(tdb_cache *cache);
void tdb_cache_range(const tdb_cache *cache, int64_t range, tdb_columns *columns);

/* A place among cached entries, which moves cheaply to one that is just ahead. */
typedef struct tdb_finger {
    const tdb_cache *cache;
    int64_t range;
    size_t index;
    tdb_columns columns; /* of that range */
} tdb_finger;

void tdb_finger_init(tdb_finger *finger, const tdb_cache *cache);

/* Move to the first entry at or after `cell`, and return whether there is one. */
bool tdb_finger_seek(tdb_finger *finger, const int64_t *cell);

/* Move on `count` entries, at most to the end of the range, and return whether there are more. */
bool tdb_finger_advance(tdb_finger *finger, size_t count);

/* Entries gathered across several ranges, which scratch cannot keep. All zero is empty. */
typedef struct tdb_entry_buffer {
    tdb_columns columns;
    size_t capacity;
    void *memory;
} tdb_entry_buffer;

/* A tdb_columns_fn whose context is a tdb_entry_buffer. */
tdb_status tdb_entry_buffer_add(void *context, const tdb_columns *columns);

/* If `status` is TDB_OK, move the entries to scratch. Frees the buffer either way. */
tdb_status tdb_entry_buffer_finish(tdb_entry_buffer *buffer, tdb_status status,
                                   const tdb_sorted *like, tdb_columns *out);

/* selection.c: the entries of `source` that lie on an ascending region, at their positions in it;
 * or the reverse, the entries of `source` put on a region of a larger space. Each borrows its
 * arguments and must not be moved. Free `sorted.cuts` whether or not opening succeeds. */
typedef struct tdb_selection {
    tdb_sorted sorted;
    const tdb_sorted *source;
    const tdb_region *region;
} tdb_selection;

tdb_status tdb_selection_open(tdb_selection *s, const tdb_sorted *source, const tdb_region *region);
tdb_status tdb_placement_open(tdb_selection *s, const tdb_sorted *source, const tdb_region *region,
                              const int64_t *shape);
