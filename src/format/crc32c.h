/* The CRC of Castagnoli, as in RFC 3720. */
#pragma once

#include "base/bytes.h"
#include "kernel/isa.h"

typedef uint32_t (*const tdb_crc_kernel)(tdb_bytes bytes);
TDB_ISA_DECLARE(tdb_crc_kernel, tdb_crc32c_kernel);

static inline uint32_t tdb_crc32c(tdb_bytes bytes)
{
    return (*TDB_ISA_PICK(tdb_crc32c_kernel))(bytes);
}
