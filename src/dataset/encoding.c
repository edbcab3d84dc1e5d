/* What the numbers of a member mean: their packing, units and dtype. Each part is decoded by its
 * own attributes, and the result is given an encoding that holds both. */
#include <math.h>

#include "dataset/dataset.h"
#include "dataset/packing.h"
#include "expr/times.h"
#include "kernel/kernel.h"
#include "ops/order/order.h"

const char *tdb_part_text(const tdb_var *m, tdb_side side, const char *key)
{
    const char *own = tdb_attributes_text(&m->parts[side].attributes, key);
    if (own || !m->bounded)
        return own;
    const bool leader_has_side = tdb_var_has(m->bounded, side);
    return tdb_attributes_text(&m->bounded->parts[leader_has_side ? side : !side].attributes, key);
}

tdb_expr *tdb_part_convert(const tdb_var *m, tdb_side side, tdb_expr *x)
{
    const tdb_part *part = &m->parts[side];
    x = part->unpacks ? tdb_unpacked(x, &part->attributes) : x;
    TDB_PASS(x);
    if (part->conversion == TDB_RETIMES)
        x = tdb_time_convert(x, &part->units, &m->units, m->dtype);
    else if (part->conversion == TDB_RESCALES)
        x = tdb_time_rescale(x, &part->units, &m->units);
    TDB_PASS(x);
    return m->dtype && m->dtype != x->dtype ? tdb_convert(x, m->dtype) : x;
}

tdb_expr *tdb_part_converted(const tdb_var *m, tdb_side side)
{
    return tdb_part_convert(m, side, m->parts[side].value);
}

void tdb_var_unpack(tdb_var *m)
{
    for (tdb_part *part = m->parts; part < m->parts + TDB_SIDES; part++)
        part->unpacks = part->value && tdb_is_packed(part->value->dtype, &part->attributes);
}

static tdb_status check_categories(tdb_expr *stored, tdb_expr *incoming)
{
    bool differ = false;
    if (tdb_expr_text_kind(stored) != TDB_TEXT_ORDERED)
        return TDB_OK;
    tdb_expr *known = tdb_isin(incoming, tdb_text_words(stored));
    TDB_TRY(tdb_read(
        tdb_reduce("any", TDB_DO1(logical_not, TDB_DO(logical_or, known, TDB_DO1(isnan, incoming))),
                   NULL),
        &differ, sizeof differ));
    return differ ? TDB_FAIL(TDB_EINVAL, "it has a category that has no place in the order of the "
                                         "stored ones; store both without an order")
                  : TDB_OK;
}

/* Whether equal numbers under it mean other things: classes, or the places of a map. The texts of a
 * grid mapping are left aside, since each tool words them in its own way. */
static bool gives_meaning(const tdb_attributes *list, const tdb_attribute *a)
{
    static const char *const keys[] = {"columns",       "flag_values", "flag_masks",
                                       "flag_meanings", "positive",    "grid_mapping_name"};
    for (size_t i = 0; i < TDB_COUNT_OF(keys); i++)
        if (!strcmp(a->name, keys[i]))
            return true;
    return a->dtype && *a->name != '_' && strncmp(a->name, "original_", 9) != 0 &&
           tdb_attributes_find(list, "grid_mapping_name");
}

static tdb_status check_meanings(const tdb_attributes *stored, const tdb_attributes *incoming)
{
    for (const tdb_attribute *a = incoming->first; a; a = a->next) {
        const tdb_attribute *old =
            gives_meaning(incoming, a) ? tdb_attributes_find(stored, a->name) : NULL;
        if (old && !tdb_attributes_agree(a, old))
            return TDB_FAIL(TDB_EINVAL, "it and the stored tensor differ in '%s'", a->name);
    }
    return TDB_OK;
}

tdb_status tdb_kinds_agree(tdb_var *m)
{
    const tdb_part *stored = &m->parts[TDB_STORED], *incoming = &m->parts[TDB_INCOMING];
    const tdb_dtype a = stored->value->dtype, b = incoming->value->dtype;
    if ((a == TDB_STR) != (b == TDB_STR))
        return TDB_FAIL(TDB_ETYPE, "it holds %s, and the stored tensor holds %s", tdb_dtype_name(b),
                        tdb_dtype_name(a));
    TDB_TRY(check_meanings(&stored->attributes, &incoming->attributes));
    if (a == TDB_STR)
        return m->coordinate && !m->grows ? TDB_OK
                                          : check_categories(stored->value, incoming->value);
    if (a != b || !tdb_packings_agree(&stored->attributes, &incoming->attributes))
        tdb_var_unpack(m);
    return TDB_OK;
}

/* Whether every incoming value is one of `dtype`. */
static tdb_status fits(tdb_expr *x, tdb_dtype dtype, bool *all)
{
    tdb_expr *kept = TDB_DO(equal, tdb_cast(x, dtype), x);
    if (tdb_is_inexact(x->dtype) && tdb_is_inexact(dtype))
        kept = TDB_DO(logical_or, kept, TDB_DO1(isnan, x));
    return tdb_read(tdb_reduce("all", kept, NULL), all, sizeof *all);
}

