#include "exec/batches/load.h"

#include "exec/plan/foresee.h"
#include "sort/radix.h"
#include "sparse/sparse.h"

enum {
    ALIGNMENT = 16,
    MOST_ROWS = 1 << 17,   /* more would only delay the first batch */
    SKIP_BYTES = 32 << 10, /* that decode in the time of finding and checking a block */
    TASKS_PER_THREAD = 8
};

/* A row of the tensors, and its place in the load. */
typedef struct pick {
    int64_t row, place;
} pick;

typedef struct reading {
    tdb_load *load;
    const pick *picks; /* by row */
    int64_t each;      /* task's number of them */
} reading;

/* Picks that are read together from one source, with whatever lies between them. */
typedef struct span {
    tdb_load *load;
    const tdb_row_source *source;
    char *held;
    const pick *first, *end;
    tdb_fragment *last; /* of the row of `first`, which moves on as entries come */
} span;

static const tdb_sorted *entries_of(const tdb_row_source *source)
{
    return ((const tdb_entry_stream *)source->stream)->sorted;
}

void tdb_row_source_measure(tdb_row_source *source)
{
    const tdb_stream *stream = source->stream;
    source->row_bytes =
        tdb_times(tdb_cells(stream->rank - 1, stream->shape + 1), (int64_t)stream->size);
    if (source->sparse) {
        const tdb_sorted *sorted = entries_of(source);
        const int64_t entries = tdb_min(((const tdb_entry_stream *)stream)->estimate,
                                        tdb_times(tdb_sorted_ranges(sorted), sorted->typical));
        source->column_dtype = stream->shape[1] <= UINT16_MAX  ? TDB_UINT16
                               : stream->shape[1] <= INT32_MAX ? TDB_INT32
                                                               : TDB_INT64;
        source->row_bytes =
            tdb_times(tdb_ceil_div(entries, stream->shape[0]),
                      (int64_t)(stream->size + tdb_dtype_size(source->column_dtype))) +
            (int64_t)sizeof(tdb_fragment) + 2L * ALIGNMENT;
    }
    source->bridged = SKIP_BYTES / tdb_max(source->row_bytes, 1);
}

/* NULL if the load is full. */
static void *take(tdb_load *load, int64_t bytes)
{
    bytes = tdb_ceil_div(bytes, ALIGNMENT) * ALIGNMENT;
    const int64_t at = atomic_fetch_add(&load->used, bytes);
    return bytes <= load->size - at ? load->memory + at : NULL;
}

static tdb_status overflow(void)
{
    return TDB_FAIL(TDB_ELIMIT, "the rows of a load do not fit");
}

static tdb_status check_wanted(const tdb_load *load)
{
    return load->canceled ? TDB_FAIL(TDB_ECANCELED, "canceled") : tdb_job_poll();
}

static tdb_status keep_tile(const span *s, const tdb_box *tile)
{
    const tdb_stream *stream = s->source->stream;
    tdb_window from, to;
    char *cells;
    TDB_TRY(tdb_stream_fetch(stream, tile, &cells));
    tdb_window_packed(&from, cells, tile->rank, tile->count, stream->size);
    tdb_window_packed(&to, s->held, stream->rank, stream->shape, stream->size);
    char *corner = s->held;
    for (int axis = 1; axis < tile->rank; axis++)
        corner += tile->start[axis] * to.stride[axis];
    int64_t one_row[TDB_MAX_RANK];
    memcpy(one_row, tile->count, sizeof one_row);
    one_row[0] = 1;
    for (const pick *p = s->first; p < s->end && p->row < tile->start[0] + tile->count[0]; p++) {
        from.data = cells + (p->row - tile->start[0]) * from.stride[0];
        to.data = corner + p->place * to.stride[0];
        if (tile->rank <= 2)
            memcpy(to.data, from.data, (size_t)from.stride[0]);
        else
            tdb_copy(tile->rank, one_row, stream->size, &to, &from);
    }
    return TDB_OK;
}

