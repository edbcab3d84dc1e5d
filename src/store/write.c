/* The writer's records on their way to the file. LMDB keeps a transaction's large values in memory,
 * so ours is many of LMDB's: batches are staged, each with a journal entry, and the last publishes.
 * A small transaction is that last one alone. */
#include <assert.h>
#include <fcntl.h>

#include "base/shape.h"
#include "base/thread.h"
#include "store/space.h"
#include "store/tidy.h"

enum { SMALLEST_BATCH = 64 << 10, LARGEST_BATCH = 32 << 20, NUDGE_INTERVAL = 1 << 20 };

static size_t batch_limit(const tdb_records *records)
{
    int64_t share = tdb_job_share(records->job, TDB_SHARE_BATCH);
    return (size_t)tdb_min(tdb_max(share, SMALLEST_BATCH), LARGEST_BATCH);
}

static uint64_t newest_frozen(const tdb_records *records)
{
    return records->frozen.count ? records->frozen.items[records->frozen.count - 1] : 0;
}

typedef struct staging {
    tdb_records *records;
    const tdb_batch_entry *chains[2]; /* older first */
    bool publishes;
    bool frugal; /* the disk is full */
    uint32_t entries;
    size_t journal_size;
    uint8_t journal[TDB_LONGEST_JOURNAL];
} staging;

static tdb_status put_journal(staging *s, tdb_lmdb *lmdb)
{
    uint8_t sequence[8];
    tdb_file_key room;
    const tdb_bytes keys = {s->journal, s->journal_size};
    s->journal_size = 0;
    tdb_put_be64(sequence, s->records->batches << 32 | s->entries++);
    return tdb_checked_put(
        lmdb,
        tdb_numbered_key(&room, TDB_TABLE_JOURNAL, s->records->base + 1, (tdb_bytes){sequence, 8}),
        keys);
}

static tdb_status put_chain(staging *s, tdb_lmdb *lmdb, const tdb_batch_entry *entry)
{
    for (const tdb_batch_entry *last = NULL; entry; last = entry, entry = entry->next[0]) {
        tdb_file_key room;
        TDB_TRY(tdb_lmdb_put(lmdb, tdb_record_key(&room, entry->key, entry->version),
                             &(MDB_val){entry->stored.size, (void *)entry->stored.data}, 0));
        if (last && tdb_bytes_compare(last->key, entry->key) == 0)
            continue; /* one mention has all of a key's versions pruned */
        if (s->journal_size + 2 + entry->key.size > sizeof s->journal)
            TDB_TRY(put_journal(s, lmdb));
        tdb_put(tdb_put_le(s->journal + s->journal_size, entry->key.size, 2), entry->key.data,
                entry->key.size);
        s->journal_size += 2 + entry->key.size;
    }
    return TDB_OK;
}

/* What the transaction wrote at its own earlier versions need not wait for the commit. */
static tdb_status prune_chain(const tdb_pruning *p, const tdb_batch_entry *entry)
{
    for (; entry; entry = entry->next[0])
        if (entry->version > p->published + 1)
            TDB_TRY(tdb_prune(p, entry->key, entry->version, entry->version - 1));
    return TDB_OK;
}

/* What an earlier writer could not yet give back is not forgotten. */
static uint64_t pages_before(const staging *s)
{
    const uint64_t owed = s->records->meta.pages_before;
    return owed || s->publishes ? owed : s->records->first_pages;
}

static tdb_status publish(tdb_records *records, tdb_lmdb *lmdb, tdb_meta *meta)
{
    meta->last_id = records->meta.last_id;
    meta->published = records->version;
    TDB_TRY(tdb_mark_version(lmdb, TDB_TABLE_KEPT, records->base));
    TDB_TRY(tdb_snapshots_save(records, lmdb, meta));
    return tdb_free_unkept(&(tdb_pruning){lmdb, meta->published, &(tdb_numbers){0}},
                           records->base + 1);
}

static tdb_status write_batch(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    staging *s = context;
    tdb_records *records = s->records;
    const tdb_pruning p = {lmdb, meta->published, &records->frozen};
    if (meta->published != records->base)
        return TDB_FAIL(TDB_EBUSY, "%s was changed by a writer that did not hold its lock",
                        records->file->path);
    TDB_TRY(tdb_upgrade(&p, meta));
    meta->pages_before = pages_before(s);
    s->entries = s->journal_size = 0;
    if (!s->frugal)
        TDB_TRY(tdb_tidy_in_passing(&p, records->file));
    for (size_t i = 0; i < TDB_COUNT_OF(s->chains); i++)
        TDB_TRY(put_chain(s, lmdb, s->chains[i]));
    for (size_t i = 0; i < TDB_COUNT_OF(s->chains) && !s->publishes; i++)
        TDB_TRY(prune_chain(&p, s->chains[i]));
    TDB_TRY(put_journal(s, lmdb));
    return s->publishes ? publish(records, lmdb, meta) : TDB_OK;
}

static tdb_status write_chains(void *context)
{
    staging *s = context;
    const tdb_status status = tdb_lmdb_edit(s->records->file, write_batch, s);
    s->frugal = status == TDB_EFULL && s->records->deletes && !s->records->adds;
    return s->frugal ? tdb_reserve_edit(s->records->file, write_batch, s) : status;
}

