/* The bytes of keys and values. Every value starts with a checksum that also covers its key. */
#include <inttypes.h>

#include "kernel/kernel.h"
#include "store/internal.h"

static const char magic[8] = {'t', 'e', 'n', 's', 'o', 'r', 'd', 'b'};

static MDB_val *finish_key(tdb_file_key *key, const uint8_t *end)
{
    key->val = (MDB_val){(size_t)(end - key->data), key->data};
    return &key->val;
}

static uint8_t *put_bytes(uint8_t *at, tdb_bytes bytes)
{
    return bytes.size ? tdb_put(at, bytes.data, bytes.size) : at;
}

MDB_val *tdb_table_key(tdb_file_key *key, tdb_file_table table, tdb_bytes rest)
{
    return finish_key(key, put_bytes(tdb_put_le(key->data, table, 1), rest));
}

MDB_val *tdb_numbered_key(tdb_file_key *key, tdb_file_table table, uint64_t number, tdb_bytes rest)
{
    return finish_key(key, put_bytes(tdb_put_be64(tdb_put_le(key->data, table, 1), number), rest));
}

MDB_val *tdb_record_key(tdb_file_key *key, tdb_bytes user_key, uint64_t version)
{
    uint8_t *at = put_bytes(tdb_put_le(key->data, TDB_TABLE_RECORDS, 1), user_key);
    return finish_key(key, tdb_put_be64(at, ~version));
}

bool tdb_record_key_parse(MDB_val key, tdb_bytes *user_key, uint64_t *version)
{
    if (!tdb_in_table(key, TDB_TABLE_RECORDS) || key.mv_size <= 1 + 8 ||
        key.mv_size > 1 + TDB_MAX_KEY + 8)
        return false;
    *user_key = (tdb_bytes){(const uint8_t *)key.mv_data + 1, key.mv_size - 1 - 8};
    *version = ~tdb_load_be64(user_key->data + user_key->size);
    return true;
}

uint64_t tdb_record_checksum(MDB_val key, tdb_bytes value, uint64_t *digest)
{
    uint64_t of_value = tdb_checksum(value.data, value.size, 0);
    if (digest)
        *digest = of_value;
    return tdb_checksum(key.mv_data, key.mv_size, of_value);
}

tdb_status tdb_checked_put(MDB_cursor *cursor, MDB_val key, tdb_bytes value)
{
    uint64_t checksum = tdb_record_checksum(key, value, NULL);
    MDB_val stored = {TDB_CHECKSUM_SIZE + value.size, NULL};
    TDB_TRY(tdb_lmdb_status(mdb_cursor_put(cursor, &key, &stored, MDB_RESERVE)));
    put_bytes(tdb_put_le(stored.mv_data, checksum, TDB_CHECKSUM_SIZE), value);
    return TDB_OK;
}

tdb_status tdb_checked_value(MDB_val key, MDB_val stored, tdb_bytes *value, uint64_t *digest)
{
    *value = tdb_val_bytes(stored);
    uint64_t checksum = tdb_take_le(value, TDB_CHECKSUM_SIZE);
    if (!value->data || checksum != tdb_record_checksum(key, *value, digest))
        return TDB_FAIL(TDB_ECORRUPT, "the store is damaged: a record fails its checksum");
    return TDB_OK;
}

/* A file with no entries at all is a store that nothing has been written to. */
tdb_status tdb_meta_read(const tdb_file *file, MDB_cursor *cursor, tdb_meta *meta)
{
    tdb_file_key key;
    MDB_val stored;
    bool found;
    *meta = (tdb_meta){0};
    tdb_table_key(&key, TDB_TABLE_META, (tdb_bytes){0});
    TDB_TRY(tdb_lmdb_move(cursor, &key.val, &stored, MDB_SET, &found));
    if (!found) {
        TDB_TRY(tdb_lmdb_move(cursor, &key.val, &stored, MDB_FIRST, &found));
        return found ? TDB_FAIL(TDB_EFORMAT, "%s is an LMDB file, but not a tensordb store",
                                file->path)
                     : TDB_OK;
    }
    tdb_bytes in;
    TDB_TRY(tdb_checked_value(key.val, stored, &in, NULL));
    const uint8_t *signature = tdb_take_bytes(&in, sizeof magic);
    uint64_t format = tdb_take_le(&in, 4);
    if (!signature || memcmp(signature, magic, sizeof magic) != 0)
        return TDB_FAIL(TDB_EFORMAT, "%s is not a tensordb store", file->path);
    if (format > TDB_FORMAT_VERSION)
        return TDB_FAIL(TDB_EFORMAT,
                        "%s has format %" PRIu64 ", and this tensordb reads up to format %d; "
                        "upgrade tensordb to open it",
                        file->path, format, TDB_FORMAT_VERSION);
    meta->published = tdb_take_le(&in, 8);
    meta->last_id = tdb_take_le(&in, 8);
    meta->pins_released = tdb_take_le(&in, 1) & 1;
    return in.data ? TDB_OK : TDB_FAIL(TDB_ECORRUPT, "the store is damaged: its header is short");
}

tdb_status tdb_meta_write(MDB_cursor *cursor, const tdb_meta *meta)
{
    uint8_t bytes[sizeof magic + 4 + 8 + 8 + 1];
    uint8_t *at = tdb_put_le(tdb_put(bytes, magic, sizeof magic), TDB_FORMAT_VERSION, 4);
    at = tdb_put_le(tdb_put_le(at, meta->published, 8), meta->last_id, 8);
    tdb_put_le(at, meta->pins_released, 1);
    tdb_file_key key;
    return tdb_checked_put(cursor, *tdb_table_key(&key, TDB_TABLE_META, (tdb_bytes){0}),
                           (tdb_bytes){bytes, sizeof bytes});
}
