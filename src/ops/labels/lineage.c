#include "ops/labels/lineage.h"

#include "exec/plan/stream.h"

enum { MOST_VISITS = 512 }; /* a node that is used twice is visited twice */

static bool is_followed(const tdb_lineage *l, int axis)
{
    return !tdb_has_axis(l->mixed, axis) && l->map[axis].axis >= 0;
}

static int followed_axes(const tdb_lineage *l)
{
    int count = 0;
    for (int axis = 0; axis < l->leaf->rank; axis++)
        count += is_followed(l, axis);
    return count;
}

static void mix(tdb_lineage *l, tdb_axes of_value)
{
    for (int axis = 0; l->leaf && axis < l->leaf->rank; axis++)
        if (is_followed(l, axis) && tdb_has_axis(of_value, l->map[axis].axis))
            l->mixed |= (tdb_axes)1 << axis;
}

static void follow_view(tdb_lineage *l, const tdb_expr *view)
{
    for (int axis = 0; axis < l->leaf->rank; axis++) {
        const tdb_axis_map inner = l->map[axis];
        if (!is_followed(l, axis))
            continue;
        const tdb_axis_map outer = view->map[inner.axis];
        l->map[axis] = (tdb_axis_map){outer.axis, inner.start + inner.step * outer.start,
                                      inner.step * outer.step};
    }
}

static bool same_cells(const tdb_axis_map *a, const tdb_axis_map *b)
{
    return a->axis == b->axis && a->start == b->start && (a->axis < 0 || a->step == b->step);
}

static bool outranks(const tdb_lineage *a, const tdb_lineage *b)
{
    const int more = followed_axes(a) - followed_axes(b);
    return more ? more > 0 : a->leaf->rank > b->leaf->rank;
}

/* In a - a[0] or a - mean(a), the first decides. In a[1:] - a[:-1], neither does. */
static void meet(tdb_lineage *l, const tdb_lineage *met)
{
    if (!met->leaf)
        return;
    const tdb_lineage before = *l, *other = met;
    if (!l->leaf || outranks(met, l)) {
        *l = *met;
        other = &before;
    }
    for (int axis = 0; other->leaf && axis < l->leaf->rank; axis++) {
        const char *dim = l->leaf->dims[axis];
        const int theirs = dim ? tdb_axis_named(other->leaf, dim) : -1;
        if (theirs >= 0 && !tdb_has_axis(other->mixed, theirs) &&
            (is_followed(other, theirs) || !is_followed(l, axis)) &&
            !same_cells(&l->map[axis], &other->map[theirs]))
            l->mixed |= (tdb_axes)1 << axis;
    }
}

static bool looks_kept(const tdb_expr *x, const tdb_expr *operand, int axis)
{
    const int at = operand->dims[axis] ? tdb_axis_named(x, operand->dims[axis]) : -1;
    return at >= 0 && x->shape[at] == operand->shape[axis] &&
           (!operand->labels[axis].source ||
            tdb_labels_same(&operand->labels[axis], &x->labels[at]));
}

/* An operator works along one axis. If its names, lengths or labels show which, the rest stay. */
static void follow_operator(tdb_lineage *l, const tdb_expr *x)
{
    const tdb_expr *operand = x->operands[0];
    tdb_axes changed = 0;
    for (int axis = 0; axis < operand->rank; axis++)
        changed |= (tdb_axes)!looks_kept(x, operand, axis) << axis;
    const bool in_place = x->kind == TDB_NODE_OPERATOR && x->operator->keeps_places;
    mix(l, changed || in_place ? changed : tdb_all_axes(operand->rank));
    for (int axis = 0; axis < l->leaf->rank; axis++)
        if (is_followed(l, axis))
            l->map[axis].axis = tdb_axis_named(x, operand->dims[l->map[axis].axis]);
}

