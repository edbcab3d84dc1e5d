/* What the attributes `units` and `calendar` say that numbers mean: "days since 1850-01-01", or
 * just "hours".
 *
 *  1. An integer is exact. A float is rounded as cftime does: to a microsecond, and to a second
 *     that is within one of those. In units of a microsecond or less, it is to a nanosecond.
 *  2. A greater number is never an earlier instant.
 *  3. NaN, the least int64 (NumPy's NaT) and whatever is over a billion years away are missing. */
#pragma once

#include "base/calendar.h"

typedef struct tdb_time_units {
    tdb_instant origin; /* 0 unless `dated` */
    int64_t unit;       /* in nanoseconds */
    tdb_calendar calendar;
    bool dated;      /* else the numbers are lengths of time */
    char padding[3]; /* so that equal units have equal bytes */
} tdb_time_units;

/* TDB_ETYPE for units that are not of time at all, and TDB_EINVAL for those that are unclear, as
 * months are in most calendars. Either text may be NULL. */
tdb_status tdb_time_units_parse(const char *units, const char *calendar, tdb_time_units *parsed);

/* "hours since 2005-06-03 12:00:00", which every reader takes. */
typedef struct tdb_units_text {
    char text[96];
} tdb_units_text;

tdb_units_text tdb_time_units_format(const tdb_time_units *units);

bool tdb_time_units_same(const tdb_time_units *a, const tdb_time_units *b);

/* The next shorter among days, hours, minutes, seconds and their thousandths; 0 after the last. */
int64_t tdb_time_unit_below(int64_t unit);

/* Numbers of any dtype are handled as this one, which is int64 or float64. */
tdb_dtype tdb_time_dtype(tdb_dtype dtype);

/* The instant that a number of such a dtype stands for; false if it is missing. */
bool tdb_time_decode(const tdb_time_units *units, tdb_dtype dtype, const void *number,
                     tdb_instant *t);

/* The nearest number of such a dtype, and whether it stands for exactly `t`. */
bool tdb_time_encode(const tdb_time_units *units, tdb_dtype dtype, tdb_instant t, void *number);

/* The least number of such a dtype that stands for `t` or later, or else the greatest of all. So a
 * period holds the numbers from that of its start up to, but not including, that of its end. */
tdb_scalar tdb_time_threshold(const tdb_time_units *units, tdb_dtype dtype, tdb_instant t);
