/* Where dates, or lengths of time, of several operands meet. Those in equal units, and plain
 * numbers, stay as they are. */
#include <stdio.h>
#include <strings.h>

#include "expr/nat.h"
#include "expr/times.h"

/* What the attributes of an operand say that it counts. */
typedef struct reading {
    enum { NUMBERS, DATES, LENGTHS } kind;
    tdb_time_units units;
    char unclear[TDB_MAX_NAME]; /* units that cannot be read, such as months; or else empty */
} reading;

typedef struct pair {
    reading from, to;
    bool differs;
} pair;

/* A plan's nodes were converted when they were first built. */
static bool is_described(const tdb_expr *x)
{
    return !tdb_failed(x) && tdb_may_have_units(x) && !x->planned;
}

static bool have_one_origin(const tdb_expr *a, const tdb_expr *b)
{
    return a->origin && b->origin && a->origin->tensor == b->origin->tensor;
}

static bool is_month_or_year(const char *text)
{
    static const char *const words[] = {"month", "months", "year", "years"};
    for (size_t i = 0; i < TDB_COUNT_OF(words); i++)
        if (!strcasecmp(text, words[i]))
            return true;
    return false;
}

static tdb_status read_units(const tdb_expr *x, reading *r)
{
    const tdb_status status = tdb_time_units_of(x, &r->units);
    r->kind = status ? NUMBERS : r->units.dated ? DATES : LENGTHS;
    *r->unclear = '\0';
    if ((status != TDB_EINVAL && status != TDB_ETYPE) || x->dtype == TDB_BOOL || x->words ||
        !x->origin)
        return status == TDB_ETYPE ? TDB_OK : status;
    TDB_TRY(tdb_attribute_text(x->origin->tensor, "units", r->unclear, sizeof r->unclear));
    r->kind = status == TDB_EINVAL && strstr(r->unclear, " since ") ? DATES
              : is_month_or_year(r->unclear)                        ? LENGTHS
                                                                    : NUMBERS;
    return TDB_OK;
}

/* NUMBERS unless its units are clear. */
static tdb_status read_clear_units(const tdb_expr *x, reading *r)
{
    bool timed = is_described(x);
    TDB_TRY(timed ? tdb_expr_timed(x, &timed) : TDB_OK);
    r->kind = NUMBERS;
    return timed ? read_units(x, r) : TDB_OK;
}

static tdb_units_text units_text(const reading *r)
{
    tdb_units_text named;
    if (!*r->unclear)
        return tdb_time_units_format(&r->units);
    snprintf(named.text, sizeof named.text, "%.80s", r->unclear);
    return named;
}

/* Unclear units meet only those that are spelled alike. */
static tdb_status pair_up(const tdb_expr *x, const tdb_expr *like, pair *p)
{
    p->from.kind = p->to.kind = NUMBERS;
    p->differs = false;
    if (!is_described(x) || !is_described(like) || have_one_origin(x, like))
        return TDB_OK;
    TDB_TRY(read_units(like, &p->to));
    TDB_TRY(p->to.kind == NUMBERS ? TDB_OK : read_units(x, &p->from));
    if (p->from.kind == NUMBERS || p->from.kind != p->to.kind)
        return TDB_OK;
    const char *from = p->from.unclear, *to = p->to.unclear;
    if (!*from && !*to) {
        p->differs = !tdb_time_units_same(&p->from.units, &p->to.units);
        const tdb_status status = tdb_time_units_meet(&p->from.units, &p->to.units);
        return status ? tdb_detailed(TDB_DETAIL_OTHER_UNITS, status) : TDB_OK;
    }
    const bool are_alike =
        p->from.kind == DATES ? !strcmp(from, to) : !strncasecmp(from, to, strlen("year"));
    if (are_alike)
        return TDB_OK;
    return tdb_detailed(
        TDB_DETAIL_OTHER_UNITS,
        p->from.kind == DATES
            ? tdb_time_units_of(*from ? x : like, &p->from.units) /* says why */
            : TDB_FAIL(TDB_EINVAL,
                       "'%s' cannot be converted to '%s', since months and years vary in "
                       "length; drop_attrs() gives the plain numbers of either",
                       units_text(&p->from).text, units_text(&p->to).text));
}

/* Unlike dates, these are not rounded to a microsecond, and may be infinite. */
static bool is_float_length(const tdb_expr *x, const pair *p)
{
    return p->from.kind == LENGTHS && tdb_is_inexact(x->dtype);
}

/* Each unit is a whole number of any shorter one. */
static tdb_expr *scaled(tdb_expr *x, const pair *p)
{
    const int64_t from = p->from.units.unit, to = p->to.units.unit;
    return tdb_apply(from > to ? TDB_OP_multiply : TDB_OP_divide, tdb_cast(x, TDB_FLOAT64),
                     tdb_int(x->txn, from > to ? from / to : to / from));
}

