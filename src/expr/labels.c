#include "expr/times.h"

static const tdb_labels none = {0}, lost = {.lost = true};

static void hold(tdb_expr *node, tdb_expr *part)
{
    if (tdb_retain(part))
        node->follows_writes |= part->follows_writes;
}

static void let_go(const tdb_labels *labels)
{
    tdb_release(labels->source);
    tdb_release(labels->picks);
    tdb_release(labels->agreed);
}

static bool is_too_deep(const tdb_expr *part)
{
    return part && part->kind == TDB_NODE_ERROR && part->status == TDB_ELIMIT;
}

void tdb_labels_set(tdb_expr *node, int axis, tdb_labels labels)
{
    if (tdb_failed(node) || node->planned)
        return;
    if (is_too_deep(labels.source) || is_too_deep(labels.picks) || is_too_deep(labels.agreed))
        labels = lost;
    hold(node, labels.source);
    hold(node, labels.picks);
    hold(node, labels.agreed);
    let_go(&node->labels[axis]);
    node->labels[axis] = labels;
}

void tdb_labels_release(tdb_expr *node)
{
    for (int axis = 0; axis < node->rank; axis++)
        let_go(&node->labels[axis]);
    if (node->origin != node)
        tdb_release(node->origin);
}

void tdb_inherit_origin(tdb_expr *node, const tdb_expr *from)
{
    if (tdb_failed(node) || node->planned)
        return;
    tdb_expr *former = node->origin;
    hold(node, node->origin = from->origin);
    tdb_release(former);
}

void tdb_inherit_slice(tdb_expr *node, int axis, const tdb_expr *from, int from_axis, int64_t start,
                       int64_t step)
{
    if (tdb_failed(node) || !(node->dims[axis] = from->dims[from_axis]))
        return;
    tdb_labels labels = from->labels[from_axis];
    labels.start = node->shape[axis] ? labels.start + labels.step * start : 0;
    labels.step = node->shape[axis] > 1 ? labels.step * step : 1;
    tdb_labels_set(node, axis, labels);
}

void tdb_inherit_axis(tdb_expr *node, int axis, const tdb_expr *from, int from_axis)
{
    tdb_inherit_slice(node, axis, from, from_axis, 0, 1);
}

static tdb_expr *take(tdb_expr *x, tdb_expr *picks, int axis)
{
    TDB_PASS(x);
    return tdb_engine_of(x->txn)->take(x, picks, axis);
}

void tdb_inherit_picks(tdb_expr *node, int axis, const tdb_expr *from, int from_axis,
                       tdb_expr *picks)
{
    if (tdb_failed(node))
        return;
    tdb_labels labels = from->labels[from_axis];
    node->dims[axis] = from->dims[from_axis];
    if (labels.source && !node->planned) {
        picks = tdb_unlabelled(picks);
        if (labels.picks || labels.start || labels.step != 1)
            picks = take(tdb_labels_positions(&labels, from->shape[from_axis]), picks, 0);
        labels = (tdb_labels){labels.source, picks, labels.agreed, .step = 1};
    }
    tdb_labels_set(node, axis, labels);
}

static bool had_labels(const tdb_labels *labels)
{
    return labels->source || labels->lost;
}

void tdb_inherit_labels(tdb_expr *node, const tdb_expr *from, tdb_axes except)
{
    for (int axis = 0; axis < node->rank && from->rank == node->rank; axis++) {
        if (!tdb_has_axis(except, axis) && node->shape[axis] == from->shape[axis]) {
            tdb_inherit_axis(node, axis, from, axis);
        } else if (from->dims[axis]) {
            node->dims[axis] = from->dims[axis];
            tdb_labels_set(node, axis, had_labels(&from->labels[axis]) ? lost : none);
        }
    }
}

void tdb_inherit_dims(tdb_expr *node, const tdb_expr *from)
{
    tdb_inherit_labels(node, from, tdb_all_axes(from->rank));
}

static tdb_expr *slice(tdb_expr *x, int axis, const tdb_labels *labels, int64_t length)
{
    TDB_PASS(x);
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    for (int a = 0; a < x->rank; a++) {
        shape[a] = a == axis ? length : x->shape[a];
        map[a] = (tdb_axis_map){a, a == axis ? labels->start : 0, a == axis ? labels->step : 1};
    }
    return tdb_view_node(x, x->rank, shape, map);
}

