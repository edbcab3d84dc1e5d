/* What all streams share. */
#include "exec/plan/stream.h"

#include "base/text.h"
#include "exec/plan/foresee.h"

void *tdb_stream_create(tdb_plan *plan, const tdb_stream_class *class, size_t bytes,
                        const tdb_expr *node, const int64_t *shape, int count,
                        tdb_stream *const *inputs)
{
    tdb_stream *stream = tdb_arena_zero(&plan->arena, bytes);
    tdb_stream **own_inputs =
        tdb_arena_copy(&plan->arena, inputs, (size_t)count * sizeof(tdb_stream *));
    if (!stream || !own_inputs || !TDB_LIST_PUSH(&plan->streams, stream))
        return NULL;
    stream->class = class;
    stream->plan = plan;
    stream->node = node;
    stream->dtype = node->dtype;
    stream->size = tdb_dtype_size(node->dtype);
    stream->rank = node->rank;
    for (int axis = 0; axis < node->rank; axis++) {
        stream->shape[axis] = shape[axis];
        stream->chunking.size[axis] = 1;
    }
    stream->count = count;
    stream->inputs = own_inputs;
    stream->weight = stream->fanout = 1;
    int64_t deepest = 0;
    for (int i = 0; i < count; i++) {
        stream->weight = tdb_max(stream->weight, inputs[i]->weight);
        stream->fanout += inputs[i]->fanout;
        stream->cell_bytes += (int64_t)inputs[i]->size;
        stream->own_bytes = tdb_max(stream->own_bytes, inputs[i]->own_bytes);
        deepest = tdb_max(deepest, inputs[i]->cell_bytes);
    }
    stream->cell_bytes += deepest;
    return stream;
}

void tdb_stream_release(tdb_stream *stream)
{
    if (!stream->released && stream->class->release)
        stream->class->release(stream);
    stream->released = true;
}

tdb_status tdb_stream_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    assert(!stream->released && tdb_cells(box->rank, box->count) > 0);
    tdb_window from;
    from.data = NULL;
    if (stream->shared)
        TDB_TRY(tdb_shared_tile(stream, box, &from.data));
    if (!from.data) {
        TDB_TRY_IN_SCRATCH(stream->class->read(stream, box, out));
        return TDB_OK;
    }
    tdb_window_packed(&from, from.data, box->rank, box->count, stream->size);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

tdb_status tdb_stream_fetch(const tdb_stream *stream, const tdb_box *box, char **values)
{
    tdb_window window;
    if (stream->memory) {
        tdb_window_shift(stream->memory, box->rank, box->start, &window);
        *values = window.data;
        if (tdb_window_is_packed(&window, box->rank, box->count, stream->size))
            return TDB_OK;
    } else if (stream->shared) {
        TDB_TRY(tdb_shared_tile(stream, box, values));
        if (*values)
            return TDB_OK;
    }
    if (!(*values = tdb_scratch((size_t)tdb_cells(box->rank, box->count) * stream->size)))
        return TDB_ENOMEM;
    tdb_window_packed(&window, *values, box->rank, box->count, stream->size);
    return tdb_stream_read(stream, box, &window);
}

tdb_status tdb_stream_summarize(const tdb_stream *stream, const tdb_box *box, tdb_summary *summary,
                                tdb_knowledge *known)
{
    *known = TDB_KNOWN_NOTHING;
    return stream->class->summarize ? stream->class->summarize(stream, box, summary, known)
                                    : TDB_OK;
}

tdb_status tdb_refuse_dense(tdb_dtype dtype, int rank, const int64_t *shape)
{
    double bytes = (double)tdb_dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++)
        bytes *= (double)shape[axis];
    return tdb_fail(TDB_ELIMIT,
                    "this needs a dense %s tensor of shape %s, which at %s is too large; take a "
                    "slice, or keep it sparse",
                    tdb_dtype_name(dtype), tdb_shape_format(rank, shape).text,
                    tdb_size_format(bytes).text);
}

int64_t tdb_stream_bytes(const tdb_stream *stream)
{
    return tdb_times(tdb_cells(stream->rank, stream->shape), (int64_t)stream->size);
}

