/* Values: the same graph over tensors that no write changes. Only the nodes that follow writes are
 * copied, so fixing each step of a chain costs that step alone. */
#include "expr/text.h"

static tdb_expr *fixed_leaf(const tdb_expr *leaf)
{
    tdb_tensor *tensor;
    TDB_BUILD(leaf->txn, tdb_tensor_fix(leaf->tensor, &tensor));
    tdb_expr *node = tdb_bare_node(tensor);
    tdb_tensor_release(tensor);
    TDB_PASS(node);
    for (int axis = 0; axis < node->rank; axis++)
        tdb_inherit_axis(node, axis, leaf, axis);
    node->follows_writes = false;
    return node;
}

/* A leaf that owns its cells cannot be copied. Only its labels or its origin follow writes. */
static tdb_expr *fixed_owner(tdb_expr *leaf)
{
    tdb_expr *view = tdb_same_values(leaf);
    TDB_PASS(view);
    view->follows_writes = false;
    return view;
}

static tdb_expr *fix(tdb_expr *x, uint64_t walk);

static tdb_expr *fixed_copy(const tdb_expr *x, uint64_t walk)
{
    tdb_expr *copy = tdb_node_copy(x);
    TDB_PASS(copy);
    for (int i = 0; i < x->count + !!x->fill; i++) {
        tdb_expr **part = i < x->count ? &copy->operands[i] : &copy->fill,
                 *fixed = fix(*part, walk);
        TDB_PASS(fixed);
        tdb_retain(fixed);
        tdb_release(*part);
        *part = fixed;
    }
    TDB_BUILD(x->txn, tdb_dictionary_fix(&copy->words));
    tdb_node_inherit(copy);
    return copy;
}

static tdb_expr *fix(tdb_expr *x, uint64_t walk)
{
    if (!x->follows_writes)
        return x;
    if (x->visited != walk) {
        const bool can_copy = x->count || (x->kind == TDB_NODE_ENTRIES && !x->sorter);
        x->copy = x->kind == TDB_NODE_STORED ? fixed_leaf(x)
                  : can_copy                 ? fixed_copy(x, walk)
                                             : fixed_owner(x);
        x->visited = walk;
    }
    return x->copy;
}

static tdb_expr *fixed_part(tdb_expr *part, bool outlives_caller)
{
    if (!part)
        return NULL;
    part = tdb_fix(part);
    return outlives_caller && part->varies ? tdb_engine_of(part->txn)->compute(part) : part;
}

/* Only the labels of the result are ever asked for, so those of its operands are left alone. */
void tdb_fix_labels(tdb_expr *node)
{
    if (tdb_failed(node))
        return;
    for (int axis = 0; axis < node->rank; axis++) {
        tdb_labels labels = node->labels[axis];
        labels.source = fixed_part(labels.source, !node->varies);
        labels.picks = fixed_part(labels.picks, !node->varies);
        labels.agreed = fixed_part(labels.agreed, !node->varies);
        tdb_labels_set(node, axis, labels);
    }
    if (node->origin && node->origin != node)
        tdb_inherit_origin(node, tdb_fix(node->origin));
    node->follows_writes = false;
}

tdb_expr *tdb_fix(tdb_expr *x)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expr_check(x));
    tdb_expr *fixed = fix(x, tdb_walk_begin(x->txn));
    if (fixed != x)
        tdb_fix_labels(fixed);
    return fixed;
}
