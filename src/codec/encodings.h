/* The encodings that compress. Their bytes follow the tag that codec.c writes. */
#pragma once

#include "codec/codec.h"
#include "codec/lanes.h"

/* Predicted and bit-packed, in segments that decode on their own. */
size_t tdb_packed_bound(size_t count, size_t lane_size);
size_t tdb_packed_encode(const tdb_lanes *lanes, uint8_t *out);

/* The same for lanes of 16 bits, in fewer bytes that take longer to decode. */
size_t tdb_rice_bound(size_t count);
size_t tdb_rice_encode(const tdb_lanes *lanes, uint8_t *out);

/* Put a checksum of each segment after `size` packed bytes. Returns the new size. */
size_t tdb_packed_add_checks(const tdb_lanes *lanes, uint8_t *packed, size_t size);

/* With `checked`, `in` ends in such checksums, and those of the wanted segments must match. */
bool tdb_packed_decode(size_t count, size_t lane_size, tdb_bytes in, bool checked, tdb_span *wanted,
                       void *lanes);

/* Zstandard over bytes or byte planes. Writes to `out` only if the result is at most `limit` bytes,
 * and otherwise sets *size to 0. */
tdb_status tdb_zstd_encode(const tdb_lanes *lanes, size_t limit, uint8_t *out, size_t *size);
tdb_status tdb_zstd_decode(size_t count, size_t lane_size, tdb_bytes in, void *lanes);

/* A table of the distinct values, and each element's place in it. *made is in scratch memory, and
 * empty if they are many or narrow. */
tdb_status tdb_indexed_encode(const tdb_encodable *run, const void *values, tdb_bytes *made);
tdb_status tdb_indexed_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted,
                              char *values);

/* Floats as whole numbers and the run's scales. *made is in scratch memory, and empty if they do
 * not fit. *strays is how many values it has to spell out. */
tdb_status tdb_scaled_encode(const tdb_encodable *run, const void *values, tdb_bytes *made,
                             size_t *strays);
tdb_status tdb_scaled_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted,
                             char *values);
tdb_bytes tdb_scaled_numbers(tdb_bytes in);
tdb_status tdb_scaled_list(tdb_bytes in, tdb_scales *scales);

/* codec.c, for the parts of a scaled run, which cannot be scaled again. Its numbers may be in Rice
 * codes, since they are so much smaller than their floats that a scan is quick all the same. */
tdb_status tdb_encode_numbers(const tdb_encodable *run, const void *values, uint8_t *out,
                              size_t *size);
tdb_status tdb_decode_plain(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *span,
                            char *values);
