/* Adding by index arrays, to a stream on its way past. */
#include "exec/exec.h"
#include "ops/scatter/changes.h"

typedef struct scatter_stream {
    tdb_stream base;
    tdb_region region;
    int64_t block[TDB_MAX_RANK];
    tdb_changes changes;
} scatter_stream;

static tdb_status read_scatter(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const scatter_stream *s = (const scatter_stream *)stream;
    TDB_TRY(tdb_stream_read(stream->inputs[0], box, out));
    const tdb_scattering *how = (const tdb_scattering *)stream->node->extra;
    tdb_region part, hit, turned;
    tdb_window cells = *out;
    tdb_slab_list values = s->changes.values;
    tdb_grid blocks;
    tdb_region_part(&s->region, box, &part);
    tdb_window_shift(&s->changes.values.window, box->rank, box->start, &values.window);
    turned = part;
    tdb_region_ascend(&turned, &values.window);
    tdb_region_ascend(&part, &cells);
    hit = part;
    for (int axis = 0; axis < box->rank; axis++)
        hit.count[axis] = tdb_has_axis(s->changes.place.axes, axis) ? hit.count[axis] : 1;
    tdb_grid_init(&blocks, &hit, s->block);
    for (int64_t index = 0; index < blocks.pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_grid_piece(&blocks, index, &piece, cell);
        int64_t group = tdb_points_find(&s->changes.points, cell);
        if (group >= 0)
            tdb_points_move(&s->changes.points, group, how->move, stream->dtype, &part, &cells,
                            &values);
    }
    return TDB_OK;
}

static tdb_status prepare_scatter(tdb_stream *stream)
{
    scatter_stream *s = (scatter_stream *)stream;
    tdb_stream_tile(stream->inputs[0], s->block);
    TDB_TRY(tdb_changes_read(&s->changes, stream->plan->job, stream->rank));
    return tdb_points_group(&s->changes.points, stream->plan->job, stream->node->shape, s->block,
                            NULL);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    return (tdb_footprint){tdb_changes_bytes(&((const scatter_stream *)stream)->changes)};
}

static void release_scatter(tdb_stream *stream)
{
    tdb_changes_free(&((scatter_stream *)stream)->changes);
}

static tdb_status plan_scatter(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream)
{
    static const tdb_stream_class class = {"scatter", read_scatter, prepare_scatter,
                                           .release = release_scatter, .footprint = footprint};
    tdb_stream *inputs[TDB_MAX_RANK + 2];
    tdb_changes *c = tdb_arena_zero(&plan->arena, sizeof *c);
    if (!c)
        return TDB_ENOMEM;
    c->place = ((const tdb_scattering *)node->extra)->place;
    c->inputs = inputs + 1;
    tdb_region needed;
    tdb_region_whole(&needed, node->operands[1]->rank, node->operands[1]->shape);
    for (int axis = 0; axis < node->rank; axis++)
        if (!tdb_has_axis(c->place.axes, axis))
            tdb_region_copy_axis(&needed, tdb_placed_axis(&c->place, axis), region, axis);
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], region, inputs));
    TDB_TRY(tdb_changes_plan(plan, c, node->count - 1, node->operands + 1, &needed));
    scatter_stream *s =
        tdb_stream_create(plan, &class, sizeof *s, node, region->count, node->count, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->region = *region;
    s->changes = *c;
    s->changes.inputs = s->base.inputs + 1;
    s->base.chunking = inputs[0]->chunking;
    s->base.weight = inputs[0]->weight;
    s->base.cell_bytes = inputs[0]->cell_bytes;
    *stream = &s->base;
    return TDB_OK;
}

tdb_expr *tdb_scatter_node(const tdb_indexing *indexing, tdb_expr *values, tdb_move move)
{
    static const tdb_operator scatter = {"scatter", plan_scatter, tdb_plan_scatter_entries};
    TDB_PASS(values);
    tdb_expr *x = indexing->x, *operands[TDB_MAX_RANK + 2] = {x, values};
    if (tdb_expr_cells(values) == 0)
        return tdb_computed(x);
    if (x->fill && indexing->rank == 0) {
        tdb_indexing listed = *indexing;
        TDB_BUILD(x->txn, tdb_indexing_lift(&listed));
        return tdb_scatter_node(&listed, tdb_flatten(values), move);
    }
    memcpy(operands + 2, indexing->indices, (size_t)indexing->count * sizeof(tdb_expr *));
    tdb_expr model = {.dtype = x->dtype,
                      .rank = x->rank,
                      .shape = x->shape,
                      .fill = x->fill,
                      .count = indexing->count + 2,
                      .operands = operands};
    const tdb_scattering how = {indexing->place, move};
    tdb_expr *node = tdb_operator_node(&scatter, model, &how, sizeof how);
    tdb_inherit_labels(node, x, 0);
    return node;
}
