/* Zip archives, through libzip. */
#pragma once

#include "format/format.h"

/* An archive in memory. */
typedef struct tdb_zip {
    tdb_job *job;
    tdb_bytes bytes;
    size_t position; /* of libzip in those */
    struct zip *archive;
    int64_t count;
} tdb_zip;

tdb_status tdb_zip_open(tdb_job *job, tdb_bytes bytes, tdb_zip *zip);
void tdb_zip_close(tdb_zip *zip);

const char *tdb_zip_name(const tdb_zip *zip, int64_t index);
int64_t tdb_zip_find(const tdb_zip *zip, const char *name); /* negative if there is none */

/* Where a member lies in the archive, for a reader that inflates and checks it on any thread. */
typedef struct tdb_zip_extent {
    tdb_bytes bytes;
    bool is_deflated;
    size_t size; /* once it is inflated */
    uint32_t crc;
} tdb_zip_extent;

bool tdb_zip_is_compressed(const tdb_zip *zip, int64_t index);
tdb_status tdb_zip_locate(tdb_zip *zip, int64_t index, tdb_zip_extent *extent);

/* A member's checked bytes: within the archive's if they are not compressed, else in `spill`. */
typedef struct tdb_zip_member {
    int64_t index; /* negative for none */
    tdb_bytes bytes;
    tdb_spill spill;
} tdb_zip_member;

/* Fetch several members at once. Free their spills, also after a failure. */
tdb_status tdb_zip_fetch(tdb_zip *zip, size_t count, tdb_zip_member *members);

/* A member to write: `head`, and then the elements of the dense `value` unless that is NULL. */
typedef struct tdb_zip_part {
    const char *name;
    tdb_bytes head;
    tdb_expr *value;
} tdb_zip_part;

tdb_status tdb_zip_write(tdb_output *output, size_t count, const tdb_zip_part *parts);
