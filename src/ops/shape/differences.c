/* Finite differences, as sums of slices that are shifted against each other. */
#include <inttypes.h>

#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"
#include "ops/shape/shape.h"

/* What is put before or after `x`: a single value stands for a slice of it. */
static tdb_expr *as_margin(tdb_expr *values, const tdb_expr *x, int axis)
{
    values = tdb_dates_like(values, x, TDB_AUTO);
    TDB_PASS(values);
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] = 1;
    if (values->weak) /* NumPy makes it an array, so the steps of unsigned cells can be negative */
        values = tdb_astype(values, values->dtype);
    return values->rank ? values : tdb_broadcast_to(values, x->rank, shape);
}

tdb_expr *tdb_diff(tdb_expr *x, int64_t n, int axis, tdb_expr *prepend, tdb_expr *append)
{
    TDB_PASS(x);
    if (n < 0)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "the n of diff cannot be negative, as %" PRId64 " is",
                          n);
    if (!n)
        return tdb_computed(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    tdb_expr *parts[3], *rest = x;
    int count = 0;
    if (prepend)
        parts[count++] = as_margin(prepend, x, axis);
    parts[count++] = x;
    if (append)
        parts[count++] = as_margin(append, x, axis);
    if (count > 1)
        rest = tdb_concatenate(count, parts, axis);
    TDB_PASS(rest);
    const tdb_op op = rest->dtype == TDB_BOOL ? TDB_OP_not_equal : TDB_OP_subtract;
    if (n >= rest->shape[axis]) {
        rest = tdb_narrow(rest, axis, 0, 0);
        rest = tdb_apply(op, rest, rest);
    }
    for (; n && !tdb_failed(rest) && rest->shape[axis]; n--)
        rest = tdb_apply(op, tdb_narrow(rest, axis, 1, rest->shape[axis] - 1),
                         tdb_narrow(rest, axis, 0, rest->shape[axis] - 1));
    return tdb_labelled_like(rest, x, (tdb_axes)1 << axis);
}

/* ---- Gradients, with NumPy's formulas ---- */

typedef struct grid {
    tdb_expr *x;
    int axis;
    tdb_expr *steps; /* one, or if they differ, one after each cell, with the rank of `x` */
} grid;

static tdb_expr *cells(const grid *g, int64_t start, int64_t count)
{
    return tdb_narrow(g->x, g->axis, start, count);
}

static tdb_expr *steps(const grid *g, int64_t start, int64_t count)
{
    return g->steps->rank ? tdb_narrow(g->steps, g->axis, start, count) : g->steps;
}

/* The slope of the parabola through three cells from `start` on, at the first, second or third. */
static tdb_expr *parabola(const grid *g, int64_t start, int64_t count, int at)
{
    tdb_expr *left = steps(g, start, count), *right = steps(g, start + 1, count);
    tdb_expr *both = TDB_DO(add, left, right), *sum = NULL;
    tdb_expr *const rises[3][3] = {
        {TDB_DO1(negative, TDB_DO(add, both, left)), both, TDB_DO1(negative, left)},
        {TDB_DO1(negative, right), TDB_DO(subtract, right, left), left},
        {right, TDB_DO1(negative, both), TDB_DO(add, both, right)}};
    tdb_expr *const runs[3] = {TDB_DO(multiply, left, both), TDB_DO(multiply, left, right),
                               TDB_DO(multiply, right, both)};
    for (int i = 0; i < 3; i++) {
        tdb_expr *weight = tdb_cast(TDB_DO(divide, rises[at][i], runs[i]), TDB_FLOAT64);
        tdb_expr *term = TDB_DO(multiply, weight, cells(g, start + i, count));
        sum = sum ? TDB_DO(add, sum, term) : term;
    }
    return sum;
}

static tdb_expr *slope(const grid *g, int64_t start, int64_t count, int64_t apart)
{
    tdb_expr *rise = TDB_DO(subtract, cells(g, start + apart, count), cells(g, start, count));
    return TDB_DO(divide, rise, TDB_DO(multiply, steps(g, start, 1), tdb_int(g->x->txn, apart)));
}

