/* Tensors joined along an axis: each box is read from the parts that it overlaps. */
#include "exec/plan/foresee.h"

typedef struct concat_stream {
    tdb_stream base;
    int64_t *ends; /* of each input, along the axis */
} concat_stream;

/* Without `out`, the parts are only foreseen. */
static tdb_status visit_parts(const tdb_stream *stream, const tdb_box *box, const tdb_window *out,
                              tdb_foresight sight)
{
    const int64_t *ends = ((const concat_stream *)stream)->ends;
    const int axis = stream->node->axis;
    int part = 0;
    for (int high = stream->count - 1; part < high;) {
        int middle = (part + high) / 2;
        if (ends[middle] <= box->start[axis])
            part = middle + 1;
        else
            high = middle;
    }
    tdb_box inner = *box;
    for (int64_t at = box->start[axis], end = at + box->count[axis]; at < end; at = ends[part++]) {
        inner.start[axis] = at - (part ? ends[part - 1] : 0);
        inner.count[axis] = tdb_min(end, ends[part]) - at;
        if (!out) {
            TDB_TRY(tdb_stream_foresee(stream->inputs[part], &inner, sight));
            continue;
        }
        tdb_window window = *out;
        window.data += (at - box->start[axis]) * window.stride[axis];
        TDB_TRY(tdb_stream_read(stream->inputs[part], &inner, &window));
    }
    return TDB_OK;
}

static tdb_status read_concat(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    return visit_parts(stream, box, out, TDB_EXPECT_VALUES);
}

static tdb_status foresee_concat(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    return visit_parts(stream, box, NULL, sight);
}

int tdb_concat_next(const tdb_expr *node, const tdb_region *region, tdb_concat_walk *walk,
                    tdb_region *inner)
{
    const int axis = node->axis;
    int64_t step = region->step[axis], left = region->count[axis] - walk->done;
    if (left == 0)
        return -1;
    int64_t at = region->start[axis] + walk->done * step;
    while (at < walk->offset)
        walk->offset -= node->operands[--walk->part]->shape[axis];
    while (at >= walk->offset + node->operands[walk->part]->shape[axis])
        walk->offset += node->operands[walk->part++]->shape[axis];
    *inner = *region;
    at = inner->start[axis] = at - walk->offset;
    int64_t length = node->operands[walk->part]->shape[axis];
    walk->done += inner->count[axis] =
        tdb_min(left, step > 0 ? tdb_ceil_div(length - at, step) : at / -step + 1);
    return walk->part;
}

tdb_status tdb_plan_concat(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    static const tdb_stream_class class = {"join", read_concat, .foresee = foresee_concat};
    tdb_stream **inputs = tdb_arena_alloc(&plan->arena, (size_t)node->count * sizeof(tdb_stream *));
    int64_t *ends = tdb_arena_alloc(&plan->arena, (size_t)node->count * sizeof *ends);
    if (!inputs || !ends)
        return TDB_ENOMEM;
    int count = 0, longest = 0;
    tdb_concat_walk walk = {0};
    tdb_region inner;
    for (int part; (part = tdb_concat_next(node, region, &walk, &inner)) >= 0; count++) {
        TDB_TRY(tdb_plan_stream(plan, node->operands[part], &inner, &inputs[count]));
        ends[count] = walk.done;
        longest =
            inputs[count]->shape[node->axis] > inputs[longest]->shape[node->axis] ? count : longest;
    }
    if (count == 1) {
        *stream = inputs[0];
        return TDB_OK;
    }

    /* Along the axis, the cuts follow the longest part. */
    tdb_chunking chunking = inputs[longest]->chunking;
    int64_t size = chunking.size[node->axis], before = longest ? ends[longest - 1] : 0;
    chunking.phase[node->axis] = (chunking.phase[node->axis] + size - before % size) % size;
    TDB_TRY(tdb_chunking_merge(plan, &chunking, node->rank, region->count,
                               ~((tdb_axes)1 << node->axis), count, inputs));

    concat_stream *s =
        tdb_stream_create(plan, &class, sizeof *s, node, region->count, count, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->ends = ends;
    s->base.chunking = chunking;
    s->base.fanout = s->base.cell_bytes = 0; /* one part is read at a time */
    for (int i = 0; i < count; i++) {
        s->base.fanout = tdb_max(s->base.fanout, inputs[i]->fanout + 1);
        s->base.cell_bytes = tdb_max(s->base.cell_bytes, inputs[i]->cell_bytes);
    }
    *stream = &s->base;
    return TDB_OK;
}
