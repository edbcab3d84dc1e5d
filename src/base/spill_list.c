#include "base/spill_list.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

void tdb_spill_list_init(tdb_spill_list *list, tdb_job *job)
{
    *list = (tdb_spill_list){job, PTHREAD_MUTEX_INITIALIZER};
}

static tdb_status take_quietest_file(tdb_spill_list *list, tdb_spill_file **taken)
{
    tdb_spill_file *quietest = list->files, *const end = list->files + list->file_count;
    for (tdb_spill_file *file = list->files; file < end; file++)
        quietest = file->writers < quietest->writers ? file : quietest;
    if (!list->file_count || (quietest->writers && list->file_count < TDB_MOST_SPILL_FILES)) {
        quietest = end;
        TDB_TRY(tdb_temporary_file(list->job->directory, &quietest->descriptor));
        list->file_count++;
    }
    quietest->writers++;
    *taken = quietest;
    return TDB_OK;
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
        const int64_t padded = (int64_t)(item->size + 63) / 64 * 64;
        TDB_TRY(take_quietest_file(list, &item->file));
        item->offset = item->file->size;
        item->file->size += padded;
        tdb_job_charge(job, padded, TDB_ON_DISK);
    }
    *number = list->items.count++;
    list->items.items[*number] = *item;
    return TDB_OK;
}

tdb_status tdb_spill_list_put(tdb_spill_list *list, const void *data, size_t size, size_t *number)
{
    tdb_spill_item item = {.size = size};
    pthread_mutex_lock(&list->mutex);
    tdb_status status = reserve(list, &item, number);
    pthread_mutex_unlock(&list->mutex);
    TDB_TRY(status);
    if (!item.file) {
        memcpy(item.data, data, size);
        return TDB_OK;
    }
    status = tdb_write_at(item.file->descriptor, item.offset, data, size, "a temporary file");
    item.file->writers--;
    return status;
}

tdb_status tdb_spill_list_seal(tdb_spill_list *list)
{
    for (tdb_spill_file *file = list->files; file < list->files + list->file_count; file++) {
        if (!file->size)
            continue;
        void *map = mmap(NULL, (size_t)file->size, PROT_READ, MAP_SHARED, file->descriptor, 0);
        if (map == MAP_FAILED)
            return tdb_fail_errno(errno, "cannot read a temporary file");
        file->map = map;
        close(file->descriptor);
    }
    for (size_t i = 0; i < list->items.count; i++) {
        tdb_spill_item *item = &list->items.items[i];
        if (item->file && item->size)
            item->data = item->file->map + item->offset;
    }
    return TDB_OK;
}

void tdb_spill_list_free(tdb_spill_list *list)
{
    if (!list->job)
        return;
    for (size_t i = 0; i < list->items.count; i++)
        if (!list->items.items[i].file) {
            tdb_job_charge(list->job, -(int64_t)list->items.items[i].size, TDB_IN_MEMORY);
            tdb_free(list->items.items[i].data);
        }
    tdb_free(list->items.items);
    for (tdb_spill_file *file = list->files; file < list->files + list->file_count; file++) {
        tdb_job_charge(list->job, -file->size, TDB_ON_DISK);
        if (file->map)
            munmap(file->map, (size_t)file->size);
        else
            close(file->descriptor);
    }
    *list = (tdb_spill_list){0};
}