tdb_expr *tdb_labels_positions(const tdb_labels *labels, int64_t length)
{
    tdb_expr *source = labels->source;
    TDB_PASS(source);
    return slice(labels->picks ? labels->picks : tdb_positions(source->txn, 1, 0, source->shape[0]),
                 0, labels, length);
}

tdb_expr *tdb_labels_select(const tdb_labels *labels, int64_t length, tdb_expr *along, int axis)
{
    return labels->picks ? take(along, tdb_labels_positions(labels, length), axis)
                         : slice(along, axis, labels, length);
}

tdb_expr *tdb_labels_values(const tdb_labels *labels, int64_t length)
{
    return tdb_labels_select(labels, length, labels->source, 0);
}

static bool same_source(const tdb_expr *a, const tdb_expr *b)
{
    return a == b || (a->kind == TDB_NODE_STORED && b->kind == TDB_NODE_STORED &&
                      a->shape[0] == b->shape[0] &&
                      (a->tensor == b->tensor || a->tensor->partner == b->tensor));
}

bool tdb_labels_same(const tdb_labels *a, const tdb_labels *b)
{
    return a->source && b->source && same_source(a->source, b->source) && a->picks == b->picks &&
           a->start == b->start && a->step == b->step;
}

/* Units that cannot be read, such as months, are the same only if they are spelled alike. */
static tdb_expr *in_same_words(tdb_expr *x, const tdb_expr *like)
{
    char own[TDB_MAX_NAME], other[TDB_MAX_NAME];
    TDB_BUILD(x->txn, tdb_attribute_text(x->origin->tensor, "units", own, sizeof own));
    TDB_BUILD(x->txn, tdb_attribute_text(like->origin->tensor, "units", other, sizeof other));
    return strcmp(own, other) ? NULL : x;
}

tdb_expr *tdb_labels_in_terms_of(tdb_expr *x, const tdb_expr *like)
{
    TDB_PASS(x);
    if ((x->dtype == TDB_STR) != (like->dtype == TDB_STR))
        return NULL;
    if (!x->origin || !like->origin || x->origin->tensor == like->origin->tensor)
        return x;
    tdb_time_units from, to;
    const tdb_status own = tdb_time_units_of(x, &from), other = tdb_time_units_of(like, &to);
    if (own == TDB_ETYPE || other == TDB_ETYPE)
        return x;
    if (own == TDB_EINVAL && other == TDB_EINVAL)
        return in_same_words(x, like);
    if (own == TDB_EINVAL || other == TDB_EINVAL)
        return NULL;
    TDB_BUILD(x->txn, own ? own : other);
    if (tdb_time_units_same(&from, &to))
        return x;
    return tdb_time_units_meet(&from, &to) ? NULL : tdb_time_rescale(x, &from, &to);
}

tdb_expr *tdb_labels_equal(tdb_expr *a, tdb_expr *b)
{
    TDB_PASS(a);
    TDB_PASS(b);
    if (a->shape[0] != b->shape[0] || !(b = tdb_labels_in_terms_of(b, a)))
        return tdb_number(a->txn, TDB_BOOL, false);
    a = tdb_unlabelled(a);
    b = tdb_unlabelled(b);
    tdb_expr *both_nan = TDB_DO(logical_and, TDB_DO1(isnan, a), TDB_DO1(isnan, b));
    return tdb_reduce("all", TDB_DO(logical_or, TDB_DO(equal, a, b), both_nan), NULL);
}

static tdb_expr *both(tdb_expr *a, tdb_expr *b)
{
    return !a || a == b ? b : !b ? a : TDB_DO(logical_and, a, b);
}

static tdb_labels meet(const tdb_labels *a, const tdb_labels *b, int64_t length)
{
    if (a->lost || b->lost)
        return lost;
    if (!a->source || !b->source)
        return a->source ? *a : *b;
    tdb_labels met = *a;
    met.agreed = both(a->agreed, b->agreed);
    if (tdb_labels_same(a, b))
        return met;
    if (same_source(a->source, b->source) && !a->picks && !b->picks)
        return lost;
    met.agreed = both(met.agreed,
                      tdb_labels_equal(tdb_labels_values(a, length), tdb_labels_values(b, length)));
    return met;
}

