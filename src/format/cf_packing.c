/* Packing and masking, undone with the dtypes and arithmetic that xarray uses. */
#include <math.h>
#include <stdio.h>

#include "format/cf.h"
#include "kernel/digits.h"

static tdb_attribute *numeric(const tdb_item *item, const char *name)
{
    tdb_attribute *a = tdb_attributes_find(&item->attributes, name);
    return a && a->dtype && a->count && tdb_dtype_kind(a->dtype) != TDB_KIND_COMPLEX ? a : NULL;
}

/* Keep it as a record, under a name that no reader acts on. */
static tdb_status retire(tdb_item *item, tdb_attribute *a)
{
    char name[64];
    if (!a)
        return TDB_OK;
    int length = snprintf(name, sizeof name, "original_%s", a->name + (*a->name == '_'));
    tdb_attributes_remove(&item->attributes, name); /* from an earlier trip through a store */
    a->name = tdb_arena_text(item->attributes.arena, name, (size_t)length);
    return a->name ? TDB_OK : TDB_ENOMEM;
}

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

tdb_status tdb_cf_decode(tdb_importer *importer, tdb_item *item)
{
    static const char *const in_packed_units[] = {"valid_range", "valid_min", "valid_max"};
    tdb_expr *x = item->value;
    if (importer->options->raw || tdb_failed(x) || x->dtype == TDB_BOOL ||
        tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_OK;
    tdb_attribute *fill = numeric(item, "_FillValue"), *missing = numeric(item, "missing_value");
    tdb_attribute *scale = numeric(item, "scale_factor"), *offset = numeric(item, "add_offset");
    const tdb_dtype intended =
        intended_integer(x->dtype, tdb_attributes_text(&item->attributes, "_Unsigned"));
    const bool resigned = intended != x->dtype, packed = scale || offset;
    TDB_TRY(tdb_expr_status(x = tdb_cast(x, intended)));

    tdb_expr *mask = add_mask(add_mask(NULL, x, fill, resigned), x, missing, resigned);
    if (mask || packed) {
        tdb_dtype dtype = unpacked_dtype(x->dtype, scale, offset);
        x = apply("+", apply("*", as_float(x, dtype, mask, packed), scale), offset);
        x = mask ? tdb_where(mask, tdb_number(importer->txn, dtype, NAN), x) : x;
    }
    item->value = x;

    tdb_attribute *applied[] = {fill, missing, scale, offset,
                                tdb_attributes_find(&item->attributes, "_Unsigned")};
    for (size_t i = 0; i < TDB_COUNT_OF(applied); i++)
        TDB_TRY(retire(item, applied[i]));
    for (size_t i = 0; (packed || resigned) && i < TDB_COUNT_OF(in_packed_units); i++)
        TDB_TRY(retire(item, numeric(item, in_packed_units[i])));
    return TDB_OK;
}

/* Readers need a fill value in the variable's own dtype, and unpack in that of the scale. One that
 * was stored without a dtype was float32 if it is exactly one and yet has many digits. */
tdb_status tdb_cf_retype(tdb_attributes *attributes, tdb_dtype dtype)
{
    static const char *const own[] = {"_FillValue", "missing_value", "valid_range", "valid_min",
                                      "valid_max"};
    const tdb_item item = {.attributes = *attributes};
    tdb_attribute *packing[] = {numeric(&item, "scale_factor"), numeric(&item, "add_offset")};
    bool single = true, long_winded = false;
    for (size_t i = 0; i < TDB_COUNT_OF(own); i++)
        if (numeric(&item, own[i]) && (!i || numeric(&item, own[i])->untyped))
            TDB_TRY(tdb_attribute_narrow(attributes, numeric(&item, own[i]), dtype, i < 2));
    for (size_t i = 0; i < TDB_COUNT_OF(packing); i++) {
        double value = packing[i] ? tdb_attribute_element(packing[i], 0, TDB_FLOAT64).f64 : 0;
        single &= value == (float)value && (!packing[i] || packing[i]->untyped);
        long_winded |= tdb_digits_shortest(TDB_FLOAT64, isfinite(value) ? value : 0).count > 9;
    }
    for (size_t i = 0; single && long_winded && i < TDB_COUNT_OF(packing); i++)
        TDB_TRY(tdb_attribute_narrow(attributes, packing[i], TDB_FLOAT32, false));
    return TDB_OK;
}
