/* Where dates of several operands meet. Those in equal units, and plain numbers, stay as they are.
 */
#include "expr/nat.h"
#include "expr/times.h"

/* What the attributes of an operand say that it counts. */
typedef struct reading {
    enum { NUMBERS, DATES, UNCLEAR_DATES } kind;
    tdb_time_units units;    /* of DATES */
    char text[TDB_MAX_NAME]; /* the units of UNCLEAR_DATES, such as months */
} reading;

typedef struct pair {
    reading from, to;
    bool differs;
} pair;

/* A plan's nodes were converted when they were first built. */
static bool has_attributes(const tdb_expr *x)
{
    return !tdb_failed(x) && x->origin && !x->planned;
}

static tdb_status read_units(const tdb_expr *x, reading *r)
{
    const tdb_status status = tdb_time_units_of(x, &r->units);
    r->kind = !status && r->units.dated ? DATES : NUMBERS;
    if (status != TDB_EINVAL)
        return status == TDB_ETYPE ? TDB_OK : status;
    TDB_TRY(tdb_attribute_text(x->origin->tensor, "units", r->text, sizeof r->text));
    r->kind = strstr(r->text, " since ") ? UNCLEAR_DATES : NUMBERS;
    return TDB_OK;
}

/* Unclear units meet only those that are spelled alike. */
static tdb_status pair_up(const tdb_expr *x, const tdb_expr *like, pair *p)
{
    p->from.kind = p->to.kind = NUMBERS;
    p->differs = false;
    if (!has_attributes(x) || !has_attributes(like) || x->origin->tensor == like->origin->tensor)
        return TDB_OK;
    TDB_TRY(read_units(like, &p->to));
    TDB_TRY(p->to.kind == NUMBERS ? TDB_OK : read_units(x, &p->from));
    if (p->from.kind == NUMBERS)
        return TDB_OK;
    if (p->from.kind == DATES && p->to.kind == DATES) {
        p->differs = !tdb_time_units_same(&p->from.units, &p->to.units);
        return TDB_OK;
    }
    if (p->from.kind == p->to.kind && !strcmp(p->from.text, p->to.text))
        return TDB_OK;
    return tdb_time_units_of(p->from.kind == DATES ? like : x, &p->from.units); /* says why */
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
    if (!dtype && tdb_time_is_whole(from, x->dtype, to, like->dtype))
        dtype = TDB_INT64;
    return tdb_with_origin(
        dtype ? tdb_time_convert(x, from, to, dtype) : tdb_time_rescale(x, from, to), like);
}

tdb_expr *tdb_dates_comparable(tdb_expr *x, const tdb_expr *like)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(x, like, &p));
    return p.differs ? tdb_with_origin(
                           tdb_time_comparable(x, &p.from.units, &p.to.units, like->dtype), like)
                     : x;
}

tdb_status tdb_dates_align(tdb_expr **x, tdb_expr **y)
{
    pair p;
    TDB_TRY(pair_up(*y, *x, &p));
    if (!p.differs)
        return TDB_OK;
    return is_finer(*y, *x, &p) ? tdb_expr_status(*x = tdb_dates_comparable(*x, *y))
                                : tdb_expr_status(*y = tdb_dates_comparable(*y, *x));
}

tdb_status tdb_dates_unify(int count, tdb_expr **parts, tdb_common_units choice)
{
    const tdb_expr *like = NULL;
    bool mixed = false;
    for (int i = 0; i < count; i++) {
        pair p;
        if (!has_attributes(parts[i]) || (like && parts[i]->origin->tensor == like->origin->tensor))
            continue;
        TDB_TRY(pair_up(parts[i], like, &p));
        mixed |= p.differs;
        if (p.to.kind == NUMBERS ||
            (p.differs && choice == TDB_FINEST_UNITS && is_finer(parts[i], like, &p)))
            like = parts[i];
    }
    for (int i = 0; mixed && i < count; i++) {
        bool dated;
        TDB_TRY(tdb_expr_dated(parts[i], &dated));
        if (dated)
            parts[i] = tdb_with_origin(tdb_dates_like(parts[i], like, TDB_AUTO), like);
        TDB_TRY(tdb_expr_status(parts[i]));
    }
    return TDB_OK;
}

/* A sum or difference of dates and lengths of time in another unit, or NULL for other operands. */
static tdb_expr *moved_dates(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    bool timed[2];
    tdb_time_units units[2];
    tdb_expr *operands[] = {x, y};
    if ((op != TDB_OP_add && op != TDB_OP_subtract) || !has_attributes(x) || !has_attributes(y))
        return NULL;
    for (int i = 0; i < 2; i++) {
        TDB_BUILD(x->txn, tdb_expr_timed(operands[i], &timed[i]));
        if (!timed[i])
            return NULL;
        TDB_BUILD(x->txn, tdb_time_units_of(operands[i], &units[i]));
    }
    if (units[0].dated == units[1].dated || units[0].unit == units[1].unit)
        return NULL;
    const int dates = units[1].dated, lengths = !dates;
    const tdb_time_units *from = &units[lengths];
    tdb_time_units to = *from;
    to.unit = units[dates].unit;
    operands[lengths] =
        tdb_time_is_whole(from, operands[lengths]->dtype, &to, operands[dates]->dtype)
            ? tdb_time_convert(operands[lengths], from, &to, TDB_INT64)
            : tdb_time_rescale(operands[lengths], from, &to);
    return tdb_nat_after_op(tdb_apply(op, operands[0], operands[1]), op, x, y);
}

tdb_expr *tdb_apply_to_mixed_dates(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    pair p;
    TDB_BUILD(x->txn, pair_up(y, x, &p));
    if (!p.differs)
        return moved_dates(op, x, y);
    if (op == TDB_OP_add || op == TDB_OP_subtract || op == TDB_OP_minimum || op == TDB_OP_maximum)
        y = tdb_dates_like(y, x, TDB_AUTO);
    else if (tdb_op_rule_of(op) != TDB_RULE_TEST)
        return TDB_REFUSE(x->txn, TDB_ETYPE,
                          "%s is not defined for dates in different units, '%s' and '%s'; add 0 to "
                          "one for its plain numbers",
                          tdb_op_name(op), tdb_time_units_format(&p.to.units).text,
                          tdb_time_units_format(&p.from.units).text);
    else
        TDB_BUILD(x->txn, tdb_dates_align(&x, &y));
    return tdb_apply(op, x, y);
}

tdb_expr *tdb_dated_as(tdb_expr *result, const tdb_expr *x)
{
    bool dated = false;
    TDB_PASS(result);
    TDB_BUILD(x->txn, has_attributes(x) ? tdb_expr_dated(x, &dated) : TDB_OK);
    return dated ? tdb_with_origin(result, x) : result;
}
