/* The index from words to codes. The high half of a word's hash picks its bucket in each run. A
 * bucket is a count, then for each word the low half and the code. */
#include "txn/words.h"

enum { BUCKET_WORDS = 440 /* so that nearly all fit one of LMDB's pages */, GROWTH = 4 };

typedef struct entry {
    uint32_t hash;
    int32_t code;
} entry;

typedef struct run {
    int32_t first, end;
} run;

static run run_at(const tdb_stored_words *words, int index)
{
    return (run){index ? words->run_ends[index - 1] : 0, words->run_ends[index]};
}

static int64_t bucket_count(run r)
{
    return tdb_ceil_div(r.end - r.first, BUCKET_WORDS);
}

static int64_t bucket_of(run r, uint64_t hash)
{
    return (int64_t)((hash >> 32) * (uint64_t)bucket_count(r) >> 32);
}

static tdb_bytes bucket_key(const tdb_descriptor *tensor, run r, int64_t bucket, tdb_key *key)
{
    tdb_key_start(key, tensor->stored.id, TDB_KEY_WORD_INDEX);
    tdb_key_add_coordinates(key, 2, (int64_t[]){r.first, bucket});
    return tdb_key_bytes(key);
}

static tdb_status get_bucket(const tdb_descriptor *tensor, tdb_bytes key, tdb_bytes *bucket)
{
    tdb_record record;
    TDB_TRY(tdb_view_get(tensor->stored.view, key, &record));
    *bucket = record.value;
    return record.found ? TDB_OK : TDB_DAMAGED("a part of their index is missing");
}

static tdb_status find_in_run(tdb_word_reader *reader, run r, tdb_bytes word, int32_t *code)
{
    const uint64_t hash = tdb_word_hash(word);
    tdb_key key;
    tdb_bytes bucket, candidate;
    TDB_TRY(get_bucket(reader->tensor, bucket_key(reader->tensor, r, bucket_of(r, hash), &key),
                       &bucket));
    const size_t count = tdb_take_le(&bucket, sizeof(uint32_t));
    if (!bucket.data || bucket.size != count * sizeof(entry))
        return TDB_DAMAGED("their index is malformed");
    for (size_t i = 0; i < count; i++) {
        entry e;
        memcpy(&e, bucket.data + i * sizeof e, sizeof e);
        if (e.hash != (uint32_t)hash)
            continue;
        if (e.code < r.first || e.code >= r.end)
            return TDB_DAMAGED("their index is malformed");
        TDB_TRY(tdb_word_read(reader, e.code, &candidate));
        if (!tdb_bytes_compare(candidate, word))
            *code = e.code;
    }
    return TDB_OK;
}

tdb_status tdb_word_find(tdb_word_reader *reader, tdb_bytes word, int32_t *code)
{
    const tdb_stored_words *words = &reader->tensor->words;
    *code = TDB_NO_WORD;
    for (int index = 0; index < words->runs && *code == TDB_NO_WORD; index++)
        TDB_TRY(find_in_run(reader, run_at(words, index), word, code));
    return TDB_OK;
}

/* The buckets of a run, end to end. */
typedef struct table {
    run run;
    tdb_job *job;
    tdb_spill bytes;
    tdb_spill ends; /* int64, of each bucket so far */
} table;

/* Move each word's bucket's end past it, and once there is room, put it there. */
static tdb_status spread(tdb_word_reader *reader, const table *t)
{
    enum { BETWEEN_REPORTS = 1 << 16 };
    for (int32_t code = t->run.first; code < t->run.end; code++) {
        tdb_bytes word;
        TDB_TRY(tdb_word_read(reader, code, &word));
        const uint64_t hash = tdb_word_hash(word);
        int64_t *end = (int64_t *)t->ends.data + bucket_of(t->run, hash);
        if (t->bytes.data)
            memcpy(t->bytes.data + *end, &(entry){(uint32_t)hash, code}, sizeof(entry));
        *end += sizeof(entry);
        if (code % BETWEEN_REPORTS == 0)
            TDB_TRY(tdb_job_report(t->job, "indexing", 0, 0));
    }
    return TDB_OK;
}

