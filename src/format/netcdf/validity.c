/* The Guide also lets a fill value imply a valid range. No common reader does that, and it would
 * mask all that lies beyond a fill value of 0. */
#include "format/netcdf/conventions.h"

#include <math.h>
#include <netcdf.h>

typedef struct limit {
    const tdb_attribute *attribute; /* NULL if there is none */
    size_t index;
} limit;

static const tdb_attribute *numbers(const tdb_attributes *list, const char *name, size_t count)
{
    const tdb_attribute *a = tdb_attributes_find(list, name);
    return a && a->dtype >= TDB_INT8 && a->dtype <= TDB_FLOAT64 && a->count == count ? a : NULL;
}

static double real_value(const tdb_attribute *a, size_t index, double otherwise)
{
    return a ? tdb_attribute_element(a, index, TDB_FLOAT64).f64 : otherwise;
}

/* Bytes have one too, but the Guide says not to heed it. */
static tdb_expr *default_fill(const tdb_expr *x)
{
    static const tdb_scalar fills[] = {
        [TDB_INT16] = {.i16 = NC_FILL_SHORT},   [TDB_UINT16] = {.u16 = NC_FILL_USHORT},
        [TDB_INT32] = {.i32 = NC_FILL_INT},     [TDB_UINT32] = {.u32 = NC_FILL_UINT},
        [TDB_INT64] = {.i64 = NC_FILL_INT64},   [TDB_UINT64] = {.u64 = NC_FILL_UINT64},
        [TDB_FLOAT32] = {.f32 = NC_FILL_FLOAT}, [TDB_FLOAT64] = {.f64 = NC_FILL_DOUBLE}};
    return x->dtype < TDB_COUNT_OF(fills) && fills[x->dtype].u64
               ? tdb_constant(x->txn, x->dtype, &fills[x->dtype])
               : NULL;
}

/* Such as a grid mapping, whose one number is never written. */
static bool only_holds_attributes(const tdb_expr *x, const tdb_attributes *attributes)
{
    return !x->rank && (tdb_attributes_find(attributes, "grid_mapping_name") ||
                        (!tdb_is_inexact(x->dtype) && !tdb_attributes_find(attributes, "units")));
}

/* A float limit on packed integers is in the unpacked units, as netCDF-Java has it. */
static bool is_unpacked(limit l, tdb_dtype stored, const tdb_attributes *attributes)
{
    return l.attribute && tdb_is_inexact(l.attribute->dtype) && !tdb_is_inexact(stored) &&
           (numbers(attributes, "scale_factor", 1) || numbers(attributes, "add_offset", 1));
}

static tdb_expr *limit_value(limit l, const tdb_expr *x, tdb_dtype stored,
                             const tdb_attributes *attributes)
{
    if (!l.attribute)
        return NULL;
    if (is_unpacked(l, stored, attributes)) {
        const double offset = real_value(numbers(attributes, "add_offset", 1), 0, 0);
        const double scale = real_value(numbers(attributes, "scale_factor", 1), 0, 1);
        return tdb_number(x->txn, TDB_FLOAT64,
                          round((real_value(l.attribute, l.index, 0) - offset) / scale));
    }
    const bool as_stored = tdb_is_inexact(stored) || l.attribute->dtype == stored;
    const tdb_dtype dtype = as_stored ? x->dtype : l.attribute->dtype;
    const tdb_scalar value = tdb_attribute_element(l.attribute, l.index, dtype);
    return tdb_constant(x->txn, dtype, &value);
}

/* Of constants, which are folded. */
static bool is_less(tdb_expr *a, tdb_expr *b)
{
    const tdb_expr *less = a && b ? TDB_DO(less, a, b) : NULL;
    return less && less->kind == TDB_NODE_CONSTANT && less->value.b;
}

/* A range that is upside down, or too high for signed bytes, was meant for unsigned numbers. */
static void find_range(tdb_expr *x, tdb_dtype stored, const tdb_attributes *attributes,
                       tdb_expr **low, tdb_expr **high)
{
    const tdb_attribute *range = numbers(attributes, "valid_range", 2);
    limit ends[2] = {{range ? range : numbers(attributes, "valid_min", 1), 0},
                     {range ? range : numbers(attributes, "valid_max", 1), range != NULL}};
    const bool reversed = real_value(numbers(attributes, "scale_factor", 1), 0, 1) < 0 &&
                          is_unpacked(ends[!ends[0].attribute], stored, attributes);
    *low = limit_value(ends[reversed], x, stored, attributes);
    *high = limit_value(ends[!reversed], x, stored, attributes);
    if (is_less(*high, *low) || (x->dtype == TDB_INT8 && is_less(tdb_int(x->txn, INT8_MAX), *high)))
        *low = *high = NULL;
}

static tdb_expr *either(tdb_expr *mask, tdb_expr *more)
{
    return mask ? TDB_DO(logical_or, mask, more) : more;
}

tdb_expr *tdb_nc_invalid(tdb_expr *x, const tdb_attributes *attributes, bool is_index)
{
    const tdb_dtype stored = x->dtype;
    const char *is_unsigned = tdb_attributes_text(attributes, "_Unsigned");
    tdb_expr *low = NULL, *high = NULL, *mask = NULL;
    if (stored < TDB_INT8 || stored > TDB_FLOAT64 || only_holds_attributes(x, attributes))
        return NULL;
    if (is_unsigned && !tdb_is_inexact(stored))
        x = tdb_cast(x, tdb_integer_dtype(tdb_dtype_size(stored), (*is_unsigned | 0x20) != 't'));
    TDB_PASS(x);
    if (!is_index) /* which CF allows no gaps */
        find_range(x, stored, attributes, &low, &high);
    if (low)
        mask = TDB_DO(less, x, low);
    if (high)
        mask = either(mask, TDB_DO(greater, x, high));
    const bool range_decides = !tdb_is_inexact(stored) && (tdb_is_unsigned(stored) ? high : low);
    tdb_expr *fill = range_decides || x->dtype != stored ? NULL : default_fill(x);
    return fill && !tdb_attributes_find(attributes, "_FillValue")
               ? either(mask, TDB_DO(equal, x, fill))
               : mask;
}
