/* A block of a part on its way to the result: converted, turned to the member's axes, and routed.
 * Along an axis that the block spans, its cells are gathered into order; otherwise it is scattered.
 */
#include "dataset/dataset.h"
#include "dense/parcel.h"
#include "txn/scales.h"

/* Where a block lands: cells[index] = values. */
typedef struct landing {
    tdb_expr *cells, *values;
    int count;
    tdb_index index[TDB_MAX_RANK];
} landing;

typedef enum goal { TO_RESULT, TO_STORED } goal;

static tdb_route route_of(const tdb_var *m, tdb_side side, int axis, goal to)
{
    const tdb_var_axis *a = &m->axes[axis];
    if (a->grows)
        return (tdb_route){side == TDB_STORED ? 0 : tdb_result_offset(m, axis), 1};
    return !a->dimension     ? TDB_STRAIGHT
           : to == TO_STORED ? a->dimension->overlap
                             : a->dimension->routes[side];
}

static tdb_expr *arranged(const tdb_var *m, tdb_expr *x, const int64_t *start, int64_t *corner)
{
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    TDB_PASS(x);
    for (int axis = 0; axis < m->rank; axis++) {
        const int source = m->axes[axis].source;
        shape[axis] = source < 0 ? 1 : x->shape[source];
        corner[axis] = source < 0 ? 0 : start[source];
        if (source >= 0)
            map[source] = (tdb_axis_map){axis, 0, 1};
    }
    return tdb_view_node(x, m->rank, shape, map);
}

static tdb_expr *pick(tdb_expr *x, tdb_expr *mask)
{
    return tdb_select(x, 1, &(tdb_index){TDB_INDEX_ARRAY, .array = mask});
}

/* Route one axis. *positions is set if the cells along it have to be scattered. */
static tdb_status follow(landing *l, int axis, tdb_route route, int64_t start, int64_t whole,
                         tdb_expr **positions)
{
    tdb_txn *txn = l->values->txn;
    const int64_t count = l->values->shape[axis];
    if (!route.positions) {
        const int64_t first =
            route.start + route.step * (route.step > 0 ? start : start + count - 1);
        l->cells = tdb_narrow(l->cells, axis, first, count);
        l->values = route.step > 0 ? l->values : tdb_flip(l->values, 1, &axis);
    } else if (route.sources && count == whole) {
        l->values = tdb_take(l->values, route.sources, axis);
    } else {
        tdb_expr *all = tdb_narrow(route.positions, 0, start, count);
        tdb_expr *kept = TDB_DO(greater_equal, all, tdb_int(txn, 0));
        TDB_TRY(tdb_expr_status(*positions = pick(all, kept)));
        if ((*positions)->shape[0] < count)
            l->values = tdb_take(l->values, pick(tdb_positions(txn, 1, 0, count), kept), axis);
    }
    return tdb_expr_status(l->values);
}

/* Several index arrays must be neighbours, so their axes go first. */
static void index_by(landing *l, int rank, tdb_expr *const *positions)
{
    int scattered[TDB_MAX_RANK], front[TDB_MAX_RANK], count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (positions[axis]) {
            scattered[count] = axis;
            front[count] = count;
            count++;
        }
    if (count == 1)
        while (l->count < scattered[0])
            l->index[l->count++] =
                (tdb_index){TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED};
    if (count > 1) {
        l->cells = tdb_move_axes(l->cells, count, scattered, front);
        l->values = tdb_move_axes(l->values, count, scattered, front);
    }
    for (int k = 0; k < count; k++) {
        int64_t shape[TDB_MAX_RANK];
        for (int axis = 0; axis < count; axis++)
            shape[axis] = axis == k ? positions[scattered[k]]->shape[0] : 1;
        l->index[l->count++] = (tdb_index){
            TDB_INDEX_ARRAY, .array = tdb_reshape(positions[scattered[k]], count, shape)};
    }
}

static tdb_status land(const tdb_var *m, tdb_side side, goal to, const int64_t *start, landing *l)
{
    int64_t corner[TDB_MAX_RANK] = {0};
    tdb_expr *positions[TDB_MAX_RANK] = {0};
    l->values = tdb_part_convert(m, side, l->values);
    if (side == TDB_INCOMING)
        l->values = arranged(m, l->values, start, corner);
    TDB_TRY(tdb_expr_status(l->values));
    for (int axis = 0; axis < m->rank; axis++)
        TDB_TRY(follow(l, axis, route_of(m, side, axis, to), corner[axis],
                       tdb_part_length(m, side, axis), &positions[axis]));
    index_by(l, m->rank, positions);
    TDB_TRY(tdb_expr_status(l->cells));
    return tdb_expr_status(l->values);
}

