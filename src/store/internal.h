/* What the files of this folder share. docs/format.md describes the tables. */
#pragma once

#include <limits.h>
#include <lmdb.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/memory.h"
#include "store/batch.h"
#include "store/btree.h"
#include "store/format.h"
#include "store/readers.h"
#include "store/store.h"
#include "store/vetting.h"

enum { TDB_CHECKSUM_SIZE = 8, TDB_KEY_CHECK_SIZE = 4 };
enum { TDB_LONGEST_FILE_KEY = 1 + 8 + TDB_MAX_KEY, TDB_READER_SLOTS = 4094 };

/* Everything is in LMDB's unnamed database. The first byte of a key names its table. */
typedef enum tdb_file_table {
    TDB_TABLE_FREED = 'F', /* version: it is kept no more, and its held records are to be pruned */
    TDB_TABLE_HELD = 'H',  /* version, key: a superseded record that the version keeps */
    TDB_TABLE_JOURNAL = 'J', /* version, sequence: the keys of a batch */
    TDB_TABLE_KEPT = 'K',    /* version: it stays whole until it is found to have no pin */
    TDB_TABLE_META = 'M',
    TDB_TABLE_NAMED = 'N',    /* version, name: the snapshots again */
    TDB_TABLE_RECORDS = 'R',  /* key, inverted version: newest first */
    TDB_TABLE_SNAPSHOTS = 'S' /* name */
} tdb_file_table;

/* Bytes of the data file that serve as locks. */
typedef enum tdb_lock {
    TDB_LOCK_WRITER,
    TDB_LOCK_QUEUE,   /* held by whoever gets the writer lock next, so that nobody starves */
    TDB_LOCK_OPENING, /* LMDB's open must not race with another open or a close */
    TDB_LOCK_PRESENT, /* shared by every opener */
    TDB_LOCK_COUNT
} tdb_lock;

/* The bytes that pin versions lie between those and the ones that stand for lock files. */
#define TDB_PIN_BYTES 16
#define TDB_LOCK_FILE_BYTES (INT64_C(1) << 40)
#define TDB_LAST_VERSION ((uint64_t)TDB_LOCK_FILE_BYTES - TDB_PIN_BYTES - 1)

/* What keeps a writer from reusing the pages that this process reads. */
typedef enum tdb_protection {
    TDB_BY_LOCK_FILE,
    TDB_BY_WRITER_LOCK, /* the lock file is out of reach, so readers shut writers out */
    TDB_BY_SEAL         /* there are no writers */
} tdb_protection;

typedef struct tdb_meta {
    int format; /* 0 if nothing has been written */
    uint64_t published, last_id;
    uint64_t entries, snapshots; /* in the file, so that the loss of one shows */
    uint64_t identity;           /* tells the store's versions from those of any other */
    bool sealed;
    uint64_t large_values; /* the tdb_page_sum() of their pages */
    uint64_t pages_before; /* of the file, before batches that were not published; or 0 */
} tdb_meta;

/* Whether it has the snapshots by version, which only pruning needs. */
static inline bool tdb_has_named_table(const tdb_meta *meta)
{
    return meta->format != 1 && !meta->sealed;
}

typedef struct tdb_tree {
    uint64_t root, depth, pages, entries;
    uint64_t branches, leaves; /* the rest of its pages hold large values */
} tdb_tree;

/* One of LMDB's two header pages. */
typedef struct tdb_header {
    size_t page_size;
    uint64_t commit, pages;
    tdb_tree free, main;
} tdb_header;

/* The rows of one commit. An edit goes through LMDB's transaction and cursor. Without those, any
 * number of threads may read through the tree. */
typedef struct tdb_lmdb {
    MDB_txn *txn;
    MDB_cursor *cursor;
    tdb_btree btree;
    tdb_header header;
    tdb_vetting vetting;   /* of an edit */
    uint64_t large_values; /* as in the meta, while an edit goes on */
} tdb_lmdb;

typedef struct tdb_commit_facts {
    bool known;
    tdb_lmdb lmdb;
    tdb_meta meta;
} tdb_commit_facts;

