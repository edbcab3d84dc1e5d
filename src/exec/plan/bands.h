/* A task of a sparse pass, spread over many threads. Large states leave room for only a few tasks.
 * So ranges are read side by side, and their entries dealt into bands of the last axis; and then
 * the bands, which share no output, are taken side by side. Each output still gets its entries in
 * order, so its bits are those that one thread would give. */
#pragma once

#include "base/job.h"
#include "sparse/sorted.h"

/* Whether that would beat one thread for each of so many tasks. */
bool tdb_bands_pay(const tdb_job *job, const tdb_sorted *entries, int64_t tasks);

/* Visit the ranges from `first` to `end`. Visits that run at once have no column in common. */
tdb_status tdb_each_band(tdb_job *job, const tdb_sorted *entries, int64_t first, int64_t end,
                         tdb_columns_fn *visit, void *context);
