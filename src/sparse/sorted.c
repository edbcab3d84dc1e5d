#include "sparse/sorted.h"

#include <string.h>

#include "base/error.h"

/* Large enough that rounding a record up to whole pages of the file costs a few percent. */
enum { PAGE_ENTRIES = 16384 };

int64_t tdb_page_entries(const tdb_job *job)
{
    return tdb_min(tdb_max((int64_t)job->memory >> 10, 4), PAGE_ENTRIES);
}

int64_t tdb_sorted_find(const tdb_sorted *sorted, const int64_t *cell)
{
    int64_t low = 0, high = cell ? tdb_sorted_ranges(sorted) - 1 : 0;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (tdb_coordinates_compare(sorted->rank, tdb_sorted_bound(sorted, middle), cell) <= 0)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

tdb_status tdb_sorted_cut(tdb_sorted *sorted, const int64_t *cell)
{
    static const int64_t origin[TDB_MAX_RANK];
    const int64_t *last = tdb_sorted_bound(sorted, tdb_sorted_ranges(sorted) - 1);
    if (tdb_coordinates_compare(sorted->rank, cell, last ? last : origin) <= 0)
        return TDB_OK;
    if (!TDB_LIST_RESERVE(&sorted->cuts, (size_t)sorted->rank))
        return TDB_ENOMEM;
    memcpy(sorted->cuts.items + sorted->cuts.count, cell, (size_t)sorted->rank * sizeof *cell);
    sorted->cuts.count += (size_t)sorted->rank;
    return TDB_OK;
}

void tdb_sorted_thin(tdb_sorted *sorted, int64_t factor)
{
    size_t kept = 0, rank = (size_t)sorted->rank;
    for (int64_t index = factor; index < tdb_sorted_ranges(sorted); index += factor, kept += rank)
        memmove(sorted->cuts.items + kept, tdb_sorted_bound(sorted, index), rank * sizeof(int64_t));
    sorted->cuts.count = kept;
    sorted->typical *= factor;
}

int64_t tdb_sorted_memory(const tdb_sorted *sorted)
{
    enum { COPIES = 5 };
    return COPIES * (int64_t)tdb_columns_bytes(sorted->rank, sorted->size, (size_t)sorted->typical);
}

static tdb_status visit_range(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                              tdb_columns_fn *visit, void *context)
{
    tdb_columns columns;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(sorted->read(sorted, low, high, &columns));
    return columns.count ? visit(context, &columns) : TDB_OK;
}

tdb_status tdb_sorted_each(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                           tdb_columns_fn *visit, void *context)
{
    for (int64_t range = tdb_sorted_find(sorted, low);; range++) {
        const int64_t *end = tdb_sorted_bound(sorted, range + 1);
        bool last = !end || (high && tdb_coordinates_compare(sorted->rank, end, high) >= 0);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = visit_range(sorted, low, last ? high : end, visit, context);
        tdb_scratch_release(mark);
        if (status || last)
            return status;
        low = end;
    }
}

typedef struct visiting {
    const tdb_sorted *sorted;
    tdb_columns_fn *visit;
    void *context;
} visiting;

static tdb_status visit_task(void *context, int64_t range)
{
    const visiting *v = context;
    return visit_range(v->sorted, tdb_sorted_bound(v->sorted, range),
                       tdb_sorted_bound(v->sorted, range + 1), v->visit, v->context);
}

tdb_status tdb_sorted_each_at_once(const tdb_sorted *sorted, tdb_job *job, const char *stage,
                                   tdb_columns_fn *visit, void *context)
{
    int64_t ranges = tdb_sorted_ranges(sorted), memory = tdb_sorted_memory(sorted);
    int64_t bytes =
        ranges * (int64_t)tdb_columns_bytes(sorted->rank, sorted->size, (size_t)sorted->typical);
    return tdb_job_run(job, &(tdb_tasks){visit_task, &(visiting){sorted, visit, context}, ranges,
                                         stage, bytes, memory});
}

tdb_status tdb_entry_buffer_add(void *context, const tdb_columns *columns)
{
    tdb_entry_buffer *buffer = context;
    if (buffer->columns.count + columns->count > buffer->capacity) {
        tdb_entry_buffer larger = {.capacity = 2 * buffer->columns.count + columns->count};
        if (!(larger.memory =
                  tdb_alloc(tdb_columns_bytes(columns->rank, columns->size, larger.capacity))))
            return TDB_ENOMEM;
        tdb_columns_in(&larger.columns, columns->rank, columns->size, larger.capacity,
                       larger.memory);
        if (buffer->memory)
            tdb_columns_append(&larger.columns, &buffer->columns);
        tdb_free(buffer->memory);
        *buffer = larger;
    }
    if (columns->count)
        tdb_columns_append(&buffer->columns, columns);
    return TDB_OK;
}

tdb_status tdb_entry_buffer_finish(tdb_entry_buffer *buffer, tdb_status status,
                                   const tdb_sorted *like, tdb_columns *out)
{
    if (!status &&
        !(status = tdb_columns_create(out, like->rank, like->size, buffer->columns.count)) &&
        buffer->memory)
        tdb_columns_append(out, &buffer->columns);
    tdb_free(buffer->memory);
    return status;
}