struct tdb_file {
    char *path, *directory;
    dev_t device;
    ino_t inode, lock_inode;
    int descriptor; /* our own, for the locks; -1 in a forked child */
    MDB_env *env;
    tdb_mapping map; /* our own, since LMDB does not say where its is */
    size_t page_size;
    tdb_findings findings;
    bool created, may_write_data;
    tdb_protection protection;
    tdb_error unwritable; /* why there can be no writer, if so */
    uint64_t sealed_commit;
    struct tdb_remote *remote; /* of which the file is the mirror, or NULL */
    tdb_job *opener;           /* while that is being opened */

    pthread_mutex_t mutex;
    int holders[TDB_LOCK_COUNT]; /* in this process; -1 for an exclusive holder */
    tdb_numbers pins;            /* once for each holder in this process, as are the commits */
    atomic_uintptr_t writer;     /* the thread that last used the write transaction, or 0 */
    tdb_readers readers;

    pthread_mutex_t commits_mutex;
    tdb_numbers held_commits;
    tdb_commit_facts last;

    tdb_file *next; /* under the registry's mutex, as are the rest */
    int users;
    bool exclusive;
};

struct tdb_records {
    tdb_file *file;
    tdb_job *job;
    double timeout;
    bool writer, locked, committed;
    uint64_t base;

    tdb_lmdb lmdb; /* for reading, in the writer too */
    tdb_meta meta;
    bool holding; /* the commit of those two */
    int entries;
    pthread_mutex_t entering; /* since a reader may be left by a thread that reads ahead */

    tdb_numbers pins;
    uint64_t pins_checked_in; /* a commit that had all of them whole */

    uint64_t version; /* that the writer puts records at */
    bool version_used;
    tdb_numbers frozen;
    tdb_batch settled, snapshots;
    pthread_mutex_t putting, staging;
    atomic_bool staging_now;
    tdb_queue pending;
    tdb_queue spent; /* staged, and kept for their memory: fresh pages would each cost a fault */
    bool staged_since_settle;  /* and with it all of `settled` */
    uint64_t batches;          /* that may be in the file */
    uint64_t weight;           /* of those, at most */
    uint64_t first_pages;      /* that the file had before them */
    atomic_bool deletes, adds; /* the first alone lets it draw on the reserve */
    uint64_t old_ids;          /* the last that an earlier transaction gave out */
};

/* Room for a key of the file. */
typedef struct tdb_file_key {
    uint8_t data[TDB_LONGEST_FILE_KEY + TDB_KEY_CHECK_SIZE];
} tdb_file_key;

/* Returned by value, for use among arguments. */
typedef struct tdb_path {
    char text[PATH_MAX + 16];
} tdb_path;

static inline bool tdb_in_table(const tdb_row *row, tdb_file_table table)
{
    return row->found && row->key.data[0] == table;
}

/* The version that a row of `table` starts with, or TDB_NO_NUMBER for any other row. */
static inline uint64_t tdb_number_of(const tdb_row *row, tdb_file_table table)
{
    return tdb_in_table(row, table) && row->key.size > 8 ? tdb_load_be64(row->key.data + 1)
                                                         : TDB_NO_NUMBER;
}

/* encoding.c: the bytes of keys and values. */
tdb_bytes tdb_table_key(tdb_file_key *key, tdb_file_table table, tdb_bytes rest);
tdb_bytes tdb_numbered_key(tdb_file_key *key, tdb_file_table table, uint64_t number,
                           tdb_bytes rest);
