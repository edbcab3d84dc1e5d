/* The external sort, for any records. Buffers are roughly sorted into runs, which go in a spill
 * list; reading a range of keys takes its slice of each run and sorts those together in cache.
 *
 *  1. Any number of threads may add, until finishing. After that any number may read, in any order,
 *     and reading changes nothing but scratch memory.
 *  2. The ranges ascend, and hold each key once. So records that may tie are either combined, or
 *     told apart by a last key, such as their position.
 *  3. Where the ranges are cut depends on the keys and the budget, and not on the order of
 *     adding or the number of threads. Only the rounding of a sum of duplicates does.
 *  4. Memory and temporary space stay within tdb_record_sorter_cost(), on any number of threads.
 *     The cuts come from a sample of the keys, so a range's size has only a statistical bound.
 */
#pragma once

#include "base/job.h"
#include "sort/layout.h"

typedef struct tdb_record_sorter tdb_record_sorter;

/* `batch` is how many records the reader likes at a time. A range has about 2 to 16 batches. */
tdb_status tdb_record_sorter_create(tdb_job *job, const tdb_record_type *type, int64_t batch,
                                    tdb_record_sorter **sorter);
void tdb_record_sorter_free(tdb_record_sorter *sorter); /* accepts NULL */

tdb_status tdb_record_sorter_add(tdb_record_sorter *sorter, const tdb_record_columns *columns);
tdb_status tdb_record_sorter_finish(tdb_record_sorter *sorter);

/* Records added, duplicates included. */
int64_t tdb_record_sorter_count(const tdb_record_sorter *sorter);
const tdb_record_layout *tdb_record_sorter_layout(const tdb_record_sorter *sorter);

/* How many ranges there are, which is at least 1, and about how many records each has. */
int64_t tdb_record_sorter_ranges(const tdb_record_sorter *sorter);
int64_t tdb_record_sorter_typical(const tdb_record_sorter *sorter);

/* The packed key at which range `index` starts and the one before ends; NULL at both ends. */
const uint64_t *tdb_record_sorter_bound(const tdb_record_sorter *sorter, int64_t index);

/* The records of a range, in scratch; or those in [low, high), which spans a few at most. */
tdb_status tdb_record_sorter_read(const tdb_record_sorter *sorter, int64_t range,
                                  tdb_record_columns *out);
tdb_status tdb_record_sorter_read_between(const tdb_record_sorter *sorter, const uint64_t *low,
                                          const uint64_t *high, tdb_record_columns *out);

/* The most bytes that sorting `count` records holds. */
typedef struct tdb_sort_cost {
    int64_t adding;  /* memory, until finishing */
    int64_t runs;    /* until freeing: in memory while tdb_job_can_hold(), and else on disk */
    int64_t reading; /* scratch memory, for each thread that reads a range */
} tdb_sort_cost;

tdb_sort_cost tdb_record_sorter_cost(const tdb_job *job, const tdb_record_type *type, int64_t batch,
                                     int64_t count);
