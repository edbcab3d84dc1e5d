#include "expr/nat.h"

#include <math.h>

#include "expr/times.h"

static tdb_expr *nat(tdb_txn *txn)
{
    return tdb_int(txn, INT64_MIN);
}

tdb_status tdb_nat_possible(const tdb_expr *x, bool *possible)
{
    *possible = false;
    TDB_TRY(tdb_expr_status(x));
    return x->dtype == TDB_INT64 && !x->planned ? tdb_expr_timed(x, possible) : TDB_OK;
}

tdb_status tdb_nat_find(tdb_expr *x, bool *found)
{
    int64_t least = 0;
    TDB_TRY(tdb_nat_possible(x, found));
    if (*found && tdb_expr_cells(x))
        TDB_TRY(tdb_engine_of(x->txn)->read(tdb_reduce("min", x, NULL), &least, sizeof least));
    *found = least == INT64_MIN;
    return TDB_OK;
}

tdb_expr *tdb_plain_numbers(tdb_expr *x)
{
    TDB_PASS(x);
    return tdb_may_have_units(x) ? tdb_with_origin(x, tdb_int(x->txn, 0)) : x;
}

tdb_expr *tdb_is_nat(tdb_expr *x)
{
    TDB_PASS(x);
    return TDB_DO(equal, x, nat(x->txn));
}

tdb_expr *tdb_nat_as_nan(tdb_expr *x)
{
    bool found;
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_nat_find(x, &found));
    return found ? tdb_cast(x, TDB_FLOAT64) : x;
}

tdb_status tdb_times_are_fine(const tdb_expr *x, bool *fine)
{
    enum { MICROSECOND = 1000 };
    tdb_time_units units = {0};
    TDB_TRY(tdb_nat_possible(x, fine));
    TDB_TRY(*fine ? tdb_time_units_of(x, &units) : TDB_OK);
    *fine &= units.unit <= MICROSECOND;
    return TDB_OK;
}

tdb_expr *tdb_nat_for_nan(tdb_expr *fill, const tdb_expr *x)
{
    TDB_PASS(fill);
    bool fine = false;
    if (fill->kind == TDB_NODE_CONSTANT && tdb_dtype_kind(fill->dtype) == TDB_KIND_FLOAT &&
        isnan(tdb_scalar_cast(TDB_FLOAT64, fill->dtype, &fill->value).f64))
        TDB_BUILD(fill->txn, tdb_times_are_fine(x, &fine));
    return fine ? nat(fill->txn) : fill;
}

static tdb_expr *half_of(const char *extreme, tdb_expr *x)
{
    return TDB_DO(right_shift, tdb_plain_numbers(tdb_reduce(extreme, x, NULL)), tdb_int(x->txn, 1));
}

tdb_expr *tdb_times_centred(tdb_expr *x)
{
    bool fine;
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_times_are_fine(x, &fine));
    if (!fine || !tdb_expr_cells(x))
        return x;
    tdb_expr *middle = TDB_DO(add, half_of("nanmin", x), half_of("nanmax", x));
    return tdb_where(tdb_is_nat(x), tdb_float(x->txn, NAN),
                     TDB_DO(subtract, tdb_plain_numbers(x), middle));
}

/* Integers wrap, so one less than the least is the greatest. */
tdb_expr *tdb_nat_last(tdb_expr *x)
{
    TDB_PASS(x);
    return TDB_DO(subtract, tdb_plain_numbers(x), tdb_int(x->txn, 1));
}

tdb_expr *tdb_nat_restore(tdb_expr *moved, const tdb_expr *like)
{
    return tdb_with_origin(TDB_DO(add, moved, tdb_int(like->txn, 1)), like);
}

tdb_expr *tdb_nat_after_cast(tdb_expr *result, tdb_expr *x)
{
    TDB_PASS(result);
    const bool to_float = x->dtype == TDB_INT64 && tdb_is_inexact(result->dtype),
               from_float = tdb_is_inexact(x->dtype) && result->dtype == TDB_INT64;
    bool timed = false;
    TDB_BUILD(x->txn, (to_float || from_float) && !x->planned ? tdb_expr_timed(x, &timed) : TDB_OK);
    if (!timed)
        return result;
    tdb_expr *missing = to_float ? tdb_float(x->txn, NAN) : nat(x->txn);
    return tdb_with_origin(tdb_where(TDB_DO1(isnan, x), missing, tdb_plain_numbers(result)), x);
}

