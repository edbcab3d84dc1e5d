/* Deleting the records that no view can see: those of a transaction that never published, those
 * that a published one superseded or dropped, and those that only a freed version kept.
 *
 * The file lists this work, in the journal, the catalog and among the freed versions. Each step is
 * part of one LMDB commit and removes what it did from the lists, so a crash at any point is
 * resumable. */
#include "store/tidy.h"

#include "base/shape.h"
#include "store/space.h"

enum { KEYS_PER_STEP = 4096, FEWEST_KEYS = 2, PINS_PER_LOOK = 8 };

/* Below this, the space is not worth a commit of its own. A key counts for its share of a page. */
enum { BYTES_THAT_WAIT = 1 << 20, KEY_WEIGHT = 1024 };

/* The first row of `table` whose number is at least `from`. It is copied, as edits move pages. */
typedef struct note {
    uint64_t number; /* TDB_NO_NUMBER if there is none */
    tdb_file_key room;
    tdb_bytes key, rest, value;
} note;

static tdb_status note_of(const tdb_row *row, tdb_file_table table, note *n)
{
    if ((n->number = tdb_number_of(row, table)) == TDB_NO_NUMBER)
        return TDB_OK;
    n->key = tdb_table_key(&n->room, table, (tdb_bytes){row->key.data + 1, row->key.size - 1});
    n->rest = (tdb_bytes){n->key.data + 1 + 8, n->key.size - 1 - 8};
    return tdb_checked_value(row->key, row->stored, &n->value, NULL);
}

static tdb_status first_row(tdb_lmdb *lmdb, tdb_file_table table, uint64_t from, tdb_row *row)
{
    tdb_file_key room;
    return tdb_lmdb_seek(lmdb, tdb_numbered_key(&room, table, from, (tdb_bytes){0}), row, NULL);
}

static tdb_status first_note(tdb_lmdb *lmdb, tdb_file_table table, uint64_t from, note *n)
{
    tdb_row row;
    TDB_TRY(first_row(lmdb, table, from, &row));
    return note_of(&row, table, n);
}

static tdb_status take_key(tdb_bytes *journal, tdb_bytes *key)
{
    key->size = tdb_take_le(journal, 2);
    key->data = tdb_take_bytes(journal, key->size);
    return key->data && key->size <= TDB_MAX_KEY ? TDB_OK : TDB_DAMAGED("its journal is malformed");
}

/* A walk over the kept versions that nobody pins any more, newest first. */
typedef struct unpinned {
    uint64_t version;
    uint64_t patience; /* pinned ones that it may yet pass */
} unpinned;

/* Looking at every pin in every commit would be quadratic. So half of all commits look twice as
 * far back, a quarter four times, and so on. */
static unpinned start_looking(uint64_t published)
{
    const uint64_t scrambled = published * UINT64_C(0x9e3779b97f4a7c15) | UINT64_C(1) << 32;
    return (unpinned){TDB_NO_NUMBER, (uint64_t)PINS_PER_LOOK << __builtin_clzll(scrambled)};
}

static tdb_status next_unpinned(tdb_file *file, tdb_lmdb *lmdb, unpinned *u)
{
    for (; u->patience; u->patience--) {
        tdb_file_key room;
        tdb_row at, before;
        TDB_TRY(tdb_lmdb_seek(lmdb,
                              tdb_numbered_key(&room, TDB_TABLE_KEPT, u->version, (tdb_bytes){0}),
                              &at, &before));
        u->version = tdb_number_of(&before, TDB_TABLE_KEPT);
        if (u->version == TDB_NO_NUMBER || !tdb_is_pinned(file, u->version, 0))
            return TDB_OK;
    }
    u->version = TDB_NO_NUMBER;
    return TDB_OK;
}

static tdb_status free_unpinned(const tdb_pruning *p, tdb_file *file)
{
    for (unpinned u = start_looking(p->published);;) {
        tdb_file_key room;
        uint64_t noted, kept;
        TDB_TRY(next_unpinned(file, p->lmdb, &u));
        if (u.version == TDB_NO_NUMBER)
            return TDB_OK;
        TDB_TRY(tdb_lmdb_delete(
            p->lmdb, tdb_numbered_key(&room, TDB_TABLE_KEPT, u.version, (tdb_bytes){0})));
        TDB_TRY(tdb_numbered_from(p->lmdb, TDB_TABLE_HELD, u.version, &noted));
        TDB_TRY(tdb_oldest_kept(p, u.version, &kept));
        if (noted == u.version && kept != u.version)
            TDB_TRY(tdb_mark_version(p->lmdb, TDB_TABLE_FREED, u.version));
    }
}

