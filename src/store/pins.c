/* A pin is a shared lock on the byte of the data file that a version numbers. Taking one writes
 * nothing and waits for nobody, and it ends with its process. The threads of a process share one
 * lock for each version. */
#include <fcntl.h>

#include "store/internal.h"

static off_t byte_of(uint64_t version)
{
    return TDB_PIN_BYTES + (off_t)version;
}

static int set_lock(const tdb_file *file, uint64_t version, short type)
{
    return file->protection == TDB_BY_SEAL
               ? 0
               : tdb_lock_byte(file->descriptor, byte_of(version), type);
}

static tdb_status take(tdb_file *file, uint64_t version)
{
    if (!TDB_LIST_RESERVE(&file->pins, 1))
        return TDB_ENOMEM;
    const int code = tdb_numbers_count(&file->pins, version) ? 0 : set_lock(file, version, F_RDLCK);
    if (code)
        return tdb_fail_errno(code, "cannot lock %s", file->path);
    tdb_numbers_add(&file->pins, version);
    tdb_readers_show_pins(&file->readers, &file->pins);
    return TDB_OK;
}

tdb_status tdb_pin_take(tdb_file *file, uint64_t version)
{
    pthread_mutex_lock(&file->mutex);
    const tdb_status status = take(file, version);
    pthread_mutex_unlock(&file->mutex);
    return status;
}

void tdb_pin_drop(tdb_file *file, uint64_t version)
{
    pthread_mutex_lock(&file->mutex);
    tdb_numbers_remove(&file->pins, version);
    if (!tdb_numbers_count(&file->pins, version))
        set_lock(file, version, F_UNLCK);
    tdb_readers_show_pins(&file->readers, &file->pins);
    pthread_mutex_unlock(&file->mutex);
}

bool tdb_is_pinned(tdb_file *file, uint64_t version, size_t ignored)
{
    pthread_mutex_lock(&file->mutex);
    const bool here = tdb_numbers_count(&file->pins, version) > ignored;
    pthread_mutex_unlock(&file->mutex);
    return here || tdb_is_locked(file->descriptor, byte_of(version));
}
