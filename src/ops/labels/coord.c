/* The vectors along a value's axes: their labels, the dataset's other columns, and fields of dates.
 */
#include <stdio.h>

#include "expr/times.h"
#include "ops/labels/labels.h"

/* A column under another coordinate than the axis, such as that of a whole dataset above a
 * selection from it, is joined to it by label. */
static tdb_status join_by_label(const tdb_expr *x, int axis, tdb_expr *column, tdb_expr **joined)
{
    tdb_expr *own, *theirs;
    tdb_index index;
    TDB_TRY(tdb_labels_of(x, axis, &own));
    TDB_TRY(tdb_labels_of(column, 0, &theirs));
    if (!theirs)
        return TDB_OK;
    TDB_TRY(tdb_label_index(theirs, &(tdb_selector){x->dims[axis], own}, &index));
    *joined = tdb_same_values(tdb_take(column, index.array, 0));
    tdb_inherit_axis(*joined, 0, own, 0);
    return tdb_expr_status(*joined);
}

static tdb_status find_along(const tdb_expr *x, int axis, const char *name, tdb_expr **found)
{
    const char *dim = x->dims[axis];
    tdb_labels labels;
    tdb_expr *column;
    TDB_TRY(tdb_labels_settle(x, axis, &labels));
    if (x->kind == TDB_NODE_STORED && !labels.source && !labels.lost) {
        TDB_TRY(tdb_stored_near(x, name, &column));
        const bool fits = column && column->rank == 1 && column->shape[0] == x->shape[axis] &&
                          tdb_axis_named(column, dim) == 0;
        *found = fits ? column : NULL;
        return TDB_OK;
    }
    TDB_TRY(tdb_stored_near(labels.source, name, &column));
    if (!column || column->rank != 1 || tdb_axis_named(column, dim) != 0)
        return TDB_OK;
    TDB_TRY(tdb_labels_companion(&labels, dim, x->shape[axis], name, found));
    return *found ? TDB_OK : join_by_label(x, axis, column, found);
}

/* AnnData keeps the columns of a dimension in a group of its name. */
static tdb_status find_column(const tdb_expr *x, const char *name, tdb_expr **found)
{
    for (int axis = 0; axis < x->rank && !*found; axis++) {
        char nested[2 * TDB_MAX_NAME + 2];
        if (!x->dims[axis])
            continue;
        snprintf(nested, sizeof nested, "%s/%.*s", x->dims[axis], TDB_MAX_NAME, name);
        TDB_TRY(find_along(x, axis, name, found));
        TDB_TRY(*found ? TDB_OK : find_along(x, axis, nested, found));
    }
    return TDB_OK;
}

static tdb_expr *refuse(const tdb_expr *x, const char *name)
{
    const int axis = tdb_axis_named(x, name);
    int unused;
    if (axis >= 0 && (x->labels[axis].lost || x->labels[axis].source))
        return TDB_REFUSE(x->txn, TDB_ENOTFOUND,
                          "the dimension '%s' has lost its labels: its cells were merged or "
                          "moved, or met cells with other labels",
                          name);
    if (axis >= 0)
        return TDB_REFUSE(x->txn, TDB_ENOTFOUND,
                          "the dimension '%s' has no labels, since no vector of that name lies "
                          "along it; to go by position, use isel",
                          name);
    return tdb_expr_error(x->txn, tdb_expr_axis(x, name, &unused));
}

tdb_expr *tdb_coord(tdb_expr *x, const char *name)
{
    TDB_PASS(x);
    if (!name)
        return refuse(x, "");
    const int axis = tdb_axis_named(x, name);
    tdb_expr *found = NULL;
    TDB_BUILD(x->txn, axis >= 0 ? tdb_labels_of(x, axis, &found) : find_column(x, name, &found));
    const char *dot = strrchr(name, '.');
    if (found || !dot || !tdb_is_time_field(dot + 1))
        return found ? tdb_computed(found) : refuse(x, name);
    char dates[TDB_MAX_NAME + 1];
    snprintf(dates, sizeof dates, "%.*s", (int)(dot - name), name);
    return tdb_time_field(tdb_coord(x, dates), dot + 1);
}
