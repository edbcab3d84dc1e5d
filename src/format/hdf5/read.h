/* The readers of HDF5 and of NetCDF, which turns to the other for a file that is only HDF5; and
 * what the readers of formats within HDF5 build on. */
#pragma once

#include "format/format.h"
#include "format/subprocess/outline.h"

/* Where a dense tensor is written if a group has its name. */
#define TDB_H5_SELF "_self"

tdb_reader tdb_hdf5_read, tdb_netcdf_read;

/* Each dataset as a tensor of its name. */
tdb_status tdb_h5_import(tdb_outline *outline);

/* Act on the attributes by which HDF5 and NetCDF-4 record dimensions, and drop them. */
void tdb_h5_settle_dims(tdb_outline *outline);

/* groups.c */

/* Whether it has the attribute, even one that cannot be held; and dropping it. */
bool tdb_h5_has_attribute(const tdb_member *m, const char *name);
void tdb_h5_forget_attribute(tdb_member *m, const char *name);

/* What a path from the group leads to; NULL if nothing, or if `group` is NULL. */
tdb_member *tdb_h5_child(const tdb_member *group, const char *path);

/* The first member under the group, at any depth, that follows `m`, or the first of all for NULL.
 */
tdb_member *tdb_h5_next_under(const tdb_member *group, tdb_member *m);

/* Whether the group is a sparse tensor as AnnData, 10x Genomics, h5sparse or MATLAB write one. Its
 * parts are then marked as taken. */
bool tdb_h5_take_sparse(const tdb_member *group);

/* The value of such a group, whose attributes lose those that only describe its form. */
tdb_expr *tdb_h5_sparse_value(tdb_member *group, bool transposed);
