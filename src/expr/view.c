/* Slices, transposes, flips and broadcasts. All are one kind of node, an index map, and a view of a
 * view is a single view. */
#include <inttypes.h>

#include "expr/expr.h"

typedef struct view {
    int rank;
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
} view;

static void identity(view *v, const tdb_expr *x)
{
    v->rank = x->rank;
    for (int axis = 0; axis < x->rank; axis++) {
        v->shape[axis] = x->shape[axis];
        v->map[axis] = (tdb_axis_map){axis, 0, 1};
    }
}

static tdb_expr *build(tdb_expr *x, const view *v)
{
    return tdb_view_node(x, v->rank, v->shape, v->map);
}

static bool is_identity(const tdb_expr *x, int rank, const int64_t *shape, const tdb_axis_map *map)
{
    bool same = rank == x->rank && tdb_shape_equal(rank, shape, x->shape);
    for (int axis = 0; same && axis < rank; axis++)
        same = map[axis].axis == axis && map[axis].start == 0 && map[axis].step == 1;
    return same;
}

tdb_expr *tdb_view_node(tdb_expr *x, int rank, const int64_t *shape, const tdb_axis_map *map)
{
    if (is_identity(x, rank, shape, map))
        return x;
    tdb_expr *base = x->kind == TDB_NODE_VIEW ? x->operands[0] : x;
    tdb_axis_map composed[TDB_MAX_RANK];
    for (int axis = 0; axis < base->rank; axis++) {
        tdb_axis_map m = base == x ? (tdb_axis_map){axis, 0, 1} : x->map[axis];
        if (m.axis >= 0) {
            tdb_axis_map outer = map[m.axis];
            int64_t length = outer.axis < 0 ? 1 : shape[outer.axis];
            m = (tdb_axis_map){outer.axis, length ? m.start + m.step * outer.start : 0,
                               length > 1 ? m.step * outer.step : 1};
        }
        composed[axis] = m;
    }
    const size_t size = (size_t)base->rank * sizeof *composed;
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_VIEW, x->txn, x->dtype, rank, (int64_t *)shape,
                                          .count = 1, .operands = &base, .map = composed},
                              size);
    TDB_PASS(node);
    node->map = memcpy(node->extra, composed, size);
    for (int axis = 0; axis < x->rank; axis++)
        if (map[axis].axis >= 0)
            tdb_inherit_slice(node, map[axis].axis, x, axis, map[axis].start, map[axis].step);
    tdb_inherit_origin(node, x);
    return node;
}

static int64_t clamp_bound(int64_t bound, int64_t omitted, int64_t length, bool backward)
{
    if (bound == TDB_OMITTED)
        return omitted;
    bound += bound < 0 ? length : 0;
    return tdb_min(tdb_max(bound, -backward), length - backward);
}

static tdb_status resolve_slice(const tdb_index *slice, int64_t length, tdb_axis_map *map,
                                int64_t *count)
{
    int64_t step = slice->step == TDB_OMITTED ? 1 : slice->step;
    if (step == 0)
        return TDB_FAIL(TDB_EINVAL, "the step of a slice cannot be zero");
    bool backward = step < 0;
    int64_t start = clamp_bound(slice->start, backward ? length - 1 : 0, length, backward);
    int64_t stop = clamp_bound(slice->stop, backward ? -1 : length, length, backward);
    *count =
        tdb_ceil_div(tdb_max(backward ? start - stop : stop - start, 0), backward ? -step : step);
    map->start = *count ? start : 0;
    map->step = *count > 1 ? step : 1;
    return TDB_OK;
}

