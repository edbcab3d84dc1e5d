/* Numbers in byte strings, at any alignment: little-endian in values, big-endian in keys. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "tensordb needs a 64-bit little-endian machine");

typedef struct tdb_bytes {
    const uint8_t *data;
    size_t size;
} tdb_bytes;

static inline uint8_t *tdb_put(uint8_t *at, const void *data, size_t size)
{
    memcpy(at, data, size);
    return at + size;
}

static inline uint8_t *tdb_put_le(uint8_t *at, uint64_t value, size_t size)
{
    return tdb_put(at, &value, size);
}

static inline uint64_t tdb_load_le(const void *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

static inline uint8_t *tdb_put_be64(uint8_t *at, uint64_t value)
{
    return tdb_put_le(at, __builtin_bswap64(value), 8);
}

static inline uint64_t tdb_load_be64(const void *at)
{
    return __builtin_bswap64(tdb_load_le(at, 8));
}

/* Take from the front of `in`. Running out sets in->data to NULL, where it stays, and gives zeros,
 * so that a parser checks once at its end. */
static inline const uint8_t *tdb_take_bytes(tdb_bytes *in, size_t size)
{
    if (!in->data || size > in->size) {
        *in = (tdb_bytes){0};
        return NULL;
    }
    in->data += size;
    in->size -= size;
    return in->data - size;
}

static inline void tdb_take_into(tdb_bytes *in, void *out, size_t size)
{
    const uint8_t *at = tdb_take_bytes(in, size);
    if (at)
        memcpy(out, at, size);
    else
        memset(out, 0, size);
}

static inline uint64_t tdb_take_le(tdb_bytes *in, size_t size)
{
    const uint8_t *at = tdb_take_bytes(in, size);
    return at ? tdb_load_le(at, size) : 0;
}

static inline int tdb_bytes_compare(tdb_bytes a, tdb_bytes b)
{
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool tdb_bytes_start_with(tdb_bytes bytes, tdb_bytes prefix)
{
    return bytes.size >= prefix.size && memcmp(bytes.data, prefix.data, prefix.size) == 0;
}
