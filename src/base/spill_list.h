/* Many intermediate pieces: in memory while the budget lasts, and then in temporary files. */
#pragma once

#include "base/job.h"
#include "base/memory.h"

/* The kernel lets one thread at a time write to a file, so those that put at once have one each. */
enum { TDB_MOST_SPILL_FILES = 8 };

typedef struct tdb_spill_file {
    int descriptor; /* until it is mapped */
    atomic_int writers;
    int64_t size;
    char *map;
} tdb_spill_file;

typedef struct tdb_spill_item {
    char *data;           /* for those in a file, set by sealing */
    tdb_spill_file *file; /* or NULL */
    int64_t offset;
    size_t size;
} tdb_spill_item;

typedef struct tdb_spill_list {
    tdb_job *job;
    pthread_mutex_t mutex;
    TDB_LIST(tdb_spill_item) items;
    int file_count;
    tdb_spill_file files[TDB_MOST_SPILL_FILES];
} tdb_spill_list;

void tdb_spill_list_init(tdb_spill_list *list, tdb_job *job);

/* Keep a copy, aligned for any element, as item *number. Threads may put at once. */
tdb_status tdb_spill_list_put(tdb_spill_list *list, const void *data, size_t size, size_t *number);

/* End putting, and make every item readable. */
tdb_status tdb_spill_list_seal(tdb_spill_list *list);
void tdb_spill_list_free(tdb_spill_list *list);
