/* What a plan would read and hold. It asks for the summaries that a run would, and no values. */
#include "exec/explain/explain.h"
#include "exec/reduce/folding.h"
#include "sparse/sparse.h"

static bool is_step_of(const void *step, const void *stream)
{
    return ((const tdb_plan_step *)step)->stream == stream;
}

static uint64_t hash_of(const void *stream)
{
    return tdb_hash(&stream, sizeof stream, 0);
}

static tdb_plan_step *step_of(const tdb_forecast *f, const void *stream)
{
    return tdb_table_find(&f->steps, hash_of(stream), is_step_of, stream);
}

/* Its second input is asked for summaries only. */
static bool is_shortcut(const tdb_stream *stream)
{
    return tdb_is_elementwise(stream->node) && stream->class->summarize;
}

/* Entries are counted unpacked, and by an estimate from above. */
static int64_t held_bytes(const tdb_stream *stream)
{
    if (stream->class->keeps)
        return tdb_times(((const tdb_entry_stream *)stream)->estimate,
                         (int64_t)((size_t)stream->rank * sizeof(int64_t) + stream->size));
    return stream->memory && stream->class->prepare ? tdb_stream_bytes(stream) : 0;
}

static tdb_status add_step(tdb_forecast *f, const tdb_stream *stream)
{
    tdb_plan_step *step = tdb_arena_alloc(&f->plan.arena, sizeof *step);
    int count = is_shortcut(stream) ? 1 : stream->count;
    tdb_plan_step **inputs = tdb_arena_alloc(&f->plan.arena, (size_t)count * sizeof *inputs);
    if (!step || !inputs)
        return TDB_ENOMEM;
    *step = (tdb_plan_step){stream, count, inputs};
    for (int i = 0; i < count; i++)
        inputs[i] = step_of(f, stream->inputs[i]);
    step->held = held_bytes(stream);
    if (stream->node->kind == TDB_NODE_STORED && !stream->count && !stream->memory) {
        const tdb_scan *scan = tdb_stream_scan(stream);
        step->region = scan                           ? scan->region
                       : tdb_stream_is_sparse(stream) ? NULL
                                                      : tdb_leaf_region(stream);
    }
    return tdb_table_add(&f->steps, hash_of(stream), step) ? TDB_OK : TDB_ENOMEM;
}

typedef struct survey {
    const tdb_stream *stream;
    const tdb_folding *folding; /* NULL if values are wanted, which takes all to be the same */
    tdb_tiling tiling;
    atomic_int_fast64_t answered;
} survey;

static tdb_status survey_tile(void *context, int64_t index)
{
    survey *s = context;
    tdb_box tile;
    tdb_tiling chunks;
    tdb_summary summary;
    tdb_knowledge known;
    tdb_tiling_tile(&s->tiling, index, &tile, NULL, NULL);
    TDB_TRY(tdb_stream_summarize(s->stream, &tile, &summary, &known));
    if (known != TDB_KNOWN_EXACTLY || !(s->folding ? tdb_folding_takes_summary(s->folding, &summary)
                                                   : summary.min.b == summary.max.b))
        return TDB_OK;
    tdb_tiling_init(&chunks, &tile, s->stream->grain.size, s->stream->grain.phase);
    s->answered += chunks.grid.pieces;
    return TDB_OK;
}

/* The number of chunks under `stream` that its summaries answer for. */
static tdb_status count_answered(const tdb_stream *stream, const tdb_folding *folding,
                                 int64_t *answered)
{
    survey s = {stream, folding};
    tdb_stream_tiling(stream, NULL, &s.tiling);
    TDB_TRY(tdb_job_run(stream->plan->job,
                        &(tdb_tasks){survey_tile, &s, s.tiling.grid.pieces, "reading summaries",
                                     tdb_stream_bytes(stream)}));
    *answered = s.answered;
    return TDB_OK;
}

