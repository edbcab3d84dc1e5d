/* A whole file as bytes. A pipe or a gzipped file first goes to a temporary file. */
#pragma once

#include "base/bytes.h"
#include "base/job.h"

enum { TDB_INPUT_PADDING = 1 << 16 }; /* zero bytes that follow, so that parsers may look ahead */

typedef struct tdb_input {
    const char *path; /* for messages */
    bool standard;
    tdb_bytes bytes;
    int descriptor; /* of a file that holds just those bytes */
    bool is_folder; /* so it has only a path */
} tdb_input;

bool tdb_is_folder(const char *path);
tdb_status tdb_input_open(tdb_job *job, const char *path, tdb_input *input);
void tdb_input_close(tdb_input *input);

/* For text: convert the bytes if they start with the byte-order mark of UTF-16. */
tdb_status tdb_input_to_utf8(tdb_job *job, tdb_input *input);

/* Inflate all of `packed`, a bare deflate stream or one `in_zlib_form`, to exactly `size` bytes. */
bool tdb_inflate(tdb_bytes packed, bool in_zlib_form, void *out, size_t size);

/* The length of `path` without a final ".gz". */
size_t tdb_length_without_gz(const char *path);
