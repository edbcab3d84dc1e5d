/* Times in other units. */
#include "expr/times.h"

#include <math.h>

#include "kernel/kernel.h"

typedef struct conversion {
    tdb_time_units from, to;
    tdb_dtype source, target;
    int64_t padding;
} conversion;

static bool convert_one(const conversion *c, const void *number, void *out)
{
    const tdb_dtype wide = tdb_time_dtype(c->target);
    tdb_instant t, back;
    if (!tdb_time_decode(&c->from, c->source, number, &t)) {
        const tdb_scalar missing =
            wide == TDB_INT64 ? (tdb_scalar){.i64 = INT64_MIN} : (tdb_scalar){.f64 = NAN};
        memcpy(out, &missing, sizeof missing.i64);
        return wide == TDB_FLOAT64 || c->target == TDB_INT64;
    }
    if (!tdb_time_encode(&c->to, wide, t, out) && c->target == wide)
        return false;
    if (c->from.calendar != c->to.calendar && tdb_day_of(t) < TDB_REFORM_DAY)
        return false;
    const tdb_scalar narrow = tdb_scalar_cast(c->target, wide, out);
    const tdb_scalar widened = tdb_scalar_cast(wide, c->target, &narrow);
    return tdb_time_decode(&c->to, wide, &widened, &back) && back == t;
}

static void convert_strip(void *context, size_t count, void *out, const void *x, const void *y)
{
    (void)y;
    for (size_t i = 0; i < count; i++)
        convert_one(context, (const int64_t *)x + i, (int64_t *)out + i);
}

static void test_strip(void *context, size_t count, void *out, const void *x, const void *y)
{
    (void)y;
    int64_t unused;
    for (size_t i = 0; i < count; i++)
        ((bool *)out)[i] = convert_one(context, (const int64_t *)x + i, &unused);
}

static void missing_strip(void *context, size_t count, void *out, const void *x, const void *y)
{
    (void)y;
    const conversion *c = context;
    tdb_instant unused;
    for (size_t i = 0; i < count; i++)
        ((bool *)out)[i] = !tdb_time_decode(&c->from, c->source, (const int64_t *)x + i, &unused);
}

static tdb_expr *map_times(tdb_mapper mapper, tdb_expr *x, const tdb_time_units *from,
                           const tdb_time_units *to, tdb_dtype dtype)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_time_units_meet(from, to));
    const conversion c = {*from, *to, mapper.operand = tdb_time_dtype(x->dtype), dtype};
    if (!(mapper.context = tdb_intern(x->txn, &c, sizeof c)))
        return tdb_expr_error(x->txn, TDB_ENOMEM);
    return tdb_map_pure(&mapper, tdb_convert(x, c.source), NULL);
}

tdb_expr *tdb_time_missing(tdb_expr *x, const tdb_time_units *units)
{
    return map_times((tdb_mapper){.result = TDB_BOOL, missing_strip}, x, units, units, TDB_AUTO);
}

tdb_status tdb_time_units_meet(const tdb_time_units *from, const tdb_time_units *to)
{
    if (from->dated != to->dated)
        return TDB_FAIL(TDB_EINVAL, "'%s' cannot be converted to '%s'",
                        tdb_time_units_format(from).text, tdb_time_units_format(to).text);
    if (from->calendar != to->calendar &&
        (from->calendar > TDB_CALENDAR_PROLEPTIC || to->calendar > TDB_CALENDAR_PROLEPTIC))
        return TDB_FAIL(TDB_EINVAL, "dates of the calendar '%s' cannot be converted to '%s'",
                        tdb_calendar_name(from->calendar), tdb_calendar_name(to->calendar));
    return TDB_OK;
}

tdb_expr *tdb_time_fits(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                        tdb_dtype dtype)
{
    return map_times((tdb_mapper){.result = TDB_BOOL, test_strip}, x, from, to, dtype);
}

static tdb_expr *nearest(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                         tdb_dtype dtype)
{
    const tdb_mapper mapper = {.result = tdb_time_dtype(dtype), convert_strip};
    return tdb_cast(map_times(mapper, x, from, to, mapper.result), dtype);
}

tdb_expr *tdb_time_convert(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                           tdb_dtype dtype)
{
    TDB_PASS(x);
    if (tdb_time_units_same(from, to) && x->dtype == dtype)
        return x;
    return tdb_require(nearest(x, from, to, dtype), tdb_time_fits(x, from, to, dtype), x,
                       TDB_ERANGE, "the time ", " cannot be held exactly as %s in '%s'",
                       tdb_dtype_name(dtype), tdb_time_units_format(to).text);
}

tdb_expr *tdb_time_rescale(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to)
{
    return nearest(x, from, to, TDB_FLOAT64);
}

bool tdb_time_is_whole(const tdb_time_units *from, tdb_dtype dtype, const tdb_time_units *to,
                       tdb_dtype like)
{
    enum { MICROSECOND = 1000 }; /* to which floats are rounded */
    const int64_t step = !tdb_is_inexact(dtype)     ? from->unit
                         : from->unit > MICROSECOND ? MICROSECOND
                                                    : 1;
    return !tdb_is_inexact(like) && step % to->unit == 0 &&
           (from->origin - to->origin) % to->unit == 0;
}

/* A time just beside a whole number must not be rounded onto it. From 2^52 on, all are whole. */
static void between_strip(void *context, size_t count, void *out, const void *x, const void *y)
{
    const conversion *c = context;
    double *numbers = out;
    (void)y;
    for (size_t i = 0; i < count; i++) {
        tdb_instant t;
        double number = NAN;
        if (tdb_time_decode(&c->from, c->source, (const int64_t *)x + i, &t)) {
            tdb_time_encode(&c->to, TDB_FLOAT64, t, &number);
            const bool is_whole = fabs(number) < 0x1p52 && number == floor(number);
            const tdb_instant beyond =
                is_whole ? t - c->to.origin - (tdb_instant)number * c->to.unit : 0;
            number = beyond ? nextafter(number, beyond > 0 ? INFINITY : -INFINITY) : number;
        }
        numbers[i] = number;
    }
}

tdb_expr *tdb_time_comparable(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                              tdb_dtype like)
{
    TDB_PASS(x);
    if (tdb_time_is_whole(from, x->dtype, to, like))
        return nearest(x, from, to, TDB_INT64);
    if (tdb_is_inexact(like))
        return tdb_time_rescale(x, from, to);
    return map_times((tdb_mapper){.result = TDB_FLOAT64, between_strip}, x, from, to, TDB_FLOAT64);
}
