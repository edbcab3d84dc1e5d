/* Calls into LMDB, with its codes translated and its answers checked.
 *
 * LMDB has no checksums, so a damaged key or page would make a search miss in silence. A search is
 * therefore believed only if the rows on both sides of where it ended have sound keys, in the right
 * order. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/host.h"
#include "store/internal.h"
#include "store/lmdb_page.h"

#define LEAST_ROOM ((size_t)1 << 20)

tdb_status tdb_lmdb_status(int code)
{
    switch (code) {
    case MDB_SUCCESS: return TDB_OK;
    case MDB_MAP_FULL:
    case MDB_MAP_RESIZED:
        return tdb_blame_address_space(
            TDB_FAIL(TDB_ELIMIT, "the store has outgrown the address space that this process "
                                 "reserved for it; close it and open it again"));
    case MDB_PANIC:
        return TDB_FAIL(TDB_EIO,
                        "an earlier write to the store failed; close it and open it again");
    case EIO: return TDB_FAIL(TDB_EIO, "cannot write the store: the disk is full or failing");
    default:
        return code > 0 ? tdb_fail_errno(code, "cannot use the store")
                        : TDB_DAMAGED("LMDB reports %s", mdb_strerror(code));
    }
}

void tdb_lmdb_close(tdb_file *file)
{
    if (file->env)
        mdb_env_close(file->env);
    if (file->map.data)
        munmap((void *)file->map.data, file->map.size);
    file->env = NULL;
    file->map.data = NULL;
    tdb_free(file->findings.freed);
    file->findings = (tdb_findings){0};
}

static int open_and_map(tdb_file *file, const char *path, unsigned flags, size_t size)
{
    int code, descriptor;
    MDB_envinfo info;
    MDB_stat facts;
    if ((code = mdb_env_create(&file->env)) || (code = mdb_env_set_mapsize(file->env, size)) ||
        (code = mdb_env_set_maxreaders(file->env, TDB_READER_SLOTS)) ||
        (code = mdb_env_open(file->env, path, MDB_NOSUBDIR | MDB_NOTLS | flags, 0600)) ||
        (code = mdb_env_get_fd(file->env, &descriptor)) ||
        (code = mdb_env_info(file->env, &info)) || (code = mdb_env_stat(file->env, &facts)))
        return code;
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    const void *map = mmap(NULL, info.me_mapsize, PROT_READ, MAP_SHARED, descriptor, 0);
    if (map == MAP_FAILED)
        return errno;
    file->map.data = map;
    file->map.size = info.me_mapsize;
    file->page_size = facts.ms_psize;
    return 0;
}

/* Maps `size` bytes and as much of `room` as there is address space for. Reads only the header. */
tdb_status tdb_lmdb_open(tdb_file *file, const char *path, unsigned flags, size_t size, size_t room)
{
    int code;
    tdb_lmdb_close(file);
    room = tdb_room_to_map(2, size, room);
    do {
        tdb_lmdb_close(file);
        code = open_and_map(file, path, flags, (size + room + LEAST_ROOM) & ~(LEAST_ROOM - 1));
    } while ((code == ENOMEM || code == EINVAL) && (room /= 2) >= LEAST_ROOM);
    return code ? tdb_error_prefix(tdb_lmdb_status(code), "%s: ", path) : TDB_OK;
}

static void abort_edit(tdb_lmdb *lmdb)
{
    mdb_txn_abort(lmdb->txn); /* which also frees the cursor */
}

static tdb_status begin_edit(tdb_file *file, tdb_lmdb *lmdb)
{
    MDB_dbi dbi;
    *lmdb = (tdb_lmdb){0};
    int code = mdb_txn_begin(file->env, NULL, 0, &lmdb->txn);
    if (!code && ((code = mdb_dbi_open(lmdb->txn, NULL, 0, &dbi)) ||
                  (code = mdb_cursor_open(lmdb->txn, dbi, &lmdb->cursor))))
        abort_edit(lmdb);
    return tdb_lmdb_status(code);
}

/* LMDB does the mending whenever it begins to write. */
tdb_status tdb_lmdb_recover(tdb_file *file)
{
    tdb_lmdb lmdb;
    TDB_TRY(begin_edit(file, &lmdb));
    abort_edit(&lmdb);
    return TDB_OK;
}

