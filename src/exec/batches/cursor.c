/* Handing out rows in batches. While the caller works through one load, a deputy reads the next. */
#include "exec/read/cursor.h"

#include "base/thread.h"
#include "exec/batches/load.h"
#include "exec/exec.h"

enum { LOAD_SHARE = 4 /* of the budget, for each of the two */ };

typedef TDB_LIST(char) byte_list;

/* The arrays behind one part of a batch. */
typedef struct part_room {
    int64_t shape[TDB_MAX_RANK], entries;
    byte_list pointers, columns, values;
} part_room;

typedef struct batch_cursor {
    tdb_cursor base;
    tdb_epoch epoch;
    int64_t next; /* place in the order */
    tdb_load loads[2], *current, *coming;

    bool reads_ahead;
    tdb_deputy *deputy; /* while it fills `coming` */
    tdb_job own_job;    /* for that, since the caller may go on using the transaction's */

    tdb_row_batch batch;
    tdb_batch_part *parts;
    part_room *rooms;
} batch_cursor;

typedef struct request {
    size_t count;
    tdb_expr *const *values;
    const tdb_batch_options *options;
} request;

static void release(tdb_cursor *cursor)
{
    batch_cursor *c = (batch_cursor *)cursor;
    if (c->deputy) {
        c->coming->canceled = true;
        TDB_QUIETLY(tdb_deputy_finish(c->deputy));
    }
    for (size_t i = 0; i < c->epoch.count; i++) {
        tdb_free(c->rooms[i].pointers.items);
        tdb_free(c->rooms[i].columns.items);
        tdb_free(c->rooms[i].values.items);
    }
    tdb_free(c->loads[0].memory);
    tdb_free(c->loads[1].memory);
}

/* ---- Opening ---- */

/* Such code expects to run only during a call. */
static bool runs_callers_code(const tdb_expr *node, const void *unused)
{
    (void)unused;
    return node->foreign || node->kind == TDB_NODE_SOURCE;
}

/* Chunks that are far taller than what is read of them at a time, and too large to ignore. */
static bool is_wasteful(const tdb_stream *stream, const tdb_epoch *epoch)
{
    enum { MOST_WASTE = 64, HARMLESS_BYTES = 1 << 20 };
    const int64_t height = tdb_min(stream->chunking.size[0], stream->shape[0]),
                  row_bytes = tdb_max(tdb_stream_bytes(stream) / stream->shape[0], 1),
                  at_once = epoch->order.run ? tdb_max(epoch->order.run, TDB_USUAL_RUN)
                                             : tdb_max(epoch->room / row_bytes, epoch->batch);
    return stream->chunking.strict && height / at_once > MOST_WASTE &&
           height * row_bytes > HARMLESS_BYTES;
}

static tdb_status plan_source(batch_cursor *c, tdb_expr *x, tdb_row_source *source)
{
    tdb_plan *plan = &c->base.plan;
    tdb_entry_stream *entries;
    bool has_fill = true;
    TDB_TRY(tdb_expr_status(x));
    c->reads_ahead &= !tdb_any_node(x, runs_callers_code, NULL);
    if (x->fill && x->rank == 2)
        TDB_TRY(tdb_read(tdb_astype(x->fill, TDB_BOOL), &has_fill, sizeof has_fill));
    if (!(source->sparse = !has_fill)) {
        TDB_TRY(tdb_plan_stream(plan, x, NULL, &source->stream));
        return is_wasteful(source->stream, &c->epoch) ? tdb_materialize(&source->stream) : TDB_OK;
    }
    TDB_TRY(tdb_read(x->fill, &source->fill, tdb_dtype_size(x->dtype)));
    TDB_TRY(tdb_plan_entries(plan, x, NULL, &entries));
    source->stream = &entries->base;
    return TDB_OK;
}

/* total * part / parts, which may not fit on the way. */
static int64_t part_of(int64_t total, int64_t part, int64_t parts)
{
    return total / parts * part + total % parts * part / parts;
}

/* The place at which a worker starts. A trainer waits for all others at each step, so ranks have
 * equally many rows: where those do not divide, a rank may end with the first row of the next. */
static int64_t share_start(const tdb_batch_options *options, int64_t rows, int64_t worker)
{
    const int64_t size = options->size, ranks = tdb_max(options->ranks, 1);
    const int64_t each =
        options->drop_last ? rows / ranks / size * size : tdb_ceil_div(rows, ranks);
    const int64_t first =
        options->drop_last ? each * options->rank : part_of(rows, options->rank, ranks);
    const int64_t before = part_of(tdb_ceil_div(each, size), worker, tdb_max(options->workers, 1));
    return first + tdb_min(tdb_times(before, size), each);
}

