/* Opening and closing. LMDB must be opened once per file in a process, so a registry shares it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "net/remote.h"
#include "store/space.h"

enum { RETRY_PAUSE_NS = 2000000 };

/* Address space is free, but a process has only 128 TiB: the Nth open store gets 1/N of this,
 * in each of its two maps. */
#define ROOM_TO_GROW ((size_t)4 << 40)

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static tdb_file *registry;

static void lock_registry(void)
{
    pthread_mutex_lock(&registry_mutex);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&registry_mutex);
}

/* The child must not keep the parent's locks alive, nor touch its LMDB state even to close it. */
static void abandon_files(void)
{
    for (tdb_file *file = registry; file; file = file->next) {
        if (file->descriptor >= 0)
            close(file->descriptor);
        file->descriptor = -1;
        tdb_readers_abandon(&file->readers);
    }
    unlock_registry();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_registry, unlock_registry, abandon_files);
}

tdb_status tdb_file_check(const tdb_file *file)
{
    return file->descriptor >= 0
               ? TDB_OK
               : TDB_FAIL(TDB_EMISUSE, "%s was opened before fork(); open it again", file->path);
}

const char *tdb_file_directory(const tdb_file *file)
{
    return file->directory;
}

static void destroy(tdb_file *file)
{
    tdb_readers_leave(&file->readers);
    tdb_lmdb_close(file);
    tdb_remote_close(file->remote);
    if (file->descriptor >= 0)
        close(file->descriptor);
    pthread_mutex_destroy(&file->mutex);
    pthread_mutex_destroy(&file->commits_mutex);
    tdb_free(file->pins.items);
    tdb_free(file->held_commits.items);
    tdb_free(file->path);
    tdb_free(file->directory);
    tdb_free(file);
}

static tdb_status open_descriptor(tdb_file *file, const char *path, bool create)
{
    int descriptor = create ? open(path, O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, 0666) : -1;
    int creation_error = create && descriptor < 0 && errno != EEXIST ? errno : 0;
    file->created = descriptor >= 0;
    if (descriptor < 0)
        descriptor = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    file->may_write_data = descriptor >= 0;
    if (descriptor < 0 && (errno == EACCES || errno == EROFS || errno == EPERM))
        descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return tdb_fail_errno(creation_error ? creation_error : errno, "cannot %s the store %s",
                              creation_error ? "create" : "open", path);
    file->descriptor = descriptor;
    if (!file->may_write_data)
        tdb_error_save(&file->unwritable,
                       TDB_FAIL(TDB_EREADONLY, "no permission to write %s", path));

    /* The real path, since a symbolic link would get a lock file of its own. */
    char real[PATH_MAX];
    struct stat facts;
    if (fstat(descriptor, &facts) || !realpath(path, real))
        return tdb_fail_errno(errno, "cannot open the store %s", path);
    if (!S_ISREG(facts.st_mode))
        return TDB_FAIL(TDB_EFORMAT, "%s is not a regular file, so it cannot be a store", path);
    file->device = facts.st_dev;
    file->inode = facts.st_ino;
    if (!(file->path = tdb_strdup(real)) || !(file->directory = tdb_strdup(real)))
        return TDB_ENOMEM;
    char *slash = strrchr(file->directory, '/');
    slash[slash == file->directory] = '\0';
    return TDB_OK;
}

static tdb_status map_file(tdb_file *file, size_t size)
{
    size_t open_stores = 1;
    for (const tdb_file *other = registry; other; other = other->next)
        open_stores++;
    unsigned flags = (file->unwritable.status ? MDB_RDONLY : 0) |
                     (file->protection == TDB_BY_LOCK_FILE ? 0 : MDB_NOLOCK);
    return tdb_lmdb_open(file, file->path, flags, size, ROOM_TO_GROW / open_stores + size);
}

/* LMDB syncs neither a new file nor its name. */
static tdb_status initialize(tdb_file *file)
{
    tdb_status status = tdb_error_raise(&file->unwritable);
    if (!status && !(status = map_file(file, 0)))
        status = fdatasync(file->descriptor) ? tdb_fail_errno(errno, "cannot create %s", file->path)
                                             : tdb_sync_directory(file->path);
    /* Half a header would pass for a damaged store. */
    if (status && ftruncate(file->descriptor, 0))
        tdb_error_suffix(status, "; delete the file before trying again");
    return status;
}

