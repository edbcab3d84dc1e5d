/* Asking an expression for its labels and their companions, and giving it others. */
#include "expr/label_states.h"

tdb_status tdb_labels_settle(const tdb_expr *x, int axis, tdb_labels *labels)
{
    bool agreed = true;
    *labels = x->labels[axis];
    if (labels->agreed)
        TDB_TRY(tdb_engine_of(x->txn)->read(labels->agreed, &agreed, sizeof agreed));
    labels->agreed = NULL;
    *labels = agreed ? *labels : TDB_LOST_LABELS;
    return labels->source ? tdb_expr_check(labels->source) : TDB_OK;
}

static tdb_expr *labelled(tdb_expr *x, int axis, const char *name, tdb_labels labels)
{
    x = tdb_same_values(x);
    TDB_PASS(x);
    x->dims[axis] = name;
    tdb_labels_set(x, axis, labels);
    return x;
}

tdb_status tdb_labels_of(const tdb_expr *x, int axis, tdb_expr **values)
{
    tdb_labels labels;
    *values = NULL;
    TDB_TRY(tdb_labels_settle(x, axis, &labels));
    if (!labels.source)
        return TDB_OK;
    *values = labelled(tdb_labels_values(&labels, x->shape[axis]), 0, x->dims[axis], labels);
    return tdb_expr_status(*values);
}

tdb_status tdb_stored_near(const tdb_expr *x, const char *name, tdb_expr **stored)
{
    const tdb_expr *origin = x ? x->origin : NULL;
    tdb_tensor *found = NULL;
    if (origin)
        TDB_TRY(tdb_tensor_nearest(origin->txn, tdb_view_around(origin->tensor),
                                   origin->tensor->now.stored.name, name, &found));
    *stored = found ? tdb_stored_node(found) : NULL;
    return found ? tdb_expr_status(*stored) : TDB_OK;
}

tdb_status tdb_labels_companion(const tdb_labels *labels, const char *dim, int64_t length,
                                const char *name, tdb_expr **companion)
{
    tdb_expr *stored;
    *companion = NULL;
    TDB_TRY(tdb_stored_near(labels->source, name, &stored));
    for (int axis = 0; stored && axis < stored->rank; axis++)
        if (tdb_labels_same(&stored->labels[axis], &(tdb_labels){labels->source, .step = 1}))
            return tdb_expr_status(
                *companion =
                    labelled(tdb_labels_select(labels, length, stored, axis), axis, dim, *labels));
    return TDB_OK;
}

tdb_expr *tdb_unlabelled(tdb_expr *x)
{
    TDB_PASS(x);
    bool has_any = false;
    for (int axis = 0; axis < x->rank; axis++)
        has_any |= tdb_had_labels(&x->labels[axis]);
    tdb_expr *bare = has_any ? tdb_same_values(x) : x;
    for (int axis = 0; has_any && axis < bare->rank; axis++)
        tdb_labels_set(bare, axis, TDB_NO_LABELS);
    return bare;
}

tdb_expr *tdb_with_labels(tdb_expr *x, int axis, const char *name, tdb_expr *values)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    if (!name && !(name = x->dims[axis]))
        return TDB_REFUSE(x->txn, TDB_EINVAL, "axis %d needs a name to have labels", axis);
    const char *copy;
    TDB_BUILD(x->txn, tdb_dims_copy(x->txn, 1, &name, &copy));
    if (!values)
        return labelled(x, axis, copy, TDB_LOST_LABELS);
    TDB_PASS(values);
    if (values->txn != x->txn)
        return TDB_REFUSE(x->txn, TDB_EMISUSE, "the labels belong to another transaction");
    if (values->rank != 1 || values->shape[0] != x->shape[axis])
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "labels of shape %s do not fit axis %d of shape %s",
                          tdb_shape_format(values->rank, values->shape).text, axis,
                          tdb_shape_format(x->rank, x->shape).text);
    return labelled(x, axis, copy, (tdb_labels){tdb_unlabelled(tdb_todense(values)), .step = 1});
}

tdb_status tdb_expr_label_state(const tdb_expr *x, int axis, tdb_label_state *state)
{
    tdb_labels labels;
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_axis_resolve(x->rank, &axis));
    TDB_TRY(tdb_labels_settle(x, axis, &labels));
    *state = labels.source ? TDB_LABELS_KNOWN : labels.lost ? TDB_LABELS_LOST : TDB_LABELS_NONE;
    return TDB_OK;
}

tdb_expr *tdb_expr_origin(const tdb_expr *x)
{
    return x ? x->origin : NULL;
}

tdb_expr *tdb_with_origin(tdb_expr *x, const tdb_expr *like)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expr_status(like));
    if (like->txn != x->txn)
        return TDB_REFUSE(x->txn, TDB_EMISUSE, "the operands belong to different transactions");
    x = x->rank ? tdb_same_values(x) : tdb_drop_axes(tdb_with_origin(tdb_flatten(x), like), 1);
    tdb_inherit_origin(x, like);
    return x;
}
