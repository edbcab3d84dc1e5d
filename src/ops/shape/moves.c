/* Functions that move, repeat or drop cells. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"
#include "ops/ops.h"
#include "ops/shape/shape.h"

tdb_expr *tdb_labelled_like(tdb_expr *result, const tdb_expr *x, tdb_axes except)
{
    result = tdb_computed(result);
    TDB_PASS(result);
    result = result->count && result->kind != TDB_NODE_RESULT ? tdb_node_copy(result)
                                                              : tdb_same_values(result);
    tdb_inherit_labels(result, x, except);
    return result;
}

static tdb_expr *joined(tdb_expr *first, tdb_expr *second, int axis)
{
    return tdb_concatenate(2, (tdb_expr *[]){first, second}, axis);
}

/* `x` broadcast so that `axis` has this length. */
static tdb_expr *with_length(tdb_expr *x, const tdb_expr *like, int axis, int64_t length)
{
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, like->shape, (size_t)like->rank * sizeof *shape);
    shape[axis] = length;
    return tdb_broadcast_to(x, like->rank, shape);
}

tdb_expr *tdb_roll(tdb_expr *x, int axis, int64_t shift)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    const int64_t length = x->shape[axis], moved = length ? (shift % length + length) % length : 0;
    if (!moved)
        return tdb_computed(x);
    return joined(tdb_narrow(x, axis, -moved, moved), tdb_narrow(x, axis, 0, length - moved), axis);
}

tdb_expr *tdb_shift(tdb_expr *x, int axis, int64_t periods, tdb_expr *fill)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    const int64_t length = x->shape[axis];
    const int64_t gap = llabs(tdb_max(tdb_min(periods, length), -length));
    if (!fill && x->words) {
        fill = tdb_text_constant(x->txn, NULL);
    } else if (!fill) { /* the smallest float that holds it, as in xarray */
        const tdb_dtype dtype =
            tdb_is_inexact(x->dtype) ? x->dtype : tdb_promote(x->dtype, TDB_FLOAT32);
        fill = tdb_number(x->txn, dtype, NAN);
    }
    fill = tdb_nat_for_nan(tdb_dates_like(fill, x, TDB_AUTO), x);
    TDB_PASS(fill);
    if (fill->rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "the fill_value of shift must be a single value");
    if (fill->weak && !x->words)
        fill = tdb_cast(fill, tdb_result_dtype(2, (tdb_expr *[]){x, fill}));
    tdb_expr *margin = with_length(fill, x, axis, gap);
    tdb_expr *kept = tdb_narrow(x, axis, periods < 0 ? gap : 0, length - gap);
    tdb_expr *shifted = tdb_labelled_like(
        periods < 0 ? joined(kept, margin, axis) : joined(margin, kept, axis), x, 0);
    tdb_inherit_origin(shifted, x);
    return shifted;
}

/* ---- Repeating ---- */

/* A broadcast along a new axis, which a reshape folds into the old. */
static tdb_expr *repeat_alike(tdb_expr *x, int64_t times, int axis)
{
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] = tdb_times(shape[axis], times);
    TDB_BUILD(x->txn, tdb_shape_check(x->rank, shape));
    tdb_expr *lifted = tdb_expand_dims(x, 1, (int[]){axis + 1});
    TDB_PASS(lifted);
    tdb_expr *repeated = tdb_labelled_like(
        tdb_reshape(with_length(lifted, lifted, axis + 1, times), x->rank, shape), x, 0);
    if (x->labels[axis].source)
        tdb_inherit_picks(repeated, axis, x, axis,
                          TDB_DO(floor_divide, tdb_positions(x->txn, 1, 0, shape[axis]),
                                 tdb_int(x->txn, tdb_max(times, 1))));
    tdb_inherit_origin(repeated, x);
    return repeated;
}

static tdb_status read_integer(tdb_expr *x, int64_t *value)
{
    return tdb_read(tdb_cast(x, TDB_INT64), value, sizeof *value);
}

/* A result comes from the slice that has as many before it as have ended by then. */
static tdb_expr *repeat_each(tdb_expr *x, tdb_expr *counts, int axis)
{
    tdb_txn *txn = x->txn;
    double about;
    int64_t total;
    TDB_BUILD(txn, tdb_read(tdb_reduce("sum", counts, &(tdb_reduction){.dtype = TDB_FLOAT64}),
                            &about, sizeof about));
    if (about >= (double)TDB_MAX_LENGTH)
        return TDB_REFUSE(txn, TDB_ELIMIT, "the repeats add up to %.3g, which is too long", about);
    TDB_BUILD(txn, read_integer(tdb_reduce("sum", counts, NULL), &total));
    tdb_expr *ends = tdb_cumsum(counts, 0, TDB_INT64);
    tdb_expr *zeros = tdb_full(tdb_int(txn, 0), 1, (int64_t[]){total + 1}, TDB_INT64);
    tdb_expr *ending = tdb_narrow(tdb_index_add(zeros, ends, tdb_int(txn, 1), 0), 0, 0, total);
    return tdb_take(x, tdb_cumsum(ending, 0, TDB_INT64), axis);
}

