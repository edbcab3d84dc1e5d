/* A product with a sparse factor whose fill value is not zero, at the cost of its entries:
 * a @ b = (a - fill) @ b + fill * sum(b, axis=-2), in the widest dtype. */
#include <math.h>

#include "ops/product/sparse.h"

bool tdb_is_filled_factor(const tdb_expr *x)
{
    if (!x->fill || tdb_has_zero_fill(x) || x->fill->kind != TDB_NODE_CONSTANT ||
        tdb_dtype_kind(x->dtype) > TDB_KIND_FLOAT)
        return false;
    return isfinite(tdb_scalar_cast(TDB_FLOAT64, x->dtype, &x->fill->value).f64) &&
           tdb_expr_bytes(x) > (int64_t)x->txn->job.memory;
}

static tdb_expr *inner_sums(tdb_expr *other, bool filled_is_left)
{
    return tdb_todense(tdb_reduce(
        "sum", other, &(tdb_reduction){1, (int[]){filled_is_left ? -2 : -1}, .keepdims = true}));
}

static tdb_expr *split(tdb_expr *filled, tdb_expr *other, bool is_left)
{
    TDB_PASS(filled);
    tdb_expr *rest = TDB_DO(subtract, filled, filled->fill);
    tdb_expr *product = is_left ? tdb_matmul(rest, other) : tdb_matmul(other, rest);
    tdb_expr *sums =
        tdb_with_dims(inner_sums(other, is_left), filled->rank, (const char *[TDB_MAX_RANK]){0});
    return TDB_DO(add, tdb_todense(product), TDB_DO(multiply, sums, filled->fill));
}

/* The two parts would turn an infinity into NaN. So its sign stands in for it, and the terms that
 * are infinite are counted by sign: they give an infinity only if all agree. */
static tdb_expr *split_floats(tdb_expr *filled, tdb_expr *other, bool is_left)
{
    tdb_txn *txn = filled->txn;
    tdb_expr *infinite = TDB_DO1(isinf, other), *signs = TDB_DO1(sign, other),
             *zero = tdb_float(txn, 0);
    tdb_expr *finite = split(filled, tdb_where(infinite, signs, other), is_left);
    tdb_expr *balance = split(TDB_DO1(sign, filled), tdb_where(infinite, signs, zero), is_left);
    tdb_expr *terms =
        tdb_with_dims(inner_sums(infinite, is_left), filled->rank, (const char *[TDB_MAX_RANK]){0});
    tdb_expr *limit =
        tdb_where(TDB_DO(equal, TDB_DO1(abs, balance), terms),
                  TDB_DO(multiply, balance, tdb_float(txn, INFINITY)), tdb_float(txn, NAN));
    return tdb_where(TDB_DO(equal, terms, zero), finite, TDB_DO(add, finite, limit));
}

tdb_expr *tdb_filled_matmul(tdb_expr *a, tdb_expr *b)
{
    const bool is_left = tdb_is_filled_factor(a);
    const tdb_dtype wide = tdb_widest_dtype(a->dtype);
    tdb_expr *filled = tdb_cast(is_left ? a : b, wide), *other = tdb_cast(is_left ? b : a, wide);
    TDB_PASS(filled);
    return tdb_cast((tdb_is_inexact(wide) ? split_floats : split)(filled, other, is_left),
                    a->dtype);
}
