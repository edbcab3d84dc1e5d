/* What can be checked before LMDB is let near a file: it would make a lock file beside anything,
 * and it divides by the page size unchecked. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/internal.h"

/* Where LMDB 0.9 keeps things in each of its two meta pages. */
enum { MAGIC_AT = 16, VERSION_AT = 20, PAGE_SIZE_AT = 40, META_SIZE = 152 };
#define LMDB_MAGIC 0xbeefc0deU

/* The page size that the meta page at `offset` states, or 0 if there is no such page. */
static size_t page_size_at(int descriptor, off_t offset)
{
    uint8_t page[META_SIZE];
    if (pread(descriptor, page, sizeof page, offset) != sizeof page ||
        tdb_load_le(page + MAGIC_AT, 4) != LMDB_MAGIC || tdb_load_le(page + VERSION_AT, 4) != 1)
        return 0;
    size_t size = tdb_load_le(page + PAGE_SIZE_AT, 4);
    return size >= 4096 && size <= 65536 && !(size & (size - 1)) ? size : 0;
}

tdb_status tdb_header_check(int descriptor, const char *path, off_t size)
{
    size_t page_size = page_size_at(descriptor, 0);
    if (!page_size)
        return TDB_FAIL(TDB_EFORMAT, "%s is %s", path,
                        size ? "not a tensordb store" : "empty, not a tensordb store");
    if (size < (off_t)(2 * page_size) || page_size_at(descriptor, (off_t)page_size) != page_size)
        return TDB_FAIL(TDB_ECORRUPT, "%s is damaged or cut short: half its header is gone", path);
    return TDB_OK;
}

static bool is_data_file(const char *path)
{
    struct stat facts;
    int descriptor =
        !stat(path, &facts) && S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    bool is_store = page_size_at(descriptor, 0) != 0;
    close(descriptor);
    return is_store;
}

/* A lock file is known by its name: closing any descriptor of one drops the process's locks. */
bool tdb_is_store_file(const char *path)
{
    static const char suffix[] = "-lock";
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    size_t length = strlen(real), stem = length - (sizeof suffix - 1);
    if (length >= sizeof suffix && !strcmp(real + stem, suffix)) {
        real[stem] = '\0';
        if (is_data_file(real))
            return true;
    }
    return is_data_file(path);
}
