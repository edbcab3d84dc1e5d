/* The rows that a copy of a store takes, in order: its snapshots, and the records that they or the
 * published version see. */
#pragma once

#include "store/internal.h"

typedef struct tdb_kept_row {
    tdb_row row;     /* whose value is yet to be checked */
    uint64_t keeper; /* the oldest snapshot that sees an old record; otherwise TDB_NO_NUMBER */
} tdb_kept_row;

typedef struct tdb_sieve {
    tdb_records *source;
    tdb_numbers named;
    tdb_row next;
    uint64_t rows, bytes; /* that it has looked at */
    /* Of the key whose records it is at. */
    tdb_bytes key;
    uint64_t superseded; /* the version of the record before, or TDB_NO_NUMBER */
    TDB_LIST(tdb_kept_row) waiting;
    size_t ready, given; /* of those */
} tdb_sieve;

/* Close it whether or not this succeeds. */
tdb_status tdb_sieve_open(tdb_sieve *sieve, tdb_records *source);
void tdb_sieve_close(tdb_sieve *sieve);

/* After the last, kept->row.found is false. */
tdb_status tdb_sieve_next(tdb_sieve *sieve, tdb_kept_row *kept);
tdb_status tdb_sieve_report(const tdb_sieve *sieve, const char *stage);
