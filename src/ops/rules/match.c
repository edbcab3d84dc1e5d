#include "ops/rules/match.h"

#include <math.h>

bool tdb_is_number(const tdb_expr *x, double number)
{
    x = tdb_view_base(x);
    if (x->kind != TDB_NODE_CONSTANT)
        return false;
    const tdb_scalar value = tdb_scalar_cast(TDB_COMPLEX128, x->dtype, &x->value);
    return (isnan(number) ? isnan(value.c128[0]) : value.c128[0] == number) && value.c128[1] == 0;
}

bool tdb_only_reorders(const tdb_expr *x)
{
    bool same = x->kind == TDB_NODE_VIEW && !tdb_repeats(x) && tdb_expr_cells(x);
    for (int axis = 0; same && axis < x->operands[0]->rank; axis++)
        same = x->operands[0]->shape[axis] ==
               (x->map[axis].axis < 0 ? 1 : x->shape[x->map[axis].axis]);
    return same;
}

bool tdb_same_view(const tdb_expr *a, const tdb_expr *b)
{
    bool same = a->kind == TDB_NODE_VIEW && b->kind == TDB_NODE_VIEW && a->rank == b->rank &&
                a->operands[0]->rank == b->operands[0]->rank &&
                tdb_shape_equal(a->rank, a->shape, b->shape);
    for (int axis = 0; same && axis < a->operands[0]->rank; axis++)
        same = a->map[axis].axis == b->map[axis].axis && a->map[axis].start == b->map[axis].start &&
               a->map[axis].step == b->map[axis].step;
    return same;
}

tdb_expr *tdb_tested_for_nan(const tdb_expr *test, bool present)
{
    if (present && !tdb_is_op(test, TDB_OP_logical_not) && !tdb_is_op(test, TDB_OP_invert))
        return NULL;
    test = present ? test->operands[0] : test;
    return tdb_is_op(test, TDB_OP_isnan) ? test->operands[0] : NULL;
}

tdb_expr *tdb_filled_with(const tdb_expr *node, double number)
{
    for (int kept = 1; node->kind == TDB_NODE_WHERE && kept <= 2; kept++) {
        tdb_expr *x = node->operands[kept];
        if (x->rank == node->rank && x == tdb_tested_for_nan(node->operands[0], kept == 1) &&
            tdb_is_number(node->operands[3 - kept], number))
            return x;
    }
    return NULL;
}

bool tdb_is_plain_step(const tdb_expr *x)
{
    bool plain = tdb_is_elementwise(x) && x->kind != TDB_NODE_REQUIRE && !x->fill;
    for (int i = 0; plain && i < x->count; i++)
        plain = !x->operands[i]->fill;
    return plain;
}

bool tdb_same_step(const tdb_expr *a, const tdb_expr *b)
{
    if (a->kind != b->kind || a->dtype != b->dtype || a->count != b->count || !tdb_is_plain_step(b))
        return false;
    if (a->kind == TDB_NODE_FUNCTION)
        return a->function.apply == b->function.apply && a->function.context == b->function.context;
    return a->kind != TDB_NODE_OP || a->op == b->op;
}

tdb_expr *tdb_step_on(const tdb_expr *step, tdb_expr **operands)
{
    tdb_expr model = {step->kind, .dtype = step->dtype, .foreign = step->foreign,
                      .count = step->count, .operands = operands};
    if (step->kind == TDB_NODE_FUNCTION)
        model.function = step->function;
    else
        model.op = step->op;
    return tdb_elementwise_node(&model);
}
