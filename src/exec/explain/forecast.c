#include "exec/explain/explain.h"
#include "sparse/sparse.h"

/* ---- What is read ---- */

typedef struct survey {
    const tdb_stream *stream;
    tdb_tiling tiling;
    atomic_int_fast64_t answered;
} survey;

static tdb_status survey_tile(void *context, int64_t index)
{
    survey *s = context;
    const tdb_chunking *chunking = &s->stream->inputs[0]->chunking;
    tdb_box tile;
    tdb_tiling chunks;
    bool answered;
    tdb_tiling_tile(&s->tiling, index, &tile, NULL, NULL);
    TDB_TRY(s->stream->class->is_answered(s->stream, &tile, &answered));
    tdb_tiling_init(&chunks, &tile, chunking->size, chunking->phase);
    s->answered += answered ? chunks.grid.pieces : 0;
    return TDB_OK;
}

static tdb_status count_answered(tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    if (step->answered >= 0)
        return TDB_OK;
    step->answered = stream->class->reads_no_values ? INT64_MAX : 0;
    if (!stream->class->is_answered || (stream->sink && !stream->inputs[0]->class->summarize))
        return TDB_OK;
    const tdb_stream *input = stream->inputs[0];
    survey s = {stream};
    tdb_box whole;
    tdb_box_whole(&whole, input->rank, input->shape);
    if (stream->sink)
        tdb_tiling_init(&s.tiling, &whole, stream->sink->tile, stream->sink->phase);
    else
        tdb_stream_tiling(stream, NULL, &s.tiling);
    TDB_TRY(
        tdb_job_run(stream->plan->job, &(tdb_tasks){survey_tile, &s, s.tiling.grid.pieces,
                                                    "reading summaries", tdb_stream_bytes(input)}));
    step->answered = s.answered;
    return TDB_OK;
}

typedef struct reading {
    tdb_plan_step *step;
    int64_t spared;
    bool indexed;
} reading;

typedef TDB_LIST(reading) reading_list;

/* List what lies under the tilewise streams from `r` down. Each is read once however many ways lead
 * to it, and is spared only what all of them spare. */
static tdb_status find_sources(const tdb_forecast *f, reading r, reading_list *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        if (sources->items[i].step == r.step) {
            sources->items[i].spared = tdb_min(sources->items[i].spared, r.spared);
            return TDB_OK;
        }
    if (!r.step->stream->tilewise)
        return TDB_LIST_PUSH(sources, r) ? TDB_OK : TDB_ENOMEM;
    r.step->passes++;
    TDB_TRY(count_answered(r.step));
    for (int i = 0; i < r.step->count; i++)
        TDB_TRY(find_sources(
            f,
            (reading){tdb_step_input(f, r.step, i), tdb_max(r.spared, r.step->answered), r.indexed},
            sources));
    return TDB_OK;
}

static tdb_status read_together(const tdb_forecast *f, int count, const reading *readings);

static tdb_status read_pass(const tdb_forecast *f, const tdb_pass *pass)
{
    reading readings[TDB_MOST_SINKS];
    for (int i = 0; i < pass->count; i++) {
        tdb_plan_step *sink = &f->steps[pass->sinks[i]->place];
        TDB_TRY(count_answered(sink));
        readings[i] = (reading){tdb_step_input(f, sink, 0), sink->answered};
    }
    return read_together(f, pass->count, readings);
}

static tdb_status read_step(const tdb_forecast *f, reading r)
{
    tdb_plan_step *step = r.step;
    const tdb_stream *stream = step->stream;
    const tdb_pass *pass = stream->sink ? stream->sink->pass : NULL;
    const bool pass_is_counted = pass && step->answered >= 0;
    step->spared = tdb_plus(step->spared, r.spared);
    step->indexed |= r.indexed;
    if (step->passes++ && stream->drains)
        return TDB_OK;
    if (stream->looks_ahead && step->passes == 1)
        TDB_TRY(read_together(f, 1, &(reading){tdb_step_input(f, step, 0), .indexed = true}));
    if (pass && !pass_is_counted)
        TDB_TRY(read_pass(f, pass));
    TDB_TRY(count_answered(step));
    for (int i = pass ? 1 : 0; i < step->count; i++) {
        const reading input = {
            tdb_step_input(f, step, i), tdb_max(stream->drains ? 0 : r.spared, step->answered),
            (r.indexed && !stream->drains) || (i == 0 && stream->class->gathers)};
        TDB_TRY(read_together(f, 1, &input));
    }
    return TDB_OK;
}

static tdb_status read_together(const tdb_forecast *f, int count, const reading *readings)
{
    reading_list sources = {0};
    tdb_status status = TDB_OK;
    for (int i = 0; i < count && !status; i++)
        status = find_sources(f, readings[i], &sources);
    for (size_t i = 0; i < sources.count && !status; i++)
        status = read_step(f, sources.items[i]);
    tdb_free(sources.items);
    return status;
}

