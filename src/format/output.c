/* A file that appears whole or not at all: it is written beside its place, synced and renamed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/format.h"

/* The umask cannot be read safely, so the file is made with open() and not mkstemp(). */
static tdb_status create_temporary(tdb_output *output, mode_t mode)
{
    static atomic_uint serial;
    const char *slash = strrchr(output->final, '/');
    int directory = slash ? (int)(slash + 1 - output->final) : 0;
    char path[PATH_MAX + 64];
    do {
        snprintf(path, sizeof path, "%.*s.tensordb-%d-%u", directory, output->final, (int)getpid(),
                 serial++);
        output->descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (output->descriptor < 0 && errno == EEXIST);
    if (output->descriptor < 0)
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    if ((output->temporary = tdb_strdup(path)))
        return TDB_OK;
    unlink(path);
    return TDB_ENOMEM;
}

static tdb_status open_file(tdb_output *output)
{
    const char *path = output->path;
    struct stat facts;
    char real[PATH_MAX];
    bool exists = !stat(path, &facts);
    if (tdb_is_store_file(path))
        return TDB_FAIL(TDB_EEXIST, "%s is part of a store, which an output file never replaces",
                        path);
    if (exists && !S_ISREG(facts.st_mode)) {
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        return output->descriptor < 0 ? tdb_fail_errno(errno, "cannot write %s", path) : TDB_OK;
    }
    if (exists && (eaccess(path, W_OK) || !realpath(path, real)))
        return tdb_fail_errno(errno, "cannot write %s", path);
    if (!(output->final = tdb_strdup(exists ? real : path)))
        return TDB_ENOMEM;
    TDB_TRY(create_temporary(output, exists ? 0600 : 0666));
    if (exists)
        fchmod(output->descriptor, facts.st_mode & 0777);
    return TDB_OK;
}

tdb_status tdb_output_open(const char *path, tdb_output *output)
{
    bool standard = !strcmp(path, "-");
    *output = (tdb_output){standard ? "standard output" : path, -1};
    if (standard && (output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0)
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    tdb_status status = standard ? TDB_OK : open_file(output);
    return status ? tdb_output_close(output, status) : TDB_OK;
}

tdb_status tdb_output_write(tdb_output *output, const void *data, size_t size)
{
    TDB_TRY(tdb_write_all(output->descriptor, data, size, output->path));
    if (output->temporary && size >= 1 << 20) /* let the disk work while the next block is made */
        sync_file_range(output->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    return TDB_OK;
}

static tdb_status write_blocks(tdb_output *output, tdb_cursor *cursor)
{
    for (const tdb_block *block;;) {
        TDB_TRY(tdb_next_block(cursor, &block));
        if (!block)
            return TDB_OK;
        const tdb_array *array = &block->array;
        TDB_TRY(tdb_output_write(output, array->data,
                                 (size_t)tdb_cells(array->rank, array->shape) *
                                     tdb_dtype_size(array->dtype)));
    }
}

tdb_status tdb_output_elements(tdb_output *output, tdb_expr *x)
{
    tdb_cursor *cursor;
    TDB_TRY(tdb_expr_status(x));
    if (output->temporary)
        TDB_TRY(tdb_check_room(output->descriptor, tdb_expr_bytes(x), output->path));
    TDB_TRY(tdb_blocks(x, TDB_ROW_MAJOR, &cursor));
    tdb_status status = write_blocks(output, cursor);
    tdb_cursor_close(cursor);
    return status;
}

tdb_status tdb_output_close(tdb_output *output, tdb_status status)
{
    if (!status && output->temporary &&
        (fsync(output->descriptor) || rename(output->temporary, output->final)))
        status = tdb_fail_errno(errno, "cannot write %s", output->path);
    if (status && output->temporary)
        unlink(output->temporary);
    if (output->descriptor >= 0)
        close(output->descriptor);
    tdb_free(output->temporary);
    tdb_free(output->final);
    return status;
}
