#include "txn/filters.h"

#include <math.h>

#include "codec/codec.h"

enum {
    PART_CELLS = 512, /* at 16 bits each, one chunk in 1,700 is read in vain */
    PART_BITS = 16 * PART_CELLS,
    PROBES = 8,
    FEW_CHUNKS = 4 /* are as quickly read */
};

typedef struct part {
    uint64_t stamp;
    uint8_t bits[PART_BITS / 8];
} part;

static uint64_t stamp_of(const tdb_stored *tensor, const tdb_head *head)
{
    return head->digest + tensor->schema.dtype + ((uint64_t)head->summary.cells << 8);
}

static int64_t part_count(const tdb_head *head)
{
    return tdb_ceil_div(head->summary.cells, PART_CELLS);
}

static uint64_t hash_of(double number)
{
    number = number == 0 ? 0 : number; /* whatever its sign */
    return tdb_hash(&number, sizeof number, 0);
}

static int64_t part_of(const tdb_head *head, uint64_t hash)
{
    return (int64_t)((hash >> 32) * (uint64_t)part_count(head) >> 32);
}

static unsigned bit_of(uint64_t hash, unsigned probe)
{
    return ((uint16_t)hash + probe * ((uint16_t)(hash >> 16) | 1U)) % PART_BITS;
}

static tdb_bytes part_key(const tdb_stored *tensor, int64_t chunk, int64_t index, tdb_key *key)
{
    tdb_key_start(key, tensor->id, TDB_KEY_FILTER);
    tdb_key_add_coordinates(key, 2, (int64_t[]){chunk, index});
    return tdb_key_bytes(key);
}

/* NULL unless the chunk has a filter. */
static tdb_status get_part(const tdb_stored *tensor, const tdb_head *head, int64_t index,
                           const uint8_t **bits)
{
    tdb_key key;
    tdb_record record;
    TDB_TRY(tdb_view_get(tensor->view, part_key(tensor, head->at[0], index, &key), &record));
    const bool fits = record.found && record.value.size == sizeof(part) &&
                      tdb_take_le(&record.value, sizeof(uint64_t)) == stamp_of(tensor, head);
    *bits = fits ? record.value.data : NULL;
    return TDB_OK;
}

/* The first record of a filter at this place or after it. */
static tdb_status seek_filter(const tdb_stored *tensor, int64_t chunk, tdb_record *record)
{
    tdb_key key;
    TDB_TRY(tdb_view_seek_key(tensor->view, part_key(tensor, chunk, 0, &key), TDB_KEY_KIND_SIZE,
                              TDB_SEEK_FROM, record));
    return record->found && record->key.size != key.size ? TDB_DAMAGED("a key is malformed")
                                                         : TDB_OK;
}

tdb_status tdb_has_filters(const tdb_stored *tensor, bool *any)
{
    tdb_record record;
    TDB_TRY(seek_filter(tensor, 0, &record));
    *any = record.found;
    return TDB_OK;
}

static double real_of(const tdb_stored *tensor, const tdb_scalar *extreme)
{
    return tdb_scalar_cast(TDB_FLOAT64, tdb_working_dtype(tensor->schema.dtype), extreme).f64;
}

static bool is_full(const tdb_stored *tensor, const tdb_head *head)
{
    return head->summary.cells == tensor->schema.chunks[0] && !tdb_in_tail(tensor, head->at);
}

tdb_status tdb_chunk_may_hold(const tdb_stored *tensor, const tdb_head *head, double number,
                              bool *may)
{
    const uint64_t hash = hash_of(number);
    const uint8_t *bits = NULL;
    *may = true;
    if (!is_full(tensor, head) || isnan(number))
        return TDB_OK;
    *may = number >= real_of(tensor, &head->summary.min) &&
           number <= real_of(tensor, &head->summary.max);
    TDB_TRY(*may ? get_part(tensor, head, part_of(head, hash), &bits) : TDB_OK);
    for (unsigned probe = 0; bits && probe < PROBES; probe++)
        *may &= bits[bit_of(hash, probe) / 8] >> bit_of(hash, probe) % 8 & 1;
    return TDB_OK;
}

