/* Room for an intermediate result: memory while the budget lasts, else a temporary file. */
#pragma once

#include "base/job.h"

/* All zero is empty. The contents start undefined. */
typedef struct tdb_spill {
    char *data;
    size_t size;
    tdb_job *job;
    tdb_medium medium;
} tdb_spill;

/* Whether a spill of this size would be in memory, after others of `pending` bytes there. */
bool tdb_spill_fits(const tdb_job *job, int64_t pending, int64_t size);

tdb_status tdb_spill_create(tdb_job *job, int64_t size, tdb_spill *spill);

/* Have it hold at least `size` bytes, keeping the first `used`. It moves, and doubles at least. */
tdb_status tdb_spill_reserve(tdb_job *job, tdb_spill *spill, size_t used, size_t size);
void tdb_spill_free(tdb_spill *spill);
