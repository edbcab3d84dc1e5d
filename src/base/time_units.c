#include "base/time_units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"

#define MICROSECOND INT64_C(1000)
#define FURTHEST ((tdb_instant)366 * TDB_DAY * 1000000000)

/* Longest first. */
static const struct {
    const char *name, *abbreviation, *symbol;
    int64_t length;
} known[] = {{"day", "day", "d", TDB_DAY},
             {"hour", "hr", "h", TDB_HOUR},
             {"minute", "min", "min", TDB_MINUTE},
             {"second", "sec", "s", TDB_SECOND},
             {"millisecond", "msec", "ms", 1000 * MICROSECOND},
             {"microsecond", "usec", "us", MICROSECOND},
             {"nanosecond", "nsec", "ns", 1}};

typedef struct word {
    const char *start;
    size_t length;
} word;

static word take_word(const char **at)
{
    const word w = { *at += strspn(*at, " \t"), strcspn(*at, " \t")};
    *at += w.length + strspn(*at + w.length, " \t");
    return w;
}

static bool is_word(word w, const char *name)
{
    return strlen(name) == w.length && !strncasecmp(w.start, name, w.length);
}

static bool is_noun(word w, const char *singular)
{
    return is_word(w, singular) || (w.length && (w.start[w.length - 1] | 0x20) == 's' &&
                                    is_word((word){w.start, w.length - 1}, singular));
}

/* Without a date after it, a symbol in capitals is another unit: "S" is the siemens. */
static int64_t fixed_length(word w, bool dated)
{
    for (size_t i = 0; i < TDB_COUNT_OF(known); i++)
        if (is_noun(w, known[i].name) || is_noun(w, known[i].abbreviation) ||
            (is_word(w, known[i].symbol) &&
             (dated || !strncmp(w.start, known[i].symbol, w.length))))
            return known[i].length;
    return is_noun(w, "week")       ? 7 * TDB_DAY
           : is_noun(w, "millisec") ? 1000 * MICROSECOND
           : is_noun(w, "microsec") ? MICROSECOND
                                    : 0;
}

/* UDUNITS makes a month a twelfth of a tropical year, which is rarely what the writer meant. */
static tdb_status calendar_length(word w, tdb_calendar calendar, int64_t *length)
{
    *length = is_noun(w, "month") && calendar == TDB_CALENDAR_360_DAY         ? 30 * TDB_DAY
              : is_noun(w, "common_year") && calendar == TDB_CALENDAR_NO_LEAP ? 365 * TDB_DAY
                                                                              : 0;
    return *length ? TDB_OK
                   : TDB_FAIL(TDB_EINVAL, "'%.*s' is no fixed length of time in the %s calendar",
                              (int)w.length, w.start, tdb_calendar_name(calendar));
}

static tdb_status parse_dated(word unit, const char *date, const char *calendar,
                              tdb_time_units *parsed)
{
    tdb_period reference;
    TDB_TRY(tdb_calendar_parse(calendar, &parsed->calendar));
    if (!parsed->unit)
        TDB_TRY(calendar_length(unit, parsed->calendar, &parsed->unit));
    TDB_TRY(tdb_date_parse(parsed->calendar, date, &reference));
    parsed->origin = reference.start;
    return TDB_OK;
}

tdb_status tdb_time_units_parse(const char *units, const char *calendar, tdb_time_units *parsed)
{
    *parsed = (tdb_time_units){0};
    if (!units)
        return TDB_FAIL(TDB_ETYPE, "it has no units, such as 'days since 2000-01-01'");
    const char *rest = units;
    const word unit = take_word(&rest), link = take_word(&rest);
    parsed->dated = is_word(link, "since") || is_word(link, "after") || is_word(link, "from") ||
                    is_word(link, "ref");
    parsed->unit = fixed_length(unit, parsed->dated);
    if (!parsed->dated)
        return parsed->unit && !link.length
                   ? TDB_OK
                   : TDB_FAIL(TDB_ETYPE, "its units '%.80s' are not of time", units);
    const tdb_status status = parse_dated(unit, rest, calendar, parsed);
    return status ? tdb_error_prefix(status, "in the units '%.80s', ", units) : TDB_OK;
}