static tdb_status build(tdb_word_reader *reader, table *t)
{
    const int64_t buckets = bucket_count(t->run), header = sizeof(uint32_t);
    TDB_TRY(tdb_spill_create(t->job, buckets * (int64_t)sizeof(int64_t), &t->ends));
    int64_t *ends = memset(t->ends.data, 0, t->ends.size);
    TDB_TRY(spread(reader, t));
    TDB_TRY(tdb_spill_create(
        t->job, buckets * header + (t->run.end - t->run.first) * (int64_t)sizeof(entry),
        &t->bytes));
    for (int64_t bucket = 0, start = 0; bucket < buckets; bucket++) {
        const int64_t size = ends[bucket];
        tdb_put_le((uint8_t *)t->bytes.data + start, (uint64_t)size / sizeof(entry),
                   (size_t)header);
        ends[bucket] = start + header;
        start += header + size;
    }
    return spread(reader, t);
}

typedef tdb_status bucket_fn(const tdb_descriptor *tensor, tdb_bytes key, tdb_bytes bucket);

static tdb_status each_bucket(tdb_word_reader *reader, tdb_job *job, run r, bucket_fn *visit)
{
    table t = {r, job};
    tdb_status status = build(reader, &t);
    for (int64_t bucket = 0, start = 0; !status && bucket < bucket_count(r); bucket++) {
        const int64_t end = ((const int64_t *)t.ends.data)[bucket];
        tdb_key key;
        status = visit(reader->tensor, bucket_key(reader->tensor, r, bucket, &key),
                       (tdb_bytes){(const uint8_t *)t.bytes.data + start, (size_t)(end - start)});
        start = end;
    }
    tdb_spill_free(&t.bytes);
    tdb_spill_free(&t.ends);
    return status;
}

static tdb_status put_bucket(const tdb_descriptor *tensor, tdb_bytes key, tdb_bytes bucket)
{
    return tdb_view_change(tensor->stored.view, key, bucket);
}

/* Erase the buckets of a run from `bucket` on, and those of all other runs that start within it. */
static tdb_status erase_rest(const tdb_descriptor *tensor, run r, int64_t bucket)
{
    tdb_key low, high;
    return tdb_view_erase(tensor->stored.view, bucket_key(tensor, r, bucket, &low),
                          bucket_key(tensor, (run){r.end}, 0, &high));
}

static tdb_status put_run(tdb_word_reader *reader, run r)
{
    TDB_TRY(each_bucket(reader, reader->added->job, r, put_bucket));
    return erase_rest(reader->tensor, r, bucket_count(r));
}

/* The new run takes in those that are not much longer. */
static tdb_status add_run(tdb_stored_words *words, int32_t end)
{
    for (int32_t first = words->count; words->runs; words->runs--) {
        const run last = run_at(words, words->runs - 1);
        if (last.end - last.first > GROWTH * (int64_t)(end - first))
            break;
        first = last.first;
    }
    if (words->runs == TDB_MOST_RUNS)
        return TDB_DAMAGED("their index is malformed");
    words->run_ends[words->runs++] = end;
    return TDB_OK;
}

tdb_status tdb_word_index_put(tdb_word_reader *reader, tdb_stored_words *next)
{
    TDB_TRY(add_run(next, next->count + reader->added->count));
    return put_run(reader, run_at(next, next->runs - 1));
}

tdb_status tdb_word_index_replace(tdb_word_reader *reader, tdb_stored_words *next)
{
    const int32_t count = reader->added->count;
    while (next->runs && run_at(next, next->runs - 1).first >= count)
        next->runs--;
    if (count > next->count)
        TDB_TRY(add_run(next, count));
    else if (next->runs)
        next->run_ends[next->runs - 1] = count;
    for (int index = 0; index < next->runs; index++)
        TDB_TRY(put_run(reader, run_at(next, index)));
    return erase_rest(reader->tensor, (run){count, INT32_MAX}, 0);
}

static tdb_status check_bucket(const tdb_descriptor *tensor, tdb_bytes key, tdb_bytes bucket)
{
    tdb_bytes stored;
    TDB_TRY(get_bucket(tensor, key, &stored));
    return tdb_bytes_compare(stored, bucket) ? TDB_DAMAGED("their index does not match them")
                                             : TDB_OK;
}

tdb_status tdb_word_index_verify(tdb_word_reader *reader, tdb_job *job)
{
    const tdb_stored_words *words = &reader->tensor->words;
    for (int index = 0; index < words->runs; index++)
        TDB_TRY(each_bucket(reader, job, run_at(words, index), check_bucket));
    return TDB_OK;
}
