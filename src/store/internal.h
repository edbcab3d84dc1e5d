/* What the files of this folder share. docs/format.md describes the tables. */
#pragma once

#include <limits.h>
#include <lmdb.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/memory.h"
#include "store/batch.h"
#include "store/btree.h"
#include "store/store.h"
#include "store/vetting.h"

enum { TDB_FORMAT_VERSION = 1, TDB_CHECKSUM_SIZE = 8, TDB_KEY_CHECK_SIZE = 4 };
enum { TDB_LONGEST_FILE_KEY = 1 + 8 + TDB_MAX_KEY, TDB_READER_SLOTS = 4094 };

/* Everything is in LMDB's unnamed database. The first byte of a key names its table. */
typedef enum tdb_file_table {
    TDB_TABLE_HELD = 'H',    /* pin version, key: a superseded record that the pin keeps */
    TDB_TABLE_JOURNAL = 'J', /* version, sequence: the keys of a batch */
    TDB_TABLE_META = 'M',
    TDB_TABLE_RECORDS = 'R', /* key, inverted version: newest first */
    TDB_TABLE_PINS = 'S'     /* name */
} tdb_file_table;

/* Bytes of the data file that serve as locks. */
typedef enum tdb_lock {
    TDB_LOCK_WRITER,
    TDB_LOCK_QUEUE,   /* held by whoever gets the writer lock next, so that nobody starves */
    TDB_LOCK_OPENING, /* LMDB's open must not race with another open or a close */
    TDB_LOCK_PRESENT, /* shared by every opener */
    TDB_LOCK_COUNT
} tdb_lock;

/* What keeps a writer from reusing the pages that this process reads. */
typedef enum tdb_protection {
    TDB_BY_LOCK_FILE,
    TDB_BY_WRITER_LOCK, /* the lock file is out of reach, so readers shut writers out */
    TDB_BY_SEAL         /* there are no writers */
} tdb_protection;

struct tdb_file {
    char *path, *directory;
    dev_t device;
    ino_t inode, lock_inode;
    int descriptor; /* our own, for the locks; -1 in a forked child */
    MDB_env *env;
    MDB_dbi dbi;
    tdb_mapping map; /* our own, since LMDB does not say where its is */
    size_t page_size;
    tdb_findings findings;
    bool created, may_write_data;
    tdb_protection protection;
    tdb_error unwritable; /* why there can be no writer, if so */

    pthread_mutex_t mutex;
    int holders[TDB_LOCK_COUNT];        /* in this process; -1 for an exclusive holder */
    uint64_t seen_commit, seen_version; /* an LMDB commit, and what it had published */
    atomic_uintptr_t writer;            /* the thread that last used the write transaction, or 0 */

    tdb_file *next; /* under the registry's mutex, as are the rest */
    int users;
    bool exclusive;
};

typedef struct tdb_meta {
    uint64_t published, last_id;
    uint64_t entries, pins; /* in the file, so that the loss of one shows */
    bool pins_released;     /* some held records may now be free */
    bool sealed;
    uint64_t large_values; /* the tdb_page_sum() of their pages */
} tdb_meta;

typedef struct tdb_tree {
    uint64_t root, depth, pages, entries;
} tdb_tree;

/* One of LMDB's two header pages. */
typedef struct tdb_header {
    size_t page_size;
    uint64_t commit, pages;
    tdb_tree free, main;
} tdb_header;

/* An LMDB transaction. One that writes has a cursor. One that reads only keeps its commit's pages
 * from being reused, while any number of threads read those through the tree. */
typedef struct tdb_lmdb {
    MDB_txn *txn;
    MDB_cursor *cursor;
    tdb_btree btree;
    tdb_header header;
    tdb_vetting vetting;   /* of an edit */
    uint64_t large_values; /* as in the meta, while an edit goes on */
} tdb_lmdb;

typedef struct tdb_pin {
    char name[TDB_MAX_NAME + 1];
    uint64_t version;
    int64_t time;
} tdb_pin;

typedef TDB_LIST(tdb_pin) tdb_pins;

struct tdb_records {
    tdb_file *file;
    tdb_job *job;
    bool writer, locked;
    tdb_meta meta;

    tdb_lmdb lmdb; /* read-only, for the writer too */

    bool pins_loaded, pins_changed;
    tdb_pins pins; /* in order of name */

    tdb_batch settled;
    pthread_mutex_t putting, staging;
    atomic_bool staging_now;
    tdb_queue pending;
    bool staged_since_settle; /* and with it all of `settled` */
    uint64_t batches;         /* that are in the file */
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

/* lmdb.c: calls into LMDB, with its codes translated and its answers checked. */
tdb_status tdb_lmdb_open(tdb_file *file, const char *path, unsigned flags, size_t size,
                         size_t room);
void tdb_lmdb_close(tdb_file *file);
tdb_status tdb_lmdb_begin(tdb_file *file, unsigned flags, tdb_lmdb *lmdb);
void tdb_lmdb_end(tdb_lmdb *lmdb);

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

/* False if it is malformed, or a later commit has taken its place. Unless it is still the *last,
 * the commit after next may have been halfway through doing so. */
bool tdb_header_of(const tdb_file *file, uint64_t commit, tdb_header *header, bool *last);
tdb_status tdb_lmdb_page_read(const tdb_file *file, size_t page_size, uint64_t number,
                              uint8_t *page);

/* The header that LMDB will use, and the meta that it leads to. While anyone may be writing, a
 * failure means nothing. */
tdb_status tdb_header_choose(const tdb_file *file, tdb_header *header, tdb_meta *meta);

/* When LMDB cannot write a header, it puts back the old number but leaves the new trees, which
 * looks like damage. Point it at those of the commit before. */
bool tdb_header_retract(const tdb_file *file, uint64_t commit);

/* file.c: as tdb_file_acquire(), but TDB_EBUSY if others have it open; then none can. */
tdb_status tdb_file_acquire_alone(const char *path, tdb_file **file);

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

/* Whether a byte of any file is locked other than through this descriptor. */
bool tdb_is_locked(int descriptor, off_t byte);

/* Make LMDB's lock file ready for use, or settle for TDB_BY_WRITER_LOCK. `alone` says that nobody
 * else has the store open; `others` are this process's stores. */
tdb_status tdb_lock_file_prepare(tdb_file *file, const struct stat *data, bool alone,
                                 const tdb_file *others);

/* copy.c: remove what a killed backup to, or compaction of, `path` left. */
void tdb_copy_sweep(const char *path);

/* records.c: point the transaction's reads at the file as it is now. */
tdb_status tdb_records_refresh(tdb_records *records);

/* pins.c */
tdb_status tdb_pins_load(tdb_records *records);
tdb_status tdb_pins_save(tdb_records *records, tdb_lmdb *lmdb, tdb_meta *meta);
tdb_status tdb_pinned_versions(tdb_records *records, tdb_numbers *pinned);

/* tidy.c: deleting records that no view can see. */
tdb_status tdb_prune(tdb_lmdb *lmdb, const tdb_numbers *pinned, tdb_bytes key);
tdb_status tdb_tidy_needed(tdb_records *records, bool *needed);
tdb_status tdb_tidy(tdb_records *records);
