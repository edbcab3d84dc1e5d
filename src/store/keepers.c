/* What keeps a version whole, and the rows that say so. */
#include <errno.h>
#include <sys/random.h>

#include "store/tidy.h"

tdb_status tdb_numbered_from(tdb_lmdb *lmdb, tdb_file_table table, uint64_t from, uint64_t *number)
{
    tdb_file_key room;
    tdb_row row;
    TDB_TRY(tdb_lmdb_seek(lmdb, tdb_numbered_key(&room, table, from, (tdb_bytes){0}), &row, NULL));
    *number = tdb_number_of(&row, table);
    return TDB_OK;
}

tdb_status tdb_mark_version(tdb_lmdb *lmdb, tdb_file_table table, uint64_t version)
{
    tdb_file_key room;
    return tdb_checked_put(lmdb, tdb_numbered_key(&room, table, version, (tdb_bytes){0}),
                           (tdb_bytes){0});
}

static tdb_status is_named(tdb_lmdb *lmdb, const tdb_meta *meta, uint64_t version, bool *named)
{
    uint64_t next = TDB_NO_NUMBER;
    tdb_numbers all = {0};
    const tdb_status status = tdb_has_named_table(meta)
                                  ? tdb_numbered_from(lmdb, TDB_TABLE_NAMED, version, &next)
                                  : tdb_snapshot_versions(lmdb, meta, &all);
    *named = next == version || tdb_numbers_count(&all, version);
    tdb_free(all.items);
    return status;
}

tdb_status tdb_keeper_of(tdb_lmdb *lmdb, const tdb_meta *meta, uint64_t version, tdb_keeper *keeper)
{
    uint64_t kept;
    bool named;
    *keeper = TDB_KEPT_AS_PUBLISHED;
    if (version == meta->published)
        return TDB_OK;
    TDB_TRY(is_named(lmdb, meta, version, &named));
    TDB_TRY(tdb_numbered_from(lmdb, TDB_TABLE_KEPT, version, &kept));
    *keeper = named             ? TDB_KEPT_BY_SNAPSHOT
              : kept == version ? TDB_KEPT_FOR_PINS
                                : TDB_KEPT_BY_NOTHING;
    return TDB_OK;
}

tdb_status tdb_oldest_kept(const tdb_pruning *p, uint64_t from, uint64_t *version)
{
    uint64_t named, kept;
    if (from > p->published) {
        *version = tdb_numbers_from(p->frozen, from);
        return TDB_OK;
    }
    TDB_TRY(tdb_numbered_from(p->lmdb, TDB_TABLE_NAMED, from, &named));
    TDB_TRY(tdb_numbered_from(p->lmdb, TDB_TABLE_KEPT, from, &kept));
    *version = named < kept ? named : kept < p->published ? kept : p->published;
    return TDB_OK;
}

tdb_status tdb_free_unkept(const tdb_pruning *p, uint64_t from)
{
    for (uint64_t noted, kept;; from = noted + 1) {
        TDB_TRY(tdb_numbered_from(p->lmdb, TDB_TABLE_HELD, from, &noted));
        if (noted == TDB_NO_NUMBER)
            return TDB_OK;
        TDB_TRY(tdb_oldest_kept(p, noted, &kept));
        if (kept != noted)
            TDB_TRY(tdb_mark_version(p->lmdb, TDB_TABLE_FREED, noted));
    }
}

tdb_status tdb_new_identity(uint64_t *identity)
{
    return getentropy(identity, sizeof *identity)
               ? tdb_fail_errno(errno, "cannot get a random number")
               : TDB_OK;
}

/* Format 1 has no snapshots by version, and a flag in place of the list of freed versions. */
tdb_status tdb_upgrade(const tdb_pruning *p, tdb_meta *meta)
{
    if (meta->format == 0)
        TDB_TRY(tdb_new_identity(&meta->identity));
    if (meta->format == 1) {
        TDB_TRY(tdb_snapshots_index(p->lmdb, meta, p->lmdb));
        TDB_TRY(tdb_free_unkept(p, 0));
    }
    meta->format = TDB_FORMAT_VERSION;
    return TDB_OK;
}
