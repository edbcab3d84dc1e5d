#include "base/spill_list.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

void tdb_spill_list_init(tdb_spill_list *list, tdb_job *job)
{
    *list = (tdb_spill_list){job, PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};
}

static tdb_status reserve(tdb_spill_list *list, tdb_spill_item *item, size_t *number)
{
    tdb_job *job = list->job;
    if (!TDB_LIST_RESERVE(&list->items, 1))
        return TDB_ENOMEM;
    if (tdb_job_can_hold(job, (int64_t)item->size)) {
        if (!(item->data = tdb_alloc_large(item->size)))
            return TDB_ENOMEM;
        tdb_job_charge(job, (int64_t)item->size, TDB_IN_MEMORY);
    } else {
        if (list->descriptor < 0)
            TDB_TRY(tdb_temporary_file(job->directory, &list->descriptor));
        item->offset = list->file_size;
        list->file_size += (int64_t)(item->size + 63) / 64 * 64;
        tdb_job_charge(job, list->file_size - item->offset, TDB_ON_DISK);
    }
    list->items.items[ *number = list->items.count++] = *item;
    return TDB_OK;
}

tdb_status tdb_spill_list_put(tdb_spill_list *list, const void *data, size_t size, size_t *number)
{
    tdb_spill_item item = {NULL, -1, size};
    pthread_mutex_lock(&list->mutex);
    tdb_status status = reserve(list, &item, number);
    pthread_mutex_unlock(&list->mutex);
    TDB_TRY(status);
    if (!item.data)
        return tdb_write_at(list->descriptor, item.offset, data, size, "a temporary file");
    memcpy(item.data, data, size);
    return TDB_OK;
}

tdb_status tdb_spill_list_seal(tdb_spill_list *list)
{
    if (list->file_size == 0)
        return TDB_OK;
    void *map = mmap(NULL, (size_t)list->file_size, PROT_READ, MAP_SHARED, list->descriptor, 0);
    if (map == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot read a temporary file");
    list->map = map;
    close(list->descriptor);
    list->descriptor = -1;
    for (size_t i = 0; i < list->items.count; i++)
        if (list->items.items[i].offset >= 0)
            list->items.items[i].data = (char *)map + list->items.items[i].offset;
    return TDB_OK;
}

void tdb_spill_list_free(tdb_spill_list *list)
{
    if (!list->job)
        return;
    for (size_t i = 0; i < list->items.count; i++)
        if (list->items.items[i].offset < 0) {
            tdb_job_charge(list->job, -(int64_t)list->items.items[i].size, TDB_IN_MEMORY);
            tdb_free(list->items.items[i].data);
        }
    tdb_job_charge(list->job, -list->file_size, TDB_ON_DISK);
    tdb_free(list->items.items);
    if (list->map)
        munmap(list->map, (size_t)list->file_size);
    if (list->descriptor >= 0)
        close(list->descriptor);
    *list = (tdb_spill_list){0};
}
