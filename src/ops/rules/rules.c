#include "ops/rules/rules.h"

#include <math.h>

#include "exec/reduce/groups.h"
#include "ops/index/indexing.h"
#include "ops/order/order.h"
#include "ops/product/sparse.h"
#include "ops/rules/match.h"
#include "ops/window/window.h"

/* Whether a view has the axes of its operand in another order. */
static bool transposes(const tdb_expr *x)
{
    for (int axis = 0, last = -1; x->kind == TDB_NODE_VIEW && axis < x->operands[0]->rank; axis++) {
        const int own = x->map[axis].axis;
        if (own < 0 || x->shape[own] == 1)
            continue;
        if (own < last)
            return true;
        last = own;
    }
    return false;
}

/* sum(where(isnan(x), 0, x)) and sum(where(~isnan(x), x, 0)) are nansum(x). */
static tdb_expr *nansum(tdb_expr *node)
{
    tdb_expr *x = tdb_filled_with(node->operands[0], 0);
    if (node->reduce.fold != &tdb_fold_sum || !x || !tdb_is_inexact(x->dtype))
        return NULL;
    return tdb_fold_node(x, (tdb_fold_spec){&tdb_fold_nansum, node->reduce.axes});
}

/* Sums are in float64 anyway, and a sum of booleans is exact. Both are how einsum weights. */
static tdb_expr *sum_before_widening(tdb_expr *node)
{
    const tdb_expr *cast = node->operands[0];
    if (node->reduce.fold != &tdb_fold_sum || cast->kind != TDB_NODE_CAST || cast->fill ||
        cast->operands[0]->rank != cast->rank)
        return NULL;
    tdb_expr *x = cast->operands[0];
    const bool widens = (x->dtype == TDB_FLOAT32 && cast->dtype == TDB_FLOAT64) ||
                        (x->dtype == TDB_BOOL && tdb_dtype_kind(cast->dtype) == TDB_KIND_FLOAT);
    return widens ? tdb_cast(tdb_fold_node(x, node->reduce), node->dtype) : NULL;
}

/* where(~isnan(x) & m, x, nan) is where(m, x, nan). `x` and its test may both be broadcast. */
static tdb_expr *mask_of_present(tdb_expr *node)
{
    tdb_expr *both = node->operands[0], *x = node->operands[1];
    if (!tdb_is_op(both, TDB_OP_bitwise_and) || !tdb_is_number(node->operands[2], NAN) ||
        !tdb_is_plain_step(node) || !tdb_is_plain_step(both) || !x->rank)
        return NULL;
    for (int side = 0; side < 2; side++) {
        const tdb_expr *test = both->operands[side];
        const bool viewed = tdb_same_view(test, x);
        if (tdb_tested_for_nan(viewed ? test->operands[0] : test, true) ==
            (viewed ? x->operands[0] : x))
            return tdb_step_on(node, (tdb_expr *[]){both->operands[!side], x, node->operands[2]});
    }
    return NULL;
}

/* A fold of all cells takes them in the order that they are stored in. Only an index is bound to
 * row-major order, which a reshape keeps. */
static tdb_expr *fold_in_stored_order(tdb_expr *node)
{
    const tdb_expr *x = node->operands[0];
    tdb_fold_spec spec = node->reduce;
    const bool order_is_free = !spec.fold->has_index;
    if (spec.axes != tdb_all_axes(x->rank) ||
        !(x->kind == TDB_NODE_RESHAPE || (order_is_free && tdb_only_reorders(x))))
        return NULL;
    spec.axes = tdb_all_axes(x->operands[0]->rank);
    return tdb_reshape(tdb_fold_node(x->operands[0], spec), node->rank, node->shape);
}

/* `x` before a transpose, which may lie under a few steps of one operand; or NULL. *axes goes from
 * some of the axes of `x` to those of the result, and `map` turns what reduces them as `x` is. */
