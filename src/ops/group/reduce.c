/* The reductions of groupby, resample and coarsen. Each is first built with the tensor's rank, as a
 * fold by group has it, and then given the form of a result. */
#include <math.h>

#include "expr/text.h"
#include "ops/group/joint.h"

typedef struct reducing {
    tdb_folder folder;
    tdb_expr *groups;
    tdb_grouping grouping; /* with a key of one group for each other axis that is reduced */
    tdb_axes others;
} reducing;

static tdb_expr *fold(const tdb_folder *folder, tdb_expr *x, const tdb_fold_row *row, double ddof)
{
    const reducing *r = (const reducing *)folder;
    TDB_PASS(x);
    if (row->has_index && tdb_indexes_entries(x, row, &r->grouping))
        return tdb_indices_of_entries(x, row, &r->grouping, r->groups->operands);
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
    tdb_expr *result = tdb_reduce_by(&r->folder, op, x, how);
    TDB_PASS(result);
    const tdb_lowering lowering = tdb_reduction_named(op)->lowering;
    if (lowering == TDB_AS_TRUTH || lowering == TDB_AS_PRESENT || !has_empty_group(r))
        return result;
    tdb_expr *empty = TDB_DO(equal, r->folder.lengths, tdb_int(x->txn, 0));
    tdb_expr *filled = tdb_where(
        empty, result->words ? tdb_text_constant(x->txn, NULL) : tdb_float(x->txn, NAN), result);
    tdb_inherit_origin(filled, result);
    return filled;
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
    const tdb_quantiles what = tdb_quantiles_named(op, how);
    return in_form(&r, tdb_quantiles_of_groups(&what, &r.grouping, groups->operands));
}
