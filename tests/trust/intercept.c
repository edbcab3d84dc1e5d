#include "intercept.h"

#include <errno.h>
#include <sys/uio.h>

int (*interceptor)(const call *c);
bool real_syncs;

static bool allowed(call c)
{
    static _Thread_local bool inside;
    if (!interceptor || inside)
        return true;
    inside = true;
    int code = interceptor(&c);
    inside = false;
    errno = code ? code : errno;
    return !code;
}

#define WRAP(result, name, ...)        \
    result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return allowed((call){CALL_ALLOCATE}) ? __real_malloc(size) : NULL;
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return allowed((call){CALL_ALLOCATE}) ? __real_calloc(count, size) : NULL;
}

WRAP(void *, realloc, void *block, size_t size)
{
    return allowed((call){CALL_ALLOCATE}) ? __real_realloc(block, size) : NULL;
}

WRAP(ssize_t, pwrite, int descriptor, const void *data, size_t size, off_t offset)
{
    return allowed((call){CALL_WRITE, descriptor, offset, data, size})
               ? __real_pwrite(descriptor, data, size, offset)
               : -1;
}

WRAP(ssize_t, write, int descriptor, const void *data, size_t size)
{
    return allowed((call){CALL_WRITE, descriptor, lseek(descriptor, 0, SEEK_CUR), data, size})
               ? __real_write(descriptor, data, size)
               : -1;
}

/* Piece by piece, so that a failure also makes short writes. */
WRAP(ssize_t, writev, int descriptor, const struct iovec *pieces, int count)
{
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        ssize_t written = __wrap_write(descriptor, pieces[i].iov_base, pieces[i].iov_len);
        if (written < 0)
            return total ? total : -1;
        total += written;
    }
    return total;
}

WRAP(int, ftruncate, int descriptor, off_t length)
{
    return allowed((call){CALL_CUT, descriptor, length}) ? __real_ftruncate(descriptor, length)
                                                         : -1;
}

WRAP(int, fsync, int descriptor)
{
    return !allowed((call){CALL_SYNC, descriptor}) ? -1 : real_syncs ? __real_fsync(descriptor) : 0;
}

WRAP(int, fdatasync, int descriptor)
{
    return !allowed((call){CALL_SYNC, descriptor}) ? -1
           : real_syncs                            ? __real_fdatasync(descriptor)
                                                   : 0;
}
