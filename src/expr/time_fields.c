/* The parts of dates: time.dt.month. */
#include <math.h>

#include "base/text.h"
#include "expr/text.h"
#include "expr/times.h"

typedef enum field {
    YEAR,
    MONTH,
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    DAY_OF_YEAR,
    DAY_OF_WEEK,
    QUARTER,
    DAYS_IN_MONTH,
    SEASON,
    MONTH_NUMBER,
    STEP
} field;

static const char *const names[] = {"year",    "month",         "day",       "hour",
                                    "minute",  "second",        "dayofyear", "dayofweek",
                                    "quarter", "days_in_month", "season"};

typedef struct extraction {
    tdb_time_units units;
    tdb_instant start; /* of steps */
    int64_t length;
    field field;
    tdb_dtype source;
} extraction;

static int64_t days_between(tdb_instant start, tdb_instant end)
{
    return tdb_day_of(end) - tdb_day_of(start);
}

static int64_t field_of(const extraction *e, tdb_instant t)
{
    if (e->field == STEP)
        return (int64_t)tdb_instant_div(t - e->start, e->length);
    const tdb_calendar calendar = e->units.calendar;
    const tdb_date date = tdb_date_of(calendar, t);
    const int64_t month = 12 * date.year + date.month - 1;
    switch (e->field) {
    case YEAR: return tdb_year_shown(calendar, date.year);
    case MONTH: return date.month;
    case DAY: return date.day;
    case HOUR: return date.time / TDB_HOUR;
    case MINUTE: return date.time / TDB_MINUTE % 60;
    case SECOND: return date.time / TDB_SECOND % 60;
    case DAY_OF_YEAR: return days_between(tdb_month_start(calendar, 12 * date.year), t) + 1;
    case DAY_OF_WEEK: return tdb_day_of_week(calendar, tdb_day_of(t));
    case QUARTER: return (date.month + 2) / 3;
    case DAYS_IN_MONTH:
        return days_between(tdb_month_start(calendar, month), tdb_month_start(calendar, month + 1));
    case SEASON: return date.month % 12 / 3;
    default: return month;
    }
}

static void extract_strip(void *context, size_t count, void *out, const void *x, const void *y)
{
    (void)y;
    const extraction *e = context;
    tdb_instant t;
    for (size_t i = 0; i < count; i++)
        ((int64_t *)out)[i] = tdb_time_decode(&e->units, e->source, (const int64_t *)x + i, &t)
                                  ? field_of(e, t)
                                  : INT64_MIN;
}

static tdb_expr *extract(tdb_expr *x, extraction e)
{
    TDB_PASS(x);
    e.source = tdb_time_dtype(x->dtype);
    const tdb_mapper mapper = {e.source, TDB_INT64, extract_strip,
                               tdb_intern(x->txn, &e, sizeof e)};
    return mapper.context ? tdb_map_pure(&mapper, tdb_convert(x, e.source), NULL)
                          : tdb_expr_error(x->txn, TDB_ENOMEM);
}

tdb_expr *tdb_time_months(tdb_expr *x, const tdb_time_units *units)
{
    return extract(x, (extraction){*units, .field = MONTH_NUMBER});
}

tdb_expr *tdb_time_steps(tdb_expr *x, const tdb_time_units *units, tdb_instant start,
                         int64_t length)
{
    return extract(x, (extraction){*units, start, length, STEP});
}

static bool find_field(const char *name, field *found)
{
    for (*found = 0; *found < TDB_COUNT_OF(names); ++*found)
        if (!strcmp(name, names[*found]))
            return true;
    return false;
}

bool tdb_is_time_field(const char *name)
{
    field unused;
    return find_field(name, &unused);
}

static tdb_status no_such_field(const char *name)
{
    tdb_suggestion near = {name};
    for (size_t i = 0; i < TDB_COUNT_OF(names); i++)
        tdb_suggestion_offer(&near, names[i]);
    tdb_fail(TDB_ENOTFOUND, "a date has no field '%s'", name);
    return tdb_suggestion_add(&near, TDB_ENOTFOUND);
}

/* Plain text, so that groups come in the order that xarray gives them. */
static tdb_expr *season_names(tdb_expr *numbers)
{
    static const char *const seasons[] = {"DJF", "MAM", "JJA", "SON"};
    TDB_PASS(numbers);
    tdb_expr *words = tdb_texts(numbers->txn, 1, &(int64_t){TDB_COUNT_OF(seasons)}, seasons);
    TDB_PASS(words);
    return tdb_text_from_codes(tdb_cast(numbers, TDB_INT32), words);
}

tdb_expr *tdb_time_field(tdb_expr *x, const char *name)
{
    extraction e = {0};
    bool any_missing;
    TDB_PASS(x);
    if (!find_field(name, &e.field))
        return tdb_expr_error(x->txn, no_such_field(name));
    TDB_BUILD(x->txn, tdb_date_units_of(x, &e.units));
    tdb_expr *numbers = extract(x, e), *missing = tdb_time_missing(x, &e.units);
    if (e.field == SEASON)
        return season_names(tdb_where(missing, tdb_int(x->txn, TDB_MISSING_TEXT), numbers));
    TDB_BUILD(x->txn, tdb_engine_of(x->txn)->read(tdb_reduce("any", missing, NULL), &any_missing,
                                                  sizeof any_missing));
    return any_missing ? tdb_where(missing, tdb_number(x->txn, TDB_FLOAT64, NAN), numbers)
                       : numbers;
}
