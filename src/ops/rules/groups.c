/* Folds by group, from the two ways in which they are spelled without groupby and coarsen. */
#include "exec/reduce/groups.h"
#include "ops/order/order.h"
#include "ops/rules/match.h"
#include "ops/rules/parts.h"
#include "ops/rules/rules.h"

enum { MOST_VISITS = 64 };

/* Parts that leave more than this many cells out for each of theirs are better read alone. */
enum { MOST_STRAYS = 8 };

/* Each of `axes` is one group. */
static void add_whole_axes(tdb_grouping *grouping, const tdb_expr *x, tdb_axes axes)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(axes, axis))
            grouping->keys[grouping->count++] =
                (tdb_group_key){(tdb_axes)1 << axis, .groups = 1, .width = x->shape[axis],
                                .smallest = x->shape[axis]};
}

/* ---- A stack of reductions ---- */

typedef struct stack {
    int count, visits;
    bool has_fold;
} stack;

/* A vector of the sizes of the parts, and what a key says of them. */
static tdb_expr *measure(const tdb_partition *p, tdb_group_key *key)
{
    tdb_txn *txn = p->whole->txn;
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, key->groups * (int64_t)sizeof(int64_t), &spill));
    int64_t *sizes = memset(spill.data, 0, (size_t)key->groups * sizeof *sizes);
    const int32_t *codes = (const int32_t *)p->codes.data;
    key->ordered = __builtin_popcount(key->axes) == 1;
    for (int64_t i = 0; i < p->whole->shape[p->axis]; i++) {
        key->ordered &= codes[i] >= (i ? tdb_max(codes[i - 1], 0) : 0);
        if (codes[i] < 0)
            key->has_strays = true;
        else
            sizes[codes[i]]++;
    }
    key->smallest = INT64_MAX;
    for (int64_t group = 0; group < key->groups; group++)
        key->smallest = tdb_min(key->smallest, sizes[group]);
    return tdb_spilled_node(txn, TDB_INT64, 1, &key->groups, &spill);
}

/* How many axes a reshape has merged into `axis`, if that is all that it does; or else 1. */
static int merged_axes(const tdb_expr *x, int axis)
{
    if (x->kind != TDB_NODE_RESHAPE)
        return 1;
    const tdb_expr *base = x->operands[0];
    const int count = base->rank - x->rank + 1;
    const bool only_merges =
        count > 1 && tdb_shape_equal(axis, x->shape, base->shape) &&
        tdb_shape_equal(x->rank - axis - 1, x->shape + axis + 1, base->shape + axis + count);
    return only_merges ? count : 1;
}

