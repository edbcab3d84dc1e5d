/* The bytes of keys and values. Every key ends in a check of its own, and every value starts with a
 * checksum that also covers its key. */
#include <inttypes.h>

#include "kernel/kernel.h"
#include "store/internal.h"

enum { SEALED = 2 };

static const char magic[8] = {'t', 'e', 'n', 's', 'o', 'r', 'd', 'b'};
static const tdb_bytes meta_key = {(const uint8_t[]){TDB_TABLE_META}, 1};

static tdb_bytes finish_key(tdb_file_key *key, const uint8_t *end)
{
    return (tdb_bytes){key->data, (size_t)(end - key->data)};
}

static uint8_t *put_bytes(uint8_t *at, tdb_bytes bytes)
{
    return bytes.size ? tdb_put(at, bytes.data, bytes.size) : at;
}

tdb_bytes tdb_table_key(tdb_file_key *key, tdb_file_table table, tdb_bytes rest)
{
    return finish_key(key, put_bytes(tdb_put_le(key->data, table, 1), rest));
}

tdb_bytes tdb_numbered_key(tdb_file_key *key, tdb_file_table table, uint64_t number, tdb_bytes rest)
{
    return finish_key(key, put_bytes(tdb_put_be64(tdb_put_le(key->data, table, 1), number), rest));
}

tdb_bytes tdb_record_key(tdb_file_key *key, tdb_bytes user_key, uint64_t version)
{
    uint8_t *at = put_bytes(tdb_put_le(key->data, TDB_TABLE_RECORDS, 1), user_key);
    return finish_key(key, tdb_put_be64(at, ~version));
}

bool tdb_record_key_parse(const tdb_row *row, tdb_bytes *user_key, uint64_t *version)
{
    if (!tdb_in_table(row, TDB_TABLE_RECORDS) || row->key.size <= 1 + 8)
        return false;
    *user_key = (tdb_bytes){row->key.data + 1, row->key.size - 1 - 8};
    *version = ~tdb_load_be64(user_key->data + user_key->size);
    return true;
}

tdb_bytes tdb_key_with_check(tdb_file_key *room, tdb_bytes key)
{
    return finish_key(room, tdb_put_le(put_bytes(room->data, key),
                                       tdb_checksum(key.data, key.size, 0), TDB_KEY_CHECK_SIZE));
}

tdb_status tdb_key_strip_check(tdb_bytes *key)
{
    size_t size = key->size - TDB_KEY_CHECK_SIZE;
    if (key->size <= TDB_KEY_CHECK_SIZE || size > TDB_LONGEST_FILE_KEY ||
        tdb_load_le(key->data + size, TDB_KEY_CHECK_SIZE) !=
            (uint32_t)tdb_checksum(key->data, size, 0))
        return TDB_DAMAGED("a key fails its checksum");
    key->size = size;
    return TDB_OK;
}

uint64_t tdb_digest_checksum(tdb_bytes key, uint64_t digest)
{
    return tdb_checksum(key.data, key.size, digest);
}

uint64_t tdb_record_checksum(tdb_bytes key, tdb_bytes value, uint64_t *digest)
{
    uint64_t of_value = tdb_checksum(value.data, value.size, 0);
    if (digest)
        *digest = of_value;
    return tdb_digest_checksum(key, of_value);
}

tdb_status tdb_checked_put(tdb_lmdb *lmdb, tdb_bytes key, tdb_bytes value)
{
    uint64_t checksum = tdb_record_checksum(key, value, NULL);
    MDB_val stored = {TDB_CHECKSUM_SIZE + value.size, NULL};
    TDB_TRY(tdb_lmdb_put(lmdb, key, &stored, MDB_RESERVE));
    put_bytes(tdb_put_le(stored.mv_data, checksum, TDB_CHECKSUM_SIZE), value);
    return TDB_OK;
}

tdb_status tdb_checked_value(tdb_bytes key, tdb_bytes stored, tdb_bytes *value, uint64_t *digest)
{
    *value = stored;
    uint64_t checksum = tdb_take_le(value, TDB_CHECKSUM_SIZE);
    return value->data && checksum == tdb_record_checksum(key, *value, digest)
               ? TDB_OK
               : TDB_DAMAGED("a record fails its checksum");
}