/* How far the steps of one clean-up have come, past what they have put off. */
typedef struct progress {
    uint64_t version, sequence; /* of the next journal entry */
    tdb_burial burial;
    bool finished;
} progress;

/* Leaves in `keys` those that are still to do, and returns their size through `size`. A journal
 * entry has the first version of its transaction. */
static tdb_status replay_keys(const tdb_pruning *p, uint64_t first, uint8_t *keys, size_t *size,
                              int64_t *budget)
{
    tdb_bytes rest = {keys, *size};
    uint8_t *kept = keys;
    for (tdb_bytes key; rest.size && *budget > 0;) {
        bool put_off = false;
        const tdb_pruning one = {p->lmdb, p->published, p->frozen, p->put_off ? &put_off : NULL};
        TDB_TRY(take_key(&rest, &key));
        TDB_TRY(first <= p->published ? tdb_prune(&one, key, p->published, first - 1)
                                      : tdb_roll_back(p, key));
        if (put_off)
            kept = (uint8_t *)memmove(kept, key.data - 2, 2 + key.size) + 2 + key.size;
        *budget -= !put_off;
    }
    memmove(kept, rest.data, rest.size);
    *size = (size_t)(kept - keys) + rest.size;
    return TDB_OK;
}

static tdb_status replay(const tdb_pruning *p, const note *entry, int64_t *budget)
{
    size_t size = entry->value.size;
    uint8_t *keys = tdb_alloc(size);
    if (!keys)
        return TDB_ENOMEM;
    memcpy(keys, entry->value.data, size);
    tdb_status status = replay_keys(p, entry->number, keys, &size, budget);
    if (!status && !size)
        status = tdb_lmdb_delete(p->lmdb, entry->key);
    else if (!status && size < entry->value.size)
        status = tdb_checked_put(p->lmdb, entry->key, (tdb_bytes){keys, size});
    tdb_free(keys);
    return status;
}

static tdb_status replay_journal(const tdb_pruning *p, uint64_t up_to, progress *at,
                                 int64_t *budget)
{
    for (note entry; *budget > 0;) {
        uint8_t sequence[8];
        tdb_file_key room;
        tdb_row row;
        tdb_put_be64(sequence, at->sequence);
        TDB_TRY(tdb_lmdb_seek(
            p->lmdb,
            tdb_numbered_key(&room, TDB_TABLE_JOURNAL, at->version, (tdb_bytes){sequence, 8}), &row,
            NULL));
        TDB_TRY(note_of(&row, TDB_TABLE_JOURNAL, &entry));
        if (entry.number > up_to)
            break;
        if (entry.rest.size != sizeof sequence)
            return TDB_DAMAGED("its journal is malformed");
        TDB_TRY(replay(p, &entry, budget));
        at->version = entry.number;
        at->sequence = tdb_load_be64(entry.rest.data) + (*budget > 0);
    }
    return TDB_OK;
}

/* This trades one note for another, so it puts nothing off. */
static tdb_status prune_freed(const tdb_pruning *p, int64_t *budget)
{
    for (note freed, held; *budget > 0; --*budget) {
        TDB_TRY(first_note(p->lmdb, TDB_TABLE_FREED, 0, &freed));
        if (freed.number == TDB_NO_NUMBER)
            break;
        TDB_TRY(first_note(p->lmdb, TDB_TABLE_HELD, freed.number, &held));
        TDB_TRY(tdb_lmdb_delete(p->lmdb, held.number == freed.number ? held.key : freed.key));
        if (held.number == freed.number)
            TDB_TRY(tdb_prune(&(tdb_pruning){p->lmdb, p->published, p->frozen}, held.rest,
                              held.number, held.number));
    }
    return TDB_OK;
}

static tdb_status step(const tdb_pruning *p, tdb_file *file, uint64_t up_to, progress *at,
                       int64_t *budget)
{
    TDB_TRY(free_unpinned(p, file));
    TDB_TRY(tdb_free_unkept(p, p->published + 1));
    TDB_TRY(replay_journal(p, up_to, at, budget));
    return prune_freed(p, budget);
}

tdb_status tdb_tidy_in_passing(const tdb_pruning *p, tdb_file *file)
{
    return step(p, file, p->published, &(progress){0}, &(int64_t){KEYS_PER_STEP});
}

typedef struct tidying {
    tdb_file *file;
    int64_t keys; /* in a step */
    bool frugal;
    progress committed, next;
} tidying;

static tdb_status step_alone(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    tidying *t = context;
    bool put_off;
    int64_t budget = t->keys;
    const tdb_pruning p = {lmdb, meta->published, &(tdb_numbers){0}, t->frugal ? &put_off : NULL};
    t->next = t->committed;
    TDB_TRY(tdb_upgrade(&p, meta));
    TDB_TRY(step(&p, t->file, TDB_LAST_VERSION, &t->next, &budget));
    TDB_TRY(tdb_bury_dropped(&p, &t->next.burial, &budget));
    t->next.finished = budget > 0;
    return TDB_OK;
}

