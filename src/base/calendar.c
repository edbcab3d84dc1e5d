/* Dates to numbered days and back. Years start in March here, so that a leap day is the last. */
#include "base/calendar.h"

#include <strings.h>

#include "base/error.h"
#include "base/memory.h"

static const struct {
    const char *name, *alias;
    int64_t cycle_years, cycle_days;
    int64_t epoch;   /* the number of the day 0000-03-01 */
    int weekday;     /* of day 0, as cftime has it */
    bool skips_zero; /* the year before 1 is written -1 */
} calendars[] = {
    [TDB_CALENDAR_STANDARD] = {"standard", "gregorian", .weekday = 3, .skips_zero = true},
    [TDB_CALENDAR_PROLEPTIC] = {"proleptic_gregorian", "ISO8601", 400, 146097, -719468, 3},
    [TDB_CALENDAR_JULIAN] = {"julian", "julian", 4, 1461, -719470, 3, true},
    [TDB_CALENDAR_NO_LEAP] = {"noleap", "365_day", 1, 365, 59 - 1970 * 365, 1970 * 365 % 7},
    [TDB_CALENDAR_ALL_LEAP] = {"all_leap", "366_day", 1, 366, 60 - 1970 * 366, 1970 * 366 % 7},
    [TDB_CALENDAR_360_DAY] = {"360_day", "360", 1, 360, 60 - 1970 * 360, 1970 * 360 % 7},
};

tdb_status tdb_calendar_parse(const char *name, tdb_calendar *calendar)
{
    for (*calendar = 0; *calendar < TDB_COUNT_OF(calendars); ++*calendar)
        if (!name || !strcasecmp(name, calendars[*calendar].name) ||
            !strcasecmp(name, calendars[*calendar].alias))
            return TDB_OK;
    return TDB_FAIL(TDB_EINVAL,
                    "the calendar '%.64s' is none of standard, proleptic_gregorian, julian, "
                    "noleap, all_leap and 360_day",
                    name);
}

const char *tdb_calendar_name(tdb_calendar calendar)
{
    return calendars[calendar].name;
}

int64_t tdb_year_shown(tdb_calendar calendar, int64_t year)
{
    return year - (year <= 0 && calendars[calendar].skips_zero);
}

int tdb_day_of_week(tdb_calendar calendar, int64_t day)
{
    return (int)((day % 7 + 7 + calendars[calendar].weekday) % 7);
}

static int64_t year_start(tdb_calendar calendar, int64_t year)
{
    const int64_t days = calendars[calendar].cycle_days, years = calendars[calendar].cycle_years;
    if (calendar != TDB_CALENDAR_PROLEPTIC)
        return calendars[calendar].epoch + tdb_floor_div(year * days, years);
    return calendars[calendar].epoch + 365 * year + tdb_floor_div(year, 4) -
           tdb_floor_div(year, 100) + tdb_floor_div(year, 400);
}

/* From March on, the lengths of months repeat every five, which have 153 days. */
static int days_before(tdb_calendar calendar, int months)
{
    return calendar == TDB_CALENDAR_360_DAY ? 30 * months : (153 * months + 2) / 5;
}

tdb_instant tdb_instant_of(tdb_calendar calendar, tdb_date date)
{
    if (calendar == TDB_CALENDAR_STANDARD)
        calendar = (date.year * 100 + date.month) * 100 + date.day < 15821015
                       ? TDB_CALENDAR_JULIAN
                       : TDB_CALENDAR_PROLEPTIC;
    const int64_t day = year_start(calendar, date.year - (date.month < 3)) +
                        days_before(calendar, (date.month + 9) % 12) + date.day - 1;
    return (tdb_instant)day * TDB_DAY + date.time;
}

tdb_date tdb_date_of(tdb_calendar calendar, tdb_instant t)
{
    const int64_t day = tdb_day_of(t);
    if (calendar == TDB_CALENDAR_STANDARD)
        calendar = day < TDB_REFORM_DAY ? TDB_CALENDAR_JULIAN : TDB_CALENDAR_PROLEPTIC;
    /* No year starts a whole day later than it would if all had the mean length. */
    int64_t year =
        tdb_floor_div((day + 2 - calendars[calendar].epoch) * calendars[calendar].cycle_years,
                      calendars[calendar].cycle_days);
    year -= year_start(calendar, year) > day;
    const int days = (int)(day - year_start(calendar, year));
    const int months = calendar == TDB_CALENDAR_360_DAY ? days / 30 : (5 * days + 2) / 153;
    return (tdb_date){year + (months >= 10), (months + 2) % 12 + 1,
                      days - days_before(calendar, months) + 1,
                      (int64_t)(t - (tdb_instant)day * TDB_DAY)};
}

bool tdb_date_exists(tdb_calendar calendar, tdb_date date)
{
    if (date.month < 1 || date.month > 12)
        return false;
    const tdb_date found = tdb_date_of(calendar, tdb_instant_of(calendar, date));
    return found.month == date.month && found.day == date.day;
}

int64_t tdb_month_of(tdb_calendar calendar, tdb_instant t)
{
    const tdb_date date = tdb_date_of(calendar, t);
    return 12 * date.year + date.month - 1;
}

tdb_instant tdb_month_start(tdb_calendar calendar, int64_t month)
{
    const int64_t year = tdb_floor_div(month, 12);
    return tdb_instant_of(calendar, (tdb_date){year, (int)(month - 12 * year) + 1, 1});
}
