/* The system's xxHash, inlined so that it gets each instruction set. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kernel/isa/tables.h"

uint64_t TDB_ISA_NAME(tdb_xxh3)(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}