/* The first to open a store looks it over, since only then can nobody be writing. */
static tdb_status inspect(tdb_file *file, bool alone)
{
    tdb_header headers[2];
    tdb_meta meta;
    if (!alone)
        return tdb_header_read(file, headers);
    TDB_TRY(tdb_header_choose(file, headers, &meta));
    if (file->may_write_data)
        tdb_copy_sweep(file->path);
    return tdb_survey_length(file, headers);
}

typedef struct request {
    const char *path;
    bool create, exclusive;
} request;

static tdb_status in_use(const tdb_file *file)
{
    return TDB_FAIL(TDB_EBUSY, "%s is open elsewhere; close it there first", file->path);
}

/* Sets *again, and does nothing, if the file is being compacted or has just been replaced. */
static tdb_status attach_with_locks(tdb_file *file, const request *wanted, bool *again)
{
    struct stat facts;
    bool present;
    TDB_TRY(tdb_refuse_network(file));
    if (wanted->exclusive)
        TDB_TRY(tdb_error_raise(&file->unwritable));
    TDB_TRY(tdb_lock_wait(file, TDB_LOCK_OPENING, file->may_write_data, NULL, 0));
    TDB_TRY(tdb_lock_try(file, TDB_LOCK_PRESENT, wanted->exclusive, &present));
    if (!present && wanted->exclusive)
        return in_use(file);
    *again = !present || stat(file->path, &facts) || facts.st_ino != file->inode ||
             facts.st_dev != file->device;
    if (*again)
        return TDB_OK;
    bool alone = !tdb_is_locked(file->descriptor, TDB_LOCK_PRESENT), fresh = facts.st_size == 0;
    if (fresh && !wanted->create)
        return TDB_FAIL(TDB_EFORMAT, "%s is empty, not a tensordb store", file->path);
    if (!fresh)
        TDB_TRY(inspect(file, alone));
    TDB_TRY(tdb_lock_file_prepare(file, &facts, alone));
    TDB_TRY(fresh ? initialize(file) : map_file(file, (size_t)facts.st_size));
    if (file->protection == TDB_BY_LOCK_FILE)
        TDB_TRY(tdb_readers_join(&file->readers, tdb_path_beside(file->path, "", "-lock").text));
    if (alone && !file->unwritable.status)
        tdb_reserve_fit(file, (uint64_t)facts.st_size);
    tdb_lock_release(file, TDB_LOCK_OPENING);
    return TDB_OK;
}

