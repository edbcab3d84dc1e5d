/* The calendars of the CF conventions, and dates as text.
 *
 *  1. Days and instants count from 1970-01-01T00:00 UTC of their calendar. The Julian calendar
 *     counts from that day of the Gregorian, so the three real calendars number every day alike.
 *  2. A day has 86,400 seconds.
 *  3. Years are astronomers': 0 comes before 1. Only text skips it, in the calendars that do. */
#pragma once

#include "tensordb.h"

typedef enum tdb_calendar {
    TDB_CALENDAR_STANDARD, /* Julian until 1582-10-04, and Gregorian from the next day, the 15th */
    TDB_CALENDAR_PROLEPTIC,
    TDB_CALENDAR_JULIAN,
    TDB_CALENDAR_NO_LEAP,
    TDB_CALENDAR_ALL_LEAP,
    TDB_CALENDAR_360_DAY
} tdb_calendar;

/* In nanoseconds, as are lengths of time. */
typedef __int128_t tdb_instant;

#define TDB_SECOND INT64_C(1000000000)
#define TDB_MINUTE (60 * TDB_SECOND)
#define TDB_HOUR (60 * TDB_MINUTE)
#define TDB_DAY (24 * TDB_HOUR)

/* The first day of the Gregorian calendar. */
#define TDB_REFORM_DAY INT64_C(-141427)

typedef struct tdb_date {
    int64_t year;
    int month, day; /* from 1 */
    int64_t time;   /* since midnight */
} tdb_date;

/* The quotient rounded down, for a positive divisor. */
static inline int64_t tdb_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline tdb_instant tdb_instant_div(tdb_instant a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t tdb_day_of(tdb_instant t)
{
    return (int64_t)tdb_instant_div(t, TDB_DAY);
}

/* calendar.c */

/* By any of its names, in any case. NULL is the standard one. */
tdb_status tdb_calendar_parse(const char *name, tdb_calendar *calendar);
const char *tdb_calendar_name(tdb_calendar calendar);

tdb_date tdb_date_of(tdb_calendar calendar, tdb_instant t);
tdb_instant tdb_instant_of(tdb_calendar calendar, tdb_date date);

/* Monday is 0. */
int tdb_day_of_week(tdb_calendar calendar, int64_t day);

/* Whether the calendar has that day. */
bool tdb_date_exists(tdb_calendar calendar, tdb_date date);

/* The year as it is written. */
int64_t tdb_year_shown(tdb_calendar calendar, int64_t year);

/* Months are numbered 12 * year + month - 1. The one that holds `t`, and when one starts. */
int64_t tdb_month_of(tdb_calendar calendar, tdb_instant t);
tdb_instant tdb_month_start(tdb_calendar calendar, int64_t month);

/* dates.c */

/* From `start` up to, but not including, `end`. */
typedef struct tdb_period {
    tdb_instant start, end;
} tdb_period;

/* A date is a period as long as its last field: "2005" is a year, and "2005-06-03T12" an hour. It
 * is TDB_EINVAL if it could be read in two ways, or is not in the calendar. */
tdb_status tdb_date_parse(tdb_calendar calendar, const char *text, tdb_period *period);

/* The longest of a day, a minute, a second and its thousandths that `t` is a whole number of. */
int64_t tdb_date_precision(tdb_instant t);

/* Returned by value, for use among the arguments of a message. */
typedef struct tdb_date_text {
    char text[64];
} tdb_date_text;

/* As in ISO 8601, down to `precision`, or to its own if that is finer: "2005-06-03T12:00". */
tdb_date_text tdb_date_format(tdb_calendar calendar, tdb_instant t, int64_t precision);
