/* Dates in units that every reader takes. CDO has no unit below a second, and misreads a reference
 * date with a zone or without its dashes. No instant changes, except that dates which were floats
 * may be rounded to floats again. */
#include <math.h>
#include <stdio.h>

#include "expr/compose.h"
#include "expr/times.h"
#include "format/netcdf/conventions.h"
#include "format/netcdf/writer.h"

/* Dates and their bounds, if they have any. */
typedef struct timeline {
    int count;
    tdb_nc_variable *parts[2];
    tdb_time_units units[2];
} timeline;

static bool read_units(const tdb_nc_variable *v, const tdb_nc_variable *parent,
                       tdb_time_units *units)
{
    const char *texts[2] = {"units", "calendar"};
    for (size_t i = 0; i < TDB_COUNT_OF(texts); i++) {
        const char *own = tdb_attributes_text(&v->attributes, texts[i]);
        texts[i] = own ? own : tdb_attributes_text(&parent->attributes, texts[i]);
    }
    return v->value->dtype >= TDB_INT8 && v->value->dtype <= TDB_FLOAT64 &&
           !tdb_time_units_parse(texts[0], texts[1], units);
}

/* Other attributes that are in its units tie it to them. */
static bool is_free(const tdb_nc_variable *v)
{
    static const char *const ties[] = {"_FillValue",  "missing_value", "scale_factor", "add_offset",
                                       "valid_range", "valid_min",     "valid_max"};
    for (size_t i = 0; i < TDB_COUNT_OF(ties); i++) {
        const tdb_attribute *a = tdb_attributes_find(&v->attributes, ties[i]);
        if (a && !(a->dtype && isnan(tdb_attribute_element(a, 0, TDB_FLOAT64).f64)))
            return false;
    }
    return true;
}

static bool is_plain_unit(int64_t unit)
{
    return unit == TDB_DAY || unit == TDB_HOUR || unit == TDB_MINUTE || unit == TDB_SECOND;
}

static bool is_spelled_plainly(const char *text, const tdb_time_units *units)
{
    const tdb_units_text plain = tdb_time_units_format(units);
    int date_end = 0, time_end = 0;
    (void)sscanf(text, "%*s since %*4[0-9]-%*2[0-9]-%*2[0-9]%n%*1[ T]%*2[0-9]:%*[0-9:.]%n",
                 &date_end, &time_end);
    const char *zone = text + (time_end ? time_end : date_end);
    return date_end && !strncmp(text, plain.text, strcspn(plain.text, " ") - 1) &&
           !zone[strspn(zone, " ZUTC+:0")];
}

static tdb_status fits(const timeline *t, const tdb_time_units *to, tdb_dtype dtype, bool *fit)
{
    *fit = true;
    for (int i = 0; *fit && i < t->count; i++)
        TDB_TRY(tdb_nc_all(tdb_time_fits(t->parts[i]->value, &t->units[i], to, dtype), fit));
    return TDB_OK;
}

/* xarray takes a float to nanoseconds by one product, which must come out exactly. */
static tdb_status fits_as_fractions(const timeline *t, const tdb_time_units *to, bool *fit)
{
    tdb_time_units finest = *to;
    finest.unit = 1;
    TDB_TRY(fits(t, to, TDB_FLOAT64, fit));
    if (*fit)
        TDB_TRY(fits(t, &finest, TDB_FLOAT64, fit));
    for (int i = 0; *fit && i < t->count; i++) {
        tdb_expr *x = t->parts[i]->value, *seconds = tdb_time_rescale(x, &t->units[i], to);
        tdb_expr *product = TDB_DO(multiply, seconds, tdb_float(x->txn, (double)to->unit));
        tdb_expr *exact = TDB_DO(equal, product, tdb_time_rescale(x, &t->units[i], &finest));
        TDB_TRY(tdb_nc_all(TDB_DO(logical_or, exact, TDB_DO1(isnan, seconds)), fit));
    }
    return TDB_OK;
}

static tdb_status find_first_day(const timeline *t, tdb_instant *start)
{
    tdb_expr *x = t->parts[0]->value, *days = tdb_time_steps(x, &t->units[0], 0, TDB_DAY);
    days = tdb_where(tdb_time_missing(x, &t->units[0]), tdb_int(x->txn, INT64_MAX), days);
    int64_t first = INT64_MAX;
    if (tdb_expr_cells(x))
        TDB_TRY(tdb_read(tdb_reduce("min", days, NULL), &first, sizeof first));
    *start = first == INT64_MAX ? *start : (tdb_instant)first * TDB_DAY;
    return TDB_OK;
}

/* The longest unit of which all are whole numbers; but rather fractions than a short unit. */
static tdb_status choose_units(const timeline *t, tdb_time_units *to, bool *fractional)
{
    bool whole = false;
    to->origin = tdb_instant_div(to->origin, TDB_SECOND) * TDB_SECOND;
    for (to->unit = TDB_DAY; to->unit > 1; to->unit = tdb_time_unit_below(to->unit)) {
        TDB_TRY(fits(t, to, TDB_INT64, &whole));
        if (!whole && to->unit == TDB_SECOND) {
            TDB_TRY(find_first_day(t, &to->origin));
            TDB_TRY(fits_as_fractions(t, to, fractional));
        }
        if (whole || *fractional)
            break;
    }
    return TDB_OK;
}

/* The float64 that xarray reads as each date, if `exact` holds. It cuts off the fraction of its
 * product, so the nearest one may come out a nanosecond short. */