/* The settled batch stays in memory too, since readers may be using it. */
static tdb_status stage(tdb_records *records, const tdb_queue *queue, bool publishes)
{
    staging s = {records,
                 {records->staged_since_settle ? NULL : records->settled.head[0], queue->first},
                 publishes};
    records->staged_since_settle = true;
    records->batches++;
    records->weight += records->settled.weight + queue->weight;
    tdb_reserve_fit(records->file,
                    records->first_pages * records->file->page_size + records->weight);
    records->staging_now = true;
    const bool is_large = !publishes && records->job->threads > 1;
    tdb_status status = is_large ? tdb_delegate(write_chains, &s) : write_chains(&s);
    records->staging_now = false;
    return status;
}

/* One thread stages while the others fill the next batch; they wait only if that fills too. */
static tdb_status stage_if_full(tdb_records *records)
{
    tdb_queue full = {0};
    pthread_mutex_lock(&records->staging);
    pthread_mutex_lock(&records->putting);
    if (records->pending.weight >= batch_limit(records))
        tdb_queue_move(&full, &records->pending);
    pthread_mutex_unlock(&records->putting);
    tdb_status status = full.first ? stage(records, &full, false) : TDB_OK;
    pthread_mutex_lock(&records->putting);
    tdb_queue_move(&records->spent, &full);
    pthread_mutex_unlock(&records->putting);
    pthread_mutex_unlock(&records->staging);
    return status;
}

/* A descriptor counts for neither, since deleting blocks changes it too. */
static void note_effect(tdb_records *records, tdb_bytes key, tdb_bytes value)
{
    if (records->adds)
        return;
    if (!value.size || tdb_dropped_id(key))
        records->deletes = true;
    else if (key.data[TDB_KEY_ID_SIZE] != TDB_KEY_TENSOR)
        records->adds = true;
}

tdb_status tdb_records_put(tdb_records *records, tdb_bytes key, tdb_bytes value, uint64_t *digest)
{
    tdb_file_key full_key;
    uint64_t sum =
        tdb_record_checksum(tdb_record_key(&full_key, key, records->version), value, digest);
    pthread_mutex_lock(&records->putting);
    tdb_batch_entry *salvaged = tdb_queue_salvage(&records->spent, key, value);
    pthread_mutex_unlock(&records->putting);
    tdb_batch_entry *entry = tdb_batch_entry_create(key, records->version, sum, value, salvaged);
    if (!entry)
        return TDB_ENOMEM;
    note_effect(records, key, value);
    pthread_mutex_lock(&records->putting);
    tdb_queue_push(&records->pending, entry);
    const size_t weight = records->pending.weight;
    pthread_mutex_unlock(&records->putting);
    /* LMDB hands a whole batch to the kernel before it syncs. Have the disk start meanwhile. */
    if (records->staging_now && weight % NUDGE_INTERVAL < value.size)
        sync_file_range(records->file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    const bool full = weight >= batch_limit(records);
    return full ? stage_if_full(records) : TDB_OK;
}

tdb_status tdb_records_erase(tdb_records *records, tdb_bytes key)
{
    return tdb_records_put(records, key, (tdb_bytes){0}, NULL);
}

static bool is_above(const tdb_records *records, size_t weight)
{
    return records->settled.weight + records->pending.weight > weight;
}

tdb_status tdb_records_settle(tdb_records *records)
{
    tdb_queue_free(&records->spent);
    records->version_used |= records->pending.first || records->staged_since_settle;
    if (!records->staged_since_settle && is_above(records, batch_limit(records))) {
        tdb_batch_sift(&records->settled, &records->frozen);
        if (is_above(records, batch_limit(records) / 2)) /* or it would soon be sifted again */
            TDB_TRY(stage(records, &(tdb_queue){0}, false));
    }
    if (records->staged_since_settle) {
        TDB_TRY(tdb_records_refresh(records));
        tdb_batch_free(&records->settled);
        records->staged_since_settle = false;
    }
    tdb_batch_absorb(&records->settled, &records->pending, newest_frozen(records));
    return TDB_OK;
}

bool tdb_records_discard(tdb_records *records)
{
    tdb_queue_free(&records->pending);
    tdb_queue_free(&records->spent);
    return !records->staged_since_settle;
}

tdb_status tdb_records_freeze(tdb_records *records, uint64_t *version)
{
    assert(records->writer && !records->pending.first);
    if (records->version >= TDB_LAST_VERSION)
        return TDB_FAIL(TDB_ELIMIT, "the store has used up its version numbers");
    *version = records->version - !records->version_used;
    if (!tdb_numbers_add(&records->frozen, *version))
        return TDB_ENOMEM;
    records->version = *version + 1;
    records->version_used = false;
    return TDB_OK;
}

void tdb_records_thaw(tdb_records *records, uint64_t version)
{
    tdb_numbers_remove(&records->frozen, version);
}

tdb_status tdb_records_commit(tdb_records *records)
{
    struct stat facts;
    if (!records->settled.head[0] && !records->batches && !records->snapshots.head[0])
        return TDB_OK;
    if (!fstat(records->file->descriptor, &facts) && facts.st_nlink == 0)
        return TDB_FAIL(TDB_EIO,
                        "%s was deleted or replaced while it was open, so a commit would be lost",
                        records->file->path);
    /* Values end with the transaction, and only its snapshots go on. */
    tdb_batch_sift(&records->settled,
                   records->snapshots.head[0] ? &records->frozen : &(tdb_numbers){0});
    TDB_TRY(stage(records, &(tdb_queue){0}, true));
    records->committed = true;
    return TDB_OK;
}