tdb_status tdb_meta_decode(const char *path, tdb_bytes stored, tdb_meta *meta)
{
    tdb_bytes in;
    if (!stored.data)
        return TDB_FAIL(TDB_EFORMAT, "%s is an LMDB file, but damaged or not a tensordb store",
                        path);
    TDB_TRY(tdb_checked_value(meta_key, stored, &in, NULL));
    const uint8_t *signature = tdb_take_bytes(&in, sizeof magic);
    uint64_t format = tdb_take_le(&in, 4), flags = tdb_take_le(&in, 4);
    if (!signature || memcmp(signature, magic, sizeof magic) != 0)
        return TDB_FAIL(TDB_EFORMAT, "%s is not a tensordb store", path);
    if (format > TDB_FORMAT_VERSION)
        return TDB_FAIL(TDB_EFORMAT,
                        "%s has format %" PRIu64 ", and this tensordb reads up to format %d; "
                        "upgrade tensordb to open it",
                        path, format, TDB_FORMAT_VERSION);
    if (format > 1 && flags & ~(uint64_t)SEALED)
        return TDB_FAIL(TDB_EFORMAT,
                        "%s has flags %#" PRIx64 " that this tensordb does not know; upgrade "
                        "tensordb to open it",
                        path, flags);
    meta->format = (int)format;
    meta->sealed = flags & SEALED;
    meta->published = tdb_take_le(&in, 8);
    meta->last_id = tdb_take_le(&in, 8);
    meta->entries = tdb_take_le(&in, 8);
    meta->snapshots = tdb_take_le(&in, 8);
    meta->large_values = format > 1 ? tdb_take_le(&in, 8) : 0;
    /* In format 1, only a header that never changes can stand for its store. */
    meta->identity = format > 1     ? tdb_take_le(&in, 8)
                     : meta->sealed ? tdb_load_le(stored.data, 8)
                                    : 0;
    meta->pages_before = format > 1 ? tdb_take_le(&in, 8) : 0;
    return in.data ? TDB_OK : TDB_DAMAGED("its header is short");
}

/* A file with no entries at all is a store that nothing has been written to. */
tdb_status tdb_meta_read(const tdb_file *file, tdb_lmdb *lmdb, tdb_meta *meta)
{
    tdb_row row, before;
    *meta = (tdb_meta){0};
    TDB_TRY(tdb_lmdb_seek(lmdb, meta_key, &row, &before));
    if (!row.found && !before.found)
        return TDB_OK;
    return tdb_meta_decode(file->path,
                           tdb_in_table(&row, TDB_TABLE_META) ? row.stored : (tdb_bytes){0}, meta);
}

void tdb_meta_encode(const tdb_meta *meta, tdb_meta_row *row)
{
    uint8_t *bytes = row->stored + TDB_CHECKSUM_SIZE;
    uint8_t *at = tdb_put_le(tdb_put(bytes, magic, sizeof magic), TDB_FORMAT_VERSION, 4);
    at = tdb_put_le(at, meta->sealed ? SEALED : 0, 4);
    at = tdb_put_le(tdb_put_le(at, meta->published, 8), meta->last_id, 8);
    at = tdb_put_le(tdb_put_le(at, meta->entries, 8), meta->snapshots, 8);
    at = tdb_put_le(tdb_put_le(at, meta->large_values, 8), meta->identity, 8);
    const tdb_bytes value = {bytes, (size_t)(tdb_put_le(at, meta->pages_before, 8) - bytes)};
    tdb_put_le(row->stored, tdb_record_checksum(meta_key, value, NULL), TDB_CHECKSUM_SIZE);
    row->key = meta_key;
}

tdb_status tdb_meta_write(tdb_lmdb *lmdb, const tdb_meta *meta)
{
    tdb_meta_row row;
    tdb_meta_encode(meta, &row);
    return tdb_lmdb_put(lmdb, row.key, &(MDB_val){sizeof row.stored, row.stored}, 0);
}
