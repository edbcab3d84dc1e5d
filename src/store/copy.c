/* Backup and compaction. Both write a new file beside its place, sync it and rename it.
 *
 * LMDB's own copy would pass damage on unnoticed and cannot be canceled, so rows go one by one. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/shape.h"
#include "net/upload.h"
#include "store/seal.h"
#include "store/sieve.h"
#include "store/space.h"
#include "store/tidy.h"

enum { SMALLEST_BATCH = 64 << 10, LARGEST_BATCH = 8 << 20 };

static tdb_path partial_path(const char *path)
{
    return tdb_path_beside(path, ".", ".partial");
}

/* Whoever is writing a copy holds it as a compaction holds a store. */
void tdb_copy_sweep(const char *path)
{
    tdb_path partial = partial_path(path);
    int descriptor = open(partial.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (descriptor < 0)
        return;
    if (!tdb_is_locked(descriptor, TDB_LOCK_PRESENT))
        unlink(partial.text);
    close(descriptor);
}

typedef struct copying {
    tdb_records *source;
    const char *path;
    struct stat original;
    tdb_path partial;
    tdb_file target;
    bool renamed;
    uint64_t identity;
    tdb_sieve sieve;
    bool copied_all;
    size_t unsynced;
} copying;

static tdb_status copy_row(tdb_lmdb *lmdb, const tdb_kept_row *kept)
{
    const tdb_row *row = &kept->row;
    tdb_bytes value, key;
    uint64_t version;
    TDB_TRY(tdb_checked_value(row->key, row->stored, &value, NULL));
    /* Appending fills each page to the brim. */
    TDB_TRY(tdb_lmdb_put(lmdb, row->key, &(MDB_val){row->stored.size, (void *)row->stored.data},
                         MDB_APPEND));
    return kept->keeper != TDB_NO_NUMBER && tdb_record_key_parse(row, &key, &version)
               ? tdb_note_held(lmdb, kept->keeper, key)
               : TDB_OK;
}

static tdb_status copy_batch(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    copying *c = context;
    const tdb_meta *from = &c->source->meta;
    const int64_t room = tdb_min(
        tdb_max(tdb_job_share(c->source->job, TDB_SHARE_BATCH), SMALLEST_BATCH), LARGEST_BATCH);
    if (!meta->format)
        TDB_TRY(tdb_snapshots_index(&c->source->lmdb, from, lmdb));
    meta->published = from->published;
    meta->last_id = from->last_id;
    meta->snapshots = from->snapshots;
    meta->identity = c->identity;
    for (const uint64_t end = c->sieve.bytes + (uint64_t)room; c->sieve.bytes < end;) {
        tdb_kept_row kept;
        TDB_TRY(tdb_sieve_next(&c->sieve, &kept));
        if ((c->copied_all = !kept.row.found))
            break;
        TDB_TRY(copy_row(lmdb, &kept));
    }
    return TDB_OK;
}

static tdb_status write_copy(copying *c)
{
    TDB_TRY(tdb_sieve_open(&c->sieve, c->source));
    TDB_TRY(tdb_lmdb_open(&c->target, c->partial.text, MDB_NOLOCK | MDB_NOSYNC,
                          (size_t)c->original.st_size,
                          (size_t)c->original.st_size + LARGEST_BATCH));
    while (!c->copied_all) {
        TDB_TRY(tdb_sieve_report(&c->sieve, "copying"));
        TDB_TRY(tdb_lmdb_edit(&c->target, copy_batch, c));
        /* Let the disk work while the next batch is made. */
        sync_file_range(c->target.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return TDB_OK;
}

static tdb_status append_to_file(void *context, tdb_bytes bytes)
{
    copying *c = context;
    if ((c->unsynced += bytes.size) >= LARGEST_BATCH) {
        sync_file_range(c->target.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        c->unsynced = 0;
    }
    return tdb_write_all(c->target.descriptor, bytes.data, bytes.size, c->path);
}

static tdb_status write_sealed(copying *c)
{
    tdb_seal seal;
    tdb_status status = tdb_seal_plan(&seal, c->source);
    if (!status)
        status = tdb_seal_write(&seal, append_to_file, c);
    tdb_seal_free(&seal);
    return status;
}

static tdb_status append_to_upload(void *upload, tdb_bytes bytes)
{
    return tdb_upload_write(upload, bytes);
}

static tdb_status publish(tdb_records *source, const char *url)
{
    tdb_seal seal;
    tdb_upload *upload = NULL;
    tdb_status status = tdb_seal_plan(&seal, source);
    const int64_t size = (int64_t)(tdb_seal_pages(&seal) * seal.page_size);
    if (!status && !(status = tdb_upload_begin(url, size, source->timeout, source->job, &upload)) &&
        !(status = tdb_seal_write(&seal, append_to_upload, upload)))
        status = tdb_upload_finish(upload);
    tdb_upload_close(upload);
    tdb_seal_free(&seal);
    return status;
}

static tdb_status cannot_write(const copying *c)
{
    return tdb_fail_errno(errno, "cannot write %s", c->path);
}

static tdb_file no_file(void)
{
    return (tdb_file){.descriptor = -1, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

static tdb_status begin_copy(copying *c)
{
    c->partial = partial_path(c->path);
    c->target.path = (char *)c->path;
    if (fstat(c->source->file->descriptor, &c->original))
        return cannot_write(c);
    tdb_copy_sweep(c->path);
    c->target.descriptor = open(c->partial.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (c->target.descriptor < 0 && errno == EEXIST)
        return TDB_FAIL(TDB_EBUSY, "another copy is being written to %s", c->path);
    if (c->target.descriptor < 0)
        return cannot_write(c);
    bool locked; /* not where there are no locks, which is just where sealed copies go */
    tdb_lock_try(&c->target, TDB_LOCK_PRESENT, true, &locked);
    return TDB_OK;
}

static bool still_ours(const copying *c)
{
    struct stat named, own;
    return !fstat(c->target.descriptor, &own) && !stat(c->partial.text, &named) &&
           named.st_ino == own.st_ino;
}

/* With an access control list, the mode alone would give the group the rights of its mask. */
static void copy_permissions(const copying *c, mode_t mode)
{
    static const char name[] = "system.posix_acl_access";
    char list[4096];
    ssize_t size = fgetxattr(c->source->file->descriptor, name, list, sizeof list);
    if (size > 0 && fsetxattr(c->target.descriptor, name, list, (size_t)size, 0))
        mode &= ~(mode_t)S_IRWXG;
    tdb_copy_ownership(c->target.descriptor, &c->original, mode);
}

/* NFS has only the second way. Mounts of buckets have neither, and there it is the partial file
 * that keeps other copies from taking the name between the look and the rename. */
static int rename_without_replacing(const char *from, const char *to)
{
    struct stat facts;
    if (!renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE))
        return 0;
    if (errno != EINVAL)
        return -1;
    if (!link(from, to))
        return unlink(from);
    if (!lstat(to, &facts))
        errno = EEXIST;
    return errno == ENOENT ? rename(from, to) : -1;
}

static tdb_status finish_copy(copying *c, mode_t mode, bool replace)
{
    copy_permissions(c, mode);
    if (fsync(c->target.descriptor))
        return cannot_write(c);
    if (!still_ours(c))
        return TDB_FAIL(TDB_EBUSY, "another copy is being written to %s", c->path);
    if ((replace ? rename : rename_without_replacing)(c->partial.text, c->path))
        return cannot_write(c);
    c->renamed = true;
    tdb_status status = tdb_sync_directory(c->path);
    if (status && !replace)
        unlink(c->path);
    return status;
}

static void close_copy(copying *c)
{
    tdb_lmdb_close(&c->target);
    if (c->target.descriptor >= 0) {
        if (still_ours(c))
            unlink(c->partial.text);
        if (c->target.holders[TDB_LOCK_PRESENT]) /* which a forked child would keep alive */
            tdb_lock_release(&c->target, TDB_LOCK_PRESENT);
        close(c->target.descriptor);
    }
    c->target.descriptor = -1;
}

static void end_copy(copying *c)
{
    close_copy(c);
    pthread_mutex_destroy(&c->target.mutex);
    tdb_sieve_close(&c->sieve);
}

tdb_status tdb_records_copy(tdb_records *records, const char *path, bool sealed)
{
    struct stat facts;
    if (tdb_is_url(path) && !sealed)
        return TDB_FAIL(TDB_EINVAL, "only a sealed copy can go to a URL; ask for one");
    if (!lstat(path, &facts))
        return TDB_FAIL(TDB_EEXIST, "%s exists, and a backup never replaces a file", path);
    TDB_TRY(tdb_records_need_all(records));
    if (tdb_is_url(path))
        return publish(records, path);
    copying c = {records, path, .target = no_file()};
    TDB_TRY(tdb_new_identity(&c.identity)); /* its later versions will be its own */
    tdb_status status = begin_copy(&c);
    mode_t mode = sealed ? c.original.st_mode & 0444 : (c.original.st_mode & 0666) | 0600;
    if (!status && !(status = (sealed ? write_sealed : write_copy)(&c)))
        status = finish_copy(&c, mode, false);
    end_copy(&c);
    return status;
}

static tdb_status replace_with_copy(copying *c)
{
    TDB_TRY(begin_copy(c));
    c->identity = c->source->meta.identity;
    if (!c->source->meta.format)
        TDB_TRY(tdb_new_identity(&c->identity));
    if (c->original.st_nlink > 1)
        return TDB_FAIL(TDB_EINVAL, "%s has other hard links, which compaction would cut off",
                        c->path);
    TDB_TRY(write_copy(c));
    return finish_copy(c, c->original.st_mode & 07777, true);
}

static bool has_room_for_copy(const tdb_records *records)
{
    struct statvfs disk;
    return fstatvfs(records->file->descriptor, &disk) || !disk.f_blocks ||
           disk.f_bavail * disk.f_frsize >
               records->lmdb.header.main.pages * records->file->page_size;
}

/* A copy is the better, since it also fills the pages of the index. */
static tdb_status compact(copying *c)
{
    tdb_records *source = c->source;
    const tdb_status status = has_room_for_copy(source) ? replace_with_copy(c) : TDB_EFULL;
    if (!status)
        tdb_reserve_fit(source->file, c->sieve.bytes);
    if (status != TDB_EFULL || c->renamed)
        return status;
    close_copy(c);
    TDB_TRY(tdb_records_tidy(source, TDB_TIDY_IS_DUE));
    tdb_records_let_go(source);
    return tdb_compact_in_place(source->file, &source->lmdb.header, source->job);
}

tdb_status tdb_file_compact(const char *path, const tdb_options *options)
{
    tdb_file *file;
    tdb_job job;
    TDB_TRY(tdb_file_acquire_alone(path, &file));
    tdb_job_init(&job, options, file->directory);
    copying c = {.path = file->path, .target = no_file()};
    tdb_status status = tdb_records_begin(file, TDB_WRITE, &job, 0, &c.source);
    if (status) {
        tdb_file_close(file, false);
        return status;
    }
    status = compact(&c);
    tdb_records_end(c.source);
    /* The new file stays locked until the old one has let go of the lock file that they share. */
    tdb_file_close(file, false);
    end_copy(&c);
    return status;
}
