/* Outside formats. The files beside this one serve them all, and the folders hold the formats:
 *
 *   binary/  .npy, .npz, .safetensors and bare bytes
 *   text/    Matrix Market and FROSTT, and lines of numbers in general
 *   anndata/, tenx/  single-cell data, on top of hdf5/ and text/
 *   zarr/, csv/, hdf5/, netcdf/
 *   subprocess/  where the libraries of the last two read a file
 *
 * A format is a tdb_format, and a row in formats.c. */
#pragma once

#include "format/export.h"
#include "format/import.h"
#include "format/output.h"

/* Turns each array of importer->input into an expression, for tdb_importer_store(). */
typedef tdb_status tdb_reader(tdb_importer *importer);

/* Pulls blocks or entries from the values, and sends their bytes to the output. */
typedef tdb_status tdb_writer(tdb_output *output, const tdb_exported *exported);

typedef enum tdb_format_trait {
    TDB_HOLDS_SEVERAL = 1,           /* tensors, by name */
    TDB_WRITER_SEEKS = 2,            /* so its output is always a plain file */
    TDB_NAMES_ARE_PATHS = 4,         /* so one such as "../a" is refused */
    TDB_IS_TABLE = 8,                /* it takes the import options for tables */
    TDB_IS_TEXT = 16,                /* so it may go to a terminal */
    TDB_HOLDS_TEXT = 1 << 12,        /* its writer takes values of dtype str */
    TDB_HOLDS_COORDINATES = 1 << 13, /* so those of the values are added to them */
    TDB_SPARSE_GOES_ALONE = 1 << 14, /* or its usual reader would not take the file */
    TDB_READS_FOLDERS = 1 << 15,
    TDB_WRITES_FOLDERS = 1 << 16, /* unless the name is that of a zip archive, or "-" */
    TDB_SHOWS_TIMES = 1 << 17,    /* its reader finds them without reading the other arrays */
    TDB_IS_CONTAINER = TDB_HOLDS_SEVERAL | TDB_WRITER_SEEKS | TDB_NAMES_ARE_PATHS
} tdb_format_trait;

typedef struct tdb_format {
    const char *name, *extensions; /* "mtx", ".mtx .mm" */
    tdb_reader *read;              /* either of these may be NULL */
    tdb_writer *write;
    unsigned traits;
} tdb_format;

/* import.c: have a reader store its arrays. Then end the importer, which returns `status`, and
 * takes care that a transaction has all of them or none. */
tdb_status tdb_importer_run(tdb_importer *importer, tdb_reader *read);
tdb_status tdb_importer_end(tdb_importer *importer, tdb_status status);

/* Both, for the file at `path`. */
tdb_status tdb_importer_read(tdb_importer *importer, const char *path);

/* export.c: whether the names suit a format that holds several. */
tdb_status tdb_exported_check_names(const tdb_format *format, tdb_exported *exported);

/* By `name`, or if that is NULL by the extension of `path`. */
tdb_status tdb_format_find(const char *path, const char *name, const tdb_format **format);
