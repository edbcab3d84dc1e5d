/* Tensors that are a function of position. They take no memory until they are read. */
#include <math.h>

#include "expr/expr.h"

tdb_expr *tdb_positions(tdb_txn *txn, int rank, int axis, int64_t length)
{
    if (rank > TDB_MAX_RANK)
        return tdb_expr_error(txn, tdb_shape_check(rank, NULL));
    int64_t shape[TDB_MAX_RANK];
    for (int a = 0; a < rank; a++)
        shape[a] = a == axis ? length : 1;
    tdb_expr *line = tdb_node(&(tdb_expr){TDB_NODE_POSITION, txn, TDB_INT64, 1, &length}, 0);
    TDB_PASS(line);
    return tdb_view_node(line, rank, shape, &(tdb_axis_map){axis, 0, 1});
}

tdb_expr *tdb_full(tdb_expr *value, int rank, const int64_t *shape, tdb_dtype dtype)
{
    return tdb_broadcast_to(tdb_computed(dtype ? tdb_convert(value, dtype) : value), rank, shape);
}

static tdb_status real_value(const tdb_expr *x, const char *what, double *value)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->kind != TDB_NODE_CONSTANT || tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_FAIL(TDB_ETYPE, "the %s of arange must be a real number", what);
    *value = tdb_scalar_cast(TDB_FLOAT64, x->dtype, &x->value).f64;
    return TDB_OK;
}

__extension__ typedef __int128 int128;

static int128 integer_value(const tdb_expr *x)
{
    return x->dtype == TDB_UINT64 ? (int128)x->value.u64
                                  : tdb_scalar_cast(TDB_INT64, x->dtype, &x->value).i64;
}

static bool are_integers(tdb_expr *const bounds[3])
{
    return !tdb_is_inexact(bounds[0]->dtype) && !tdb_is_inexact(bounds[1]->dtype) &&
           !tdb_is_inexact(bounds[2]->dtype);
}

/* Of a dtype that may be TDB_AUTO, or no dtype at all. */
static bool is_integer_dtype(tdb_dtype dtype)
{
    return tdb_dtype_size(dtype) && tdb_dtype_kind(dtype) == TDB_KIND_INT;
}

static tdb_status arange_length(tdb_expr *const bounds[3], int64_t *length)
{
    double start, stop, step;
    TDB_TRY(real_value(bounds[0], "start", &start));
    TDB_TRY(real_value(bounds[1], "stop", &stop));
    TDB_TRY(real_value(bounds[2], "step", &step));
    double count = ceil((stop - start) / step);
    if (step == 0 || !(count <= (double)TDB_MAX_LENGTH))
        return TDB_FAIL(TDB_EINVAL, "arange from %g to %g in steps of %g has no end", start, stop,
                        step);
    *length = count > 0 ? (int64_t)count : 0;
    if (are_integers(bounds)) {
        int128 span = integer_value(bounds[1]) - integer_value(bounds[0]),
               stride = integer_value(bounds[2]);
        *length = span && (span > 0) == (stride > 0)
                      ? (int64_t)(span / stride + (span % stride != 0))
                      : 0;
    }
    return TDB_OK;
}

static tdb_expr *line(tdb_expr *start, tdb_expr *step, tdb_expr *positions)
{
    return TDB_DO(add, start, TDB_DO(multiply, positions, step));
}

tdb_expr *tdb_arange(tdb_expr *start, tdb_expr *stop, tdb_expr *step, tdb_dtype dtype)
{
    TDB_PASS(start);
    tdb_expr *const bounds[] = {start, stop, step};
    int64_t length;
    TDB_BUILD(start->txn, arange_length(bounds, &length));
    const bool whole = is_integer_dtype(dtype);
    /* Bounds of int64 and uint64 would promote to a float, which holds neither. */
    tdb_dtype wide = whole && are_integers(bounds)
                         ? tdb_widest_dtype(dtype)
                         : tdb_promote(tdb_result_dtype(3, bounds), TDB_INT64);
    tdb_expr *first = tdb_astype(start, wide), *stride = tdb_astype(step, wide);
    /* NumPy steps by the difference of the first two values, after rounding. */
    tdb_expr *second = TDB_DO(add, first, stride);
    if (whole) {
        first = tdb_astype(first, dtype);
        second = tdb_astype(second, dtype);
    }
    stride = TDB_DO(subtract, second, first);
    TDB_PASS(stride);
    tdb_expr *positions = tdb_astype(tdb_positions(start->txn, 1, 0, length), stride->dtype);
    tdb_expr *values = line(first, stride, positions);
    return dtype ? tdb_astype(values, dtype) : values;
}

tdb_expr *tdb_linspace(tdb_expr *start, tdb_expr *stop, int64_t count, bool endpoint,
                       tdb_dtype dtype)
{
    TDB_PASS(start);
    TDB_PASS(stop);
    tdb_txn *txn = start->txn;
    tdb_dtype mixed = tdb_result_dtype(2, (tdb_expr *[]){start, stop});
    tdb_dtype wide = tdb_promote(mixed, TDB_FLOAT64);
    tdb_expr *first = tdb_todense(tdb_cast(start, wide)), *last = tdb_todense(tdb_cast(stop, wide));
    tdb_expr *positions = tdb_positions(txn, 1 + (int)tdb_max(start->rank, stop->rank), 0, count);
    TDB_PASS(positions);
    tdb_expr *steps = tdb_int(txn, tdb_max(count - endpoint, 1));
    tdb_expr *values = line(first, TDB_DO(divide, TDB_DO(subtract, last, first), steps), positions);
    if (endpoint && count > 1)
        values = tdb_where(TDB_DO(equal, positions, steps), last, values);
    if (is_integer_dtype(dtype))
        values = TDB_DO1(floor, values);
    return tdb_astype(values, dtype ? dtype : tdb_is_inexact(mixed) ? mixed : wide);
}

tdb_expr *tdb_eye(tdb_txn *txn, int64_t rows, int64_t columns, int64_t diagonal, tdb_dtype dtype)
{
    tdb_expr *shifted = TDB_DO(add, tdb_positions(txn, 2, 0, rows), tdb_int(txn, diagonal));
    return tdb_astype(TDB_DO(equal, shifted, tdb_positions(txn, 2, 1, columns)),
                      dtype ? dtype : TDB_FLOAT64);
}
