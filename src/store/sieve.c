#include "store/sieve.h"

#include "store/tidy.h"

enum { ROW_OVERHEAD = 16 };

tdb_status tdb_sieve_open(tdb_sieve *sieve, tdb_records *source)
{
    *sieve = (tdb_sieve){source};
    TDB_TRY(tdb_snapshot_versions(&source->lmdb, &source->meta, &sieve->named));
    return tdb_lmdb_seek(&source->lmdb, (tdb_bytes){(const uint8_t *)"", 1}, &sieve->next, NULL);
}

void tdb_sieve_close(tdb_sieve *sieve)
{
    tdb_free(sieve->named.items);
    tdb_free(sieve->waiting.items);
}

/* A tombstone waits until an older record turns out to need it. */
static bool sift_record(tdb_sieve *s, tdb_bytes key, uint64_t version)
{
    if (!s->key.data || tdb_bytes_compare(key, s->key) != 0) {
        s->superseded = TDB_NO_NUMBER;
        s->waiting.count = 0;
    }
    s->key = key;
    if (version > s->source->meta.published)
        return true;
    const bool newest = s->superseded == TDB_NO_NUMBER;
    const tdb_kept_row kept = {s->next,
                               newest ? TDB_NO_NUMBER : tdb_numbers_from(&s->named, version)};
    const bool seen = newest || kept.keeper < s->superseded;
    s->superseded = version;
    if (seen && !TDB_LIST_PUSH(&s->waiting, kept))
        return false;
    if (seen && s->next.stored.size != TDB_CHECKSUM_SIZE)
        s->ready = s->waiting.count;
    return true;
}

static bool sift(tdb_sieve *s)
{
    tdb_bytes key;
    uint64_t version;
    s->rows += !tdb_in_table(&s->next, TDB_TABLE_META);
    s->bytes += s->next.key.size + s->next.stored.size + ROW_OVERHEAD;
    if (tdb_record_key_parse(&s->next, &key, &version))
        return sift_record(s, key, version);
    s->waiting.count = 0;
    s->ready = tdb_in_table(&s->next, TDB_TABLE_SNAPSHOTS);
    return !s->ready || TDB_LIST_PUSH(&s->waiting, ((tdb_kept_row){s->next, TDB_NO_NUMBER}));
}

tdb_status tdb_sieve_next(tdb_sieve *s, tdb_kept_row *kept)
{
    if (s->ready && s->given == s->ready)
        s->waiting.count = s->ready = s->given = 0;
    while (!s->ready && s->next.found)
        TDB_TRY(sift(s) ? tdb_lmdb_next(&s->source->lmdb, &s->next) : TDB_ENOMEM);
    *kept = s->ready ? s->waiting.items[s->given++] : (tdb_kept_row){0};
    return s->ready || s->rows == s->source->meta.entries
               ? TDB_OK
               : TDB_DAMAGED("some of its keys are missing");
}

tdb_status tdb_sieve_report(const tdb_sieve *s, const char *stage)
{
    const uint64_t total = s->source->lmdb.header.main.pages * s->source->file->page_size;
    return tdb_job_report(s->source->job, stage, s->bytes, total > s->bytes ? total : s->bytes);
}
