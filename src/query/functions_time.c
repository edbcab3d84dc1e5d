/* Dates. */
#include "query/function.h"

static tdb_expr *time_field(tdb_invocation *call)
{
    return tdb_time_field(tdb_param_expr(call, 0), tdb_param_text(call, 1));
}

const tdb_function_row tdb_time_functions[] = {{"time_field", TAKES({"x"}, {"field"}), time_field},
                                               {NULL}};