static tdb_expr *is_known(tdb_expr *x)
{
    return TDB_DO1(logical_not, tdb_is_nat(x));
}

/* As a number NaT is less than any other, so only the lesser side of a comparison can be wrong. A
 * plain number may still equal it. */
static tdb_expr *after_test(tdb_expr *result, tdb_op op, tdb_expr *x, tdb_expr *y)
{
    const bool is_equality = op == TDB_OP_equal || op == TDB_OP_not_equal;
    tdb_expr *side = op == TDB_OP_greater || op == TDB_OP_greater_equal ? y : x;
    bool possible;
    TDB_BUILD(x->txn, tdb_nat_possible(side, &possible));
    if (possible && is_equality)
        TDB_BUILD(x->txn, tdb_nat_possible(y, &possible));
    if (!possible || op == TDB_OP_isinf)
        return result;
    if (op == TDB_OP_isnan)
        return tdb_is_nat(x);
    return op == TDB_OP_not_equal ? TDB_DO(logical_or, result, tdb_is_nat(side))
                                  : TDB_DO(logical_and, result, is_known(side));
}

/* Moved or picked times are still times, and exact. Nothing could say so of other results. */
static tdb_expr *after_arithmetic(tdb_expr *result, tdb_op op, tdb_expr *x, tdb_expr *y)
{
    bool in_x, in_y = false, y_is_dated = false;
    TDB_BUILD(x->txn, tdb_nat_find(x, &in_x));
    TDB_BUILD(x->txn, y ? tdb_nat_find(y, &in_y) : TDB_OK);
    if (!in_x && !in_y)
        return result;
    tdb_expr *missing = !in_y   ? tdb_is_nat(x)
                        : !in_x ? tdb_is_nat(y)
                                : TDB_DO(logical_or, tdb_is_nat(x), tdb_is_nat(y));
    bool x_is_dated;
    TDB_BUILD(x->txn, tdb_expr_dated(x, &x_is_dated));
    TDB_BUILD(x->txn, y ? tdb_expr_dated(y, &y_is_dated) : TDB_OK);
    const bool gives_times = op == TDB_OP_minimum || op == TDB_OP_maximum || op == TDB_OP_add ||
                             (op == TDB_OP_subtract && !y_is_dated);
    if (!gives_times || result->dtype != TDB_INT64)
        return tdb_where(missing, tdb_float(x->txn, NAN), result);
    return tdb_with_origin(tdb_where(missing, nat(x->txn), result),
                           x_is_dated || (in_x && !y_is_dated) ? x : y);
}

tdb_expr *tdb_nat_after_op(tdb_expr *result, tdb_op op, tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(result);
    y = tdb_op_arity(op) == 2 ? y : NULL;
    if (!tdb_may_have_units(x) && !(y && tdb_may_have_units(y)))
        return result;
    if (tdb_op_rule_of(op) == TDB_RULE_TEST)
        return after_test(result, op, x, y);
    /* Floats have their NaN from a cast, and operations on bits have no form for it. */
    const bool is_done = tdb_is_inexact(result->dtype) || result->dtype == TDB_BOOL ||
                         !tdb_op_kernel(op, TDB_FLOAT64);
    return is_done ? result : after_arithmetic(result, op, x, y);
}

tdb_expr *tdb_nat_after_picking(tdb_expr *result, int count, tdb_expr *const *parts)
{
    TDB_PASS(result);
    for (int i = 0; i < count && result->dtype == TDB_INT64 && !tdb_may_have_units(result); i++) {
        bool found;
        TDB_BUILD(result->txn, tdb_nat_find(parts[i], &found));
        if (found)
            return tdb_with_origin(result, parts[i]);
    }
    return result;
}
