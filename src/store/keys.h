/* The keys of the records: a tensor's id, or 0 for the catalog; a kind; then what the kind needs.
 * Numbers are big-endian, so key order is row-major order. */
#pragma once

#include "store/store.h"

enum { TDB_CATALOG_ID = 0, TDB_KEY_ID_SIZE = 8, TDB_KEY_KIND_SIZE = 9 };

typedef enum tdb_key_kind {
    TDB_KEY_NONE,            /* before all others */
    TDB_KEY_ATTRIBUTE = 'A', /* catalog: owner, key */
    TDB_KEY_FILTER = 'B',    /* a chunk's place, and a part of its filter */
    TDB_KEY_DROPPED = 'D',   /* catalog: the id of a tensor whose blocks are yet to be deleted */
    TDB_KEY_TENSOR = 'T',    /* catalog: name */
    TDB_KEY_PAYLOAD = 'P',   /* a block's coordinates */
    TDB_KEY_SUMMARY = 'S',
    TDB_KEY_WORDS = 'W',     /* the code of a page's first word */
    TDB_KEY_WORD_INDEX = 'X' /* the first code of a run, and a bucket */
} tdb_key_kind;

typedef struct tdb_key {
    size_t size;
    uint8_t data[TDB_MAX_KEY];
} tdb_key;

static inline tdb_bytes tdb_key_bytes(const tdb_key *key)
{
    return (tdb_bytes){key->data, key->size};
}

static inline void tdb_key_start(tdb_key *key, uint64_t id, tdb_key_kind kind)
{
    *tdb_put_be64(key->data, id) = (uint8_t)kind;
    key->size = TDB_KEY_KIND_SIZE;
}

static inline tdb_bytes tdb_dropped_key(tdb_key *key, uint64_t id)
{
    tdb_key_start(key, TDB_CATALOG_ID, TDB_KEY_DROPPED);
    tdb_put_be64(key->data + key->size, id);
    key->size += TDB_KEY_ID_SIZE;
    return tdb_key_bytes(key);
}

/* The id in such a key, or TDB_CATALOG_ID for any other. */
static inline uint64_t tdb_dropped_id(tdb_bytes key)
{
    return key.size == TDB_KEY_KIND_SIZE + TDB_KEY_ID_SIZE &&
                   tdb_load_be64(key.data) == TDB_CATALOG_ID &&
                   key.data[TDB_KEY_ID_SIZE] == TDB_KEY_DROPPED
               ? tdb_load_be64(key.data + TDB_KEY_KIND_SIZE)
               : TDB_CATALOG_ID;
}

static inline void tdb_key_add_coordinates(tdb_key *key, int rank, const int64_t *coordinates)
{
    for (int axis = 0; axis < rank; axis++, key->size += 8)
        tdb_put_be64(key->data + key->size, (uint64_t)coordinates[axis]);
}

/* With its NUL, so that no name is a prefix of another. The caller has checked its length. */
static inline void tdb_key_add_name(tdb_key *key, const char *name)
{
    tdb_put(key->data + key->size, name, strlen(name) + 1);
    key->size += strlen(name) + 1;
}

static inline void tdb_key_set(tdb_key *key, tdb_bytes bytes)
{
    memmove(key->data, bytes.data, bytes.size);
    key->size = bytes.size;
}
