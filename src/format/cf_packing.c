/* Packed variables on their way out. */
#include <math.h>

#include "format/cf.h"
#include "kernel/digits.h"

/* Readers need a fill value in the variable's own dtype, and unpack in that of the scale. One that
 * was stored without a dtype was float32 if it is exactly one and yet has many digits. */
tdb_status tdb_cf_retype(tdb_attributes *attributes, tdb_dtype dtype)
{
    static const char *const own[] = {"_FillValue", "missing_value", "valid_range", "valid_min",
                                      "valid_max"};
    tdb_attribute *packing[] = {tdb_attributes_numeric(attributes, "scale_factor"),
                                tdb_attributes_numeric(attributes, "add_offset")};
    bool single = true, long_winded = false;
    for (size_t i = 0; i < TDB_COUNT_OF(own); i++) {
        tdb_attribute *a = tdb_attributes_numeric(attributes, own[i]);
        const bool is_fill = i == 0, marks_gaps = i < 2;
        if (a && (is_fill || a->untyped))
            TDB_TRY(tdb_attribute_narrow(attributes, a, dtype, marks_gaps));
    }
    for (size_t i = 0; i < TDB_COUNT_OF(packing); i++) {
        double value = packing[i] ? tdb_attribute_element(packing[i], 0, TDB_FLOAT64).f64 : 0;
        single &= value == (float)value && (!packing[i] || packing[i]->untyped);
        long_winded |= tdb_digits_shortest(TDB_FLOAT64, isfinite(value) ? value : 0).count > 9;
    }
    for (size_t i = 0; single && long_winded && i < TDB_COUNT_OF(packing); i++)
        TDB_TRY(tdb_attribute_narrow(attributes, packing[i], TDB_FLOAT32, false));
    return TDB_OK;
}
