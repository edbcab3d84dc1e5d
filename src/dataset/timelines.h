/* Times that have been in order stay so. A part is always written at the end, and then the cells
 * that are out of place are moved: once, however many parts were appended together. */
#pragma once

#include "dataset/attributes.h"
#include "expr/expr.h"

/* Whether a dimension is time, by its name or its coordinate. Either may be NULL. */
bool tdb_is_time_dimension(const char *dim, const tdb_attributes *of_index);

/* The dimensions of time that have grown. All zero is none. */
typedef struct tdb_timelines {
    tdb_arena arena;
    struct tdb_timeline *first;
} tdb_timelines;

/* Add those of a dataset that has been written. */
tdb_status tdb_timelines_note(tdb_timelines *timelines, const tdb_dataset *dataset);

/* Put each in order, unless `status` is a failure, and free them. */
tdb_status tdb_timelines_end(tdb_timelines *timelines, tdb_txn *txn, tdb_status status);

/* The first and last time of a part, roughly, in a unit that all parts share. */
typedef struct tdb_time_span {
    bool known;
    double first, last;
} tdb_time_span;

/* Of a dataset that has only been described, along the dimension that an append would extend. */
tdb_status tdb_time_span_find(tdb_dataset *dataset, tdb_time_span *span);
