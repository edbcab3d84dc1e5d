/* The other operand of arithmetic on groups. It is like a result of theirs: each axis of groups is
 * lined up by label if it has labels, and any other axis may be broadcast. */
#include <math.h>

#include "ops/group/group.h"
#include "ops/order/order.h"

static tdb_expr *with_nan(tdb_expr *x)
{
    TDB_PASS(x);
    return tdb_is_inexact(x->dtype) ? x : tdb_cast(x, TDB_FLOAT64);
}

static bool is_divided(const tdb_expr *groups, int axis)
{
    const tdb_grouped *own = groups->extra;
    return tdb_has_axis(tdb_grouped_axes(&own->grouping), own->axes[axis]);
}

/* By name if it can be. Otherwise a vector goes with the groups, and the rest as NumPy has it. */
static tdb_expr *with_rank_of_result(const tdb_expr *groups, tdb_expr *values)
{
    const tdb_expr *form = tdb_result_form(groups);
    int axes[TDB_MAX_RANK], divided = 0;
    values = tdb_line_up(values, form);
    TDB_PASS(values);
    if (values->rank > form->rank)
        return TDB_REFUSE(form->txn, TDB_ESHAPE,
                          "shape %s has more axes than the groups' results, of shape %s",
                          tdb_shape_format(values->rank, values->shape).text,
                          tdb_shape_format(form->rank, form->shape).text);
    for (int axis = 0; axis < form->rank; axis++)
        if (is_divided(groups, axis))
            axes[divided++] = axis;
    for (int i = 0; values->rank != divided && i < values->rank; i++)
        axes[i] = form->rank - values->rank + i;
    values = tdb_lay_along(values, form->rank, axes);
    TDB_PASS(values);
    TDB_BUILD(form->txn, tdb_check_names_meet(form, values));
    return values;
}

/* The slices of `values` in the order of the groups, with NaN for a group that it lacks. */
static tdb_expr *take_by_label(tdb_expr *values, int axis, tdb_expr *has, tdb_expr *wanted)
{
    tdb_txn *txn = values->txn;
    bool same, lacks;
    TDB_BUILD(txn, tdb_read(tdb_labels_equal(wanted, has), &same, sizeof same));
    if (same)
        return values;
    if (!(wanted = tdb_labels_in_terms_of(wanted, has)))
        return TDB_REFUSE(
            txn, TDB_ETYPE,
            "the labels of the groups and of the other operand are of different kinds");
    tdb_expr *positions = tdb_label_positions(has, wanted);
    tdb_expr *absent = TDB_DO(less, tdb_unlabelled(positions), tdb_int(txn, 0));
    TDB_BUILD(txn, tdb_read(tdb_reduce("any", absent, NULL), &lacks, sizeof lacks));
    values = tdb_take(values, positions, axis);
    return lacks ? tdb_where(tdb_lay_along(absent, tdb_expr_rank(values), &axis),
                             tdb_float(txn, NAN), with_nan(values))
                 : values;
}

static tdb_expr *line_up_groups(const tdb_expr *form, int axis, tdb_expr *values)
{
    TDB_PASS(values);
    tdb_expr *has = NULL, *wanted = NULL;
    const char *name = values->dims[axis];
    if (name && strcmp(name, form->dims[axis]) != 0 && values->shape[axis] != 1)
        return TDB_REFUSE(form->txn, TDB_ESHAPE,
                          "the groups lie along '%s', and the other operand has '%s' there",
                          form->dims[axis], name);
    if (!tdb_labels_same(&form->labels[axis], &values->labels[axis]) && name &&
        !strcmp(name, form->dims[axis])) {
        TDB_BUILD(form->txn, tdb_labels_of(values, axis, &has));
        TDB_BUILD(form->txn, tdb_labels_of(form, axis, &wanted));
    }
    if (has && wanted)
        return take_by_label(values, axis, has, wanted);
    if (values->shape[axis] != form->shape[axis] && values->shape[axis] != 1)
        return TDB_REFUSE(form->txn, TDB_ESHAPE,
                          "there are %lld groups, and the other operand has %lld values for them",
                          (long long)form->shape[axis], (long long)values->shape[axis]);
    return values;
}

/* With the tensor's rank, and one axis for the groups of each key. */
static tdb_expr *by_key(const tdb_expr *groups, tdb_expr *values)
{
    const tdb_grouped *own = groups->extra;
    const tdb_expr *form = tdb_result_form(groups);
    int64_t full[TDB_MAX_RANK], shape[TDB_MAX_RANK];
    for (int axis = 0; axis < groups->rank; axis++)
        shape[axis] = 1;
    for (int axis = 0; axis < form->rank; axis++) {
        full[axis] = (is_divided(groups, axis) ? form : values)->shape[axis];
        shape[own->axes[axis]] *= full[axis];
    }
    tdb_expr *keyed = tdb_same_values(
        tdb_reshape(tdb_broadcast_to(values, form->rank, full), groups->rank, shape));
    for (int axis = 0; axis < form->rank; axis++)
        if (!is_divided(groups, axis))
            tdb_inherit_axis(keyed, own->axes[axis], values, axis);
    return keyed;
}

tdb_expr *tdb_spread_divided(tdb_expr *groups, tdb_expr *values)
{
    const tdb_grouping *grouping = &((const tdb_grouped *)groups->extra)->grouping;
    const tdb_expr *form = tdb_result_form(groups);
    TDB_PASS(values);
    if (!values->rank)
        return values;
    values = with_rank_of_result(groups, tdb_todense(values));
    for (int axis = 0; axis < form->rank; axis++)
        if (is_divided(groups, axis))
            values = line_up_groups(form, axis, values);
    for (int k = 0; k < grouping->count; k++)
        values = grouping->keys[k].has_strays ? with_nan(values) : values;
    TDB_PASS(values);
    return tdb_spread_node(by_key(groups, values), grouping, groups->operands);
}