tdb_status tdb_file_attach_sealed(tdb_file *file, const tdb_header *header)
{
    file->protection = TDB_BY_SEAL;
    file->sealed_commit = header->commit;
    file->page_size = header->page_size;
    tdb_fail(TDB_EREADONLY, "%s is a sealed copy; a backup of it can be written", file->path);
    tdb_error_save(&file->unwritable, TDB_EREADONLY);
    TDB_TRY(tdb_survey_length(file, header));
    const size_t size = header->pages * header->page_size;
    const void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (map == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot map %s", file->path);
    file->map.data = map;
    file->map.size = size;
    return TDB_OK;
}

static tdb_status attach(tdb_file *file, const request *wanted, bool *again)
{
    tdb_header header;
    tdb_meta meta = {0};
    const tdb_status status = tdb_header_choose(file, &header, &meta);
    if (!meta.sealed)
        return attach_with_locks(file, wanted, again);
    return status ? status : tdb_file_attach_sealed(file, &header);
}

static tdb_file *find_open(const tdb_file *wanted)
{
    tdb_file *file = registry;
    while (file &&
           (file->descriptor < 0 || file->device != wanted->device || file->inode != wanted->inode))
        file = file->next;
    return file;
}

static bool holds_nothing(const tdb_file *file, const struct stat *facts)
{
    tdb_header header;
    tdb_meta meta;
    return !facts->st_size || (!tdb_header_choose(file, &header, &meta) && !meta.published);
}

/* Another process may have found the new file and used it, even before we got to lock it. */
static void remove_if_unused(tdb_file *file, const char *path)
{
    struct stat facts;
    if (!file->holders[TDB_LOCK_OPENING])
        tdb_lock_wait(file, TDB_LOCK_OPENING, true, NULL, 0);
    if (!tdb_is_locked(file->descriptor, TDB_LOCK_PRESENT) && !stat(path, &facts) &&
        facts.st_ino == file->inode && holds_nothing(file, &facts)) {
        unlink(tdb_path_beside(path, "", "-lock").text);
        unlink(path);
    }
}

static tdb_file *new_file(void)
{
    tdb_file *file = tdb_alloc_zero(sizeof *file);
    if (!file)
        return NULL;
    file->descriptor = -1;
    pthread_mutex_init(&file->mutex, NULL);
    pthread_mutex_init(&file->commits_mutex, NULL);
    return file;
}

/* Each opener has its own, and so sees the object as it is now. It is listed for fork()'s sake. */
static tdb_status open_url(const char *url, const tdb_options *options, tdb_file **opened)
{
    tdb_file *file = new_file();
    const tdb_status status = file ? tdb_file_attach_url(file, url, options) : TDB_ENOMEM;
    if (status) {
        if (file)
            destroy(file);
        return status;
    }
    lock_registry();
    file->users = 1;
    file->next = registry;
    *opened = registry = file;
    unlock_registry();
    return TDB_OK;
}

/* Leaves *opened NULL if it is worth trying again. */
static tdb_status try_open(const request *wanted, tdb_file **opened)
{
    tdb_file *file = new_file(), *known = NULL;
    if (!file)
        return TDB_ENOMEM;
    file->exclusive = wanted->exclusive;
    bool again = false;
    tdb_status status = open_descriptor(file, wanted->path, wanted->create);
    if (!status && (known = find_open(file)) && wanted->exclusive)
        status = in_use(file);
    if (!status && !known && !(status = attach(file, wanted, &again)) && !again) {
        file->next = registry;
        *opened = registry = file;
        return TDB_OK;
    }
    if (!status && known && !known->exclusive)
        *opened = known;
    if (status && file->created)
        TDB_QUIETLY(remove_if_unused(file, file->path ? file->path : wanted->path));
    destroy(file);
    return status;
}

static tdb_status acquire(const request *wanted, const tdb_options *options, tdb_file **file)
{
    int major, minor;
    *file = NULL;
    mdb_version(&major, &minor, NULL);
    if (major != 0 || minor != 9)
        return TDB_FAIL(TDB_EFORMAT, "tensordb needs LMDB 0.9, but %d.%d is loaded", major, minor);
    tdb_job job = {.on_progress = options->progress, .progress_context = options->progress_context};
    for (double start = tdb_now();; nanosleep(&(struct timespec){0, RETRY_PAUSE_NS}, NULL)) {
        lock_registry();
        tdb_status status = try_open(wanted, file);
        if (*file)
            (*file)->users++;
        unlock_registry();
        if (status || *file)
            return status;
        if (options->timeout != 0 && tdb_now() - start >= options->timeout)
            return TDB_FAIL(TDB_EBUSY, "%s is busy: it is being compacted", wanted->path);
        TDB_TRY(tdb_job_report_wait(&job));
    }
}

tdb_status tdb_file_acquire(const char *path, const tdb_options *options, tdb_file **file)
{
    return tdb_is_url(path) ? open_url(path, options, file)
                            : acquire(&(request){path, options->create}, options, file);
}

tdb_status tdb_file_acquire_alone(const char *path, tdb_file **file)
{
    if (tdb_is_url(path))
        return TDB_FAIL(TDB_EREADONLY, "a store on a server is sealed, and cannot be changed");
    return acquire(&(request){path, .exclusive = true}, &(tdb_options){0}, file);
}

void tdb_file_close(tdb_file *file, bool undo_creation)
{
    lock_registry();
    if (--file->users == 0 && file->descriptor >= 0) {
        tdb_file **link = &registry;
        while (*link != file)
            link = &(*link)->next;
        *link = file->next;
        if (file->protection == TDB_BY_LOCK_FILE)
            tdb_lock_wait(file, TDB_LOCK_OPENING, file->may_write_data, NULL, 0);
        if (undo_creation && file->created)
            remove_if_unused(file, file->path);
        destroy(file);
    }
    unlock_registry();
}
