/* Deleting the records that no view can see: those of a transaction that never published, those
 * that a published one superseded, and those that only a released pin kept.
 *
 * Open readers need no care, since LMDB keeps their pages. Each step is one LMDB commit that also
 * removes its own note from the journal or the held table, so a crash at any point is resumable. */
#include <stdlib.h>

#include "store/internal.h"

enum { KEYS_PER_STEP = 4096 };

static int compare_versions(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

tdb_status tdb_pinned_versions(tdb_records *records, tdb_versions *pinned)
{
    if (!TDB_LIST_RESERVE(pinned, records->pins.count))
        return TDB_ENOMEM;
    for (size_t i = 0; i < records->pins.count; i++)
        pinned->items[pinned->count++] = records->pins.items[i].version;
    qsort(pinned->items, pinned->count, sizeof *pinned->items, compare_versions);
    return TDB_OK;
}

/* The least pinned version that is at least `version`, or UINT64_MAX. */
static uint64_t first_pin_from(const tdb_versions *pinned, uint64_t version)
{
    size_t low = 0, high = pinned->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (pinned->items[middle] < version)
            low = middle + 1;
        else
            high = middle;
    }
    return low < pinned->count ? pinned->items[low] : UINT64_MAX;
}

typedef struct generation {
    uint64_t version;
    bool tombstone;
} generation;

typedef TDB_LIST(generation) history;

static tdb_status read_history(MDB_cursor *cursor, tdb_bytes key, history *newest_first)
{
    tdb_file_key start;
    MDB_val at = *tdb_record_key(&start, key, UINT64_MAX), stored;
    for (MDB_cursor_op op = MDB_SET_RANGE;; op = MDB_NEXT) {
        bool found;
        tdb_bytes found_key;
        generation g;
        TDB_TRY(tdb_lmdb_move(cursor, &at, &stored, op, &found));
        if (!found || !tdb_record_key_parse(at, &found_key, &g.version) ||
            tdb_bytes_compare(found_key, key) != 0)
            return TDB_OK;
        g.tombstone = stored.mv_size == TDB_CHECKSUM_SIZE;
        if (!TDB_LIST_PUSH(newest_first, g))
            return TDB_ENOMEM;
    }
}

static tdb_status note_held(MDB_cursor *cursor, uint64_t pin, tdb_bytes key)
{
    tdb_file_key note;
    MDB_val at = *tdb_numbered_key(&note, TDB_TABLE_HELD, pin, key), stored;
    bool noted;
    TDB_TRY(tdb_lmdb_move(cursor, &at, &stored, MDB_SET, &noted));
    return noted ? TDB_OK : tdb_checked_put(cursor, note.val, (tdb_bytes){0});
}

static tdb_status prune_history(MDB_cursor *cursor, const tdb_versions *pinned, tdb_bytes key,
                                const history *h)
{
    bool older_kept = false;
    for (size_t i = h->count; i--;) {
        uint64_t pin = first_pin_from(pinned, h->items[i].version);
        bool seen = i == 0 || pin < h->items[i - 1].version;
        tdb_file_key doomed;
        if (!seen || (h->items[i].tombstone && !older_kept)) {
            TDB_TRY(tdb_lmdb_delete(cursor, *tdb_record_key(&doomed, key, h->items[i].version)));
            continue;
        }
        older_kept = true;
        if (i > 0)
            TDB_TRY(note_held(cursor, pin, key));
    }
    return TDB_OK;
}

tdb_status tdb_prune(MDB_cursor *cursor, const tdb_versions *pinned, tdb_bytes key)
{
    history h = {0};
    tdb_status status = read_history(cursor, key, &h);
    if (!status)
        status = prune_history(cursor, pinned, key, &h);
    tdb_free(h.items);
    return status;
}

/* The first note of `table` whose number is at least `from`. It is copied, as edits move pages. */
typedef struct note {
    bool found;
    uint64_t number;
    tdb_file_key key;
    tdb_bytes rest, value;
} note;

