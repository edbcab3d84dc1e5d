#include "expr/compose.h"

#include <math.h>

#include "expr/nat.h"
#include "expr/times.h"

tdb_expr *tdb_log_base(tdb_expr *x, tdb_expr *base)
{
    tdb_expr *natural = TDB_DO1(log, x);
    if (!base)
        return natural;
    TDB_PASS(natural);
    TDB_PASS(base);
    return TDB_DO(
        divide, natural,
        TDB_DO1(log, base->weak ? tdb_cast(base, tdb_result_dtype(2, (tdb_expr *[]){natural, base}))
                                : base));
}

/* A weak integer past the end of x's dtype clips nothing, rather than failing to fit. */
static bool is_beyond(tdb_op direction, const tdb_expr *x, tdb_expr *bound)
{
    if (!bound->weak || tdb_dtype_kind(bound->dtype) != TDB_KIND_INT ||
        tdb_dtype_kind(x->dtype) != TDB_KIND_INT)
        return false;
    tdb_expr *end = tdb_number(x->txn, x->dtype, direction == TDB_OP_less ? -INFINITY : INFINITY);
    tdb_expr *beyond = tdb_apply(direction, bound, end);
    return !tdb_failed(beyond) && beyond->value.b;
}

tdb_expr *tdb_clip(tdb_expr *x, tdb_expr *low, tdb_expr *high)
{
    tdb_expr *given[3] = {tdb_computed(x)};
    int count = 1;
    TDB_PASS(given[0]);
    if (low && !is_beyond(TDB_OP_less, x, low))
        given[count++] = low;
    bool has_low = count == 2;
    if (high && !is_beyond(TDB_OP_greater, x, high))
        given[count++] = high;
    for (int i = 1; i < count; i++)
        TDB_PASS(given[i]);
    TDB_BUILD(x->txn, tdb_dates_unify(count, given, TDB_FIRST_UNITS));
    x = tdb_cast(given[0], tdb_result_dtype(count, given));
    for (int i = 1; i < count; i++)
        x = tdb_apply(i == 1 && has_low ? TDB_OP_maximum : TDB_OP_minimum, x, given[i]);
    return x;
}

tdb_expr *tdb_round(tdb_expr *x, int64_t decimals)
{
    TDB_PASS(x);
    tdb_kind kind = tdb_dtype_kind(x->dtype);
    if (kind == TDB_KIND_INT && decimals >= 0)
        return tdb_timed_as(tdb_computed(x), x);
    if (decimals == 0)
        return TDB_DO1(rint, x);
    if (kind == TDB_KIND_BOOL)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "bool cannot be rounded to decimals");
    x = tdb_nat_as_nan(x);
    TDB_PASS(x);
    tdb_expr *scale = tdb_float(x->txn, pow(10, fabs((double)decimals)));
    tdb_op there = decimals > 0 ? TDB_OP_multiply : TDB_OP_divide,
           back = decimals > 0 ? TDB_OP_divide : TDB_OP_multiply;
    tdb_expr *rounded = tdb_apply(back, TDB_DO1(rint, tdb_apply(there, x, scale)), scale);
    return tdb_timed_as(tdb_cast(rounded, x->dtype), x);
}

tdb_expr *tdb_angle(tdb_expr *x)
{
    TDB_PASS(x);
    if (tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX)
        return TDB_DO(arctan2, tdb_int(x->txn, 0), x);
    return TDB_DO(arctan2, TDB_DO1(imag, x), TDB_DO1(real, x));
}

tdb_expr *tdb_logaddexp(tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    tdb_dtype dtype;
    TDB_BUILD(x->txn, tdb_real_loop("logaddexp", x, y, &dtype));
    tdb_expr *zero = tdb_int(x->txn, 0);
    x = tdb_cast(tdb_cast(x, dtype), tdb_working_dtype(dtype));
    y = tdb_cast(tdb_cast(y, dtype), tdb_working_dtype(dtype));
    /* Equal infinities are no distance apart. */
    tdb_expr *distance = tdb_where(TDB_DO(equal, x, y), zero, TDB_DO1(abs, TDB_DO(subtract, x, y)));
    tdb_expr *excess = TDB_DO1(log1p, TDB_DO1(exp, TDB_DO1(negative, distance)));
    return tdb_cast(TDB_DO(add, TDB_DO(maximum, x, y), excess), dtype);
}

static tdb_expr *same(tdb_expr *x, tdb_expr *y, bool equal_nan)
{
    tdb_expr *equal = TDB_DO(equal, x, y);
    return equal_nan ? TDB_DO(logical_or, equal,
                              TDB_DO(logical_and, TDB_DO1(isnan, x), TDB_DO1(isnan, y)))
                     : equal;
}

tdb_expr *tdb_isclose(tdb_expr *x, tdb_expr *y, double relative, double absolute, bool equal_nan)
{
    y = tdb_dates_like(y, x, TDB_AUTO);
    TDB_PASS(x);
    TDB_PASS(y);
    tdb_txn *txn = x->txn;
    if (!tdb_is_inexact(y->dtype))
        y = y->weak ? tdb_float(txn, tdb_scalar_cast(TDB_FLOAT64, y->dtype, &y->value).f64)
                    : tdb_cast(y, TDB_FLOAT64);
    tdb_expr *allowed = TDB_DO(add, tdb_float(txn, absolute),
                               TDB_DO(multiply, tdb_float(txn, relative), TDB_DO1(abs, y)));
    tdb_expr *near = TDB_DO(less_equal, TDB_DO1(abs, TDB_DO(subtract, x, y)), allowed);
    return TDB_DO(logical_or, TDB_DO(logical_and, near, TDB_DO1(isfinite, y)),
                  same(x, y, equal_nan));
}

tdb_expr *tdb_array_equal(tdb_expr *x, tdb_expr *y, bool equal_nan)
{
    TDB_PASS(x);
    TDB_PASS(y);
    if (x->rank != y->rank || !tdb_shape_equal(x->rank, x->shape, y->shape))
        return tdb_number(x->txn, TDB_BOOL, false);
    return tdb_reduce("all", same(x, y, equal_nan), NULL);
}