/* NULL if no value stands for a missing one. */
static tdb_expr *is_missing(const tdb_var *m, tdb_expr *x)
{
    tdb_scalar value;
    if (m->dtype == TDB_STR || tdb_is_inexact(m->dtype))
        return TDB_DO1(isnan, x);
    return tdb_missing_value(m, &value)
               ? TDB_DO(equal, x, tdb_constant(m->parts[TDB_INCOMING].value->txn, m->dtype, &value))
               : NULL;
}

static tdb_expr *cells_met(const landing *l)
{
    return tdb_nameless(l->count ? tdb_select(l->cells, l->count, l->index) : l->cells);
}

static tdb_status refuse_differing(const tdb_dataset *dataset, const tdb_var *m)
{
    switch (dataset->options.if_exists) {
    case TDB_IF_EXISTS_APPEND:
        return TDB_FAIL(TDB_EINVAL,
                        "it does not have the dimension that grows, and differs from the stored "
                        "tensor; give it that dimension, or leave it out");
    case TDB_IF_EXISTS_UPDATE:
        return TDB_FAIL(TDB_EINVAL,
                        "it is a coordinate, and differs from the stored one; an update "
                        "changes none, so leave it out");
    default:
        return tdb_detailed(TDB_DETAIL_NEEDS_GROUP,
                            tdb_fail(TDB_EINVAL,
                                     "it differs from the stored coordinate '%s', which labels "
                                     "other tensors; use another group, or start again",
                                     m->name));
    }
}

static tdb_expr *is_tolerated(const tdb_var *m, tdb_expr *stored, tdb_expr *incoming)
{
    tdb_expr *apart = tdb_unary("abs", TDB_DO(subtract, tdb_cast(stored, TDB_FLOAT64), incoming));
    return TDB_DO(less_equal, apart, tdb_number(incoming->txn, TDB_FLOAT64, m->tolerance));
}

static tdb_status check(const tdb_dataset *dataset, const tdb_var *m, const int64_t *start,
                        tdb_expr *x)
{
    landing l = {tdb_part_converted(m, TDB_STORED), x};
    bool agree;
    TDB_TRY(land(m, TDB_INCOMING, TO_STORED, start, &l));
    tdb_expr *stored = cells_met(&l);
    tdb_expr *same = TDB_DO(equal, tdb_var_comparable(m, stored), tdb_var_comparable(m, l.values));
    tdb_expr *near =
        m->tolerance ? is_tolerated(m, stored, l.values) : tdb_var_times_near(m, stored, l.values);
    tdb_expr *gap = is_missing(m, stored), *other_gap = is_missing(m, l.values);
    if (near)
        same = TDB_DO(logical_or, same, near);
    if (gap)
        same =
            TDB_DO(logical_or, same,
                   tdb_apply(m->merges ? TDB_OP_logical_or : TDB_OP_logical_and, gap, other_gap));
    TDB_TRY(tdb_read(tdb_reduce("all", same, NULL), &agree, sizeof agree));
    return agree ? TDB_OK : refuse_differing(dataset, m);
}

tdb_status tdb_block_write(const tdb_var *m, tdb_side side, const int64_t *start, tdb_expr *x)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_tensor_find(x->txn, TDB_WRITE, m->target, &tensor));
    if (side == TDB_INCOMING) {
        TDB_TRY(tdb_scales_prune(tensor));
        TDB_TRY(tdb_scales_announce(m, side, tensor));
    }
    landing l = {tdb_bare_node(tensor), x};
    TDB_TRY(land(m, side, TO_RESULT, start, &l));
    if (!tdb_expr_cells(l.values))
        return TDB_OK;
    tdb_expr *gap = m->merges && side == TDB_INCOMING ? is_missing(m, l.values) : NULL;
    return tdb_assign(l.cells, l.count, l.index,
                      gap ? tdb_where(gap, cells_met(&l), l.values) : l.values);
}

bool tdb_block_form(const tdb_var *m, const tdb_stored *target, tdb_parcel_form *form)
{
    const tdb_part *part = &m->parts[TDB_INCOMING];
    if (!tdb_takes_parcels(&target->schema) || part->value->fill || part->unpacks ||
        part->conversion || part->value->dtype != target->schema.dtype || m->merges)
        return false;
    const tdb_scale scale = tdb_part_scale(m, TDB_INCOMING);
    tdb_form_of_stored(target, form);
    form->scale_factor = scale.factor;
    form->add_offset = scale.offset;
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_route route = route_of(m, TDB_INCOMING, axis, TO_RESULT);
        if (m->axes[axis].source != axis || route.positions || route.step != 1)
            return false;
        form->corner[axis] = route.start;
    }
    return true;
}

tdb_status tdb_block_take(tdb_dataset *dataset, tdb_var *m, const int64_t *start, tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(x));
    if (dataset->stage == TDB_CHECKING)
        return check(dataset, m, start, x);
    dataset->touched |= m->target == m->name && m->exists;
    return tdb_block_write(m, TDB_INCOMING, start, x);
}
