/* The element-wise operations. One row gives an operation its kernels for every dtype and
 * instruction set, its dtype rule, and its name in C, the language and Python.
 *
 * A row is: name, other spellings, operands, rule, then the value for booleans, integers, floats
 * and complex numbers. Each value is one of
 *   IS(expression)  of `a` and `b`, which have type T; W is a type in which integers wrap
 *   SLEEF(f, ulp)   the vector function of that name and accuracy
 *   WIDE(f, ulp)    the same, for a function that SLEEF gives up on before its true limit
 *   NONE            none: the operands are promoted to the next kind that has one
 */
#pragma once

typedef enum tdb_op_rule {
    TDB_RULE_SAME,      /* the result has the operands' dtype */
    TDB_RULE_SIGNED,    /* the same, but booleans are refused */
    TDB_RULE_QUOTIENT,  /* the same, but integers are computed in float64 */
    TDB_RULE_MAGNITUDE, /* the same, but complex operands give a real result */
    TDB_RULE_TEST,      /* the result is bool */
    TDB_RULE_LOGIC      /* operands and result are bool */
} tdb_op_rule;

/* clang-format off */
#define TDB_OPS(X) \
    X(add,           "+",       2, SAME,      IS(a | b),  IS((W)a + (W)b),      IS(a + b),               IS(a + b)) \
    X(subtract,      "-",       2, SIGNED,    NONE,       IS((W)a - (W)b),      IS(a - b),               IS(a - b)) \
    X(multiply,      "*",       2, SAME,      IS(a & b),  IS((W)a * (W)b),      IS(a * b),               IS(product(a, b))) \
    X(divide,        "/ true_divide", 2, QUOTIENT, NONE,  NONE,                 IS(a / b),               IS(quotient(a, b))) \
    X(floor_divide,  "//",      2, SAME,      NONE,       IS(floor_div(a, b)),  IS(floor_div(a, b)),     NONE) \
    X(remainder,     "% mod",   2, SAME,      NONE,       IS((W)a - (b ? (W)floor_div(a, b) * (W)b : (W)a)), IS(floor_mod(a, b)), NONE) \
    X(power,         "** pow",  2, SAME,      NONE,       IS(int_power((W)a, (W)b)), WIDE(pow, u10),     IS(complex_power(a, b))) \
    X(minimum,       "",        2, SAME,      IS(a & b),  IS(a < b ? a : b),    IS(a < b || a != a ? a : b), IS(before(b, a) || (b != b && a == a) ? b : a)) \
    X(maximum,       "",        2, SAME,      IS(a | b),  IS(a > b ? a : b),    IS(a > b || a != a ? a : b), IS(before(a, b) || (b != b && a == a) ? b : a)) \
    X(negative,      "-",       1, SIGNED,    NONE,       IS(0 - (W)a),         IS(-a),                  IS(-a)) \
    X(positive,      "+",       1, SIGNED,    NONE,       IS(a),                IS(a),                   IS(a)) \
    X(abs,           "absolute", 1, MAGNITUDE, IS(a),     IS(a > 0 ? (W)a : 0 - (W)a), IS(fabs(a)),      IS(magnitude(a))) \
    X(sign,          "",        1, SIGNED,    NONE,       IS(a > 0 ? 1 : a ? -1 : 0), IS(a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a), IS(direction(a))) \
    X(square,        "",        1, SAME,      NONE,       IS((W)a * (W)a),      IS(a * a),               IS(product(a, a))) \
    X(sqrt,          "",        1, SAME,      NONE,       NONE,                 IS(sqrt(a)),             IS(sqrt(a))) \
    X(reciprocal,    "",        1, SAME,      NONE,       IS(a == 1 || (SIGNED(T) && a == (T)-1) ? a : 0), IS(1 / a), IS(a == 0 ? (T)CMPLX(NAN, NAN) : quotient((T)1, a))) \
    X(exp,           "",        1, SAME,      NONE,       NONE,                 SLEEF(exp, u10),         IS(exp(a))) \
    X(expm1,         "",        1, SAME,      NONE,       NONE,                 SLEEF(expm1, u10),       IS(complex_expm1(a))) \
    X(log,           "",        1, SAME,      NONE,       NONE,                 SLEEF(log, u35),         IS(log(a))) \
    X(log2,          "",        1, SAME,      NONE,       NONE,                 SLEEF(log2, u35),        IS(scaled(log(a), M_LOG2E))) \
    X(log10,         "",        1, SAME,      NONE,       NONE,                 SLEEF(log10, u10),       IS(scaled(log(a), M_LOG10E))) \
    X(log1p,         "",        1, SAME,      NONE,       NONE,                 WIDE(log1p, u10),        IS(complex_log1p(a))) \
    X(erf,           "",        1, SAME,      NONE,       NONE,                 SLEEF(erf, u10),         NONE) \
    X(erfc,          "",        1, SAME,      NONE,       NONE,                 SLEEF(erfc, u15),        NONE) \
    X(floor,         "",        1, SAME,      IS(a),      IS(a),                IS(floor(a)),            NONE) \
    X(ceil,          "",        1, SAME,      IS(a),      IS(a),                IS(ceil(a)),             NONE) \
    X(trunc,         "",        1, SAME,      IS(a),      IS(a),                IS(trunc(a)),            NONE) \
    X(rint,          "",        1, SAME,      NONE,       NONE,                 IS(rint(a)),             IS(CMPLX(rint(creal(a)), rint(cimag(a))))) \
    X(real,          "",        1, MAGNITUDE, IS(a),      IS(a),                IS(a),                   IS(creal(a))) \
    X(imag,          "",        1, MAGNITUDE, IS(0),      IS(0),                IS(0),                   IS(cimag(a))) \
    X(conj,          "conjugate", 1, SAME,    NONE,       IS(a),                IS(a),                   IS(conj(a))) \
    X(sin,           "",        1, SAME,      NONE,       NONE,                 SLEEF(sin, u35),         IS(sin(a))) \
    X(cos,           "",        1, SAME,      NONE,       NONE,                 SLEEF(cos, u35),         IS(cos(a))) \
    X(tan,           "",        1, SAME,      NONE,       NONE,                 SLEEF(tan, u35),         IS(tan(a))) \
    X(arcsin,        "asin",    1, SAME,      NONE,       NONE,                 SLEEF(asin, u35),        IS(asin(a))) \
    X(arccos,        "acos",    1, SAME,      NONE,       NONE,                 SLEEF(acos, u35),        IS(acos(a))) \
    X(arctan,        "atan",    1, SAME,      NONE,       NONE,                 SLEEF(atan, u35),        IS(atan(a))) \
    X(sinh,          "",        1, SAME,      NONE,       NONE,                 WIDE(sinh, u35),         IS(sinh(a))) \
    X(cosh,          "",        1, SAME,      NONE,       NONE,                 WIDE(cosh, u35),         IS(cosh(a))) \
    X(tanh,          "",        1, SAME,      NONE,       NONE,                 SLEEF(tanh, u35),        IS(tanh(a))) \
    X(arcsinh,       "asinh",   1, SAME,      NONE,       NONE,                 WIDE(asinh, u10),        IS(asinh(a))) \
    X(arccosh,       "acosh",   1, SAME,      NONE,       NONE,                 WIDE(acosh, u10),        IS(acosh(a))) \
    X(arctanh,       "atanh",   1, SAME,      NONE,       NONE,                 SLEEF(atanh, u10),       IS(atanh(a))) \
    X(arctan2,       "atan2",   2, SAME,      NONE,       NONE,                 SLEEF(atan2, u35),       NONE) \
    X(hypot,         "",        2, SAME,      NONE,       NONE,                 SLEEF(hypot, u35),       NONE) \
    X(deg2rad,       "radians", 1, SAME,      NONE,       NONE,                 IS(a * (T)(M_PI / 180)), NONE) \
    X(rad2deg,       "degrees", 1, SAME,      NONE,       NONE,                 IS(a * (T)(180 / M_PI)), NONE) \
    X(equal,         "==",      2, TEST,      IS(a == b), IS(a == b),           IS(a == b),              IS(a == b)) \
    X(not_equal,     "!=",      2, TEST,      IS(a != b), IS(a != b),           IS(a != b),              IS(a != b)) \
    X(less,          "<",       2, TEST,      IS(a < b),  IS(a < b),            IS(a < b),               IS(before(a, b))) \
    X(less_equal,    "<=",      2, TEST,      IS(a <= b), IS(a <= b),           IS(a <= b),              IS(before(a, b) || a == b)) \
    X(greater,       ">",       2, TEST,      IS(a > b),  IS(a > b),            IS(a > b),               IS(before(b, a))) \
    X(greater_equal, ">=",      2, TEST,      IS(a >= b), IS(a >= b),           IS(a >= b),              IS(before(b, a) || a == b)) \
    X(isnan,         "",        1, TEST,      IS(0),      IS(0),                IS(a != a),              IS(a != a)) \
    X(isinf,         "",        1, TEST,      IS(0),      IS(0),                IS(fabs(a) == (T)INFINITY), IS(isinf(creal(a)) || isinf(cimag(a)))) \
    X(isfinite,      "",        1, TEST,      IS(1),      IS(1),                IS(fabs(a) < (T)INFINITY), IS(isfinite(creal(a)) && isfinite(cimag(a)))) \
    X(logical_and,   "",        2, LOGIC,     IS(a & b),  NONE,                 NONE,                    NONE) \
    X(logical_or,    "",        2, LOGIC,     IS(a | b),  NONE,                 NONE,                    NONE) \
    X(logical_xor,   "",        2, LOGIC,     IS(a ^ b),  NONE,                 NONE,                    NONE) \
    X(logical_not,   "",        1, LOGIC,     IS(a ^ 1),  NONE,                 NONE,                    NONE) \
    X(bitwise_and,   "&",       2, SAME,      IS(a & b),  IS(a & b),            NONE,                    NONE) \
    X(bitwise_or,    "|",       2, SAME,      IS(a | b),  IS(a | b),            NONE,                    NONE) \
    X(bitwise_xor,   "^",       2, SAME,      IS(a ^ b),  IS(a ^ b),            NONE,                    NONE) \
    X(invert,        "~ bitwise_not", 1, SAME, IS(a ^ 1), IS(~(W)a),            NONE,                    NONE) \
    X(left_shift,    "<<",      2, SAME,      NONE,       IS((W)b < 8 * sizeof a ? (W)a << b : 0), NONE, NONE) \
    X(right_shift,   ">>",      2, SAME,      NONE,       IS((W)b < 8 * sizeof a ? a >> b : a >> 1 >> (8 * sizeof a - 1)), NONE, NONE)
/* clang-format on */

#define TDB_OP_ENUM(name, ...) TDB_OP_##name,
typedef enum tdb_op { TDB_OPS(TDB_OP_ENUM) TDB_OP_COUNT } tdb_op;
#undef TDB_OP_ENUM
