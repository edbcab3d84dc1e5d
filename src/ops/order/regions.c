#include "ops/order/regions.h"

#include "ops/walk.h"

static void whole_except(int rank, const int64_t *shape, const tdb_region *region, tdb_axes axes,
                         tdb_region *result)
{
    tdb_region_whole(result, rank, shape);
    for (int axis = 0; axis < rank; axis++)
        if (tdb_has_axis(axes, axis))
            tdb_region_copy_axis(result, axis, region, axis);
}

void tdb_region_widen(const tdb_region *region, const tdb_expr *x, tdb_axes axes, tdb_region *wide)
{
    whole_except(x->rank, x->shape, region, ~axes, wide);
}

bool tdb_region_spans(const tdb_region *region, const tdb_expr *x, tdb_axes axes)
{
    tdb_region wide;
    tdb_region_widen(region, x, axes, &wide);
    return tdb_region_equal(region, &wide);
}

tdb_status tdb_plan_part_of_lanes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                  tdb_axes axes, tdb_stream **stream)
{
    tdb_region wide, part;
    tdb_region_widen(region, node, axes, &wide);
    whole_except(region->rank, region->count, region, axes, &part);
    TDB_TRY(tdb_plan_stream(plan, node, &wide, stream));
    return tdb_materialize_part(&part, stream);
}

tdb_status tdb_plan_part_of_sparse_lanes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                         tdb_axes axes, tdb_entry_stream **stream)
{
    tdb_region wide, *part = tdb_arena_alloc(&plan->arena, sizeof *part);
    if (!part)
        return TDB_ENOMEM;
    tdb_region_widen(region, node, axes, &wide);
    whole_except(region->rank, region->count, region, axes, part);
    TDB_TRY(tdb_plan_entries(plan, node, &wide, stream));
    return tdb_select_entries(part, stream);
}