static tdb_status expect_integers(const tdb_expr *x, const char *what)
{
    TDB_TRY(tdb_expr_status(x));
    return !x->words && (!tdb_is_inexact(x->dtype) || !tdb_expr_cells(x))
               ? TDB_OK
               : TDB_FAIL(TDB_ETYPE, "%s must be integers, not %s", what, tdb_dtype_name(x->dtype));
}

tdb_expr *tdb_repeat(tdb_expr *x, tdb_expr *repeats, int axis)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(x->txn, expect_integers(repeats, "repeats"));
    const int64_t count = tdb_expr_cells(repeats);
    if (repeats->rank > 1 || (count != 1 && count != x->shape[axis]))
        return TDB_REFUSE(
            x->txn, TDB_ESHAPE, "repeats of shape %s do not fit axis %d of length %" PRId64,
            tdb_shape_format(repeats->rank, repeats->shape).text, axis, x->shape[axis]);
    int64_t fewest = 0;
    repeats = tdb_unlabelled(tdb_todense(tdb_convert(repeats, TDB_INT64)));
    if (count)
        TDB_BUILD(x->txn, read_integer(tdb_reduce("min", repeats, NULL), &fewest));
    if (fewest < 0)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "repeats cannot be negative, as %" PRId64 " is",
                          fewest);
    return count > 1 ? repeat_each(x, repeats, axis) : repeat_alike(x, fewest, axis);
}

/* ---- Deleting ---- */

enum { FEW_INDICES = 32 };

static int compare_indices(const void *first, const void *second)
{
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* The runs between a few slices are joined, which streams where a gather would not. */
static tdb_expr *delete_few(tdb_expr *x, tdb_expr *which, int axis)
{
    const size_t count = (size_t)tdb_expr_cells(which);
    int64_t indices[FEW_INDICES + 1], start = 0;
    tdb_expr *runs[FEW_INDICES + 1];
    int run_count = 0;
    TDB_BUILD(x->txn, tdb_read(which, indices, count * sizeof *indices));
    for (size_t i = 0; i < count; i++)
        TDB_BUILD(x->txn, tdb_index_resolve(x->shape[axis], axis, &indices[i]));
    qsort(indices, count, sizeof *indices, compare_indices);
    indices[count] = x->shape[axis];
    for (size_t i = 0; i <= count; start = indices[i++] + 1)
        if (indices[i] > start)
            runs[run_count++] = tdb_narrow(x, axis, start, indices[i] - start);
    return run_count ? tdb_concatenate(run_count, runs, axis)
                     : tdb_computed(tdb_narrow(x, axis, 0, 0));
}

tdb_expr *tdb_delete(tdb_expr *x, tdb_expr *which, int axis)
{
    TDB_PASS(x);
    tdb_txn *txn = x->txn;
    TDB_BUILD(txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(txn, expect_integers(which, "the slices to delete"));
    if (which->dtype != TDB_BOOL) {
        which = tdb_flatten(tdb_convert(which, TDB_INT64));
        TDB_PASS(which);
        if (which->shape[0] <= FEW_INDICES)
            return delete_few(x, which, axis);
        tdb_expr *none = tdb_full(tdb_number(txn, TDB_BOOL, 0), 1, &x->shape[axis], TDB_AUTO);
        which = tdb_index_add(x->fill ? tdb_tosparse(none, NULL) : none, tdb_unlabelled(which),
                              tdb_number(txn, TDB_BOOL, 1), 0);
    } else if (which->rank != 1 || which->shape[0] != x->shape[axis]) {
        return TDB_REFUSE(txn, TDB_ESHAPE,
                          "a mask of shape %s does not fit axis %d of length %" PRId64,
                          tdb_shape_format(which->rank, which->shape).text, axis, x->shape[axis]);
    }
    tdb_index index[TDB_MAX_RANK];
    for (int a = 0; a < axis; a++)
        index[a] = (tdb_index){TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED};
    index[axis] = (tdb_index){TDB_INDEX_ARRAY, .array = TDB_DO1(logical_not, which)};
    return tdb_select(x, axis + 1, index);
}

/* ---- Functions of position ---- */

tdb_expr *tdb_triangle(tdb_expr *x, int64_t k, bool upper)
{
    TDB_PASS(x);
    if (!x->rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "a single value has no triangle");
    if (x->rank == 1)
        x = tdb_broadcast_to(x, 2, (int64_t[]){x->shape[0], x->shape[0]});
    TDB_PASS(x);
    tdb_txn *txn = x->txn;
    const int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
    tdb_expr *diagonal = TDB_DO(add, tdb_positions(txn, 2, 0, rows),
                                tdb_int(txn, tdb_max(tdb_min(k, columns), -rows)));
    tdb_expr *inside = tdb_apply(upper ? TDB_OP_greater_equal : TDB_OP_less_equal,
                                 tdb_positions(txn, 2, 1, columns), diagonal);
    return tdb_where(inside, x,
                     x->words ? tdb_text_constant(txn, NULL) : tdb_number(txn, x->dtype, 0));
}

tdb_expr *tdb_grid_of(tdb_expr *vector, int axis, int rank, const int64_t *shape)
{
    TDB_PASS(vector);
    return tdb_computed(tdb_view_node(vector, rank, shape, &(tdb_axis_map){axis, 0, 1}));
}