/* Coordinates at equal distances are one distance, so a NaN at a cell is not in its own slope. */
static tdb_expr *steps_of(const tdb_expr *x, int axis, tdb_expr *spacing)
{
    tdb_txn *txn = x->txn;
    if (!spacing)
        return tdb_float(txn, 1);
    TDB_PASS(spacing);
    if (spacing->words || tdb_dtype_kind(spacing->dtype) == TDB_KIND_COMPLEX)
        return TDB_REFUSE(txn, TDB_ETYPE, "the spacing of a gradient is real, not %s",
                          tdb_dtype_name(spacing->dtype));
    if (!spacing->rank)
        return spacing->weak ? TDB_DO(multiply, spacing, tdb_float(txn, 1))
                             : tdb_plain_numbers(tdb_cast(spacing, TDB_FLOAT64));
    if (spacing->rank > 1 || spacing->shape[0] != x->shape[axis])
        return TDB_REFUSE(
            txn, TDB_ESHAPE, "coordinates of shape %s do not fit axis %d of length %" PRId64,
            tdb_shape_format(spacing->rank, spacing->shape).text, axis, x->shape[axis]);
    spacing = tdb_plain_numbers(tdb_cast(tdb_times_centred(spacing), TDB_FLOAT64));
    spacing = tdb_with_dims(tdb_todense(spacing), 1, (const char *[]){NULL});
    tdb_expr *all = tdb_diff(spacing, 1, 0, NULL, NULL), *first = tdb_narrow(all, 0, 0, 1);
    bool equal;
    double step;
    TDB_BUILD(txn,
              tdb_read(tdb_reduce("all", TDB_DO(equal, all, first), NULL), &equal, sizeof equal));
    TDB_BUILD(txn, tdb_read(first, &step, sizeof step));
    int64_t shape[TDB_MAX_RANK];
    for (int a = 0; a < x->rank; a++)
        shape[a] = a == axis ? all->shape[0] : 1;
    return equal ? tdb_float(txn, step) : tdb_grid_of(all, axis, x->rank, shape);
}

tdb_expr *tdb_gradient(tdb_expr *x, int axis, tdb_expr *spacing, int64_t edge_order)
{
    TDB_PASS(x);
    tdb_txn *txn = x->txn;
    TDB_BUILD(txn, tdb_axis_resolve(x->rank, &axis));
    const int64_t length = x->shape[axis];
    if (x->words)
        return tdb_expr_error(txn, tdb_refuse_text("gradient"));
    if (edge_order != 1 && edge_order != 2)
        return TDB_REFUSE(txn, TDB_EINVAL, "edge_order is 1 or 2, not %" PRId64, edge_order);
    if (length <= edge_order)
        return TDB_REFUSE(txn, TDB_ESHAPE,
                          "a gradient of edge_order %d needs %d cells, and axis %d has %" PRId64,
                          (int)edge_order, (int)edge_order + 1, axis, length);
    const tdb_dtype dtype = tdb_is_inexact(x->dtype) ? x->dtype : TDB_FLOAT64;
    const grid g = {tdb_cast(tdb_times_centred(x), dtype), axis, steps_of(x, axis, spacing)};
    TDB_PASS(g.x);
    TDB_PASS(g.steps);
    tdb_expr *parts[3] = {
        edge_order == 1 ? slope(&g, 0, 1, 1) : parabola(&g, 0, 1, 0),
        g.steps->rank ? parabola(&g, 0, length - 2, 1) : slope(&g, 0, length - 2, 2),
        edge_order == 1 ? slope(&g, length - 2, 1, 1) : parabola(&g, length - 3, 1, 2)};
    for (int i = 0; i < 3; i++)
        parts[i] = tdb_cast(parts[i], dtype);
    return tdb_labelled_like(tdb_concatenate(3, parts, axis), x, 0);
}