/* Tiles come in row-major order, so the picks before one are done with. */
static tdb_status read_cells(span *s, const tdb_foresight *only)
{
    const tdb_stream *stream = s->source->stream;
    tdb_box box, tile;
    tdb_tiling tiling;
    tdb_box_whole(&box, stream->rank, stream->shape);
    box.start[0] = s->first->row;
    box.count[0] = s->end[-1].row + 1 - s->first->row;
    tdb_stream_tiling(stream, &box, &tiling);
    for (int64_t i = 0; i < tiling.grid.pieces; i++) {
        tdb_tiling_tile(&tiling, i, &tile, NULL, NULL);
        while (s->first->row < tile.start[0])
            s->first++;
        TDB_TRY(check_wanted(s->load));
        if (s->first->row < tile.start[0] + tile.count[0])
            TDB_TRY_IN_SCRATCH(only ? tdb_stream_foresee(stream, &tile, *only)
                                    : keep_tile(s, &tile));
    }
    return TDB_OK;
}

static tdb_status keep_fragment(span *s, const tdb_columns *entries, size_t first, size_t count)
{
    const tdb_dtype dtype = s->source->column_dtype;
    const size_t size = entries->size;
    tdb_fragment *fragment =
        take(s->load, (int64_t)(sizeof *fragment + count * (size + tdb_dtype_size(dtype)) + 7));
    if (!fragment)
        return overflow();
    *fragment = (tdb_fragment){NULL, count};
    memcpy(tdb_fragment_values(fragment), entries->values + first * size, count * size);
    tdb_cast_kernel(dtype, TDB_INT64)(count, tdb_fragment_columns(fragment, size),
                                      entries->at[1] + first, NULL);
    *(s->last ? &s->last->next : (tdb_fragment **)s->held + s->first->place) = fragment;
    s->last = fragment;
    return TDB_OK;
}

static tdb_status keep_entries(void *context, const tdb_columns *columns)
{
    span *s = context;
    tdb_columns entries = *columns;
    TDB_TRY(check_wanted(s->load));
    if (!tdb_stream_scan(s->source->stream))
        TDB_TRY(tdb_columns_drop_fill(&entries, &s->source->fill));
    for (size_t first = 0, end; first < entries.count; first = end) {
        end = tdb_columns_row_end(&entries, first);
        for (; s->first->row < entries.at[0][first]; s->first++)
            s->last = NULL;
        if (s->first->row == entries.at[0][first])
            TDB_TRY(keep_fragment(s, &entries, first, end - first));
    }
    return TDB_OK;
}

static tdb_status read_entries(span *s, const tdb_foresight *only)
{
    const tdb_scan *scan = tdb_stream_scan(s->source->stream);
    const int64_t low[2] = {s->first->row}, end[2] = {s->end[-1].row + 1};
    const int64_t *high = end[0] < s->source->stream->shape[0] ? end : NULL;
    if (only)
        return scan && *only == TDB_EXPECT_VALUES ? tdb_scan_expect(scan, low, high) : TDB_OK;
    return tdb_sorted_each(entries_of(s->source), low, high, keep_entries, s);
}

/* With `only`, they are foreseen and not read. */
static tdb_status visit_picks(const reading *r, int64_t task, const tdb_foresight *only)
{
    const tdb_epoch *epoch = r->load->epoch;
    const pick *const last = r->picks + tdb_min((task + 1) * r->each, r->load->count) - 1;
    for (size_t i = 0; i < epoch->count; i++) {
        const tdb_row_source *source = &epoch->sources[i];
        for (const pick *p = r->picks + task * r->each; source->row_bytes && p <= last;) {
            span s = {r->load, source, r->load->held[i], p};
            while (p < last && p[1].row - p->row - 1 <= source->bridged)
                p++;
            s.end = ++p;
            TDB_TRY(source->sparse ? read_entries(&s, only) : read_cells(&s, only));
        }
    }
    return TDB_OK;
}

static tdb_status read_picks(void *context, int64_t task)
{
    const reading *r = context;
    const bool is_remote = r->load->epoch->is_remote;
    for (tdb_foresight sight = TDB_WANT_INDEX; is_remote && sight <= TDB_EXPECT_VALUES; sight++)
        TDB_TRY(visit_picks(r, task, &sight));
    return visit_picks(r, task, NULL);
}

static int64_t task_memory(const tdb_row_source *source)
{
    const tdb_stream *stream = source->stream;
    int64_t tile[TDB_MAX_RANK];
    if (source->sparse)
        return tdb_sorted_memory(entries_of(source));
    tdb_stream_tile(stream, tile);
    return tdb_stream_memory(stream, tdb_tile_cells(stream->rank, stream->shape, tile));
}

