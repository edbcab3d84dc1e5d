/* Many intermediate pieces: in memory while the budget lasts, and then in one temporary file. */
#pragma once

#include "base/job.h"
#include "base/memory.h"

typedef struct tdb_shelf_item {
    char *data;     /* for those in the file, set by sealing */
    int64_t offset; /* in the file, or -1 */
    size_t size;
} tdb_shelf_item;

typedef struct tdb_shelf {
    tdb_job *job;
    pthread_mutex_t mutex;
    TDB_LIST(tdb_shelf_item) items;
    int descriptor;
    int64_t file_size;
    void *map;
} tdb_shelf;

void tdb_shelf_init(tdb_shelf *shelf, tdb_job *job);

/* Keep a copy, aligned for any element, as item *number. Threads may put at once. */
tdb_status tdb_shelf_put(tdb_shelf *shelf, const void *data, size_t size, size_t *number);

/* End putting, and make every item readable. */
tdb_status tdb_shelf_seal(tdb_shelf *shelf);
void tdb_shelf_free(tdb_shelf *shelf);