static tdb_expr *as_floats(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                           tdb_expr **exact)
{
    tdb_time_units finest = *to;
    finest.unit = 1;
    tdb_expr *wanted = tdb_time_rescale(x, from, &finest), *real = tdb_time_rescale(x, from, to);
    tdb_expr *unit = tdb_float(x->txn, (double)to->unit);
    tdb_expr *is_short =
        TDB_DO(less, TDB_DO1(abs, TDB_DO(multiply, real, unit)), TDB_DO1(abs, wanted));
    real = tdb_where(is_short, tdb_nextafter(real, TDB_DO(add, real, real)), real);
    *exact = TDB_DO(equal, tdb_unary("trunc", TDB_DO(multiply, real, unit)), wanted);
    *exact = TDB_DO(logical_and, *exact, tdb_time_fits(x, from, &finest, TDB_FLOAT64));
    *exact = TDB_DO(logical_or, *exact, TDB_DO1(isnan, real));
    return real;
}

/* The unit that they had as floats is one in which xarray reads them exactly. Files with different
 * reference dates leave none such, and then it is days since the first: CDO rounds those to a
 * second, but cuts seconds off. */
static tdb_status choose_float_units(const timeline *t, tdb_time_units *to)
{
    *to = t->units[0];
    to->origin = tdb_instant_div(to->origin, TDB_SECOND) * TDB_SECOND;
    for (to->unit = TDB_DAY; to->unit >= TDB_SECOND; to->unit = tdb_time_unit_below(to->unit)) {
        bool fit = true;
        for (int i = 0; fit && i < t->count; i++) {
            tdb_expr *exact;
            as_floats(t->parts[i]->value, &t->units[i], to, &exact);
            TDB_TRY(tdb_nc_all(exact, &fit));
        }
        if (fit)
            return TDB_OK;
    }
    to->unit = TDB_DAY;
    return find_first_day(t, &to->origin);
}

/* TDB_AUTO stands for as_floats(). */
static tdb_status convert(const timeline *t, const tdb_time_units *to, tdb_dtype dtype)
{
    static const char *const outdated[] = {"units", "actual_range", "original_FillValue",
                                           "original_missing_value", "_FillValue"};
    for (int i = 0; i < t->count; i++) {
        tdb_nc_variable *v = t->parts[i];
        v->value = dtype ? tdb_time_convert(v->value, &t->units[i], to, dtype)
                         : as_floats(v->value, &t->units[i], to, &(tdb_expr *){NULL});
        TDB_TRY(tdb_expr_status(v->value));
        for (size_t j = 0; j < TDB_COUNT_OF(outdated); j++)
            tdb_attributes_remove(&v->attributes, outdated[j]);
    }
    if (t->count > 1)
        tdb_attributes_remove(&t->parts[1]->attributes, "calendar");
    const tdb_units_text text = tdb_time_units_format(to);
    return tdb_attributes_add_text(&t->parts[0]->attributes, "units", text.text, strlen(text.text));
}

static tdb_status is_readable(const timeline *t, bool classic, bool *readable)
{
    const tdb_time_units *units = &t->units[0];
    *readable = (is_plain_unit(units->unit) || units->unit == 30 * TDB_DAY) &&
                units->origin % TDB_SECOND == 0 &&
                is_spelled_plainly(tdb_attributes_text(&t->parts[0]->attributes, "units"), units) &&
                tdb_time_units_same(units, &t->units[t->count - 1]);
    for (int i = 0; *readable && classic && i < t->count; i++) {
        tdb_expr *x = t->parts[i]->value;
        const tdb_dtype written = tdb_nc_written_dtype(x->dtype, true);
        if (!tdb_dtype_holds(written, x->dtype))
            TDB_TRY(tdb_nc_all(tdb_time_fits(x, units, units, written), readable));
    }
    return TDB_OK;
}

/* Lengths of time keep their unit. */
static tdb_status widen_lengths(tdb_nc_variable *v, const tdb_time_units *units)
{
    bool fit = tdb_is_inexact(v->value->dtype);
    if (!fit)
        TDB_TRY(tdb_nc_all(tdb_time_fits(v->value, units, units, TDB_INT32), &fit));
    return fit ? TDB_OK
               : tdb_expr_status(v->value = tdb_time_convert(v->value, units, units, TDB_FLOAT64));
}

tdb_status tdb_nc_encode_dates(tdb_nc_variable *v, tdb_nc_variable *bounds, bool classic)
{
    timeline t = {1, {v, bounds}};
    bool readable, fractional = false;
    const bool were_floats = tdb_attributes_remove(&v->attributes, TDB_WERE_FLOATS);
    if (!read_units(v, v, &t.units[0]) || !is_free(v))
        return TDB_OK;
    if (!t.units[0].dated)
        return classic ? widen_lengths(v, &t.units[0]) : TDB_OK;
    if (bounds && (!is_free(bounds) || !read_units(bounds, v, &t.units[t.count++]) ||
                   tdb_time_units_meet(&t.units[1], &t.units[0])))
        return TDB_OK;
    TDB_TRY(is_readable(&t, classic, &readable));
    if (readable)
        return TDB_OK;
    tdb_time_units to = t.units[0];
    TDB_TRY(choose_units(&t, &to, &fractional));
    if (were_floats && to.unit < TDB_SECOND) {
        TDB_TRY(choose_float_units(&t, &to));
        return convert(&t, &to, TDB_AUTO);
    }
    const bool real =
        classic || fractional || (tdb_is_inexact(v->value->dtype) && to.unit >= TDB_SECOND);
    return convert(&t, &to, real ? TDB_FLOAT64 : TDB_INT64);
}
