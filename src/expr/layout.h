/* What layout.c lends to the planner; expr.h has the rest. */
#pragma once

#include "expr/expr.h"

/* Whether two single values of one dtype are known to be the same. Neither is if it is NULL. */
bool tdb_is_same_value(const tdb_expr *a, const tdb_expr *b);