/* It does that only for a writer that died within one of its transactions. */
tdb_status tdb_lmdb_commit_header(tdb_file *file, const tdb_header *last, const tdb_header *next)
{
    tdb_lmdb lmdb;
    TDB_TRY(begin_edit(file, &lmdb));
    const tdb_status status = tdb_header_write(file, last, next);
    if (!status)
        tdb_readers_announce(&file->readers, next->commit);
    abort_edit(&lmdb);
    return status;
}

static tdb_status move(MDB_cursor *cursor, tdb_bytes wanted, MDB_cursor_op op, tdb_row *row)
{
    MDB_val key = {wanted.size, (void *)wanted.data}, stored = {0};
    int code = mdb_cursor_get(cursor, &key, &stored, op);
    *row = (tdb_row){!code, {key.mv_data, key.mv_size}, {stored.mv_data, stored.mv_size}};
    return tdb_lmdb_status(code == MDB_NOTFOUND ? MDB_SUCCESS : code);
}

/* Leaves the cursor on `at`. */
static tdb_status cursor_seek(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *at, tdb_row *before)
{
    MDB_cursor *cursor = lmdb->cursor;
    TDB_TRY(tdb_vet_key(&lmdb->vetting, key));
    TDB_TRY(move(cursor, key, MDB_SET_RANGE, at));
    TDB_TRY(move(cursor, key, at->found ? MDB_PREV : MDB_LAST, before));
    if (!at->found)
        return TDB_OK;
    TDB_TRY(move(cursor, key, before->found ? MDB_NEXT : MDB_FIRST, at));
    /* An edit may read any value but a record's. A stray one could lead into LMDB's own memory. */
    return at->found && tdb_row_is_large(at) && !tdb_in_table(at, TDB_TABLE_RECORDS)
               ? tdb_vet_large_value(&lmdb->vetting, at->key)
               : TDB_OK;
}

/* Check a row's key, and that it compares with `key` as one of least..most. */
static tdb_status check_row(tdb_row *row, tdb_bytes key, int least, int most)
{
    if (!row->found)
        return TDB_OK;
    TDB_TRY(tdb_key_strip_check(&row->key));
    const int order = tdb_bytes_compare(row->key, key);
    return least <= order && order <= most ? TDB_OK : TDB_DAMAGED("its keys are out of order");
}

tdb_status tdb_lmdb_seek(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *at, tdb_row *before)
{
    tdb_row unused;
    before = before ? before : &unused;
    TDB_TRY(lmdb->cursor ? cursor_seek(lmdb, key, at, before)
                         : tdb_btree_seek(&lmdb->btree, key, false, at, before));
    TDB_TRY(check_row(at, key, 0, INT_MAX));
    return check_row(before, key, INT_MIN, -1);
}

tdb_status tdb_lmdb_next(tdb_lmdb *lmdb, tdb_row *row)
{
    const tdb_bytes last = row->key, with_check = {last.data, last.size + TDB_KEY_CHECK_SIZE};
    if (lmdb->cursor) {
        TDB_TRY(tdb_vet_key(&lmdb->vetting, with_check));
        TDB_TRY(move(lmdb->cursor, last, MDB_NEXT, row));
    } else {
        tdb_row before;
        TDB_TRY(tdb_btree_seek(&lmdb->btree, with_check, true, row, &before));
        if (before.key.data != last.data)
            return TDB_DAMAGED("its keys are out of order");
    }
    return check_row(row, last, 1, INT_MAX);
}

tdb_status tdb_lmdb_get(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *row)
{
    TDB_TRY(tdb_lmdb_seek(lmdb, key, row, NULL));
    row->found = row->found && tdb_bytes_compare(row->key, key) == 0;
    return TDB_OK;
}

static MDB_stat counts_of(const tdb_lmdb *lmdb)
{
    MDB_stat counts = {0};
    mdb_stat(lmdb->txn, mdb_cursor_dbi(lmdb->cursor), &counts);
    return counts;
}

static void count_pages(tdb_lmdb *lmdb)
{
    const MDB_stat counts = counts_of(lmdb);
    tdb_vetting_count(&lmdb->vetting, counts.ms_leaf_pages, counts.ms_branch_pages);
}

/* Of the pages that a row's value has to itself. */
static uint64_t page_sum_of(const tdb_row *row)
{
    if (!tdb_row_is_large(row))
        return 0;
    const uint8_t *page = row->stored.data - TDB_PAGE_HEADER;
    return tdb_page_sum(tdb_lmdb_page_number(page), tdb_lmdb_page_run(page));
}

