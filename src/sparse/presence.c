#include "sparse/presence.h"

#include "base/memory.h"
#include "base/shape.h"

/* A twelfth of the other bytes, and what the record would then leave unused of its last page in the
 * file. A Bloom filter of that size admits about a quarter of the columns that are absent. */
static size_t affordable(size_t others)
{
    enum { SHARE = 12, FILE_PAGE = 4096, RECORD_HEAD = 24 };
    const size_t least = others / SHARE;
    const size_t unused = -(RECORD_HEAD + others + least) % FILE_PAGE;
    return tdb_min_size(least + unused, tdb_presence_bound(others));
}

typedef struct probes {
    size_t first, second;
} probes;

/* Two bits among `bits`, of which there are fewer than 2^32. */
static probes hashed(uint64_t place, size_t bits)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15), spread = place * golden;
    const uint64_t hash = (spread ^ spread >> 32) * golden;
    return (probes){(hash >> 32) * bits >> 32, (hash & UINT32_MAX) * bits >> 32};
}

/* Each byte of a word that is 0 or 1 becomes a bit of its top byte. Returns how many are set. */
static size_t pack_flags(size_t size, const uint8_t *flags, uint8_t *out)
{
    size_t set = 0;
    for (size_t i = 0; i < size; i++) {
        const uint64_t eight = tdb_load_le(flags + 8 * i, 8);
        out[i] = (uint8_t)(eight * UINT64_C(0x0102040810204080) >> 56);
        set += eight * UINT64_C(0x0101010101010101) >> 56;
    }
    return set;
}

tdb_status tdb_presence_make(size_t count, const int64_t *at, tdb_ring ring, size_t others,
                             uint8_t *out, size_t *size)
{
    const bool exact = (ring.length + 7) / 8 <= affordable(others);
    *size = exact ? (ring.length + 7) / 8 : affordable(others);
    const size_t bits = 8 * *size;
    uint8_t *flags = tdb_scratch(bits); /* unlike a bit, one is set without a read */
    if (!flags)
        return TDB_ENOMEM;
    memset(flags, 0, bits);
    if (exact) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            flags[at[i] - ring.low] = 1;
    } else {
        for (size_t i = 0; i < count; i++) {
            const probes p = hashed((uint64_t)(at[i] - ring.low), bits);
            flags[p.first] = flags[p.second] = 1;
        }
    }
    if (3 * pack_flags(*size, flags, out) > 2 * (exact ? ring.length : bits))
        *size = 0;
    return TDB_OK;
}

static bool has_bit(tdb_bytes bytes, size_t bit)
{
    return bytes.data[bit / 8] >> bit % 8 & 1;
}

bool tdb_presence_admits(tdb_bytes presence, tdb_ring ring, int64_t coordinate)
{
    const uint64_t place = (uint64_t)(coordinate - ring.low), bits = 8 * presence.size;
    if (place >= ring.length || !bits)
        return place < ring.length;
    const probes p = bits >= ring.length ? (probes){place, place} : hashed(place, bits);
    return has_bit(presence, p.first) && has_bit(presence, p.second);
}
