/* How xarray marks booleans and missing text, in NetCDF and in Zarr alike. */
#include "expr/text.h"
#include "format/netcdf/conventions.h"

bool tdb_nc_decode_bool(tdb_expr **x, tdb_attributes *attributes)
{
    const char *true_dtype = tdb_attributes_text(attributes, "dtype");
    if (!true_dtype || strcmp(true_dtype, "bool") != 0)
        return false;
    tdb_attributes_remove(attributes, "dtype");
    *x = tdb_cast(*x, TDB_BOOL);
    return true;
}

static tdb_expr *mask_text(tdb_expr *x, tdb_attributes *attributes, const char *key,
                           const char *retired)
{
    const char *marker = tdb_attributes_text(attributes, key);
    if (!marker)
        return x;
    tdb_attributes_find(attributes, key)->name = retired;
    return tdb_where(TDB_DO(equal, x, tdb_text_constant(x->txn, marker)),
                     tdb_text_constant(x->txn, NULL), x);
}

void tdb_nc_decode_text(tdb_expr **x, tdb_attributes *attributes)
{
    tdb_attribute *encoding = tdb_attributes_find(attributes, "_Encoding");
    if (encoding)
        encoding->name = "original_Encoding";
    *x = mask_text(*x, attributes, "_FillValue", "original_FillValue");
    *x = mask_text(*x, attributes, "missing_value", "original_missing_value");
}

tdb_status tdb_nc_spare_text(tdb_expr *x, bool may_be_empty, const char **text)
{
    static const char *const spare[] = {"", "?", "_", "~", "^", "#", "\x1a"};
    for (size_t i = !may_be_empty; i < TDB_COUNT_OF(spare); i++) {
        tdb_expr *differs = TDB_DO(not_equal, x, tdb_text_constant(x->txn, *text = spare[i]));
        bool unused;
        TDB_TRY(tdb_read(tdb_reduce("all", differs, NULL), &unused, sizeof unused));
        if (unused)
            return TDB_OK;
    }
    return TDB_FAIL(TDB_ELIMIT, "its texts leave no fill value for those that are missing");
}
