/* Entries in any order to sorted ones, by the external sort, whose invariants hold here too. */
#pragma once

#include "sort/sorter.h"
#include "sparse/sorted.h"

typedef struct tdb_sorter tdb_sorter;

/* The rank is at least 1. */
tdb_status tdb_sorter_create(tdb_job *job, tdb_dtype dtype, int rank, const int64_t *shape,
                             tdb_duplicates duplicates, tdb_sorter **sorter);

/* Threads may add at once. A coordinate outside the shape is TDB_EINDEX. */
tdb_status tdb_sorter_add(tdb_sorter *sorter, const tdb_columns *columns);

tdb_status tdb_sorter_finish(tdb_sorter *sorter);
const tdb_sorted *tdb_sorter_result(const tdb_sorter *sorter);

/* Entries added, duplicates included. */
int64_t tdb_sorter_count(const tdb_sorter *sorter);
void tdb_sorter_free(tdb_sorter *sorter); /* accepts NULL */

tdb_sort_cost tdb_sorter_cost(const tdb_job *job, tdb_dtype dtype, int rank, const int64_t *shape,
                              int64_t entries);
