/* How the axes of two operands meet: by name where the names say how, and otherwise by position. */
#include "expr/expr.h"

static bool is_named(const char *dim, const char *name)
{
    return dim && !strcmp(dim, name);
}

int tdb_axis_named(const tdb_expr *x, const char *name)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (is_named(x->dims[axis], name))
            return axis;
    return -1;
}

tdb_status tdb_expr_axis(const tdb_expr *x, const char *name, int *axis)
{
    TDB_TRY(tdb_expr_status(x));
    if (name && (*axis = tdb_axis_named(x, name)) >= 0)
        return TDB_OK;
    tdb_suggestion near = {name ? name : ""};
    for (int a = 0; a < x->rank; a++)
        if (x->dims[a])
            tdb_suggestion_offer(&near, x->dims[a]);
    tdb_fail(TDB_ENOTFOUND, "the tensor has no dimension '%s'", near.wanted);
    tdb_suggestion_add(&near, TDB_ENOTFOUND);
    return TDB_ENOTFOUND;
}

static int only_axis_named(const tdb_expr *x, const char *name)
{
    const int first = name ? tdb_axis_named(x, name) : -1;
    for (int axis = first + 1; first >= 0 && axis < x->rank; axis++)
        if (is_named(x->dims[axis], name))
            return -1;
    return first;
}

tdb_expr *tdb_line_up(tdb_expr *x, const tdb_expr *like)
{
    TDB_PASS(x);
    if (!x->rank || x->rank >= like->rank)
        return x;
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++)
        shape[axis] = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        const int to = only_axis_named(like, x->dims[axis]);
        if (to < 0 || only_axis_named(x, x->dims[axis]) < 0)
            return x;
        if (x->shape[axis] != like->shape[to] && x->shape[axis] != 1 && like->shape[to] != 1)
            return TDB_REFUSE(x->txn, TDB_ESHAPE,
                              "the dimension '%s' has length %lld in one operand and %lld in the "
                              "other",
                              x->dims[axis], (long long)like->shape[to], (long long)x->shape[axis]);
        map[axis] = (tdb_axis_map){to, 0, 1};
        shape[to] = x->shape[axis];
    }
    return tdb_view_node(x, like->rank, shape, map);
}

static const char *name_from_end(const tdb_expr *x, int back)
{
    return back <= x->rank ? x->dims[x->rank - back] : NULL;
}

/* Two axes of one name may each meet an axis without a name: that is an outer product. */
tdb_status tdb_check_names_meet(const tdb_expr *a, const tdb_expr *b)
{
    for (int i = 1; i <= a->rank; i++) {
        const char *name = name_from_end(a, i), *opposite = name_from_end(b, i);
        for (int j = 1; name && !is_named(opposite, name) && j <= b->rank; j++) {
            const char *rival = name_from_end(a, j);
            if (is_named(name_from_end(b, j), name) && !is_named(rival, name) &&
                (opposite || rival))
                return TDB_FAIL(TDB_ESHAPE,
                                "the dimension '%s' is axis %d of one operand and axis %d of the "
                                "other; transpose one of them",
                                name, a->rank - i, b->rank - j);
        }
    }
    return TDB_OK;
}
