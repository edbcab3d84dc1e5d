/* Writing and adding by index arrays, to the chunks that they hit. */
#include "exec/exec.h"
#include "ops/scatter/changes.h"

typedef struct update {
    tdb_changes changes; /* in the tensor's coordinates */
    tdb_move move;
    tdb_stored *tensor;
    tdb_region slab; /* ascending, and one cell long on the indexed axes */
    tdb_zone slab_chunks;
} update;

static tdb_status update_chunk(void *context, int64_t task)
{
    const update *u = context;
    const tdb_points *points = &u->changes.points;
    const int64_t pieces = u->slab_chunks.grid.pieces, group = task / pieces;
    const int64_t point = points->order[points->groups[group].first];
    int64_t cell[TDB_MAX_RANK];
    tdb_box piece;
    tdb_region part, inside;
    tdb_chunk_edit edit;
    tdb_zone_piece(&u->slab_chunks, task % pieces, &piece, cell);
    tdb_region_part(&u->slab, &piece, &part);
    for (int k = 0; k < points->axis_count; k++)
        cell[points->axes[k]] =
            tdb_zone_place(&u->slab_chunks, points->axes[k], points->at[k][point]);
    if (!tdb_chunk_region(u->tensor, cell, &inside)) /* its points are in the other zone */
        return TDB_OK;
    TDB_TRY(tdb_chunk_edit_begin(&edit, u->tensor, cell));
    TDB_TRY(tdb_chunk_edit_load(&edit));
    for (int k = 0; k < points->axis_count; k++)
        tdb_region_copy_axis(&part, points->axes[k], &edit.region, points->axes[k]);
    inside = part;
    for (int axis = 0; axis < part.rank; axis++)
        inside.start[axis] -= edit.region.start[axis];
    tdb_window cells;
    tdb_slab_list values = u->changes.values;
    tdb_window_select(&edit.values, &inside, &cells);
    tdb_window_shift(&u->changes.values.window, piece.rank, piece.start, &values.window);
    tdb_points_move(points, group, u->move, u->tensor->schema.dtype, &part, &cells, &values);
    return tdb_chunk_edit_end(&edit);
}

static tdb_status update_zone(update *u, bool in_tail, tdb_job *job, int64_t bytes)
{
    const tdb_schema *schema = &u->tensor->schema;
    tdb_points *points = &u->changes.points;
    tdb_zone *zone = &u->slab_chunks;
    int64_t phase[TDB_MAX_RANK];
    for (int k = 0; k < points->axis_count; k++)
        u->slab.start[points->axes[k]] = tdb_zone_start(u->tensor, in_tail, points->axes[k]);
    tdb_zone_init(zone, u->tensor, &u->slab, in_tail);
    if (!zone->grid.pieces)
        return TDB_OK;
    for (int axis = 0; axis < schema->rank; axis++)
        phase[axis] = u->tensor->origin[axis] % zone->chunks[axis];
    TDB_TRY(tdb_points_group(points, job, schema->shape, zone->chunks, phase));
    return tdb_job_run(job, &(tdb_tasks){update_chunk, u, points->group_count * zone->grid.pieces,
                                         "writing", bytes, tdb_chunk_edit_memory(u->tensor)});
}

/* Carry the changes from the axes of `view` to those of the tensor that it shows. */
static void see_through(update *u, const tdb_expr *view)
{
    const tdb_points seen = u->changes.points;
    const tdb_window values = u->changes.values.window;
    tdb_points *points = &u->changes.points;
    tdb_region whole = u->slab;
    tdb_view_operand_region(view, &whole, &u->slab);
    points->rank = u->slab.rank;
    points->axis_count = 0;
    for (int axis = 0; axis < points->rank; axis++) {
        const tdb_axis_map map = view->map[axis];
        u->changes.values.window.stride[axis] = map.axis < 0 ? 0 : values.stride[map.axis];
        for (int k = 0; k < seen.axis_count; k++)
            if (seen.axes[k] == map.axis) {
                for (int64_t i = 0; i < seen.count; i++)
                    seen.at[k][i] = map.start + map.step * seen.at[k][i];
                points->axes[points->axis_count] = axis;
                points->at[points->axis_count++] = seen.at[k];
            }
    }
}

static tdb_status update_chunks(tdb_plan *plan, update *u, const tdb_indexing *indexing,
                                tdb_tensor *tensor, tdb_expr *values)
{
    const tdb_expr *target = indexing->x;
    tdb_expr *nodes[TDB_MAX_RANK + 1] = {values};
    tdb_stream *inputs[TDB_MAX_RANK + 1];
    tdb_region needed;
    u->changes.inputs = inputs;
    tdb_region_whole(&needed, values->rank, values->shape);
    for (int k = 0; k < indexing->count; k++)
        nodes[k + 1] = indexing->indices[k];
    TDB_TRY(tdb_patches_flush(tensor));
    TDB_TRY(tdb_changes_plan(plan, &u->changes, indexing->count + 1, nodes, &needed));
    TDB_TRY(tdb_plan_prepare(plan));
    TDB_TRY(tdb_changes_read(&u->changes, plan->job, target->rank));

    tdb_region_whole(&u->slab, target->rank, target->shape);
    for (int axis = 0; axis < target->rank; axis++)
        u->slab.count[axis] = tdb_has_axis(indexing->place.axes, axis) ? 1 : target->shape[axis];
    if (target->kind == TDB_NODE_VIEW)
        see_through(u, target);
    tdb_region_ascend(&u->slab, &u->changes.values.window);

    tdb_descriptor next = tensor->now;
    u->tensor = &next.stored;
    tdb_status status = update_zone(u, false, plan->job, tdb_expr_bytes(values));
    if (!status && next.stored.tail.open)
        status = update_zone(u, true, plan->job, 0);
    return tdb_tensor_update(tensor, &next, status);
}

tdb_status tdb_scatter_in_place(const tdb_indexing *indexing, tdb_expr *values, tdb_move move)
{
    for (int k = 0; k < indexing->count; k++)
        TDB_TRY(tdb_expr_check(indexing->indices[k]));
    if (indexing->x->fill && indexing->rank == 0) {
        tdb_indexing listed = *indexing;
        TDB_TRY(tdb_indexing_lift(&listed));
        return tdb_scatter_in_place(&listed, tdb_flatten(values), move);
    }
    tdb_plan plan;
    update u = {{indexing->place}, move};
    tdb_status status = tdb_plan_open(&plan, values);
    if (!status)
        status = indexing->x->fill ? tdb_update_pages(&plan, indexing, values, move)
                                   : update_chunks(&plan, &u, indexing,
                                                   tdb_view_base(indexing->x)->tensor, values);
    tdb_changes_free(&u.changes);
    tdb_plan_close(&plan);
    return status;
}
