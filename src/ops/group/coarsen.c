/* Groups that are blocks of neighbours. */
#include "ops/group/group.h"

static const tdb_grouper grouper = {"coarsen", tdb_reduce_divided};

static tdb_status check_block(const tdb_expr *x, int axis, int64_t length, tdb_boundary boundary)
{
    if (length < 1 || length > TDB_MAX_LENGTH)
        return TDB_FAIL(TDB_EINVAL,
                        "a block of coarsen has from 1 to 2^62 cells along an axis, not %lld",
                        (long long)length);
    if (boundary == TDB_BOUNDARY_EXACT && x->shape[axis] % length)
        return TDB_FAIL(TDB_ESHAPE,
                        "blocks of %lld do not divide axis %d of shape %s; give "
                        "boundary=\"trim\" or \"pad\"",
                        (long long)length, axis, tdb_shape_format(x->rank, x->shape).text);
    return TDB_OK;
}

/* A block is labelled by the mean of its labels. Text has none. */
static tdb_status label_blocks(const tdb_expr *x, int axis, tdb_division *division)
{
    tdb_expr *labels;
    TDB_TRY(tdb_labels_of(x, axis, &labels));
    if (!labels || labels->dtype == TDB_STR || division->width == 1)
        return TDB_OK;
    const tdb_division blocks = {1, division->groups, division->width};
    division->labels =
        tdb_reduce("mean", tdb_divide(&grouper, tdb_unlabelled(labels), 1, &blocks), NULL);
    tdb_inherit_origin(division->labels, labels);
    return tdb_expr_status(division->labels);
}

tdb_expr *tdb_coarsen(tdb_expr *x, int count, const tdb_window_side *sides, tdb_boundary boundary)
{
    TDB_PASS(x);
    tdb_division divisions[TDB_MAX_RANK];
    int axes[TDB_MAX_RANK];
    if ((unsigned)boundary > TDB_BOUNDARY_PAD)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "%d is no boundary of coarsen", (int)boundary);
    TDB_BUILD(x->txn, tdb_side_axes(x, count, sides, axes));
    for (int i = 0; i < count; i++) {
        const int axis = axes[i];
        const int64_t length = sides[i].length;
        if (sides[i].centered)
            return TDB_REFUSE(x->txn, TDB_EINVAL, "a block of coarsen cannot be centered");
        TDB_BUILD(x->txn, check_block(x, axis, length, boundary));
        if (boundary == TDB_BOUNDARY_TRIM)
            x = tdb_narrow(x, axis, 0, x->shape[axis] - x->shape[axis] % length);
        TDB_PASS(x);
        divisions[i] =
            (tdb_division){(tdb_axes)1 << axis, tdb_ceil_div(x->shape[axis], length), length};
        TDB_BUILD(x->txn, label_blocks(x, axis, &divisions[i]));
    }
    return tdb_divide(&grouper, x, count, divisions);
}
