/* Units for a member and its bounds. Times take the first of these that holds them all exactly: the
 * stored units and dtype; those units in 64 bits; and ever finer units from the same origin. */
#include "dataset/dataset.h"
#include "dataset/packing.h"
#include "expr/times.h"

/* The parts of a member and of its bounds. */
typedef struct family {
    int count;
    struct relative {
        tdb_var *member;
        tdb_side side;
        const char *units, *calendar;
    } parts[2 * TDB_SIDES]; /* the stored ones first */
} family;

static struct relative relative_of(tdb_var *m, tdb_side side)
{
    return (struct relative){m, side, tdb_part_text(m, side, "units"),
                             tdb_part_text(m, side, "calendar")};
}

static family family_of(tdb_var *m)
{
    tdb_var *members[] = {m, m->bounds};
    family f = {0};
    for (tdb_side side = 0; side < TDB_SIDES; side++)
        for (size_t i = 0; i < TDB_COUNT_OF(members); i++)
            if (members[i] && tdb_var_has(members[i], side))
                f.parts[f.count++] = relative_of(members[i], side);
    return f;
}

static tdb_part *part_of(const struct relative *r)
{
    return &r->member->parts[r->side];
}

/* The second is how xarray marks lengths of time. */
bool tdb_part_is_time(const tdb_var *m, tdb_side side)
{
    const char *units = tdb_part_text(m, side, "units"), *kind = tdb_part_text(m, side, "dtype");
    return units && (strcasestr(units, " since ") || (kind && !strncmp(kind, "timedelta", 9)));
}

static bool same_calendar(const char *a, const char *b)
{
    tdb_calendar first, second;
    if (tdb_calendar_parse(a, &first) || tdb_calendar_parse(b, &second))
        return a && b && !strcmp(a, b);
    return first == second;
}

static bool spelled_alike(const struct relative *a, const struct relative *b)
{
    return tdb_units_are_alike(a->units, b->units) && same_calendar(a->calendar, b->calendar);
}

static tdb_expr *decoded(const struct relative *r)
{
    const tdb_part *part = part_of(r);
    return part->unpacks ? tdb_unpacked(part->value, &part->attributes) : part->value;
}

/* Readers round a float in their own ways, so it must need no rounding: it has to be a whole number
 * of the unit's largest odd part. */
static tdb_status holds_part(const struct relative *r, const tdb_time_units *to, tdb_dtype dtype,
                             bool *holds)
{
    const tdb_time_units *from = &part_of(r)->units;
    tdb_expr *x = decoded(r);
    TDB_TRY(tdb_expr_status(x));
    if ((*holds = tdb_time_units_same(from, to) && tdb_dtype_holds(dtype, x->dtype)))
        return TDB_OK;
    if (r->side == TDB_INCOMING && r->member->awaited) { /* so only its units can tell */
        const int64_t step = tdb_is_inexact(x->dtype) ? tdb_min(from->unit, 1000) : from->unit;
        *holds = dtype == TDB_INT64 && step % to->unit == 0 &&
                 (from->origin - to->origin) % to->unit == 0;
        return TDB_OK;
    }
    tdb_expr *fits = tdb_time_fits(x, from, to, dtype);
    if (tdb_is_inexact(dtype)) {
        tdb_time_units odd = *to;
        odd.unit >>= __builtin_ctzll((uint64_t)odd.unit);
        fits = TDB_DO(logical_and, fits, tdb_time_fits(x, from, &odd, TDB_INT64));
    }
    return tdb_read(tdb_reduce("all", fits, NULL), holds, sizeof *holds);
}

typedef enum width { AS_STORED, WIDE, WHOLE } width;

static tdb_dtype dtype_for(const tdb_var *m, width w)
{
    const tdb_side side = tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING;
    const tdb_dtype own = tdb_expr_dtype(decoded(&(struct relative){(tdb_var *)m, side}));
    return w == AS_STORED ? own : w == WIDE ? tdb_time_dtype(own) : TDB_INT64;
}

/* The incoming parts are tried first, since they are the smaller and the likelier not to fit. */
static tdb_status try_encoding(const family *f, const tdb_time_units *units, width w, bool *holds)
{
    *holds = true;
    for (int i = f->count - 1; *holds && i >= 0; i--)
        TDB_TRY(holds_part(&f->parts[i], units, dtype_for(f->parts[i].member, w), holds));
    for (int i = 0; *holds && i < f->count; i++) {
        tdb_var *m = f->parts[i].member;
        tdb_part *part = part_of(&f->parts[i]);
        m->units = *units;
        m->dtype = dtype_for(m, w);
        const bool same = tdb_time_units_same(&part->units, units) &&
                          tdb_expr_dtype(decoded(&f->parts[i])) == m->dtype;
        part->conversion = same ? TDB_KEEPS_UNITS : TDB_RETIMES;
    }
    return TDB_OK;
}

static tdb_status refine(const family *f, tdb_time_units units, bool *found)
{
    const bool floats = tdb_is_inexact(dtype_for(f->parts[0].member, WIDE));
    for (; !*found && units.unit; units.unit = tdb_time_unit_below(units.unit)) {
        if (floats)
            TDB_TRY(try_encoding(f, &units, WIDE, found));
        if (!*found)
            TDB_TRY(try_encoding(f, &units, WHOLE, found));
    }
    return TDB_OK;
}

