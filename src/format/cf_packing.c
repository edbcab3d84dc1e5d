/* Packed variables on their way in and out. */
#include <math.h>

#include "dataset/packing.h"
#include "format/cf.h"
#include "kernel/digits.h"

static tdb_attribute *numeric(const tdb_item *item, const char *name)
{
    tdb_attribute *a = tdb_attributes_find(&item->attributes, name);
    return a && a->dtype && a->count && tdb_dtype_kind(a->dtype) != TDB_KIND_COMPLEX ? a : NULL;
}

tdb_status tdb_cf_decode(tdb_importer *importer, tdb_item *item)
{
    if (!importer->options->raw && !tdb_failed(item->value))
        tdb_unpack(&item->value, &item->attributes);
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
