/* A buffer of elements to bytes and back, lossless to the bit. The encoder picks among a few
 * encodings from a sample; docs/format.md has their layouts. */
#pragma once

#include "codec/scale.h"

typedef struct tdb_encodable {
    tdb_dtype dtype;
    size_t count;
    size_t row; /* elements from one to the one above it; at most 1 without rows */
    /* Zstandard decodes several times slower than packing, so it must save a tenth of the bytes,
     * and at least this many. */
    size_t least_saving;
    bool read_in_parts; /* so that parts are worth checksums of their own */
    tdb_scales scales;  /* that real floats may have */
} tdb_encodable;

/* The room that tdb_encode() needs. */
size_t tdb_encode_bound(const tdb_encodable *run);

tdb_status tdb_encode(const tdb_encodable *run, const void *values, uint8_t *out, size_t *size);

/* Elements [first, end). */
typedef struct tdb_span {
    size_t first, end;
} tdb_span;

/* Whether decoding checks every byte that it uses, so that the caller need not. */
bool tdb_checks_its_parts(tdb_bytes in);

/* Decode into `values`, which has room for all `count` elements. With `wanted`, only some may be
 * written, and it is widened to say which. Bytes that no encoder made give TDB_ECORRUPT or
 * meaningless values, and never a stray access. */
tdb_status tdb_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted, void *values);
