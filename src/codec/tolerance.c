/* Rounding values to the grid of a tolerance. The grid is the same for every block and dtype, so a
 * value that is written again stays where it is, and errors never add up. */
#include <float.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "codec/scaling.h"
#include "kernel/kernel.h"

/* With so few bits in the step, its first 2^16 multiples are exact in float32. */
enum { STEP_BITS = 8 };

tdb_status tdb_tolerance_check(tdb_dtype dtype, double tolerance)
{
    if (!(tolerance >= 0 && isfinite(tolerance)))
        return TDB_FAIL(TDB_EINVAL, "a tolerance is a finite number that is not negative, not %g",
                        tolerance);
    return tolerance == 0 || tdb_dtype_kind(dtype) == TDB_KIND_FLOAT
               ? TDB_OK
               : TDB_FAIL(TDB_ETYPE, "a tolerance applies to real floats, not to %s",
                          tdb_dtype_name(dtype));
}

tdb_scale tdb_tolerance_scale(const tdb_schema *schema)
{
    int exponent;
    const double fraction = frexp(fmin(2 * schema->tolerance, DBL_MAX), &exponent);
    const double step = ldexp(floor(ldexp(fraction, STEP_BITS)), exponent - STEP_BITS);
    return (tdb_scale){step, 0, schema->dtype != TDB_FLOAT64 && step >= FLT_MIN && step <= FLT_MAX};
}

tdb_status tdb_tolerance_scales(const tdb_schema *schema, tdb_scales *scales)
{
    *scales = (tdb_scales){0};
    if (!schema->tolerance)
        return TDB_OK;
    TDB_TRY(tdb_scales_reserve(scales, 1, NULL));
    scales->items[scales->count++] = tdb_tolerance_scale(schema);
    return TDB_OK;
}

/* A fill value marks cells as missing or unstored, so it neither moves nor takes in others. But the
 * zero of a dense tensor is a number like any other. */
static tdb_snapping rule_of(const tdb_schema *schema)
{
    const double fill = tdb_scalar_cast(TDB_FLOAT64, schema->dtype, &schema->fill).f64;
    const double mark = fill == 0 && !schema->sparse && !signbit(fill) ? NAN : fill;
    return (tdb_snapping){tdb_tolerance_scale(schema).factor, schema->tolerance, mark};
}

void tdb_snap(const tdb_schema *schema, size_t count, const void *values, void *out)
{
    enum { BLOCK = TDB_SCALING_BLOCK };
    const struct tdb_scaling_kernels *kernels = TDB_ISA_PICK(tdb_scaling);
    tdb_map_kernel *widen = tdb_cast_kernel(TDB_FLOAT64, schema->dtype);
    const size_t size = tdb_dtype_size(schema->dtype);
    const tdb_snapping rule = rule_of(schema);
    double x[BLOCK], points[BLOCK], rounded[BLOCK];
    _Alignas(double) char snapped[sizeof x], chosen[sizeof x];
    uint8_t may[BLOCK];
    for (size_t at = 0; at < count; at += BLOCK) {
        const size_t n = tdb_min_size(count - at, BLOCK);
        const char *given = (const char *)values + at * size;
        widen(n, x, given, NULL);
        kernels->to_grid(n, points, x, rule.step);
        tdb_cast_kernel(schema->dtype, TDB_FLOAT64)(n, snapped, points, NULL);
        widen(n, rounded, snapped, NULL);
        kernels->may_snap(n, may, x, points, rounded, &rule);
        tdb_where_kernel_for(schema->dtype)(n, chosen, may, snapped, given);
        memcpy((char *)out + at * size, chosen, n * size);
    }
}

tdb_status tdb_snap_copy(const tdb_schema *schema, size_t count, const void **values)
{
    if (!schema->tolerance)
        return TDB_OK;
    void *copy = tdb_scratch(count * tdb_dtype_size(schema->dtype));
    if (!copy)
        return TDB_ENOMEM;
    tdb_snap(schema, count, *values, copy);
    *values = copy;
    return TDB_OK;
}
