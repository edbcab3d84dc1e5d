#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

enum { OWN_POSITION = -1 };

static int create_unlinked(const char *directory)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.tensordb-XXXXXX", directory);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

const char *tdb_temporary_directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

tdb_status tdb_temporary_file(const char *directory, int *descriptor)
{
    const char *fallback = tdb_temporary_directory();
    if ((*descriptor = create_unlinked(directory)) < 0 &&
        (*descriptor = create_unlinked(fallback)) < 0)
        return tdb_fail_errno(errno, "cannot make a temporary file in %s or %s", directory,
                              fallback);
    return TDB_OK;
}

tdb_status tdb_write_at(int descriptor, int64_t offset, const void *data, size_t size,
                        const char *what)
{
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)data + done;
        const ssize_t written = offset == OWN_POSITION
                                    ? write(descriptor, rest, size - done)
                                    : pwrite(descriptor, rest, size - done, offset + (off_t)done);
        if (written < 0 && errno != EINTR)
            return tdb_fail_errno(errno, "cannot write %s", what);
        done += written > 0 ? (size_t)written : 0;
    }
    return TDB_OK;
}

tdb_status tdb_write_all(int descriptor, const void *data, size_t size, const char *what)
{
    return tdb_write_at(descriptor, OWN_POSITION, data, size, what);
}

static double room_on(const struct statvfs *disk)
{
    return disk->f_blocks ? (double)disk->f_bavail * (double)disk->f_frsize : INFINITY;
}

double tdb_room_in(const char *directory)
{
    struct statvfs disk;
    return statvfs(directory, &disk) ? INFINITY : room_on(&disk);
}

tdb_status tdb_check_room(int descriptor, int64_t size, const char *what)
{
    struct statvfs disk;
    const double room = fstatvfs(descriptor, &disk) ? INFINITY : room_on(&disk);
    return (double)size <= room
               ? TDB_OK
               : TDB_FAIL(TDB_EFULL, "%s would take %s%s, and the disk has %s free", what,
                          size == INT64_MAX ? "over " : "", tdb_size_format((double)size).text,
                          tdb_size_format(room).text);
}
