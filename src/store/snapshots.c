/* Named versions. They are not themselves versioned, so restoring one leaves the others alone. Each
 * has a row by name and a row by version. A writer's changes wait in a batch until it commits. */
#include <time.h>

#include "base/text.h"
#include "store/tidy.h"

enum { VALUE_SIZE = 16 };

typedef struct snapshot {
    bool found;
    char name[TDB_MAX_NAME + 1];
    uint64_t version;
    int64_t time;
} snapshot;

static tdb_bytes name_bytes(const char *name)
{
    return (tdb_bytes){(const uint8_t *)name, strlen(name) + 1};
}

/* An empty value is a snapshot that this transaction deletes. */
static tdb_status decode(tdb_bytes name, tdb_bytes value, snapshot *s)
{
    s->found = value.size > 0;
    s->version = tdb_take_le(&value, 8);
    s->time = (int64_t)tdb_take_le(&value, 8);
    if ((s->found && !value.data) || !name.size || name.size > sizeof s->name ||
        name.data[name.size - 1])
        return TDB_DAMAGED("a snapshot is malformed");
    memcpy(s->name, name.data, name.size);
    return TDB_OK;
}

static tdb_bytes value_of(const tdb_batch_entry *change)
{
    return (tdb_bytes){change->stored.data + TDB_CHECKSUM_SIZE,
                       change->stored.size - TDB_CHECKSUM_SIZE};
}

/* The first in the file whose name is at least `from`. */
static tdb_status seek_stored(tdb_lmdb *lmdb, tdb_bytes from, snapshot *s)
{
    tdb_file_key room;
    tdb_row row;
    tdb_bytes value;
    s->found = false;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_table_key(&room, TDB_TABLE_SNAPSHOTS, from), &row, NULL));
    if (!tdb_in_table(&row, TDB_TABLE_SNAPSHOTS))
        return TDB_OK;
    TDB_TRY(tdb_checked_value(row.key, row.stored, &value, NULL));
    return decode((tdb_bytes){row.key.data + 1, row.key.size - 1}, value, s);
}

/* The least bytes that are above a name, and above its key with the check. */
static tdb_bytes just_after(const char *name, uint8_t room[TDB_MAX_NAME + 1])
{
    const size_t length = strlen(name);
    *tdb_put(room, name, length) = 1;
    return (tdb_bytes){room, length + 1};
}

/* Move on from s->name, which starts empty. */
static tdb_status next_stored(tdb_lmdb *lmdb, snapshot *s)
{
    uint8_t room[TDB_MAX_NAME + 1];
    return seek_stored(lmdb, just_after(s->name, room), s);
}

static tdb_status get_stored(tdb_lmdb *lmdb, const char *name, snapshot *s)
{
    TDB_TRY(seek_stored(lmdb, name_bytes(name), s));
    s->found = s->found && !strcmp(s->name, name);
    return TDB_OK;
}

static tdb_status get(tdb_records *records, const char *name, snapshot *s)
{
    const tdb_batch_entry *change, *before;
    tdb_batch_find(&records->snapshots, name_bytes(name), TDB_LATEST, &change, &before);
    return change && !tdb_bytes_compare(change->key, name_bytes(name))
               ? decode(change->key, value_of(change), s)
               : get_stored(&records->lmdb, name, s);
}

/* As next_stored(), with the transaction's changes. `stored` counts the rows of the file passed. */
static tdb_status next(tdb_records *records, snapshot *s, uint64_t *stored)
{
    const tdb_batch_entry *change, *before;
    do {
        uint8_t room[TDB_MAX_NAME + 1];
        tdb_batch_find(&records->snapshots, just_after(s->name, room), TDB_LATEST, &change,
                       &before);
        TDB_TRY(next_stored(&records->lmdb, s));
        const int order = !change     ? -1
                          : !s->found ? 1
                                      : tdb_bytes_compare(name_bytes(s->name), change->key);
        *stored += s->found && order <= 0;
        if (order >= 0)
            TDB_TRY(decode(change->key, value_of(change), s));
    } while (!s->found && change);
    return TDB_OK;
}

static tdb_status check_count(const tdb_meta *meta, uint64_t count)
{
    return count == meta->snapshots ? TDB_OK : TDB_DAMAGED("a snapshot is missing");
}

static tdb_status list(tdb_records *records, tdb_snapshot_fn *visit, void *context)
{
    uint64_t stored = 0;
    for (snapshot s = {0};;) {
        TDB_TRY(next(records, &s, &stored));
        if (!s.found)
            return check_count(&records->meta, stored);
        if (!visit(context, &(tdb_snapshot){s.name, s.version, s.time}))
            return TDB_FAIL(TDB_ECANCELED, "stopped by the caller");
    }
}

tdb_status tdb_snapshots_list(tdb_records *records, tdb_snapshot_fn *visit, void *context)
{
    TDB_TRY(tdb_records_enter(records));
    return tdb_records_leave(records, list(records, visit, context));
}

tdb_status tdb_snapshot_versions(tdb_lmdb *lmdb, const tdb_meta *meta, tdb_numbers *versions)
{
    for (snapshot s = {0};;) {
        TDB_TRY(next_stored(lmdb, &s));
        if (!s.found)
            break;
        if (!TDB_LIST_PUSH(versions, s.version))
            return TDB_ENOMEM;
    }
    tdb_numbers_sort(versions);
    return check_count(meta, versions->count);
}

static bool offer(void *near, const tdb_snapshot *candidate)
{
    return tdb_suggestion_offer(near, candidate->name);
}