/* In scratch memory. */
static tdb_status build(const tdb_stored *tensor, const tdb_head *head, part **parts)
{
    const tdb_dtype dtype = tensor->schema.dtype;
    const size_t cells = (size_t)head->summary.cells, size = tdb_dtype_size(dtype);
    const size_t bytes = (size_t)part_count(head) * sizeof(part);
    char *values = tdb_scratch(cells * size);
    tdb_bytes payload;
    if (!values || !(*parts = tdb_scratch(bytes)))
        return TDB_ENOMEM;
    memset(*parts, 0, bytes);
    TDB_TRY(tdb_block_payload(tensor, head, false, &payload));
    TDB_TRY(tdb_block_blame(tensor, head->at, tdb_decode(dtype, cells, payload, NULL, values)));
    for (size_t i = 0; i < cells; i++) {
        const double number = tdb_scalar_cast(TDB_FLOAT64, dtype, values + i * size).f64;
        const uint64_t hash = hash_of(number);
        uint8_t *bits = (*parts)[part_of(head, hash)].bits;
        for (unsigned probe = 0; probe < PROBES && !isnan(number); probe++)
            bits[bit_of(hash, probe) / 8] |= (uint8_t)(1 << bit_of(hash, probe) % 8);
    }
    for (int64_t index = 0; index < part_count(head); index++)
        (*parts)[index].stamp = stamp_of(tensor, head);
    return TDB_OK;
}

typedef tdb_status part_fn(const tdb_stored *tensor, tdb_bytes key, tdb_bytes value);

static tdb_status each_part(const tdb_stored *tensor, const tdb_head *head, part_fn *visit)
{
    const tdb_arena_mark mark = tdb_scratch_mark();
    part *parts;
    tdb_key key;
    tdb_status status = build(tensor, head, &parts);
    for (int64_t index = 0; !status && index < part_count(head); index++)
        status = visit(tensor, part_key(tensor, head->at[0], index, &key),
                       (tdb_bytes){(const uint8_t *)&parts[index], sizeof(part)});
    tdb_scratch_release(mark);
    return status;
}

static bool can_have_filters(const tdb_schema *schema)
{
    return schema->rank == 1 && !schema->sparse && schema->chunks[0] >= PART_CELLS &&
           schema->dtype >= TDB_INT8 && schema->dtype <= TDB_FLOAT64;
}

/* What to do with each filter, by the place of its chunk. `head` is NULL if it is not of that. */
typedef tdb_status filter_fn(const tdb_stored *tensor, int64_t chunk, const tdb_head *head);

static tdb_status each_filter(const tdb_stored *tensor, tdb_job *job, filter_fn *visit)
{
    for (int64_t chunk = 0;; chunk++) {
        const uint8_t *bits = NULL;
        tdb_head head = {0};
        tdb_record record;
        TDB_TRY(seek_filter(tensor, chunk, &record));
        if (!record.found)
            return TDB_OK;
        chunk = (int64_t)tdb_load_be64(record.key.data + TDB_KEY_KIND_SIZE);
        if (chunk < 0 || chunk == INT64_MAX)
            return TDB_DAMAGED("a key is malformed");
        if (can_have_filters(&tensor->schema))
            TDB_TRY(tdb_head_get(tensor, &chunk, &head));
        TDB_TRY(head.found ? get_part(tensor, &head, 0, &bits) : TDB_OK);
        TDB_TRY(visit(tensor, chunk, bits ? &head : NULL));
        TDB_TRY(tdb_job_report(job, "indexing", 0, 0));
    }
}

/* Erase the records of a filter, whatever chunk it was made for; or only check their sums. */
static tdb_status each_record(const tdb_stored *tensor, int64_t chunk, bool erases)
{
    tdb_key key;
    tdb_record record = {.key = part_key(tensor, chunk, 0, &key)};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        TDB_TRY((erases ? tdb_view_seek_key : tdb_view_seek)(tensor->view, record.key,
                                                             TDB_KEY_KIND_SIZE + 8, seek, &record));
        if (!record.found)
            return TDB_OK;
        TDB_TRY(erases ? tdb_records_erase(tensor->view.records, record.key) : TDB_OK);
    }
}

static tdb_status erase_if_stale(const tdb_stored *tensor, int64_t chunk, const tdb_head *head)
{
    return head ? TDB_OK : each_record(tensor, chunk, true);
}