int64_t tdb_stream_memory(const tdb_stream *stream, int64_t cells)
{
    return cells * (stream->cell_bytes + (int64_t)stream->size) + stream->own_bytes;
}

int64_t tdb_stream_work(const tdb_stream *stream, int64_t cells)
{
    const tdb_stream *leaf = stream;
    while (leaf->count && !leaf->memory)
        leaf = leaf->inputs[0];
    return tdb_times(tdb_times(cells, stream->weight), (int64_t)leaf->size);
}

enum { FAULTED_AT_ONCE = 512 << 10, LEAST_FAULTED = 1 << 20, MOST_FAULTED = 32 << 20 };

static tdb_status fault_in(void *context, int64_t index)
{
    const tdb_bytes *buffer = context;
    const size_t first = (size_t)index * FAULTED_AT_ONCE;
    tdb_fault_in((char *)buffer->data + first, tdb_min_size(buffer->size - first, FAULTED_AT_ONCE));
    return TDB_OK;
}

/* Tiles share pages, so in a fresh buffer threads would wait on each other's faults. A large one
 * has its threads far apart, and is better cleared as it is written. */
static tdb_status prepare_buffer(tdb_job *job, void *data, size_t size)
{
    if (size < LEAST_FAULTED || size > MOST_FAULTED ||
        tdb_is_resident((char *)data + size - size / 16))
        return TDB_OK;
    tdb_prefer_huge_pages(data, size);
    return tdb_job_run(job,
                       &(tdb_tasks){fault_in, &(tdb_bytes){data, size},
                                    tdb_ceil_div((int64_t)size, FAULTED_AT_ONCE), "computing"});
}

typedef struct evaluation {
    const tdb_stream *stream;
    const tdb_window *out;
    tdb_tiling tiling;
    int64_t each; /* tiles in a task */
} evaluation;

static tdb_status evaluate_tiles(void *context, int64_t task)
{
    const evaluation *e = context;
    const int64_t end = tdb_min((task + 1) * e->each, e->tiling.grid.pieces);
    for (int64_t index = task * e->each; index < end; index++) {
        tdb_box tile;
        tdb_window part;
        tdb_tiling_tile(&e->tiling, index, &tile, e->out, &part);
        TDB_TRY(tdb_job_poll());
        TDB_TRY(tdb_stream_read(e->stream, &tile, &part));
    }
    return TDB_OK;
}

static tdb_status foresee_tiles(void *context, int64_t task, tdb_foresight sight)
{
    const evaluation *e = context;
    const int64_t end = tdb_min((task + 1) * e->each, e->tiling.grid.pieces);
    for (int64_t index = task * e->each; index < end; index++) {
        tdb_box tile;
        tdb_tiling_tile(&e->tiling, index, &tile, NULL, NULL);
        TDB_TRY(tdb_stream_foresee(e->stream, &tile, sight));
    }
    return TDB_OK;
}

tdb_status tdb_stream_evaluate(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    enum { TASKS_PER_THREAD = 16 };
    const tdb_plan *plan = stream->plan;
    evaluation e;
    e.stream = stream;
    e.out = out;
    tdb_stream_tiling(stream, box, &e.tiling);
    const int64_t tiles = e.tiling.grid.pieces, *count = e.tiling.region.count;
    if (tiles > 1 && tdb_window_is_packed(out, stream->rank, count, stream->size))
        TDB_TRY(prepare_buffer(plan->job, out->data,
                               (size_t)tdb_cells(stream->rank, count) * stream->size));
    /* Threads keep far apart, or each would clear the same fresh huge page. */
    e.each = plan->reads_in_order ? 1 : tdb_max(tiles / TASKS_PER_THREAD / plan->job->threads, 1);
    return tdb_plan_run(
        plan,
        &(tdb_tasks){evaluate_tiles, &e, tdb_ceil_div(tiles, e.each), "computing",
                     tdb_stream_work(stream, tdb_cells(stream->rank, count)),
                     tdb_stream_memory(stream, tdb_tile_cells(stream->rank, count, e.tiling.size))},
        foresee_tiles);
}