static tdb_status first_note(MDB_cursor *cursor, tdb_file_table table, uint64_t from, note *n)
{
    MDB_val at = *tdb_numbered_key(&n->key, table, from, (tdb_bytes){0}), stored;
    TDB_TRY(tdb_lmdb_move(cursor, &at, &stored, MDB_SET_RANGE, &n->found));
    if (!(n->found = n->found && tdb_in_table(at, table)))
        return TDB_OK;
    TDB_TRY(tdb_checked_value(at, stored, &n->value, NULL));
    if (at.mv_size <= 1 + 8 || at.mv_size > 1 + 8 + TDB_MAX_KEY)
        return TDB_FAIL(TDB_ECORRUPT, "the store is damaged: its journal is malformed");
    n->number = tdb_load_be64((const uint8_t *)at.mv_data + 1);
    tdb_table_key(&n->key, table, (tdb_bytes){(const uint8_t *)at.mv_data + 1, at.mv_size - 1});
    n->rest = (tdb_bytes){n->key.data + 1 + 8, at.mv_size - 1 - 8};
    return TDB_OK;
}

typedef struct tidying {
    tdb_meta meta;
    tdb_versions pinned;
    size_t keys; /* dealt with in this step */
    bool finished;
} tidying;

static tdb_status replay_keys(MDB_cursor *cursor, tidying *t, uint64_t version, tdb_bytes keys)
{
    for (; keys.size; t->keys++) {
        tdb_bytes key = {.size = tdb_take_le(&keys, 2)};
        tdb_file_key unpublished;
        if (!(key.data = tdb_take_bytes(&keys, key.size)) || key.size > TDB_MAX_KEY)
            return TDB_FAIL(TDB_ECORRUPT, "the store is damaged: its journal is malformed");
        TDB_TRY(version <= t->meta.published
                    ? tdb_prune(cursor, &t->pinned, key)
                    : tdb_lmdb_delete(cursor, *tdb_record_key(&unpublished, key, version)));
    }
    return TDB_OK;
}

static tdb_status replay(MDB_cursor *cursor, tidying *t, const note *entry)
{
    uint8_t *keys = tdb_alloc(entry->value.size);
    if (!keys)
        return TDB_ENOMEM;
    memcpy(keys, entry->value.data, entry->value.size);
    tdb_status status = replay_keys(cursor, t, entry->number, (tdb_bytes){keys, entry->value.size});
    tdb_free(keys);
    return status ? status : tdb_lmdb_delete(cursor, entry->key.val);
}

static tdb_status tidy_step(MDB_cursor *cursor, void *context)
{
    tidying *t = context;
    note n;
    for (t->keys = 0;;) {
        TDB_TRY(first_note(cursor, TDB_TABLE_JOURNAL, 0, &n));
        if (!n.found)
            break;
        if (t->keys >= KEYS_PER_STEP)
            return TDB_OK;
        TDB_TRY(replay(cursor, t, &n));
    }
    for (uint64_t from = 0; t->meta.pins_released;) {
        TDB_TRY(first_note(cursor, TDB_TABLE_HELD, from, &n));
        if (!n.found) {
            t->meta.pins_released = false;
            TDB_TRY(tdb_meta_write(cursor, &t->meta));
        } else if (first_pin_from(&t->pinned, n.number) == n.number) {
            from = n.number + 1;
        } else if (t->keys++ < KEYS_PER_STEP) {
            TDB_TRY(tdb_lmdb_delete(cursor, n.key.val));
            TDB_TRY(tdb_prune(cursor, &t->pinned, n.rest));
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
    TDB_TRY(first_note(records->cursor, TDB_TABLE_JOURNAL, 0, &n));
    *needed = n.found || records->meta.pins_released;
    return TDB_OK;
}

tdb_status tdb_tidy(tdb_records *records)
{
    tidying t = {.meta = records->meta};
    tdb_status status = tdb_pinned_versions(records, &t.pinned);
    while (!status && !t.finished)
        status = tdb_lmdb_edit(records->file, tidy_step, &t);
    tdb_free(t.pinned.items);
    return status;
}