tdb_bytes tdb_record_key(tdb_file_key *key, tdb_bytes user_key, uint64_t version);
bool tdb_record_key_parse(const tdb_row *row, tdb_bytes *user_key, uint64_t *version);
tdb_bytes tdb_key_with_check(tdb_file_key *room, tdb_bytes key);
tdb_status tdb_key_strip_check(tdb_bytes *key);
uint64_t tdb_digest_checksum(tdb_bytes key, uint64_t digest);
uint64_t tdb_record_checksum(tdb_bytes key, tdb_bytes value, uint64_t *digest);
tdb_status tdb_checked_put(tdb_lmdb *lmdb, tdb_bytes key, tdb_bytes value);
tdb_status tdb_checked_value(tdb_bytes key, tdb_bytes stored, tdb_bytes *value, uint64_t *digest);
tdb_status tdb_meta_decode(const char *path, tdb_bytes stored, tdb_meta *meta);
tdb_status tdb_meta_read(const tdb_file *file, tdb_lmdb *lmdb, tdb_meta *meta);
tdb_status tdb_meta_write(tdb_lmdb *lmdb, const tdb_meta *meta);

typedef struct tdb_meta_row {
    tdb_bytes key;
    uint8_t stored[TDB_CHECKSUM_SIZE + 8 + 4 + 4 + 7 * 8];
} tdb_meta_row;

void tdb_meta_encode(const tdb_meta *meta, tdb_meta_row *row);

/* lmdb.c: calls into LMDB, with its codes translated and its answers checked. */
tdb_status tdb_lmdb_open(tdb_file *file, const char *path, unsigned flags, size_t size,
                         size_t room);
void tdb_lmdb_close(tdb_file *file);
tdb_status tdb_lmdb_status(int code);

/* A writer may have died between its commit and telling readers of it. This mends that. */
tdb_status tdb_lmdb_recover(tdb_file *file);

/* Commit without LMDB: make `next`, whose pages have been written, follow `last`. */
tdb_status tdb_lmdb_commit_header(tdb_file *file, const tdb_header *last, const tdb_header *next);

/* The first row at or after `key` and, unless NULL, the one before it. tdb_lmdb_next() goes on.
 * Their keys have been checked and their values have not. */
tdb_status tdb_lmdb_seek(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *at, tdb_row *before);
tdb_status tdb_lmdb_next(tdb_lmdb *lmdb, tdb_row *row);
tdb_status tdb_lmdb_get(tdb_lmdb *lmdb, tdb_bytes key, tdb_row *row);
tdb_status tdb_lmdb_put(tdb_lmdb *lmdb, tdb_bytes key, MDB_val *stored, unsigned flags);
tdb_status tdb_lmdb_delete(tdb_lmdb *lmdb, tdb_bytes key);

/* Run `edit` in one LMDB write transaction, and commit it, with `meta`, if it succeeds. */
typedef tdb_status tdb_edit_fn(tdb_lmdb *lmdb, tdb_meta *meta, void *context);
tdb_status tdb_lmdb_edit(tdb_file *file, tdb_edit_fn *edit, void *context);

/* header.c: LMDB's two header pages, read without its help. */
tdb_status tdb_header_read(const tdb_file *file, tdb_header both[2]);

/* Fill a page with it. */
void tdb_header_encode(const tdb_header *header, uint8_t *page);

/* False if it is malformed. The commit after next overwrites it. */
bool tdb_header_of(const tdb_file *file, uint64_t commit, tdb_header *header);
tdb_status tdb_lmdb_page_read(const tdb_file *file, size_t page_size, uint64_t number,
                              uint8_t *page);
tdb_status tdb_lmdb_pages_write(const tdb_file *file, uint64_t first, uint64_t count,
                                const uint8_t *pages);

/* Sync the file, and then put `next` in place of the header before `last`, durably or not at all.
 */
tdb_status tdb_header_write(const tdb_file *file, const tdb_header *last, const tdb_header *next);

/* The header that LMDB will use, and the meta that it leads to. While anyone may be writing, a
 * failure means nothing. */
tdb_status tdb_header_choose(const tdb_file *file, tdb_header *header, tdb_meta *meta);

/* When LMDB cannot write a header, it puts back the old number but leaves the new trees, which
 * looks like damage. Point it at those of the commit before. */
bool tdb_header_retract(const tdb_file *file, uint64_t commit);

/* file.c: as tdb_file_acquire(), but TDB_EBUSY if others have it open; then none can. */
tdb_status tdb_file_acquire_alone(const char *path, tdb_file **file);

