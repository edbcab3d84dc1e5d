#include "store/blocks.h"

#include "base/error.h"
#include "codec/codec.h"

enum { LARGEST_HEAD = 8 + 4 * 4 + 3 * sizeof(tdb_scalar) + 16UL * TDB_MAX_RANK };

/* The file counts a page's coordinates from before the first trim, and callers from after the last.
 * The arithmetic wraps, since a damaged key may hold anything. */
static uint64_t page_shift(const tdb_stored *tensor, int axis)
{
    return tensor->schema.sparse ? (uint64_t)tensor->origin[axis] : 0;
}

tdb_bytes tdb_block_key(const tdb_stored *tensor, tdb_key_kind kind, const int64_t *at,
                        tdb_key *key)
{
    tdb_key_start(key, tensor->id, kind);
    for (int axis = 0; axis < tensor->schema.rank; axis++, key->size += 8)
        tdb_put_be64(key->data + key->size, (uint64_t)at[axis] + page_shift(tensor, axis));
    return tdb_key_bytes(key);
}

void tdb_block_place(const tdb_stored *tensor, tdb_bytes key, int64_t *at)
{
    for (int axis = 0; axis < tensor->schema.rank; axis++)
        at[axis] = (int64_t)(tdb_load_be64(key.data + TDB_KEY_KIND_SIZE + 8L * axis) -
                             page_shift(tensor, axis));
}

tdb_shape_text tdb_block_where(const tdb_stored *tensor, const int64_t *at)
{
    int64_t cell[TDB_MAX_RANK];
    for (int axis = 0; axis < tensor->schema.rank; axis++)
        cell[axis] = tdb_max(tensor->schema.sparse ? at[axis] : tdb_chunk_corner(tensor, at, axis),
                             tdb_zone_start(tensor, tdb_in_tail(tensor, at), axis));
    return tdb_shape_format(tensor->schema.rank, cell);
}

tdb_status tdb_block_blame(const tdb_stored *tensor, const int64_t *at, tdb_status status)
{
    if (status != TDB_ECORRUPT && status != TDB_EFORMAT)
        return status;
    return tdb_error_prefix(
        status, "cannot read the %s of '%s' at %s: ", tensor->schema.sparse ? "page" : "chunk",
        tensor->name, tdb_block_where(tensor, at).text);
}

static uint8_t *put_page_box(const tdb_stored *tensor, const tdb_head *head, uint8_t *at)
{
    for (int axis = 0; axis < tensor->schema.rank; axis++) {
        at = tdb_put_le(at, (uint64_t)head->low[axis] + page_shift(tensor, axis), 8);
        at = tdb_put_le(at, (uint64_t)head->high[axis] + page_shift(tensor, axis), 8);
    }
    return at;
}

static uint8_t *put_chunk_box(int rank, const tdb_head *head, uint8_t *at)
{
    bool offset = false;
    for (int axis = 0; axis < rank; axis++) {
        at = tdb_put_le(at, (uint64_t)(head->high[axis] - head->low[axis]) + 1, 4);
        offset |= head->low[axis] != 0;
    }
    return offset ? tdb_put(at, head->low, (size_t)rank * sizeof *head->low) : at;
}

/* These two return whether the box is well formed. */
static bool take_page_box(const tdb_stored *tensor, tdb_bytes *in, tdb_head *head)
{
    int64_t volume = 1;
    for (int axis = 0; axis < tensor->schema.rank; axis++) {
        const int64_t low = (int64_t)(tdb_take_le(in, 8) - page_shift(tensor, axis));
        const int64_t high = (int64_t)(tdb_take_le(in, 8) - page_shift(tensor, axis));
        if (low < 0 || low > high || high >= tensor->schema.shape[axis])
            return false;
        head->low[axis] = low;
        head->high[axis] = high;
        volume = tdb_times(volume, high - low + 1);
    }
    return head->summary.cells <= volume;
}

