#include "format/crc32c.h"

#ifdef __SSE4_2__
#include <nmmintrin.h>
#endif

#define BIT(crc) ((crc) >> 1 ^ ((crc)&1) * UINT32_C(0x82f63b78))
#define NIBBLE(crc) BIT(BIT(BIT(BIT(crc))))
#define FOUR(n) NIBBLE(n), NIBBLE((n) + 1), NIBBLE((n) + 2), NIBBLE((n) + 3)

static uint32_t crc32c(tdb_bytes bytes)
{
    static const uint32_t table[16] = {FOUR(0U), FOUR(4U), FOUR(8U), FOUR(12U)};
    uint32_t crc = UINT32_MAX;
    size_t i = 0;
#ifdef __SSE4_2__
    for (; i + 8 <= bytes.size; i += 8)
        crc = (uint32_t)_mm_crc32_u64(crc, tdb_load_le(bytes.data + i, 8));
#endif
    for (; i < bytes.size; i++) {
        crc ^= bytes.data[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

tdb_crc_kernel TDB_ISA_NAME(tdb_crc32c_kernel) = crc32c;
