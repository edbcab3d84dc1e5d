/* One try at a transfer: a request as libcurl takes it, and what to make of the outcome. */
#pragma once

#include "net/curl.h"
#include "net/transfer.h"

typedef struct tdb_attempt {
    tdb_transfer *transfer;
    CURL *handle; /* whose private pointer is the transfer */
    struct curl_slist *headers;
    tdb_response response;
    int64_t from;      /* the bytes that had arrived before it */
    int64_t moved;     /* either way, */
    double last_moved; /* and when that last grew */
    tdb_error refusal; /* of a reply, by us */
    char complaint[CURL_ERROR_SIZE];
} tdb_attempt;

/* Sets transfer->attempt, which is to be freed whether or not this succeeds. */
tdb_status tdb_attempt_create(tdb_transfer *transfer);
void tdb_attempt_free(tdb_attempt *attempt);

/* For a failure, `weight` is how many of a transfer's tries it uses up. */
enum { TDB_TRIES = 6 };
tdb_status tdb_attempt_judge(const tdb_attempt *attempt, CURLcode code, int *weight);
