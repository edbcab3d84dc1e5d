/* Streams that read from outside the plan: stored chunks, a caller's source, and positions. */
#include "exec/plan/stream.h"
#include "store/read_ahead.h"

typedef struct leaf_stream {
    tdb_stream base;
    tdb_region region;
} leaf_stream;

static void locate(const tdb_stream *stream, const tdb_box *box, tdb_region *part)
{
    tdb_region_part(&((const leaf_stream *)stream)->region, box, part);
}

static tdb_status plan_leaf(tdb_plan *plan, const tdb_stream_class *class, const tdb_expr *node,
                            const tdb_region *region, const int64_t *chunks, const int64_t *origin,
                            tdb_stream **stream)
{
    leaf_stream *s = tdb_stream_create(plan, class, sizeof *s, node, region->count, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    s->region = *region;
    *stream = &s->base;
    int64_t chunk_cells = chunks ? tdb_tile_cells(node->rank, node->shape, chunks) : 1;
    if (chunk_cells == 1)
        return TDB_OK;
    tdb_chunking *chunking = &s->base.chunking;
    chunking->strict = true;
    for (int axis = 0; axis < node->rank; axis++)
        tdb_chunking_set(chunking, axis, chunks[axis], origin ? origin[axis] : 0,
                         region->start[axis], region->step[axis], region->count[axis]);
    s->base.weight =
        tdb_max(chunk_cells / tdb_tile_cells(node->rank, region->count, chunking->size), 1);
    s->base.own_bytes = 2 * chunk_cells * (int64_t)s->base.size;
    return TDB_OK;
}

static const tdb_stored *stored_of(const tdb_stream *stream)
{
    return &stream->node->tensor->now.stored;
}

/* Whether it is the first box of a stream that is worth a look at the cache, since it reads many
 * chunks. */
static bool opens_a_long_read(const tdb_stream *stream, const tdb_box *box)
{
    enum { MANY_CHUNKS = 16 };
    int64_t chunks = 1;
    for (int axis = 0; axis < box->rank; axis++) {
        if (box->start[axis])
            return false;
        chunks *= tdb_ceil_div(stream->shape[axis], stream->chunking.size[axis]);
    }
    return chunks >= MANY_CHUNKS;
}

static tdb_status read_stored(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_region part;
    locate(stream, box, &part);
    stream->plan->job->counters.cells_read += tdb_cells(box->rank, box->count);
    if (stream->plan->is_remote || tdb_reads_are_cold() || opens_a_long_read(stream, box))
        TDB_TRY(tdb_dense_guess(stored_of(stream), tdb_stored_region(stream), &part));
    return tdb_dense_read(stored_of(stream), &part, out);
}

static tdb_status foresee_stored(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    tdb_region part;
    locate(stream, box, &part);
    return tdb_dense_foresee(stored_of(stream), &part, sight);
}

static tdb_status summarize_stored(const tdb_stream *stream, const tdb_box *box,
                                   tdb_summary *summary, tdb_knowledge *known)
{
    tdb_region part;
    locate(stream, box, &part);
    return tdb_dense_summarize(stored_of(stream), &part, summary, known);
}

static const tdb_stream_class stored_class = {"read", read_stored, .summarize = summarize_stored,
                                              .foresee = foresee_stored};

const tdb_region *tdb_stored_region(const tdb_stream *stream)
{
    return stream->class == &stored_class ? &((const leaf_stream *)stream)->region : NULL;
}

tdb_status tdb_plan_stored(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    TDB_TRY(tdb_patches_flush(node->tensor));
    const tdb_stored *stored = &node->tensor->now.stored;
    int64_t tile[TDB_MAX_RANK];
    tdb_dense_tile(stored, region, plan->most_cells, tile);
    TDB_TRY(plan_leaf(plan, &stored_class, node, region, tile, stored->origin, stream));
    (*stream)->mostly_absent = tdb_dense_mostly_absent(stored, region);
    return TDB_OK;
}

static tdb_status call_source(const tdb_expr *node, const int64_t *start, const int64_t *count,
                              void *out)
{
    const tdb_source *source = &node->source.calls;
    if (!source->concurrent)
        pthread_mutex_lock(node->source.turn);
    tdb_status status = tdb_job_poll();
    if (!status) {
        tdb_fail(TDB_EIO, "an outside source could not be read"); /* unless it says more */
        status = source->read(source->context, start, count, out);
    }
    if (!source->concurrent)
        pthread_mutex_unlock(node->source.turn);
    return status;
}

/* A source reads only whole boxes, so a stride is served from the box around it, in halves if that
 * would be large. `part` is ascending. */
static tdb_status read_around(const tdb_stream *stream, tdb_region *part, const tdb_window *out)
{
    const int rank = part->rank;
    int64_t span[TDB_MAX_RANK];
    int widest = 0;
    for (int axis = 0; axis < rank; axis++) {
        span[axis] = (part->count[axis] - 1) * part->step[axis] + 1;
        widest =
            span[axis] - part->count[axis] > span[widest] - part->count[widest] ? axis : widest;
    }
    int64_t cells = tdb_cells(rank, span), wanted = tdb_cells(rank, part->count);
    if (cells == wanted && tdb_window_is_packed(out, rank, span, stream->size))
        return call_source(stream->node, part->start, span, out->data);
    if (cells > tdb_max(wanted, stream->plan->most_cells)) {
        tdb_region second = *part;
        tdb_window rest = *out;
        second.count[widest] -= part->count[widest] /= 2;
        second.start[widest] += part->count[widest] * part->step[widest];
        rest.data += part->count[widest] * rest.stride[widest];
        TDB_TRY(read_around(stream, part, out));
        return read_around(stream, &second, &rest);
    }
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_window box;
    tdb_window_packed(&box, tdb_scratch((size_t)cells * stream->size), rank, span, stream->size);
    tdb_status status =
        box.data ? call_source(stream->node, part->start, span, box.data) : TDB_ENOMEM;
    for (int axis = 0; axis < rank; axis++)
        box.stride[axis] *= part->step[axis];
    if (!status)
        tdb_copy(rank, part->count, stream->size, out, &box);
    tdb_scratch_release(mark);
    return status;
}

static tdb_status read_source(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_region part;
    tdb_window window = *out;
    locate(stream, box, &part);
    tdb_region_ascend(&part, &window);
    return read_around(stream, &part, &window);
}

tdb_status tdb_plan_source(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    static const tdb_stream_class class = {"source", read_source};
    plan->reads_in_order = true;
    return plan_leaf(plan, &class, node, region, node->source.calls.chunks, NULL, stream);
}

static tdb_status read_position(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_region part;
    locate(stream, box, &part);
    const int64_t first = part.start[0], step = part.step[0], stride = out->stride[0];
    char *at = out->data;
    for (int64_t i = 0, value = first; i < part.count[0]; i++, value += step, at += stride)
        memcpy(at, &value, sizeof value);
    return TDB_OK;
}

tdb_status tdb_plan_position(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    static const tdb_stream_class class = {"positions", read_position};
    return plan_leaf(plan, &class, node, region, NULL, NULL, stream);
}