/* What a step frees can be used two commits later. Only the smallest steps draw on the reserve, so
 * that it lasts until then. */
tdb_status tdb_tidy(tdb_records *records)
{
    for (tidying t = {records->file, KEYS_PER_STEP}; !t.committed.finished;) {
        const bool smallest = t.keys == FEWEST_KEYS;
        const tdb_status status =
            (smallest ? tdb_reserve_edit : tdb_lmdb_edit)(t.file, step_alone, &t);
        if (status == TDB_EFULL && !smallest) {
            t.frugal = true;
            t.keys = FEWEST_KEYS;
            continue;
        }
        TDB_TRY(status);
        t.committed = t.next;
        t.keys = tdb_min(2 * t.keys, KEYS_PER_STEP);
    }
    return TDB_OK;
}

/* Add the size of the record that `version` sees, which pruning may well delete. A damaged one
 * must not wait, or the store would fail its check after it has been mended. */
static tdb_status weigh(tdb_lmdb *lmdb, tdb_bytes key, uint64_t version, size_t *weight)
{
    tdb_file_key room;
    tdb_row row;
    tdb_bytes found, value;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_record_key(&room, key, version), &row, NULL));
    const bool exists =
        tdb_record_key_parse(&row, &found, &version) && !tdb_bytes_compare(found, key);
    *weight += KEY_WEIGHT + (exists ? row.stored.size : 0);
    if (exists && *weight < BYTES_THAT_WAIT && tdb_checked_value(row.key, row.stored, &value, NULL))
        *weight = BYTES_THAT_WAIT;
    return TDB_OK;
}

static tdb_status weigh_journal(tdb_lmdb *lmdb, size_t *weight)
{
    tdb_row row;
    TDB_TRY(first_row(lmdb, TDB_TABLE_JOURNAL, 0, &row));
    for (note entry; *weight < BYTES_THAT_WAIT;) {
        TDB_TRY(note_of(&row, TDB_TABLE_JOURNAL, &entry));
        if (entry.number == TDB_NO_NUMBER)
            break;
        for (tdb_bytes key; entry.value.size && *weight < BYTES_THAT_WAIT;) {
            TDB_TRY(take_key(&entry.value, &key));
            TDB_TRY(weigh(lmdb, key, entry.number - 1, weight));
        }
        TDB_TRY(tdb_lmdb_next(lmdb, &row));
    }
    return TDB_OK;
}

static tdb_status weigh_held(tdb_lmdb *lmdb, uint64_t version, size_t *weight)
{
    tdb_row row;
    TDB_TRY(first_row(lmdb, TDB_TABLE_HELD, version, &row));
    for (note held; *weight < BYTES_THAT_WAIT;) {
        TDB_TRY(note_of(&row, TDB_TABLE_HELD, &held));
        if (held.number != version)
            break;
        TDB_TRY(weigh(lmdb, held.rest, version, weight));
        TDB_TRY(tdb_lmdb_next(lmdb, &row));
    }
    return TDB_OK;
}

tdb_status tdb_tidy_urgency(tdb_records *records, tdb_urgency *urgency)
{
    tdb_lmdb *lmdb = &records->lmdb;
    uint64_t unpublished, freed, unpublished_note;
    size_t weight = 0;
    bool dropped;
    const uint64_t next = records->meta.published + 1;
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_JOURNAL, next, &unpublished));
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_HELD, next, &unpublished_note));
    *urgency = TDB_TIDY_IS_NEEDED;
    if (unpublished != TDB_NO_NUMBER || unpublished_note != TDB_NO_NUMBER)
        return TDB_OK;
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_FREED, 0, &freed));
    TDB_TRY(tdb_any_dropped(lmdb, &dropped));
    *urgency = TDB_TIDY_IS_DUE;
    if (freed != TDB_NO_NUMBER || dropped)
        return TDB_OK;
    TDB_TRY(weigh_journal(lmdb, &weight));
    for (unpinned u = start_looking(records->meta.published); weight < BYTES_THAT_WAIT;) {
        TDB_TRY(next_unpinned(records->file, lmdb, &u));
        if (u.version == TDB_NO_NUMBER)
            break;
        TDB_TRY(weigh_held(lmdb, u.version, &weight));
    }
    *urgency = weight >= BYTES_THAT_WAIT ? TDB_TIDY_IS_DUE : TDB_TIDY_CAN_WAIT;
    return TDB_OK;
}
