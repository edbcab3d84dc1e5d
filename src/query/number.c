/* Arithmetic among plain numbers follows Python: integers do not wrap. One past 64 bits is a float
 * to everything else, but stays exact here up to 128, so that 2**64 - 1 is right. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "query/value.h"

__extension__ typedef __int128 int128;

/* Past 64 bits it is a float whose `text` has the integer's digits. */
static tdb_status of_integer(tdb_txn *txn, int128 value, tdb_arg *result)
{
    if (value >= INT64_MIN && value <= (int128)UINT64_MAX) {
        *result = value <= INT64_MAX ? tdb_arg_of_int((int64_t)value)
                                     : tdb_arg_of_expr(tdb_uint(txn, (uint64_t)value));
        return TDB_OK;
    }
    char digits[40], *const end = digits + sizeof digits, *first = end;
    for (int128 rest = value; rest; rest /= 10)
        *--first = (char)('0' + abs((int)(rest % 10)));
    *result = tdb_arg_of_float((double)value);
    result->text = tdb_arena_text(&txn->arena, first, (size_t)(end - first));
    return result->text ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_number_parse(tdb_txn *txn, const char *text, tdb_arg *value)
{
    char plain[400], *end;
    size_t length = 0;
    for (const char *c = text; *c; c++)
        if (*c != '_' && length + 1 < sizeof plain)
            plain[length++] = *c;
    plain[length] = '\0';
    int base = *plain != '0'              ? 10
               : (plain[1] | 0x20) == 'x' ? 16
               : (plain[1] | 0x20) == 'b' ? 2
               : (plain[1] | 0x20) == 'o' ? 8
                                          : 10;
    const char *digits = base == 10 ? plain : plain + 2;
    errno = 0;
    uint64_t integer = strtoull(digits, &end, base);
    if (!errno && end > digits && !*end)
        return of_integer(txn, integer, value);
    *value = tdb_arg_of_float(tdb_parse_double(plain, &end));
    if ((*end | 0x20) == 'j' && end++)
        *value = tdb_arg_of_expr(tdb_complex(txn, 0, value->real));
    return *end || base != 10 || length + 1 == sizeof plain
               ? TDB_FAIL(
                     TDB_ESYNTAX,
                     "'%.40s' is not a number; put a name that starts with a digit in `backticks`",
                     text)
               : TDB_OK;
}

bool tdb_value_is_number(const tdb_arg *value)
{
    return value->kind == TDB_ARG_EXPR
               ? value->expr && value->expr->weak
               : value->kind == TDB_ARG_BOOL || value->kind == TDB_ARG_INT ||
                     value->kind == TDB_ARG_FLOAT;
}

static bool as_integer(const tdb_arg *value, int128 *integer)
{
    const tdb_expr *x = value->kind == TDB_ARG_EXPR ? value->expr : NULL;
    if (value->kind == TDB_ARG_FLOAT && value->text &&
        fabs(value->real) < 0x1p126) { /* so no sum overflows */
        *integer = 0;
        for (const char *digit = value->text; *digit; digit++)
            *integer = *integer * 10 + (value->real < 0 ? '0' - *digit : *digit - '0');
        return true;
    }
    *integer = !x ? value->integer : x->dtype == TDB_UINT64 ? (int128)x->value.u64 : x->value.i64;
    return x ? !tdb_is_inexact(x->dtype) : value->kind != TDB_ARG_FLOAT;
}

/* False if the result is no integer, or too large for one. */
static bool integer_result(tdb_op op, int128 a, int128 b, int128 *result)
{
    switch (op) {
    case TDB_OP_negative: *result = -a; return true;
    case TDB_OP_positive: *result = a; return true;
    case TDB_OP_invert: *result = ~a; return true;
    case TDB_OP_add: *result = a + b; return true;
    case TDB_OP_subtract: *result = a - b; return true;
    case TDB_OP_multiply: return !__builtin_mul_overflow(a, b, result);
    case TDB_OP_bitwise_and: *result = a & b; return true;
    case TDB_OP_bitwise_or: *result = a | b; return true;
    case TDB_OP_bitwise_xor: *result = a ^ b; return true;
    case TDB_OP_right_shift: *result = a >> (b < 127 ? b : 127); return true;
    case TDB_OP_left_shift:
        *result = 0;
        return a == 0 || (b < 127 && !__builtin_mul_overflow(a, (int128)1 << b, result));
    case TDB_OP_floor_divide:
    case TDB_OP_remainder:
        if (b == 0)
            return false;
        *result = a / b - (a % b != 0 && (a < 0) != (b < 0));
        *result = op == TDB_OP_remainder ? a - *result * b : *result;
        return true;
    case TDB_OP_power:
        for (*result = 1; b > 0; b = b > 128 ? 128 - b % 2 : b - 1)
            if (b <= 128 && __builtin_mul_overflow(*result, a, result))
                return false;
        return b == 0;
    default: return false;
    }
}

/* Through the kernels, which give a constant. */
static tdb_status compute(tdb_op op, tdb_expr *x, tdb_expr *y, tdb_arg *result)
{
    const tdb_expr *value = tdb_apply(op, x, y);
    TDB_TRY(tdb_expr_status(value));
    const tdb_scalar *v = &value->value;
    if (value->dtype == TDB_COMPLEX128)
        *result = tdb_arg_of_expr(tdb_complex(x->txn, v->c128[0], v->c128[1]));
    else
        *result = value->dtype == TDB_BOOL ? tdb_arg_of_bool(v->b) : tdb_arg_of_float(v->f64);
    return TDB_OK;
}

static tdb_status apply_to_integers(tdb_txn *txn, tdb_op op, int128 a, int128 b, tdb_arg *result)
{
    int128 exact;
    if ((op == TDB_OP_left_shift || op == TDB_OP_right_shift) && b < 0)
        return TDB_FAIL(TDB_EINVAL, "the count of a shift cannot be negative");
    if (tdb_op_rule_of(op) == TDB_RULE_TEST)
        return compute(op, tdb_int(txn, a > b), tdb_int(txn, a < b), result);
    if (integer_result(op, a, b, &exact))
        return of_integer(txn, exact, result);
    if (op == TDB_OP_left_shift)
        return compute(TDB_OP_multiply, tdb_float(txn, (double)a), tdb_float(txn, exp2((double)b)),
                       result);
    return compute(op, tdb_float(txn, (double)a), tdb_float(txn, (double)b), result);
}

tdb_status tdb_number_apply(tdb_txn *txn, tdb_op op, const tdb_arg *left, const tdb_arg *right,
                            tdb_arg *result)
{
    int128 a, b = 0;
    bool stays_bool =
        left->kind == TDB_ARG_BOOL && right && right->kind == TDB_ARG_BOOL &&
        (op == TDB_OP_bitwise_and || op == TDB_OP_bitwise_or || op == TDB_OP_bitwise_xor);
    if (!stays_bool && as_integer(left, &a) && (!right || as_integer(right, &b)))
        return apply_to_integers(txn, op, a, b, result);
    return compute(op, tdb_value_expr(txn, left, TDB_AUTO),
                   right ? tdb_value_expr(txn, right, TDB_AUTO) : NULL, result);
}