static tdb_expr *untransposed(tdb_expr *x, int steps, tdb_axes *axes, tdb_axis_map *map)
{
    if (steps && tdb_is_plain_step(x) && x->count == 1) {
        tdb_expr *inner = untransposed(x->operands[0], steps - 1, axes, map);
        return inner ? tdb_step_on(x, &inner) : NULL;
    }
    if (!transposes(x) || !tdb_only_reorders(x))
        return NULL;
    const tdb_axes reduced = *axes;
    *axes = 0;
    for (int axis = 0; axis < x->operands[0]->rank; axis++) {
        map[axis] = x->map[axis];
        if (map[axis].axis >= 0 && tdb_has_axis(reduced, map[axis].axis)) {
            *axes |= (tdb_axes)1 << axis;
            map[axis] = (tdb_axis_map){map[axis].axis, 0, 1};
        }
    }
    return x->operands[0];
}

enum { MOST_STEPS = 4 };

/* sum(x.T, axis=0) is sum(x, axis=1), turned: only the result is moved, or if sparse, sorted. */
static tdb_expr *fold_before_transpose(tdb_expr *node)
{
    tdb_fold_spec spec = node->reduce;
    tdb_axis_map map[TDB_MAX_RANK];
    tdb_expr *x = untransposed(node->operands[0], MOST_STEPS, &spec.axes, map);
    if (tdb_failed(x) || spec.fold->has_index)
        return NULL;
    tdb_expr *folded = tdb_fold_node(x, spec);
    return tdb_failed(folded) ? NULL : tdb_view_node(folded, node->rank, node->shape, map);
}

/* The same for a median or quantiles, whose axis xarray always moves to the end. */
static tdb_expr *quantile_before_transpose(tdb_expr *node)
{
    tdb_axes axes = tdb_axis_of_selection(node);
    tdb_axis_map map[TDB_MAX_RANK];
    tdb_expr *keys = axes ? untransposed(node->operands[0], MOST_STEPS, &axes, map) : NULL;
    if (tdb_failed(keys) || !axes || keys->fill)
        return NULL;
    tdb_expr *selected = tdb_select_along(node, keys, __builtin_ctz(axes));
    return tdb_failed(selected) ? NULL : tdb_view_node(selected, node->rank, node->shape, map);
}

/* s.T @ dense adds each entry of `s` to the sums of its column, and so needs no sort. Those are hit
 * at random, so a result that is far larger than the budget is better off with one. */
static tdb_expr *scatter_transposed_factor(tdb_expr *node)
{
    if (node->operator!= & tdb_sparse_times_dense || !tdb_expr_cells(node->operands[0]))
        return NULL;
    tdb_expr *factor = node->operands[0];
    tdb_expr *view = factor->kind == TDB_NODE_CAST ? factor->operands[0] : factor;
    if (!transposes(view) || !tdb_has_zero_fill(view))
        return NULL;
    tdb_expr *stored = tdb_swapaxes(view, -1, -2);
    if (tdb_failed(stored) || transposes(stored))
        return NULL;
    if (node->rank == 2 && node->shape[1] < TDB_WIDE_FACTOR &&
        tdb_expr_bytes(node) <= (int64_t)node->txn->job.memory &&
        stored->shape[0] <= TDB_LONGEST_HELD_VECTOR)
        return tdb_transposed_product(tdb_cast(stored, factor->dtype), node->operands[1]);
    if (node->shape[node->rank - 1] != 1)
        return NULL;
    tdb_expr *matrix = tdb_cast(tdb_cast(stored, factor->dtype), node->dtype);
    tdb_expr *row = tdb_swapaxes(node->operands[1], -1, -2);
    return tdb_failed(matrix) ? NULL : tdb_swapaxes(tdb_weighted_sum(matrix, row, -2), -1, -2);
}