/* A summary is of a whole tile, or of all pages, so it serves where those have one result. */
static tdb_status count_folded(const tdb_stream *stream, int64_t *answered)
{
    const tdb_stream *input = stream->inputs[0];
    const tdb_scan *scan = tdb_stream_scan(input);
    tdb_folding folding;
    tdb_folding_init(&folding, stream->node);
    if (scan && !tdb_stream_is_sparse(stream) && tdb_cells(stream->rank, stream->shape) == 1)
        *answered =
            scan->pages && tdb_folding_takes_summary(&folding, &scan->summary) ? scan->pages : 0;
    else if (input->class->summarize && tdb_folding_takes_summary(&folding, NULL) &&
             tdb_tile_cells(stream->rank, stream->shape, stream->grain.size) == 1)
        return count_answered(input, &folding, answered);
    return TDB_OK;
}

static void count_blocks(tdb_plan_step *step)
{
    const tdb_stored *stored = &step->stream->node->tensor->now.stored;
    const tdb_scan *scan = tdb_stream_scan(step->stream);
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

/* Its users have been seen to. */
static tdb_status pass_down(tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    int64_t answered = 0, passes = step->held ? 1 : step->passes;
    if (stream->node->kind == TDB_NODE_REDUCE && step->count && !tdb_step_is_wrapper(step))
        TDB_TRY(count_folded(stream, &answered));
    else if (is_shortcut(stream) && stream->dtype == TDB_BOOL)
        TDB_TRY(count_answered(stream, NULL, &answered));
    for (int i = 0; i < step->count; i++) {
        tdb_plan_step *input = step->inputs[i];
        input->users++;
        input->passes += passes;
        input->spared += tdb_max(step->spared, answered * passes);
        input->picked |= (step->picked && !step->held) || (i == 0 && stream->class->picks);
    }
    if (step->region)
        count_blocks(step);
    return TDB_OK;
}

/* What the threads hold together while they read all of a stream. */
static int64_t working_memory(const tdb_stream *stream)
{
    const tdb_job *job = stream->plan->job;
    int64_t size[TDB_MAX_RANK], each;
    if (!tdb_stream_is_sparse(stream)) {
        tdb_stream_tile(stream, size);
        each = tdb_stream_memory(stream, tdb_tile_cells(stream->rank, stream->shape, size));
    } else {
        each = tdb_sorted_memory(((const tdb_entry_stream *)stream)->sorted);
    }
    each = tdb_max(each, 1);
    return each * tdb_job_threads(job, each);
}

/* Results are kept in the order of the plan, in memory for as long as their share lasts. */
static void add_up_memory(tdb_forecast *f)
{
    int64_t working = 0, kept = 0;
    for (size_t i = 0; i < f->plan.streams.count; i++) {
        const tdb_stream *stream = f->plan.streams.items[i];
        tdb_plan_step *step = step_of(f, stream);
        if (!step->passes)
            continue;
        working = tdb_max(working, working_memory(stream));
        step->on_disk = step->held > tdb_job_share(f->plan.job, TDB_SHARE_SPILLS) - kept;
        kept += step->on_disk ? 0 : step->held;
        f->disk = tdb_plus(f->disk, step->on_disk ? step->held : 0);
    }
    f->memory = working + kept;
}

tdb_status tdb_forecast_open(tdb_forecast *f, tdb_expr *x)
{
    tdb_stream *dense = NULL;
    tdb_entry_stream *sparse = NULL;
    *f = (tdb_forecast){0};
    TDB_TRY(tdb_plan_open(&f->plan, x));
    TDB_TRY(x->fill ? tdb_plan_entries(&f->plan, x, NULL, &sparse)
                    : tdb_plan_stream(&f->plan, x, NULL, &dense));
    for (size_t i = 0; i < f->plan.streams.count; i++)
        TDB_TRY(add_step(f, f->plan.streams.items[i]));
    f->root = step_of(f, x->fill ? &sparse->base : dense);
    f->root->passes = 1;
    for (size_t i = f->plan.streams.count; i--;) {
        tdb_plan_step *step = step_of(f, f->plan.streams.items[i]);
        if (step->passes)
            TDB_TRY(pass_down(step));
    }
    add_up_memory(f);
    return TDB_OK;
}

void tdb_forecast_close(tdb_forecast *f)
{
    tdb_table_free(&f->steps);
    tdb_plan_close(&f->plan);
}
