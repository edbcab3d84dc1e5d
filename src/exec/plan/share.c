/* The plan's own copy of a graph, in which equal nodes are one. */
#include "exec/plan/passes.h"
#include "expr/groups.h"

/* A loop that evaluates at every step computes about half of this many steps again. */
enum { CHECKPOINT_DEPTH = 64 };

static bool same_maps(const tdb_expr *a, const tdb_expr *b)
{
    bool same = true;
    for (int axis = 0; same && axis < a->operands[0]->rank; axis++)
        same = a->map[axis].axis == b->map[axis].axis && a->map[axis].start == b->map[axis].start &&
               a->map[axis].step == b->map[axis].step;
    return same;
}

static bool same_extra(const tdb_expr *a, const tdb_expr *b)
{
    return a->extra_size == b->extra_size && !memcmp(a->extra, b->extra, a->extra_size);
}

static bool same_parameters(const tdb_expr *a, const tdb_expr *b)
{
    switch (a->kind) {
    case TDB_NODE_CONSTANT: return !memcmp(a->value.bytes, b->value.bytes, sizeof a->value);
    case TDB_NODE_STORED: return a->tensor == b->tensor;
    case TDB_NODE_ARRAY: return a->array.data == b->array.data && same_extra(a, b);
    case TDB_NODE_SOURCE: return a->source.turn == b->source.turn;
    case TDB_NODE_ENTRIES: return a->sorter == b->sorter;
    case TDB_NODE_VIEW: return same_maps(a, b);
    case TDB_NODE_CONCAT: return a->axis == b->axis;
    case TDB_NODE_OPERATOR: return a->operator== b->operator&& same_extra(a, b);
    case TDB_NODE_OP: return a->op == b->op && a->zeros_win == b->zeros_win;
    case TDB_NODE_REDUCE:
        return a->reduce.fold == b->reduce.fold && a->reduce.axes == b->reduce.axes &&
               a->reduce.ddof == b->reduce.ddof;
    case TDB_NODE_FUNCTION:
        return a->function.apply == b->function.apply && a->function.context == b->function.context;
    case TDB_NODE_REQUIRE:
        return a->complaint->status == b->complaint->status &&
               a->complaint->before == b->complaint->before &&
               !strcmp(a->complaint->after, b->complaint->after);
    case TDB_NODE_POSITION:
    case TDB_NODE_RESHAPE:
    case TDB_NODE_LAYOUT:
    case TDB_NODE_CAST:
    case TDB_NODE_WHERE: return true;
    case TDB_NODE_ERROR:
    case TDB_NODE_GROUPS:
    case TDB_NODE_RESULT:
    case TDB_NODE_KIND_COUNT: break;
    }
    return false;
}

