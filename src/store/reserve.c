/* Deleting needs free pages before it makes any. The blocks for those are kept past the end of the
 * lock file, where no write can get at them and no copy of the store has to carry them. */
#include <fcntl.h>
#include <unistd.h>

#include "base/shape.h"
#include "store/space.h"

/* The largest is enough for a few small commits in the deepest tree. By then the pages that the
 * first of them freed can be used. */
enum { SMALLEST_RESERVE = 128 << 10, LARGEST_RESERVE = 1 << 20, BLOCK = 4096 };

static off_t reserved(const tdb_readers *lock)
{
    struct stat facts;
    return fstat(lock->descriptor, &facts) ? 0 : facts.st_blocks * 512 - (off_t)lock->size;
}

void tdb_reserve_fit(const tdb_file *file, uint64_t size)
{
    const tdb_readers *lock = &file->readers;
    if (!lock->table)
        return;
    const off_t wanted =
        tdb_min(LARGEST_RESERVE, (off_t)(size / SMALLEST_RESERVE + 1) * SMALLEST_RESERVE);
    off_t held = tdb_max(reserved(lock), 0);
    if (held > 2 * wanted && tdb_reserve_release(file))
        held = 0;
    for (off_t more = wanted - held; more >= BLOCK; more = tdb_min(more, wanted - held)) {
        if (!fallocate(lock->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)lock->size, held + more))
            held += more;
        else
            more = more / 2 / BLOCK * BLOCK;
    }
}

bool tdb_reserve_release(const tdb_file *file)
{
    const tdb_readers *lock = &file->readers;
    return lock->table && reserved(lock) > 0 && !ftruncate(lock->descriptor, (off_t)lock->size);
}

tdb_status tdb_reserve_edit(tdb_file *file, tdb_edit_fn *edit, void *context)
{
    struct stat facts;
    tdb_status status = tdb_lmdb_edit(file, edit, context);
    const bool ample = status == TDB_EFULL && reserved(&file->readers) >= LARGEST_RESERVE / 2;
    if (status != TDB_EFULL || !tdb_reserve_release(file))
        return status;
    if (ample) /* so that an edit of any size leaves the clean-up some */
        tdb_reserve_fit(file, 0);
    status = tdb_lmdb_edit(file, edit, context);
    tdb_reserve_fit(file, fstat(file->descriptor, &facts) ? 0 : (uint64_t)facts.st_size);
    return status;
}
