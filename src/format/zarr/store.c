#include "format/zarr/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SCRATCH = 8 << 20 };

tdb_zarr_room tdb_zarr_room_open(tdb_job *job)
{
    return (tdb_zarr_room){job, tdb_scratch_mark()};
}

tdb_status tdb_zarr_room_take(tdb_zarr_room *room, size_t size, uint8_t **buffer)
{
    if (size <= MOST_SCRATCH)
        return (*buffer = tdb_scratch(size + 1)) ? TDB_OK : TDB_ENOMEM;
    if (!TDB_LIST_RESERVE(&room->spills, 1))
        return TDB_ENOMEM;
    TDB_TRY(tdb_spill_create(room->job, (int64_t)size, &room->spills.items[room->spills.count]));
    *buffer = (uint8_t *)room->spills.items[room->spills.count++].data;
    return TDB_OK;
}

tdb_status tdb_zarr_room_close(tdb_zarr_room *room, tdb_status status)
{
    while (room->spills.count)
        tdb_spill_free(&room->spills.items[--room->spills.count]);
    tdb_free(room->spills.items);
    tdb_scratch_release(room->mark);
    return status;
}

/* ---- An archive ---- */

typedef struct tdb_zarr_entry {
    const char *key;
    int64_t index;
} entry;

/* An archive is changed by adding a name again, so the last one comes first. */
static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    const int order = strcmp(a->key, b->key);
    return order ? order : (a->index < b->index) - (a->index > b->index);
}

/* Zipping a folder puts its name before every key. */
static void strip_wrapper(tdb_zarr_store *store)
{
    entry *const first = store->entries.items, *const last = first + store->entries.count - 1;
    const size_t length = strcspn(first->key, "/") + 1;
    if (!first->key[length - 1] || strncmp(first->key, last->key, length) != 0)
        return;
    for (entry *e = first; e <= last; e++)
        e->key += length;
}

static tdb_status open_archive(tdb_zarr_store *store, tdb_bytes bytes)
{
    TDB_TRY(tdb_zip_open(store->job, bytes, &store->zip));
    for (int64_t i = 0; i < store->zip.count; i++) {
        const entry e = {tdb_zip_name(&store->zip, i), i};
        if (!*e.key || e.key[strlen(e.key) - 1] == '/' || !strncmp(e.key, "__MACOSX/", 9))
            continue;
        if (!TDB_LIST_PUSH(&store->entries, e))
            return TDB_ENOMEM;
        store->is_deflated |= tdb_zip_is_compressed(&store->zip, i);
    }
    if (!store->entries.count)
        return TDB_FAIL(TDB_EFORMAT, "it is empty");
    qsort(store->entries.items, store->entries.count, sizeof(entry), compare_entries);
    strip_wrapper(store);
    return TDB_OK;
}

