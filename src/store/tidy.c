/* Deleting the records that no view can see: those of a transaction that never published, those
 * that a published one superseded, and those that only a freed version kept.
 *
 * The file lists this work, in the journal and among the freed versions. Each step is part of one
 * LMDB commit and removes what it did from the lists, so a crash at any point is resumable. */
#include "store/tidy.h"

enum { KEYS_PER_STEP = 4096, PINS_PER_LOOK = 8 };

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

/* A journal entry has the first version of its transaction. */
static tdb_status replay_keys(const tdb_pruning *p, uint64_t first, tdb_bytes keys, int64_t *budget)
{
    for (tdb_bytes key; keys.size; --*budget) {
        TDB_TRY(take_key(&keys, &key));
        TDB_TRY(first <= p->published ? tdb_prune(p, key, p->published, first - 1)
                                      : tdb_roll_back(p, key));
    }
    return TDB_OK;
}

static tdb_status replay(const tdb_pruning *p, const note *entry, int64_t *budget)
{
    uint8_t *keys = tdb_alloc(entry->value.size);
    if (!keys)
        return TDB_ENOMEM;
    memcpy(keys, entry->value.data, entry->value.size);
    tdb_status status = replay_keys(p, entry->number, (tdb_bytes){keys, entry->value.size}, budget);
    tdb_free(keys);
    return status ? status : tdb_lmdb_delete(p->lmdb, entry->key);
}

static tdb_status replay_journal(const tdb_pruning *p, uint64_t up_to, int64_t *budget)
{
    for (note entry; *budget > 0;) {
        TDB_TRY(first_note(p->lmdb, TDB_TABLE_JOURNAL, 0, &entry));
        if (entry.number > up_to)
            break;
        TDB_TRY(replay(p, &entry, budget));
    }
    return TDB_OK;
}

static tdb_status prune_freed(const tdb_pruning *p, int64_t *budget)
{
    for (note freed, held; *budget > 0; --*budget) {
        TDB_TRY(first_note(p->lmdb, TDB_TABLE_FREED, 0, &freed));
        if (freed.number == TDB_NO_NUMBER)
            break;
        TDB_TRY(first_note(p->lmdb, TDB_TABLE_HELD, freed.number, &held));
        TDB_TRY(tdb_lmdb_delete(p->lmdb, held.number == freed.number ? held.key : freed.key));
        if (held.number == freed.number)
            TDB_TRY(tdb_prune(p, held.rest, held.number, held.number));
    }
    return TDB_OK;
}

static tdb_status step(const tdb_pruning *p, tdb_file *file, uint64_t up_to, bool *finished)
{
    int64_t budget = KEYS_PER_STEP;
    TDB_TRY(free_unpinned(p, file));
    TDB_TRY(tdb_free_unkept(p, p->published + 1));
    TDB_TRY(replay_journal(p, up_to, &budget));
    TDB_TRY(prune_freed(p, &budget));
    *finished = budget > 0;
    return TDB_OK;
}

tdb_status tdb_tidy_in_passing(const tdb_pruning *p, tdb_file *file)
{
    bool finished;
    return step(p, file, p->published, &finished);
}

typedef struct tidying {
    tdb_file *file;
    bool finished;
} tidying;

static tdb_status step_alone(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    tidying *t = context;
    const tdb_pruning p = {lmdb, meta->published, &(tdb_numbers){0}};
    TDB_TRY(tdb_upgrade(&p, meta));
    return step(&p, t->file, TDB_LAST_VERSION, &t->finished);
}

tdb_status tdb_tidy(tdb_records *records)
{
    for (tidying t = {records->file}; !t.finished;)
        TDB_TRY(tdb_lmdb_edit(records->file, step_alone, &t));
    return TDB_OK;
}

/* Add the size of the record that `version` sees, which pruning may well delete. */
static tdb_status weigh(tdb_lmdb *lmdb, tdb_bytes key, uint64_t version, size_t *weight)
{
    tdb_file_key room;
    tdb_row row;
    tdb_bytes found;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_record_key(&room, key, version), &row, NULL));
    const bool exists =
        tdb_record_key_parse(&row, &found, &version) && !tdb_bytes_compare(found, key);
    *weight += KEY_WEIGHT + (exists ? row.stored.size : 0);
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

tdb_status tdb_tidy_is_due(tdb_records *records, bool *due)
{
    tdb_lmdb *lmdb = &records->lmdb;
    uint64_t unpublished, freed, unpublished_note;
    size_t weight = 0;
    const uint64_t next = records->meta.published + 1;
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_JOURNAL, next, &unpublished));
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_HELD, next, &unpublished_note));
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_FREED, 0, &freed));
    *due =
        unpublished != TDB_NO_NUMBER || unpublished_note != TDB_NO_NUMBER || freed != TDB_NO_NUMBER;
    if (*due)
        return TDB_OK;
    TDB_TRY(weigh_journal(lmdb, &weight));
    for (unpinned u = start_looking(records->meta.published); weight < BYTES_THAT_WAIT;) {
        TDB_TRY(next_unpinned(records->file, lmdb, &u));
        if (u.version == TDB_NO_NUMBER)
            break;
        TDB_TRY(weigh_held(lmdb, u.version, &weight));
    }
    *due = weight >= BYTES_THAT_WAIT;
    return TDB_OK;
}
