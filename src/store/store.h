/* The file and its versioned records. Nothing outside this folder knows of LMDB.
 *
 * A record maps a key to bytes, or to a tombstone, as of a version.
 *  1. A view sees, for each key, the newest record at or below its version.
 *  2. The one writer uses the published version plus one. Its records may reach the file at any
 *     time; raising the published version is the atomic point.
 *  3. The writer's own view changes only at tdb_records_settle(). In between, any number of threads
 *     may read and put, and what they read stays valid.
 *  4. No key is a prefix of another, and no value is empty.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/job.h"
#include "store/numbers.h"

enum { TDB_MAX_KEY = 480 };

/* One per store in the process, however often it is opened. */
typedef struct tdb_file tdb_file;

/* Waits for a compaction as a writer waits for another. */
tdb_status tdb_file_acquire(const char *path, const tdb_options *options, tdb_file **file);

/* With `undo_creation`, remove a file that this process made and nobody has used. */
void tdb_file_close(tdb_file *file, bool undo_creation);
const char *tdb_file_directory(const tdb_file *file);

/* Fails for a handle that was inherited through fork(). */
tdb_status tdb_file_check(const tdb_file *file);

/* Whether `path` is the data or lock file of a store. Safe while stores are open. */
bool tdb_is_store_file(const char *path);

/* One transaction's access to the records. */
typedef struct tdb_records tdb_records;

/* `job` must outlive it. `timeout` is as in tdb_options. */
tdb_status tdb_records_begin(tdb_file *file, tdb_access access, tdb_job *job, double timeout,
                             tdb_records **records);

/* Publish what is settled. Afterwards only tdb_records_end() may be called. */
tdb_status tdb_records_commit(tdb_records *records);
void tdb_records_end(tdb_records *records);

/* The version that was published when it began. */
uint64_t tdb_records_published(const tdb_records *records);

/* Have the file remember what a reader found published. It is recalled, with no transaction, for as
 * long as nothing is committed. */
void tdb_records_remember(const tdb_records *records);
bool tdb_file_recall(tdb_file *file, uint64_t *published);

/* A number that no other record set of this store has had. Never 0. */
uint64_t tdb_records_new_id(tdb_records *records);

/* Note that the calling thread is now the writer's user. */
void tdb_records_adopt(tdb_records *records);

typedef struct tdb_view {
    tdb_records *records;
    uint64_t version;
} tdb_view;

/* The transaction's own view: its settled writes over what was published. */
tdb_view tdb_records_view(tdb_records *records);

/* Both byte strings are borrowed until the next settle, and may be misaligned. */
typedef struct tdb_record {
    bool found;
    tdb_bytes key, value;
    uint64_t version;
    uint64_t digest; /* of the value alone */
} tdb_record;

tdb_status tdb_view_get(tdb_view view, tdb_bytes key, tdb_record *record);

/* The value of a record that was put with this digest, or none. Its bytes are yet to be checked. */
tdb_status tdb_view_peek(tdb_view view, tdb_bytes key, uint64_t digest, tdb_bytes *value);

typedef enum tdb_seek { TDB_SEEK_FROM, TDB_SEEK_AFTER, TDB_SEEK_UP_TO, TDB_SEEK_BEFORE } tdb_seek;

/* The nearest record in that direction whose key starts with the first `prefix` bytes of `key`.
 * `key` may be record->key. */
tdb_status tdb_view_seek(tdb_view view, tdb_bytes key, size_t prefix, tdb_seek seek,
                         tdb_record *record);

/* The same without reading the value, which is left empty. */
tdb_status tdb_view_seek_key(tdb_view view, tdb_bytes key, size_t prefix, tdb_seek seek,
                             tdb_record *record);

/* `digest`, unless NULL, gets what tdb_record.digest will be. */
tdb_status tdb_records_put(tdb_records *records, tdb_bytes key, tdb_bytes value, uint64_t *digest);
tdb_status tdb_records_erase(tdb_records *records, tdb_bytes key);
tdb_status tdb_records_erase_prefix(tdb_records *records, tdb_bytes prefix);

/* Make the writes since the last settle visible to the writer. */
tdb_status tdb_records_settle(tdb_records *records);

/* Forget the writes since the last settle. False if some have reached the file, after which the
 * transaction must not commit. */
bool tdb_records_discard(tdb_records *records);

/* A pin keeps what a published version sees. Changes to pins are seen at once, and commit with the
 * transaction. A view may be made at any pin's version. A listed name lasts until a change. */
tdb_status tdb_pin_find(tdb_records *records, const char *name, uint64_t *version);
tdb_status tdb_pin_list(tdb_records *records, tdb_snapshot_fn *visit, void *context);
tdb_status tdb_pin_add(tdb_records *records, const char *name);
tdb_status tdb_pin_remove(tdb_records *records, const char *name);

/* Maintenance. Each of these wants a reader that has not been used yet. */

typedef struct tdb_faults {
    tdb_text_fn *report; /* may be NULL */
    void *context;
    uint64_t count;
    tdb_error first;
} tdb_faults;

/* Report TDB_ECORRUPT and turn it into TDB_OK, so that a check goes on. */
tdb_status tdb_fault(tdb_faults *faults, tdb_status status);

/* Check all but the values that some view can see. */
tdb_status tdb_records_audit(tdb_records *records, tdb_faults *faults);

/* No id that is in use is larger. */
uint64_t tdb_records_last_id(const tdb_records *records);

tdb_status tdb_records_describe(tdb_records *records, tdb_db_info *info);
tdb_status tdb_records_copy(tdb_records *records, const char *path, bool sealed);
tdb_status tdb_file_compact(const char *path, const tdb_options *options);
