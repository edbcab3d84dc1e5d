/* Expressions whose numbers are times. base/time_units.h says how a number stands for an instant,
 * and base/calendar.h has the arithmetic of dates. tensordb.h has tdb_time_field(),
 * tdb_expr_dated() and tdb_expr_timed(). */
#pragma once

#include "base/time_units.h"
#include "expr/expr.h"

/* origin.c */

static inline bool tdb_may_have_units(const tdb_expr *x)
{
    return x->origin || x->elapsed_unit;
}

/* The units of x->origin, of the coordinate whose bounds it is, or of a difference of dates. Fails
 * as tdb_time_units_parse() does, so TDB_ETYPE means that they are no times. The second takes only
 * dates. */
tdb_status tdb_time_units_of(const tdb_expr *x, tdb_time_units *units);
tdb_status tdb_date_units_of(const tdb_expr *x, tdb_time_units *units);

/* times.c */

/* Whether each time is missing. */
tdb_expr *tdb_time_missing(tdb_expr *x, const tdb_time_units *units);

/* The nanoseconds by which another reader may decode such a number differently. We round a float to
 * a microsecond, and xarray rounds its product with the unit. */
static inline int64_t tdb_time_slack(const tdb_time_units *units, tdb_dtype dtype)
{
    return tdb_is_inexact(dtype) && units->unit >= TDB_SECOND ? 2000 : 0;
}

/* TDB_EINVAL unless numbers in the one can be converted to the other. The standard and the
 * proleptic calendar can, for dates that they spell alike. */
tdb_status tdb_time_units_meet(const tdb_time_units *from, const tdb_time_units *to);

/* The same instants in other units and any real dtype. A missing one becomes NaN or the least
 * int64. Evaluating it is TDB_ERANGE where the second is false: where no such number is exact. */
tdb_expr *tdb_time_convert(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                           tdb_dtype dtype);
tdb_expr *tdb_time_fits(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                        tdb_dtype dtype);

/* The nearest float64 in other units. */
tdb_expr *tdb_time_rescale(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to);

/* Whether `like` is an integer dtype, and every time of `dtype` is a whole number in `to`. */
bool tdb_time_is_whole(const tdb_time_units *from, tdb_dtype dtype, const tdb_time_units *to,
                       tdb_dtype like);

/* Numbers in other units that compare with those of the dtype `like` as the times do, and exactly
 * so if that is an integer. They are no good for anything else: they stop at the ends of int64. */
tdb_expr *tdb_time_comparable(tdb_expr *x, const tdb_time_units *from, const tdb_time_units *to,
                              tdb_dtype like);

/* dates_meet.c. What these do for dates, they do for lengths of time. */

/* If both are dates that count in different units, `x` in those of `like`, and otherwise `x`. The
 * first is exact as `dtype`, though a length may be rounded to a float; TDB_AUTO is int64 if
 * tdb_time_is_whole(), and else the nearest float64. The second is as tdb_time_comparable(). */
tdb_expr *tdb_dates_like(tdb_expr *x, const tdb_expr *like, tdb_dtype dtype);
tdb_expr *tdb_dates_comparable(tdb_expr *x, const tdb_expr *like);

/* tdb_dates_comparable() of whichever is the coarser. */
tdb_status tdb_dates_align(tdb_expr **x, tdb_expr **y);

/* A result that keeps no units must count in those that its reader expects: of the first dates. */
typedef enum tdb_common_units { TDB_FIRST_UNITS, TDB_FINEST_UNITS } tdb_common_units;

/* If the dates among `parts` differ in their units, give them all the origin of one. */
tdb_status tdb_dates_unify(int count, tdb_expr **parts, tdb_common_units choice);

/* tdb_apply() if dates meet dates, or are moved by lengths of time, in other units; else NULL. */
tdb_expr *tdb_apply_to_mixed_dates(tdb_op op, tdb_expr *x, tdb_expr *y);

/* What is to be added to `times`: if `x` holds lengths of time, plain numbers in their unit. */
tdb_expr *tdb_lengths_to_add(tdb_expr *x, const tdb_expr *times);

/* `result`, such as a mean of `x`, with the units of `x` if that holds times; or, as for a sum, if
 * it holds lengths. */
tdb_expr *tdb_timed_as(tdb_expr *result, const tdb_expr *x);
tdb_expr *tdb_lengths_as(tdb_expr *result, const tdb_expr *x);

/* The `result` of an operation, or of a choice between two operands, with the units that it has.
 * Times among them count in the same units. */
tdb_expr *tdb_times_after_op(tdb_expr *result, tdb_op op, const tdb_expr *x, const tdb_expr *y);
tdb_expr *tdb_times_after_picking(tdb_expr *result, const tdb_expr *x, const tdb_expr *y);

/* time_texts.c */

/* A date in the calendar of `units`; or if those are of lengths, one such as "6 hours". */
tdb_status tdb_time_parse(const tdb_time_units *units, const char *text, tdb_period *period);

/* For each such text, tdb_time_threshold() of the instant that is `delay` after its start. It is
 * TDB_EINVAL if any word of their dictionary is no time. */
tdb_expr *tdb_time_thresholds(tdb_expr *texts, const tdb_time_units *units, int64_t delay,
                              tdb_dtype dtype);

/* tdb_time_threshold() as a constant that compares rightly with `x`. */
tdb_expr *tdb_time_bound(const tdb_expr *x, const tdb_time_units *units, tdb_instant t);

/* Whether `text` is one constant text and `times` has units of time, however unclear; and the
 * comparison of two such operands in either order. */
bool tdb_is_date_for(const tdb_expr *text, const tdb_expr *times);
tdb_expr *tdb_apply_to_date(tdb_op op, tdb_expr *x, tdb_expr *y);

/* time_fields.c */

/* Whether tdb_time_field() takes this name. */
bool tdb_is_time_field(const char *name);

/* For each date, as int64: the number of its month, as tdb_month_of() gives it; and how many whole
 * `length`s it lies after `start`. A missing date gives the least int64. */
tdb_expr *tdb_time_months(tdb_expr *x, const tdb_time_units *units);
tdb_expr *tdb_time_steps(tdb_expr *x, const tdb_time_units *units, tdb_instant start,
                         int64_t length);