tdb_units_text tdb_time_units_format(const tdb_time_units *units)
{
    const char *name = units->unit == 7 * TDB_DAY    ? "week"
                       : units->unit == 30 * TDB_DAY ? "month"
                                                     : "common_year";
    for (size_t i = 0; i < TDB_COUNT_OF(known); i++)
        name = known[i].length == units->unit ? known[i].name : name;
    tdb_date_text date = tdb_date_format(units->calendar, units->origin, TDB_SECOND);
    date.text[strcspn(date.text, "T")] = ' ';
    tdb_units_text out;
    snprintf(out.text, sizeof out.text, "%ss%s%s", name, units->dated ? " since " : "",
             units->dated ? date.text : "");
    return out;
}

bool tdb_time_units_same(const tdb_time_units *a, const tdb_time_units *b)
{
    return a->origin == b->origin && a->unit == b->unit && a->calendar == b->calendar &&
           a->dated == b->dated;
}

int64_t tdb_time_unit_below(int64_t unit)
{
    for (size_t i = 0; i < TDB_COUNT_OF(known); i++)
        if (known[i].length < unit)
            return known[i].length;
    return 0;
}

tdb_dtype tdb_time_dtype(tdb_dtype dtype)
{
    return tdb_is_inexact(dtype) ? TDB_FLOAT64 : TDB_INT64;
}

/* The whole units are taken off first, so that the product loses nothing that matters. */
static tdb_instant rounded_length(double number, int64_t unit)
{
    const int64_t tick = unit > MICROSECOND ? MICROSECOND : 1, ticks_in_unit = unit / tick;
    const double whole = floor(number), ticks = (number - whole) * (double)ticks_in_unit;
    int64_t rounded = llrint(ticks);
    if (unit >= TDB_SECOND && rounded % 1000000 == 1)
        rounded = (int64_t)floor(ticks);
    else if (unit >= TDB_SECOND && rounded % 1000000 == 999999)
        rounded = (int64_t)ceil(ticks);
    return (tdb_instant)whole * unit + (tdb_instant)rounded * tick;
}

bool tdb_time_decode(const tdb_time_units *units, tdb_dtype dtype, const void *number,
                     tdb_instant *t)
{
    tdb_scalar value;
    memcpy(&value, number, sizeof value.i64);
    if (dtype == TDB_INT64 ? value.i64 == INT64_MIN
                           : !(fabs(value.f64) * (double)units->unit <= 2 * (double)FURTHEST))
        return false;
    const tdb_instant length = dtype == TDB_INT64 ? (tdb_instant)value.i64 * units->unit
                                                  : rounded_length(value.f64, units->unit);
    *t = units->origin + length;
    return length >= -FURTHEST && length <= FURTHEST;
}

bool tdb_time_encode(const tdb_time_units *units, tdb_dtype dtype, tdb_instant t, void *number)
{
    const tdb_instant length = t - units->origin;
    tdb_scalar value;
    tdb_instant back;
    if (dtype == TDB_INT64) {
        const tdb_instant count = tdb_instant_div(length + units->unit / 2, units->unit);
        value.i64 = count > INT64_MAX    ? INT64_MAX
                    : count < -INT64_MAX ? -INT64_MAX
                                         : (int64_t)count;
    } else {
        const tdb_instant whole = length / units->unit;
        value.f64 = (double)whole + (double)(length % units->unit) / (double)units->unit;
    }
    memcpy(number, &value, sizeof value.i64);
    return tdb_time_decode(units, dtype, &value, &back) && back == t;
}

/* The float64 values in order are the integers of their magnitudes' bits, with a sign. */
static tdb_scalar nth_float(int64_t n)
{
    return (tdb_scalar){.u64 = n < 0 ? (uint64_t)-n | UINT64_C(1) << 63 : (uint64_t)n};
}

tdb_scalar tdb_time_threshold(const tdb_time_units *units, tdb_dtype dtype, tdb_instant t)
{
    const int64_t last = dtype == TDB_INT64 ? INT64_MAX : (tdb_scalar){.f64 = INFINITY}.i64;
    int64_t low = -last, high = last;
    while (low < high) {
        const int64_t middle = (int64_t)(((tdb_instant)low + high) >> 1);
        const tdb_scalar number =
            dtype == TDB_INT64 ? (tdb_scalar){.i64 = middle} : nth_float(middle);
        tdb_instant found;
        if (tdb_time_decode(units, dtype, &number, &found) ? found >= t : middle > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return dtype == TDB_INT64 ? (tdb_scalar){.i64 = low} : nth_float(low);
}
