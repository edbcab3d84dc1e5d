/* Calls into LMDB, with its codes translated and its answers checked.
 *
 * LMDB has no checksums, so a damaged key or page would make a search miss in silence. A search is
 * therefore believed only if the rows on both sides of where it ended have sound keys, in the right
 * order, on leaves that have lost nothing. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "store/internal.h"
#include "store/page.h"

#define LEAST_ROOM ((size_t)1 << 20)

tdb_status tdb_lmdb_status(int code)
{
    switch (code) {
    case MDB_SUCCESS: return TDB_OK;
    case MDB_MAP_FULL:
    case MDB_MAP_RESIZED:
        return TDB_FAIL(TDB_ELIMIT, "the store has outgrown the address space that this process "
                                    "reserved for it; close it and open it again");
    case MDB_READERS_FULL: return TDB_FAIL(TDB_EBUSY, "the store has too many open transactions");
    case MDB_BAD_TXN: return TDB_DAMAGED("an earlier read in this transaction met a bad page");
    case MDB_PANIC:
        return TDB_FAIL(TDB_EIO,
                        "an earlier write to the store failed; close it and open it again");
    case EIO: return TDB_FAIL(TDB_EIO, "cannot write the store: the disk is full or failing");
    default:
        return code > 0 ? tdb_fail_errno(code, "cannot use the store")
                        : TDB_DAMAGED("LMDB reports %s", mdb_strerror(code));
    }
}

static _Thread_local jmp_buf *way_out;

/* LMDB asserts that the page beside a leaf is a leaf, and aborts if this returns. */
static void on_assertion(MDB_env *env, const char *message)
{
    (void)env, (void)message;
    if (way_out)
        _longjmp(*way_out, 1);
}

static int get(MDB_cursor *cursor, MDB_val *key, MDB_val *stored, MDB_cursor_op op)
{
    jmp_buf here;
    way_out = &here;
    if (_setjmp(here)) {
        way_out = NULL;
        return MDB_CORRUPTED;
    }
    int code = mdb_cursor_get(cursor, key, stored, op);
    way_out = NULL;
    return code;
}

static int open_env(const char *path, unsigned flags, size_t map_size, MDB_env **env)
{
    int code = mdb_env_create(env);
    if (code)
        return code;
    if ((code = mdb_env_set_mapsize(*env, map_size)) ||
        (code = mdb_env_set_assert(*env, on_assertion)) ||
        (code = mdb_env_set_maxreaders(*env, TDB_READER_SLOTS)) ||
        (code = mdb_env_open(*env, path, MDB_NOSUBDIR | MDB_NOTLS | flags, 0600))) {
        mdb_env_close(*env);
        *env = NULL;
    }
    return code;
}

static int begin(MDB_env *env, unsigned flags, MDB_txn **txn)
{
    int code = mdb_txn_begin(env, NULL, flags, txn), dead = 0;
    if (code == MDB_READERS_FULL && !mdb_reader_check(env, &dead) && dead)
        code = mdb_txn_begin(env, NULL, flags, txn);
    return code;
}

