/* Many intermediate pieces: in memory while the budget lasts, and then in one temporary file. */
#pragma once

#include "base/job.h"
#include "base/memory.h"

typedef struct tdb_spill_item {
    char *data;     /* for those in the file, set by sealing */
    int64_t offset; /* in the file, or -1 */
    size_t size;
} tdb_spill_item;

typedef struct tdb_spill_list {
    tdb_job *job;
    pthread_mutex_t mutex;
    TDB_LIST(tdb_spill_item) items;
    int descriptor;
    int64_t file_size;
    void *map;
} tdb_spill_list;

void tdb_spill_list_init(tdb_spill_list *list, tdb_job *job);

/* Keep a copy, aligned for any element, as item *number. Threads may put at once. */
tdb_status tdb_spill_list_put(tdb_spill_list *list, const void *data, size_t size, size_t *number);

/* End putting, and make every item readable. */
tdb_status tdb_spill_list_seal(tdb_spill_list *list);
void tdb_spill_list_free(tdb_spill_list *list);
