/* The CF conventions, by which attributes in NetCDF and HDF5 files say what the numbers mean. */
#pragma once

#include "format/import.h"

/* cf_packing.c: apply the attributes that pack and mask values. */
tdb_status tdb_cf_decode(tdb_importer *importer, tdb_item *item);

/* For export: give those attributes the dtypes that readers expect of a variable of `dtype`. */
tdb_status tdb_cf_retype(tdb_attributes *attributes, tdb_dtype dtype);
