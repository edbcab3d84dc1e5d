/* Room for an intermediate result: memory while the budget lasts, else a temporary file. */
#pragma once

#include "base/job.h"

/* All zero is empty. The contents start undefined. */
typedef struct tdb_spill {
    char *data;
    size_t size;
    tdb_job *charged; /* NULL if it is not in memory */
} tdb_spill;

tdb_status tdb_spill_create(tdb_job *job, int64_t size, tdb_spill *spill);
void tdb_spill_free(tdb_spill *spill);

/* A file without a name: beside the store if that is allowed, else in TMPDIR. */
tdb_status tdb_temporary_file(const tdb_job *job, int *descriptor);

/* TDB_EFULL if `size` bytes cannot fit on the disk that holds `descriptor`. */
tdb_status tdb_check_room(int descriptor, int64_t size, const char *what);

/* write() until all is written. `what` names the file in a message. */
tdb_status tdb_write_all(int descriptor, const void *data, size_t size, const char *what);

/* Returned by value, for use among the arguments of a message: "1.5 GB". */
typedef struct tdb_size_text {
    char text[32];
} tdb_size_text;

tdb_size_text tdb_size_format(double bytes);