static tdb_status start(tdb_cursor *cursor, const void *context)
{
    batch_cursor *c = (batch_cursor *)cursor;
    const request *r = context;
    const tdb_batch_options *options = r->options;
    const tdb_job *job = cursor->plan.job;
    tdb_arena *arena = &cursor->plan.arena;
    const int64_t rows = cursor->root->shape[0];
    tdb_row_source *sources = tdb_arena_zero(arena, r->count * sizeof *sources);
    if (!sources || !(c->parts = tdb_arena_zero(arena, r->count * sizeof *c->parts)) ||
        !(c->rooms = tdb_arena_zero(arena, r->count * sizeof *c->rooms)))
        return TDB_ENOMEM;
    c->next = share_start(options, rows, options->worker);
    c->epoch = (tdb_epoch){{rows},
                           tdb_min(options->size, rows),
                           share_start(options, rows, options->worker + 1L),
                           tdb_max((int64_t)job->memory / LOAD_SHARE, 1),
                           r->count,
                           sources,
                           cursor->plan.is_remote};
    if (c->next == c->epoch.end)
        return TDB_OK;
    if (options->shuffle)
        c->epoch.order = tdb_shuffled_order(rows, options->run ? options->run : TDB_USUAL_RUN,
                                            options->seed, options->epoch);
    c->loads[0].epoch = c->loads[1].epoch = &c->epoch;
    c->current = &c->loads[0];
    c->coming = &c->loads[1];
    c->reads_ahead = !cursor->plan.txn->writer;
    tdb_job_init(&c->own_job, &(tdb_options){.threads = job->threads, .memory = job->memory},
                 job->directory);
    for (size_t i = 0; i < r->count; i++)
        TDB_TRY(plan_source(c, i ? tdb_fix(r->values[i]) : cursor->root, &sources[i]));
    TDB_TRY(tdb_plan_prepare(&cursor->plan));
    for (size_t i = 0; i < r->count; i++)
        tdb_row_source_measure(&sources[i]);
    return TDB_OK;
}

static tdb_status check_share(const char *what, int number, int among)
{
    return among >= 0 && number >= 0 && number < tdb_max(among, 1)
               ? TDB_OK
               : TDB_FAIL(TDB_EINVAL, "there is no %s %d among %d", what, number, among);
}

static tdb_status check_request(const request *r)
{
    const tdb_batch_options *options = r->options;
    if (!r->count || !options || options->size < 1 || options->run < 0)
        return TDB_FAIL(TDB_EINVAL, "a batch has at least one tensor and one row, as does a run");
    TDB_TRY(check_share("rank", options->rank, options->ranks));
    TDB_TRY(check_share("worker", options->worker, options->workers));
    TDB_TRY(tdb_check_results(r->count, r->values));
    for (size_t i = 0; i < r->count; i++) {
        const tdb_expr *x = r->values[i];
        TDB_TRY(tdb_check_numbers(x));
        if (!x->rank)
            return TDB_FAIL(TDB_ESHAPE, "a single value has no rows");
        if (x->shape[0] != r->values[0]->shape[0])
            return TDB_FAIL(TDB_ESHAPE, "the tensors of a batch have %lld and %lld rows",
                            (long long)r->values[0]->shape[0], (long long)x->shape[0]);
    }
    return TDB_OK;
}

tdb_status tdb_cursor_batches(size_t count, tdb_expr *const *values,
                              const tdb_batch_options *options, tdb_cursor **cursor)
{
    const request r = {count, values, options};
    *cursor = NULL;
    TDB_TRY(check_request(&r));
    tdb_txn *txn = values[0]->txn;
    TDB_RETURN_REWOUND(
        txn, tdb_cursor_open(tdb_fix(values[0]), sizeof(batch_cursor), release, start, &r, cursor));
}

/* ---- Reading ahead ---- */

/* It gives up the file's pages itself, so that a caller who pauses holds back no writer. */
static tdb_status fill_coming(void *context)
{
    batch_cursor *c = context;
    return tdb_plan_pause(&c->base.plan, tdb_load_fill(c->coming, c->current, &c->own_job,
                                                       c->current->first + c->current->count));
}

