/* Streams whose values all lie in memory: constants, arrays, and spools of other streams. */
#include <stdlib.h>

#include "exec/stream.h"

enum { WHOLE_LINES = 256 }; /* bytes in a run that use cache lines well */

typedef struct memory_stream {
    tdb_stream base;
    tdb_window window;
    tdb_spill spill;
} memory_stream;

static tdb_status read_memory(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_window from;
    tdb_window_shift(stream->memory, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

static tdb_status fill_spool(tdb_stream *stream)
{
    memory_stream *spool = (memory_stream *)stream;
    TDB_TRY(tdb_spill_create(stream->plan->job, tdb_stream_bytes(stream), &spool->spill));
    spool->window.data = spool->spill.data;
    return tdb_stream_evaluate(stream->inputs[0], NULL, &spool->window);
}

static void release_spool(tdb_stream *stream)
{
    tdb_spill_free(&((memory_stream *)stream)->spill);
}

static const tdb_stream_class memory_class = {"memory", read_memory};
static const tdb_stream_class spool_class = {"spool", read_memory, fill_spool,
                                             .release = release_spool};

static void adopt_window(memory_stream *s)
{
    tdb_stream *stream = &s->base;
    stream->memory = &s->window;
    stream->weight = stream->fanout = 1;
    stream->cell_bytes = stream->own_bytes = 0;
    for (int axis = 0; axis < stream->rank; axis++) {
        int64_t distance = llabs(s->window.stride[axis]);
        if (distance && distance < WHOLE_LINES)
            stream->grain.size[axis] =
                tdb_max(tdb_min(tdb_min(WHOLE_LINES / distance, stream->shape[axis]),
                                stream->plan->tile_cells / 64),
                        1);
    }
}

static tdb_status plan_window(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                              const tdb_window *whole, tdb_stream **stream)
{
    memory_stream *s =
        tdb_stream_create(plan, &memory_class, sizeof *s, node, region->count, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    tdb_window_select(whole, region, &s->window);
    adopt_window(s);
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

tdb_status tdb_spool(tdb_stream **stream)
{
    tdb_stream *input = *stream;
    if (!input->memory && !input->spool) {
        memory_stream *s = tdb_stream_create(input->plan, &spool_class, sizeof *s, input->node,
                                             input->shape, 1, &input);
        if (!s)
            return TDB_ENOMEM;
        tdb_window_packed(&s->window, NULL, input->rank, input->shape, input->size);
        adopt_window(s);
        input->spool = &s->base;
    }
    *stream = input->memory ? input : input->spool;
    return TDB_OK;
}