/* log1p(s * column)[:, few] is log1p(s[:, few] * column), which computes only what is kept. */
static tdb_expr *pick_before_map(tdb_expr *node)
{
    const tdb_expr *x = node->operands[0];
    const tdb_placement *place = node->extra;
    if (node->operator->plan_sparse != tdb_plan_gather_entries || !x->fill ||(
            x->kind != TDB_NODE_OP && x->kind != TDB_NODE_CAST) ||
        place->rank != 1 || place->axes != (tdb_axes)1 << place->at ||
        node->shape[place->at] > x->shape[place->at] / 2)
        return NULL;
    tdb_expr *operands[2];
    int picked = 0;
    for (int i = 0; i < x->count; i++) {
        tdb_expr *operand = operands[i] = x->operands[i];
        if (!operand->rank)
            continue;
        if (tdb_has_axis(tdb_repeated_axes(operand), place->at)) {
            operands[i] = tdb_narrow(operand, place->at, 0, node->shape[place->at]);
            continue;
        }
        if (!operand->fill || operand->broadcast_axes || picked++)
            return NULL;
        const tdb_expr pick = {.dtype = operand->dtype,
                               .rank = node->rank,
                               .shape = node->shape,
                               .fill = operand->fill,
                               .count = 2,
                               .operands = (tdb_expr *[]){operand, node->operands[1]}};
        operands[i] = tdb_operator_node(node->operator, pick, place, sizeof *place);
    }
    const tdb_expr map = {x->kind, .dtype = x->dtype, .count = x->count, .operands = operands,
                          .op = x->op};
    return picked && node->shape[place->at] > 1 ? tdb_elementwise_node(&map) : NULL;
}

/* Builders merge reshapes too, but a rule may have put one below another. */
static tdb_expr *reshape_once(tdb_expr *node)
{
    tdb_expr *x = node->operands[0];
    return x->kind == TDB_NODE_RESHAPE ? tdb_reshape(x, node->rank, node->shape) : NULL;
}

/* x**3 and x**4 are two products. */
static tdb_expr *multiply_out_power(tdb_expr *node)
{
    if (node->op != TDB_OP_power || tdb_dtype_kind(node->dtype) != TDB_KIND_FLOAT)
        return NULL;
    tdb_expr *x = node->operands[0];
    const bool cube = tdb_is_number(node->operands[1], 3);
    if (x->rank != node->rank || !(cube || tdb_is_number(node->operands[1], 4)))
        return NULL;
    tdb_expr *square = TDB_DO1(square, x);
    return TDB_DO(multiply, square, cube ? x : square);
}

/* The ranks of a sparse tensor are dense, but their sums by group follow from its entries. */
static tdb_expr *sum_ranks_of_entries(tdb_expr *node)
{
    const tdb_grouping *grouping = tdb_grouping_of(node, &tdb_fold_sum);
    if (!grouping || grouping->count != 1 || grouping->keys->width)
        return NULL;
    const tdb_group_key *key = grouping->keys;
    return tdb_rank_sums(node->operands[0], key->axes, node->operands[key->codes],
                         node->operands[key->codes + 1]);
}

const tdb_rule tdb_rules[] = {
    {"nansum", TDB_NODE_REDUCE, nansum},
    {"fold_of_windows", TDB_NODE_REDUCE, tdb_fold_of_windows},
    {"quantile_of_windows", TDB_NODE_OPERATOR, tdb_quantile_of_windows},
    {"product_of_windows", TDB_NODE_OPERATOR, tdb_product_of_windows},
    {"stack_of_folds", TDB_NODE_CONCAT, tdb_stack_of_folds},
    {"fold_of_blocks", TDB_NODE_REDUCE, tdb_fold_of_blocks},
    {"sum_before_widening", TDB_NODE_REDUCE, sum_before_widening},
    {"mask_of_present", TDB_NODE_WHERE, mask_of_present},
    {"fold_in_stored_order", TDB_NODE_REDUCE, fold_in_stored_order},
    {"fold_before_transpose", TDB_NODE_REDUCE, fold_before_transpose},
    {"quantile_before_transpose", TDB_NODE_OPERATOR, quantile_before_transpose},
    {"scatter_transposed_factor", TDB_NODE_OPERATOR, scatter_transposed_factor},
    {"pick_before_map", TDB_NODE_OPERATOR, pick_before_map},
    {"reshape_once", TDB_NODE_RESHAPE, reshape_once},
    {"multiply_out_power", TDB_NODE_OP, multiply_out_power},
    {"sum_ranks_of_entries", TDB_NODE_OPERATOR, sum_ranks_of_entries},
    {NULL},
};
