/* NumPy's rules for the shapes of a matrix product, whatever the layout of its operands. */
#include "ops/ops.h"
#include "ops/product/sparse.h"

/* Only zeros can be left out of a product, unless the factor is too large to be made dense. */
static tdb_expr *as_factor(tdb_expr *x, int rank, tdb_dtype dtype)
{
    while (!tdb_failed(x) && x->rank < rank)
        x = tdb_expand_dims(x, 1, (int[]){0});
    x = tdb_cast(x, dtype);
    return tdb_has_zero_fill(x) || tdb_is_filled_factor(x) ? x : tdb_todense(x);
}

static tdb_status product_shape(const tdb_expr *a, const tdb_expr *b, int *rank, int64_t *shape)
{
    if (a->rank == 0 || b->rank == 0)
        return TDB_FAIL(TDB_ESHAPE, "matmul needs operands with axes; multiply by a number with *");
    int64_t columns = a->shape[a->rank - 1], rows = b->shape[tdb_max(b->rank - 2, 0)];
    tdb_status status = columns == rows ? TDB_OK
                                        : tdb_fail(TDB_ESHAPE, "%lld columns meet %lld rows",
                                                   (long long)columns, (long long)rows);
    *rank = 0;
    if (status ||
        (status = tdb_shape_broadcast(rank, shape, (int)tdb_max(a->rank - 2, 0), a->shape)) ||
        (status = tdb_shape_broadcast(rank, shape, (int)tdb_max(b->rank - 2, 0), b->shape)))
        return tdb_error_prefix(
            status, "cannot multiply %s by %s: ", tdb_shape_format(a->rank, a->shape).text,
            tdb_shape_format(b->rank, b->shape).text);
    shape[(*rank)++] = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    shape[(*rank)++] = b->rank > 1 ? b->shape[b->rank - 1] : 1;
    return TDB_OK;
}

/* Rows are named as in `a`, columns as in `b`, and a batch as in the first that names it. */
static tdb_expr *with_names(tdb_expr *product, const tdb_expr *a, const tdb_expr *b)
{
    const int rank = a->rank;
    bool any = false;
    for (int axis = 0; axis < rank; axis++)
        any |= a->dims[axis] || b->dims[axis];
    product = any ? tdb_same_values(product) : product;
    for (int axis = 0; any && axis < rank; axis++)
        tdb_inherit_axis(product, axis,
                         axis == rank - 1 || (axis < rank - 2 && !a->dims[axis]) ? b : a, axis);
    return product;
}

tdb_expr *tdb_matmul(tdb_expr *a, tdb_expr *b)
{
    TDB_PASS(a);
    TDB_PASS(b);
    int rank;
    int64_t shape[TDB_MAX_RANK];
    TDB_BUILD(a->txn, product_shape(a, b, &rank, shape));
    tdb_axes added = a->rank == 1 ? (tdb_axes)1 << (rank - 2) : 0; /* to make a vector a matrix */
    added |= b->rank == 1 ? (tdb_axes)1 << (rank - 1) : 0;
    tdb_dtype dtype = tdb_promote(a->dtype, b->dtype);
    a = as_factor(a, rank, dtype);
    b = as_factor(b->rank == 1 ? tdb_expand_dims(b, 1, (int[]){1}) : b, rank, dtype);
    TDB_PASS(a);
    TDB_PASS(b);
    tdb_expr *product = tdb_is_filled_factor(a) || tdb_is_filled_factor(b) ? tdb_filled_matmul(a, b)
                        : a->fill || b->fill ? tdb_sparse_matmul(a, b, shape)
                                             : tdb_dense_matmul(a, b, shape);
    return tdb_drop_axes(with_names(product, a, b), added);
}
