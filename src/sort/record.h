/* What is sorted: records of some keys and a payload, which come and go as columns. */
#pragma once

#include "tensordb.h"

/* An index on each axis, and a value. */
enum { TDB_MOST_KEYS = TDB_MAX_RANK + 1 };

typedef enum tdb_sort_key_kind {
    TDB_SORT_INDEX, /* an int64 below `length` */
    /* An index that needs no column when added: the record's place in the input. As the last key,
     * it makes the sort stable. */
    TDB_SORT_POSITION,
    TDB_SORT_ASCENDING, /* a value of `dtype`, in NumPy's order; see keys.h */
    TDB_SORT_DESCENDING
} tdb_sort_key_kind;

typedef struct tdb_sort_key {
    tdb_sort_key_kind kind;
    int64_t length;
    tdb_dtype dtype;
} tdb_sort_key;

/* What becomes of records whose keys are all equal. */
typedef enum tdb_duplicates {
    TDB_DUPLICATES_NONE,   /* there are none */
    TDB_DUPLICATES_LAST,   /* in order of adding, which must be from one thread */
    TDB_DUPLICATES_SUM,    /* their payloads are added up; integers wrap */
    TDB_DUPLICATES_CHECKED /* likewise, and overflow is TDB_ERANGE */
} tdb_duplicates;

typedef struct tdb_record_type {
    int key_count; /* at least 1; the first key is the most significant */
    tdb_sort_key keys[TDB_MOST_KEYS];
    size_t payload_size; /* any, or 0 */
    tdb_duplicates duplicates;
    tdb_dtype sum_dtype; /* of a payload that is added up */
} tdb_record_type;

typedef struct tdb_record_columns {
    size_t count;
    void *keys[TDB_MOST_KEYS];
    void *payloads;
    int64_t first_position; /* when adding, for TDB_SORT_POSITION */
} tdb_record_columns;
