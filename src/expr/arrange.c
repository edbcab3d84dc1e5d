/* Rearrangements that are no index map: reshaping, joining and tiling. */
#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"

/* Products of lengths are compared by cancelling factors, since they can pass 2^64. Leaves in
 * `rest` what is left of a's product once b's is divided out, or returns false. */
static bool divide_out(int a_rank, const int64_t *a, int b_rank, const int64_t *b, int64_t *rest)
{
    int64_t left[TDB_MAX_RANK];
    for (int i = 0; i < a_rank; i++)
        left[i] = a[i];
    for (int j = 0; j < b_rank; j++) {
        int64_t divisor = b[j];
        for (int i = 0; i < a_rank && divisor > 1; i++) {
            int64_t common = tdb_gcd(left[i], divisor);
            left[i] /= common;
            divisor /= common;
        }
        if (divisor != 1)
            return false;
    }
    *rest = tdb_cells(a_rank, left);
    return true;
}

static tdb_status resolve_shape(const tdb_expr *x, int rank, const int64_t *wanted, int64_t *shape)
{
    if (rank < 0 || rank > TDB_MAX_RANK)
        return tdb_shape_check(rank, wanted);
    int open = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (wanted[axis] == -1 && open >= 0)
            return TDB_FAIL(TDB_ESHAPE, "only one length of a reshape can be -1");
        open = wanted[axis] == -1 ? axis : open;
        shape[axis] = wanted[axis] == -1 ? 1 : wanted[axis];
    }
    TDB_TRY(tdb_shape_check(rank, shape));
    int64_t rest = 0;
    bool fits = tdb_expr_cells(x) == 0
                    ? (tdb_cells(rank, shape) == 0) == (open < 0)
                    : divide_out(x->rank, x->shape, rank, shape, &rest) && (open >= 0 || rest == 1);
    if (!fits)
        return TDB_FAIL(TDB_ESHAPE, "cannot reshape %s to %s",
                        tdb_shape_format(x->rank, x->shape).text,
                        tdb_shape_format(rank, wanted).text);
    if (open >= 0)
        shape[open] = rest;
    return TDB_OK;
}

/* Whether the reshape only adds or removes axes of length 1, which an index map can do. */
static bool map_reshape(const tdb_expr *x, int rank, const int64_t *shape, tdb_axis_map *map)
{
    int to = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        while (x->shape[axis] != 1 && to < rank && shape[to] == 1)
            to++;
        bool matches = to < rank && shape[to] == x->shape[axis];
        if (!matches && x->shape[axis] != 1)
            return false;
        map[axis] = (tdb_axis_map){matches ? to++ : -1, 0, 1};
    }
    return tdb_cells(rank - to, shape + to) == 1;
}

tdb_expr *tdb_reshape(tdb_expr *x, int rank, const int64_t *shape)
{
    TDB_PASS(x);
    int64_t resolved[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    TDB_BUILD(x->txn, resolve_shape(x, rank, shape, resolved));
    tdb_expr *base = x->kind == TDB_NODE_RESHAPE ? x->operands[0] : x;
    if (map_reshape(base, rank, resolved, map))
        return tdb_view_node(base, rank, resolved, map);
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_RESHAPE, x->txn, x->dtype, rank, resolved,
                                          .count = 1, .operands = &base},
                              0);
    int common = (int)tdb_min(node->rank, x->rank);
    for (int axis = 0; axis < common && resolved[axis] == x->shape[axis]; axis++)
        tdb_inherit_axis(node, axis, x, axis);
    for (int back = 1; back <= common && resolved[rank - back] == x->shape[x->rank - back]; back++)
        tdb_inherit_axis(node, rank - back, x, x->rank - back);
    tdb_inherit_origin(node, x);
    return node;
}

static tdb_status joined_shape(int count, tdb_expr *const *parts, int axis, int64_t *shape)
{
    const tdb_expr *first = parts[0];
    memcpy(shape, first->shape, (size_t)first->rank * sizeof *shape);
    for (int i = 1; i < count; i++) {
        bool fits = parts[i]->rank == first->rank;
        for (int a = 0; fits && a < first->rank; a++)
            fits = a == axis || parts[i]->shape[a] == shape[a];
        if (!fits)
            return TDB_FAIL(TDB_ESHAPE, "cannot join %s and %s along axis %d",
                            tdb_shape_format(first->rank, first->shape).text,
                            tdb_shape_format(parts[i]->rank, parts[i]->shape).text, axis);
        if (__builtin_add_overflow(shape[axis], parts[i]->shape[axis], &shape[axis]))
            shape[axis] = INT64_MAX;
    }
    return TDB_OK;
}

