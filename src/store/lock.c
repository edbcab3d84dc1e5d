/* Locks on bytes of the data file. They belong to our descriptor, so the kernel releases them when
 * the process dies; `holders` extends them to the threads of this one. Waiting is by polling, which
 * allows a time-out and cancellation. */
#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "base/shape.h"
#include "store/internal.h"

enum { FIRST_PAUSE_NS = 20000, LONGEST_PAUSE_NS = 2000000 };
#define LOCK_FILE_BYTES (INT64_C(1) << 40)

static int lock_range(const tdb_file *file, int command, struct flock *range)
{
    range->l_whence = SEEK_SET;
    return fcntl(file->descriptor, command, range) ? errno : 0;
}

static int set_byte(const tdb_file *file, off_t byte, short type)
{
    return lock_range(file, F_OFD_SETLK,
                      &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
}

tdb_status tdb_lock_try(tdb_file *file, tdb_lock lock, bool exclusive, bool *taken)
{
    int *holders = &file->holders[lock], code = EAGAIN;
    pthread_mutex_lock(&file->mutex);
    if (*holders == 0)
        code = set_byte(file, lock, exclusive ? F_WRLCK : F_RDLCK);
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
        set_byte(file, lock, F_UNLCK);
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
            TDB_TRY(tdb_job_report(job, "waiting for another writer", 0, 0));
        nanosleep(&(struct timespec){0, pause}, NULL);
    }
}

static void set_writer(tdb_file *file, bool has_writer)
{
    pthread_mutex_lock(&file->mutex);
    file->has_writer = has_writer;
    file->writer = pthread_self();
    pthread_mutex_unlock(&file->mutex);
}

void tdb_records_adopt(tdb_records *records)
{
    set_writer(records->file, true);
}

tdb_status tdb_lock_writer(tdb_file *file, bool exclusive, tdb_job *job, double timeout)
{
    if (!exclusive)
        return tdb_lock_wait(file, TDB_LOCK_WRITER, false, job, timeout);
    pthread_mutex_lock(&file->mutex);
    bool nested = file->has_writer && pthread_equal(file->writer, pthread_self());
    pthread_mutex_unlock(&file->mutex);
    if (nested)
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
        set_writer(file, true);
    return status;
}

void tdb_unlock_writer(tdb_file *file)
{
    set_writer(file, false);
    tdb_lock_release(file, TDB_LOCK_WRITER);
}

/* Readers are safe only if the writer sees them in its lock file. So each opener marks the byte
 * that stands for the one it uses, and looks for marks on any other. */
tdb_status tdb_lock_file_agree(tdb_file *file, ino_t lock_inode)
{
    off_t ours = LOCK_FILE_BYTES + 1 + (off_t)(lock_inode % LOCK_FILE_BYTES);
    struct flock below = {
        .l_type = F_WRLCK, .l_start = LOCK_FILE_BYTES, .l_len = ours - LOCK_FILE_BYTES};
    struct flock above = {.l_type = F_WRLCK, .l_start = ours + 1};
    int code;
    if ((code = set_byte(file, ours, F_RDLCK)) || (code = lock_range(file, F_OFD_GETLK, &below)) ||
        (code = lock_range(file, F_OFD_GETLK, &above)))
        return tdb_fail_errno(code, "cannot lock %s", file->path);
    if (below.l_type != F_UNLCK || above.l_type != F_UNLCK)
        return TDB_FAIL(TDB_EBUSY,
                        "%s is open elsewhere under another name, or its lock file was removed "
                        "while in use; close it there first",
                        file->path);
    return TDB_OK;
}
