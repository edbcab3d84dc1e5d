#include "base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"

enum { ALWAYS_IN_MEMORY = 4096 };

tdb_size_text tdb_size_format(double bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < TDB_COUNT_OF(units); unit++)
        bytes /= 1000;
    tdb_size_text out;
    snprintf(out.text, sizeof out.text, "%.3g %s", bytes, units[unit]);
    return out;
}

static int create_unlinked(const char *directory)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.tensordb-XXXXXX", directory);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

tdb_status tdb_temporary_file(const tdb_job *job, int *descriptor)
{
    const char *fallback = getenv("TMPDIR");
    fallback = fallback && *fallback ? fallback : "/var/tmp"; /* /tmp is often memory */
    if ((*descriptor = create_unlinked(job->directory)) < 0 &&
        (*descriptor = create_unlinked(fallback)) < 0)
        return tdb_fail_errno(errno, "cannot make a temporary file in %s or %s", job->directory,
                              fallback);
    return TDB_OK;
}

tdb_status tdb_write_all(int descriptor, const void *data, size_t size, const char *what)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return tdb_fail_errno(errno, "cannot write %s", what);
        done += written > 0 ? (size_t)written : 0;
    }
    return TDB_OK;
}

tdb_status tdb_check_room(int descriptor, int64_t size, const char *what)
{
    struct statvfs disk;
    if (fstatvfs(descriptor, &disk) || !disk.f_blocks)
        return TDB_OK;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    return (double)size <= room
               ? TDB_OK
               : TDB_FAIL(TDB_EFULL, "%s would take %s%s, and the disk has %s free", what,
                          size == INT64_MAX ? "over " : "", tdb_size_format((double)size).text,
                          tdb_size_format(room).text);
}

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
    *spill = (tdb_spill){data, (size_t)size, NULL};
    return TDB_OK;
}

static tdb_status spill_to_file(const tdb_job *job, int64_t size, tdb_spill *spill)
{
    int descriptor;
    TDB_TRY(tdb_temporary_file(job, &descriptor));
    tdb_status status = map_file(descriptor, size, spill);
    close(descriptor);
    return status;
}

tdb_status tdb_spill_create(tdb_job *job, int64_t size, tdb_spill *spill)
{
    *spill = (tdb_spill){0};
    if (size > ALWAYS_IN_MEMORY && size > tdb_job_share(job, TDB_SHARE_SPILLS) - (int64_t)job->held)
        return spill_to_file(job, size, spill);
    char *data = tdb_alloc_large((size_t)size);
    if (!data)
        return TDB_ENOMEM;
    job->held += (size_t)size;
    *spill = (tdb_spill){data, (size_t)size, job};
    return TDB_OK;
}

void tdb_spill_free(tdb_spill *spill)
{
    if (spill->charged) {
        spill->charged->held -= spill->size;
        tdb_free(spill->data);
    } else if (spill->data) {
        munmap(spill->data, spill->size);
    }
    *spill = (tdb_spill){0};
}