/* Parts of one coordinate stay that, so that its bounds and the like can follow them. */
static tdb_labels join_into(tdb_expr **parts, const tdb_expr *node, int axis)
{
    tdb_labels joined = {node->operands[0]->labels[axis].source, .step = 1};
    bool one_source = true;
    for (int i = 0; i < node->count; i++)
        one_source &= same_source(joined.source, node->operands[i]->labels[axis].source);
    for (int i = 0; i < node->count; i++) {
        const tdb_labels *own = &node->operands[i]->labels[axis];
        const int64_t length = node->operands[i]->shape[axis];
        parts[i] = one_source
                       ? tdb_labels_positions(own, length)
                       : tdb_labels_in_terms_of(tdb_labels_values(own, length), joined.source);
        if (!parts[i])
            return lost;
        joined.agreed = both(joined.agreed, own->agreed);
    }
    tdb_expr *all = tdb_concatenate(node->count, parts, 0);
    if (!one_source)
        tdb_inherit_origin(all, joined.source);
    *(one_source ? &joined.picks : &joined.source) = all;
    return joined;
}

static tdb_labels join(const tdb_expr *node, int axis)
{
    bool all = true, any = false;
    for (int i = 0; i < node->count; i++) {
        all &= node->operands[i]->labels[axis].source != NULL;
        any |= had_labels(&node->operands[i]->labels[axis]);
    }
    if (!all)
        return any ? lost : none;
    tdb_expr **parts = tdb_alloc((size_t)node->count * sizeof(tdb_expr *));
    const tdb_labels joined =
        parts ? join_into(parts, node, axis) : (tdb_labels){tdb_expr_error(node->txn, TDB_ENOMEM)};
    tdb_free(parts);
    return joined;
}

void tdb_inherit_from_operands(tdb_expr *node, int joined)
{
    for (int axis = 0; axis < node->rank; axis++) {
        tdb_labels labels = none;
        for (tdb_expr *const *x = node->operands; x < node->operands + node->count; x++) {
            const char *name = (*x)->rank ? (*x)->dims[axis] : NULL;
            node->dims[axis] = node->dims[axis] ? node->dims[axis] : name;
            if (name && axis != joined && !node->planned && !strcmp(name, node->dims[axis]))
                labels = meet(&labels, &(*x)->labels[axis], node->shape[axis]);
        }
        if (node->dims[axis] && !node->planned)
            tdb_labels_set(node, axis, axis == joined ? join(node, axis) : labels);
    }
}

tdb_status tdb_labels_settle(const tdb_expr *x, int axis, tdb_labels *labels)
{
    bool agreed = true;
    *labels = x->labels[axis];
    if (labels->agreed)
        TDB_TRY(tdb_engine_of(x->txn)->read(labels->agreed, &agreed, sizeof agreed));
    labels->agreed = NULL;
    *labels = agreed ? *labels : lost;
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
        has_any |= had_labels(&x->labels[axis]);
    tdb_expr *bare = has_any ? tdb_same_values(x) : x;
    for (int axis = 0; has_any && axis < bare->rank; axis++)
        tdb_labels_set(bare, axis, none);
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
        return labelled(x, axis, copy, lost);
    TDB_PASS(values);
    if (values->txn != x->txn)
        return TDB_REFUSE(x->txn, TDB_EMISUSE, "the labels belong to another transaction");
    if (values->rank != 1 || values->shape[0] != x->shape[axis])
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "labels of shape %s do not fit axis %d of shape %s",
                          tdb_shape_format(values->rank, values->shape).text, axis,
                          tdb_shape_format(x->rank, x->shape).text);
    return labelled(x, axis, copy, (tdb_labels){tdb_unlabelled(tdb_todense(values)), .step = 1});
}

tdb_status tdb_expr_labels(const tdb_expr *x, int axis, tdb_label_state *state)
{
    tdb_labels labels;
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_axis_resolve(x->rank, &axis));
    TDB_TRY(tdb_labels_settle(x, axis, &labels));
    *state = labels.source ? TDB_LABELLED : labels.lost ? TDB_LABELS_LOST : TDB_UNLABELLED;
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
