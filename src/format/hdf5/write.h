/* Writing the objects of an HDF5 file, by their paths. The groups above one are made as need be.
 * libhdf5's lock is held only within these calls, and not while they evaluate. */
#pragma once

#include "format/format.h"
#include "format/hdf5/hdf5.h"

typedef struct tdb_h5_file {
    tdb_output *output;
    tdb_arena *arena;
    hid_t handle, links;
} tdb_h5_file;

/* objects.c */

typedef tdb_status tdb_h5_file_fn(const tdb_h5_file *file, const tdb_exported *exported);
tdb_status tdb_h5_write_file(tdb_output *output, const tdb_exported *exported,
                             tdb_h5_file_fn *fill);

bool tdb_h5_exists(const tdb_h5_file *file, const char *path);
tdb_status tdb_h5_add_group(const tdb_h5_file *file, const char *path);

/* "" is the root. Of two attributes with one name, the one that is written first counts. */
tdb_status tdb_h5_annotate(const tdb_h5_file *file, const char *path, const tdb_attributes *list);

/* A dataset of every cell. h5py cannot read bfloat16, so that is widened to float32. */
tdb_status tdb_h5_add_array(const tdb_h5_file *file, const char *path, tdb_expr *x);

/* A dataset with a field for each of these vectors, which have one length. */
tdb_status tdb_h5_add_records(const tdb_h5_file *file, const char *path, size_t count,
                              const char *const *names, tdb_expr *const *fields);

/* A dataset that is filled a box at a time. Close it, even after a failure. */
typedef struct tdb_h5_dataset {
    const tdb_h5_file *file;
    hid_t handle, memory; /* the type of what it is given */
    tdb_h5_scope scope;
} tdb_h5_dataset;

tdb_status tdb_h5_dataset_create(tdb_h5_dataset *d, const tdb_h5_file *file, const char *path,
                                 tdb_dtype dtype, int rank, const int64_t *shape);
tdb_status tdb_h5_dataset_write(const tdb_h5_dataset *d, int rank, const int64_t *start,
                                const int64_t *count, const void *cells);
tdb_status tdb_h5_dataset_close(tdb_h5_dataset *d, tdb_status status);

/* sparse_write.c: a group as AnnData has for a sparse matrix. Its first two encodings are
 * AnnData's; the third has the coordinates, a row for each axis. The last is the first where that
 * suits. */
typedef enum tdb_h5_sparse_form {
    TDB_H5_CSR,
    TDB_H5_CSC,
    TDB_H5_COO,
    TDB_H5_ANY_FORM
} tdb_h5_sparse_form;

/* The form that `form` comes to for so many entries, its encoding, and the dtype of its indices. */
typedef struct tdb_h5_sparse_layout {
    tdb_h5_sparse_form form;
    const char *encoding;
    tdb_dtype index_dtype;
} tdb_h5_sparse_layout;

tdb_h5_sparse_layout tdb_h5_lay_out_sparse(const tdb_expr *x, int64_t count,
                                           tdb_h5_sparse_form form);

tdb_status tdb_h5_add_sparse(const tdb_h5_file *file, const char *path, tdb_expr *x,
                             tdb_h5_sparse_form form);

/* Give an object the attributes by which AnnData says what it is. */
tdb_status tdb_h5_mark(const tdb_h5_file *file, const char *path, const char *type,
                       const char *version);

/* write.c: add the attribute by which HDF5 labels axes, if any has a name. */
tdb_status tdb_h5_add_dims(const tdb_expr *x, tdb_attributes *list);
