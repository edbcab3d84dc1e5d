/* A sealed store on a server. Its file is the mirror of that object, so all that reads a file's
 * pages works unchanged once it has asked for them. */
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "net/remote.h"
#include "store/foresight.h"
#include "store/internal.h"
#include "store/lmdb_page.h"

static tdb_status attach(tdb_file *file)
{
    tdb_header header;
    tdb_lmdb lmdb;
    tdb_meta meta = {0};
    if (!(file->path = tdb_strdup(tdb_remote_name(file->remote))) ||
        !(file->directory = tdb_strdup(tdb_temporary_directory())))
        return TDB_ENOMEM;
    if ((file->descriptor = fcntl(tdb_mirror_descriptor(file->remote), F_DUPFD_CLOEXEC, 0)) < 0)
        return tdb_fail_errno(errno, "cannot open %s", file->path);
    TDB_TRY(tdb_file_need(file, file->opener, 0, TDB_HEADER_PAGES * (size_t)TDB_LARGEST_PAGE));
    TDB_TRY(tdb_header_choose(file, &header, &meta));
    if (!meta.sealed)
        return TDB_FAIL(TDB_EFORMAT,
                        "%s is not sealed; publish a copy that was made by backup --sealed",
                        file->path);
    TDB_TRY(tdb_file_attach_sealed(file, &header));
    TDB_TRY(tdb_commit_hold(file, &lmdb, &meta)); /* while the caller can still cancel */
    tdb_commit_release(file, &lmdb);
    return TDB_OK;
}

tdb_status tdb_file_attach_url(tdb_file *file, const char *url, const tdb_options *options)
{
    tdb_job job;
    tdb_job_init(&job, options, NULL);
    file->opener = &job;
    tdb_status status = tdb_remote_open(url, options->timeout, &job, &file->remote);
    if (!status)
        status = attach(file);
    file->opener = NULL;
    return status;
}

tdb_status tdb_file_need(const tdb_file *file, tdb_job *job, size_t offset, size_t size)
{
    const size_t length = file->remote ? (size_t)tdb_remote_size(file->remote) : 0;
    if (offset >= length)
        return TDB_OK;
    const tdb_extent extent = {(int64_t)offset, (int64_t)tdb_min_size(size, length - offset)};
    return tdb_mirror_need(file->remote, job, extent);
}

tdb_status tdb_records_need_all(tdb_records *records)
{
    const tdb_file *file = records->file;
    if (file->remote)
        TDB_TRY(tdb_check_room(file->descriptor, tdb_remote_size(file->remote),
                               "a temporary copy of the store"));
    return tdb_file_need(file, records->job, 0, SIZE_MAX);
}

bool tdb_records_are_remote(const tdb_records *records)
{
    return records->file->remote;
}

tdb_extent tdb_remote_extent(const tdb_records *records, tdb_bytes stored)
{
    return stored.data ? (tdb_extent){stored.data - records->file->map.data, (int64_t)stored.size}
                       : (tdb_extent){0};
}

tdb_status tdb_remote_keep(tdb_records *records, tdb_bytes stored)
{
    return tdb_mirror_need(records->file->remote, records->job, tdb_remote_extent(records, stored));
}

tdb_status tdb_remote_borrow(tdb_records *records, tdb_bytes *stored)
{
    const tdb_extent extent = tdb_remote_extent(records, *stored);
    if (tdb_mirror_has(records->file->remote, extent))
        return TDB_OK;
    uint8_t *copy = tdb_scratch(stored->size);
    stored->data = copy;
    return copy ? tdb_cache_copy(records->file->remote, records->job, extent, copy) : TDB_ENOMEM;
}
