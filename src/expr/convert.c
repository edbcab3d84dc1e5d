/* Changes of dtype: on purpose, or as storing does them, with every value checked. */
#include <math.h>
#include <stdio.h>

#include "expr/nat.h"
#include "expr/text.h"
#include "kernel/digits.h"

static tdb_expr *cast_node(tdb_expr *x, tdb_dtype dtype)
{
    if (x->dtype != dtype && (x->words || dtype == TDB_STR))
        return tdb_expr_error(
            x->txn, tdb_detailed(x->words ? TDB_DETAIL_IS_TEXT : TDB_DETAIL_NONE,
                                 TDB_FAIL(TDB_ETYPE, "%s cannot be converted to %s",
                                          tdb_dtype_name(x->dtype), tdb_dtype_name(dtype))));
    return tdb_nat_after_cast(tdb_elementwise_node(&(tdb_expr){TDB_NODE_CAST, .dtype = dtype,
                                                               .count = 1, .operands = &x}),
                              x);
}

tdb_expr *tdb_same_values(tdb_expr *x)
{
    TDB_PASS(x);
    return cast_node(x, x->dtype);
}

tdb_expr *tdb_computed(tdb_expr *x)
{
    TDB_PASS(x);
    return x->weak || tdb_view_base(x)->kind == TDB_NODE_STORED ? cast_node(x, x->dtype) : x;
}

tdb_expr *tdb_with_dims(tdb_expr *x, int rank, const char *const *dims)
{
    TDB_PASS(x);
    if (rank != x->rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "%d names do not fit %d axes", rank, x->rank);
    tdb_expr *named = cast_node(x, x->dtype);
    TDB_PASS(named);
    TDB_BUILD(x->txn, tdb_dims_copy(x->txn, rank, dims, named->dims));
    for (int axis = 0; axis < rank; axis++)
        if (!dims[axis] || !named->labels[axis].source)
            tdb_labels_set(named, axis, (tdb_labels){0});
    return named;
}

tdb_expr *tdb_astype(tdb_expr *x, tdb_dtype dtype)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_dtype_check(tdb_cell_dtype(dtype)));
    return x->dtype == dtype ? tdb_computed(tdb_text_plain(x)) : cast_node(x, dtype);
}

tdb_expr *tdb_cast(tdb_expr *x, tdb_dtype dtype)
{
    TDB_PASS(x);
    if (x->dtype == dtype && !x->weak)
        return x;
    bool must_fit = x->weak && tdb_dtype_kind(x->dtype) == TDB_KIND_INT &&
                    tdb_dtype_kind(dtype) == TDB_KIND_INT;
    return must_fit ? tdb_convert(x, dtype) : cast_node(x, dtype);
}

tdb_status tdb_complain(const tdb_complaint *complaint, tdb_dtype dtype, const void *culprit)
{
    return tdb_detailed(complaint->detail,
                        tdb_fail(complaint->status, "%s%s%s", complaint->before,
                                 tdb_element_format(dtype, culprit).text, complaint->after));
}

tdb_expr *tdb_require(tdb_expr *value, tdb_expr *condition, tdb_expr *culprit, tdb_status status,
                      const char *before, const char *after, ...)
{
    TDB_PASS(value);
    TDB_PASS(condition);
    TDB_PASS(culprit);
    tdb_complaint complaint = {status, before};
    va_list args;
    va_start(args, after);
    vsnprintf(complaint.after, sizeof complaint.after, after, args);
    va_end(args);
    if (condition->kind == TDB_NODE_CONSTANT && condition->value.b)
        return value;
    if (condition->kind == TDB_NODE_CONSTANT && culprit->kind == TDB_NODE_CONSTANT)
        return tdb_expr_error(value->txn,
                              tdb_complain(&complaint, culprit->dtype, &culprit->value));
    tdb_expr *operands[] = {value, condition, culprit};
    return tdb_elementwise_node(&(tdb_expr){TDB_NODE_REQUIRE, .dtype = value->dtype,
                                            .words = value->words, .count = 3, .operands = operands,
                                            .complaint = &complaint});
}

static tdb_expr *both(tdb_expr *a, tdb_expr *b)
{
    return TDB_DO(logical_and, a, b);
}

/* Whether a float and an integer are the same number. Converting saturates, and the largest
 * integer rounds up to a float that it is not, so that float is ruled out apart. */
static tdb_expr *same_number(tdb_expr *real, tdb_expr *integer)
{
    TDB_PASS(real);
    TDB_PASS(integer);
    tdb_dtype exact = integer->dtype;
    int bits = exact == TDB_BOOL ? 1 : 8 * (int)tdb_dtype_size(exact) - !tdb_is_unsigned(exact);
    tdb_expr *wide = tdb_cast(real, TDB_FLOAT64), *limit = tdb_float(real->txn, ldexp(1, bits));
    tdb_expr *equal = TDB_DO(equal, wide, tdb_cast(integer, TDB_FLOAT64));
    if (tdb_dtype_holds(TDB_FLOAT64, exact))
        return equal;
    return both(both(equal, TDB_DO(less, wide, limit)),
                TDB_DO(equal, tdb_cast(wide, exact), integer));
}

/* Whether `stored` is `x`, or for floats a rounding of it. Both are real. */
static tdb_expr *is_faithful(tdb_expr *x, tdb_expr *stored)
{
    TDB_PASS(x);
    TDB_PASS(stored);
    bool from_float = tdb_is_inexact(x->dtype), to_float = tdb_is_inexact(stored->dtype);
    if (from_float && to_float)
        return TDB_DO(equal, TDB_DO1(isinf, x), TDB_DO1(isinf, stored));
    if (from_float || to_float)
        return from_float ? same_number(x, stored) : same_number(stored, x);
    return TDB_DO(equal, x, stored);
}

static tdb_expr *part(tdb_op which, tdb_expr *x)
{
    return tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX ? tdb_apply(which, x, NULL) : x;
}

tdb_expr *tdb_convert(tdb_expr *x, tdb_dtype dtype)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_dtype_check(tdb_cell_dtype(dtype)));
    x = x->weak ? tdb_computed(x) : x;
    tdb_expr *stored = tdb_cast(x, dtype);
    TDB_PASS(stored);
    if (tdb_dtype_holds(dtype, x->dtype))
        return stored;
    tdb_expr *faithful = is_faithful(part(TDB_OP_real, x), part(TDB_OP_real, stored));
    bool may_be_nat;
    TDB_BUILD(x->txn, tdb_nat_possible(x, &may_be_nat));
    if (may_be_nat && tdb_is_inexact(dtype))
        faithful = TDB_DO(logical_or, faithful, tdb_is_nat(x));
    if (tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX) {
        tdb_expr *imaginary = part(TDB_OP_imag, x);
        faithful = both(faithful, tdb_dtype_kind(dtype) == TDB_KIND_COMPLEX
                                      ? is_faithful(imaginary, part(TDB_OP_imag, stored))
                                      : TDB_DO(equal, imaginary, tdb_int(x->txn, 0)));
    }
    return tdb_require(stored, faithful, x, TDB_ERANGE, "",
                       " does not fit %s; use astype to convert on purpose", tdb_dtype_name(dtype));
}
