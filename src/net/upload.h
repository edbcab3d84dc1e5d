/* Writing an object to S3 in parts. It appears whole or not at all, and never replaces another. */
#pragma once

#include "net/transfer.h"

typedef struct tdb_upload tdb_upload;

/* Close *upload whether or not this succeeds. `timeout` is as in tdb_options. */
tdb_status tdb_upload_begin(const char *url, int64_t size, double timeout, tdb_job *job,
                            tdb_upload **upload);
tdb_status tdb_upload_write(tdb_upload *upload, tdb_bytes bytes);
tdb_status tdb_upload_finish(tdb_upload *upload);

/* Has the server drop the parts, unless the upload was finished. */
void tdb_upload_close(tdb_upload *upload);
