/* The two encodings that compress. Their bytes follow the tag that codec.c writes. */
#pragma once

#include "codec/codec.h"
#include "codec/lanes.h"

/* Predicted and bit-packed, in segments that decode on their own. */
size_t tdb_packed_bound(size_t count, size_t lane_size);
size_t tdb_packed_encode(const tdb_lanes *lanes, uint8_t *out);

/* Put a checksum of each segment after `size` packed bytes. Returns the new size. */
size_t tdb_packed_add_checks(const tdb_lanes *lanes, uint8_t *packed, size_t size);

/* With `checked`, `in` ends in such checksums, and those of the wanted segments must match. */
bool tdb_packed_decode(size_t count, size_t lane_size, tdb_bytes in, bool checked, tdb_span *wanted,
                       void *lanes);

/* Zstandard over bytes or byte planes. Writes to `out` only if the result is at most `limit` bytes,
 * and otherwise sets *size to 0. */
tdb_status tdb_zstd_encode(const tdb_lanes *lanes, size_t limit, uint8_t *out, size_t *size);
tdb_status tdb_zstd_decode(size_t count, size_t lane_size, tdb_bytes in, void *lanes);
