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
void tdb_spill_free(tdb_spill *spill);
