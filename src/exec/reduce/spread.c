/* Giving each cell the value of its group: the map of a fold by group, run backwards. The values
 * are computed once, and the cells are never kept. */
#include <math.h>

#include "exec/reduce/group_map.h"

typedef struct spread_stream {
    tdb_stream base; /* inputs: the values in row-major order, then each key's codes */
    tdb_group_map map;
    tdb_scalar absent;
} spread_stream;

static tdb_partial all_values(const tdb_stream *stream)
{
    static const int64_t origin[TDB_MAX_RANK];
    return (tdb_partial){stream->rank, origin, stream->inputs[0]->shape};
}

static tdb_status read_spread(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const spread_stream *s = (const spread_stream *)stream;
    const tdb_partial values = all_values(stream);
    tdb_slots slots;
    tdb_window packed;
    TDB_TRY(tdb_slots_of_tile(&s->map, &values, box, &slots));
    char *cells = tdb_window_is_packed(out, box->rank, box->count, stream->size)
                      ? out->data
                      : tdb_scratch((size_t)tdb_cells(box->rank, box->count) * stream->size);
    if (!cells)
        return TDB_ENOMEM;
    TDB_ISA_PICK(tdb_slot_kernels)
        ->spread(&slots, stream->size, cells, stream->inputs[0]->memory->data, &s->absent);
    tdb_window_packed(&packed, cells, box->rank, box->count, stream->size);
    if (cells != out->data)
        tdb_copy(box->rank, box->count, stream->size, out, &packed);
    return TDB_OK;
}

static void look_up(const tdb_stream *stream, const tdb_columns *at, char *out)
{
    const spread_stream *s = (const spread_stream *)stream;
    const tdb_partial values = all_values(stream);
    int64_t places[TDB_STRIP], origin = 0;
    tdb_slots_of_entries(&s->map, &values, at, places);
    TDB_ISA_PICK(tdb_slot_kernels)
        ->spread(&(tdb_slots){1, at->count, 1, &origin, places}, stream->size, out,
                 stream->inputs[0]->memory->data, &s->absent);
}

static bool is_row_major(const tdb_stream *stream)
{
    tdb_window strides = *stream->memory;
    strides.data = NULL;
    return tdb_window_is_packed(&strides, stream->rank, stream->shape, stream->size);
}

static tdb_status plan_values(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                              tdb_stream **values)
{
    tdb_expr *x = node->operands[0];
    tdb_region part = *region;
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(tdb_grouped_axes(node->extra), axis)) {
            part.start[axis] = 0;
            part.count[axis] = x->shape[axis];
            part.step[axis] = 1;
        }
    TDB_TRY(tdb_plan_stream(plan, x, &part, values));
    if ((*values)->memory && !is_row_major(*values)) { /* any stream that copies will do */
        tdb_region_whole(&part, x->rank, (*values)->shape);
        TDB_TRY(tdb_materialize_part(&part, values));
    }
    return tdb_materialize(values);
}

static tdb_status plan_spread(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_stream **stream)
{
    static const tdb_stream_class class = {"spread", read_spread, .look_up = look_up};
    const tdb_grouping *grouping = node->extra;
    tdb_stream *inputs[1 + TDB_MAX_RANK];
    TDB_TRY(plan_values(plan, node, region, inputs));
    for (int k = 0; k < grouping->count; k++) {
        tdb_region part = *region;
        for (int axis = 0; axis < node->rank; axis++)
            if (!tdb_has_axis(grouping->keys[k].axes, axis)) {
                part.start[axis] = 0;
                part.count[axis] = 1;
            }
        TDB_TRY(tdb_plan_stream(plan, node->operands[1 + k], &part, &inputs[1 + k]));
    }
    spread_stream *s =
        tdb_stream_create(plan, &class, sizeof *s, node, region->count, node->count, inputs);
    if (!s)
        return TDB_ENOMEM;
    *stream = &s->base;
    s->base.cell_bytes += 2 * sizeof(int64_t);
    s->absent = tdb_scalar_cast(node->dtype, TDB_FLOAT64, &(double){NAN});
    s->map.axes = tdb_grouped_axes(grouping);
    s->map.count = grouping->count;
    for (int k = 0; k < grouping->count; k++) {
        s->map.keys[k] = (tdb_planned_key){grouping->keys[k], tdb_group_axis(&grouping->keys[k]),
                                           .codes = inputs[1 + k]};
        if (!inputs[1 + k]->memory) {
            static const tdb_stream_class by_tiles = {"spread", read_spread};
            s->base.class = &by_tiles;
        }
    }
    return TDB_OK;
}

tdb_expr *tdb_spread_node(tdb_expr *values, const tdb_grouping *grouping, tdb_expr *const *operands)
{
    static const tdb_operator runner = {"spread", plan_spread};
    tdb_expr *all[1 + TDB_MAX_RANK] = {values = tdb_todense(values)};
    int64_t shape[TDB_MAX_RANK];
    TDB_PASS(values);
    for (int axis = 0; axis < values->rank; axis++)
        shape[axis] =
            (tdb_has_axis(tdb_grouped_axes(grouping), axis) ? operands[0] : values)->shape[axis];
    for (int k = 0; k < grouping->count; k++)
        all[1 + k] = operands[grouping->keys[k].codes];
    tdb_expr *node = tdb_operator_node(&runner,
                                       (tdb_expr){.dtype = values->dtype,
                                                  .rank = values->rank,
                                                  .shape = shape,
                                                  .count = 1 + grouping->count,
                                                  .operands = all},
                                       grouping, sizeof *grouping);
    for (int axis = 0; axis < node->rank; axis++)
        if (!tdb_has_axis(tdb_grouped_axes(grouping), axis))
            tdb_inherit_axis(node, axis, values, axis);
    return node;
}
