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
    step->answered = stream->class->reads_no_values ? INT64_MAX : 0;
    if (!stream->class->is_answered || !stream->inputs[stream->count - 1]->class->summarize)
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

typedef struct source {
    tdb_plan_step *step;
    tdb_demand demand;
} source;

typedef TDB_LIST(source) source_list;

static void add_demand(tdb_plan_step *step, tdb_demand more)
{
    step->demand.passes = tdb_plus(step->demand.passes, more.passes);
    step->demand.spared = tdb_plus(step->demand.spared, more.spared);
    step->demand.indexed |= more.indexed;
    step->demand.has_halo |= more.has_halo;
}

/* What a step asks of its inputs when `demand` is asked of it. */
static tdb_demand passed_down(const tdb_plan_step *step, tdb_demand demand)
{
    demand = step->stream->drains ? (tdb_demand){1} : demand;
    demand.spared = tdb_max(demand.spared, tdb_times(step->answered, demand.passes));
    return demand;
}

/* List what lies under the tilewise streams from `step` down. Each is read once however many ways
 * lead to it, and is spared only what all of them spare. */
static tdb_status find_sources(const tdb_forecast *f, tdb_plan_step *step, tdb_demand demand,
                               source_list *sources)
{
    for (source *s = sources->items; sources->count && s < sources->items + sources->count; s++)
        if (s->step == step) {
            s->demand.spared = tdb_min(s->demand.spared, demand.spared);
            return TDB_OK;
        }
    if (!step->stream->tilewise)
        return TDB_LIST_PUSH(sources, ((source){step, demand})) ? TDB_OK : TDB_ENOMEM;
    for (int i = 0; i < step->count; i++)
        TDB_TRY(find_sources(f, tdb_step_input(f, step, i), passed_down(step, demand), sources));
    return TDB_OK;
}

/* For a tilewise step, or the first sink of a pass. */
static tdb_status read_together(const tdb_forecast *f, tdb_plan_step *step, const tdb_pass *pass)
{
    source_list sources = {0};
    tdb_status status = pass ? TDB_OK : find_sources(f, step, step->demand, &sources);
    for (int i = 0; pass && i < pass->count && !status; i++) {
        const tdb_plan_step *sink = &f->steps[pass->sinks[i]->place];
        status =
            find_sources(f, tdb_step_input(f, sink, 0), passed_down(sink, sink->demand), &sources);
    }
    for (size_t i = 0; i < sources.count; i++)
        add_demand(sources.items[i].step, sources.items[i].demand);
    tdb_free(sources.items);
    return status;
}

/* Its users have been seen to. */
static tdb_status pass_down(const tdb_forecast *f, tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    const tdb_pass *pass = stream->sink ? stream->sink->pass : NULL;
    if (pass ? pass->sinks[0] == stream : stream->tilewise && step->demand.passes)
        TDB_TRY(read_together(f, step, pass));
    if (stream->rereads)
        add_demand(tdb_step_input(f, step, 0), (tdb_demand){stream->rereads, .indexed = true});
    for (int i = 0; i < step->count; i++) {
        tdb_demand demand = passed_down(step, step->demand);
        demand.indexed |= i == 0 && stream->class->gathers;
        demand.has_halo |= stream->has_halo;
        tdb_step_input(f, step, i)->users++;
        if (!stream->tilewise && !(pass && i == 0))
            add_demand(tdb_step_input(f, step, i), demand);
    }
    return TDB_OK;
}

static void count_blocks(tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    const tdb_scan *scan = tdb_stream_scan(stream);
    if (!(step->region = scan ? scan->region : tdb_stored_region(stream)))
        return;
    const tdb_stored *stored = &stream->node->tensor->now.stored;
    tdb_region region = *step->region, whole;
    tdb_chunk_grid touched = {.pieces = scan ? scan->pages : 0}, all = {.pieces = stored->blocks};
    if (!scan) {
        tdb_region_ascend(&region, NULL);
        tdb_region_whole(&whole, region.rank, stored->schema.shape);
        tdb_chunk_grid_init(&touched, stored, &region);
        tdb_chunk_grid_init(&all, stored, &whole);
    }
    int64_t visits = tdb_times(touched.pieces, step->demand.passes),
            spared = tdb_min(step->demand.spared, visits);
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

static tdb_status describe_step(tdb_plan_step *step, const tdb_stream *stream)
{
    *step = (tdb_plan_step){stream, stream->tilewise ? stream->tilewise : stream->count,
                            .footprint = tdb_stream_footprint(stream)};
    return count_answered(step);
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
        TDB_TRY(describe_step(&f->steps[place], f->plan.streams.items[place]));
    f->root = &f->steps[(x->fill ? &sparse->base : dense)->place];
    f->root->demand.passes = 1;
    for (size_t place = count; place--;) {
        tdb_plan_step *step = &f->steps[place];
        if (step->users || step == f->root || step->stream->sink)
            TDB_TRY(pass_down(f, step));
        count_blocks(step);
    }
    add_up_holdings(f);
    return TDB_OK;
}
