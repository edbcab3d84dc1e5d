/* Deleting the old records of one key. The cost follows what changed, never how long the key's
 * history is. */
#include "store/tidy.h"

typedef struct generation {
    bool found, tombstone;
    uint64_t version;
} generation;

static generation generation_of(const tdb_row *row, tdb_bytes key)
{
    tdb_bytes own;
    generation g = {.tombstone = row->stored.size == TDB_CHECKSUM_SIZE};
    g.found = tdb_record_key_parse(row, &own, &g.version) && tdb_bytes_compare(own, key) == 0;
    return g;
}

/* The record that `version` sees, and the one that superseded it. */
static tdb_status find(tdb_lmdb *lmdb, tdb_bytes key, uint64_t version, generation *seen,
                       generation *next)
{
    tdb_file_key room;
    tdb_row at, before;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_record_key(&room, key, version), &at, &before));
    *seen = generation_of(&at, key);
    *next = generation_of(&before, key);
    return TDB_OK;
}

static tdb_status delete_record(tdb_lmdb *lmdb, tdb_bytes key, uint64_t version)
{
    tdb_file_key room;
    return tdb_lmdb_delete(lmdb, tdb_record_key(&room, key, version));
}

tdb_status tdb_note_held(tdb_lmdb *lmdb, uint64_t keeper, tdb_bytes key)
{
    tdb_file_key room;
    tdb_bytes note = tdb_numbered_key(&room, TDB_TABLE_HELD, keeper, key);
    tdb_row row;
    TDB_TRY(tdb_lmdb_get(lmdb, note, &row));
    return row.found ? TDB_OK : tdb_checked_put(lmdb, note, (tdb_bytes){0});
}

/* A tombstone with nothing older hides nothing. */
static tdb_status delete_needless_tombstones(tdb_lmdb *lmdb, tdb_bytes key)
{
    for (generation none, oldest;;) {
        TDB_TRY(find(lmdb, key, 0, &none, &oldest));
        if (!oldest.found || !oldest.tombstone)
            return TDB_OK;
        TDB_TRY(delete_record(lmdb, key, oldest.version));
    }
}

tdb_status tdb_prune(const tdb_pruning *p, tdb_bytes key, uint64_t newest, uint64_t oldest)
{
    bool met_tombstone = false;
    for (generation seen = {.version = newest + 1}, next; seen.version > oldest;) {
        uint64_t keeper;
        TDB_TRY(find(p->lmdb, key, seen.version - 1, &seen, &next));
        met_tombstone |= next.found && next.tombstone;
        /* Until the writer publishes, what it supersedes is the published version's. */
        if (!seen.found || (oldest > p->published && seen.version <= p->published))
            break;
        met_tombstone |= seen.tombstone;
        if (!next.found || (seen.version <= p->published && next.version > p->published))
            continue;
        TDB_TRY(tdb_oldest_kept(p, seen.version, &keeper));
        if (keeper >= next.version)
            TDB_TRY(delete_record(p->lmdb, key, seen.version));
        else if (p->put_off)
            *p->put_off = true;
        else
            TDB_TRY(tdb_note_held(p->lmdb, keeper, key));
    }
    return met_tombstone ? delete_needless_tombstones(p->lmdb, key) : TDB_OK;
}

tdb_status tdb_bury(const tdb_pruning *p, tdb_bytes key, uint64_t version)
{
    generation newest, older, next;
    tdb_file_key room;
    uint64_t keeper = TDB_NO_NUMBER;
    TDB_TRY(find(p->lmdb, key, version, &newest, &next));
    if (!newest.found || newest.tombstone)
        return TDB_OK;
    TDB_TRY(find(p->lmdb, key, version - 1, &older, &next));
    if (older.found && p->put_off)
        TDB_TRY(tdb_oldest_kept(p, older.version, &keeper));
    if (keeper < version) {
        *p->put_off = true;
        return TDB_OK;
    }
    TDB_TRY(tdb_checked_put(p->lmdb, tdb_record_key(&room, key, version), (tdb_bytes){0}));
    return tdb_prune(p, key, version, version - 1);
}

tdb_status tdb_roll_back(const tdb_pruning *p, tdb_bytes key)
{
    for (generation newest, none;;) {
        TDB_TRY(find(p->lmdb, key, TDB_LATEST, &newest, &none));
        if (!newest.found || newest.version <= p->published)
            return TDB_OK;
        TDB_TRY(delete_record(p->lmdb, key, newest.version));
    }
}
