#include "base/shelf.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

void tdb_shelf_init(tdb_shelf *shelf, tdb_job *job)
{
    *shelf = (tdb_shelf){job, PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};
}

static tdb_status reserve(tdb_shelf *shelf, tdb_shelf_item *item, size_t *number)
{
    tdb_job *job = shelf->job;
    if (!TDB_LIST_RESERVE(&shelf->items, 1))
        return TDB_ENOMEM;
    if (tdb_job_can_hold(job, (int64_t)item->size)) {
        if (!(item->data = tdb_alloc_large(item->size)))
            return TDB_ENOMEM;
        tdb_job_charge(job, (int64_t)item->size, TDB_IN_MEMORY);
    } else {
        if (shelf->descriptor < 0)
            TDB_TRY(tdb_temporary_file(job->directory, &shelf->descriptor));
        item->offset = shelf->file_size;
        shelf->file_size += (int64_t)(item->size + 63) / 64 * 64;
        tdb_job_charge(job, shelf->file_size - item->offset, TDB_ON_DISK);
    }
    shelf->items.items[ *number = shelf->items.count++] = *item;
    return TDB_OK;
}

tdb_status tdb_shelf_put(tdb_shelf *shelf, const void *data, size_t size, size_t *number)
{
    tdb_shelf_item item = {NULL, -1, size};
    pthread_mutex_lock(&shelf->mutex);
    tdb_status status = reserve(shelf, &item, number);
    pthread_mutex_unlock(&shelf->mutex);
    TDB_TRY(status);
    if (!item.data)
        return tdb_write_at(shelf->descriptor, item.offset, data, size, "a temporary file");
    memcpy(item.data, data, size);
    return TDB_OK;
}

tdb_status tdb_shelf_seal(tdb_shelf *shelf)
{
    if (shelf->file_size == 0)
        return TDB_OK;
    void *map = mmap(NULL, (size_t)shelf->file_size, PROT_READ, MAP_SHARED, shelf->descriptor, 0);
    if (map == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot read a temporary file");
    shelf->map = map;
    close(shelf->descriptor);
    shelf->descriptor = -1;
    for (size_t i = 0; i < shelf->items.count; i++)
        if (shelf->items.items[i].offset >= 0)
            shelf->items.items[i].data = (char *)map + shelf->items.items[i].offset;
    return TDB_OK;
}

void tdb_shelf_free(tdb_shelf *shelf)
{
    if (!shelf->job)
        return;
    for (size_t i = 0; i < shelf->items.count; i++)
        if (shelf->items.items[i].offset < 0) {
            tdb_job_charge(shelf->job, -(int64_t)shelf->items.items[i].size, TDB_IN_MEMORY);
            tdb_free(shelf->items.items[i].data);
        }
    tdb_job_charge(shelf->job, -shelf->file_size, TDB_ON_DISK);
    tdb_free(shelf->items.items);
    if (shelf->map)
        munmap(shelf->map, (size_t)shelf->file_size);
    if (shelf->descriptor >= 0)
        close(shelf->descriptor);
    *shelf = (tdb_shelf){0};
}