static bool is_equal(const void *item, const void *key)
{
    const tdb_expr *a = item, *b = key;
    return a->kind == b->kind && a->dtype == b->dtype && a->rank == b->rank &&
           a->count == b->count && a->fill == b->fill && a->drivers == b->drivers &&
           a->varies == b->varies && tdb_shape_equal(a->rank, a->shape, b->shape) &&
           !memcmp(a->operands, b->operands, (size_t)a->count * sizeof(tdb_expr *)) &&
           same_parameters(a, b);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Of whatever a large graph may have many nodes differ in. */
static uint64_t hash_of(const tdb_expr *node)
{
    uint64_t hash = node->kind;
    for (int i = 0; i < node->count; i++)
        hash = mix(hash, (uintptr_t)node->operands[i]);
    for (int axis = 0; axis < node->rank; axis++)
        hash = mix(hash, (uint64_t)node->shape[axis]);
    for (int axis = 0; node->kind == TDB_NODE_VIEW && axis < node->operands[0]->rank; axis++)
        hash = mix(hash, (uint64_t)node->map[axis].start);
    switch (node->kind) {
    case TDB_NODE_CONSTANT: return mix(mix(hash, node->value.u64), node->dtype);
    case TDB_NODE_STORED: return mix(hash, (uintptr_t)node->tensor);
    case TDB_NODE_ARRAY: return mix(hash, (uintptr_t)node->array.data);
    case TDB_NODE_SOURCE: return mix(hash, (uintptr_t)node->source.turn);
    case TDB_NODE_ENTRIES: return mix(hash, (uintptr_t)node->sorter);
    default: return hash;
    }
}

static int64_t cells_shown(const tdb_expr *view)
{
    int64_t cells = 1;
    for (int axis = 0; axis < view->operands[0]->rank; axis++)
        if (view->map[axis].axis >= 0)
            cells = tdb_times(cells, view->shape[view->map[axis].axis]);
    return cells;
}

static tdb_status share(tdb_plan *plan, uint64_t walk, tdb_expr **node);

/* A copy of `original` whose operands are copies. It may turn out to equal another. */
static tdb_status make_copy(tdb_plan *plan, uint64_t walk, const tdb_expr *original,
                            tdb_expr **made)
{
    const size_t list = (size_t)original->count * sizeof(tdb_expr *);
    tdb_copy_node *copy = tdb_arena_alloc(&plan->arena, sizeof *copy + list);
    if (!copy)
        return TDB_ENOMEM;
    *copy = (tdb_copy_node){*original};
    tdb_expr *node = *made = &copy->node;
    node->dtype = tdb_cell_dtype(node->dtype);
    node->words = NULL;
    node->copy = node;
    node->planned = true;
    node->references = 1; /* the arena's, so that what is built on it never frees it */
    node->operands = memcpy(copy + 1, original->operands, list);
    for (int i = 0; i < node->count; i++)
        TDB_TRY(share(plan, walk, &node->operands[i]));
    node->depth = tdb_depth_of(node);
    if (node->depth >= CHECKPOINT_DEPTH && tdb_can_remember(node)) {
        copy->checkpoint = !node->fill;
        node->depth = 0;
    }
    return node->fill ? share(plan, walk, &node->fill) : TDB_OK;
}

static tdb_status find_or_make_copy(tdb_plan *plan, uint64_t walk, tdb_expr *original,
                                    tdb_expr **result)
{
    if (original->kind == TDB_NODE_GROUPS)
        return tdb_refuse_groups(original);
    const bool only_relabels =
        original->kind == TDB_NODE_CAST &&
        tdb_cell_dtype(original->dtype) == tdb_cell_dtype(original->operands[0]->dtype);
    if (original->kind == TDB_NODE_RESULT || only_relabels) {
        *result = original->operands[0];
        return share(plan, walk, result);
    }
    tdb_expr *copy;
    TDB_TRY(make_copy(plan, walk, original, &copy));
    const uint64_t hash = hash_of(copy);
    if ((*result = tdb_table_find(&plan->copies, hash, is_equal, copy)))
        return TDB_OK;
    if (copy->count && !plan->above.nesting && (*result = tdb_rewrite(copy)))
        return share(plan, walk, result);
    if (copy->kind == TDB_NODE_VIEW) {
        tdb_copy_node *operand = tdb_copy_of(copy->operands[0]);
        operand->viewed = tdb_plus(operand->viewed, cells_shown(copy));
    }
    for (int i = 0; copy->kind == TDB_NODE_CONCAT && i < copy->count; i++) {
        tdb_copy_node *part = tdb_copy_of(copy->operands[i]);
        part->viewed = tdb_plus(part->viewed, tdb_expr_cells(&part->node));
    }
    return tdb_table_add(&plan->copies, hash, *result = copy) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status share(tdb_plan *plan, uint64_t walk, tdb_expr **node)
{
    tdb_expr *original = *node;
    TDB_TRY(tdb_expr_status(original));
    if (original->copy == original || original->visited == walk) {
        *node = original->copy;
        return TDB_OK;
    }
    TDB_TRY(find_or_make_copy(plan, walk, original, node));
    tdb_original *record = tdb_arena_alloc(&plan->arena, sizeof *record);
    if (!record)
        return TDB_ENOMEM;
    *record = (tdb_original){tdb_retain(original), tdb_copy_of(*node), plan->originals};
    plan->originals = record;
    record->copy->costly |=
        (original->kind == TDB_NODE_REDUCE || original->kind == TDB_NODE_OPERATOR) &&
        !original->fill && tdb_can_remember(original);
    original->visited = walk;
    original->copy = *node;
    return TDB_OK;
}

tdb_status tdb_plan_share(tdb_plan *plan, tdb_expr **node)
{
    TDB_TRY(tdb_expr_status(*node));
    if ((*node)->copy == *node)
        return TDB_OK;
    const size_t mark = tdb_mark(plan->txn);
    const tdb_status status = share(plan, tdb_walk_begin(plan->txn), node);
    tdb_rewind(plan->txn, mark); /* what rules have built */
    return status;
}
