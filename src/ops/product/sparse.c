#include "ops/product/sparse.h"

void tdb_factor_regions(const tdb_expr *node, const tdb_region *region, tdb_region *left,
                        tdb_region *right)
{
    const int rows = node->rank - 2, columns = node->rank - 1;
    *left = *right = *region;
    left->start[columns] = right->start[rows] = 0;
    left->step[columns] = right->step[rows] = 1;
    left->count[columns] = right->count[rows] = node->operands[0]->shape[columns];
}

static tdb_expr *with_batches(tdb_expr *x, const int64_t *shape)
{
    int64_t full[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        full[axis] = axis < x->rank - 2 ? shape[axis] : x->shape[axis];
    return tdb_broadcast_to(x, x->rank, full);
}

static tdb_expr *product_node(const tdb_operator *runner, tdb_dtype factors, tdb_expr *a,
                              tdb_expr *b, const int64_t *shape)
{
    tdb_dtype wide = tdb_widest_dtype(factors);
    tdb_expr *operands[] = {with_batches(tdb_cast(a, factors), shape),
                            with_batches(tdb_cast(b, factors), shape)};
    tdb_expr model = {.dtype = wide,
                      .rank = a->rank,
                      .shape = (int64_t *)shape,
                      .fill = b->fill ? tdb_number(a->txn, wide, 0) : NULL,
                      .count = 2,
                      .operands = operands};
    return tdb_cast(tdb_operator_node(runner, model, NULL, 0), a->dtype);
}

tdb_expr *tdb_weighted_sum(tdb_expr *x, tdb_expr *vector, int axis)
{
    tdb_dtype wide = tdb_widest_dtype(x->dtype);
    tdb_expr *weights = tdb_cast(tdb_swapaxes(vector, -1, -2), wide);
    TDB_PASS(weights);
    if (tdb_check_names_meet(weights, x)) /* the axes of a product meet by position */
        weights = tdb_with_dims(weights, weights->rank, (const char *[TDB_MAX_RANK]){0});
    tdb_expr *terms = TDB_DO(multiply, weights, tdb_cast(x, wide));
    return tdb_cast(tdb_todense(tdb_reduce("sum", terms, &(tdb_reduction){1, &axis, true})),
                    x->dtype);
}

tdb_expr *tdb_sparse_matmul(tdb_expr *a, tdb_expr *b, const int64_t *shape)
{
    const int rank = a->rank;
    tdb_dtype wide = tdb_widest_dtype(a->dtype);
    if (a->fill && b->fill)
        return product_node(&tdb_sparse_times_sparse, wide, a, b, shape);
    if (a->fill && shape[rank - 1] == 1 && b->shape[rank - 2] > TDB_LONGEST_HELD_VECTOR)
        return tdb_weighted_sum(a, b, -1);
    if (a->fill)
        return product_node(&tdb_sparse_times_dense,
                            tdb_working_dtype(a->dtype) == TDB_FLOAT32 ? TDB_FLOAT32 : wide, a, b,
                            shape);
    if (shape[rank - 2] == 1)
        return tdb_weighted_sum(b, a, -2);
    int64_t turned[TDB_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        turned[axis] = shape[axis < rank - 2 ? axis : 2 * rank - 3 - axis];
    a = tdb_swapaxes(a, -1, -2);
    b = tdb_swapaxes(b, -1, -2);
    TDB_PASS(a);
    TDB_PASS(b);
    return tdb_swapaxes(tdb_sparse_matmul(b, a, turned), -1, -2);
}
