/* Views. Slices and flips become the region that is asked of the operand, and so cost nothing; what
 * is left here is to reorder, add and drop axes, and to repeat along broadcast ones. */
#include "exec/plan/foresee.h"

typedef struct view_stream {
    tdb_stream base;
    bool repeats;
} view_stream;

static void find_inner(const tdb_stream *stream, const tdb_box *box, tdb_box *inner)
{
    inner->rank = stream->inputs[0]->rank;
    for (int axis = 0; axis < inner->rank; axis++) {
        const int own = stream->node->map[axis].axis;
        inner->start[axis] = own < 0 ? 0 : box->start[own];
        inner->count[axis] = own < 0 ? 1 : box->count[own];
    }
}

static tdb_status read_view(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const tdb_stream *input = stream->inputs[0];
    const tdb_axis_map *map = stream->node->map;
    tdb_box inner;
    tdb_window turned = {out->data};
    find_inner(stream, box, &inner);
    for (int axis = 0; axis < input->rank; axis++)
        turned.stride[axis] = map[axis].axis < 0 ? 0 : out->stride[map[axis].axis];
    if (!((const view_stream *)stream)->repeats)
        return tdb_stream_read(input, &inner, &turned);

    tdb_window held;
    if (input->memory) {
        tdb_window_shift(input->memory, inner.rank, inner.start, &held);
    } else {
        TDB_TRY(tdb_stream_fetch(input, &inner, &held.data));
        tdb_window_packed(&held, held.data, inner.rank, inner.count, stream->size);
    }
    tdb_window spread = {held.data};
    for (int axis = 0; axis < input->rank; axis++)
        if (map[axis].axis >= 0)
            spread.stride[map[axis].axis] = held.stride[axis];
    tdb_copy(box->rank, box->count, stream->size, out, &spread);
    return TDB_OK;
}

static tdb_status summarize_view(const tdb_stream *stream, const tdb_box *box, tdb_summary *summary,
                                 tdb_knowledge *known)
{
    tdb_box inner;
    find_inner(stream, box, &inner);
    return ((const view_stream *)stream)->repeats
               ? TDB_OK
               : tdb_stream_summarize(stream->inputs[0], &inner, summary, known);
}

static tdb_status foresee_view(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    tdb_box inner;
    find_inner(stream, box, &inner);
    return tdb_stream_foresee(stream->inputs[0], &inner, sight);
}

bool tdb_view_operand_region(const tdb_expr *view, const tdb_region *region, tdb_region *inner)
{
    bool only_selects = (inner->rank = view->operands[0]->rank) == view->rank;
    for (int axis = 0; axis < inner->rank; axis++) {
        tdb_axis_map m = view->map[axis];
        inner->start[axis] = m.axis < 0 ? m.start : m.start + m.step * region->start[m.axis];
        inner->count[axis] = m.axis < 0 ? 1 : region->count[m.axis];
        inner->step[axis] = inner->count[axis] > 1 ? m.step * region->step[m.axis] : 1;
        only_selects &= m.axis == axis;
    }
    return only_selects;
}

tdb_status tdb_plan_view(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                         tdb_stream **stream)
{
    static const tdb_stream_class class = {"view", read_view, .summarize = summarize_view,
                                           .foresee = foresee_view};
    enum { MANY_REPEATS = 64 };
    tdb_region inner;
    tdb_stream *input;
    bool only_selects = tdb_view_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, only_selects ? stream : &input));
    if (only_selects)
        return TDB_OK;

    /* A broadcast operand is computed once: whole, or if it is large and has few repeats, by
     * tiles that take in all of them. */
    int64_t repeats = tdb_cells(region->rank, region->count) / tdb_cells(inner.rank, inner.count);
    int64_t chunk_cells = tdb_tile_cells(input->rank, input->shape, input->chunking.size);
    bool large = tdb_stream_bytes(input) > tdb_job_share(plan->job, TDB_SHARE_BLOCK);
    bool in_tiles = large && !input->memory && tdb_times(repeats, chunk_cells) <= plan->most_cells;
    if (repeats > 1 && !in_tiles)
        TDB_TRY(tdb_materialize(&input));

    view_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->repeats = repeats > 1;
    tdb_chunking *chunking = &s->base.chunking;
    chunking->strict = input->chunking.strict || (s->repeats && in_tiles);
    for (int axis = 0; in_tiles && axis < node->rank; axis++)
        chunking->size[axis] = region->count[axis];
    /* Cells in memory that are each used many times are cheap in any box, and so leave the choice
     * of tiles to other operands. */
    const bool has_no_say = input->memory && repeats >= MANY_REPEATS;
    for (int axis = 0; axis < input->rank && !has_no_say; axis++)
        if (node->map[axis].axis >= 0) {
            chunking->size[node->map[axis].axis] = input->chunking.size[axis];
            chunking->phase[node->map[axis].axis] = input->chunking.phase[axis];
        }
    *stream = &s->base;
    return TDB_OK;
}
