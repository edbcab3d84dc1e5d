/* Where the labels of several operands meet, or follow each other. */
#include "expr/label_states.h"
#include "expr/times.h"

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
    return tdb_time_units_meet(&from, &to) ? NULL : tdb_time_comparable(x, &from, &to, like->dtype);
}

/* Times from outside the store have no tensor to give them units, and so come as text. */
static tdb_expr *are_spelled_by(tdb_expr *times, tdb_expr *texts)
{
    tdb_time_units units;
    const tdb_status status = tdb_time_units_of(times, &units);
    if (status == TDB_ETYPE || status == TDB_EINVAL)
        return tdb_number(times->txn, TDB_BOOL, false);
    TDB_BUILD(times->txn, status);
    const tdb_dtype dtype = tdb_time_dtype(times->dtype);
    const int64_t slack = tdb_time_slack(&units, times->dtype);
    tdb_expr *low = tdb_time_thresholds(texts, &units, -slack, dtype);
    if (tdb_expr_status(low) == TDB_EINVAL)
        return tdb_number(times->txn, TDB_BOOL, false);
    tdb_expr *high = tdb_time_thresholds(texts, &units, slack + 1, dtype);
    times = tdb_unlabelled(times);
    return tdb_reduce(
        "all", TDB_DO(logical_and, TDB_DO(greater_equal, times, low), TDB_DO(less, times, high)),
        NULL);
}

tdb_expr *tdb_labels_equal(tdb_expr *a, tdb_expr *b)
{
    TDB_PASS(a);
    TDB_PASS(b);
    if (a->shape[0] == b->shape[0] && !a->words != !b->words)
        return a->words ? are_spelled_by(b, a) : are_spelled_by(a, b);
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
        return TDB_LOST_LABELS;
    if (!a->source || !b->source)
        return a->source ? *a : *b;
    tdb_labels met = a->source->words && !b->source->words ? *b : *a; /* times, not their text */
    met.agreed = both(a->agreed, b->agreed);
    if (tdb_labels_same(a, b))
        return met;
    if (same_source(a->source, b->source) && !a->picks && !b->picks)
        return TDB_LOST_LABELS;
    met.agreed = both(met.agreed,
                      tdb_labels_equal(tdb_labels_values(a, length), tdb_labels_values(b, length)));
    return met;
}

/* NULL if the labels are of different kinds. */
static tdb_expr *join_values(int count, tdb_expr **parts)
{
    TDB_PASS(parts[0]);
    const tdb_status status = tdb_dates_unify(count, parts, TDB_FINEST_UNITS);
    if (status)
        return status == TDB_EINVAL ? NULL : tdb_expr_error(parts[0]->txn, status);
    for (int i = 1; i < count; i++)
        if (!(parts[i] = tdb_labels_in_terms_of(parts[i], parts[0])))
            return NULL;
    tdb_expr *all = tdb_concatenate(count, parts, 0);
    tdb_inherit_origin(all, parts[0]);
    return all;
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
        parts[i] = (one_source ? tdb_labels_positions : tdb_labels_values)(own, length);
        joined.agreed = both(joined.agreed, own->agreed);
    }
    if (one_source)
        joined.picks = tdb_concatenate(node->count, parts, 0);
    else if (!(joined.source = join_values(node->count, parts)))
        return TDB_LOST_LABELS;
    return joined;
}

static tdb_labels join(const tdb_expr *node, int axis)
{
    bool all = true, any = false;
    for (int i = 0; i < node->count; i++) {
        all &= node->operands[i]->labels[axis].source != NULL;
        any |= tdb_had_labels(&node->operands[i]->labels[axis]);
    }
    if (!all)
        return any ? TDB_LOST_LABELS : TDB_NO_LABELS;
    tdb_expr **parts = tdb_alloc((size_t)node->count * sizeof(tdb_expr *));
    const tdb_labels joined =
        parts ? join_into(parts, node, axis) : (tdb_labels){tdb_expr_error(node->txn, TDB_ENOMEM)};
    tdb_free(parts);
    return joined;
}

void tdb_inherit_from_operands(tdb_expr *node, int joined)
{
    for (int axis = 0; axis < node->rank; axis++) {
        tdb_labels labels = TDB_NO_LABELS;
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
