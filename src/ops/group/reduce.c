/* The reductions of groupby, resample and coarsen. Each is first built with the tensor's rank, as a
 * fold by group has it, and then given the form of a result. */
#include <math.h>

#include "expr/text.h"
#include "ops/group/group.h"
#include "ops/order/order.h"

typedef struct reducing {
    tdb_folder folder;
    tdb_expr *groups;
    tdb_grouping grouping; /* with a key of one group for each other axis that is reduced */
    tdb_axes others;
} reducing;

static tdb_expr *fold(const tdb_folder *folder, tdb_expr *x, const tdb_fold_row *row, double ddof)
{
    const reducing *r = (const reducing *)folder;
    return tdb_group_fold_node(x, row, ddof, &r->grouping, r->groups->operands);
}

static tdb_status add_other_axes(reducing *r, const tdb_reduction *how)
{
    const tdb_expr *x = r->groups->operands[0];
    if (how->axes)
        TDB_TRY(tdb_axes_resolve(x->rank, how->count, how->axes, &r->others));
    r->others &= ~tdb_grouped_axes(&r->grouping);
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(r->others, axis))
            r->grouping.keys[r->grouping.count++] =
                (tdb_group_key){(tdb_axes)1 << axis, .groups = 1,
                                .width = tdb_max(x->shape[axis], 1), .smallest = x->shape[axis]};
    return TDB_OK;
}

/* As float64: a number if they are all alike. */
static tdb_expr *sizes_of(const reducing *r, const tdb_group_key *key)
{
    const tdb_expr *x = r->groups->operands[0];
    const int axis = tdb_group_axis(key);
    if (!key->width)
        return tdb_cast(tdb_lay_along(r->groups->operands[key->codes + 1], x->rank, &axis),
                        TDB_FLOAT64);
    tdb_expr *last = tdb_float(x->txn, (double)key->smallest);
    if (key->smallest == key->width || key->groups == 1)
        return last;
    tdb_expr *block = tdb_positions(x->txn, x->rank, axis, key->groups);
    return tdb_where(TDB_DO(equal, block, tdb_int(x->txn, key->groups - 1)), last,
                     tdb_float(x->txn, (double)key->width));
}

static void measure(reducing *r)
{
    const tdb_expr *x = r->groups->operands[0];
    r->folder.lengths = tdb_float(x->txn, 1);
    r->folder.longest = 1;
    for (const tdb_group_key *key = r->grouping.keys; key < r->grouping.keys + r->grouping.count;
         key++) {
        r->folder.lengths = TDB_DO(multiply, r->folder.lengths, sizes_of(r, key));
        for (int axis = 0; key->groups && axis < x->rank; axis++)
            r->folder.longest *= tdb_has_axis(key->axes, axis) ? (double)x->shape[axis] : 1;
    }
}

static bool has_empty_group(const reducing *r)
{
    for (int k = 0; k < r->grouping.count; k++)
        if (!r->grouping.keys[k].width && !r->grouping.keys[k].smallest)
            return true;
    return false;
}

/* A group without cells is NaN, as in xarray, unless the answer is a count or a truth. */
static tdb_expr *fold_groups(reducing *r, const char *op, const tdb_reduction *how)
{
    tdb_expr *x = r->groups->operands[0];
    measure(r);
    const bool counts =
        !strncmp(op, "count", strlen("count")) || !strcmp(op, "any") || !strcmp(op, "all");
    tdb_expr *result = tdb_reduce_by(&r->folder, op, x, how);
    TDB_PASS(result);
    if (counts || !has_empty_group(r))
        return result;
    tdb_expr *empty = TDB_DO(equal, r->folder.lengths, tdb_int(x->txn, 0));
    tdb_expr *filled = tdb_where(
        empty, result->words ? tdb_text_constant(x->txn, NULL) : tdb_float(x->txn, NAN), result);
    tdb_inherit_origin(filled, result);
    return filled;
}

/* ---- Quantiles, which take one axis ---- */

static tdb_expr *codes_of(const reducing *r, const tdb_group_key *key)
{
    const tdb_expr *x = r->groups->operands[0];
    const int axis = tdb_group_axis(key);
    return key->width ? TDB_DO(floor_divide, tdb_positions(x->txn, x->rank, axis, x->shape[axis]),
                               tdb_int(x->txn, key->width))
                      : tdb_cast(r->groups->operands[key->codes], TDB_INT64);
}

