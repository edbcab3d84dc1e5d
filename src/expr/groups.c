#include "expr/groups.h"

#include "expr/times.h"

/* A median is run as a quantile. */
static const struct statistic {
    const char *name, *quantile;
} statistics[] = {
    {"median", "quantile"}, {"nanmedian", "nanquantile"},
    {"quantile"},           {"nanquantile"},
    {"percentile"},         {"nanpercentile"},
};

static const struct statistic *find_statistic(const char *name)
{
    for (size_t i = 0; i < TDB_COUNT_OF(statistics); i++)
        if (!strcmp(name, statistics[i].name))
            return &statistics[i];
    return NULL;
}

tdb_expr *tdb_groups_node(const tdb_grouper *grouper, int count, tdb_expr **operands,
                          const void *parameters, size_t size)
{
    const tdb_expr *x = operands[0];
    TDB_PASS(operands[0]);
    tdb_expr *node =
        tdb_node(&(tdb_expr){TDB_NODE_GROUPS, x->txn, x->dtype, x->rank, x->shape, .count = count,
                             .operands = operands, .words = x->words, .grouper = grouper},
                 size);
    TDB_PASS(node);
    memcpy(node->extra, parameters, size);
    tdb_inherit_labels(node, x, 0);
    return node;
}

bool tdb_expr_grouped(const tdb_expr *x)
{
    return x && x->kind == TDB_NODE_GROUPS;
}

tdb_status tdb_side_axes(const tdb_expr *x, int count, const tdb_window_side *sides, int *axes)
{
    if (count < 1 || count > TDB_MAX_RANK || !sides)
        return TDB_FAIL(TDB_EINVAL,
                        "a window or a block needs from 1 to %d axes, with a length each",
                        TDB_MAX_RANK);
    for (int i = 0; i < count; i++) {
        axes[i] = sides[i].axis;
        TDB_TRY(sides[i].dim ? tdb_expr_axis(x, sides[i].dim, &axes[i])
                             : tdb_axis_resolve(x->rank, &axes[i]));
    }
    return tdb_axes_resolve(x->rank, count, axes, &(tdb_axes){0});
}

tdb_status tdb_refuse_groups(const tdb_expr *groups)
{
    const char *name = groups->grouper->name;
    return tdb_fail(TDB_ETYPE, "%s gives no tensor until it is reduced, as in x.%s(...).mean()",
                    name, name);
}

bool tdb_is_quantile(const char *name)
{
    return find_statistic(name);
}

bool tdb_reduces_groups(const char *name)
{
    return tdb_reduction_named(name) || find_statistic(name);
}

static tdb_expr *reduce_to_quantile(const struct statistic *statistic, tdb_expr *groups,
                                    tdb_reduction how)
{
    tdb_txn *txn = groups->txn;
    if (how.dtype || how.ddof != 0)
        return TDB_REFUSE(txn, TDB_ETYPE, "%s takes no dtype or ddof", statistic->name);
    const bool is_median = statistic->quantile;
    if (!how.q != is_median)
        return TDB_REFUSE(txn, TDB_ETYPE, "%s %s q", statistic->name, how.q ? "takes no" : "needs");
    how.q = is_median ? tdb_float(txn, 0.5) : how.q;
    TDB_PASS(how.q);
    return groups->grouper->reduce(groups, is_median ? statistic->quantile : statistic->name, &how);
}

tdb_expr *tdb_reduce_groups(const char *op, tdb_expr *groups, const tdb_reduction *how)
{
    const struct statistic *statistic = find_statistic(op);
    TDB_BUILD(groups->txn, tdb_expr_check(groups));
    if (how->keepdims)
        return TDB_REFUSE(groups->txn, TDB_EINVAL, "a reduction after %s takes no keepdims",
                          groups->grouper->name);
    if (statistic)
        return reduce_to_quantile(statistic, groups, *how);
    TDB_BUILD(groups->txn, tdb_reduction_check(op, how));
    return groups->grouper->reduce(groups, op, how);
}

/* Values are converted before they are spread, while they are few. */
static tdb_expr *as_operand_of(tdb_op op, tdb_expr *values, const tdb_expr *groups)
{
    if (!values->rank || values->words || groups->words)
        return values;
    tdb_txn *txn = groups->txn;
    const tdb_expr *sample =
        tdb_apply(op, tdb_number(txn, groups->dtype, 1), tdb_number(txn, values->dtype, 1));
    const bool widens = !tdb_failed(sample) && tdb_is_inexact(sample->dtype);
    return widens ? tdb_cast(values, sample->dtype) : values;
}

tdb_expr *tdb_apply_to_groups(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    tdb_expr *groups = tdb_expr_grouped(x) ? x : y, *values = groups == x ? y : x;
    if (!groups->grouper->spread || tdb_expr_grouped(values))
        return tdb_expr_error(groups->txn, tdb_refuse_groups(groups));
    TDB_BUILD(groups->txn, tdb_expr_check(groups));
    values =
        tdb_timed_as(groups->grouper->spread(groups, as_operand_of(op, values, groups)), values);
    return groups == x ? tdb_apply(op, groups->operands[0], values)
                       : tdb_apply(op, values, groups->operands[0]);
}
