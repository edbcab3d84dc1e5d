/* Indexing by the names of dimensions, and by their labels. */
#include "ops/labels/labels.h"

/* Indices that lie along dimensions of their own name points together, as in xarray. */
static bool names_points(const tdb_expr *x, int axis, const tdb_index *index)
{
    const tdb_expr *array = index->array;
    return array->dtype != TDB_BOOL &&
           (array->rank != 1 || (array->dims[0] && tdb_axis_named(x, array->dims[0]) != axis));
}

/* Other lists pick along their axes one by one. Each keeps its axis, so the rest stay in place. */
static tdb_expr *select_axes(tdb_expr *x, tdb_index *indices)
{
    const tdb_index all = {TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED};
    tdb_index views[TDB_MAX_RANK], rest[TDB_MAX_RANK], one[TDB_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        const bool is_array = indices[axis].kind == TDB_INDEX_ARRAY;
        views[axis] = is_array ? all : indices[axis];
        if (indices[axis].kind != TDB_INDEX_AT)
            rest[rank++] = is_array ? indices[axis] : all;
        one[axis] = all;
    }
    x = tdb_select_basic(x, x->rank, views);
    for (int axis = 0; axis < rank && !tdb_failed(x); axis++) {
        if (rest[axis].kind != TDB_INDEX_ARRAY)
            continue;
        TDB_PASS(rest[axis].array);
        if (rest[axis].array->dtype == TDB_BOOL && rest[axis].array->rank != 1)
            return TDB_REFUSE(x->txn, TDB_ESHAPE, "a mask along '%s' must be a vector",
                              x->dims[axis]);
        if (names_points(x, axis, &rest[axis]))
            continue;
        one[axis] = rest[axis];
        x = tdb_select(x, axis + 1, one);
        one[axis] = rest[axis] = all;
    }
    return tdb_select(x, rank, rest);
}

typedef struct by_axis {
    tdb_index indices[TDB_MAX_RANK];
    tdb_axes given;
} by_axis;

static tdb_status give(by_axis *b, const tdb_expr *x, const char *dim, tdb_index index)
{
    int axis;
    TDB_TRY(tdb_expr_axis(x, dim, &axis));
    if (tdb_has_axis(b->given, axis))
        return TDB_FAIL(TDB_EINVAL, "the dimension '%s' is selected twice", dim);
    if (index.kind == TDB_INDEX_NEW || index.kind == TDB_INDEX_REST)
        return TDB_FAIL(TDB_ETYPE, "the index of '%s' must be an integer, a slice or a list", dim);
    b->given |= (tdb_axes)1 << axis;
    b->indices[axis] = index;
    return TDB_OK;
}

static tdb_expr *select_given(tdb_expr *x, by_axis *b)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(b->given, axis))
            b->indices[axis] = (tdb_index){TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED};
    return select_axes(x, b->indices);
}

tdb_expr *tdb_isel(tdb_expr *x, int count, const char *const *dims, const tdb_index *indices)
{
    TDB_PASS(x);
    by_axis b = {0};
    for (int i = 0; i < count; i++)
        TDB_BUILD(x->txn, give(&b, x, dims[i], indices[i]));
    return select_given(x, &b);
}

tdb_expr *tdb_sel(tdb_expr *x, int count, const tdb_selector *selectors)
{
    TDB_PASS(x);
    by_axis b = {0};
    for (int i = 0; i < count; i++) {
        tdb_expr *labels = tdb_coord(x, selectors[i].dim);
        tdb_index index;
        TDB_PASS(labels);
        TDB_BUILD(x->txn, tdb_label_index(labels, &selectors[i], &index));
        TDB_BUILD(x->txn, give(&b, x, labels->dims[0], index));
    }
    return select_given(x, &b);
}