/* One code for all the keys, which counts their groups in the order of their axes. */
static tdb_expr *joint_codes(const reducing *r, int64_t *lengths)
{
    tdb_txn *txn = r->groups->txn;
    tdb_expr *joint = NULL, *zero = tdb_int(txn, 0);
    for (int axis = 0; axis < r->groups->rank; axis++)
        for (const tdb_group_key *key = r->grouping.keys;
             key < r->grouping.keys + r->grouping.count; key++) {
            if (!tdb_has_axis(key->axes, axis))
                continue;
            *lengths++ = tdb_group_axis(key) == axis ? key->groups : 1;
            if (tdb_group_axis(key) != axis)
                continue;
            tdb_expr *own = codes_of(r, key);
            joint = joint
                        ? tdb_where(
                              TDB_DO(less, TDB_DO(minimum, joint, own), zero), tdb_int(txn, -1),
                              TDB_DO(add, TDB_DO(multiply, joint, tdb_int(txn, key->groups)), own))
                        : own;
        }
    return tdb_flatten(joint);
}

/* `x` with its axes [at, at + count) replaced by others. */
static tdb_expr *reshape_part(tdb_expr *x, int at, int count, int rank, const int64_t *lengths)
{
    TDB_PASS(x);
    int64_t shape[2 * TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)at * sizeof *shape);
    memcpy(shape + at, lengths, (size_t)rank * sizeof *shape);
    memcpy(shape + at + rank, x->shape + at + count,
           (size_t)(x->rank - at - count) * sizeof *shape);
    return tdb_reshape(x, x->rank - count + rank, shape);
}

static tdb_expr *quantiles_of_groups(const reducing *r, const tdb_quantiles *what)
{
    tdb_expr *x = r->groups->operands[0];
    const tdb_axes axes = tdb_grouped_axes(&r->grouping);
    const int first = __builtin_ctz(axes);
    int count = 0, apart[TDB_MAX_RANK], together[TDB_MAX_RANK];
    int64_t lengths[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(axes, axis)) { /* from the end, so that an axis for q changes nothing */
            together[count] = first + count - x->rank;
            apart[count++] = axis - x->rank;
        }
    tdb_expr *codes = joint_codes(r, lengths);
    TDB_PASS(codes);
    tdb_expr *lanes =
        reshape_part(tdb_move_axes(x, count, apart, together), first, count, 1, codes->shape);
    tdb_expr *result = tdb_grouped_quantile(lanes, what, first, codes, tdb_cells(count, lengths));
    TDB_PASS(result);
    const int at = first + result->rank - lanes->rank;
    return tdb_move_axes(reshape_part(result, at, 1, count, lengths), count, together, apart);
}

/* ---- The result ---- */

/* `x` has the tensor's axes, after any that the reduction adds. */
static tdb_expr *in_form(const reducing *r, tdb_expr *x)
{
    TDB_PASS(x);
    const tdb_grouped *own = r->groups->extra;
    const tdb_expr *form = tdb_result_form(r->groups);
    const int added = x->rank - r->groups->rank;
    int rank = added, from[TDB_MAX_RANK + 1];
    int64_t shape[TDB_MAX_RANK + 1] = {x->shape[0]};
    for (int axis = 0; axis < form->rank; axis++)
        if (!tdb_has_axis(r->others, own->axes[axis])) {
            from[rank] = axis;
            shape[rank++] = form->shape[axis];
        }
    tdb_axes merged = r->others;
    for (int k = 0; k < r->grouping.count; k++)
        merged |= r->grouping.keys[k].axes & (r->grouping.keys[k].axes - 1);
    tdb_expr *result = tdb_same_values(tdb_reshape(tdb_drop_axes(x, merged << added), rank, shape));
    TDB_PASS(result);
    for (int axis = 0; axis < rank; axis++) {
        tdb_labels_set(result, axis, (tdb_labels){0});
        tdb_inherit_axis(result, axis, axis < added ? x : form, axis < added ? axis : from[axis]);
    }
    return result;
}

tdb_expr *tdb_reduce_divided(tdb_expr *groups, const char *op, const tdb_reduction *how)
{
    reducing r = {{fold}, groups, ((const tdb_grouped *)groups->extra)->grouping};
    TDB_BUILD(groups->txn, add_other_axes(&r, how));
    if (!how->q)
        return in_form(&r, fold_groups(&r, op, how));
    const tdb_quantiles what = {how->q, .method = how->method,
                                .skips_nan = !strcmp(op, "nanquantile")};
    return in_form(&r, quantiles_of_groups(&r, &what));
}