/* The groups take the place of the axis. Those of merged axes, as by a raster, undo the reshape. */
static tdb_expr *fold_by_parts(const tdb_expr *fold, tdb_partition *p, int groups)
{
    const int merged = merged_axes(p->whole, p->axis);
    tdb_expr *x = merged > 1 ? p->whole->operands[0] : p->whole;
    tdb_grouping grouping = {
        1, 3, {{tdb_all_axes(merged) << p->axis, .groups = groups, .codes = 1}}};
    int64_t shape[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = tdb_has_axis(grouping.keys[0].axes, axis) ? x->shape[axis] : 1;
    tdb_expr *operands[3] = {x, NULL, measure(p, grouping.keys)};
    operands[1] = tdb_spilled_node(x->txn, TDB_INT32, x->rank, shape, &p->codes);

    const tdb_axes before = fold->reduce.axes & tdb_all_axes(p->axis);
    const tdb_axes after = fold->reduce.axes & ~tdb_all_axes(p->axis + 1);
    add_whole_axes(&grouping, x, before | after << (merged - 1));
    return tdb_drop_axes(
        tdb_group_fold_node(x, fold->reduce.fold, fold->reduce.ddof, &grouping, operands),
        tdb_all_axes(merged - 1) << (p->axis + 1));
}

static tdb_expr *select_by_parts(const tdb_expr *lanes, tdb_partition *p, int groups)
{
    tdb_expr *x = p->whole;
    tdb_expr *codes = tdb_spilled_node(x->txn, TDB_INT32, 1, &x->shape[p->axis], &p->codes);
    return tdb_select_by_group(lanes, x, tdb_cast(codes, TDB_INT64), groups);
}

/* The axes that it reduces, if a part's place in the whole does not matter to it. */
static tdb_axes reduced_axes(const tdb_expr *x)
{
    if (x->kind != TDB_NODE_REDUCE)
        return tdb_axis_of_selection(x);
    return x->reduce.fold->has_index ? 0 : x->reduce.axes;
}

static bool same_reduction(const tdb_expr *a, const tdb_expr *b)
{
    if (a->kind == TDB_NODE_OPERATOR)
        return a->operator== b->operator&& a->count == b->count &&
            a->extra_size == b->extra_size && !memcmp(a->extra, b->extra, a->extra_size);
    return a->reduce.fold == b->reduce.fold && a->reduce.axes == b->reduce.axes &&
           a->reduce.ddof == b->reduce.ddof;
}

static tdb_expr *stack_reductions(stack *s, tdb_expr *const *parts)
{
    const tdb_expr *first = parts[0];
    for (int i = 1; i < s->count; i++)
        if (!same_reduction(first, parts[i]))
            return NULL;
    tdb_partition p;
    tdb_expr *results = NULL;
    if (tdb_partition_find(s->count, parts, &p) && tdb_has_axis(reduced_axes(first), p.axis)) {
        int64_t members = 0;
        for (int i = 0; i < s->count; i++)
            members += parts[i]->operands[0]->shape[p.axis];
        if (members * (MOST_STRAYS + 1) >= p.whole->shape[p.axis])
            results = (first->kind == TDB_NODE_REDUCE ? fold_by_parts : select_by_parts)(first, &p,
                                                                                         s->count);
    }
    tdb_spill_free(&p.codes);
    if (tdb_failed(results))
        return NULL;
    s->has_fold = true;
    int64_t shape[TDB_MAX_RANK];
    for (int axis = 0; axis <= first->rank; axis++)
        shape[axis] = axis == p.axis ? s->count : first->shape[axis - (axis > p.axis)];
    return tdb_moveaxis(tdb_reshape(results, first->rank + 1, shape), p.axis, 0);
}

static tdb_expr *stack_constants(const stack *s, tdb_expr *const *parts)
{
    tdb_txn *txn = parts[0]->txn;
    const size_t size = tdb_dtype_size(parts[0]->dtype);
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, s->count * (int64_t)size, &spill));
    for (int i = 0; i < s->count; i++)
        memcpy(spill.data + (size_t)i * size, parts[i]->value.bytes, size);
    return tdb_spilled_node(txn, parts[0]->dtype, 1, (int64_t[]){s->count}, &spill);
}

static tdb_expr *stack_operands(stack *s, tdb_expr *const *users, int index);

static tdb_expr *stack_views(stack *s, tdb_expr *const *parts)
{
    const tdb_expr *first = parts[0];
    const int rank = first->operands[0]->rank;
    int64_t shape[TDB_MAX_RANK] = {s->count};
    tdb_axis_map map[TDB_MAX_RANK] = {{0, 0, 1}};
    for (int i = 1; i < s->count; i++)
        if (!tdb_same_view(first, parts[i]))
            return NULL;
    tdb_expr *x = stack_operands(s, parts, 0);
    if (tdb_failed(x))
        return NULL;
    memcpy(shape + 1, first->shape, (size_t)first->rank * sizeof *shape);
    for (int axis = 0; axis < rank; axis++) {
        const tdb_axis_map own = first->map[axis];
        map[axis + 1] = (tdb_axis_map){own.axis + (own.axis >= 0), own.start, own.step};
    }
    return tdb_view_node(x, first->rank + 1, shape, map);
}

static tdb_expr *stack_steps(stack *s, tdb_expr *const *parts)
{
    const tdb_expr *first = parts[0];
    int64_t shape[TDB_MAX_RANK] = {s->count};
    tdb_expr *operands[3];
    for (int i = 0; i < s->count; i++)
        if (!tdb_same_step(first, parts[i]))
            return NULL;
    memcpy(shape + 1, first->shape, (size_t)first->rank * sizeof *shape);
    for (int k = 0; k < first->count; k++) {
        if (tdb_failed(operands[k] = stack_operands(s, parts, k)))
            return NULL;
        if (!first->operands[k]->rank)
            operands[k] =
                tdb_view_node(operands[k], first->rank + 1, shape, &(tdb_axis_map){0, 0, 1});
    }
    return tdb_step_on(first, operands);
}

