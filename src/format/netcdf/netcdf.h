/* NetCDF, through libnetcdf, which is opened at first use. It is never given a user's path, since
 * it would take some for the address of a server. */
#pragma once

#include <netcdf.h>
#include <netcdf_mem.h>

#include "format/hdf5/hdf5.h"

/* clang-format off */
#define TDB_NC_FUNCTIONS(X) \
    X(nc_strerror) X(nc_open_mem) X(nc_create) X(nc_close) X(nc_abort) X(nc_enddef) X(nc_set_fill) \
    X(nc_inq_grps) X(nc_inq_grpname) X(nc_inq_grp_ncid) X(nc_inq_nvars) X(nc_inq_var) \
    X(nc_inq_varndims) X(nc_inq_varnatts) X(nc_inq_dim) \
    X(nc_inq_dimid) X(nc_inq_unlimdims) X(nc_inq_att) X(nc_inq_attname) X(nc_inq_user_type) \
    X(nc_get_att) X(nc_get_vara) X(nc_free_string) X(nc_def_grp) X(nc_def_dim) X(nc_def_var) \
    X(nc_put_att) X(nc_put_vara) X(nc_inq_grp_parent) X(nc_inq_grpname_full) \
    X(nc_def_var_chunking) X(nc_def_var_deflate)
/* clang-format on */

extern struct tdb_nc {
    TDB_NC_FUNCTIONS(TDB_H5_POINTER)
} tdb_nc;

/* As tdb_h5_enter(), and to be ended by tdb_h5_leave(). */
tdb_status tdb_nc_enter(void);

/* NC_NAT where NetCDF has no such type. */
extern const nc_type tdb_nc_types[TDB_DTYPE_COUNT];
