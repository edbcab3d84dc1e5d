/* Tensors that are a function of position. They take no memory until they are read. */
#include <Random123/philox.h>
#include <math.h>

#include "expr/expr.h"

tdb_expr *tdb_positions(tdb_txn *txn, int rank, int axis, int64_t length)
{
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
    if (!tdb_is_inexact(bounds[0]->dtype) && !tdb_is_inexact(bounds[1]->dtype) &&
        !tdb_is_inexact(bounds[2]->dtype)) {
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
    return tdb_apply(TDB_OP_add, start, tdb_apply(TDB_OP_multiply, positions, step));
}

tdb_expr *tdb_arange(tdb_expr *start, tdb_expr *stop, tdb_expr *step, tdb_dtype dtype)
{
    TDB_PASS(start);
    tdb_expr *const bounds[] = {start, stop, step};
    int64_t length;
    TDB_BUILD(start->txn, arange_length(bounds, &length));
    tdb_dtype wide = tdb_promote(tdb_result_dtype(3, bounds), TDB_INT64);
    tdb_expr *first = tdb_astype(start, wide), *stride = tdb_astype(step, wide);
    /* NumPy steps by the difference of the first two values, after rounding. */
    tdb_expr *second = tdb_apply(TDB_OP_add, first, stride);
    if (dtype && !tdb_dtype_check(dtype) && tdb_dtype_kind(dtype) == TDB_KIND_INT) {
        first = tdb_astype(first, dtype);
        second = tdb_astype(second, dtype);
    }
    stride = tdb_apply(TDB_OP_subtract, second, first);
    tdb_expr *values = line(
        first, stride, tdb_astype(tdb_positions(start->txn, 1, 0, length), tdb_expr_dtype(stride)));
    return dtype ? tdb_astype(values, dtype) : values;
}

tdb_expr *tdb_linspace(tdb_expr *start, tdb_expr *stop, int64_t count, bool endpoint,
                       tdb_dtype dtype)
{
    TDB_PASS(start);
    TDB_PASS(stop);
    tdb_txn *txn = start->txn;
    if (start->rank || stop->rank)
        return TDB_REFUSE(txn, TDB_ESHAPE, "the bounds of linspace must be single numbers");
    tdb_dtype mixed = tdb_result_dtype(2, (tdb_expr *[]){start, stop});
    tdb_dtype wide = tdb_promote(mixed, TDB_FLOAT64);
    tdb_expr *positions = tdb_positions(txn, 1, 0, count), *first = tdb_cast(start, wide),
             *last = tdb_cast(stop, wide);
    TDB_PASS(positions);
    tdb_expr *steps = tdb_int(txn, tdb_max(count - endpoint, 1));
    tdb_expr *values = line(
        first, tdb_apply(TDB_OP_divide, tdb_apply(TDB_OP_subtract, last, first), steps), positions);
    if (endpoint && count > 1)
        values = tdb_where(tdb_apply(TDB_OP_equal, positions, steps), last, values);
    if (dtype && !tdb_dtype_check(dtype) && tdb_dtype_kind(dtype) == TDB_KIND_INT)
        values = tdb_apply(TDB_OP_floor, values, NULL);
    return tdb_astype(values, dtype ? dtype : tdb_is_inexact(mixed) ? mixed : wide);
}

tdb_expr *tdb_eye(tdb_txn *txn, int64_t rows, int64_t columns, int64_t diagonal, tdb_dtype dtype)
{
    tdb_expr *shifted =
        tdb_apply(TDB_OP_add, tdb_positions(txn, 2, 0, rows), tdb_int(txn, diagonal));
    return tdb_astype(tdb_apply(TDB_OP_equal, shifted, tdb_positions(txn, 2, 1, columns)),
                      dtype ? dtype : TDB_FLOAT64);
}

static double unit_interval(uint64_t bits)
{
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* Philox turns a position and a seed into two independent words; `context` says which to use. */
static void draw(void *context, size_t count, void *out, const void *positions, const void *seeds)
{
    const bool second = context != NULL;
    for (size_t i = 0; i < count; i++) {
        philox2x64_ctr_t counter = {{((const uint64_t *)positions)[i], 0}};
        philox2x64_ctr_t words =
            philox2x64(counter, (philox2x64_key_t){{((const uint64_t *)seeds)[i]}});
        ((double *)out)[i] = unit_interval(second ? words.v[1] : words.v[0]);
    }
}

/* Uniform in [0, 1). */
static tdb_expr *random_field(tdb_txn *txn, int rank, const int64_t *shape, uint64_t seed,
                              bool second)
{
    static char marker;
    TDB_BUILD(txn, tdb_shape_check(rank, shape));
    tdb_expr *flat = tdb_int(txn, 0);
    uint64_t stride = 1;
    for (int axis = rank; axis--; stride *= (uint64_t)shape[axis])
        flat =
            line(flat, tdb_int(txn, (int64_t)stride), tdb_positions(txn, rank, axis, shape[axis]));
    return tdb_map(&(tdb_function){TDB_UINT64, TDB_FLOAT64, draw, second ? &marker : NULL}, flat,
                   tdb_uint(txn, seed));
}

static tdb_expr *spread(tdb_expr *centre, tdb_expr *scale, tdb_expr *field)
{
    TDB_PASS(field);
    return tdb_broadcast_to(line(centre, scale, field), field->rank, field->shape);
}

tdb_expr *tdb_uniform(tdb_expr *low, tdb_expr *high, int rank, const int64_t *shape, uint64_t seed)
{
    TDB_PASS(low);
    tdb_expr *width = tdb_apply(TDB_OP_subtract, tdb_cast(high, TDB_FLOAT64), low);
    return spread(low, width, random_field(low->txn, rank, shape, seed, false));
}

/* The Box-Muller transform. */
tdb_expr *tdb_normal(tdb_expr *mean, tdb_expr *deviation, int rank, const int64_t *shape,
                     uint64_t seed)
{
    TDB_PASS(mean);
    tdb_txn *txn = mean->txn;
    tdb_expr *tail =
        tdb_apply(TDB_OP_subtract, tdb_float(txn, 1), random_field(txn, rank, shape, seed, false));
    tdb_expr *square =
        tdb_apply(TDB_OP_multiply, tdb_apply(TDB_OP_log, tail, NULL), tdb_float(txn, -2));
    tdb_expr *angle = tdb_apply(TDB_OP_multiply, random_field(txn, rank, shape, seed, true),
                                tdb_float(txn, 2 * M_PI));
    return spread(mean, deviation,
                  tdb_apply(TDB_OP_multiply, tdb_apply(TDB_OP_sqrt, square, NULL),
                            tdb_apply(TDB_OP_cos, angle, NULL)));
}
