/* The slices of a tensor, in the order of vectors that lie along it. */
#include "ops/order/order.h"

static tdb_status find_axis(const tdb_expr *x, const tdb_expr *key, int *axis)
{
    TDB_TRY(tdb_expr_status(key));
    if (key->rank != 1 || !x->rank)
        return TDB_FAIL(TDB_ESHAPE, "sortby takes vectors along an axis of shape %s, not shape %s",
                        tdb_shape_format(x->rank, x->shape).text,
                        tdb_shape_format(key->rank, key->shape).text);
    *axis = 0;
    if (key->dims[0])
        TDB_TRY(tdb_expr_axis(x, key->dims[0], axis));
    if (key->shape[0] != x->shape[*axis])
        return TDB_FAIL(TDB_ESHAPE, "a key of length %lld does not fit axis %d of length %lld",
                        (long long)key->shape[0], *axis, (long long)x->shape[*axis]);
    tdb_expr *own, *given;
    bool agree = true;
    TDB_TRY(tdb_labels_of(x, *axis, &own));
    TDB_TRY(tdb_labels_of(key, 0, &given));
    TDB_TRY(own && given ? tdb_read(tdb_labels_equal(own, given), &agree, sizeof agree) : TDB_OK);
    return agree ? TDB_OK
                 : TDB_FAIL(TDB_EINVAL,
                            "a key of sortby has other labels along '%s'; line it up with sel, or "
                            "give drop_labels() of it to go by position",
                            key->dims[0]);
}

/* Sorts are stable, so the key that counts most comes last. */
/* A stable sort of what is sorted already, so the later key counts for more. */
static tdb_expr *resorted(tdb_expr *so_far, tdb_expr *key)
{
    tdb_expr *order = tdb_argsort(so_far ? tdb_take(key, so_far, 0) : key, 0, false);
    order = tdb_with_dims(order, 1, (const char *[]){NULL});
    return so_far ? tdb_take(so_far, order, 0) : order;
}

/* A descending order is a flipped one, in which missing keys must first go to the front. */
tdb_expr *tdb_sortby(tdb_expr *x, size_t count, tdb_expr *const *keys, bool ascending)
{
    TDB_PASS(x);
    tdb_expr *orders[TDB_MAX_RANK] = {0};
    for (int by_presence = 0; by_presence <= !ascending; by_presence++)
        for (size_t i = count; i--;) {
            int axis;
            TDB_BUILD(x->txn, find_axis(x, keys[i], &axis));
            orders[axis] =
                resorted(orders[axis],
                         by_presence ? TDB_DO1(logical_not, TDB_DO1(isnan, keys[i])) : keys[i]);
        }
    for (int axis = 0, rank = x->rank; axis < rank; axis++)
        if (orders[axis])
            x = tdb_take(x, ascending ? orders[axis] : tdb_flip(orders[axis], 1, (int[]){0}), axis);
    return x;
}