static tdb_status read_rows(tdb_load *load, tdb_job *job)
{
    const tdb_epoch *epoch = load->epoch;
    const int64_t count = load->count;
    int64_t memory = 0;
    load->used = 0;
    load->held = take(load, (int64_t)(epoch->count * sizeof *load->held));
    load->rows = take(load, count * (int64_t)sizeof *load->rows);
    pick *picks = take(load, 2 * count * (int64_t)sizeof *picks);
    if (!picks)
        return overflow();
    for (size_t i = 0; i < epoch->count; i++) {
        const tdb_row_source *source = &epoch->sources[i];
        const int64_t bytes =
            count * (source->sparse ? (int64_t)sizeof(tdb_fragment *) : source->row_bytes);
        if (!(load->held[i] = take(load, bytes)))
            return overflow();
        if (source->sparse)
            memset(load->held[i], 0, (size_t)bytes);
        memory = tdb_max(memory, task_memory(source));
    }
    tdb_row_order_list(&epoch->order, load->first, count, load->rows);
    for (int64_t i = 0; i < count; i++)
        picks[i] = (pick){load->rows[i], i};
    if (epoch->order.run)
        picks = (pick *)tdb_radix_sort((tdb_radix_form){1, sizeof *picks}, (size_t)count,
                                       (char *)picks, (char *)(picks + count));
    reading r = {load, picks, tdb_ceil_div(count, (int64_t)TASKS_PER_THREAD * job->threads)};
    return tdb_job_run(job, &(tdb_tasks){read_picks, &r, tdb_ceil_div(count, r.each), "reading",
                                         .task_memory = memory});
}

static int64_t bytes_per_row(const tdb_epoch *epoch, const tdb_load *last)
{
    if (last->count)
        return tdb_ceil_div(last->used, last->count);
    int64_t bytes = sizeof(int64_t) + 2 * sizeof(pick);
    for (size_t i = 0; i < epoch->count; i++)
        bytes = tdb_plus(bytes, epoch->sources[i].row_bytes);
    return bytes;
}

/* Whole batches, at least one. They end where runs do, or cut what is left of the runs evenly. */
static int64_t rows_to_read(const tdb_epoch *epoch, int64_t first, int64_t most)
{
    const int64_t period = tdb_row_order_period(&epoch->order), batch = epoch->batch;
    most = tdb_max(tdb_min(most, MOST_ROWS) / batch, 1) * batch;
    if (most >= epoch->end - first)
        return epoch->end - first;
    const int64_t whole = ((first + most) / period * period - first) / batch * batch;
    if (whole > 0)
        return whole;
    const int64_t left = tdb_ceil_div(first + batch, period) * period - first;
    return tdb_min(tdb_ceil_div(left / batch, tdb_ceil_div(left, most)) * batch, most);
}

static tdb_status reserve(tdb_load *load, int64_t size)
{
    if (size <= load->size)
        return TDB_OK;
    tdb_free(load->memory);
    load->memory = tdb_alloc_large((size_t)size);
    load->size = load->memory ? size : 0;
    return load->memory ? TDB_OK : TDB_ENOMEM;
}

/* The sizes of sparse rows are known only once they are read, so a load may have to start again. */
tdb_status tdb_load_fill(tdb_load *load, const tdb_load *last, tdb_job *job, int64_t first)
{
    const tdb_epoch *epoch = load->epoch;
    const int64_t row_bytes = bytes_per_row(epoch, last);
    load->first = first;
    load->count = rows_to_read(epoch, first, (epoch->room - epoch->room / 32) / row_bytes);
    const int64_t expected = tdb_times(load->count, row_bytes);
    int64_t size = tdb_max(expected, tdb_min(tdb_times(expected, 2), epoch->room));
    for (;;) {
        TDB_TRY(reserve(load, size));
        const tdb_status status = read_rows(load, job);
        if (load->used <= load->size || status == TDB_ECANCELED)
            return status;
        if (load->size < epoch->room)
            size = tdb_min(tdb_times(load->size, 4), epoch->room);
        else if (load->count > epoch->batch)
            load->count = rows_to_read(epoch, first, load->count / 2);
        else
            size = tdb_plus(load->used, load->used / 4);
    }
}
