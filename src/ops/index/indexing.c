#include "ops/index/indexing.h"

static tdb_expr *within_axis(tdb_expr *index, int axis, int64_t length)
{
    tdb_txn *txn = index->txn;
    tdb_expr *wide = tdb_astype(index, TDB_INT64), *end = tdb_int(txn, length);
    tdb_expr *valid = TDB_DO(less, index, end);
    if (!tdb_is_unsigned(index->dtype)) {
        valid = TDB_DO(logical_and, valid, TDB_DO(greater_equal, index, tdb_int(txn, -length)));
        wide = TDB_DO(add, wide,
                      TDB_DO(bitwise_and, TDB_DO(right_shift, wide, tdb_int(txn, 63)), end));
    }
    return tdb_require(wide, valid, index, TDB_EINDEX, "index ",
                       " is out of range for axis %d of length %lld", axis, (long long)length);
}

tdb_status tdb_indexing_add(tdb_indexing *indexing, int axis, tdb_expr *index, bool trusted)
{
    TDB_TRY(tdb_expr_status(index));
    if (tdb_dtype_kind(index->dtype) != TDB_KIND_INT && tdb_expr_cells(index))
        return TDB_FAIL(TDB_ETYPE, "indices must be integers, not %s",
                        tdb_dtype_name(index->dtype));
    index = tdb_expr_cells(index) ? index : tdb_astype(index, TDB_INT64);
    TDB_TRY(tdb_expr_status(index));
    indexing->place.axes |= (tdb_axes)1 << axis;
    index = trusted ? index : within_axis(index, axis, indexing->x->shape[axis]);
    return tdb_expr_status(indexing->indices[indexing->count++] = index);
}

tdb_status tdb_indexing_finish(tdb_indexing *indexing)
{
    const tdb_expr *x = indexing->x;
    tdb_placement *place = &indexing->place;
    int64_t shape[TDB_MAX_RANK];
    for (int k = 0; k < indexing->count; k++) {
        const tdb_expr *index = indexing->indices[k];
        tdb_status status = tdb_shape_broadcast(&place->rank, shape, index->rank, index->shape);
        if (status)
            return tdb_error_prefix(status, "the index arrays do not fit together: ");
    }
    for (int k = 0; k < indexing->count; k++)
        TDB_TRY(tdb_expr_status(indexing->indices[k] =
                                    tdb_broadcast_to(indexing->indices[k], place->rank, shape)));
    if ((indexing->rank = x->rank - indexing->count + place->rank) > TDB_MAX_RANK)
        return tdb_shape_check(indexing->rank, NULL);
    memcpy(indexing->shape + place->at, shape, (size_t)place->rank * sizeof *shape);
    for (int axis = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(place->axes, axis))
            indexing->shape[tdb_placed_axis(place, axis)] = x->shape[axis];
        else if (x->shape[axis] == 0 && tdb_cells(place->rank, shape))
            return TDB_FAIL(TDB_EINDEX, "no index is in range for axis %d of length 0", axis);
    return TDB_OK;
}

tdb_status tdb_indexing_lift(tdb_indexing *indexing)
{
    indexing->indices[0] = tdb_expand_dims(indexing->indices[0], 1, (int[]){0});
    TDB_TRY(tdb_expr_status(indexing->indices[0]));
    return tdb_indexing_finish(indexing);
}

void tdb_placement_split(const tdb_placement *place, const tdb_expr *x, const tdb_region *region,
                         tdb_region *of_tensor, tdb_region *of_indices)
{
    tdb_region_whole(of_tensor, x->rank, x->shape);
    for (int axis = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(place->axes, axis))
            tdb_region_copy_axis(of_tensor, axis, region, tdb_placed_axis(place, axis));
    of_indices->rank = place->rank;
    for (int axis = 0; axis < place->rank; axis++)
        tdb_region_copy_axis(of_indices, axis, region, place->at + axis);
}

void tdb_placement_list(const tdb_placement *place, int rank, const tdb_window *selection,
                        const int64_t *shape, tdb_slab_list *list)
{
    *list = (tdb_slab_list){{selection->data}};
    for (int axis = 0; axis < rank; axis++)
        if (!tdb_has_axis(place->axes, axis))
            list->window.stride[axis] = selection->stride[tdb_placed_axis(place, axis)];
    for (int axis = place->at; axis < place->at + place->rank; axis++)
        list->step = shape[axis] > 1 ? selection->stride[axis] : list->step;
}

/* A vector of indices that lies along another dimension gives the selection that one. */
static bool picks_along(const tdb_indexing *indexing, int axis)
{
    if (indexing->count != 1 || indexing->place.rank != 1)
        return false;
    const char *own = indexing->indices[0]->dims[0];
    return !own || tdb_axis_named(indexing->x, own) == axis;
}

tdb_expr *tdb_selection_node(const tdb_indexing *indexing, const tdb_operator *reader, int indices)
{
    const tdb_placement *place = &indexing->place;
    tdb_expr *x = indexing->x, *operands[TDB_MAX_RANK + 1] = {x};
    memcpy(operands + 1, indexing->indices, (size_t)indexing->count * sizeof(tdb_expr *));
    tdb_expr model = {.dtype = x->dtype,
                      .rank = indexing->rank,
                      .shape = (int64_t *)indexing->shape,
                      .fill = x->fill,
                      .words = x->words,
                      .count = indices + 1,
                      .operands = operands};
    tdb_expr *node = tdb_operator_node(reader, model, place, sizeof *place);
    TDB_PASS(node);
    for (int axis = 0; axis < place->rank; axis++)
        tdb_inherit_axis(node, place->at + axis, operands[1], axis);
    for (int axis = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(place->axes, axis))
            tdb_inherit_axis(node, tdb_placed_axis(place, axis), x, axis);
        else if (picks_along(indexing, axis))
            tdb_inherit_picks(node, place->at, x, axis, operands[1]);
    tdb_inherit_origin(node, x);
    return node;
}
