/* Outside formats. Each is one file in this folder and one row in formats.c. A reader turns the
 * file's arrays into expressions and hands them to tdb_importer_store(); a writer pulls blocks from
 * expressions and sends bytes to an output. */
#pragma once

#include "exec/exec.h"

/* input.c: a whole file as bytes. A pipe is first copied to a temporary file. */
typedef struct tdb_input {
    const char *path; /* for messages */
    tdb_bytes bytes;
} tdb_input;

tdb_status tdb_input_open(tdb_job *job, const char *path, tdb_input *input);
void tdb_input_close(tdb_input *input);

/* output.c: a file that appears whole or not at all. */
typedef struct tdb_output {
    const char *path;
    int descriptor;
    char *final, *temporary; /* NULL when writing straight to a pipe or a device */
} tdb_output;

tdb_status tdb_output_open(const char *path, tdb_output *output);
tdb_status tdb_output_write(tdb_output *output, const void *data, size_t size);

/* The elements of `x` in row-major order. */
tdb_status tdb_output_elements(tdb_output *output, tdb_expr *x);

/* Put the file in place if `status` is TDB_OK, and otherwise remove it. */
tdb_status tdb_output_close(tdb_output *output, tdb_status status);

/* import.c */
typedef struct tdb_importer {
    tdb_txn *txn;
    const tdb_import_options *options;
    tdb_input input;
    size_t stored;
} tdb_importer;

/* Store one of the file's arrays as the options say. `name` is NULL if the format has no names. */
tdb_status tdb_importer_store(tdb_importer *importer, const char *name, tdb_expr *x);

typedef struct tdb_exported {
    size_t count;
    const char *const *names;
    tdb_expr *const *values;
} tdb_exported;

typedef struct tdb_format {
    const char *name, *extensions;
    bool holds_several;
    tdb_status (*read)(tdb_importer *importer);
    tdb_status (*write)(tdb_output *output, const tdb_exported *exported);
} tdb_format;

/* formats.c: by `name`, or if that is NULL by the extension of `path`. */
tdb_status tdb_format_find(const char *path, const char *name, const tdb_format **format);

/* npy.c. tdb_npy_parse() borrows the bytes; `dtype` is the one that the user asked for. */
tdb_expr *tdb_npy_parse(tdb_txn *txn, tdb_bytes bytes, tdb_dtype dtype);
tdb_status tdb_npy_read(tdb_importer *importer);
tdb_status tdb_npy_write(tdb_output *output, const tdb_exported *exported);
