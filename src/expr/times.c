/* Times in other units, and against dates that are given as text. */
#include "expr/times.h"

#include <math.h>

#include "expr/text.h"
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

tdb_expr *tdb_time_bound(const tdb_expr *x, const tdb_time_units *units, tdb_instant t)
{
    const tdb_dtype dtype = tdb_time_dtype(x->dtype);
    const tdb_scalar bound = tdb_time_threshold(units, dtype, t);
    return tdb_constant(x->txn, dtype, &bound);
}

static tdb_status read_period(const tdb_expr *x, const char *date, tdb_time_units *units,
                              tdb_period *period)
{
    TDB_TRY(tdb_date_units_of(x, units));
    return tdb_date_parse(units->calendar, date, period);
}

tdb_expr *tdb_time_nearest(const tdb_expr *like, const char *date)
{
    tdb_time_units units;
    tdb_period period;
    tdb_scalar number;
    TDB_BUILD(like->txn, read_period(like, date, &units, &period));
    const bool whole =
        !tdb_is_inexact(like->dtype) && tdb_time_encode(&units, TDB_INT64, period.start, &number);
    if (!whole)
        tdb_time_encode(&units, TDB_FLOAT64, period.start, &number);
    return tdb_constant(like->txn, whole ? TDB_INT64 : TDB_FLOAT64, &number);
}

tdb_expr *tdb_compare_dates(const char *op, tdb_expr *x, const char *date)
{
    tdb_time_units units;
    tdb_period period;
    tdb_op found;
    TDB_PASS(x);
    TDB_BUILD(x->txn, read_period(x, date, &units, &period));
    tdb_expr *start = tdb_time_bound(x, &units, period.start);
    tdb_expr *end = tdb_time_bound(x, &units, period.end);
    tdb_expr *result;
    switch (tdb_op_find(op, 2, &found) ? found : TDB_OP_COUNT) {
    case TDB_OP_less: result = TDB_DO(less, x, start); break;
    case TDB_OP_less_equal: result = TDB_DO(less, x, end); break;
    case TDB_OP_greater: result = TDB_DO(greater_equal, x, end); break;
    case TDB_OP_greater_equal: result = TDB_DO(greater_equal, x, start); break;
    case TDB_OP_equal:
    case TDB_OP_not_equal:
        result = TDB_DO(logical_and, TDB_DO(greater_equal, x, start), TDB_DO(less, x, end));
        return found == TDB_OP_equal ? result : TDB_DO1(logical_not, result);
    default: return TDB_REFUSE(x->txn, TDB_ETYPE, "a date can be compared, but has no '%s'", op);
    }
    return TDB_DO(logical_and, result, TDB_DO1(logical_not, tdb_time_missing(x, &units)));
}

static const char *constant_text(const tdb_expr *x)
{
    return x->words && x->kind == TDB_NODE_CONSTANT ? tdb_words_at(&x->words->words, x->value.i32)
                                                    : NULL;
}

bool tdb_is_date_for(const tdb_expr *text, const tdb_expr *times)
{
    tdb_time_units units;
    return constant_text(text) && !times->words && tdb_time_units_of(times, &units) != TDB_ETYPE;
}

tdb_expr *tdb_apply_to_date(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    const tdb_op mirrored = op == TDB_OP_less            ? TDB_OP_greater
                            : op == TDB_OP_less_equal    ? TDB_OP_greater_equal
                            : op == TDB_OP_greater       ? TDB_OP_less
                            : op == TDB_OP_greater_equal ? TDB_OP_less_equal
                                                         : op;
    return y->words ? tdb_compare_dates(tdb_op_name(op), x, constant_text(y))
                    : tdb_compare_dates(tdb_op_name(mirrored), y, constant_text(x));
}