/* The parts along a new first axis, with no join in it; or NULL. */
static tdb_expr *stack_parts(stack *s, tdb_expr *const *parts)
{
    tdb_expr *first = parts[0];
    int64_t shape[TDB_MAX_RANK] = {s->count};
    bool all_same = true;
    for (int i = 0; i < s->count; i++) {
        if (parts[i]->kind != first->kind || parts[i]->dtype != first->dtype ||
            parts[i]->rank != first->rank || first->rank == TDB_MAX_RANK ||
            !tdb_shape_equal(first->rank, parts[i]->shape, first->shape))
            return NULL;
        all_same &= parts[i] == first;
    }
    memcpy(shape + 1, first->shape, (size_t)first->rank * sizeof *shape);
    if (all_same)
        return tdb_broadcast_to(first, first->rank + 1, shape);
    switch (first->kind) {
    case TDB_NODE_CONSTANT: return stack_constants(s, parts);
    case TDB_NODE_VIEW: return stack_views(s, parts);
    case TDB_NODE_REDUCE:
    case TDB_NODE_OPERATOR: return reduced_axes(first) ? stack_reductions(s, parts) : NULL;
    default: return tdb_is_elementwise(first) ? stack_steps(s, parts) : NULL;
    }
}

static tdb_expr *stack_operands(stack *s, tdb_expr *const *users, int index)
{
    tdb_expr **parts = s->visits++ < MOST_VISITS ? tdb_operands_of(s->count, users, index) : NULL;
    tdb_expr *stacked = parts ? stack_parts(s, parts) : NULL;
    tdb_free(parts);
    return stacked;
}

tdb_expr *tdb_stack_of_folds(tdb_expr *node)
{
    stack s = {node->count};
    if (s.count < 2 || node->shape[node->axis] != s.count || !tdb_expr_cells(node))
        return NULL;
    tdb_expr *stacked = stack_parts(&s, node->operands);
    if (tdb_failed(stacked) || !s.has_fold)
        return NULL;
    return tdb_moveaxis(tdb_drop_axes(stacked, (tdb_axes)2 << node->axis), 0, node->axis);
}

/* ---- A reduction of a reshape ---- */

/* The expression of which `x` is a reshape, even with element-wise steps between; or NULL. */
static tdb_expr *before_reshape(tdb_expr *x, int steps)
{
    if (x->kind == TDB_NODE_RESHAPE)
        return x->operands[0];
    if (!steps || !tdb_is_plain_step(x))
        return NULL;
    tdb_expr *operands[3], *shaped = NULL;
    for (int i = 0; i < x->count; i++) {
        tdb_expr *base = (tdb_expr *)tdb_view_base(x->operands[i]);
        operands[i] = base->rank ? before_reshape(x->operands[i], steps - 1) : base;
        if (tdb_failed(operands[i]))
            return NULL;
        if (!base->rank)
            continue;
        if (shaped && (shaped->rank != operands[i]->rank ||
                       !tdb_shape_equal(shaped->rank, shaped->shape, operands[i]->shape)))
            return NULL;
        shaped = operands[i];
    }
    return shaped ? tdb_step_on(x, operands) : NULL;
}

tdb_expr *tdb_fold_of_blocks(tdb_expr *node)
{
    enum { MOST_STEPS = 4 };
    const tdb_expr *split = node->operands[0];
    const tdb_fold_spec spec = node->reduce;
    tdb_expr *x = spec.fold->has_index ? NULL : before_reshape(node->operands[0], MOST_STEPS);
    if (tdb_failed(x) || x->fill || x->rank >= split->rank || !tdb_expr_cells(x))
        return NULL;
    tdb_grouping grouping = {.operand_count = 1};
    int next = 0;
    bool has_blocks = false;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t blocks = 1, width = 1;
        for (; next < split->rank && blocks * width < x->shape[axis]; next++) {
            if (split->shape[next] > x->shape[axis] / (blocks * width) ||
                (width > 1 && split->shape[next] > 1 && !tdb_has_axis(spec.axes, next)))
                return NULL;
            *(tdb_has_axis(spec.axes, next) ? &width : &blocks) *= split->shape[next];
        }
        if (blocks * width != x->shape[axis])
            return NULL;
        if (width > 1)
            grouping.keys[grouping.count++] = (tdb_group_key){(tdb_axes)1 << axis, .groups = blocks,
                                                              .width = width, .smallest = width};
        has_blocks |= width > 1 && blocks > 1;
    }
    return has_blocks ? tdb_reshape(tdb_group_fold_node(x, spec.fold, spec.ddof, &grouping, &x),
                                    node->rank, node->shape)
                      : NULL;
}
