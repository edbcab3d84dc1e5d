/* The functions that index along one axis. */
#include "expr/times.h"
#include "ops/group/group.h"
#include "ops/index/indexing.h"
#include "ops/ops.h"

static tdb_status index_axis(tdb_indexing *indexing, tdb_expr *x, tdb_expr *index, int axis)
{
    TDB_TRY(tdb_axis_resolve(x->rank, &axis));
    *indexing = (tdb_indexing){x, {.at = axis}};
    TDB_TRY(tdb_indexing_add(indexing, axis, index, false));
    return tdb_indexing_finish(indexing);
}

/* Each cell of `index` names the cell that has its own place on the other axes. There, `shape` is
 * how far it reaches. */
static tdb_status index_each_cell(tdb_indexing *indexing, tdb_expr *x, tdb_expr *index, int axis,
                                  const int64_t *shape)
{
    TDB_TRY(tdb_axis_resolve(x->rank, &axis));
    if (index->rank != x->rank)
        return TDB_FAIL(TDB_ESHAPE, "indices of shape %s must have as many axes as shape %s",
                        tdb_shape_format(index->rank, index->shape).text,
                        tdb_shape_format(x->rank, x->shape).text);
    *indexing = (tdb_indexing){x};
    for (int other = 0; other < x->rank; other++) {
        if (other != axis && shape[other] > x->shape[other])
            return TDB_FAIL(TDB_ESHAPE, "indices of shape %s reach past shape %s on axis %d",
                            tdb_shape_format(index->rank, index->shape).text,
                            tdb_shape_format(x->rank, x->shape).text, other);
        TDB_TRY(tdb_indexing_add(
            indexing, other,
            other == axis ? index : tdb_positions(x->txn, x->rank, other, shape[other]),
            other != axis));
    }
    return tdb_indexing_finish(indexing);
}

tdb_expr *tdb_take(tdb_expr *x, tdb_expr *indices, int axis)
{
    TDB_PASS(x);
    TDB_PASS(indices);
    tdb_indexing indexing;
    if (indices->dtype == TDB_BOOL) /* as in NumPy, they are 0 and 1 here, and no mask */
        indices = tdb_cast(indices, TDB_UINT8);
    TDB_BUILD(x->txn, index_axis(&indexing, x, indices, axis));
    return tdb_gather_node(&indexing);
}

tdb_expr *tdb_take_along_axis(tdb_expr *x, tdb_expr *indices, int axis)
{
    TDB_PASS(x);
    TDB_PASS(indices);
    tdb_indexing indexing;
    TDB_BUILD(x->txn, index_each_cell(&indexing, x, indices, axis, x->shape));
    tdb_expr *taken = tdb_gather_node(&indexing);
    tdb_inherit_labels(taken, x, (tdb_axes)1 << (axis < 0 ? axis + x->rank : axis));
    return taken;
}

static tdb_expr *with_added(const tdb_indexing *indexing, tdb_expr *source)
{
    source = tdb_convert(source, indexing->x->dtype);
    return tdb_scatter_node(indexing, tdb_fit_to(source, indexing->rank, indexing->shape),
                            TDB_MOVE_ADD);
}

/* Whether many slices of a sparse source go into few, which is a sum by group. */
static bool adds_by_group(const tdb_indexing *indexing, const tdb_expr *source)
{
    const tdb_expr *x = indexing->x;
    const int axis = indexing->place.at;
    return tdb_has_zero_fill(source) && tdb_expr_cells(source) && indexing->place.rank == 1 &&
           source->rank == x->rank && tdb_shape_equal(x->rank, source->shape, indexing->shape) &&
           x->shape[axis] <= tdb_min(source->shape[axis] / 2, INT32_MAX) && !x->words;
}

static tdb_expr *with_sums_added(const tdb_indexing *indexing, tdb_expr *source)
{
    tdb_expr *x = indexing->x;
    const int axis = indexing->place.at;
    tdb_expr *codes = tdb_lay_along(tdb_cast(indexing->indices[0], TDB_INT32), x->rank, &axis);
    tdb_expr *sums = tdb_sum_by_codes(tdb_convert(source, x->dtype), indexing->place.axes, codes,
                                      x->shape[axis]);
    if (!x->fill)
        sums = tdb_todense(sums);
    return tdb_cast(TDB_DO(add, x, tdb_is_inexact(x->dtype) ? sums : tdb_cast(sums, x->dtype)),
                    x->dtype);
}

tdb_expr *tdb_index_add(tdb_expr *x, tdb_expr *index, tdb_expr *source, int axis)
{
    TDB_PASS(x);
    TDB_PASS(index);
    tdb_indexing indexing;
    source = tdb_lengths_to_add(source, x);
    TDB_PASS(source);
    TDB_BUILD(x->txn, index_axis(&indexing, x, index, axis));
    return (adds_by_group(&indexing, source) ? with_sums_added : with_added)(&indexing, source);
}

/* As in PyTorch, the indices may be shorter than either tensor on any axis. */
tdb_expr *tdb_scatter_add(tdb_expr *x, tdb_expr *index, tdb_expr *source, int axis)
{
    TDB_PASS(x);
    TDB_PASS(index);
    source = tdb_lengths_to_add(source, x);
    TDB_PASS(source);
    tdb_indexing indexing;
    TDB_BUILD(x->txn, index_each_cell(&indexing, x, index, axis, index->shape));
    for (int other = 0; other < index->rank && source->rank == index->rank; other++)
        if (source->shape[other] > index->shape[other])
            source = tdb_narrow(source, other, 0, index->shape[other]);
    return with_added(&indexing, source);
}
