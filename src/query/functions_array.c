/* Products, and functions that index or scan a tensor. */
#include "query/function.h"

static tdb_expr *matmul(tdb_invocation *call)
{
    return tdb_matmul(tdb_param_expr(call, 0), tdb_param_expr(call, 1));
}

const tdb_function_row tdb_array_functions[] = {
    {"matmul(a, b)", matmul},
    {NULL},
};