static tdb_status find(tdb_records *records, const char *name, snapshot *s)
{
    if (!name)
        return TDB_FAIL(TDB_EINVAL, "a snapshot's name cannot be NULL");
    s->found = false;
    if (strlen(name) <= TDB_MAX_NAME)
        TDB_TRY(get(records, name, s));
    if (s->found)
        return TDB_OK;
    tdb_suggestion near = {name};
    if (records->meta.snapshots <= TDB_NEAR_NAMES)
        TDB_TRY(list(records, offer, &near));
    tdb_detailed(TDB_DETAIL_NO_SNAPSHOT,
                 tdb_fail(TDB_ENOTFOUND, "there is no snapshot '%s'", name));
    return tdb_suggestion_add(&near, TDB_ENOTFOUND);
}

static tdb_status not_indexed(const snapshot *s)
{
    return TDB_DAMAGED("the snapshot '%s' is not listed by its version", s->name);
}

static tdb_status pin_named(tdb_records *records, const char *name, uint64_t *version)
{
    snapshot s;
    TDB_TRY(find(records, name, &s));
    /* The writer's own stay frozen until it ends. */
    bool kept = (*version = s.version) > records->meta.published;
    if (!kept)
        TDB_TRY(tdb_records_pin(records, s.version, &kept));
    if (!kept && tdb_commit_is_last(records->file, &records->lmdb))
        return not_indexed(&s);
    return kept ? TDB_OK : TDB_FAIL(TDB_ENOTFOUND, "the snapshot '%s' has just been deleted", name);
}

tdb_status tdb_snapshots_pin(tdb_records *records, const char *name, uint64_t *version)
{
    TDB_TRY(tdb_records_enter(records));
    return tdb_records_leave(records, pin_named(records, name, version));
}

static tdb_status change(tdb_records *records, const char *name, tdb_bytes value)
{
    tdb_queue one = {0};
    tdb_batch_entry *entry =
        tdb_batch_entry_create(name_bytes(name), TDB_LATEST,
                               tdb_record_checksum(name_bytes(name), value, NULL), value, NULL);
    if (!entry)
        return TDB_ENOMEM;
    tdb_queue_push(&one, entry);
    tdb_batch_absorb(&records->snapshots, &one, 0);
    return TDB_OK;
}

tdb_status tdb_snapshots_add(tdb_records *records, const char *name)
{
    snapshot s;
    uint64_t version;
    uint8_t value[VALUE_SIZE];
    TDB_TRY(tdb_name_check(name, TDB_MAX_NAME, "a snapshot's name"));
    TDB_TRY(get(records, name, &s));
    if (s.found)
        return TDB_FAIL(TDB_EEXIST, "there is already a snapshot '%s'", name);
    TDB_TRY(tdb_records_freeze(records, &version));
    records->adds = true;
    tdb_put_le(tdb_put_le(value, version, 8), (uint64_t)time(NULL), 8);
    return change(records, name, (tdb_bytes){value, sizeof value});
}

tdb_status tdb_snapshots_remove(tdb_records *records, const char *name)
{
    snapshot s;
    TDB_TRY(find(records, name, &s));
    records->deletes = true;
    return change(records, name, (tdb_bytes){0});
}

static tdb_bytes key_by_version(tdb_file_key *room, const snapshot *s)
{
    return tdb_numbered_key(room, TDB_TABLE_NAMED, s->version, name_bytes(s->name));
}

/* A reader may be about to pin what a deleted snapshot named, so it stays whole for now. */
static tdb_status save_change(tdb_lmdb *lmdb, tdb_meta *meta, const tdb_batch_entry *change)
{
    tdb_file_key room, by_name;
    const tdb_bytes key = tdb_table_key(&by_name, TDB_TABLE_SNAPSHOTS, change->key);
    snapshot old, new;
    TDB_TRY(decode(change->key, value_of(change), &new));
    TDB_TRY(get_stored(lmdb, new.name, &old));
    meta->snapshots = meta->snapshots + new.found - old.found;
    if (old.found) {
        TDB_TRY(tdb_lmdb_delete(lmdb, key));
        TDB_TRY(tdb_lmdb_delete(lmdb, key_by_version(&room, &old)));
        TDB_TRY(tdb_mark_version(lmdb, TDB_TABLE_KEPT, old.version));
    }
    if (!new.found)
        return TDB_OK;
    TDB_TRY(tdb_checked_put(lmdb, key, value_of(change)));
    return tdb_checked_put(lmdb, key_by_version(&room, &new), (tdb_bytes){0});
}

tdb_status tdb_snapshots_save(tdb_records *records, tdb_lmdb *lmdb, tdb_meta *meta)
{
    for (const tdb_batch_entry *entry = records->snapshots.head[0]; entry; entry = entry->next[0])
        TDB_TRY(save_change(lmdb, meta, entry));
    return TDB_OK;
}

tdb_status tdb_snapshots_index(tdb_lmdb *from, const tdb_meta *meta, tdb_lmdb *to)
{
    snapshot s = {0};
    for (uint64_t count = 0;; count++) {
        tdb_file_key room;
        TDB_TRY(next_stored(from, &s));
        if (!s.found)
            return check_count(meta, count);
        TDB_TRY(tdb_checked_put(to, key_by_version(&room, &s), (tdb_bytes){0}));
    }
}

tdb_status tdb_snapshots_check_index(tdb_lmdb *lmdb)
{
    for (snapshot s = {0};;) {
        tdb_file_key room;
        tdb_row row;
        TDB_TRY(next_stored(lmdb, &s));
        if (!s.found)
            return TDB_OK;
        TDB_TRY(tdb_lmdb_get(lmdb, key_by_version(&room, &s), &row));
        if (!row.found)
            return not_indexed(&s);
    }
}
