#include "ops/scatter/changes.h"

/* Values that are broadcast are held only once. The indices' axes become one, so either all of
 * them repeat or none is taken to. */
static void cut_repeats(const tdb_expr *values, const tdb_placement *place, tdb_region *region)
{
    if (values->kind != TDB_NODE_VIEW)
        return;
    tdb_axes varying = 0, listed = tdb_all_axes(place->at + place->rank) & ~tdb_all_axes(place->at);
    for (int axis = 0; axis < values->operands[0]->rank; axis++)
        if (values->map[axis].axis >= 0 && values->shape[values->map[axis].axis] > 1)
            varying |= (tdb_axes)1 << values->map[axis].axis;
    varying |= varying & listed ? listed : 0;
    for (int axis = 0; axis < values->rank; axis++)
        if (!tdb_has_axis(varying, axis))
            region->count[axis] = region->step[axis] = 1;
}

tdb_status tdb_changes_plan(tdb_plan *plan, tdb_changes *c, int count, tdb_expr *const *nodes,
                            tdb_region *region)
{
    c->count = tdb_cells(c->place.rank, region->count + c->place.at);
    cut_repeats(nodes[0], &c->place, region);
    for (int i = 0; i < count; i++)
        TDB_TRY(tdb_plan_stream(plan, nodes[i], i ? NULL : region, &c->inputs[i]));
    return TDB_OK;
}

static bool needs_copy(const tdb_changes *c)
{
    return !c->inputs[0]->memory || c->place.rank > 1;
}

int64_t tdb_changes_bytes(const tdb_changes *c)
{
    return tdb_plus(needs_copy(c) ? tdb_stream_bytes(c->inputs[0]) : 0,
                    tdb_points_bytes(c->count, c->place.axes));
}

tdb_status tdb_changes_read(tdb_changes *c, tdb_job *job, int rank)
{
    const tdb_stream *values = c->inputs[0];
    tdb_window window;
    if (!needs_copy(c)) {
        window = *values->memory;
    } else {
        TDB_TRY(tdb_spill_create(job, tdb_stream_bytes(values), &c->copy));
        tdb_window_packed(&window, c->copy.data, values->rank, values->shape, values->size);
        TDB_TRY(tdb_stream_evaluate(values, NULL, &window));
    }
    for (int axis = 0; axis < values->rank; axis++)
        window.stride[axis] *= values->shape[axis] > 1;
    tdb_placement_list(&c->place, rank, &window, values->shape, &c->values);
    return tdb_points_read(&c->points, job, rank, c->place.axes, c->count, c->inputs + 1);
}

void tdb_changes_free(tdb_changes *c)
{
    tdb_points_free(&c->points);
    tdb_spill_free(&c->copy);
}
