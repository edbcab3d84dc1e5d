/* HTTP requests. One thread of the process runs them all, many at once, over connections that it
 * keeps.
 *
 *  1. A transfer belongs to that thread from tdb_transfer_start() until it is done. Its owner may
 *     meanwhile look only at `arrived` and `done`, and must call tdb_transfer_end() once.
 *  2. What may pass is tried again, after a pause that doubles. A range goes on where it broke off.
 *  3. `take` is given each byte of a range once and in order, and only from a reply that says that
 *     it has that range. */
#pragma once

#include <sys/queue.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/job.h"
#include "net/location.h"

typedef struct tdb_extent {
    int64_t offset, size;
} tdb_extent;

/* What is used of a reply. Absent headers are empty. */
typedef struct tdb_response {
    long code;
    int64_t first, total; /* the offset of its body, and the object's size; or -1 */
    char etag[256], modified[64];
    char region[64], upload[64]; /* S3's own header, and the one that marks an upload as ours */
    char text[4096];             /* the start of a body that `take` does not get */
} tdb_response;

typedef struct tdb_transfer tdb_transfer;

struct tdb_transfer {
    const tdb_location *location;
    const char *method, *query, *header; /* each may be NULL; the first is then GET */
    tdb_bytes body;
    bool once;              /* and briefly, since the caller is on its way out */
    tdb_response *response; /* unless NULL, gets the last reply */

    tdb_extent range; /* unless it is empty; it may reach past the object's end */
    tdb_status (*take)(tdb_transfer *transfer, const tdb_response *response, tdb_bytes bytes);

    atomic_int_fast64_t arrived; /* bytes that were taken */
    atomic_bool done;

    /* For the network's thread. */
    TAILQ_ENTRY(tdb_transfer) link;
    struct tdb_attempt *attempt; /* unless it waits for one */
    bool canceled;
    int failures; /* since the last byte arrived */
    double not_before;
    tdb_status status;
    char *message;
};

tdb_status tdb_transfer_start(tdb_transfer *transfer);

/* Wait until so many bytes have arrived or it is done, and put it ahead of others. `job`, unless
 * NULL, can cancel the waiting. */
tdb_status tdb_transfer_await(tdb_transfer *transfer, tdb_job *job, int64_t bytes);

/* Stop it if it is not done. */
void tdb_transfer_end(tdb_transfer *transfer);

/* All three. */
tdb_status tdb_transfer_run(tdb_transfer *transfer, tdb_job *job);

/* The text of the first element `name` in the XML of S3's replies; empty if there is none. */
tdb_bytes tdb_response_element(const tdb_response *response, const char *name);
