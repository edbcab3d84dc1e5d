/* Zarr. Reading makes the outline that an HDF5 file of the same groups and arrays would have, so
 * the rules for CF, sparse groups and AnnData are those of hdf5/ and anndata/.
 *
 *   store.h   keys and objects, in a folder or an archive
 *   codecs.h  data types, compressors and filters
 *   array.h   an array's metadata, chunks and cells
 *   writer.h  exporting Zarr 3 */
#pragma once

#include <stdio.h>

#include "format/format.h"

tdb_reader tdb_zarr_read;

/* Whether the folder has Zarr's metadata, or its extension. */
bool tdb_is_zarr_folder(const char *path);

/* xarray needs a name for every axis. This is the one that our backend makes up. */
typedef struct tdb_zarr_dim {
    char text[TDB_MAX_NAME + 32];
} tdb_zarr_dim;

static inline tdb_zarr_dim tdb_zarr_default_dim(const char *array, int axis)
{
    tdb_zarr_dim dim;
    snprintf(dim.text, sizeof dim.text, "%s_dim_%d", array + tdb_group_length(array), axis);
    return dim;
}
