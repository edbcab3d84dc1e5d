/* The readers of HDF5 and of NetCDF, which turns to the other for a file that is only HDF5. */
#pragma once

#include "format/format.h"
#include "format/subprocess/outline.h"

tdb_reader tdb_hdf5_read, tdb_netcdf_read;
tdb_status tdb_h5_import(tdb_outline *outline);