/* False if it gave up. */
static bool trace(const tdb_expr *x, tdb_lineage *l, int *visits)
{
    const bool joins = tdb_is_elementwise(x) || x->kind == TDB_NODE_CONCAT;
    *l = (tdb_lineage){.leaf = x->kind == TDB_NODE_STORED ? x : NULL};
    for (int axis = 0; l->leaf && axis < x->rank; axis++)
        l->map[axis] = (tdb_axis_map){axis, 0, 1};
    for (int i = 0; i < x->count && (joins || !i); i++) {
        tdb_lineage operand;
        if (++*visits > MOST_VISITS || !trace(x->operands[i], &operand, visits))
            return false;
        meet(l, &operand);
    }
    if (!l->leaf || !x->count || tdb_is_elementwise(x) || x->kind == TDB_NODE_LAYOUT)
        return true;
    if (x->kind == TDB_NODE_VIEW)
        follow_view(l, x);
    else if (x->kind == TDB_NODE_REDUCE)
        mix(l, x->reduce.axes);
    else if (x->kind == TDB_NODE_CONCAT)
        mix(l, (tdb_axes)1 << x->axis);
    else
        follow_operator(l, x);
    return true;
}

void tdb_lineage_trace(const tdb_expr *value, tdb_lineage *lineage)
{
    if (!trace(value, lineage, &(int){0}))
        lineage->leaf = NULL;
    lineage->value = value;
}

/* The labels of the value's axis `dim`, if they count along a stored coordinate of this length. */
static const tdb_labels *counting_labels(const tdb_expr *value, const char *dim, int64_t length)
{
    const int axis = tdb_axis_named(value, dim);
    const tdb_labels *labels = axis < 0 ? NULL : &value->labels[axis];
    const tdb_expr *source = labels && !labels->agreed ? labels->source : NULL;
    if (!source || source->kind != TDB_NODE_STORED || source->shape[0] != length)
        return NULL;
    const char *name = source->tensor->now.stored.name;
    return strcmp(name + tdb_group_length(name), dim) == 0 ? labels : NULL;
}

/* Cut one axis of *x, now or by `map`, whose axis is the value's. -1 drops it; NOT_ALONG keeps all.
 */
enum { NOT_ALONG = -2 };

static bool cut_axis(const tdb_lineage *l, tdb_expr **x, int axis, const char *dim,
                     tdb_axis_map *map)
{
    const int64_t length = (*x)->shape[axis];
    const int own = dim ? tdb_axis_named(l->value, dim) : -1;
    const int source = dim && l->leaf ? tdb_axis_named(l->leaf, dim) : -1;
    const tdb_labels *labels = dim ? counting_labels(l->value, dim, length) : NULL;
    *map = (tdb_axis_map){labels ? own : NOT_ALONG, 0, 1};
    if (labels && labels->picks)
        *x = tdb_labels_select(labels, l->value->shape[own], *x, axis);
    else if (labels)
        *map = (tdb_axis_map){own, labels->start, labels->step};
    else if (source >= 0 && !tdb_has_axis(l->mixed, source) && l->leaf->shape[source] == length)
        *map = l->map[source];
    else
        return own < 0 && source < 0;
    return true;
}

tdb_expr *tdb_lineage_select(const tdb_lineage *lineage, tdb_expr *stored, int *along)
{
    tdb_axis_map map[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    tdb_expr *x = stored;
    int rank = 0;
    bool whole = true;
    for (int axis = 0; axis < stored->rank; axis++) {
        tdb_axis_map *m = &map[axis];
        if (!cut_axis(lineage, &x, axis, stored->dims[axis], m))
            return NULL;
        TDB_PASS(x);
        whole &= m->axis != -1;
        if (m->axis == -1)
            continue;
        along[rank] = m->axis == NOT_ALONG ? -1 : m->axis;
        shape[rank] = m->axis == NOT_ALONG ? x->shape[axis] : lineage->value->shape[m->axis];
        whole &= !m->start && m->step == 1 && shape[rank] == x->shape[axis];
        m->axis = rank++;
    }
    return whole ? x : tdb_view_node(x, rank, shape, map);
}

tdb_expr *tdb_coord_grid(tdb_expr *x, const char *name)
{
    tdb_lineage lineage;
    tdb_expr *grid = NULL;
    int along[TDB_MAX_RANK];
    TDB_PASS(x);
    tdb_lineage_trace(x, &lineage);
    if (lineage.leaf && name)
        TDB_BUILD(x->txn, tdb_stored_near(lineage.leaf, name, &grid));
    grid = grid ? tdb_lineage_select(&lineage, grid, along) : NULL;
    return grid ? tdb_computed(grid)
                : TDB_REFUSE(x->txn, TDB_ENOTFOUND, "no tensor '%s' lies along this value",
                             name ? name : "");
}