/* 64 bits of nanoseconds span only centuries, so the origin may have to move. */
static tdb_status retime(const family *f, tdb_time_units units)
{
    bool found;
    TDB_TRY(try_encoding(f, &units, AS_STORED, &found));
    TDB_TRY(refine(f, units, &found));
    units.origin = 0;
    TDB_TRY(refine(f, units, &found));
    return found ? TDB_OK
                 : TDB_FAIL(TDB_ERANGE, "no unit of time holds both its values and the stored ones "
                                        "exactly in 64 bits; round them to microseconds");
}

static tdb_status refuse_units(const struct relative *stored, const struct relative *incoming)
{
    if (!same_calendar(stored->calendar, incoming->calendar))
        return TDB_FAIL(TDB_EINVAL,
                        "its calendar is '%s', and the stored tensor's is '%s'; convert one",
                        incoming->calendar ? incoming->calendar : "standard",
                        stored->calendar ? stored->calendar : "standard");
    return TDB_FAIL(TDB_EINVAL, "its units '%s' cannot be converted to the stored tensor's '%s'",
                    incoming->units ? incoming->units : "", stored->units ? stored->units : "");
}

static tdb_status parse_all(const family *f)
{
    const struct relative *first = f->parts, *last = f->parts + f->count - 1;
    for (const struct relative *r = first; r <= last; r++) {
        const tdb_status status = tdb_time_units_parse(r->units, r->calendar, &part_of(r)->units);
        if (status == TDB_EINVAL && same_calendar(first->calendar, last->calendar))
            return tdb_error_prefix(status, "its units cannot be converted to the stored ones: ");
        if (status || tdb_time_units_meet(&part_of(r)->units, &part_of(first)->units))
            return refuse_units(first, r == first ? last : r);
        tdb_var_unpack(r->member);
    }
    return TDB_OK;
}

/* Units that nobody has stored yet are ours to choose. */
static tdb_status start_anew(const family *f, const char *wanted)
{
    tdb_time_units units;
    if (!wanted || !f->parts[0].units)
        return TDB_OK;
    TDB_TRY(parse_all(f));
    const tdb_time_units *own = &part_of(f->parts)->units;
    if (tdb_time_units_parse(wanted, f->parts[0].calendar, &units) || units.dated != own->dated)
        units = (tdb_time_units){.unit = TDB_DAY, .calendar = own->calendar, .dated = own->dated};
    return retime(f, units);
}

/* Seconds that were measured need not be whole in any unit. */
static bool rescale(const family *f)
{
    tdb_var *m = f->parts[0].member;
    const tdb_part *stored = &m->parts[TDB_STORED];
    tdb_part *incoming = &m->parts[TDB_INCOMING];
    if (f->count != 2 || !tdb_var_is_paired(m) || m->coordinate ||
        tdb_part_is_time(m, TDB_STORED) ||
        !(tdb_is_inexact(tdb_expr_dtype(decoded(&f->parts[0]))) ||
          tdb_is_inexact(tdb_expr_dtype(decoded(&f->parts[1])))))
        return false;
    m->units = stored->units;
    if (!tdb_time_units_same(&incoming->units, &stored->units))
        incoming->conversion = TDB_RESCALES;
    return true;
}

/* Whether a member's parts can meet as they are. */
static tdb_status compare_units(tdb_var *m, bool *alike)
{
    struct relative parts[TDB_SIDES];
    tdb_time_units unused;
    if (!m || !tdb_var_is_paired(m))
        return TDB_OK;
    for (tdb_side side = 0; side < TDB_SIDES; side++)
        parts[side] = relative_of(m, side);
    for (tdb_side side = 0; side < TDB_SIDES; side++)
        if (!parts[side].units)
            return tdb_part_is_time(m, !side)
                       ? TDB_FAIL(TDB_EINVAL, "%s holds plain numbers, and %s holds times in '%s'",
                                  side == TDB_STORED ? "the stored tensor" : "it",
                                  side == TDB_STORED ? "it" : "the stored tensor",
                                  parts[!side].units)
                       : TDB_OK;
    const struct relative *stored = &parts[TDB_STORED], *incoming = &parts[TDB_INCOMING];
    const tdb_status clear = tdb_time_units_parse(stored->units, stored->calendar, &unused);
    if (!spelled_alike(stored, incoming)) {
        *alike = false;
        return clear == TDB_ETYPE ? refuse_units(stored, incoming) : TDB_OK;
    }
    *alike &= clear || !tdb_part_is_time(m, TDB_STORED) ||
              tdb_expr_dtype(decoded(stored)) == tdb_expr_dtype(decoded(incoming));
    return TDB_OK;
}

tdb_status tdb_times_agree(tdb_var *m)
{
    const family f = family_of(m);
    bool alike = true;
    if (f.count && f.parts[0].side == TDB_INCOMING)
        return start_anew(&f, m->wanted_units);
    TDB_TRY(compare_units(m, &alike));
    TDB_TRY(compare_units(m->bounds, &alike));
    if (alike)
        return TDB_OK;
    TDB_TRY(parse_all(&f));
    return rescale(&f) ? TDB_OK : retime(&f, part_of(f.parts)->units);
}
