/* The rules by which plans are rewritten. To add one:
 *
 *  1. Write a function that returns NULL unless its node has the form that it looks for. The node's
 *     operands have been rewritten already, and equal ones are the same pointer.
 *  2. Have it build the cheaper form. That is rewritten in turn, so it must not match for ever.
 *  3. Add a row to rules.c, and a case to tests/python/test_rules.py. */
#pragma once

#include "expr/expr.h"

extern const tdb_rule tdb_rules[];

/* groups.c. A stack of one reduction over parts of one tensor is a reduction by group. So is a fold
 * of a reshape that splits axes into blocks. */
tdb_expr *tdb_stack_of_folds(tdb_expr *node);
tdb_expr *tdb_fold_of_blocks(tdb_expr *node);
