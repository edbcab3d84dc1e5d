/* Reading at a version: the file's records, overlaid with the writer's settled batch. */
#include <assert.h>

#include "store/internal.h"
#include "store/keys.h"

/* A record or tombstone whose checksum has not been looked at. */
typedef struct candidate {
    bool found;
    tdb_bytes key;
    uint64_t version;
    tdb_bytes stored;
} candidate;

static candidate from_row(const tdb_row *row)
{
    candidate c = {.stored = row->stored};
    c.found = tdb_record_key_parse(row, &c.key, &c.version);
    return c;
}

static candidate from_entry(const tdb_batch_entry *entry)
{
    return entry ? (candidate){true, entry->key, entry->version, entry->stored} : (candidate){0};
}

static bool holds_key(const candidate *c, tdb_bytes key)
{
    return c->found && tdb_bytes_compare(c->key, key) == 0;
}

static bool is_under(const candidate *c, tdb_bytes prefix)
{
    return c->found && tdb_bytes_start_with(c->key, prefix);
}

/* By key, and then newest first. */
static bool precedes(const candidate *a, const candidate *b)
{
    const int order = tdb_bytes_compare(a->key, b->key);
    return order ? order < 0 : a->version > b->version;
}

/* The first record at or after `key` as of `version`, and the one before it. Where the file and the
 * batch have the same, the batch's is the later write. */
static tdb_status locate(tdb_view view, tdb_bytes key, uint64_t version, candidate *at,
                         candidate *before)
{
    tdb_file_key room;
    tdb_row rows[2];
    const tdb_batch_entry *entries[2];
    assert(view.records->holding);
    TDB_TRY(
        tdb_lmdb_seek(&view.records->lmdb, tdb_record_key(&room, key, version), rows, rows + 1));
    *at = from_row(&rows[0]);
    *before = from_row(&rows[1]);
    tdb_batch_find(&view.records->settled, key, version, &entries[0], &entries[1]);
    const candidate own_at = from_entry(entries[0]), own_before = from_entry(entries[1]);
    if (own_at.found && !(at->found && precedes(at, &own_at)))
        *at = own_at;
    if (own_before.found && !(before->found && precedes(&own_before, before)))
        *before = own_before;
    return TDB_OK;
}

/* No record has version 0, so that place is past all of a key's. */
static tdb_status forward(tdb_view view, tdb_bytes key, tdb_bytes prefix, bool inclusive,
                          candidate *c)
{
    candidate before;
    TDB_TRY(locate(view, key, inclusive ? TDB_LATEST : 0, c, &before));
    while (is_under(c, prefix) && c->version > view.version)
        TDB_TRY(locate(view, c->key, view.version, c, &before));
    return TDB_OK;
}

static tdb_status backward(tdb_view view, tdb_bytes key, tdb_bytes prefix, bool inclusive,
                           candidate *c)
{
    candidate other;
    TDB_TRY(locate(view, key, inclusive ? 0 : TDB_LATEST, &other, c));
    while (is_under(c, prefix) && c->version > view.version)
        TDB_TRY(locate(view, c->key, TDB_LATEST, &other, c));
    /* This is a key's oldest record. If the view can see that, it can see one of them. */
    return is_under(c, prefix) ? locate(view, c->key, view.version, c, &other) : TDB_OK;
}

static tdb_status to_record(tdb_view view, const candidate *c, bool checked, tdb_record *record)
{
    *record = (tdb_record){0};
    if (!c->found)
        return TDB_OK;
    tdb_bytes value = {0};
    tdb_file_key key;
    uint64_t digest = 0;
    const bool tombstone = c->stored.size <= TDB_CHECKSUM_SIZE;
    if (checked && view.records->file->remote)
        TDB_TRY(tdb_remote_keep(view.records, c->stored));
    if (checked || tombstone)
        TDB_TRY(tdb_checked_value(tdb_record_key(&key, c->key, c->version), c->stored, &value,
                                  &digest));
    if (!tombstone)
        *record = (tdb_record){true, c->key, value, c->version, digest};
    return TDB_OK;
}

