#include "base/host.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

/* A quota may change, but takes several files to find, so it is read at most once a second. */
static int recent_quota(void)
{
    static atomic_int cores;
    static _Atomic time_t read_at;
    const time_t now = time(NULL);
    if (read_at != now) {
        cores = tdb_cgroup_cores("/proc/self");
        read_at = now;
    }
    return cores;
}

int tdb_host_cores(void)
{
    cpu_set_t allowed;
    const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed)
                              ? sysconf(_SC_NPROCESSORS_ONLN)
                              : CPU_COUNT(&allowed);
    return cores > 1 ? (int)tdb_min(cores, recent_quota()) : 1;
}

static int64_t address_space_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur > INT64_MAX ? INT64_MAX
                                                                      : (int64_t)limit.rlim_cur;
}

/* It allocates nothing, as there may be nothing left. */
static int64_t address_space_used(void)
{
    char pages[32] = "";
    const int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    const bool known = read(descriptor, pages, sizeof pages - 1) > 0;
    close(descriptor);
    return known ? strtoll(pages, NULL, 10) * getpagesize() : 0;
}

int64_t tdb_address_space_left(void)
{
    const int64_t limit = address_space_limit();
    return limit == INT64_MAX ? limit : tdb_max(limit - address_space_used(), 0);
}

size_t tdb_room_to_map(int maps, size_t size, size_t wanted)
{
    const int64_t spare = tdb_max(tdb_address_space_left() / maps - (int64_t)size, 0);
    return tdb_min_size(wanted, (size_t)spare / 2);
}

bool tdb_can_map(size_t size)
{
    void *trial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && !munmap(trial, size);
}

tdb_status tdb_blame_address_space(tdb_status status)
{
    const int64_t limit = address_space_limit();
    return limit == INT64_MAX
               ? status
               : tdb_error_suffix(status, " (ulimit -v limits the address space to %s)",
                                  tdb_size_format((double)limit).text);
}