static void count_blocks(tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    const tdb_scan *scan = tdb_stream_scan(stream);
    if (!(step->region = scan ? scan->region : tdb_stored_region(stream)))
        return;
    const tdb_stored *stored = &stream->node->tensor->now.stored;
    tdb_region region = *step->region, whole;
    tdb_grid touched = {.pieces = scan ? scan->pages : 0}, all = {.pieces = stored->blocks};
    if (!scan) {
        tdb_region_ascend(&region, NULL);
        tdb_region_whole(&whole, region.rank, stored->schema.shape);
        tdb_grid_init(&touched, &region, stored->schema.chunks);
        tdb_grid_init(&all, &whole, stored->schema.chunks);
    }
    int64_t visits = tdb_times(touched.pieces, step->passes),
            spared = tdb_min(step->spared, visits);
    step->blocks = (tdb_block_counts){visits - spared, spared, all.pieces - touched.pieces};
}

/* ---- What is held ---- */

/* What the threads hold together while they read all of a stream, or run its pass. */
static int64_t threads_memory(const tdb_stream *stream)
{
    int64_t size[TDB_MAX_RANK], each;
    if (stream->sink && stream->sink->pass) {
        each = tdb_pass_task_memory(stream->sink->pass);
    } else if (tdb_stream_is_sparse(stream)) {
        each = tdb_sorted_memory(((const tdb_entry_stream *)stream)->sorted);
    } else {
        tdb_stream_tile(stream, size);
        each = tdb_stream_memory(stream, tdb_tile_cells(stream->rank, stream->shape, size));
    }
    each = tdb_max(each, 1);
    return each * tdb_job_threads(stream->plan->job, each);
}

typedef struct holdings {
    int64_t memory, disk;
} holdings;

/* Hold so many bytes until step `until` is prepared, where a spill would. Returns whether that is
 * on disk. */
static bool hold(tdb_forecast *f, holdings *now, int64_t bytes, size_t until)
{
    const bool on_disk = !tdb_spill_fits(f->plan.job, now->memory, bytes);
    int64_t *total = on_disk ? &now->disk : &now->memory;
    *total = tdb_plus(*total, bytes);
    if (until != TDB_UNTIL_CLOSED) {
        total = on_disk ? &f->steps[until].freed_disk : &f->steps[until].freed_memory;
        *total = tdb_plus(*total, bytes);
    }
    return on_disk;
}

static void add_up_holdings(tdb_forecast *f)
{
    holdings now = {0};
    int64_t threads = 0;
    for (size_t place = 0; place < f->plan.streams.count; place++) {
        tdb_plan_step *step = &f->steps[place];
        const tdb_stream *stream = step->stream;
        const tdb_pass *pass = stream->sink ? stream->sink->pass : NULL;
        step->on_disk = hold(f, &now, step->footprint.kept, stream->last_use);
        hold(f, &now, step->footprint.transient,
             pass ? pass->sinks[pass->count - 1]->place : place);
        threads = tdb_max(threads, threads_memory(stream)); /* scratch memory is kept for reuse */
        f->intermediate = tdb_max(f->intermediate, tdb_plus(now.memory, now.disk));
        f->memory = tdb_max(f->memory, now.memory + step->footprint.buffers + threads);
        f->disk = tdb_max(f->disk, now.disk);
        now.memory -= step->freed_memory;
        now.disk -= tdb_min(step->freed_disk, now.disk);
    }
}

static void describe_step(tdb_plan_step *step, const tdb_stream *stream)
{
    *step = (tdb_plan_step){stream, stream->tilewise ? stream->tilewise : stream->count,
                            .answered = -1, .footprint = tdb_stream_footprint(stream)};
}

tdb_status tdb_forecast_open(tdb_forecast *f, tdb_expr *x)
{
    tdb_stream *dense = NULL;
    tdb_entry_stream *sparse = NULL;
    *f = (tdb_forecast){0};
    TDB_TRY(tdb_plan_open(&f->plan, x));
    TDB_TRY(x->fill ? tdb_plan_entries(&f->plan, x, NULL, &sparse)
                    : tdb_plan_stream(&f->plan, x, NULL, &dense));
    TDB_TRY(tdb_plan_schedule(&f->plan));
    const size_t count = f->plan.streams.count;
    if (!(f->steps = tdb_arena_alloc(&f->plan.arena, count * sizeof *f->steps)))
        return TDB_ENOMEM;
    for (size_t place = 0; place < count; place++)
        describe_step(&f->steps[place], f->plan.streams.items[place]);
    f->root = &f->steps[(x->fill ? &sparse->base : dense)->place];
    TDB_TRY(read_together(f, 1, &(reading){f->root}));
    for (tdb_plan_step *step = f->steps; step < f->steps + count; step++) {
        for (int i = 0; step->passes && i < step->count; i++)
            tdb_step_input(f, step, i)->users++;
        count_blocks(step);
    }
    add_up_holdings(f);
    return TDB_OK;
}