/* An offset passes over no cell that can be read. */
static bool take_chunk_box(const tdb_stored *tensor, tdb_bytes *in, tdb_head *head)
{
    const int rank = tensor->schema.rank;
    const int64_t *lengths = tdb_chunk_lengths(tensor, head->at);
    int64_t extent[TDB_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        extent[axis] = (int64_t)tdb_take_le(in, 4);
    const bool offset = in->data && in->size, in_tail = tdb_in_tail(tensor, head->at);
    for (int axis = 0; axis < rank; axis++) {
        const int64_t low = offset ? (int64_t)tdb_take_le(in, 8) : 0;
        if (low < 0 || low > lengths[axis] - extent[axis] ||
            (low && tdb_chunk_corner(tensor, head->at, axis) + low >
                        tdb_zone_start(tensor, in_tail, axis)))
            return false;
        head->low[axis] = low;
        head->high[axis] = low + extent[axis] - 1;
    }
    return head->summary.cells == tdb_cells(rank, extent);
}

static size_t head_encode(const tdb_stored *tensor, const tdb_head *head, uint8_t *out)
{
    const tdb_schema *schema = &tensor->schema;
    const tdb_summary *summary = &head->summary;
    size_t extreme = tdb_dtype_size(tdb_working_dtype(schema->dtype));
    uint8_t *at = tdb_put_le(out, head->digest, 8);
    at = tdb_put_le(at, (uint64_t)head->size, 4);
    at = tdb_put_le(at, (uint64_t)summary->cells, 4);
    at = tdb_put_le(at, (uint64_t)summary->nans, 4);
    at = tdb_put_le(at, (uint64_t)summary->nonzero, 4);
    at = tdb_put(tdb_put(at, &summary->min, extreme), &summary->max, extreme);
    at = tdb_put(at, &summary->sum, tdb_dtype_size(tdb_widest_dtype(schema->dtype)));
    at = schema->sparse ? put_page_box(tensor, head, at) : put_chunk_box(schema->rank, head, at);
    return (size_t)(at - out);
}

static tdb_status head_decode(const tdb_stored *tensor, tdb_bytes in, tdb_head *head)
{
    const tdb_schema *schema = &tensor->schema;
    tdb_summary *summary = &head->summary;
    size_t extreme = tdb_dtype_size(tdb_working_dtype(schema->dtype));
    *summary = (tdb_summary){0};
    head->digest = tdb_take_le(&in, 8);
    head->size = (int64_t)tdb_take_le(&in, 4);
    summary->cells = (int64_t)tdb_take_le(&in, 4);
    summary->nans = (int64_t)tdb_take_le(&in, 4);
    summary->nonzero = (int64_t)tdb_take_le(&in, 4);
    tdb_take_into(&in, &summary->min, extreme);
    tdb_take_into(&in, &summary->max, extreme);
    tdb_take_into(&in, &summary->sum, tdb_dtype_size(tdb_widest_dtype(schema->dtype)));
    const bool valid =
        summary->cells > 0 && (schema->sparse ? take_page_box : take_chunk_box)(tensor, &in, head);
    return valid && in.data ? TDB_OK : TDB_DAMAGED("a summary is malformed");
}

static tdb_status head_get(const tdb_stored *tensor, const int64_t *at, tdb_head *head)
{
    tdb_key key;
    tdb_record record;
    TDB_TRY(tdb_view_get(tensor->view, tdb_block_key(tensor, TDB_KEY_SUMMARY, at, &key), &record));
    memmove(head->at, at, (size_t)tensor->schema.rank * sizeof *at);
    head->version = record.version;
    if ((head->found = record.found))
        return head_decode(tensor, record.value, head);
    TDB_TRY(tdb_view_get(tensor->view, tdb_block_key(tensor, TDB_KEY_PAYLOAD, at, &key), &record));
    return record.found ? TDB_DAMAGED("a summary is missing") : TDB_OK;
}

tdb_status tdb_head_get(const tdb_stored *tensor, const int64_t *at, tdb_head *head)
{
    return tdb_block_blame(tensor, at, head_get(tensor, at, head));
}

static tdb_status head_seek(const tdb_stored *tensor, const int64_t *at, tdb_seek seek,
                            tdb_head *head)
{
    tdb_key key;
    tdb_record record, payload;
    TDB_TRY(tdb_view_seek_key(tensor->view, tdb_block_key(tensor, TDB_KEY_PAYLOAD, at, &key),
                              TDB_KEY_KIND_SIZE, seek, &payload));
    TDB_TRY(tdb_view_seek(tensor->view, tdb_block_key(tensor, TDB_KEY_SUMMARY, at, &key),
                          TDB_KEY_KIND_SIZE, seek, &record));
    if (!(head->found = record.found) && !payload.found)
        return TDB_OK;
    if (record.key.size != key.size || payload.key.size != key.size ||
        memcmp(record.key.data + TDB_KEY_KIND_SIZE, payload.key.data + TDB_KEY_KIND_SIZE,
               key.size - TDB_KEY_KIND_SIZE) != 0)
        return TDB_DAMAGED("a summary or its values are missing");
    head->version = record.version > payload.version ? record.version : payload.version;
    tdb_block_place(tensor, record.key, head->at);
    return head_decode(tensor, record.value, head);
}

tdb_status tdb_head_seek(const tdb_stored *tensor, const int64_t *at, tdb_seek seek, tdb_head *head)
{
    return tdb_block_blame(tensor, at, head_seek(tensor, at, seek, head));
}

/* A page that starts with 0 has an index: see sparse/page.h. */
static bool checks_its_parts(const tdb_stored *tensor, tdb_bytes payload)
{
    return tensor->schema.sparse ? !tdb_take_le(&payload, 4) : tdb_checks_its_parts(payload);
}

static tdb_status find_payload(const tdb_stored *tensor, const tdb_head *head, bool parts_will_do,
                               tdb_bytes *payload)
{
    tdb_key key;
    TDB_TRY(tdb_view_peek(tensor->view, tdb_block_key(tensor, TDB_KEY_PAYLOAD, head->at, &key),
                          head->digest, payload));
    if (!payload->data || payload->size != (size_t)head->size)
        return TDB_DAMAGED("its values are missing");
    return (parts_will_do && checks_its_parts(tensor, *payload)) ||
                   tdb_checksum(payload->data, payload->size, 0) == head->digest
               ? TDB_OK
               : TDB_DAMAGED("a record fails its checksum");
}

tdb_status tdb_block_payload(const tdb_stored *tensor, const tdb_head *head, bool parts_will_do,
                             tdb_bytes *payload)
{
    return tdb_block_blame(tensor, head->at, find_payload(tensor, head, parts_will_do, payload));
}

static void count(tdb_stored *tensor, const tdb_head *head, int sign)
{
    tensor->blocks += sign;
    tensor->entries += sign * head->summary.cells;
    tensor->bytes += sign * head->size;
}

static bool heads_agree(const tdb_stored *tensor, const tdb_head *a, const tdb_head *b)
{
    uint8_t first[LARGEST_HEAD], second[LARGEST_HEAD];
    const size_t size = head_encode(tensor, a, first);
    return size == head_encode(tensor, b, second) && !memcmp(first, second, size);
}

/* The summary tells nearly all changed blocks apart, without a look at the old payload. */
static bool is_unchanged(const tdb_stored *tensor, const tdb_head *old, tdb_head *head,
                         tdb_bytes payload)
{
    tdb_bytes stored;
    head->digest = old->digest;
    return heads_agree(tensor, old, head) && !find_payload(tensor, old, false, &stored) &&
           !tdb_bytes_compare(stored, payload);
}

tdb_status tdb_block_put(tdb_stored *tensor, const tdb_head *old, tdb_head *head, tdb_bytes payload)
{
    tdb_records *records = tensor->view.records;
    tdb_key key;
    uint8_t bytes[LARGEST_HEAD];
    head->size = (int64_t)payload.size;
    if (old->found && is_unchanged(tensor, old, head, payload))
        return TDB_OK;
    if (old->found)
        count(tensor, old, -1);
    count(tensor, head, +1);
    TDB_TRY(tdb_records_put(records, tdb_block_key(tensor, TDB_KEY_PAYLOAD, head->at, &key),
                            payload, &head->digest));
    return tdb_records_put(records, tdb_block_key(tensor, TDB_KEY_SUMMARY, head->at, &key),
                           (tdb_bytes){bytes, head_encode(tensor, head, bytes)}, NULL);
}

tdb_status tdb_block_erase(tdb_stored *tensor, const int64_t *at)
{
    tdb_key key;
    tdb_head old;
    TDB_TRY(tdb_head_get(tensor, at, &old));
    if (!old.found)
        return TDB_OK;
    count(tensor, &old, -1);
    TDB_TRY(
        tdb_records_erase(tensor->view.records, tdb_block_key(tensor, TDB_KEY_PAYLOAD, at, &key)));
    return tdb_records_erase(tensor->view.records,
                             tdb_block_key(tensor, TDB_KEY_SUMMARY, at, &key));
}
