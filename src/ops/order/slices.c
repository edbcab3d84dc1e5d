/* The distinct slices of a tensor. Each cell is replaced by its rank among the distinct values, and
 * then each pair of neighbours by its rank among the pairs, until a slice is one number. The rounds
 * halve, so together they cost twice the first. */
#include "ops/order/order.h"
#include "ops/shape/shape.h"

static tdb_expr *every_other(tdb_expr *rows, int64_t first)
{
    return tdb_view_node(rows, 2, (int64_t[]){rows->shape[0], rows->shape[1] / 2},
                         (tdb_axis_map[]){{0, 0, 1}, {1, first, 2}});
}

/* Numbers that sort as the pairs do, given how many values each part of one can have. */
static tdb_expr *joined(tdb_expr *major, int64_t majors, tdb_expr *minor, int64_t minors)
{
    TDB_PASS(major);
    if (tdb_times(majors, minors) == INT64_MAX)
        return TDB_REFUSE(major->txn, TDB_ELIMIT,
                          "unique along an axis takes up to 3 billion distinct values");
    return TDB_DO(add, TDB_DO(multiply, major, tdb_int(major->txn, minors)), minor);
}

/* Rank the pairs of the ranks that `d` has. A column that is left over pairs with itself. */
static tdb_status halve(tdb_distinct *d)
{
    tdb_expr *rows = tdb_compute(d->inverse);
    TDB_TRY(tdb_expr_status(rows));
    if (rows->shape[1] % 2)
        rows = tdb_concatenate(2, (tdb_expr *[]){rows, tdb_narrow(rows, 1, -1, 1)}, 1);
    TDB_TRY(tdb_expr_status(rows));
    const int64_t ranks = d->values->shape[0];
    return tdb_unique(joined(every_other(rows, 0), ranks, every_other(rows, 1), ranks), d);
}

/* For each row of a matrix, a number that sorts as it does. */
static tdb_expr *number_rows(tdb_expr *rows, bool equal_nan)
{
    tdb_txn *txn = rows->txn;
    const int64_t count = rows->shape[0];
    if (!tdb_expr_cells(rows))
        return tdb_full(tdb_int(txn, 0), 1, &count, TDB_INT64);
    if (tdb_dtype_kind(rows->dtype) == TDB_KIND_COMPLEX) {
        tdb_expr *parts[] = {TDB_DO1(real, rows), TDB_DO1(imag, rows)};
        rows = tdb_reshape(tdb_stack(2, parts, 2), 2, (int64_t[]){count, -1});
    }
    tdb_distinct d;
    TDB_BUILD(txn, tdb_unique(rows, &d));
    tdb_expr *missing =
        d.has_missing ? TDB_DO(equal, d.inverse, tdb_int(txn, d.values->shape[0] - 1)) : NULL;
    while (d.inverse->shape[1] > 1)
        TDB_BUILD(txn, halve(&d));
    if (!missing)
        return tdb_flatten(d.inverse);
    missing = tdb_reduce("any", missing, &(tdb_reduction){1, (int[]){1}});
    if (equal_nan)
        return tdb_where(missing, tdb_int(txn, d.values->shape[0]), tdb_flatten(d.inverse));
    tdb_expr *apart = tdb_where(missing, tdb_positions(txn, 1, 0, count), tdb_int(txn, 0));
    return joined(tdb_flatten(d.inverse), d.values->shape[0], apart, count);
}

tdb_status tdb_unique_slices(tdb_expr *x, int axis, bool equal_nan, tdb_distinct *distinct)
{
    tdb_expr *first = tdb_moveaxis(x, axis, 0);
    TDB_TRY(tdb_expr_status(first));
    const int64_t shape[] = {first->shape[0], tdb_cells(x->rank - 1, first->shape + 1)};
    tdb_expr *rows = tdb_with_dims(tdb_reshape(first, 2, shape), 2, (const char *[]){NULL, NULL});
    TDB_TRY(tdb_expr_status(rows));
    tdb_expr *numbers = tdb_compute(number_rows(rows, equal_nan));
    TDB_TRY(tdb_unique(numbers, distinct));
    distinct->firsts = tdb_label_positions(numbers, distinct->values);
    distinct->values =
        tdb_labelled_like(tdb_take(x, distinct->firsts, axis), x, (tdb_axes)1 << axis);
    distinct->inverse = tdb_same_values(distinct->inverse);
    tdb_inherit_axis(distinct->inverse, 0, x, axis);
    return tdb_expr_status(distinct->values);
}