/* Maps `size` bytes and as much of `room` as there is address space for. Reads only the header. */
tdb_status tdb_lmdb_open(const char *path, unsigned flags, size_t size, size_t room, MDB_env **env,
                         MDB_dbi *dbi)
{
    int code, descriptor;
    MDB_txn *txn;
    do
        code = open_env(path, flags, (size + room + LEAST_ROOM) & ~(LEAST_ROOM - 1), env);
    while ((code == ENOMEM || code == EINVAL) && (room /= 2) >= LEAST_ROOM);
    if (!code && !(code = begin(*env, MDB_RDONLY, &txn))) {
        code = mdb_dbi_open(txn, NULL, 0, dbi);
        mdb_txn_abort(txn);
        mdb_env_get_fd(*env, &descriptor);
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    return code ? tdb_error_prefix(tdb_lmdb_status(code), "%s: ", path) : TDB_OK;
}

tdb_status tdb_lmdb_begin(const tdb_file *file, unsigned flags, tdb_lmdb *lmdb)
{
    *lmdb = (tdb_lmdb){0};
    int code = begin(file->env, flags, &lmdb->txn);
    if (!code && (code = mdb_cursor_open(lmdb->txn, file->dbi, &lmdb->cursor)))
        tdb_lmdb_end(lmdb);
    /* A leaf is found by rounding down a key's address, which needs an aligned page in the map. */
    MDB_envinfo info;
    if (!code && flags & MDB_RDONLY && file->page_size <= (size_t)getpagesize() &&
        !mdb_env_info(file->env, &info)) {
        lmdb->page_size = file->page_size;
        lmdb->pages = info.me_last_pgno + 1;
    }
    return tdb_lmdb_status(code);
}

void tdb_lmdb_end(tdb_lmdb *lmdb)
{
    mdb_cursor_close(lmdb->cursor);
    mdb_txn_abort(lmdb->txn);
    lmdb->cursor = NULL;
    lmdb->txn = NULL;
}

MDB_stat tdb_lmdb_counts(const tdb_lmdb *lmdb)
{
    MDB_stat counts = {0};
    mdb_stat(lmdb->txn, mdb_cursor_dbi(lmdb->cursor), &counts);
    return counts;
}

static bool leaf_is_sound(tdb_lmdb *lmdb, const uint8_t *key)
{
    const uint8_t *leaf = key - ((uintptr_t)key & (lmdb->page_size - 1));
    const uint8_t **known = &lmdb->sound[((uintptr_t)leaf >> 12) % TDB_COUNT_OF(lmdb->sound)];
    if (*known != leaf && !tdb_page_is_sound(leaf, lmdb->page_size, TDB_PAGE_LEAF, lmdb->pages))
        return false;
    *known = leaf;
    return true;
}

static tdb_status move(tdb_lmdb *lmdb, tdb_bytes wanted, MDB_cursor_op op, tdb_row *row)
{
    MDB_val key = {wanted.size, (void *)wanted.data}, stored;
    int code = get(lmdb->cursor, &key, &stored, op);
    *row = lmdb->here = (tdb_row){0};
    if (code == MDB_CORRUPTED || (!code && lmdb->page_size && !leaf_is_sound(lmdb, key.mv_data))) {
        mdb_cursor_renew(lmdb->txn, lmdb->cursor); /* or the next search would start there */
        return TDB_DAMAGED("a page of its index is malformed");
    }
    if (code)
        return code == MDB_NOTFOUND ? TDB_OK : tdb_lmdb_status(code);
    *row = (tdb_row){true, {key.mv_data, key.mv_size}, {stored.mv_data, stored.mv_size}};
    TDB_TRY(tdb_key_strip_check(&row->key));
    if (lmdb->page_size)
        lmdb->here = *row;
    return TDB_OK;
}

static tdb_status check_order(bool in_order)
{
    return in_order ? TDB_OK : TDB_DAMAGED("its keys are out of order");
}

tdb_status tdb_lmdb_seek(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *at, tdb_row *before)
{
    tdb_row unused;
    before = before ? before : &unused;
    if (lmdb->here.found && tdb_bytes_compare(lmdb->here.key, key) < 0) {
        /* A scan mostly wants the very next key, which takes no search. */
        *before = lmdb->here;
        TDB_TRY(move(lmdb, key, MDB_NEXT, at));
        if (at->found && tdb_bytes_compare(at->key, key) >= 0)
            return TDB_OK;
    }
    TDB_TRY(move(lmdb, key, MDB_SET_RANGE, at));
    TDB_TRY(move(lmdb, key, at->found ? MDB_PREV : MDB_LAST, before));
    TDB_TRY(check_order((!at->found || tdb_bytes_compare(at->key, key) >= 0) &&
                        (!before->found || tdb_bytes_compare(before->key, key) < 0)));
    return at->found ? move(lmdb, key, before->found ? MDB_NEXT : MDB_FIRST, at) : TDB_OK;
}

tdb_status tdb_lmdb_next(tdb_lmdb *lmdb, tdb_row *row)
{
    tdb_bytes last = row->key;
    TDB_TRY(move(lmdb, last, MDB_NEXT, row));
    return check_order(!row->found || tdb_bytes_compare(row->key, last) > 0);
}

tdb_status tdb_lmdb_get(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *row)
{
    TDB_TRY(tdb_lmdb_seek(lmdb, key, row, NULL));
    row->found = row->found && tdb_bytes_compare(row->key, key) == 0;
    return TDB_OK;
}

tdb_status tdb_lmdb_put(tdb_lmdb *lmdb, tdb_bytes key, MDB_val *stored, unsigned flags)
{
    tdb_file_key room;
    key = tdb_key_with_check(&room, key);
    return tdb_lmdb_status(
        mdb_cursor_put(lmdb->cursor, &(MDB_val){key.size, room.data}, stored, flags));
}

tdb_status tdb_lmdb_delete(tdb_lmdb *lmdb, tdb_bytes key)
{
    tdb_row row;
    TDB_TRY(tdb_lmdb_get(lmdb, key, &row));
    return row.found ? tdb_lmdb_status(mdb_cursor_del(lmdb->cursor, 0)) : TDB_OK;
}

static tdb_status edit_with_meta(const tdb_file *file, tdb_lmdb *lmdb, tdb_edit_fn *edit,
                                 void *context)
{
    tdb_meta meta;
    TDB_TRY(tdb_meta_read(file, lmdb, &meta));
    size_t before = tdb_lmdb_counts(lmdb).ms_entries;
    TDB_TRY(edit(lmdb, &meta, context));
    /* By difference, so that a commit does not cover up an earlier loss. */
    meta.entries += tdb_lmdb_counts(lmdb).ms_entries - before;
    return tdb_meta_write(lmdb, &meta);
}

/* LMDB reports a short write as EIO, and panics once it has failed to write its header. */
static tdb_status commit(const tdb_file *file, MDB_txn *txn)
{
    struct statvfs disk;
    size_t number = mdb_txn_id(txn);
    int code = mdb_txn_commit(txn),
        after = code ? mdb_txn_begin(file->env, NULL, MDB_RDONLY, &txn) : code;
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

tdb_status tdb_lmdb_edit(const tdb_file *file, tdb_edit_fn *edit, void *context)
{
    tdb_lmdb lmdb;
    TDB_TRY(tdb_lmdb_begin(file, 0, &lmdb));
    tdb_status status = edit_with_meta(file, &lmdb, edit, context);
    if (!status)
        return commit(file, lmdb.txn); /* which also frees the cursor */
    tdb_lmdb_end(&lmdb);
    return status;
}