static tdb_status join_dtypes(tdb_var *m)
{
    tdb_expr *stored = tdb_part_converted(m, TDB_STORED), *x = tdb_part_converted(m, TDB_INCOMING);
    TDB_TRY(tdb_expr_status(stored));
    TDB_TRY(tdb_expr_status(x));
    m->dtype = stored->dtype;
    if (stored->dtype == x->dtype || tdb_dtype_holds(stored->dtype, x->dtype))
        return TDB_OK;
    /* A bare array is converted, as by tdb_append(). */
    bool stays = !tdb_part_has_names(&m->parts[TDB_INCOMING]) && !m->checks &&
                 !m->parts[TDB_INCOMING].unpacks && x->rank;
    stays |= m->parts[TDB_INCOMING].conversion == TDB_RESCALES && tdb_is_inexact(stored->dtype);
    if (!stays && m->writes && !m->awaited && !m->written.blank)
        TDB_TRY(fits(x, stored->dtype, &stays));
    m->dtype = stays ? stored->dtype : tdb_promote(stored->dtype, x->dtype);
    return TDB_OK;
}

static bool is_time(const tdb_var *m)
{
    return tdb_part_is_time(m, tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING);
}

tdb_expr *tdb_var_comparable(const tdb_var *m, tdb_expr *x)
{
    if (!m->coordinate || m->grows || !tdb_var_is_paired(m) || is_time(m))
        return x;
    const tdb_dtype a = m->parts[TDB_STORED].value->dtype, b = m->parts[TDB_INCOMING].value->dtype;
    const bool mixed =
        (a == TDB_FLOAT32 && b == TDB_FLOAT64) || (a == TDB_FLOAT64 && b == TDB_FLOAT32);
    return mixed ? tdb_cast(x, TDB_FLOAT32) : x;
}

tdb_expr *tdb_var_times_near(const tdb_var *m, tdb_expr *a, tdb_expr *b)
{
    const tdb_part *stored = &m->parts[TDB_STORED], *incoming = &m->parts[TDB_INCOMING];
    if (!tdb_var_is_paired(m) || !m->units.unit || !is_time(m) ||
        tdb_is_inexact(stored->value->dtype) == tdb_is_inexact(incoming->value->dtype))
        return NULL;
    const tdb_part *floats = tdb_is_inexact(stored->value->dtype) ? stored : incoming;
    const int64_t steps = tdb_time_slack(&floats->units, floats->value->dtype) / m->units.unit;
    if (!steps)
        return NULL;
    tdb_expr *slack = tdb_int(stored->value->txn, steps);
    return TDB_DO(logical_and, TDB_DO(greater_equal, a, TDB_DO(subtract, b, slack)),
                  TDB_DO(less_equal, a, TDB_DO(add, b, slack)));
}

/* The number that stands for a gap among integers which floats would round, or NULL. */
static const tdb_attribute *marker_of(const tdb_part *part)
{
    const tdb_attribute *a = part->value && tdb_dtype_kind(part->value->dtype) == TDB_KIND_INT
                                 ? tdb_attributes_find(&part->attributes, "missing-marker")
                                 : NULL;
    return a && a->dtype && a->count ? a : NULL;
}

static const tdb_attribute *find_marker(const tdb_var *m)
{
    const tdb_attribute *stored = marker_of(&m->parts[TDB_STORED]);
    return stored ? stored : marker_of(&m->parts[TDB_INCOMING]);
}

tdb_status tdb_encoding_widen(tdb_var *m)
{
    const tdb_side side = tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING;
    const bool needs_missing = m->has_gaps && !m->parts[side].value->fill;
    if (needs_missing || m->merges)
        tdb_var_unpack(m);
    if (!m->dtype && tdb_var_is_paired(m))
        TDB_TRY(join_dtypes(m));
    const tdb_expr *x = tdb_part_converted(m, side);
    TDB_TRY(tdb_expr_status(x));
    m->dtype = TDB_AUTO;
    if (find_marker(m) && tdb_is_inexact(x->dtype))
        return TDB_FAIL(TDB_ETYPE,
                        "one part has gaps among integers from 2^53 up, and joining the other "
                        "would make them %s; store both as text, or both as floats",
                        tdb_dtype_name(x->dtype));
    m->dtype = x->dtype;
    if (needs_missing && m->dtype != TDB_STR && !tdb_is_inexact(m->dtype) && !find_marker(m))
        m->dtype = is_time(m)                      ? TDB_INT64
                   : tdb_dtype_size(m->dtype) <= 2 ? TDB_FLOAT32
                                                   : TDB_FLOAT64;
    return TDB_OK;
}

bool tdb_missing_value(const tdb_var *m, tdb_scalar *value)
{
    if (m->dtype == TDB_INT64 && is_time(m))
        *value = (tdb_scalar){.i64 = INT64_MIN};
    else if (tdb_is_inexact(m->dtype))
        *value = tdb_scalar_cast(m->dtype, TDB_FLOAT64, &(double){NAN});
    else if (find_marker(m))
        *value = tdb_attribute_element(find_marker(m), 0, m->dtype);
    else
        return false;
    return true;
}
