/* A tile is read with a halo, and is several windows long so that the halo is a small part. */
#include "ops/window/convolve.h"

#include "exec/plan/stream.h"
#include "ops/scan/along.h"

enum { WINDOWS_IN_A_TILE = 8 };

static int axis_of(const tdb_expr *node)
{
    return *(const int *)node->extra;
}

static tdb_status read_convolved(const tdb_stream *stream, const tdb_box *box,
                                 const tdb_window *out)
{
    const int axis = axis_of(stream->node);
    const int64_t size = (int64_t)stream->size, length = stream->inputs[1]->shape[0];
    const int64_t inner = tdb_cells(box->rank - axis - 1, box->count + axis + 1);
    const int64_t outer = tdb_cells(axis, box->count), cells = box->count[axis] * inner;
    tdb_box around = *box, all_weights;
    char *x, *weights;
    around.count[axis] += length - 1;
    tdb_box_whole(&all_weights, 1, &length);
    TDB_TRY(tdb_stream_fetch(stream->inputs[0], &around, &x));
    TDB_TRY(tdb_stream_fetch(stream->inputs[1], &all_weights, &weights));
    const bool in_place = tdb_window_is_packed(out, box->rank, box->count, stream->size);
    char *sums = in_place ? out->data : tdb_scratch((size_t)(outer * cells * size));
    if (!sums)
        return TDB_ENOMEM;
    tdb_convolve_kernel *const convolve = TDB_ISA_PICK(tdb_convolve_cells);
    for (int64_t i = 0; i < outer; i++)
        convolve(stream->dtype, cells, sums + i * cells * size,
                 x + i * around.count[axis] * inner * size, inner, length, weights);
    if (in_place)
        return TDB_OK;
    tdb_window packed;
    tdb_window_packed(&packed, sums, box->rank, box->count, stream->size);
    tdb_copy(box->rank, box->count, stream->size, out, &packed);
    return TDB_OK;
}

/* The other axes give way, first ones first, until a tile with its halo is not too large. */
static void choose_tiles(tdb_stream *stream, int axis, int64_t length)
{
    tdb_chunking *chunking = &stream->chunking;
    const tdb_plan *plan = stream->plan;
    const int64_t most = chunking->strict ? plan->most_cells / 2 : plan->tile_cells;
    int64_t *size = chunking->size;
    size[axis] *= tdb_ceil_div(tdb_min(WINDOWS_IN_A_TILE * length, plan->most_cells), size[axis]);
    const int64_t rows = tdb_min(size[axis], stream->shape[axis]);
    for (int other = 0; other < stream->rank; other++)
        while (other != axis && size[other] > 1 &&
               tdb_tile_cells(stream->rank, stream->shape, size) / rows > most / (rows + length)) {
            size[other] = tdb_ceil_div(size[other], 2);
            chunking->phase[other] %= size[other];
        }
    stream->cell_bytes = (stream->cell_bytes + (int64_t)stream->size) * (2 + length / rows);
}

static tdb_status plan_convolved(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_stream **stream)
{
    static const tdb_stream_class class = {"convolve", read_convolved};
    const int axis = axis_of(node);
    const int64_t length = node->operands[1]->shape[0];
    tdb_region hull = *region, part;
    int64_t end;
    tdb_region_span(region, axis, &hull.start[axis], &end);
    hull.count[axis] = end - hull.start[axis];
    hull.step[axis] = 1;
    tdb_region around = hull;
    around.count[axis] += length - 1;

    tdb_stream *inputs[2];
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &around, &inputs[0]));
    TDB_TRY(tdb_plan_stream(plan, node->operands[1], NULL, &inputs[1]));
    TDB_TRY(tdb_materialize(&inputs[1]));
    if (!(*stream = tdb_stream_create(plan, &class, sizeof **stream, node, hull.count, 2, inputs)))
        return TDB_ENOMEM;
    (*stream)->chunking = inputs[0]->chunking;
    choose_tiles(*stream, axis, length);
    if (region->step[axis] == 1 || region->count[axis] == 1)
        return TDB_OK;
    tdb_region_whole(&part, region->rank, region->count);
    part.start[axis] = region->start[axis] - hull.start[axis];
    part.step[axis] = region->step[axis];
    return tdb_materialize_part(&part, stream);
}

tdb_expr *tdb_convolve(tdb_expr *x, int axis, tdb_expr *weights)
{
    static const tdb_operator runner = {"convolve", plan_convolved};
    TDB_PASS(x);
    TDB_PASS(weights);
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] -= weights->shape[0] - 1;
    const tdb_expr model = {.dtype = x->dtype,
                            .rank = x->rank,
                            .shape = shape,
                            .count = 2,
                            .operands = (tdb_expr *[]){x, weights}};
    return tdb_operator_node(&runner, model, &axis, sizeof axis);
}
