/* Groups by labels: which axes the labels lie along, and what the result's dimension is called. */
#include <stdio.h>

#include "expr/times.h"
#include "ops/group/group.h"
#include "ops/order/order.h"

typedef struct dim_name {
    char text[TDB_MAX_NAME + 1];
} dim_name;

static bool find_by_names(const tdb_expr *x, const tdb_expr *labels, int *axes)
{
    for (int i = 0; i < labels->rank; i++)
        if (!labels->dims[i] || (axes[i] = tdb_axis_named(x, labels->dims[i])) < 0)
            return false;
    return true;
}

/* A vector lies along the first axis. A raster lies along the last ones if it fits there. */
static void find_by_shape(const tdb_expr *x, const tdb_expr *labels, int *axes)
{
    const int last = x->rank - labels->rank;
    const bool at_end =
        labels->rank > 1 && tdb_shape_equal(labels->rank, labels->shape, x->shape + last);
    for (int i = 0; i < labels->rank; i++)
        axes[i] = (at_end ? last : 0) + i;
}

/* Dates from outside the store come as text. Each becomes the one of `times` that it spells, or
 * else a number that is no time. */
static tdb_expr *as_times_of(tdb_expr *labels, tdb_expr *times)
{
    tdb_time_units units;
    if (!labels->words || times->words || tdb_time_units_of(times, &units))
        return labels;
    const tdb_dtype dtype = tdb_time_dtype(times->dtype);
    const int64_t slack = tdb_time_slack(&units, times->dtype);
    tdb_expr *none = tdb_number(times->txn, dtype, 0x1p62);
    tdb_expr *sorted = tdb_sort(tdb_cast(tdb_unlabelled(times), dtype), 0, false);
    tdb_expr *places =
        tdb_searchsorted(sorted, tdb_time_thresholds(labels, &units, -slack, dtype), false);
    tdb_expr *next =
        tdb_take(tdb_concatenate(2, (tdb_expr *[]){sorted, tdb_flatten(none)}, 0), places, 0);
    return tdb_where(TDB_DO(less, next, tdb_time_thresholds(labels, &units, slack + 1, dtype)),
                     next, none);
}

/* Where both have a coordinate for the axis, and those differ, take the slices of `labels` that go
 * with those of `x`. By position they would group the wrong cells, and leave no trace of it. */
static tdb_expr *lined_up(tdb_expr *labels, int own, const tdb_expr *x, int axis)
{
    TDB_PASS(labels);
    tdb_txn *txn = x->txn;
    const char *name = x->dims[axis];
    tdb_expr *has, *wanted;
    if (!name || !labels->dims[own] || strcmp(name, labels->dims[own]) != 0 ||
        (labels->shape[own] == x->shape[axis] &&
         tdb_labels_same(&labels->labels[own], &x->labels[axis])))
        return labels;
    TDB_BUILD(txn, tdb_labels_of(labels, own, &has));
    TDB_BUILD(txn, tdb_labels_of(x, axis, &wanted));
    bool same = !has || !wanted, fits = false;
    if (!same && has->shape[0] == wanted->shape[0])
        TDB_BUILD(txn, tdb_read(tdb_labels_equal(wanted, has), &same, sizeof same));
    if (same)
        return labels;
    tdb_matches found;
    has = as_times_of(has, wanted);
    TDB_PASS(has);
    if ((wanted = tdb_labels_in_terms_of(as_times_of(wanted, has), has))) {
        TDB_BUILD(txn, tdb_label_matches(has, wanted, &found));
        TDB_BUILD(txn,
                  tdb_read(tdb_reduce("all", TDB_DO(equal, found.counts, tdb_int(txn, 1)), NULL),
                           &fits, sizeof fits));
    }
    if (!fits)
        return TDB_REFUSE(
            txn, TDB_ESHAPE,
            "the labels to group by do not have each '%s' of the tensor just once; to "
            "go by position, pass drop_labels(labels)",
            name);
    return tdb_take(labels, tdb_with_dims(found.positions, 1, (const char *[]){NULL}), own);
}

static tdb_status find_axes(const tdb_expr *x, const tdb_expr *labels, const tdb_group_by *by,
                            int *axes, tdb_axes *set)
{
    if (!labels->rank || labels->rank > x->rank)
        return TDB_FAIL(TDB_ESHAPE, "labels of shape %s cannot group shape %s",
                        tdb_shape_format(labels->rank, labels->shape).text,
                        tdb_shape_format(x->rank, x->shape).text);
    if (by->axes && by->count != 1 && by->count != labels->rank)
        return TDB_FAIL(TDB_ESHAPE, "the labels have %d axes, not %d", labels->rank, by->count);
    for (int i = 0; by->axes && i < labels->rank; i++)
        axes[i] = by->count == 1 ? (int)tdb_min(by->axes[0] + (int64_t)i, INT32_MAX) : by->axes[i];
    if (!by->axes && !find_by_names(x, labels, axes))
        find_by_shape(x, labels, axes);
    TDB_TRY(tdb_axes_resolve(x->rank, labels->rank, axes, set));
    int named[TDB_MAX_RANK];
    tdb_axes by_name = 0;
    for (int i = 0, has_names = find_by_names(x, labels, named); i < labels->rank; i++) {
        TDB_TRY(tdb_axis_resolve(x->rank, &axes[i]));
        by_name |= has_names ? (tdb_axes)1 << named[i] : 0;
    }
    if (by_name == *set) /* in whatever order they were given */
        memcpy(axes, named, (size_t)labels->rank * sizeof *axes);
    return TDB_OK;
}

