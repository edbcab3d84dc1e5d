/* Dates as text: ISO 8601, with or without its separators, and the looser spelling of UDUNITS. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/calendar.h"
#include "base/decimal.h"
#include "base/error.h"
#include "base/memory.h"

typedef struct reading {
    const char *at;
    tdb_date date;
    int months;     /* the length of the last field, if that is a year or a month */
    int64_t length; /* and otherwise */
    int64_t zone;   /* east of UTC */
    bool negative;
} reading;

static int digits_ahead(const reading *r)
{
    return (int)strspn(r->at, "0123456789");
}

static int64_t take_digits(reading *r, int count)
{
    int64_t value = 0;
    while (count--)
        value = value * 10 + (*r->at++ - '0');
    return value;
}

/* One or two digits after `mark`, or at once two more of a run that had no marks. */
static bool take_field(reading *r, char mark, int *value)
{
    if (mark && (*r->at != mark || !tdb_is_digit(r->at[1])))
        return false;
    r->at += mark != '\0';
    const int digits = digits_ahead(r);
    *value = (int)take_digits(r, digits < 2 ? digits : 2);
    return digits > 0;
}

static void skip_spaces(reading *r)
{
    r->at += strspn(r->at, " \t");
}

/* Six digits could be a year, a month of one, or a day of one with two digits. */
static bool take_day(reading *r)
{
    r->at += r->negative = *r->at == '-';
    const int digits = digits_ahead(r);
    const bool compact = digits == 8;
    const char mark = (char)(compact ? '\0' : digits == 4 && r->at[4] == '/' ? '/' : '-');
    if (!digits || (!compact && digits > (r->at[digits] == '-' ? 7 : 4)))
        return false;
    r->date.year = take_digits(r, compact ? 4 : digits) * (r->negative ? -1 : 1);
    r->months = !take_field(r, mark, &r->date.month) ? 12 : !take_field(r, mark, &r->date.day);
    r->length = TDB_DAY;
    return !tdb_is_digit(*r->at);
}

static bool take_fraction(reading *r)
{
    int64_t place = TDB_SECOND;
    for (r->at++; tdb_is_digit(*r->at); r->at++) {
        if (place == r->length && place > 1)
            r->length /= 1000;
        r->date.time += (place /= 10) * (*r->at - '0');
        if (!place && *r->at != '0')
            return false;
    }
    return true;
}

static bool take_time(reading *r)
{
    const int digits = digits_ahead(r);
    const char mark = digits > 2 ? '\0' : ':';
    int hour, minute = 0, second = 0;
    if ((digits > 2 && digits != 4 && digits != 6) || !take_field(r, '\0', &hour))
        return false;
    r->length = !take_field(r, mark, &minute)   ? TDB_HOUR
                : !take_field(r, mark, &second) ? TDB_MINUTE
                                                : TDB_SECOND;
    r->date.time = hour * TDB_HOUR + minute * TDB_MINUTE + second * TDB_SECOND;
    if (r->length == TDB_SECOND && *r->at == '.' && !take_fraction(r))
        return false;
    return minute < 60 && second < 60 && r->date.time <= TDB_DAY && !tdb_is_digit(*r->at);
}

/* An offset without a sign, or straight after a day, is a time of day to some readers. */
static bool take_zone(reading *r, bool after_time)
{
    const bool named = !strncasecmp(r->at, "UTC", 3) || !strncasecmp(r->at, "GMT", 3);
    r->at += named ? 3 : (*r->at | 0x20) == 'z';
    skip_spaces(r);
    if (!*r->at)
        return true;
    const int sign = *r->at == '+' ? 1 : *r->at == '-' ? -1 : 0;
    r->at += sign != 0;
    const int digits = digits_ahead(r);
    if (!digits || digits > 4)
        return false;
    const int64_t hours = take_digits(r, digits > 2 ? digits - 2 : digits);
    int minutes = 0;
    take_field(r, digits > 2 ? '\0' : ':', &minutes);
    r->zone = sign * (hours * TDB_HOUR + minutes * TDB_MINUTE);
    return hours < 24 && minutes < 60 && ((sign && (after_time || named)) || !(hours + minutes));
}

static bool take_date(reading *r)
{
    skip_spaces(r);
    if (!take_day(r))
        return false;
    const char *end_of_day = r->at;
    r->at += (*r->at | 0x20) == 't' || *r->at == '_';
    const bool marked = r->at != end_of_day;
    skip_spaces(r);
    const bool timed = marked || tdb_is_digit(*r->at);
    if (timed && (r->months || !take_time(r)))
        return false;
    if (r->at == end_of_day && *r->at == '-')
        return false;
    skip_spaces(r);
    const bool zone_is_clear = take_zone(r, timed);
    skip_spaces(r);
    return zone_is_clear && !*r->at;
}

tdb_status tdb_date_parse(tdb_calendar calendar, const char *text, tdb_period *period)
{
    reading r = {text, {.month = 1, .day = 1}};
    if (!take_date(&r))
        return TDB_FAIL(TDB_EINVAL,
                        "'%.64s' is not a clear date; write it as in 2005-06-03T12:30:00", text);
    const bool skips_zero = tdb_year_shown(calendar, 0) != 0;
    const bool in_no_year = skips_zero && !r.date.year;
    r.date.year += skips_zero && r.negative;
    if (in_no_year || !tdb_date_exists(calendar, (tdb_date){r.date.year, r.date.month, r.date.day}))
        return TDB_FAIL(TDB_EINVAL, "the %s calendar has no date '%.64s'",
                        tdb_calendar_name(calendar), text);
    const tdb_instant start = tdb_instant_of(calendar, r.date);
    const tdb_instant end =
        r.months ? tdb_month_start(calendar, tdb_month_of(calendar, start) + r.months)
                 : start + r.length;
    *period = (tdb_period){start - r.zone, end - r.zone};
    return TDB_OK;
}

int64_t tdb_date_precision(tdb_instant t)
{
    const int64_t time = (int64_t)(t % TDB_DAY);
    int64_t precision = !time ? TDB_DAY : time % TDB_MINUTE ? TDB_SECOND : TDB_MINUTE;
    while (time % precision)
        precision /= 1000;
    return precision;
}

tdb_date_text tdb_date_format(tdb_calendar calendar, tdb_instant t, int64_t precision)
{
    const tdb_date date = tdb_date_of(calendar, t);
    const int64_t year = tdb_year_shown(calendar, date.year), own = tdb_date_precision(t);
    tdb_date_text out;
    int length = snprintf(out.text, sizeof out.text, "%s%04lld-%02d-%02dT%02d:%02d:%02d.%09d",
                          year < 0 ? "-" : "", llabs(year), date.month, date.day,
                          (int)(date.time / TDB_HOUR), (int)(date.time / TDB_MINUTE % 60),
                          (int)(date.time / TDB_SECOND % 60), (int)(date.time % TDB_SECOND));
    static const struct {
        int64_t precision;
        const char *dropped;
    } fields[] = {{1000, "nnn"},
                  {1000000, "uuu"},
                  {TDB_SECOND, ".mmm"},
                  {TDB_MINUTE, ":ss"},
                  {TDB_DAY, "Thh:mm"}};
    for (size_t i = 0; i < TDB_COUNT_OF(fields); i++)
        if (precision >= fields[i].precision && own >= fields[i].precision)
            length -= (int)strlen(fields[i].dropped);
    out.text[length] = '\0';
    return out;
}
