/* HDF5, through libhdf5, which is opened at first use. NetCDF-4 files are HDF5 too. */
#pragma once

#include <hdf5.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"

/* These make the library's constants call it directly, which would link it. */
#undef H5CHECK
#undef H5OPEN
#define H5CHECK
#define H5OPEN

/* clang-format off */
#define TDB_H5_FUNCTIONS(X) \
    X(H5open) X(H5free_memory) X(H5Eset_auto2) X(H5Ewalk2) X(H5Idec_ref) X(H5Iget_type) \
    X(H5Dwrite_chunk) X(H5Dset_extent) \
    X(H5Fopen) X(H5Fcreate) X(H5Fclose) X(H5Oopen) X(H5Gcreate2) X(H5Lvisit) X(H5Lexists) \
    X(H5Rcreate) X(H5Pcreate) X(H5Pset_fapl_core) X(H5Pset_file_image) X(H5Pset_char_encoding) \
    X(H5Pset_file_image_callbacks) X(H5Pset_libver_bounds) X(H5Pget_layout) X(H5Pget_chunk) \
    X(H5Pget_external_count) X(H5Pget_nfilters) X(H5Pget_filter2) X(H5Zfilter_avail) \
    X(H5Screate_simple) X(H5Sget_simple_extent_ndims) X(H5Sget_simple_extent_dims) \
    X(H5Sget_simple_extent_npoints) X(H5Sselect_hyperslab) X(H5Dcreate2) X(H5Dread) X(H5Dwrite) \
    X(H5Dget_type) X(H5Dget_space) X(H5Dget_create_plist) X(H5Dget_offset) X(H5Dread_chunk) \
    X(H5Dget_chunk_storage_size) X(H5Aiterate2) X(H5Aopen) X(H5Acreate2) X(H5Aread) X(H5Awrite) \
    X(H5Aexists) X(H5Aget_type) X(H5Aget_space) X(H5Tcopy) X(H5Tcreate) X(H5Tinsert) X(H5Tequal) \
    X(H5Tenum_create) X(H5Tenum_insert) X(H5Tvlen_create) X(H5Tget_class) X(H5Tget_size) \
    X(H5Tget_sign) X(H5Tget_nmembers) X(H5Tget_member_name) X(H5Tget_member_type) \
    X(H5Tget_native_type) X(H5Tget_ebias) X(H5Tis_variable_str) X(H5Tget_strpad) X(H5Tset_size) \
    X(H5Tset_cset) X(H5Tset_fields) X(H5Tset_ebias) X(H5Dget_storage_size) X(H5Dopen2) \
    X(H5Pset_chunk_cache) X(H5Dget_num_chunks) X(H5Dget_chunk_info) X(H5Dget_chunk_info_by_coord) \
    X(H5Fget_create_plist) X(H5Pget_userblock) X(H5Zregister) X(H5allocate_memory) \
    X(H5Tget_member_index) X(H5Tget_array_ndims) X(H5Tget_array_dims2) X(H5Tget_super) \
    X(H5Tarray_create2) X(H5Pget_virtual_vspace) X(H5Pset_create_intermediate_group)
/* clang-format on */
#define TDB_H5_POINTER(name) __typeof__(name) *name;

extern struct tdb_h5 {
    TDB_H5_FUNCTIONS(TDB_H5_POINTER)
    const hid_t *numbers[TDB_DTYPE_COUNT]; /* the types that it has ready */
    const hid_t *string, *reference, *file_access, *dataset_access, *link_creation;
} tdb_h5;

/* library.c */

/* Neither libhdf5 nor libnetcdf may be used by two threads at once, or be in use during a fork().
 * So one lock is held from entering, if that succeeds, to leaving. Nothing that may call back to
 * the caller is done under it: pause for that. */
tdb_status tdb_h5_enter(void);
tdb_status tdb_h5_leave(tdb_status status);
void tdb_h5_pause(void);
void tdb_h5_resume(void);

/* Add the library's account of its latest failure to the message. */
tdb_status tdb_h5_explain(tdb_status status);

/* Handles that are closed together; all zero is empty. A negative one, a failure, may be kept too:
 * the library refuses it in turn, so that a chain of calls needs one check. */
typedef struct tdb_h5_scope {
    hid_t handles[24];
    size_t count;
} tdb_h5_scope;

hid_t tdb_h5_keep(tdb_h5_scope *scope, hid_t handle);
tdb_status tdb_h5_release(tdb_h5_scope *scope, tdb_status status);

/* types.c */

/* The type that holds `dtype` in memory, as h5py would have it. TDB_AUTO stands for strings. */
hid_t tdb_h5_type(tdb_h5_scope *scope, tdb_dtype dtype);

/* The dtype of a file's type, and in *memory the type to read it as. If there is none, TDB_AUTO,
 * and in *what a word or two for what it holds. */
tdb_dtype tdb_h5_dtype(tdb_h5_scope *scope, hid_t type, hid_t *memory, const char **what);
