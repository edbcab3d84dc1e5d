/* What the files of this folder share. docs/format.md describes the tables. */
#pragma once

#include <lmdb.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "store/batch.h"
#include "store/store.h"

enum { TDB_FORMAT_VERSION = 1, TDB_CHECKSUM_SIZE = 8 };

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

struct tdb_file {
    char *path, *directory;
    dev_t device;
    ino_t inode;
    int descriptor; /* our own, for the locks; -1 in a forked child */
    MDB_env *env;
    MDB_dbi dbi;
    bool writable, created;
    bool unregistered; /* LMDB's lock file is out of reach, so readers hold the writer lock */

    pthread_mutex_t mutex;
    int holders[TDB_LOCK_COUNT]; /* in this process; -1 for an exclusive holder */
    bool has_writer;
    pthread_t writer;

    tdb_file *next; /* under the registry's mutex */
    int users;
};

typedef struct tdb_meta {
    uint64_t published, last_id;
    bool pins_released; /* some held records may now be free */
} tdb_meta;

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

    pthread_mutex_t reading; /* LMDB allows a transaction one user at a time */
    MDB_txn *txn;            /* read-only, for the writer too */
    MDB_cursor *cursor;

    bool pins_loaded, pins_changed;
    tdb_pins pins; /* in order of name */

    tdb_batch settled;
    pthread_mutex_t putting, staging;
    tdb_queue pending;
    bool staged_since_settle; /* and with it all of `settled` */
    uint64_t batches;         /* that are in the file */
};

/* A key as LMDB holds it. */
typedef struct tdb_file_key {
    MDB_val val;
    uint8_t data[1 + 8 + TDB_MAX_KEY + 8];
} tdb_file_key;

static inline tdb_bytes tdb_val_bytes(MDB_val val)
{
    return (tdb_bytes){val.mv_data, val.mv_size};
}

static inline bool tdb_in_table(MDB_val key, tdb_file_table table)
{
    return key.mv_size && *(const uint8_t *)key.mv_data == table;
}

/* record.c: the bytes of keys and values. */
MDB_val *tdb_table_key(tdb_file_key *key, tdb_file_table table, tdb_bytes rest);
MDB_val *tdb_numbered_key(tdb_file_key *key, tdb_file_table table, uint64_t number, tdb_bytes rest);
MDB_val *tdb_record_key(tdb_file_key *key, tdb_bytes user_key, uint64_t version);
bool tdb_record_key_parse(MDB_val key, tdb_bytes *user_key, uint64_t *version);
uint64_t tdb_record_checksum(MDB_val key, tdb_bytes value, uint64_t *digest);
tdb_status tdb_checked_put(MDB_cursor *cursor, MDB_val key, tdb_bytes value);
tdb_status tdb_checked_value(MDB_val key, MDB_val stored, tdb_bytes *value, uint64_t *digest);
tdb_status tdb_meta_read(const tdb_file *file, MDB_cursor *cursor, tdb_meta *meta);
tdb_status tdb_meta_write(MDB_cursor *cursor, const tdb_meta *meta);

/* lmdb.c: calls into LMDB, with its codes translated. */
tdb_status tdb_lmdb_status(int code);
tdb_status tdb_lmdb_begin(tdb_file *file, unsigned flags, MDB_txn **txn, MDB_cursor **cursor);
tdb_status tdb_lmdb_move(MDB_cursor *cursor, MDB_val *key, MDB_val *value, MDB_cursor_op op,
                         bool *found);
tdb_status tdb_lmdb_delete(MDB_cursor *cursor, MDB_val key);

/* Run `edit` in one LMDB write transaction, and commit if it succeeds. */
tdb_status tdb_lmdb_edit(tdb_file *file, tdb_status (*edit)(MDB_cursor *, void *), void *context);

/* header.c: what can be checked before LMDB is let near the file. */
tdb_status tdb_header_check(int descriptor, const char *path, off_t size);

/* lock.c */
tdb_status tdb_lock_try(tdb_file *file, tdb_lock lock, bool exclusive, bool *taken);
tdb_status tdb_lock_wait(tdb_file *file, tdb_lock lock, bool exclusive, tdb_job *job,
                         double timeout);
void tdb_lock_release(tdb_file *file, tdb_lock lock);
tdb_status tdb_lock_writer(tdb_file *file, bool exclusive, tdb_job *job, double timeout);
void tdb_unlock_writer(tdb_file *file);
tdb_status tdb_lock_file_agree(tdb_file *file, ino_t lock_inode);

/* records.c: point the transaction's reads at the file as it is now. */
tdb_status tdb_records_refresh(tdb_records *records);

/* pins.c */
tdb_status tdb_pins_load(tdb_records *records);
tdb_status tdb_pins_save(tdb_records *records, MDB_cursor *cursor);

/* tidy.c: deleting records that no view can see. */
typedef TDB_LIST(uint64_t) tdb_versions;
tdb_status tdb_pinned_versions(tdb_records *records, tdb_versions *pinned);
tdb_status tdb_prune(MDB_cursor *cursor, const tdb_versions *pinned, tdb_bytes key);
tdb_status tdb_tidy_needed(tdb_records *records, bool *needed);
tdb_status tdb_tidy(tdb_records *records);