static tdb_status find(tdb_view view, tdb_bytes key, candidate *c)
{
    candidate before;
    TDB_TRY(locate(view, key, view.version, c, &before));
    c->found = holds_key(c, key);
    return TDB_OK;
}

tdb_status tdb_view_get(tdb_view view, tdb_bytes key, tdb_record *record)
{
    candidate c;
    TDB_TRY(find(view, key, &c));
    return to_record(view, &c, true, record);
}

tdb_status tdb_view_locate(tdb_view view, tdb_bytes key, tdb_bytes *stored)
{
    candidate c;
    TDB_TRY(find(view, key, &c));
    *stored = c.found ? c.stored : (tdb_bytes){0};
    return TDB_OK;
}

tdb_status tdb_view_peek(tdb_view view, tdb_bytes key, uint64_t digest, tdb_bytes *value)
{
    candidate c;
    tdb_file_key room;
    TDB_TRY(find(view, key, &c));
    *value = (tdb_bytes){0};
    if (c.found && view.records->file->remote)
        TDB_TRY(tdb_remote_borrow(view.records, &c.stored));
    if (c.found && tdb_take_le(&c.stored, TDB_CHECKSUM_SIZE) ==
                       tdb_digest_checksum(tdb_record_key(&room, key, c.version), digest))
        *value = c.stored;
    return TDB_OK;
}

static bool is_forward(tdb_seek seek)
{
    return seek == TDB_SEEK_FROM || seek == TDB_SEEK_AFTER;
}

static tdb_status nearest(tdb_view view, tdb_bytes key, tdb_bytes prefix, tdb_seek seek,
                          candidate *c)
{
    const bool inclusive = seek == TDB_SEEK_FROM || seek == TDB_SEEK_UP_TO;
    TDB_TRY((is_forward(seek) ? forward : backward)(view, key, prefix, inclusive, c));
    c->found = is_under(c, prefix);
    return TDB_OK;
}

static tdb_status seek_live(tdb_view view, tdb_bytes key, size_t prefix_size, tdb_seek seek,
                            bool checked, tdb_record *record)
{
    const tdb_bytes prefix = {key.data, prefix_size};
    for (;;) {
        candidate c;
        TDB_TRY(nearest(view, key, prefix, seek, &c));
        TDB_TRY(to_record(view, &c, checked, record));
        if (!c.found || record->found)
            return TDB_OK;
        key = c.key;
        seek = is_forward(seek) ? TDB_SEEK_AFTER : TDB_SEEK_BEFORE;
    }
}

tdb_status tdb_view_seek(tdb_view view, tdb_bytes key, size_t prefix, tdb_seek seek,
                         tdb_record *record)
{
    return seek_live(view, key, prefix, seek, true, record);
}

tdb_status tdb_view_seek_key(tdb_view view, tdb_bytes key, size_t prefix, tdb_seek seek,
                             tdb_record *record)
{
    return seek_live(view, key, prefix, seek, false, record);
}

tdb_status tdb_view_change(tdb_view view, tdb_bytes key, tdb_bytes value)
{
    tdb_record old;
    return !tdb_view_get(view, key, &old) && old.found && !tdb_bytes_compare(old.value, value)
               ? TDB_OK
               : tdb_records_put(view.records, key, value, NULL);
}

tdb_status tdb_view_erase(tdb_view view, tdb_bytes low, tdb_bytes high)
{
    tdb_record record = {.key = low};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        TDB_TRY(tdb_view_seek_key(view, record.key, TDB_KEY_ID_SIZE, seek, &record));
        if (!record.found || tdb_bytes_compare(record.key, high) >= 0)
            return TDB_OK;
        TDB_TRY(tdb_records_erase(view.records, record.key));
    }
}
