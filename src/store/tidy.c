/* Deleting the records that no view can see: those of a transaction that never published, those
 * that a published one superseded, and those that only a released pin kept.
 *
 * Open readers need no care, since LMDB keeps their pages. Each step is one LMDB commit that also
 * removes its own note from the journal or the held table, so a crash at any point is resumable. */
#include "store/internal.h"

enum { KEYS_PER_STEP = 4096 };

typedef struct generation {
    uint64_t version;
    bool tombstone;
} generation;

typedef TDB_LIST(generation) history;

static tdb_status read_history(tdb_lmdb *lmdb, tdb_bytes key, history *newest_first)
{
    tdb_file_key room;
    tdb_row row;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_record_key(&room, key, UINT64_MAX), &row, NULL));
    for (;;) {
        tdb_bytes found;
        generation g = {.tombstone = row.stored.size == TDB_CHECKSUM_SIZE};
        if (!tdb_record_key_parse(&row, &found, &g.version) || tdb_bytes_compare(found, key) != 0)
            return TDB_OK;
        if (!TDB_LIST_PUSH(newest_first, g))
            return TDB_ENOMEM;
        TDB_TRY(tdb_lmdb_next(lmdb, &row));
    }
}

static tdb_status note_held(tdb_lmdb *lmdb, uint64_t pin, tdb_bytes key)
{
    tdb_file_key room;
    tdb_bytes note = tdb_numbered_key(&room, TDB_TABLE_HELD, pin, key);
    tdb_row row;
    TDB_TRY(tdb_lmdb_get(lmdb, note, &row));
    return row.found ? TDB_OK : tdb_checked_put(lmdb, note, (tdb_bytes){0});
}

static tdb_status prune_history(tdb_lmdb *lmdb, const tdb_numbers *pinned, tdb_bytes key,
                                const history *h)
{
    bool older_kept = false;
    for (size_t i = h->count; i--;) {
        uint64_t pin = tdb_numbers_from(pinned, h->items[i].version);
        bool seen = i == 0 || pin < h->items[i - 1].version;
        tdb_file_key doomed;
        if (!seen || (h->items[i].tombstone && !older_kept)) {
            TDB_TRY(tdb_lmdb_delete(lmdb, tdb_record_key(&doomed, key, h->items[i].version)));
            continue;
        }
        older_kept = true;
        if (i > 0)
            TDB_TRY(note_held(lmdb, pin, key));
    }
    return TDB_OK;
}

tdb_status tdb_prune(tdb_lmdb *lmdb, const tdb_numbers *pinned, tdb_bytes key)
{
    history h = {0};
    tdb_status status = read_history(lmdb, key, &h);
    if (!status)
        status = prune_history(lmdb, pinned, key, &h);
    tdb_free(h.items);
    return status;
}

/* The first note of `table` whose number is at least `from`. It is copied, as edits move pages. */
typedef struct note {
    bool found;
    uint64_t number;
    tdb_file_key room;
    tdb_bytes key, rest, value;
} note;

static tdb_status first_note(tdb_lmdb *lmdb, tdb_file_table table, uint64_t from, note *n)
{
    tdb_row row;
    TDB_TRY(
        tdb_lmdb_seek(lmdb, tdb_numbered_key(&n->room, table, from, (tdb_bytes){0}), &row, NULL));
    if (!(n->found = tdb_in_table(&row, table)))
        return TDB_OK;
    TDB_TRY(tdb_checked_value(row.key, row.stored, &n->value, NULL));
    if (row.key.size <= 1 + 8)
        return TDB_DAMAGED("its journal is malformed");
    n->number = tdb_load_be64(row.key.data + 1);
    n->key = tdb_table_key(&n->room, table, (tdb_bytes){row.key.data + 1, row.key.size - 1});
    n->rest = (tdb_bytes){n->key.data + 1 + 8, n->key.size - 1 - 8};
    return TDB_OK;
}

typedef struct tidying {
    uint64_t published;
    tdb_numbers pinned;
    size_t keys; /* dealt with in this step */
    bool finished;
} tidying;

static tdb_status replay_keys(tdb_lmdb *lmdb, tidying *t, uint64_t version, tdb_bytes keys)
{
    for (; keys.size; t->keys++) {
        tdb_bytes key = {.size = tdb_take_le(&keys, 2)};
        tdb_file_key unpublished;
        if (!(key.data = tdb_take_bytes(&keys, key.size)) || key.size > TDB_MAX_KEY)
            return TDB_DAMAGED("its journal is malformed");
        TDB_TRY(version <= t->published
                    ? tdb_prune(lmdb, &t->pinned, key)
                    : tdb_lmdb_delete(lmdb, tdb_record_key(&unpublished, key, version)));
    }
    return TDB_OK;
}

static tdb_status replay(tdb_lmdb *lmdb, tidying *t, const note *entry)
{
    uint8_t *keys = tdb_alloc(entry->value.size);
    if (!keys)
        return TDB_ENOMEM;
    memcpy(keys, entry->value.data, entry->value.size);
    tdb_status status = replay_keys(lmdb, t, entry->number, (tdb_bytes){keys, entry->value.size});
    tdb_free(keys);
    return status ? status : tdb_lmdb_delete(lmdb, entry->key);
}

static tdb_status tidy_step(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    tidying *t = context;
    note n;
    for (t->keys = 0;;) {
        TDB_TRY(first_note(lmdb, TDB_TABLE_JOURNAL, 0, &n));
        if (!n.found)
            break;
        if (t->keys >= KEYS_PER_STEP)
            return TDB_OK;
        TDB_TRY(replay(lmdb, t, &n));
    }
    for (uint64_t from = 0; meta->pins_released;) {
        TDB_TRY(first_note(lmdb, TDB_TABLE_HELD, from, &n));
        if (!n.found) {
            meta->pins_released = false;
        } else if (tdb_numbers_from(&t->pinned, n.number) == n.number) {
            from = n.number + 1;
        } else if (t->keys++ < KEYS_PER_STEP) {
            TDB_TRY(tdb_lmdb_delete(lmdb, n.key));
            TDB_TRY(tdb_prune(lmdb, &t->pinned, n.rest));
        } else {
            return TDB_OK;
        }
    }
    t->finished = true;
    return TDB_OK;
}

tdb_status tdb_tidy_needed(tdb_records *records, bool *needed)
{
    note n;
    TDB_TRY(first_note(&records->lmdb, TDB_TABLE_JOURNAL, 0, &n));
    *needed = n.found || records->meta.pins_released;
    return TDB_OK;
}

tdb_status tdb_tidy(tdb_records *records)
{
    tidying t = {records->meta.published};
    tdb_status status = tdb_pinned_versions(records, &t.pinned);
    while (!status && !t.finished)
        status = tdb_lmdb_edit(records->file, tidy_step, &t);
    tdb_free(t.pinned.items);
    return status;
}
