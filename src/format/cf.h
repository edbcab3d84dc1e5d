/* The CF conventions, by which attributes in NetCDF and HDF5 files say what the numbers mean. */
#pragma once

#include "dataset/attributes.h"

/* cf_packing.c: give the attributes that pack and mask values the dtypes that readers expect of a
 * variable of `dtype`. */
tdb_status tdb_cf_retype(tdb_attributes *attributes, tdb_dtype dtype);
