#include "base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

enum { ALWAYS_IN_MEMORY = 4096, CACHE_LINE = 64 };

/* The space is claimed first, since a mapping that meets a full disk raises SIGBUS. */
static tdb_status map_file(int descriptor, int64_t size, tdb_spill *spill)
{
    TDB_TRY(tdb_check_room(descriptor, size, "a dense intermediate result"));
    int code = posix_fallocate(descriptor, 0, size);
    void *data = code ? MAP_FAILED
                      : mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return tdb_fail_errno(code ? code : errno, "cannot hold an intermediate result of %s",
                              tdb_size_format((double)size).text);
    *spill = (tdb_spill){data, (size_t)size, .medium = TDB_ON_DISK};
    return TDB_OK;
}

static tdb_status spill_to_file(const tdb_job *job, int64_t size, tdb_spill *spill)
{
    int descriptor;
    TDB_TRY(tdb_temporary_file(job->directory, &descriptor));
    tdb_status status = map_file(descriptor, size, spill);
    close(descriptor);
    return status;
}

/* Vectors that straddle cache lines are slow, and glibc's aligned blocks fragment its heap. The
 * byte before the data says how far back its block starts. */
static tdb_status spill_to_memory(int64_t size, tdb_spill *spill)
{
    char *block = tdb_alloc_large((size_t)size + CACHE_LINE);
    if (!block)
        return TDB_ENOMEM;
    spill->data = block + (CACHE_LINE - (uintptr_t)block % CACHE_LINE);
    spill->data[-1] = (char)(spill->data - block);
    return TDB_OK;
}

bool tdb_spill_fits(const tdb_job *job, int64_t pending, int64_t size)
{
    return size <= ALWAYS_IN_MEMORY ||
           (size <= INT64_MAX - pending && tdb_job_can_hold(job, pending + size));
}

tdb_status tdb_spill_create(tdb_job *job, int64_t size, tdb_spill *spill)
{
    *spill = (tdb_spill){0};
    TDB_TRY(tdb_spill_fits(job, 0, size) ? spill_to_memory(size, spill)
                                         : spill_to_file(job, size, spill));
    spill->size = (size_t)size;
    spill->job = job;
    tdb_job_charge(job, size, spill->medium);
    return TDB_OK;
}

tdb_status tdb_spill_reserve(tdb_job *job, tdb_spill *spill, size_t used, size_t size)
{
    tdb_spill grown;
    if (size <= spill->size)
        return TDB_OK;
    TDB_TRY(
        tdb_spill_create(job, (int64_t)(size > 2 * spill->size ? size : 2 * spill->size), &grown));
    if (used)
        memcpy(grown.data, spill->data, used);
    tdb_spill_free(spill);
    *spill = grown;
    return TDB_OK;
}

void tdb_spill_free(tdb_spill *spill)
{
    if (!spill->job)
        return;
    tdb_job_charge(spill->job, -(int64_t)spill->size, spill->medium);
    if (spill->medium == TDB_IN_MEMORY)
        tdb_free(spill->data - spill->data[-1]);
    else
        munmap(spill->data, spill->size);
    *spill = (tdb_spill){0};
}