static tdb_expr *fitted(tdb_expr *labels, const tdb_expr *x, const int *axes)
{
    for (int i = 0; i < labels->rank; i++) {
        labels = lined_up(labels, i, x, axes[i]);
        TDB_PASS(labels);
        if (labels->shape[i] != x->shape[axes[i]])
            return TDB_REFUSE(x->txn, TDB_ESHAPE,
                              "labels of shape %s do not fit axis %d of shape %s",
                              tdb_shape_format(labels->rank, labels->shape).text, axes[i],
                              tdb_shape_format(x->rank, x->shape).text);
    }
    return labels;
}

/* Whether a stored raster lies along axes of `x` whose cells can be told by their coordinates. */
static bool covers(const tdb_expr *raster, const tdb_expr *x)
{
    int axes[TDB_MAX_RANK];
    bool known = raster->rank > 1 && find_by_names(x, raster, axes);
    for (int i = 0; known && i < raster->rank; i++)
        known =
            x->kind == TDB_NODE_STORED ||
            tdb_labels_same(&raster->labels[i], &x->labels[axes[i]]) ||
            (raster->labels[i].source && x->labels[axes[i]].source && !x->labels[axes[i]].agreed);
    return known;
}

static tdb_expr *labels_named(tdb_expr *x, const char *name)
{
    tdb_expr *vector = tdb_coord(x, name), *member = x->origin, *raster = NULL;
    for (int axis = 0; !member && axis < x->rank; axis++)
        member = x->labels[axis].source;
    if (tdb_failed(vector))
        TDB_BUILD(x->txn, tdb_stored_near(member, name, &raster));
    return raster && covers(raster, x) ? raster : vector;
}

static const char *after_last(const char *text, char mark)
{
    return strrchr(text, mark) ? strrchr(text, mark) + 1 : text;
}

/* "time.month" gives "month". Stored labels do not give their own name, since a result's coordinate
 * could then not be stored beside them. */
static void choose_name(const tdb_expr *x, const tdb_group_by *by, int *unnamed, dim_name *name)
{
    const tdb_expr *labels = by->labels;
    if (by->dim) {
        snprintf(name->text, sizeof name->text, "%s", after_last(by->dim, '/'));
    } else if (by->name) {
        const char *own = after_last(by->name, '/'), *field = after_last(own, '.');
        snprintf(name->text, sizeof name->text, "%s", tdb_is_time_field(field) ? field : own);
    } else if (labels->kind == TDB_NODE_STORED) {
        snprintf(name->text, sizeof name->text, "%.200s_group",
                 after_last(labels->tensor->now.stored.name, '/'));
    } else {
        do {
            const int number = ++*unnamed;
            snprintf(name->text, sizeof name->text, number > 1 ? "group_%d" : "group", number);
        } while (tdb_axis_named(x, name->text) >= 0);
    }
}

static tdb_status divide_by(tdb_expr *x, const tdb_group_by *by, tdb_division *division)
{
    int axes[TDB_MAX_RANK];
    if (!by->labels == !by->name)
        return TDB_FAIL(TDB_EINVAL, "groupby needs either labels or their name");
    tdb_expr *labels = by->labels ? by->labels : labels_named(x, by->name);
    TDB_TRY(tdb_expr_status(labels));
    if (labels->txn != x->txn)
        return TDB_FAIL(TDB_EMISUSE, "the labels belong to another transaction");
    TDB_TRY(find_axes(x, labels, by, axes, &division->axes));
    TDB_TRY(tdb_expr_status(labels = fitted(labels, x, axes)));
    labels = tdb_with_dims(tdb_todense(labels), labels->rank, (const char *[TDB_MAX_RANK]){0});
    if (!tdb_failed(labels) && tdb_keeps_codes(labels, x))
        labels = tdb_compute(labels);
    TDB_TRY(tdb_factorize(labels, division));
    return tdb_expr_status(division->codes = tdb_lay_along(division->codes, x->rank, axes));
}

tdb_expr *tdb_groupby(tdb_expr *x, int count, const tdb_group_by *by)
{
    static const tdb_grouper grouper = {"groupby", tdb_reduce_divided, tdb_spread_divided};
    TDB_PASS(x);
    if (count < 1 || count > TDB_MAX_RANK)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "groupby takes from 1 to %d sets of labels, not %d",
                          TDB_MAX_RANK, count);
    tdb_division divisions[TDB_MAX_RANK] = {0};
    dim_name names[TDB_MAX_RANK];
    for (int i = 0, unnamed = 0; i < count; i++) {
        TDB_BUILD(x->txn, divide_by(x, &by[i], &divisions[i]));
        choose_name(x, &by[i], &unnamed, &names[i]);
        divisions[i].name = names[i].text;
    }
    return tdb_divide(&grouper, x, count, divisions);
}
