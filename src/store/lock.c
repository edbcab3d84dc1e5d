/* Locks on bytes of the data file. They belong to our descriptor, so the kernel releases them when
 * the process dies; `holders` extends them to the threads of this one. Waiting is by polling, which
 * allows a time-out and cancellation. */
#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/shape.h"
#include "store/internal.h"

enum { FIRST_PAUSE_NS = 20000, LONGEST_PAUSE_NS = 2000000 };
enum { LOCK_FILE_SIZE = 128 + 64 * TDB_READER_SLOTS };

static int lock_range(const tdb_file *file, int command, struct flock *range)
{
    range->l_whence = SEEK_SET;
    return fcntl(file->descriptor, command, range) ? errno : 0;
}

int tdb_lock_byte(int descriptor, off_t byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(descriptor, F_OFD_SETLK, &range) ? errno : 0;
}

tdb_status tdb_lock_try(tdb_file *file, tdb_lock lock, bool exclusive, bool *taken)
{
    int *holders = &file->holders[lock], code = EAGAIN;
    pthread_mutex_lock(&file->mutex);
    if (*holders == 0)
        code = tdb_lock_byte(file->descriptor, lock, exclusive ? F_WRLCK : F_RDLCK);
    else if (*holders > 0 && !exclusive)
        code = 0;
    if ((*taken = !code))
        *holders = exclusive ? -1 : *holders + 1;
    pthread_mutex_unlock(&file->mutex);
    return code && code != EAGAIN && code != EACCES
               ? tdb_fail_errno(code, "cannot lock %s", file->path)
               : TDB_OK;
}

void tdb_lock_release(tdb_file *file, tdb_lock lock)
{
    pthread_mutex_lock(&file->mutex);
    if (file->holders[lock] < 0 || --file->holders[lock] == 0) {
        file->holders[lock] = 0;
        tdb_lock_byte(file->descriptor, lock, F_UNLCK);
    }
    pthread_mutex_unlock(&file->mutex);
}

tdb_status tdb_lock_wait(tdb_file *file, tdb_lock lock, bool exclusive, tdb_job *job,
                         double timeout)
{
    double start = tdb_now();
    for (long pause = FIRST_PAUSE_NS;; pause = tdb_min(pause + pause / 4, LONGEST_PAUSE_NS)) {
        bool taken;
        TDB_TRY(tdb_lock_try(file, lock, exclusive, &taken));
        if (taken)
            return TDB_OK;
        if (timeout != 0 && tdb_now() - start >= timeout)
            return TDB_FAIL(TDB_EBUSY, "%s is busy: another transaction is writing to it",
                            file->path);
        if (job)
            TDB_TRY(tdb_job_report_wait(job));
        nanosleep(&(struct timespec){0, pause}, NULL);
    }
}

/* Unlike a pthread_t, this is never handed on to a later thread. */
static uintptr_t thread_number(void)
{
    static atomic_uintptr_t last;
    static _Thread_local uintptr_t own;
    return own ? own : (own = ++last);
}

void tdb_records_adopt(tdb_records *records)
{
    atomic_store_explicit(&records->file->writer, thread_number(), memory_order_relaxed);
}

tdb_status tdb_lock_writer(tdb_file *file, bool exclusive, tdb_job *job, double timeout)
{
    if (!exclusive)
        return tdb_lock_wait(file, TDB_LOCK_WRITER, false, job, timeout);
    if (file->writer == thread_number())
        return TDB_FAIL(TDB_EMISUSE, "this thread already has a write transaction on %s",
                        file->path);

    double start = tdb_now();
    TDB_TRY(tdb_lock_wait(file, TDB_LOCK_QUEUE, true, job, timeout));
    double left = timeout - (tdb_now() - start);
    tdb_status status = tdb_lock_wait(file, TDB_LOCK_WRITER, true, job,
                                      timeout == 0 ? 0
                                      : left > 0   ? left
                                                   : -1);
    tdb_lock_release(file, TDB_LOCK_QUEUE);
    if (!status)
        file->writer = thread_number();
    return status;
}

void tdb_unlock_writer(tdb_file *file)
{
    file->writer = 0;
    tdb_lock_release(file, TDB_LOCK_WRITER);
}

bool tdb_is_locked(int descriptor, off_t byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return !fcntl(descriptor, F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}

/* Readers are safe only if the writer sees them in its lock file. So each opener marks the byte
 * that stands for the one it uses, and looks for marks on any other. */
static tdb_status agree_on_lock_file(tdb_file *file)
{
    off_t ours = TDB_LOCK_FILE_BYTES + 1 + (off_t)(file->lock_inode % TDB_LOCK_FILE_BYTES);
    struct flock below = {
        .l_type = F_WRLCK, .l_start = TDB_LOCK_FILE_BYTES, .l_len = ours - TDB_LOCK_FILE_BYTES};
    struct flock above = {.l_type = F_WRLCK, .l_start = ours + 1};
    int code;
    if ((code = tdb_lock_byte(file->descriptor, ours, F_RDLCK)) ||
        (code = lock_range(file, F_OFD_GETLK, &below)) ||
        (code = lock_range(file, F_OFD_GETLK, &above)))
        return tdb_fail_errno(code, "cannot lock %s", file->path);
    if (below.l_type != F_UNLCK || above.l_type != F_UNLCK)
        return TDB_FAIL(TDB_EBUSY,
                        "%s is open elsewhere under another name, or its lock file was removed "
                        "while in use; close it there first",
                        file->path);
    return TDB_OK;
}

/* Whether the lock file serves a store that had this name before. */
static bool is_taken(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool taken = tdb_is_locked(descriptor, 0);
    close(descriptor);
    return taken;
}

/* Gives an errno value. The space is claimed now, since LMDB maps the file and a full disk would
 * then be a SIGBUS. One who may only read makes none: the owner could not write it. */
static int make_lock_file(tdb_file *file, const char *path, const struct stat *data)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC), code = 0;
    if (descriptor < 0 && errno == ENOENT && file->may_write_data &&
        (descriptor = open(path, O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, 0600)) >= 0)
        tdb_copy_ownership(descriptor, data, (data->st_mode & 0666) | 0600);
    if (descriptor < 0)
        return errno;
    struct stat facts;
    if (fstat(descriptor, &facts))
        code = errno;
    else if (facts.st_blocks * 512 < LOCK_FILE_SIZE && fallocate(descriptor, 0, 0, LOCK_FILE_SIZE))
        code = errno == EOPNOTSUPP ? 0 : errno;
    file->lock_inode = code ? 0 : facts.st_ino;
    close(descriptor);
    return code;
}

tdb_status tdb_lock_file_prepare(tdb_file *file, const struct stat *data, bool alone)
{
    tdb_path path = tdb_path_beside(file->path, "", "-lock");
    int code = 0;
    if (alone && is_taken(path.text) && (!file->may_write_data || unlink(path.text)))
        code = EBUSY;
    if (!code && !(code = make_lock_file(file, path.text, data)))
        return agree_on_lock_file(file);
    file->protection = TDB_BY_WRITER_LOCK;
    tdb_status status = tdb_fail_errno(code, "cannot write the lock file %s", path.text);
    if (!file->unwritable.status)
        tdb_error_save(&file->unwritable, code == EACCES || code == EPERM ? TDB_EREADONLY : status);
    return TDB_OK;
}