/* How many of the operand's axes the `...` stands for, whether it is written or implied. */
static tdb_status count_rest(const tdb_expr *x, int count, const tdb_index *index, int *rest)
{
    int used = 0, ellipses = 0;
    int64_t rank = x->rank;
    for (int i = 0; i < count; i++) {
        if ((unsigned)index[i].kind > TDB_INDEX_REST)
            return TDB_FAIL(TDB_ETYPE,
                            "only integers, slices, None and ... can be used as indices here");
        used += index[i].kind == TDB_INDEX_AT || index[i].kind == TDB_INDEX_SLICE;
        ellipses += index[i].kind == TDB_INDEX_REST;
        rank += (index[i].kind == TDB_INDEX_NEW) - (index[i].kind == TDB_INDEX_AT);
    }
    if (ellipses > 1)
        return TDB_FAIL(TDB_EINDEX, "an index can have only one '...'");
    if (used > x->rank)
        return TDB_FAIL(TDB_EINDEX, "%d indices are too many for shape %s", used,
                        tdb_shape_format(x->rank, x->shape).text);
    *rest = x->rank - used;
    return rank > TDB_MAX_RANK ? tdb_shape_check((int)rank, NULL) : TDB_OK;
}

static void keep_axes(view *v, const tdb_expr *x, int *axis, int count)
{
    for (; count > 0; count--, ++*axis) {
        v->map[*axis] = (tdb_axis_map){v->rank, 0, 1};
        v->shape[v->rank++] = x->shape[*axis];
    }
}

tdb_expr *tdb_select_basic(tdb_expr *x, int count, const tdb_index *index)
{
    TDB_PASS(x);
    int axis = 0, rest;
    TDB_BUILD(x->txn, count_rest(x, count, index, &rest));
    view v;
    v.rank = 0;
    for (int i = 0; i < count; i++) {
        const tdb_index *item = &index[i];
        if (item->kind == TDB_INDEX_AT) {
            v.map[axis] = (tdb_axis_map){-1, item->start, 1};
            TDB_BUILD(x->txn, tdb_index_resolve(x->shape[axis], axis, &v.map[axis].start));
            axis++;
        } else if (item->kind == TDB_INDEX_SLICE) {
            v.map[axis].axis = v.rank;
            TDB_BUILD(x->txn,
                      resolve_slice(item, x->shape[axis], &v.map[axis], &v.shape[v.rank++]));
            axis++;
        } else if (item->kind == TDB_INDEX_NEW) {
            v.shape[v.rank++] = 1;
        } else {
            keep_axes(&v, x, &axis, rest);
        }
    }
    keep_axes(&v, x, &axis, x->rank - axis);
    return build(x, &v);
}

tdb_expr *tdb_narrow(tdb_expr *x, int axis, int64_t start, int64_t length)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    int64_t first = start < 0 ? start + x->shape[axis] : start;
    if (first < 0 || length < 0 || length > x->shape[axis] - first)
        return TDB_REFUSE(x->txn, TDB_EINDEX,
                          "%" PRId64 " cells from index %" PRId64
                          " do not lie within axis %d of length %" PRId64,
                          length, start, axis, x->shape[axis]);
    view v;
    identity(&v, x);
    v.shape[axis] = length;
    v.map[axis].start = length ? first : 0;
    return build(x, &v);
}

tdb_expr *tdb_transpose(tdb_expr *x, int count, const int *axes)
{
    TDB_PASS(x);
    tdb_axes seen;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, count, axes, &seen));
    if (seen != tdb_all_axes(x->rank))
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "a transpose of shape %s needs %d axes, not %d",
                          tdb_shape_format(x->rank, x->shape).text, x->rank, count);
    view v;
    identity(&v, x);
    for (int axis = 0; axis < x->rank; axis++) {
        int from = axes ? (axes[axis] + x->rank) % x->rank : x->rank - 1 - axis;
        v.shape[axis] = x->shape[from];
        v.map[from].axis = axis;
    }
    return build(x, &v);
}

