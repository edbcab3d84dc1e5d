#include "ops/group/joint.h"

#include <math.h>

#include "ops/ops.h"

typedef struct joint {
    tdb_expr *lanes, *codes; /* the latter is an int64 vector */
    int axis, count;         /* of the lanes; and how many axes that stands for */
    int64_t groups, lengths[TDB_MAX_RANK];
    /* Those axes, from the end, so that an axis for q changes nothing. */
    int apart[TDB_MAX_RANK], together[TDB_MAX_RANK];
} joint;

static tdb_expr *codes_of(const tdb_group_key *key, tdb_expr *const *operands)
{
    const tdb_expr *x = operands[0];
    const int axis = tdb_group_axis(key);
    return key->width ? TDB_DO(floor_divide, tdb_positions(x->txn, x->rank, axis, x->shape[axis]),
                               tdb_int(x->txn, key->width))
                      : tdb_cast(operands[key->codes], TDB_INT64);
}

/* One code for all the keys, which counts their groups in the order of their axes. */
static tdb_expr *joint_codes(const tdb_grouping *grouping, tdb_expr *const *operands,
                             int64_t *lengths)
{
    tdb_txn *txn = operands[0]->txn;
    tdb_expr *all = NULL, *zero = tdb_int(txn, 0);
    for (int axis = 0; axis < operands[0]->rank; axis++)
        for (const tdb_group_key *key = grouping->keys; key < grouping->keys + grouping->count;
             key++) {
            if (!tdb_has_axis(key->axes, axis))
                continue;
            *lengths++ = tdb_group_axis(key) == axis ? key->groups : 1;
            if (tdb_group_axis(key) != axis)
                continue;
            tdb_expr *own = codes_of(key, operands);
            all =
                all ? tdb_where(TDB_DO(less, TDB_DO(minimum, all, own), zero), tdb_int(txn, -1),
                                TDB_DO(add, TDB_DO(multiply, all, tdb_int(txn, key->groups)), own))
                    : own;
        }
    return tdb_flatten(all);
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

static tdb_status join(tdb_expr *x, const tdb_grouping *grouping, tdb_expr *const *operands,
                       joint *j)
{
    const tdb_axes axes = tdb_grouped_axes(grouping);
    *j = (joint){.axis = __builtin_ctz(axes)};
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(axes, axis)) {
            j->together[j->count] = j->axis + j->count - x->rank;
            j->apart[j->count++] = axis - x->rank;
        }
    TDB_TRY(tdb_expr_status(j->codes = joint_codes(grouping, operands, j->lengths)));
    j->groups = tdb_cells(j->count, j->lengths);
    j->lanes = reshape_part(tdb_move_axes(x, j->count, j->apart, j->together), j->axis, j->count, 1,
                            j->codes->shape);
    return tdb_expr_status(j->lanes);
}

static tdb_expr *taken_apart(const joint *j, tdb_expr *result)
{
    TDB_PASS(result);
    const int at = j->axis + result->rank - j->lanes->rank;
    return tdb_move_axes(reshape_part(result, at, 1, j->count, j->lengths), j->count, j->together,
                         j->apart);
}

/* With an axis for the cells of each block, these are plain quantiles, which stay sparse. */
static tdb_expr *quantiles_of_blocks(tdb_expr *x, const tdb_quantiles *what,
                                     const tdb_grouping *grouping)
{
    int64_t widths[TDB_MAX_RANK] = {0}, shape[TDB_MAX_RANK];
    tdb_axes within = 0;
    int rank = 0;
    for (int k = 0; k < grouping->count; k++)
        widths[tdb_group_axis(&grouping->keys[k])] = grouping->keys[k].width;
    for (int axis = 0; axis < x->rank; axis++) {
        shape[rank++] = x->shape[axis] / tdb_max(widths[axis], 1);
        if (widths[axis]) {
            within |= (tdb_axes)1 << rank;
            shape[rank++] = widths[axis];
        }
    }
    tdb_expr *result = tdb_quantile(tdb_reshape(x, rank, shape), what, within, false);
    TDB_PASS(result);
    return tdb_is_inexact(result->dtype) ? result : tdb_cast(result, TDB_FLOAT64);
}

tdb_expr *tdb_quantiles_of_groups(const tdb_quantiles *what, const tdb_grouping *grouping,
                                  tdb_expr *const *operands)
{
    tdb_expr *x = operands[0];
    if (x->fill && tdb_expr_cells(x) && tdb_has_equal_blocks(grouping) &&
        x->rank + grouping->count < TDB_MAX_RANK)
        return quantiles_of_blocks(x, what, grouping);
    joint j;
    TDB_BUILD(x->txn, join(x, grouping, operands, &j));
    return taken_apart(&j, tdb_grouped_quantile(j.lanes, what, j.axis, j.codes, j.groups));
}

/* The members of the groups are listed, so those must be fewer than the cells. */
bool tdb_indexes_entries(const tdb_expr *x, const tdb_fold_row *fold, const tdb_grouping *grouping)
{
    int64_t groups = 1, members = 1;
    for (int k = 0; k < grouping->count; k++)
        groups = tdb_times(groups, grouping->keys[k].groups);
    for (int axis = 0; axis < x->rank; axis++)
        members =
            tdb_times(members, tdb_has_axis(tdb_grouped_axes(grouping), axis) ? x->shape[axis] : 1);
    if (!x->fill || x->fill->kind != TDB_NODE_CONSTANT || !groups || groups > INT32_MAX ||
        !members || members >= tdb_expr_cells(x))
        return false;
    return !fold->skips_nan || !isnan(tdb_scalar_cast(TDB_FLOAT64, x->dtype, &x->fill->value).f64);
}

tdb_expr *tdb_indices_of_entries(tdb_expr *x, const tdb_fold_row *fold,
                                 const tdb_grouping *grouping, tdb_expr *const *operands)
{
    tdb_txn *txn = x->txn;
    joint j;
    TDB_BUILD(txn, join(x, grouping, operands, &j));
    const int rank = j.lanes->rank;
    tdb_expr *codes = tdb_compute(tdb_cast(tdb_unlabelled(j.codes), TDB_INT32));
    tdb_expr *sizes = tdb_compute(tdb_tally(codes, j.groups));
    tdb_expr *inputs[] = {j.lanes, tdb_lay_along(codes, rank, &j.axis), sizes};
    tdb_expr *places = tdb_group_places_node(fold, j.axis, inputs);
    TDB_PASS(places);
    /* In order of their codes the strays come first, so groups are found from the end. */
    tdb_expr *members = tdb_compute(tdb_argsort(codes, 0, false));
    tdb_expr *from_the_end = TDB_DO(subtract, tdb_reduce("sum", sizes, NULL),
                                    TDB_DO(subtract, tdb_cumsum(sizes, 0, TDB_INT64), sizes));
    tdb_expr *starts = tdb_lay_along(TDB_DO1(negative, from_the_end), rank, &j.axis);
    return taken_apart(&j, tdb_take(members, TDB_DO(add, tdb_todense(places), starts), 0));
}
