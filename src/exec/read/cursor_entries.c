/* Handing out a sparse result range by range. Ranges are computed in waves, on all threads. */
#include "exec/read/cursor.h"
#include "exec/sparse/entries.h"

enum { LARGEST_WAVE = 64 };

typedef struct entry_cursor {
    tdb_cursor base;
    tdb_entry_stream *stream;
    tdb_stream *fill;
    int64_t first, count, next; /* the wave's first range and length; the next of it to hand out */
    tdb_entry_buffer wave[LARGEST_WAVE];
    tdb_entries entries;
} entry_cursor;

static void release(tdb_cursor *cursor)
{
    for (int i = 0; i < LARGEST_WAVE; i++)
        tdb_free(((entry_cursor *)cursor)->wave[i].memory);
}

static tdb_status start(tdb_cursor *cursor, const void *unused)
{
    (void)unused;
    entry_cursor *c = (entry_cursor *)cursor;
    tdb_expr *x = cursor->root->fill ? cursor->root : tdb_tosparse(cursor->root, NULL);
    TDB_TRY(tdb_expr_status(x));
    if (x->rank == 0)
        return TDB_FAIL(TDB_ESHAPE, "a single value has no entries");
    TDB_TRY(tdb_plan_entries(&cursor->plan, x, NULL, &c->stream));
    TDB_TRY(tdb_plan_value(&cursor->plan, x->fill, &c->fill));
    return tdb_plan_prepare(&cursor->plan);
}

tdb_status tdb_cursor_entries(tdb_expr *x, tdb_cursor **cursor)
{
    return tdb_cursor_open(x, sizeof(entry_cursor), release, start, NULL, cursor);
}

static tdb_status compute_range(void *context, int64_t index)
{
    entry_cursor *c = context;
    const tdb_sorted *sorted = c->stream->sorted;
    tdb_columns columns;
    c->wave[index].columns.count = 0;
    TDB_TRY(sorted->read(sorted, tdb_sorted_bound(sorted, c->first + index),
                         tdb_sorted_bound(sorted, c->first + index + 1), &columns));
    TDB_TRY(tdb_columns_drop_fill(&columns, c->fill->memory->data));
    return tdb_entry_buffer_add(&c->wave[index], &columns);
}

static tdb_status next_wave(entry_cursor *c)
{
    const tdb_sorted *sorted = c->stream->sorted;
    tdb_job *job = c->base.plan.job;
    int64_t bytes = (int64_t)tdb_columns_bytes(sorted->rank, sorted->size, (size_t)sorted->typical);
    int64_t length = tdb_max(tdb_min(tdb_job_share(job, TDB_SHARE_BLOCK) / bytes,
                                     tdb_min(8L * job->threads, LARGEST_WAVE)),
                             1);
    c->first += c->count;
    c->count = c->next = 0;
    tdb_tasks tasks = {compute_range,
                       c,
                       tdb_min(length, tdb_sorted_ranges(sorted) - c->first),
                       "computing",
                       length * bytes,
                       tdb_sorted_memory(sorted)};
    tdb_job_round(job, c->first / length, tdb_ceil_div(tdb_sorted_ranges(sorted), length));
    tdb_status status = tdb_job_run(job, &tasks);
    tdb_job_round(job, 0, 1);
    c->count = status ? 0 : tasks.count;
    return status;
}

tdb_status tdb_cursor_next_entries(tdb_cursor *cursor, const tdb_entries **entries)
{
    entry_cursor *c = (entry_cursor *)cursor;
    *entries = NULL;
    TDB_TRY(tdb_cursor_check(cursor, release));
    while (!*entries && c->first + c->next < tdb_sorted_ranges(c->stream->sorted)) {
        if (c->next == c->count) {
            TDB_TRY(tdb_plan_resume(&cursor->plan));
            TDB_TRY(tdb_plan_pause(&cursor->plan, next_wave(c)));
        }
        const tdb_columns *columns = &c->wave[c->next++].columns;
        c->entries =
            (tdb_entries){columns->count, (const int64_t *const *)columns->at, columns->values};
        *entries = columns->count ? &c->entries : NULL;
    }
    return TDB_OK;
}
