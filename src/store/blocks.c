#include "store/blocks.h"

#include "base/error.h"
#include "codec/codec.h"

enum { LARGEST_HEAD = 8 + 4 * 4 + 3 * sizeof(tdb_scalar) + 16UL * TDB_MAX_RANK };

static tdb_bytes key_of(const tdb_stored *tensor, tdb_key_kind kind, const int64_t *at,
                        tdb_key *key)
{
    tdb_key_start(key, tensor->id, kind);
    tdb_key_add_coordinates(key, tensor->schema.rank, at);
    return tdb_key_bytes(key);
}

tdb_status tdb_block_blame(const tdb_stored *tensor, const int64_t *at, tdb_status status)
{
    if (status != TDB_ECORRUPT && status != TDB_EFORMAT)
        return status;
    int64_t corner[TDB_MAX_RANK];
    for (int axis = 0; axis < tensor->schema.rank; axis++)
        corner[axis] =
            tensor->schema.sparse ? at[axis] : tdb_times(at[axis], tensor->schema.chunks[axis]);
    return tdb_error_prefix(
        status, "cannot read the %s of '%s' at %s: ", tensor->schema.sparse ? "page" : "chunk",
        tensor->name, tdb_shape_format(tensor->schema.rank, corner).text);
}

static size_t head_encode(const tdb_schema *schema, const tdb_head *head, uint8_t *out)
{
    const tdb_summary *summary = &head->summary;
    size_t extreme = tdb_dtype_size(tdb_working_dtype(schema->dtype));
    uint8_t *at = tdb_put_le(out, head->digest, 8);
    at = tdb_put_le(at, (uint64_t)head->size, 4);
    at = tdb_put_le(at, (uint64_t)summary->cells, 4);
    at = tdb_put_le(at, (uint64_t)summary->nans, 4);
    at = tdb_put_le(at, (uint64_t)summary->nonzero, 4);
    at = tdb_put(tdb_put(at, &summary->min, extreme), &summary->max, extreme);
    at = tdb_put(at, &summary->sum, tdb_dtype_size(tdb_widest_dtype(schema->dtype)));
    for (int axis = 0; axis < schema->rank; axis++)
        at = schema->sparse ? tdb_put(tdb_put(at, &head->low[axis], 8), &head->high[axis], 8)
                            : tdb_put_le(at, (uint64_t)head->high[axis] + 1, 4);
    return (size_t)(at - out);
}

static tdb_status head_decode(const tdb_schema *schema, tdb_bytes in, tdb_head *head)
{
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
    bool valid = summary->cells > 0;
    int64_t volume = 1;
    for (int axis = 0; axis < schema->rank; axis++) {
        int64_t low = head->low[axis] = schema->sparse ? (int64_t)tdb_take_le(&in, 8) : 0;
        int64_t high = head->high[axis] =
            schema->sparse ? (int64_t)tdb_take_le(&in, 8) : (int64_t)tdb_take_le(&in, 4) - 1;
        valid &= 0 <= low && low <= high &&
                 high < (schema->sparse ? schema->shape : schema->chunks)[axis];
        volume = valid ? tdb_times(volume, high - low + 1) : 0;
    }
    valid &= schema->sparse ? summary->cells <= volume : summary->cells == volume;
    return valid && in.data ? TDB_OK : TDB_DAMAGED("a summary is malformed");
}

static tdb_status head_get(const tdb_stored *tensor, const int64_t *at, tdb_head *head)
{
    tdb_key key;
    tdb_record record;
    TDB_TRY(tdb_view_get(tensor->view, key_of(tensor, TDB_KEY_SUMMARY, at, &key), &record));
    memmove(head->at, at, (size_t)tensor->schema.rank * sizeof *at);
    if ((head->found = record.found))
        return head_decode(&tensor->schema, record.value, head);
    TDB_TRY(tdb_view_get(tensor->view, key_of(tensor, TDB_KEY_PAYLOAD, at, &key), &record));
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
    TDB_TRY(tdb_view_seek_key(tensor->view, key_of(tensor, TDB_KEY_PAYLOAD, at, &key),
                              TDB_KEY_KIND_SIZE, seek, &payload));
    TDB_TRY(tdb_view_seek(tensor->view, key_of(tensor, TDB_KEY_SUMMARY, at, &key),
                          TDB_KEY_KIND_SIZE, seek, &record));
    if (!(head->found = record.found) && !payload.found)
        return TDB_OK;
    if (record.key.size != key.size || payload.key.size != key.size ||
        memcmp(record.key.data + TDB_KEY_KIND_SIZE, payload.key.data + TDB_KEY_KIND_SIZE,
               key.size - TDB_KEY_KIND_SIZE) != 0)
        return TDB_DAMAGED("a summary or its values are missing");
    for (int axis = 0; axis < tensor->schema.rank; axis++)
        head->at[axis] = (int64_t)tdb_load_be64(record.key.data + TDB_KEY_KIND_SIZE + 8L * axis);
    head->version = record.version > payload.version ? record.version : payload.version;
    return head_decode(&tensor->schema, record.value, head);
}

tdb_status tdb_head_seek(const tdb_stored *tensor, const int64_t *at, tdb_seek seek, tdb_head *head)
{
    return tdb_block_blame(tensor, at, head_seek(tensor, at, seek, head));
}

static tdb_status find_payload(const tdb_stored *tensor, const tdb_head *head, bool parts_will_do,
                               tdb_bytes *payload)
{
    tdb_key key;
    TDB_TRY(tdb_view_peek(tensor->view, key_of(tensor, TDB_KEY_PAYLOAD, head->at, &key),
                          head->digest, payload));
    if (!payload->data || payload->size != (size_t)head->size)
        return TDB_DAMAGED("its values are missing");
    return (parts_will_do && tdb_checks_its_parts(*payload)) ||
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

bool tdb_heads_agree(const tdb_schema *schema, const tdb_head *a, const tdb_head *b)
{
    uint8_t first[LARGEST_HEAD], second[LARGEST_HEAD];
    head_encode(schema, a, first);
    return !memcmp(first, second, head_encode(schema, b, second));
}

/* The summary tells nearly all changed blocks apart, without a look at the old payload. */
static bool is_unchanged(const tdb_stored *tensor, const tdb_head *old, tdb_head *head,
                         tdb_bytes payload)
{
    tdb_bytes stored;
    head->digest = old->digest;
    return tdb_heads_agree(&tensor->schema, old, head) &&
           !find_payload(tensor, old, false, &stored) && !tdb_bytes_compare(stored, payload);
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
    TDB_TRY(tdb_records_put(records, key_of(tensor, TDB_KEY_PAYLOAD, head->at, &key), payload,
                            &head->digest));
    return tdb_records_put(records, key_of(tensor, TDB_KEY_SUMMARY, head->at, &key),
                           (tdb_bytes){bytes, head_encode(&tensor->schema, head, bytes)}, NULL);
}

tdb_status tdb_block_erase(tdb_stored *tensor, const int64_t *at)
{
    tdb_key key;
    tdb_head old;
    TDB_TRY(tdb_head_get(tensor, at, &old));
    if (!old.found)
        return TDB_OK;
    count(tensor, &old, -1);
    TDB_TRY(tdb_records_erase(tensor->view.records, key_of(tensor, TDB_KEY_PAYLOAD, at, &key)));
    return tdb_records_erase(tensor->view.records, key_of(tensor, TDB_KEY_SUMMARY, at, &key));
}