static tdb_status put_part(const tdb_stored *tensor, tdb_bytes key, tdb_bytes value)
{
    return tdb_records_put(tensor->view.records, key, value, NULL);
}

static tdb_status put_missing(const tdb_descriptor *coordinate, tdb_job *job)
{
    const tdb_stored *tensor = &coordinate->stored;
    double low = INFINITY, high = -INFINITY;
    bool changed = false;
    tdb_head head = {0};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        TDB_TRY(tdb_head_seek(tensor, head.at, seek, &head));
        if (!head.found)
            return changed ? tdb_descriptor_put(coordinate, tensor->view.records) : TDB_OK;
        const double least = real_of(tensor, &head.summary.min);
        const double most = real_of(tensor, &head.summary.max);
        const uint8_t *bits;
        if (least < high && most > low && is_full(tensor, &head)) {
            TDB_TRY(get_part(tensor, &head, 0, &bits));
            TDB_TRY(bits ? TDB_OK : each_part(tensor, &head, put_part));
            changed |= !bits;
        }
        low = fmin(low, least);
        high = fmax(high, most);
        TDB_TRY(tdb_job_report(job, "indexing", 0, 0));
    }
}

/* So that a small append does not cost a walk over all chunks. */
static tdb_status only_last_chunk_grew(const tdb_tensor *tensor, bool *only)
{
    const tdb_stored *now = &tensor->now.stored;
    const tdb_view before = {now->view.records, tdb_records_base(now->view.records).version};
    tdb_descriptor was = {.stored = {before, now->name}};
    tdb_head first = {0};
    tdb_key key;
    tdb_record record;
    TDB_TRY(tdb_view_get(before, tdb_descriptor_key(now->name, &key), &record));
    if (record.found)
        TDB_TRY(tdb_descriptor_decode(record.value, &tensor->txn->arena, &was));
    TDB_TRY(tdb_head_seek(now, first.at, TDB_SEEK_FROM, &first));
    *only = tdb_is_named_coordinate(&was) && was.stored.blocks == now->blocks &&
            was.stored.entries < now->entries && first.version <= before.version;
    return TDB_OK;
}

static tdb_status update(tdb_tensor *tensor)
{
    const tdb_stored *stored = &tensor->now.stored;
    tdb_txn *txn = tensor->txn;
    const bool wants = tdb_is_named_coordinate(&tensor->now) && can_have_filters(&stored->schema) &&
                       stored->blocks > FEW_CHUNKS;
    bool has_any, is_settled = false;
    TDB_TRY(wants ? only_last_chunk_grew(tensor, &is_settled) : TDB_OK);
    if (is_settled)
        return TDB_OK;
    TDB_TRY(tdb_has_filters(stored, &has_any));
    if (has_any)
        TDB_TRY(tdb_statement_end(txn, each_filter(stored, &txn->job, erase_if_stale)));
    return wants ? tdb_statement_end(txn, put_missing(&tensor->now, &txn->job)) : TDB_OK;
}

tdb_status tdb_filters_update(tdb_txn *txn)
{
    for (size_t at = 0; at < txn->tensors.capacity; at++) {
        tdb_tensor *tensor = txn->tensors.slots[at].item;
        if (tensor && tdb_tensor_is_current(tensor) && tensor->now.exists &&
            (tensor->written_at || tensor->next_reformed))
            TDB_TRY(update(tensor));
    }
    return TDB_OK;
}

static tdb_status check_part(const tdb_stored *tensor, tdb_bytes key, tdb_bytes value)
{
    tdb_record record;
    TDB_TRY(tdb_view_get(tensor->view, key, &record));
    return record.found && !tdb_bytes_compare(record.value, value)
               ? TDB_OK
               : TDB_DAMAGED("one does not match its chunk");
}

static tdb_status check_filter(const tdb_stored *tensor, int64_t chunk, const tdb_head *head)
{
    return head ? each_part(tensor, head, check_part) : each_record(tensor, chunk, false);
}

tdb_status tdb_filters_verify(const tdb_stored *tensor, tdb_job *job)
{
    const tdb_status status = each_filter(tensor, job, check_filter);
    return status == TDB_ECORRUPT
               ? tdb_error_prefix(status, "cannot read the filters of '%s': ", tensor->name)
               : status;
}
