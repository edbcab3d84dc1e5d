/* Arithmetic that takes more than a row of kernel/ops.h or one reduction. */
#include "expr/activation.h"
#include "expr/compose.h"
#include "ops/statistics.h"
#include "query/function.h"

static tdb_expr *where(tdb_invocation *call)
{
    return tdb_where(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_expr(call, 2));
}

static tdb_expr *logarithm(tdb_invocation *call)
{
    return tdb_log_base(tdb_param_expr(call, 0), tdb_param_optional(call, 1));
}

static tdb_expr *round_to(tdb_invocation *call)
{
    return tdb_round(tdb_param_expr(call, 0), tdb_param_int(call, 1));
}

static tdb_expr *clip(tdb_invocation *call)
{
    return tdb_clip(tdb_param_expr(call, 0), tdb_param_optional(call, 1),
                    tdb_param_optional(call, 2));
}

static tdb_expr *isclose(tdb_invocation *call)
{
    return tdb_isclose(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_real(call, 2),
                       tdb_param_real(call, 3), tdb_param_bool(call, 4));
}

static tdb_expr *allclose(tdb_invocation *call)
{
    return tdb_reduce("all", isclose(call), NULL);
}

static tdb_expr *array_equal(tdb_invocation *call)
{
    return tdb_array_equal(tdb_param_expr(call, 0), tdb_param_expr(call, 1),
                           tdb_param_bool(call, 2));
}

#define UNARY(name)                                 \
    static tdb_expr *name(tdb_invocation *call)     \
    {                                               \
        return tdb_##name(tdb_param_expr(call, 0)); \
    }

UNARY(angle)
UNARY(binary_step)
UNARY(sigmoid)
UNARY(relu)
UNARY(silu)
UNARY(gelu)
UNARY(gelu_tanh)

#define BINARY(function, name)                                               \
    static tdb_expr *function(tdb_invocation *call)                          \
    {                                                                        \
        return tdb_##name(tdb_param_expr(call, 0), tdb_param_expr(call, 1)); \
    }

BINARY(prelu, prelu)
BINARY(elu, elu)
BINARY(logaddexp, logaddexp)
BINARY(with_sign, copysign)
BINARY(next_float, nextafter)

static tdb_expr *sign_bit(tdb_invocation *call)
{
    return tdb_signbit(tdb_param_expr(call, 0));
}

static tdb_expr *softmax(tdb_invocation *call)
{
    tdb_axis_list axes = tdb_param_axes(call, 1);
    return tdb_softmax(tdb_param_expr(call, 0), axes.count, tdb_axes_or_null(&axes));
}

static tdb_expr *weighted_mean(tdb_invocation *call, bool skip_nan)
{
    tdb_axis_list axes = tdb_param_axes(call, 1);
    tdb_reduction how = {axes.count, tdb_axes_or_null(&axes), tdb_param_bool(call, 3)};
    return tdb_average(tdb_param_expr(call, 0), tdb_param_optional(call, 2), &how, skip_nan);
}

static tdb_expr *average(tdb_invocation *call)
{
    return weighted_mean(call, false);
}

static tdb_expr *nanaverage(tdb_invocation *call)
{
    return weighted_mean(call, true);
}

static tdb_expr *norm(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    tdb_axis_list axes = tdb_param_axes(call, 2);
    tdb_reduction how = {axes.count, tdb_axes_or_null(&axes), tdb_param_bool(call, 3)};
    const tdb_arg *order = &call->args[1];
    if (order->kind == TDB_ARG_NONE || (order->kind == TDB_ARG_TEXT && !strcmp(order->text, "fro")))
        return tdb_vector_norm(x, 2, &how);
    if (order->kind == TDB_ARG_TEXT)
        return TDB_REFUSE(call->txn, TDB_EINVAL, "the order of a norm is a number or \"fro\"");
    bool of_matrices = (axes.given ? axes.count : tdb_expr_rank(x)) == 2;
    return (of_matrices ? tdb_matrix_norm : tdb_vector_norm)(x, tdb_param_real(call, 1), &how);
}

static tdb_expr *vector_norm(tdb_invocation *call)
{
    tdb_axis_list axes = tdb_param_axes(call, 1);
    tdb_reduction how = {axes.count, tdb_axes_or_null(&axes), tdb_param_bool(call, 2)};
    return tdb_vector_norm(tdb_param_expr(call, 0), tdb_param_real(call, 3), &how);
}

const tdb_function_row tdb_math_functions[] = {
    {"where", TAKES({"condition"}, {"x"}, {"y"}), where},
    {"log", TAKES({"x"}, OR_NONE("base")), logarithm},
    {"round", TAKES({"x"}, OR_INT("decimals", 0)), round_to},
    {"clip", TAKES({"x"}, OR_NONE("min"), OR_NONE("max")), clip},
    {"angle", TAKES({"x"}), angle},
    {"signbit", TAKES({"x"}), sign_bit},
    {"copysign", TAKES({"x"}, {"y"}), with_sign},
    {"nextafter", TAKES({"x"}, {"y"}), next_float},
    {"logaddexp", TAKES({"x"}, {"y"}), logaddexp},
    {"isclose",
     TAKES({"x"}, {"y"}, OR_FLOAT("rtol", 1e-05), OR_FLOAT("atol", 1e-08),
           OR_BOOL("equal_nan", false)),
     isclose},
    {"allclose",
     TAKES({"x"}, {"y"}, OR_FLOAT("rtol", 1e-05), OR_FLOAT("atol", 1e-08),
           OR_BOOL("equal_nan", false)),
     allclose},
    {"array_equal", TAKES({"x"}, {"y"}, OR_BOOL("equal_nan", false)), array_equal},
    {"binary_step", TAKES({"x"}), binary_step},
    {"sigmoid", TAKES({"x"}), sigmoid},
    {"relu", TAKES({"x"}), relu},
    {"leaky_relu", TAKES({"x"}, OR_FLOAT("slope", 0.01)), prelu},
    {"prelu", TAKES({"x"}, {"a"}), prelu},
    {"elu", TAKES({"x"}, OR_INT("alpha", 1)), elu},
    {"silu", TAKES({"x"}), silu},
    {"gelu", TAKES({"x"}), gelu},
    {"gelu_tanh", TAKES({"x"}), gelu_tanh},
    {"softmax", TAKES({"x"}, OR_INT("axis", -1)), softmax},
    {"average", TAKES({"x"}, OR_NONE("axis"), OR_NONE("weights"), OR_BOOL("keepdims", false)),
     average},
    {"nanaverage", TAKES({"x"}, OR_NONE("axis"), OR_NONE("weights"), OR_BOOL("keepdims", false)),
     nanaverage},
    {"norm", TAKES({"x"}, OR_NONE("ord"), OR_NONE("axis"), OR_BOOL("keepdims", false)), norm},
    {"vector_norm", TAKES({"x"}, OR_NONE("axis"), OR_BOOL("keepdims", false), OR_INT("ord", 2)),
     vector_norm},
    {NULL},
};