/* The place of the first entry that is not before `key`. */
static size_t seek(const tdb_zarr_store *store, const char *key)
{
    size_t low = 0;
    for (size_t high = store->entries.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (strcmp(store->entries.items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static tdb_status list_archive(const tdb_zarr_store *store, const char *folder,
                               tdb_zarr_name_fn *visit, void *context)
{
    const size_t skip = strlen(folder);
    const char *previous = "";
    for (size_t i = seek(store, folder); i < store->entries.count; i++) {
        const char *key = store->entries.items[i].key;
        if (strncmp(key, folder, skip) != 0)
            break;
        const size_t length = strcspn(key += skip, "/");
        char name[TDB_ZARR_LONGEST_KEY];
        if (!strncmp(key, previous, length + 1))
            continue;
        snprintf(name, sizeof name, "%.*s", (int)length, previous = key);
        if (length <= 2 && strspn(name, ".") == length)
            return TDB_FAIL(TDB_EFORMAT, "its member '%s%s' leads out of its place", folder, key);
        TDB_TRY(visit(context, name, key[length] == '/'));
    }
    return TDB_OK;
}

static tdb_status open_member(tdb_zarr_store *store, const char *key, bool checks,
                              tdb_zarr_object *object)
{
    const size_t at = seek(store, key);
    tdb_zip_extent extent;
    if (!(object->exists = at < store->entries.count && !strcmp(store->entries.items[at].key, key)))
        return TDB_OK;
    pthread_mutex_lock(&store->turn);
    const tdb_status status = tdb_zip_locate(&store->zip, store->entries.items[at].index, &extent);
    pthread_mutex_unlock(&store->turn);
    TDB_TRY(status);
    object->bytes = extent.bytes;
    if (extent.is_deflated) {
        uint8_t *inflated;
        TDB_TRY(tdb_zarr_room_take(&object->room, extent.size, &inflated));
        if (!tdb_inflate(extent.bytes, false, inflated, extent.size))
            return TDB_FAIL(TDB_EFORMAT, "it is damaged in the archive");
        object->bytes = (tdb_bytes){inflated, extent.size};
    }
    return !checks || libdeflate_crc32(0, object->bytes.data, object->bytes.size) == extent.crc
               ? TDB_OK
               : TDB_FAIL(TDB_EFORMAT, "its checksum in the archive is wrong");
}

/* ---- A folder ---- */

static tdb_status visit_files(DIR *listing, const char *folder, tdb_zarr_name_fn *visit,
                              void *context)
{
    for (const struct dirent *e; errno = 0, (e = readdir(listing));) {
        struct stat facts = {.st_mode = DTTOIF(e->d_type)};
        if (e->d_type == DT_UNKNOWN &&
            fstatat(dirfd(listing), e->d_name, &facts, AT_SYMLINK_NOFOLLOW))
            break;
        if (S_ISLNK(facts.st_mode))
            return TDB_FAIL(TDB_EFORMAT,
                            "'%s%s' is a symbolic link, and those are not followed; import a copy "
                            "made by cp -rL",
                            folder, e->d_name);
        if (strcmp(e->d_name, ".") != 0 && strcmp(e->d_name, "..") != 0)
            TDB_TRY(visit(context, e->d_name, S_ISDIR(facts.st_mode)));
    }
    return errno ? tdb_fail_errno(errno, "cannot list '%s'", folder) : TDB_OK;
}

static tdb_status list_folder(const tdb_zarr_store *store, const char *folder,
                              tdb_zarr_name_fn *visit, void *context)
{
    const int descriptor =
        openat(store->folder, *folder ? folder : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    const tdb_status status = listing ? visit_files(listing, folder, visit, context)
                                      : tdb_fail_errno(errno, "cannot list '%s'", folder);
    if (listing)
        closedir(listing);
    else if (descriptor >= 0)
        close(descriptor);
    return status;
}

static tdb_status open_file(const tdb_zarr_store *store, const char *key, tdb_zarr_object *object)
{
    struct stat facts;
    object->descriptor = openat(store->folder, key, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (!(object->exists = object->descriptor >= 0) && errno == ENOENT)
        return TDB_OK;
    if (!object->exists && errno == ELOOP)
        return TDB_FAIL(TDB_EFORMAT, "it is a symbolic link, and those are not followed");
    if (!object->exists || fstat(object->descriptor, &facts))
        return tdb_fail_errno(errno, "cannot open it");
    object->bytes.size = (size_t)facts.st_size;
    return S_ISREG(facts.st_mode) ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "it is not a plain file");
}

/* ---- Either ---- */

tdb_status tdb_zarr_store_open(tdb_job *job, const tdb_input *input, tdb_zarr_store *store)
{
    *store = (tdb_zarr_store){job, -1, .turn = PTHREAD_MUTEX_INITIALIZER};
    if (!input->is_folder)
        return open_archive(store, input->bytes);
    store->folder = open(input->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store->folder < 0 ? tdb_fail_errno(errno, "cannot open it") : TDB_OK;
}

void tdb_zarr_store_close(tdb_zarr_store *store)
{
    if (store->folder >= 0)
        close(store->folder);
    if (store->zip.archive)
        tdb_zip_close(&store->zip);
    tdb_free(store->entries.items);
}

tdb_status tdb_zarr_list(tdb_zarr_store *store, const char *folder, tdb_zarr_name_fn *visit,
                         void *context)
{
    TDB_TRY(tdb_job_report(store->job, "reading", 0, 0));
    return (store->folder < 0 ? list_archive : list_folder)(store, folder, visit, context);
}

tdb_status tdb_zarr_object_open(tdb_zarr_store *store, const char *key, bool checks,
                                tdb_zarr_object *object)
{
    *object = (tdb_zarr_object){tdb_zarr_room_open(store->job), .descriptor = -1};
    return store->folder < 0 ? open_member(store, key, checks, object)
                             : open_file(store, key, object);
}

tdb_status tdb_zarr_object_read(const tdb_zarr_object *object, uint64_t offset, uint64_t size,
                                tdb_zarr_room *room, tdb_bytes *bytes)
{
    uint8_t *buffer;
    if (offset > object->bytes.size || size > object->bytes.size - offset)
        return TDB_FAIL(TDB_EFORMAT, "it is cut off");
    if (object->bytes.data) {
        *bytes = (tdb_bytes){object->bytes.data + offset, size};
        return TDB_OK;
    }
    TDB_TRY(tdb_zarr_room_take(room, size, &buffer));
    *bytes = (tdb_bytes){buffer, size};
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(object->descriptor, buffer + done, size - done, (off_t)(offset + done));
        if (!got)
            return TDB_FAIL(TDB_EFORMAT, "it is cut off");
        if (got < 0 && errno != EINTR)
            return tdb_fail_errno(errno, "cannot read it");
        done += (size_t)tdb_max(got, 0);
    }
    return TDB_OK;
}

tdb_status tdb_zarr_object_close(tdb_zarr_object *object, tdb_status status)
{
    if (object->descriptor >= 0)
        close(object->descriptor);
    return tdb_zarr_room_close(&object->room, status);
}
