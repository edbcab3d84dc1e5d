/* A whole file as bytes. Mapped pages are the kernel's to drop, so they cost none of the budget. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/format.h"

enum { COPY_BUFFER = 1 << 20 };

static tdb_status copy_all(tdb_job *job, int from, int to, char *buffer, const char *path)
{
    for (uint64_t total = 0;;) {
        ssize_t size = read(from, buffer, COPY_BUFFER);
        if (size == 0)
            return TDB_OK;
        if (size < 0 && errno != EINTR)
            return tdb_fail_errno(errno, "cannot read %s", path);
        size = size < 0 ? 0 : size;
        TDB_TRY(tdb_write_all(to, buffer, (size_t)size, "a temporary file"));
        TDB_TRY(tdb_job_report(job, "reading", total += (uint64_t)size, 0));
    }
}

static tdb_status map(int descriptor, tdb_input *input)
{
    off_t size = lseek(descriptor, 0, SEEK_END);
    void *data = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (size < 0 || data == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot read %s", input->path);
    input->bytes = (tdb_bytes){data, (size_t)size};
    return TDB_OK;
}

static tdb_status take_in(tdb_job *job, int descriptor, tdb_input *input)
{
    struct stat facts;
    if (!fstat(descriptor, &facts) && S_ISREG(facts.st_mode) && facts.st_size &&
        lseek(descriptor, 0, SEEK_CUR) == 0)
        return map(descriptor, input);
    int copy;
    TDB_TRY(tdb_temporary_file(job, &copy));
    char *buffer = tdb_alloc(COPY_BUFFER);
    tdb_status status = buffer ? copy_all(job, descriptor, copy, buffer, input->path) : TDB_ENOMEM;
    if (!status)
        status = map(copy, input);
    tdb_free(buffer);
    close(copy);
    return status;
}

tdb_status tdb_input_open(tdb_job *job, const char *path, tdb_input *input)
{
    bool standard = !strcmp(path, "-");
    *input = (tdb_input){standard ? "standard input" : path};
    if (standard)
        return take_in(job, STDIN_FILENO, input);
    if (tdb_is_store_file(path))
        return TDB_FAIL(TDB_EFORMAT, "%s is a store; export from it what is to be imported", path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return tdb_fail_errno(errno, "cannot open %s", path);
    tdb_status status = take_in(job, descriptor, input);
    close(descriptor);
    return status;
}

void tdb_input_close(tdb_input *input)
{
    if (input->bytes.size)
        munmap((void *)input->bytes.data, input->bytes.size);
}
