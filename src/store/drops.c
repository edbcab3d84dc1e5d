/* Dropping a tensor. A tombstone for each of its blocks would take room in proportion, just when
 * there may be none. So the transaction writes one record, and the clean-up does the rest. */
#include "store/tidy.h"

enum { MOST_ERASED_AT_ONCE = 16 };

static tdb_status next_key(tdb_records *records, tdb_record *record)
{
    return tdb_view_seek_key(tdb_records_view(records), record->key, TDB_KEY_ID_SIZE,
                             record->found ? TDB_SEEK_AFTER : TDB_SEEK_FROM, record);
}

static tdb_status has_many_keys(tdb_records *records, tdb_record record, bool *many)
{
    for (int count = 0; !(*many = count > MOST_ERASED_AT_ONCE); count++) {
        TDB_TRY(next_key(records, &record));
        if (!record.found)
            break;
    }
    return TDB_OK;
}

/* The tombstones of a tensor that this transaction made free its room before the commit. */
tdb_status tdb_records_drop(tdb_records *records, uint64_t id)
{
    uint8_t prefix[TDB_KEY_ID_SIZE];
    tdb_key key;
    tdb_record record = {.key = {prefix, sizeof prefix}};
    bool later = false;
    tdb_put_be64(prefix, id);
    if (id <= records->old_ids)
        TDB_TRY(has_many_keys(records, record, &later));
    if (later)
        return tdb_records_put(records, tdb_dropped_key(&key, id),
                               (tdb_bytes){(const uint8_t *)"", 1}, NULL);
    for (;;) {
        TDB_TRY(next_key(records, &record));
        if (!record.found)
            return TDB_OK;
        TDB_TRY(tdb_records_erase(records, record.key));
    }
}

/* Move *id on to the first that is dropped, or to TDB_NO_NUMBER. */
static tdb_status find_dropped(tdb_lmdb *lmdb, uint64_t *id, uint64_t *version)
{
    for (;; ++*id) {
        tdb_key wanted;
        tdb_file_key room;
        tdb_row row;
        tdb_bytes key, value;
        TDB_TRY(tdb_lmdb_seek(
            lmdb, tdb_record_key(&room, tdb_dropped_key(&wanted, *id), TDB_LATEST), &row, NULL));
        if (!tdb_record_key_parse(&row, &key, version) || !(*id = tdb_dropped_id(key))) {
            *id = TDB_NO_NUMBER;
            return TDB_OK;
        }
        TDB_TRY(tdb_checked_value(row.key, row.stored, &value, NULL));
        if (value.size)
            return TDB_OK;
    }
}

tdb_status tdb_any_dropped(tdb_lmdb *lmdb, bool *any)
{
    uint64_t id = 0, version;
    TDB_TRY(find_dropped(lmdb, &id, &version));
    *any = id != TDB_NO_NUMBER;
    return TDB_OK;
}

static tdb_status bury_blocks(const tdb_pruning *p, tdb_burial *b, uint64_t version,
                              int64_t *budget)
{
    while (*budget > 0) {
        tdb_file_key room;
        tdb_row row;
        tdb_bytes key;
        uint64_t unused;
        bool put_off = false;
        const tdb_pruning one = {p->lmdb, p->published, p->frozen, p->put_off ? &put_off : NULL};
        TDB_TRY(
            tdb_lmdb_seek(p->lmdb, tdb_record_key(&room, tdb_key_bytes(&b->last), 0), &row, NULL));
        if (!tdb_record_key_parse(&row, &key, &unused) ||
            !tdb_bytes_start_with(key, (tdb_bytes){b->last.data, TDB_KEY_ID_SIZE}))
            break;
        tdb_key_set(&b->last, key);
        TDB_TRY(tdb_bury(&one, tdb_key_bytes(&b->last), version));
        b->put_off |= put_off;
        *budget -= !put_off;
    }
    return TDB_OK;
}

tdb_status tdb_bury_dropped(const tdb_pruning *p, tdb_burial *burial, int64_t *budget)
{
    while (*budget > 0) {
        tdb_key key;
        uint64_t id = burial->id, version;
        TDB_TRY(find_dropped(p->lmdb, &id, &version));
        if (id == TDB_NO_NUMBER)
            break;
        if (id != burial->id || !burial->last.size) {
            *burial = (tdb_burial){id};
            tdb_key_start(&burial->last, id, TDB_KEY_NONE);
        }
        TDB_TRY(bury_blocks(p, burial, version, budget));
        if (*budget <= 0)
            break;
        if (!burial->put_off)
            TDB_TRY(tdb_bury(p, tdb_dropped_key(&key, id), version));
        *burial = (tdb_burial){id + 1};
    }
    return TDB_OK;
}