/* Whether only the units of `x` hold both as integers. */
static bool is_finer(const tdb_expr *x, const tdb_expr *like, const pair *p)
{
    return !tdb_time_is_whole(&p->from.units, x->dtype, &p->to.units, like->dtype) &&
           tdb_time_is_whole(&p->to.units, like->dtype, &p->from.units, x->dtype);
}

tdb_expr *tdb_dates_like(tdb_expr *x, const tdb_expr *like, tdb_dtype dtype)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(x, like, &p));
    if (!p.differs)
        return x;
    const tdb_time_units *from = &p.from.units, *to = &p.to.units;
    if (!dtype && !is_float_length(x, &p) && tdb_time_is_whole(from, x->dtype, to, like->dtype))
        dtype = TDB_INT64;
    if (dtype && (from->dated || !tdb_is_inexact(dtype)))
        return tdb_with_origin(tdb_time_convert(x, from, to, dtype), like);
    x = from->dated ? tdb_time_rescale(x, from, to) : scaled(x, &p);
    return tdb_with_origin(dtype ? tdb_convert(x, dtype) : x, like);
}

tdb_expr *tdb_dates_comparable(tdb_expr *x, const tdb_expr *like)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(x, like, &p));
    if (!p.differs)
        return x;
    return tdb_with_origin(is_float_length(x, &p) || is_float_length(like, &p)
                               ? scaled(x, &p)
                               : tdb_time_comparable(x, &p.from.units, &p.to.units, like->dtype),
                           like);
}

tdb_status tdb_dates_align(tdb_expr **x, tdb_expr **y)
{
    pair p;
    TDB_TRY(pair_up(*y, *x, &p));
    if (!p.differs)
        return TDB_OK;
    /* 7 / 60 hours is a rounded quotient, and dividing 7 minutes rounds in the same way. */
    const bool divides = is_float_length(*x, &p) || is_float_length(*y, &p);
    const bool keeps_y = divides ? p.from.units.unit > p.to.units.unit : is_finer(*y, *x, &p);
    return keeps_y ? tdb_expr_status(*x = tdb_dates_comparable(*x, *y))
                   : tdb_expr_status(*y = tdb_dates_comparable(*y, *x));
}

tdb_status tdb_dates_unify(int count, tdb_expr **parts, tdb_common_units choice)
{
    const tdb_expr *like = NULL;
    bool mixed = false;
    for (int i = 0; i < count; i++) {
        pair p;
        if (!is_described(parts[i]) || (like && have_one_origin(parts[i], like)))
            continue;
        TDB_TRY(pair_up(parts[i], like, &p));
        mixed |= p.differs;
        if (p.to.kind == NUMBERS ||
            (p.differs && choice == TDB_FINEST_UNITS && is_finer(parts[i], like, &p)))
            like = parts[i];
    }
    for (int i = 0; mixed && i < count; i++) {
        pair p;
        TDB_TRY(pair_up(parts[i], like, &p));
        if (p.from.kind != NUMBERS && p.from.kind == p.to.kind)
            parts[i] = tdb_with_origin(tdb_dates_like(parts[i], like, TDB_AUTO), like);
        TDB_TRY(tdb_expr_status(parts[i]));
    }
    return TDB_OK;
}

/* Plain numbers in the unit of `times`. */
static tdb_expr *as_steps(tdb_expr *lengths, const tdb_time_units *from, const tdb_expr *times,
                          int64_t unit)
{
    TDB_PASS(lengths);
    const tdb_time_units to = {.unit = unit};
    return tdb_time_is_whole(from, lengths->dtype, &to, times->dtype)
               ? tdb_time_convert(lengths, from, &to, TDB_INT64)
               : tdb_time_rescale(lengths, from, &to);
}

tdb_expr *tdb_lengths_to_add(tdb_expr *x, const tdb_expr *times)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(x, times, &p));
    if (p.from.kind != LENGTHS || *p.from.unclear || *p.to.unclear)
        return x;
    if (p.to.kind == LENGTHS)
        return tdb_dates_like(x, times, times->dtype);
    return p.from.units.unit == p.to.units.unit
               ? x
               : as_steps(x, &p.from.units, times, p.to.units.unit);
}

/* A sum or difference of dates and lengths of time in another unit, or NULL for other operands. */
static tdb_expr *moved_dates(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    reading r[2];
    tdb_expr *operands[] = {x, y};
    if ((op != TDB_OP_add && op != TDB_OP_subtract) || !is_described(x) || !is_described(y))
        return NULL;
    for (int i = 0; i < 2; i++) {
        TDB_BUILD(x->txn, read_clear_units(operands[i], &r[i]));
        if (r[i].kind == NUMBERS)
            return NULL;
    }
    if (r[0].kind == r[1].kind || r[0].units.unit == r[1].units.unit)
        return NULL;
    const int dates = r[1].kind == DATES, lengths = !dates;
    operands[lengths] =
        as_steps(operands[lengths], &r[lengths].units, operands[dates], r[dates].units.unit);
    tdb_expr *moved = tdb_nat_after_op(tdb_apply(op, operands[0], operands[1]), op, x, y);
    return tdb_times_after_op(moved, op, x, y);
}

