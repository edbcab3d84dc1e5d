/* Element-wise functions that take more than a row of kernel/ops.h. */
#include "expr/compose.h"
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

static tdb_expr *angle(tdb_invocation *call)
{
    return tdb_angle(tdb_param_expr(call, 0));
}

static tdb_expr *isclose(tdb_invocation *call)
{
    tdb_expr *close =
        tdb_isclose(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_real(call, 2),
                    tdb_param_real(call, 3), tdb_param_bool(call, 4));
    return call->name[0] == 'a' ? tdb_reduce("all", close, NULL) : close;
}

static tdb_expr *array_equal(tdb_invocation *call)
{
    return tdb_array_equal(tdb_param_expr(call, 0), tdb_param_expr(call, 1),
                           tdb_param_bool(call, 2));
}

const tdb_function_row tdb_math_functions[] = {
    {"where(condition, x, y)", where},
    {"log(x, base=None)", logarithm},
    {"round(x, decimals=0)", round_to},
    {"clip(x, min=None, max=None)", clip},
    {"angle(x)", angle},
    {"isclose(x, y, rtol=0.00001, atol=0.00000001, equal_nan=False)", isclose},
    {"allclose(x, y, rtol=0.00001, atol=0.00000001, equal_nan=False)", isclose},
    {"array_equal(x, y, equal_nan=False)", array_equal},
    {NULL},
};