static tdb_status read_ahead(batch_cursor *c)
{
    if (!c->reads_ahead || c->current->first + c->current->count == c->epoch.end)
        return TDB_OK;
    TDB_TRY(tdb_plan_resume(&c->base.plan));
    c->deputy = tdb_deputy_start(fill_coming, c);
    return c->deputy ? TDB_OK : tdb_plan_pause(&c->base.plan, TDB_OK);
}

static tdb_status next_load(batch_cursor *c)
{
    tdb_plan *plan = &c->base.plan;
    if (!c->deputy) {
        TDB_TRY(tdb_plan_resume(plan));
        return tdb_plan_pause(plan, tdb_load_fill(c->current, c->current, plan->job, c->next));
    }
    while (!tdb_deputy_is_done_by(c->deputy, tdb_next_report_time()))
        TDB_TRY(tdb_job_report(plan->job, "reading", 0, 0));
    tdb_load *spent = c->current;
    tdb_deputy *deputy = c->deputy;
    c->current = c->coming;
    c->coming = spent;
    c->deputy = NULL;
    return tdb_deputy_finish(deputy);
}

/* ---- Batches ---- */

static void set_index(char *indices, tdb_dtype dtype, int64_t place, int64_t value)
{
    if (dtype == TDB_INT32)
        ((int32_t *)indices)[place] = (int32_t)value;
    else
        ((int64_t *)indices)[place] = value;
}

static tdb_status join_fragments(const tdb_row_source *source, tdb_fragment *const *rows,
                                 part_room *room, tdb_batch_part *part)
{
    const int64_t count = room->shape[0];
    size_t entries = 0, done = 0;
    for (int64_t i = 0; i < count; i++)
        for (const tdb_fragment *f = rows[i]; f; f = f->next)
            entries += f->count;
    room->entries = (int64_t)entries;
    const tdb_dtype dtype =
        tdb_max(tdb_max(count, room->shape[1]), room->entries) <= INT32_MAX ? TDB_INT32 : TDB_INT64;
    const size_t size = source->stream->size, width = tdb_dtype_size(dtype);
    if (!TDB_LIST_RESERVE(&room->pointers, ((size_t)count + 1) * width) ||
        !TDB_LIST_RESERVE(&room->columns, entries * width + 1) ||
        !TDB_LIST_RESERVE(&room->values, entries * size + 1))
        return TDB_ENOMEM;
    tdb_map_kernel *widen = tdb_cast_kernel(dtype, source->column_dtype);
    for (int64_t i = 0; i < count; i++) {
        set_index(room->pointers.items, dtype, i, (int64_t)done);
        for (const tdb_fragment *f = rows[i]; f; done += f->count, f = f->next) {
            memcpy(room->values.items + done * size, tdb_fragment_values(f), f->count * size);
            widen(f->count, room->columns.items + done * width, tdb_fragment_columns(f, size),
                  NULL);
        }
    }
    set_index(room->pointers.items, dtype, count, room->entries);
    *part = (tdb_batch_part){{room->values.items, source->stream->dtype, 1, &room->entries},
                             room->pointers.items,
                             room->columns.items,
                             dtype};
    return TDB_OK;
}

tdb_status tdb_cursor_next_batch(tdb_cursor *cursor, const tdb_row_batch **batch)
{
    batch_cursor *c = (batch_cursor *)cursor;
    *batch = NULL;
    TDB_TRY(tdb_cursor_check(cursor, release));
    if (c->next == c->epoch.end)
        return TDB_OK;
    if (c->next >= c->current->first + c->current->count) {
        const tdb_status status = next_load(c);
        if (status && !c->deputy)
            c->current->count = 0;
        TDB_TRY(status ? status : read_ahead(c));
    }
    const tdb_load *load = c->current;
    const int64_t at = c->next - load->first, count = tdb_min(c->epoch.batch, load->count - at);
    for (size_t i = 0; i < c->epoch.count; i++) {
        const tdb_row_source *source = &c->epoch.sources[i];
        const tdb_stream *stream = source->stream;
        part_room *room = &c->rooms[i];
        memcpy(room->shape, stream->shape, sizeof room->shape);
        room->shape[0] = count;
        if (source->sparse)
            TDB_TRY(
                join_fragments(source, (tdb_fragment **)load->held[i] + at, room, &c->parts[i]));
        else
            c->parts[i].values = (tdb_array){load->held[i] + at * source->row_bytes, stream->dtype,
                                             stream->rank, room->shape};
    }
    c->next += count;
    c->batch = (tdb_row_batch){count, load->rows + at, c->epoch.count, c->parts};
    *batch = &c->batch;
    return TDB_OK;
}