tdb_expr *tdb_move_axes(tdb_expr *x, int count, const int *from, const int *to)
{
    TDB_PASS(x);
    tdb_axes moved, taken;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, count, from, &moved));
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, count, to, &taken));
    int order[TDB_MAX_RANK];
    for (int i = 0; i < count; i++)
        order[to[i] < 0 ? to[i] + x->rank : to[i]] = from[i];
    for (int axis = 0, next = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(taken, axis)) {
            while (tdb_has_axis(moved, next))
                next++;
            order[axis] = next++;
        }
    return tdb_transpose(x, x->rank, order);
}

tdb_expr *tdb_swapaxes(tdb_expr *x, int first, int second)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &first));
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &second));
    return first == second ? x
                           : tdb_move_axes(x, 2, (int[]){first, second}, (int[]){second, first});
}

tdb_expr *tdb_flip(tdb_expr *x, int count, const int *axes)
{
    TDB_PASS(x);
    tdb_axes flipped;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, count, axes, &flipped));
    view v;
    identity(&v, x);
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(flipped, axis) && x->shape[axis] > 1)
            v.map[axis] = (tdb_axis_map){axis, x->shape[axis] - 1, -1};
    return build(x, &v);
}

tdb_expr *tdb_drop_axes(tdb_expr *x, tdb_axes axes)
{
    TDB_PASS(x);
    view v;
    v.rank = 0;
    for (int axis = 0; axis < x->rank;) {
        if (!tdb_has_axis(axes, axis))
            keep_axes(&v, x, &axis, 1);
        else if (x->shape[axis] == 1)
            v.map[axis++] = (tdb_axis_map){-1, 0, 1};
        else
            return TDB_REFUSE(x->txn, TDB_ESHAPE,
                              "cannot squeeze axis %d of shape %s: its length is not 1", axis,
                              tdb_shape_format(x->rank, x->shape).text);
    }
    return build(x, &v);
}

tdb_expr *tdb_squeeze(tdb_expr *x, int count, const int *axes)
{
    TDB_PASS(x);
    tdb_axes dropped;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, count, axes, &dropped));
    for (int axis = 0; !axes && axis < x->rank; axis++)
        dropped &= ~((tdb_axes)(x->shape[axis] != 1) << axis);
    return tdb_drop_axes(x, dropped);
}

tdb_expr *tdb_expand_dims(tdb_expr *x, int count, const int *axes)
{
    TDB_PASS(x);
    if (count < 0 || count > TDB_MAX_RANK - x->rank || (count && !axes))
        return TDB_REFUSE(x->txn, TDB_ELIMIT, "cannot add %d axes to %d: a tensor has at most %d",
                          count, x->rank, TDB_MAX_RANK);
    tdb_axes added = 0;
    if (count)
        TDB_BUILD(x->txn, tdb_axes_resolve(x->rank + count, count, axes, &added));
    view v;
    v.rank = 0;
    for (int axis = 0; v.rank < x->rank + count;)
        if (tdb_has_axis(added, v.rank))
            v.shape[v.rank++] = 1;
        else
            keep_axes(&v, x, &axis, 1);
    return build(x, &v);
}

static tdb_expr *broadcast(tdb_expr *x, int rank, const int64_t *shape, bool may_drop)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_shape_check(rank, shape));
    tdb_axis_map map[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        int to = axis + rank - x->rank;
        bool matches = to >= 0 && x->shape[axis] == shape[to];
        if (!matches && (x->shape[axis] != 1 || (to < 0 && !may_drop)))
            return TDB_REFUSE(x->txn, TDB_ESHAPE, "cannot broadcast %s to %s",
                              tdb_shape_format(x->rank, x->shape).text,
                              tdb_shape_format(rank, shape).text);
        map[axis] = (tdb_axis_map){matches ? to : -1, 0, 1};
    }
    return tdb_view_node(x, rank, shape, map);
}

tdb_expr *tdb_broadcast_to(tdb_expr *x, int rank, const int64_t *shape)
{
    return broadcast(x, rank, shape, false);
}

tdb_expr *tdb_fit_to(tdb_expr *x, int rank, const int64_t *shape)
{
    return broadcast(x, rank, shape, true);
}