/* In the shorter unit integers stay exact, so a result is rounded once at most. */
static tdb_expr *in_shorter_unit(tdb_op op, tdb_expr *x, tdb_expr *y, const pair *p)
{
    const tdb_expr *finer = p->from.units.unit < p->to.units.unit ? y : x;
    tdb_expr *result =
        tdb_apply(op, tdb_dates_like(x, finer, TDB_AUTO), tdb_dates_like(y, finer, TDB_AUTO));
    return tdb_dates_like(result, x, TDB_AUTO);
}

static tdb_status refuse(tdb_op op, const pair *p)
{
    return tdb_detailed(TDB_DETAIL_OTHER_UNITS,
                        TDB_FAIL(TDB_ETYPE,
                                 "%s is not defined for %s in different units, '%s' and '%s'; "
                                 "drop_attrs() gives the plain numbers of either",
                                 tdb_op_name(op),
                                 p->from.kind == DATES ? "dates" : "lengths of time",
                                 units_text(&p->to).text, units_text(&p->from).text));
}

tdb_expr *tdb_apply_to_mixed_dates(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(y, x, &p));
    if (!p.differs)
        return moved_dates(op, x, y);
    const bool sums = op == TDB_OP_add || op == TDB_OP_subtract,
               divides = op == TDB_OP_divide || op == TDB_OP_floor_divide || op == TDB_OP_remainder;
    if (op == TDB_OP_multiply && (x->elapsed_unit || y->elapsed_unit))
        return NULL; /* as weights, whose unit does not matter */
    if (p.from.kind == LENGTHS && (sums || divides))
        return in_shorter_unit(op, x, y, &p);
    if (sums || op == TDB_OP_minimum || op == TDB_OP_maximum)
        y = tdb_dates_like(y, x, TDB_AUTO);
    else if (tdb_op_rule_of(op) != TDB_RULE_TEST)
        return tdb_expr_error(x->txn, refuse(op, &p));
    else
        TDB_BUILD(x->txn, tdb_dates_align(&x, &y));
    return tdb_apply(op, x, y);
}

/* ---- The units of results ---- */

tdb_expr *tdb_timed_as(tdb_expr *result, const tdb_expr *x)
{
    reading r;
    TDB_PASS(result);
    TDB_BUILD(x->txn, read_clear_units(x, &r));
    return r.kind == NUMBERS ? result : tdb_with_origin(result, x);
}

tdb_expr *tdb_lengths_as(tdb_expr *result, const tdb_expr *x)
{
    reading r;
    TDB_PASS(result);
    TDB_BUILD(x->txn, read_clear_units(x, &r));
    return r.kind == LENGTHS ? tdb_with_origin(result, x) : result;
}

tdb_expr *tdb_times_after_picking(tdb_expr *result, const tdb_expr *x, const tdb_expr *y)
{
    reading a, b;
    TDB_PASS(result);
    if (x->kind == TDB_NODE_CONSTANT || y->kind == TDB_NODE_CONSTANT)
        return tdb_timed_as(result, x->kind == TDB_NODE_CONSTANT ? y : x);
    TDB_BUILD(x->txn, read_clear_units(x, &a));
    TDB_BUILD(x->txn, read_clear_units(y, &b));
    return a.kind != NUMBERS && a.kind == b.kind ? tdb_with_origin(result, x) : result;
}

static tdb_expr *after_sum(tdb_expr *result, tdb_op op, const tdb_expr *x, const tdb_expr *y)
{
    reading a, b;
    if (!is_described(x) || !is_described(y))
        return result;
    TDB_BUILD(x->txn, read_clear_units(x, &a));
    TDB_BUILD(x->txn, read_clear_units(y, &b));
    if (a.kind == NUMBERS || b.kind == NUMBERS)
        return result;
    if (b.kind == LENGTHS)
        return a.kind == LENGTHS || op != TDB_OP_remainder ? tdb_with_origin(result, x) : result;
    if (a.kind == LENGTHS)
        return op == TDB_OP_add ? tdb_with_origin(result, y) : result;
    const tdb_expr elapsed = {TDB_NODE_CONSTANT, x->txn, .elapsed_unit = a.units.unit};
    return op == TDB_OP_subtract ? tdb_with_origin(result, &elapsed) : result;
}

tdb_expr *tdb_times_after_op(tdb_expr *result, tdb_op op, const tdb_expr *x, const tdb_expr *y)
{
    TDB_PASS(result);
    switch (op) {
    case TDB_OP_add:
    case TDB_OP_subtract:
    case TDB_OP_remainder: return after_sum(result, op, x, y);
    case TDB_OP_minimum:
    case TDB_OP_maximum: return tdb_times_after_picking(result, x, y);
    case TDB_OP_negative:
    case TDB_OP_positive:
    case TDB_OP_abs: return tdb_lengths_as(result, x);
    case TDB_OP_floor:
    case TDB_OP_ceil:
    case TDB_OP_trunc:
    case TDB_OP_rint: return tdb_timed_as(result, x);
    default: return result;
    }
}
