/* Streams whose values all lie in memory: constants, arrays, and other streams, materialized. */
#include <stdlib.h>

#include "exec/dense/materialize.h"

enum { WHOLE_LINES = 256 }; /* bytes in a run that use cache lines well */

static void read_from_window(tdb_eager_stream *eager)
{
    tdb_stream *stream = &eager->base;
    stream->memory = &eager->window;
    stream->weight = stream->fanout = 1;
    stream->cell_bytes = stream->own_bytes = 0;
}

void tdb_eager_declare(tdb_eager_stream *eager)
{
    const tdb_stream *stream = &eager->base;
    tdb_window_packed(&eager->window, NULL, stream->rank, stream->shape, stream->size);
    read_from_window(eager);
    eager->base.drains = true;
}

tdb_footprint tdb_eager_footprint(const tdb_stream *stream)
{
    return (tdb_footprint){tdb_stream_bytes(stream)};
}

tdb_status tdb_eager_allocate(tdb_eager_stream *eager)
{
    const int64_t bytes = eager->base.class->footprint(&eager->base).kept;
    TDB_TRY(tdb_spill_create(eager->base.plan->job, bytes, &eager->spill));
    eager->window.data = eager->spill.data;
    return TDB_OK;
}

tdb_status tdb_eager_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_window from;
    tdb_window_shift(stream->memory, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

void tdb_eager_release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_eager_stream *)stream)->spill);
}

void tdb_eager_favour_lines(tdb_eager_stream *eager)
{
    tdb_stream *stream = &eager->base;
    for (int axis = 0; axis < stream->rank; axis++) {
        int64_t distance = llabs(eager->window.stride[axis]);
        if (distance == 0 || distance >= WHOLE_LINES)
            continue;
        int64_t run = tdb_min(WHOLE_LINES / distance, stream->shape[axis]);
        stream->chunking.size[axis] = tdb_max(tdb_min(run, stream->plan->tile_cells / 64), 1);
    }
}

static tdb_status plan_window(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                              const tdb_window *whole, tdb_stream **stream)
{
    static const tdb_stream_class class = {"memory", tdb_eager_read};
    tdb_eager_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    tdb_window_select(whole, region, &s->window);
    read_from_window(s);
    tdb_eager_favour_lines(s);
    *stream = &s->base;
    return TDB_OK;
}

/* Also stands in for any node of which no cell is needed. */
tdb_status tdb_plan_constant(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    return plan_window(plan, node, region, &(tdb_window){.data = (char *)&node->value}, stream);
}

tdb_status tdb_plan_array(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                          tdb_stream **stream)
{
    tdb_window whole = {node->array.data};
    memcpy(whole.stride, node->extra, (size_t)node->rank * sizeof *whole.stride);
    return plan_window(plan, node, region, &whole, stream);
}

static tdb_status compute_once(tdb_stream *stream)
{
    tdb_eager_stream *eager = (tdb_eager_stream *)stream;
    TDB_TRY(tdb_eager_allocate(eager));
    return tdb_stream_evaluate(stream->inputs[0], NULL, &eager->window);
}

/* Replace *stream with one that holds a copy of its values. */
static tdb_status hold(tdb_stream **stream)
{
    static const tdb_stream_class class = {"compute once", tdb_eager_read, compute_once,
                                           .release = tdb_eager_release,
                                           .footprint = tdb_eager_footprint};
    tdb_stream *input = *stream;
    if (!input->materialized) {
        tdb_eager_stream *s =
            tdb_stream_create(input->plan, &class, sizeof *s, input->node, input->shape, 1, &input);
        if (!s)
            return TDB_ENOMEM;
        tdb_eager_declare(s);
        tdb_eager_favour_lines(s);
        input->materialized = &s->base;
    }
    *stream = input->materialized;
    return TDB_OK;
}

tdb_status tdb_materialize(tdb_stream **stream)
{
    if (!(*stream)->memory)
        TDB_TRY(hold(stream));
    (*stream)->lasts |= !(*stream)->plan->above.nesting;
    return TDB_OK;
}

tdb_status tdb_plan_packed(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    TDB_TRY(tdb_plan_stream(plan, node, region, stream));
    const tdb_stream *s = *stream;
    if (s->memory && !tdb_window_is_packed(s->memory, s->rank, s->shape, s->size))
        TDB_TRY(hold(stream));
    return tdb_materialize(stream);
}

typedef struct part_stream {
    tdb_stream base;
    tdb_region region;
} part_stream;

static tdb_status read_part(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_region part;
    tdb_window from;
    tdb_region_part(&((const part_stream *)stream)->region, box, &part);
    tdb_window_select(stream->inputs[0]->memory, &part, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

tdb_status tdb_materialize_part(const tdb_region *region, tdb_stream **stream)
{
    static const tdb_stream_class class = {"select", read_part};
    TDB_TRY(tdb_materialize(stream));
    part_stream *s = tdb_stream_create((*stream)->plan, &class, sizeof *s, (*stream)->node,
                                       region->count, 1, stream);
    if (!s)
        return TDB_ENOMEM;
    s->region = *region;
    s->base.cell_bytes = 0;
    *stream = &s->base;
    return TDB_OK;
}
