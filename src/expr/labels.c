/* How one operand's labels follow its cells. */
#include "expr/label_states.h"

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
        labels = TDB_LOST_LABELS;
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
    node->elapsed_unit = from->elapsed_unit;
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

void tdb_inherit_labels(tdb_expr *node, const tdb_expr *from, tdb_axes except)
{
    for (int axis = 0; axis < node->rank && from->rank == node->rank; axis++) {
        if (!tdb_has_axis(except, axis) && node->shape[axis] == from->shape[axis]) {
            tdb_inherit_axis(node, axis, from, axis);
        } else if (from->dims[axis]) {
            node->dims[axis] = from->dims[axis];
            tdb_labels_set(node, axis,
                           tdb_had_labels(&from->labels[axis]) ? TDB_LOST_LABELS : TDB_NO_LABELS);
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