/* Two versions of a tensor may count in other units, even under one id. */
static tdb_status share_origin(int count, tdb_expr *const *parts, bool *shared)
{
    const tdb_expr *first = parts[0]->origin;
    *shared = first;
    for (int i = 1; *shared && i < count; i++) {
        const tdb_expr *other = parts[i]->origin;
        *shared = other && other->tensor->now.stored.id == first->tensor->now.stored.id;
        if (*shared && other->tensor != first->tensor)
            TDB_TRY(tdb_attributes_compare(first->tensor, other->tensor, shared));
    }
    return TDB_OK;
}

/* Times of different tensors count alike once they have been unified. */
static tdb_status are_all_timed(int count, tdb_expr *const *parts, bool *all)
{
    int timed = 0, dated = 0;
    for (bool is; !parts[0]->planned && timed < count; timed++) {
        TDB_TRY(tdb_expr_timed(parts[timed], &is));
        if (!is)
            break;
        TDB_TRY(tdb_expr_dated(parts[timed], &is));
        dated += is;
    }
    *all = timed == count && (dated == count || !dated);
    return TDB_OK;
}

static tdb_expr *join(int count, tdb_expr **parts, int axis)
{
    for (int i = 0; i < count; i++)
        TDB_PASS(parts[i]);
    tdb_txn *txn = parts[0]->txn;
    int64_t shape[TDB_MAX_RANK];
    TDB_BUILD(txn, tdb_dates_unify(count, parts, TDB_FINEST_UNITS));
    TDB_BUILD(txn, tdb_axis_resolve(parts[0]->rank, &axis));
    for (int i = 1; i < count && !parts[i]->planned; i++)
        TDB_BUILD(txn, tdb_check_names_meet(parts[0], parts[i]));
    TDB_BUILD(txn, joined_shape(count, parts, axis, shape));
    TDB_BUILD(txn, tdb_text_unify(count, parts));
    tdb_dtype dtype = tdb_result_dtype(count, parts);
    int rank = parts[0]->rank;
    for (int i = 0; i < count; i++) {
        parts[i] = tdb_cast(parts[i], dtype);
        TDB_PASS(parts[i]);
    }
    tdb_expr *fill = tdb_prevailing_fill(count, parts, axis);
    for (int i = 0; fill && i < count; i++)
        parts[i] = tdb_tosparse(parts[i], fill);
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_CONCAT, txn, dtype, rank, shape, .count = count,
                                          .operands = parts, .axis = axis},
                              0);
    tdb_inherit_from_operands(node, axis);
    bool shared;
    TDB_BUILD(txn, share_origin(count, parts, &shared));
    TDB_BUILD(txn, shared ? TDB_OK : are_all_timed(count, parts, &shared));
    if (shared)
        tdb_inherit_origin(node, parts[0]);
    return tdb_nat_after_picking(node, count, parts);
}

static tdb_expr *join_copies(int count, tdb_expr *const *parts, int axis, bool on_new_axis)
{
    TDB_PASS(count > 0 ? parts[0] : NULL);
    tdb_expr **copies = tdb_alloc((size_t)count * sizeof(tdb_expr *));
    if (!copies)
        return tdb_expr_error(parts[0]->txn, TDB_ENOMEM);
    for (int i = 0; i < count; i++)
        copies[i] = on_new_axis ? tdb_expand_dims(parts[i], 1, &axis) : parts[i];
    tdb_expr *joined = join(count, copies, axis);
    tdb_free(copies);
    return joined;
}

tdb_expr *tdb_concatenate(int count, tdb_expr *const *parts, int axis)
{
    return join_copies(count, parts, axis, false);
}

tdb_expr *tdb_stack(int count, tdb_expr *const *parts, int axis)
{
    return join_copies(count, parts, axis, true);
}

/* Each repeat is a broadcast along a new axis, which a reshape folds into its neighbour. */
static tdb_expr *repeat_along(tdb_expr *x, int axis, int64_t times)
{
    tdb_expr *lifted = tdb_expand_dims(x, 1, &axis);
    TDB_PASS(lifted);
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, lifted->shape, (size_t)lifted->rank * sizeof *shape);
    shape[axis] = times;
    lifted = tdb_broadcast_to(lifted, lifted->rank, shape);
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] = tdb_times(shape[axis], times);
    return tdb_reshape(lifted, x->rank, shape);
}

tdb_expr *tdb_tile(tdb_expr *x, int count, const int64_t *repeats)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_shape_check(count, repeats));
    while (!tdb_failed(x) && x->rank < count)
        x = tdb_expand_dims(x, 1, (int[]){0});
    for (int back = 1; back <= count && !tdb_failed(x); back++)
        if (repeats[count - back] != 1)
            x = repeat_along(x, x->rank - back, repeats[count - back]);
    return tdb_computed(x);
}