/* The value at the cursor is about to be deleted or replaced. */
static tdb_status release_value(tdb_lmdb *lmdb)
{
    tdb_row row;
    TDB_TRY(move(lmdb->cursor, (tdb_bytes){0}, MDB_GET_CURRENT, &row));
    TDB_TRY(tdb_vet_key(&lmdb->vetting, row.key));
    if (tdb_row_is_large(&row))
        TDB_TRY(tdb_vet_large_value(&lmdb->vetting, row.key));
    lmdb->large_values -= page_sum_of(&row);
    return TDB_OK;
}

tdb_status tdb_lmdb_put(tdb_lmdb *lmdb, tdb_bytes key, MDB_val *stored, unsigned flags)
{
    tdb_file_key room;
    tdb_row row;
    key = tdb_key_with_check(&room, key);
    TDB_TRY(tdb_vet_key(&lmdb->vetting, key));
    MDB_val wanted = {key.size, room.data}, value = *stored;
    int code = mdb_cursor_put(lmdb->cursor, &wanted, stored, flags | MDB_NOOVERWRITE);
    if (code == MDB_KEYEXIST) {
        TDB_TRY(release_value(lmdb));
        *stored = value;
        code = mdb_cursor_put(lmdb->cursor, &wanted, stored, flags);
    }
    TDB_TRY(tdb_lmdb_status(code));
    TDB_TRY(move(lmdb->cursor, key, MDB_GET_CURRENT, &row));
    lmdb->large_values += page_sum_of(&row);
    count_pages(lmdb);
    return TDB_OK;
}

tdb_status tdb_lmdb_delete(tdb_lmdb *lmdb, tdb_bytes key)
{
    tdb_row row;
    TDB_TRY(tdb_lmdb_get(lmdb, key, &row));
    if (!row.found)
        return TDB_OK;
    TDB_TRY(release_value(lmdb));
    TDB_TRY(tdb_lmdb_status(mdb_cursor_del(lmdb->cursor, 0)));
    count_pages(lmdb);
    return TDB_OK;
}

static tdb_status start_vetting(tdb_file *file, tdb_lmdb *lmdb)
{
    if (!tdb_header_of(file, mdb_txn_id(lmdb->txn) - 1, &lmdb->header))
        return TDB_DAMAGED("its header does not lead to the last commit");
    lmdb->vetting = (tdb_vetting){file, &lmdb->header, &lmdb->btree};
    count_pages(lmdb);
    return tdb_survey_for_reading(file, &lmdb->header, &lmdb->btree);
}

static tdb_status edit_with_meta(tdb_file *file, tdb_lmdb *lmdb, tdb_edit_fn *edit, void *context)
{
    tdb_meta meta;
    TDB_TRY(start_vetting(file, lmdb));
    TDB_TRY(tdb_meta_read(file, lmdb, &meta));
    lmdb->large_values = meta.large_values;
    TDB_TRY(tdb_survey_for_writing(file, &lmdb->header, &lmdb->large_values));
    const size_t before = counts_of(lmdb).ms_entries;
    TDB_TRY(edit(lmdb, &meta, context));
    /* By difference, so that a commit does not cover up an earlier loss. */
    meta.entries += counts_of(lmdb).ms_entries - before;
    meta.large_values = lmdb->large_values;
    return tdb_meta_write(lmdb, &meta);
}

/* LMDB reports a short write as EIO, and panics once it has failed to write its header. */
static tdb_status commit(const tdb_file *file, MDB_txn *txn)
{
    struct statvfs disk;
    size_t number = mdb_txn_id(txn);
    int code = mdb_txn_commit(txn), after = code ? mdb_txn_begin(file->env, NULL, 0, &txn) : code;
    if (code && !after)
        mdb_txn_abort(txn);
    if (after == MDB_PANIC)
        tdb_header_retract(file, number);
    bool full = code == EIO && !fstatvfs(file->descriptor, &disk) &&
                disk.f_bavail * disk.f_frsize < 8 * LEAST_ROOM;
    return code > 0 && (code != EIO || full)
               ? tdb_fail_errno(full ? ENOSPC : code, "cannot write %s", file->path)
               : tdb_lmdb_status(code);
}

tdb_status tdb_lmdb_edit(tdb_file *file, tdb_edit_fn *edit, void *context)
{
    tdb_lmdb lmdb;
    TDB_TRY(begin_edit(file, &lmdb));
    tdb_status status = edit_with_meta(file, &lmdb, edit, context);
    if (!status)
        return commit(file, lmdb.txn);
    abort_edit(&lmdb);
    return status;
}
