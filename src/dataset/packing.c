#include "dataset/packing.h"

#include <math.h>

enum { PACKING_ATTRIBUTES = 5 }; /* the first so many of these; the rest are in packed units */

static const char *const retirements[][2] = {
    {"_FillValue", "original_FillValue"},      {"missing_value", "original_missing_value"},
    {"scale_factor", "original_scale_factor"}, {"add_offset", "original_add_offset"},
    {"_Unsigned", "original_Unsigned"},        {"valid_range", "original_valid_range"},
    {"valid_min", "original_valid_min"},       {"valid_max", "original_valid_max"}};

/* Where `x` has one of the attribute's values, or `mask` is true. `mask` may be NULL. */
static tdb_expr *add_mask(tdb_expr *mask, tdb_expr *x, const tdb_attribute *a, bool resigned)
{
    for (size_t i = 0; a && i < a->count; i++) {
        /* A float64 1e20 stands for the float32 nearest to it. */
        bool as_stored = tdb_is_inexact(x->dtype) || (resigned && !tdb_is_inexact(a->dtype));
        tdb_dtype dtype = as_stored ? x->dtype : a->dtype;
        tdb_scalar value = tdb_attribute_element(a, i, dtype);
        if (isnan(tdb_attribute_element(a, i, TDB_FLOAT64).f64))
            continue;
        tdb_expr *hit = tdb_binary("==", x, tdb_constant(x->txn, dtype, &value));
        mask = mask ? tdb_binary("|", mask, hit) : hit;
    }
    return mask;
}

static tdb_dtype unpacked_dtype(tdb_dtype stored, const tdb_attribute *scale,
                                const tdb_attribute *offset)
{
    const bool integer = !tdb_is_inexact(stored);
    const size_t size = tdb_dtype_size(stored);
    if (!scale && !offset)
        return !integer ? stored : size <= 2 ? TDB_FLOAT32 : TDB_FLOAT64;
    bool single = scale && scale->dtype == TDB_FLOAT32 &&
                  (!offset || (offset->dtype == TDB_FLOAT32 && !(integer && size == 4)));
    return single && size < 8 ? TDB_FLOAT32 : TDB_FLOAT64;
}

/* NetCDF-3 has no unsigned integers, and some servers have no signed bytes. */
static tdb_dtype intended_integer(tdb_dtype stored, const char *is_unsigned)
{
    if (!is_unsigned || tdb_dtype_kind(stored) != TDB_KIND_INT ||
        tdb_is_unsigned(stored) == ((*is_unsigned | 0x20) == 't'))
        return stored;
    return tdb_integer_dtype(tdb_dtype_size(stored), tdb_is_unsigned(stored));
}

/* `x` as a float, which must keep every digit of an integer that is not going to be scaled. */
static tdb_expr *as_float(tdb_expr *x, tdb_dtype dtype, tdb_expr *mask, bool packed)
{
    tdb_expr *real = tdb_cast(x, dtype);
    if (packed || tdb_is_inexact(x->dtype) || tdb_dtype_size(x->dtype) < 8)
        return real;
    tdb_expr *kept = tdb_binary("|", mask, tdb_binary("==", tdb_cast(real, x->dtype), x));
    tdb_expr *checked =
        tdb_require(real, kept, x, TDB_ERANGE, "",
                    " would lose digits in the float64 that masking needs; give the raw option");
    if (checked->kind == TDB_NODE_REQUIRE)
        checked->complaint->detail = TDB_DETAIL_NEEDS_RAW;
    return checked;
}

static tdb_expr *apply(const char *op, tdb_expr *x, const tdb_attribute *a)
{
    TDB_PASS(x);
    return a ? tdb_binary(
                   op, x,
                   tdb_number(x->txn, x->dtype, tdb_attribute_element(a, 0, TDB_FLOAT64).f64))
             : x;
}

static bool can_be_packed(tdb_dtype dtype)
{
    return dtype != TDB_BOOL && dtype != TDB_STR && tdb_dtype_kind(dtype) != TDB_KIND_COMPLEX;
}

static bool masks(const tdb_attribute *a)
{
    for (size_t i = 0; a && i < a->count; i++)
        if (!isnan(tdb_attribute_element(a, i, TDB_FLOAT64).f64))
            return true;
    return false;
}

bool tdb_is_scaled(const tdb_attributes *attributes)
{
    return tdb_attributes_numeric(attributes, "scale_factor") ||
           tdb_attributes_numeric(attributes, "add_offset");
}

bool tdb_is_packed(tdb_dtype dtype, const tdb_attributes *attributes)
{
    return can_be_packed(dtype) &&
           (tdb_is_scaled(attributes) || masks(tdb_attributes_numeric(attributes, "_FillValue")) ||
            masks(tdb_attributes_numeric(attributes, "missing_value")) ||
            intended_integer(dtype, tdb_attributes_text(attributes, "_Unsigned")) != dtype);
}

