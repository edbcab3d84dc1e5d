/* Opening and closing. LMDB must be opened once per file in a process, so a registry shares it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/internal.h"

enum { READER_SLOTS = 4094 };

/* Address space is free, but a process has only 128 TiB: the Nth open store gets 1/N of this. */
#define ROOM_TO_GROW ((size_t)8 << 40)
#define LEAST_ROOM ((size_t)1 << 20)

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

typedef struct lock_path {
    char text[PATH_MAX + 8];
} lock_path;

static lock_path lock_path_of(const tdb_file *file)
{
    lock_path path;
    snprintf(path.text, sizeof path.text, "%s-lock", file->path);
    return path;
}

static void remove_files(const tdb_file *file)
{
    unlink(lock_path_of(file).text);
    unlink(file->path);
}

static void destroy(tdb_file *file)
{
    if (file->env)
        mdb_env_close(file->env);
    if (file->descriptor >= 0)
        close(file->descriptor);
    pthread_mutex_destroy(&file->mutex);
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
    file->writable = descriptor >= 0;
    if (descriptor < 0 && (errno == EACCES || errno == EROFS || errno == EPERM))
        descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return tdb_fail_errno(creation_error ? creation_error : errno, "cannot %s the store %s",
                              creation_error ? "create" : "open", path);
    file->descriptor = descriptor;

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

static int open_env(tdb_file *file, size_t map_size, mode_t mode)
{
    unsigned flags = MDB_NOSUBDIR | MDB_NOTLS | (file->writable ? 0 : MDB_RDONLY) |
                     (file->unregistered ? MDB_NOLOCK : 0);
    int code = mdb_env_create(&file->env);
    if (code)
        return code;
    if ((code = mdb_env_set_mapsize(file->env, map_size)) ||
        (code = mdb_env_set_maxreaders(file->env, READER_SLOTS)) ||
        (code = mdb_env_open(file->env, file->path, flags, mode))) {
        mdb_env_close(file->env);
        file->env = NULL;
    }
    return code;
}

static tdb_status map_file(tdb_file *file, const struct stat *facts)
{
    /* One who may only read must not make a lock file that the owner could not write. */
    lock_path lock = lock_path_of(file);
    bool may_lock = !eaccess(lock.text, R_OK | W_OK) ||
                    (errno == ENOENT && file->writable && !eaccess(file->directory, W_OK));
    file->unregistered = !may_lock;
    file->writable &= may_lock;

    size_t open_stores = 1;
    for (const tdb_file *other = registry; other; other = other->next)
        open_stores++;
    size_t room = ROOM_TO_GROW / open_stores + (size_t)facts->st_size;
    int code;
    do
        code = open_env(file, ((size_t)facts->st_size + room) & ~(LEAST_ROOM - 1),
                        facts->st_mode & 0666);
    while ((code == ENOMEM || code == EINVAL) && (room /= 2) >= LEAST_ROOM);
    if (code)
        return tdb_error_prefix(tdb_lmdb_status(code), "%s: ", file->path);

    int descriptor;
    mdb_env_get_fd(file->env, &descriptor);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    struct stat lock_facts;
    return may_lock && !stat(lock.text, &lock_facts) ? tdb_lock_file_agree(file, lock_facts.st_ino)
                                                     : TDB_OK;
}

static tdb_status read_meta(tdb_file *file, tdb_meta *meta)
{
    MDB_txn *txn;
    MDB_cursor *cursor = NULL;
    int dead;
    mdb_reader_check(file->env, &dead);
    TDB_TRY(tdb_lmdb_status(mdb_txn_begin(file->env, NULL, MDB_RDONLY, &txn)));
    tdb_status status = tdb_lmdb_status(mdb_dbi_open(txn, NULL, 0, &file->dbi));
    if (!status && !(status = tdb_lmdb_status(mdb_cursor_open(txn, file->dbi, &cursor))))
        status = tdb_meta_read(file, cursor, meta);
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    return status;
}

/* LMDB syncs neither a new file nor its name. */
static tdb_status sync_creation(const tdb_file *file)
{
    int directory = open(file->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = fdatasync(file->descriptor) || (directory >= 0 && fsync(directory)) ? errno : 0;
    if (directory >= 0)
        close(directory);
    return code && code != EINVAL ? tdb_fail_errno(code, "cannot create %s", file->path) : TDB_OK;
}

/* Sets *replaced, and does nothing, if the path has come to name another file or none. */
static tdb_status attach(tdb_file *file, bool create, bool *replaced)
{
    struct stat facts;
    TDB_TRY(tdb_lock_wait(file, TDB_LOCK_OPENING, file->writable, NULL, 0));
    TDB_TRY(tdb_lock_wait(file, TDB_LOCK_PRESENT, false, NULL, 0));
    *replaced =
        stat(file->path, &facts) || facts.st_ino != file->inode || facts.st_dev != file->device;
    if (*replaced)
        return TDB_OK;
    bool fresh = facts.st_size == 0 && create && file->writable;
    if (!fresh)
        TDB_TRY(tdb_header_check(file->descriptor, file->path, facts.st_size));
    TDB_TRY(map_file(file, &facts));
    if (fresh)
        TDB_TRY(sync_creation(file));
    tdb_meta meta;
    if (!file->unregistered)
        TDB_TRY(read_meta(file, &meta));
    else
        file->dbi = 1; /* the unnamed database; reading has to wait for a transaction's lock */
    tdb_lock_release(file, TDB_LOCK_OPENING);
    return TDB_OK;
}

static tdb_file *find_open(const tdb_file *wanted)
{
    tdb_file *file = registry;
    while (file &&
           (file->descriptor < 0 || file->device != wanted->device || file->inode != wanted->inode))
        file = file->next;
    return file;
}

/* Leaves *opened NULL if the file was replaced meanwhile. */
static tdb_status try_open(const char *path, bool create, tdb_file **opened)
{
    tdb_file *file = tdb_alloc_zero(sizeof *file);
    if (!file)
        return TDB_ENOMEM;
    file->descriptor = -1;
    pthread_mutex_init(&file->mutex, NULL);
    bool replaced = false;
    tdb_status status = open_descriptor(file, path, create);
    if (!status && !(*opened = find_open(file)) && !(status = attach(file, create, &replaced)) &&
        !replaced) {
        file->next = registry;
        *opened = registry = file;
        return TDB_OK;
    }
    if (status && file->created)
        file->path ? remove_files(file) : (void)unlink(path);
    destroy(file);
    return status;
}

tdb_status tdb_file_open(const char *path, bool create, tdb_file **file)
{
    tdb_status status = TDB_OK;
    int major, minor;
    *file = NULL;
    mdb_version(&major, &minor, NULL);
    if (major != 0 || minor != 9)
        return TDB_FAIL(TDB_EFORMAT, "tensordb needs LMDB 0.9, but %d.%d is loaded", major, minor);
    lock_registry();
    while (!status && !*file)
        status = try_open(path, create, file);
    if (*file)
        (*file)->users++;
    unlock_registry();
    return status;
}

static bool is_unused(tdb_file *file)
{
    tdb_meta meta;
    bool alone = false;
    tdb_lock_release(file, TDB_LOCK_PRESENT);
    return !tdb_lock_try(file, TDB_LOCK_PRESENT, true, &alone) && alone &&
           !read_meta(file, &meta) && meta.published == 0;
}

void tdb_file_close(tdb_file *file, bool undo_creation)
{
    lock_registry();
    if (--file->users == 0 && file->descriptor >= 0) {
        tdb_file **link = &registry;
        while (*link != file)
            link = &(*link)->next;
        *link = file->next;
        tdb_lock_wait(file, TDB_LOCK_OPENING, file->writable, NULL, 0);
        if (undo_creation && file->created && is_unused(file))
            remove_files(file);
        destroy(file);
    }
    unlock_registry();
}
