/* The file and its versioned records. Nothing outside this folder knows of LMDB.
 *
 * A record maps a key to bytes, or to a tombstone, as of a version.
 *  1. A view sees, for each key, the newest record at or below its version.
 *  2. The one writer uses versions above the published one. Its records may reach the file at any
 *     time; raising the published version is the atomic point.
 *  3. The writer's own view changes only at tdb_records_settle(). In between, any number of threads
 *     may read and put, and what they read stays valid.
 *  4. No key is a prefix of another, and no value is empty.
 *  5. What a version sees never changes while it is published, named by a snapshot, pinned by a
 *     transaction of any process, or frozen by the writer. A view has no other kind of version.
 *     Only what it has dropped may go.
 *  6. Views are read only between tdb_records_enter() and tdb_records_leave(). A reader holds the
 *     file's pages just for that long, so an idle one keeps its records and nothing more.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/job.h"
#include "store/numbers.h"

enum { TDB_MAX_KEY = 480 };

/* The version of the writer's own view, whichever it is putting records at. */
#define TDB_LATEST UINT64_MAX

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

/* The published version, without a transaction. */
tdb_status tdb_file_poll(tdb_file *file, const tdb_options *options, uint64_t *published);

/* These nest. Only the transaction's own thread enters. tdb_records_leave() returns `status`. */
tdb_status tdb_records_enter(tdb_records *records);
tdb_status tdb_records_leave(tdb_records *records, tdb_status status);

/* What a reader sees, or a writer began from. */
tdb_state tdb_records_base(const tdb_records *records);

/* Keep a published version until the transaction ends, unless it is too late for that. */
tdb_status tdb_records_pin(tdb_records *records, uint64_t version, bool *kept);

/* Have a reader that has read nothing see another version that it has pinned. */
void tdb_records_rebase(tdb_records *records, uint64_t version);

/* A version that sees what the writer has settled, and none of its later writes, until as many
 * thaws. Neither call is for use inside a statement. */
tdb_status tdb_records_freeze(tdb_records *records, uint64_t *version);
void tdb_records_thaw(tdb_records *records, uint64_t version);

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

/* Both byte strings are borrowed until the next settle or leave, and may be misaligned. */
typedef struct tdb_record {
    bool found;
    tdb_bytes key, value;
    uint64_t version;
    uint64_t digest; /* of the value alone */
} tdb_record;

tdb_status tdb_view_get(tdb_view view, tdb_bytes key, tdb_record *record);

/* The value of a record that was put with this digest, or none. Its bytes are yet to be checked,
 * and those of a store on a server lie in scratch memory. */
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

/* For the writer's view: put a record unless it has those very bytes, undamaged; and erase the keys
 * from `low` on and below `high`. */
tdb_status tdb_view_change(tdb_view view, tdb_bytes key, tdb_bytes value);
tdb_status tdb_view_erase(tdb_view view, tdb_bytes low, tdb_bytes high);

/* Erase the records whose keys start with `id`, in a bounded space. They may stay in view for a
 * while, beside a record of kind TDB_KEY_DROPPED, and go from all versions that see it at once. */
tdb_status tdb_records_drop(tdb_records *records, uint64_t id);

/* Make the writes since the last settle visible to the writer. */
tdb_status tdb_records_settle(tdb_records *records);

/* Forget the writes since the last settle. False if some have reached the file, after which the
 * transaction must not commit. */
bool tdb_records_discard(tdb_records *records);

/* A snapshot names a version: a new one, what the writer has settled. Changes to snapshots are seen
 * at once, and commit with the transaction. */
tdb_status tdb_snapshots_add(tdb_records *records, const char *name);
tdb_status tdb_snapshots_remove(tdb_records *records, const char *name);
tdb_status tdb_snapshots_list(tdb_records *records, tdb_snapshot_fn *visit, void *context);

/* Keep the version of a snapshot until the transaction ends. */
tdb_status tdb_snapshots_pin(tdb_records *records, const char *name, uint64_t *version);

/* Maintenance. Each of these wants a reader that was begun with TDB_READ_BRIEFLY. */

uint64_t tdb_records_published(const tdb_records *records);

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
tdb_status tdb_records_copy(tdb_records *records, const char *path, bool sealed); /* or a URL */
tdb_status tdb_file_compact(const char *path, const tdb_options *options);