/* Map a file that nobody can write. LMDB is not needed for that. */
tdb_status tdb_file_attach_sealed(tdb_file *file, const tdb_header *header);

/* remote.c. The two that need do nothing for a local file. */
tdb_status tdb_file_attach_url(tdb_file *file, const char *url, const tdb_options *options);
tdb_status tdb_file_need(const tdb_file *file, tdb_job *job, size_t offset, size_t size);
tdb_status tdb_records_need_all(tdb_records *records);

/* Where a row's value lies in the object; empty if there is none. */
struct tdb_extent tdb_remote_extent(const tdb_records *records, tdb_bytes stored);

/* Fetch a row's value: to stay where it is, or into scratch memory. */
tdb_status tdb_remote_keep(tdb_records *records, tdb_bytes stored);
tdb_status tdb_remote_borrow(tdb_records *records, tdb_bytes *stored);

/* view.c: where a record's checksum and value lie, or would if they were fetched. */
tdb_status tdb_view_locate(tdb_view view, tdb_bytes key, tdb_bytes *stored);

/* disk.c: the file system around a store. */
tdb_path tdb_path_beside(const char *path, const char *prefix, const char *suffix);
tdb_status tdb_sync_directory(const char *path);
tdb_status tdb_refuse_network(const tdb_file *file);
void tdb_copy_ownership(int descriptor, const struct stat *from, mode_t mode);

/* lock.c */
tdb_status tdb_lock_try(tdb_file *file, tdb_lock lock, bool exclusive, bool *taken);
tdb_status tdb_lock_wait(tdb_file *file, tdb_lock lock, bool exclusive, tdb_job *job,
                         double timeout);
void tdb_lock_release(tdb_file *file, tdb_lock lock);
tdb_status tdb_lock_writer(tdb_file *file, bool exclusive, tdb_job *job, double timeout);
void tdb_unlock_writer(tdb_file *file);

/* Set or clear a lock on a byte of any file, without waiting. Gives an errno value. */
int tdb_lock_byte(int descriptor, off_t byte, short type);

/* Whether a byte of any file is locked other than through this descriptor. */
bool tdb_is_locked(int descriptor, off_t byte);

/* Make LMDB's lock file ready for use, or settle for TDB_BY_WRITER_LOCK. `alone` says that nobody
 * else has the store open. */
tdb_status tdb_lock_file_prepare(tdb_file *file, const struct stat *data, bool alone);

/* copy.c: remove what a killed backup to, or compaction of, `path` left. */
void tdb_copy_sweep(const char *path);

/* holds.c: keep the pages of the last commit from being used again. */
tdb_status tdb_commit_hold(tdb_file *file, tdb_lmdb *lmdb, tdb_meta *meta);
void tdb_commit_release(tdb_file *file, const tdb_lmdb *lmdb);
bool tdb_commit_is_last(const tdb_file *file, const tdb_lmdb *lmdb);

/* pins.c */
tdb_status tdb_pin_take(tdb_file *file, uint64_t version);
void tdb_pin_drop(tdb_file *file, uint64_t version);

/* By any process, not counting so many pins of this one. */
bool tdb_is_pinned(tdb_file *file, uint64_t version, size_t ignored);

/* records.c */
/* Until it next enters, the writer holds no commit. */
void tdb_records_let_go(tdb_records *records);

/* Point the writer's reads at the file as it is now. */
tdb_status tdb_records_refresh(tdb_records *records);

/* snapshots.c */
tdb_status tdb_snapshots_save(tdb_records *records, tdb_lmdb *lmdb, tdb_meta *meta);
tdb_status tdb_snapshot_versions(tdb_lmdb *lmdb, const tdb_meta *meta, tdb_numbers *versions);

/* Put the rows by version for those by name, or check that they are there. */
tdb_status tdb_snapshots_index(tdb_lmdb *from, const tdb_meta *meta, tdb_lmdb *to);
tdb_status tdb_snapshots_check_index(tdb_lmdb *lmdb);
