/* AnnData's .h5ad files, and the dataset that they become, which 10x Genomics' files share.
 *
 *  1. A tensor has the path of its element. The index of `obs`, `var` or `raw/var` is the tensor of
 *     that name, and so the coordinate of its dimension.
 *  2. A column is one tensor, whatever its encoding. What its values cannot tell is in attributes:
 *     `encoding-type`, `original_dtype`, `categories` and `ordered`.
 *  3. What has no cells is in the attributes of groups: `column-order`, and in uns/ the lists of
 *     paths `none-keys` and `empty-keys`. */
#pragma once

#include "format/hdf5/read.h"

/* slots.c */

typedef enum tdb_anndata_axis { TDB_OBS, TDB_VAR, TDB_RAW_VAR, TDB_ANNDATA_AXES } tdb_anndata_axis;

/* The path of each one's data frame. Its last step is the dimension. */
extern const char *const tdb_anndata_frames[TDB_ANNDATA_AXES];

/* A place for arrays whose first axes are aligned. */
typedef struct tdb_slot {
    const char *path; /* of the one array, or ending in '/' */
    int aligned;
    tdb_anndata_axis axes[2];
    bool has_more_axes; /* and may be a data frame */
    bool is_measured;   /* it is X, or like it */
} tdb_slot;

/* The slot that a path lies in, which for an index is that of its columns; or NULL. */
const tdb_slot *tdb_slot_of(const char *path);

/* The axis whose index the path is, or -1. */
int tdb_anndata_index_axis(const char *path);

/* store.c. The dataset lies in `group`, which is "" or ends in '/', and item->name is within it. */

bool tdb_anndata_wants(tdb_importer *importer, const char *group, const char *path);

/* Name the item's axes and have it stored. Indexes must come last, since the others bring them. */
tdb_status tdb_anndata_store(tdb_importer *importer, const char *group, tdb_item item);

/* The stored tensor that an append would extend; NULL if there is none. */
tdb_status tdb_anndata_stored(tdb_importer *importer, const char *group, const char *path,
                              tdb_expr **stored);

/* The same as storing, for the index of the cells, which comes last of all. */
tdb_status tdb_anndata_store_cells(tdb_importer *importer, const char *group, tdb_item cells,
                                   bool has_sample_column);

/* read.c */
bool tdb_is_marked_anndata(const tdb_outline *outline);
tdb_status tdb_anndata_import(tdb_outline *outline);
tdb_reader tdb_anndata_read;

/* Paths within uns that have no tensor. */
typedef TDB_LIST(const char *) tdb_uns_keys;

/* replace.c: if the import replaces, drop what its entries no longer have, and add the stored keys
 * that stay to the two lists. All but the indexes must have been handed to the importer. */
tdb_status tdb_anndata_replace(const tdb_member *root, tdb_uns_keys *nones, tdb_uns_keys *empties);

/* read_columns.c: the value of an element that has several arrays. Each adds to its attributes. */
tdb_expr *tdb_anndata_categorical(tdb_member *codes, tdb_member *categories, bool ordered,
                                  tdb_attributes *attributes);
tdb_expr *tdb_anndata_nullable(tdb_member *values, tdb_member *mask, tdb_attributes *attributes);
