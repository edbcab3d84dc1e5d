/* Where an object is, and what proves the right to it. */
#pragma once

#include "base/memory.h"
#include "base/text.h"

/* What the AWS variables and files say. Each is NULL if they do not. */
typedef struct tdb_aws {
    const char *key, *secret, *token;
    const char *region, *endpoint, *certificates;
} tdb_aws;

tdb_status tdb_aws_read(tdb_arena *arena, tdb_aws *aws);

typedef struct tdb_location {
    const char *name;    /* for messages: without its query, which may be a secret */
    const char *url;     /* http or https */
    const char *in_s3;   /* "bucket/key", or NULL */
    const char *trusted; /* a file of certificates; NULL for libcurl's own */
    tdb_aws aws;         /* all NULL unless it is in S3 */
    double timeout;      /* seconds without a byte, after which an attempt has failed */
    tdb_arena arena;
} tdb_location;

/* Free it whether or not this succeeds. `timeout` is as in tdb_options. */
tdb_status tdb_location_parse(const char *url, double timeout, tdb_location *location);
void tdb_location_free(tdb_location *location);

/* S3 names a bucket's region when it is asked in another. Whether that changes the location. */
bool tdb_location_move(tdb_location *location, const char *region);

/* Add `size` bytes as a part of a URL. */
void tdb_text_escape_url(tdb_text *text, const char *chars, size_t size);