bool tdb_packings_agree(const tdb_attributes *a, const tdb_attributes *b)
{
    for (size_t i = 0; i < PACKING_ATTRIBUTES; i++)
        if (!tdb_attributes_agree(tdb_attributes_find(a, retirements[i][0]),
                                  tdb_attributes_find(b, retirements[i][0])))
            return false;
    return true;
}

tdb_expr *tdb_unpacked(tdb_expr *x, const tdb_attributes *attributes)
{
    TDB_PASS(x);
    if (!can_be_packed(x->dtype))
        return x;
    const tdb_attribute *scale = tdb_attributes_numeric(attributes, "scale_factor");
    const tdb_attribute *offset = tdb_attributes_numeric(attributes, "add_offset");
    const tdb_dtype intended =
        intended_integer(x->dtype, tdb_attributes_text(attributes, "_Unsigned"));
    const bool resigned = intended != x->dtype, scaled = scale || offset;
    x = tdb_cast(x, intended);
    TDB_PASS(x);
    tdb_expr *mask = add_mask(NULL, x, tdb_attributes_numeric(attributes, "_FillValue"), resigned);
    mask = add_mask(mask, x, tdb_attributes_numeric(attributes, "missing_value"), resigned);
    if (!mask && !scaled)
        return x;
    const tdb_dtype dtype = unpacked_dtype(x->dtype, scale, offset);
    tdb_expr *real = apply("+", apply("*", as_float(x, dtype, mask, scaled), scale), offset);
    return mask ? tdb_where(mask, tdb_number(x->txn, dtype, NAN), real) : real;
}

static size_t count_retiring(tdb_dtype dtype, const tdb_attributes *attributes)
{
    const bool renumbered =
        tdb_is_scaled(attributes) ||
        intended_integer(dtype, tdb_attributes_text(attributes, "_Unsigned")) != dtype;
    return renumbered ? TDB_COUNT_OF(retirements) : PACKING_ATTRIBUTES;
}

const char *tdb_retired_name(tdb_dtype dtype, const tdb_attributes *attributes, const char *name)
{
    for (size_t i = 0; i < count_retiring(dtype, attributes); i++)
        if (!strcmp(name, retirements[i][0]))
            return retirements[i][1];
    return NULL;
}

void tdb_unpack(tdb_expr **x, tdb_attributes *attributes)
{
    const size_t count = can_be_packed((*x)->dtype) ? count_retiring((*x)->dtype, attributes) : 0;
    *x = tdb_unpacked(*x, attributes);
    for (size_t i = 0; i < count; i++) {
        const char *name = retirements[i][0];
        tdb_attribute *a = tdb_attributes_find(attributes, name);
        if (!a || (!tdb_attributes_numeric(attributes, name) && strcmp(name, "_Unsigned") != 0))
            continue;
        tdb_attributes_remove(attributes, retirements[i][1]); /* from an earlier trip */
        a->name = retirements[i][1];
    }
}

bool tdb_was_masked(const tdb_attributes *attributes)
{
    return tdb_attributes_numeric(attributes, "original_FillValue") ||
           tdb_attributes_numeric(attributes, "original_missing_value");
}

bool tdb_masked_value(tdb_dtype dtype, const tdb_attributes *attributes, tdb_scalar *value)
{
    const tdb_attribute *a = tdb_attributes_numeric(attributes, "_FillValue");
    if (!(a = a ? a : tdb_attributes_numeric(attributes, "missing_value")) || !can_be_packed(dtype))
        return false;
    *value = tdb_attribute_element(a, 0, dtype);
    return true;
}

bool tdb_has_one_mark(const tdb_attributes *attributes)
{
    const tdb_attribute *fill = tdb_attributes_numeric(attributes, "_FillValue");
    const tdb_attribute *missing = tdb_attributes_numeric(attributes, "missing_value");
    const tdb_attribute *mark = fill ? fill : missing;
    return mark && mark->count == 1 && !tdb_is_scaled(attributes) &&
           (!fill || !missing || tdb_attributes_agree(fill, missing));
}

static const tdb_attribute *present_or_retired(const tdb_attributes *attributes, int which)
{
    const tdb_attribute *a = tdb_attributes_numeric(attributes, retirements[which][0]);
    return a ? a : tdb_attributes_numeric(attributes, retirements[which][1]);
}

/* Adding -0 changes nothing, where adding 0 would change -0. */
tdb_scale tdb_packing_scale(const tdb_attributes *attributes)
{
    enum { FILL, MISSING, FACTOR, OFFSET };
    const tdb_attribute *factor = present_or_retired(attributes, FACTOR);
    const tdb_attribute *offset = present_or_retired(attributes, OFFSET);
    const tdb_attribute *mark = present_or_retired(attributes, FILL);
    mark = mark ? mark : present_or_retired(attributes, MISSING);
    if (!factor && !offset && (!mark || tdb_is_inexact(mark->dtype)))
        return (tdb_scale){0};
    return (tdb_scale){factor ? tdb_attribute_element(factor, 0, TDB_FLOAT64).f64 : 1,
                       offset ? tdb_attribute_element(offset, 0, TDB_FLOAT64).f64 : -0.0};
}
