/* The decoder, on bytes from nowhere and on true encodings with one byte changed. */
#include "codec/codec.h"

#include <math.h>
#include <stdlib.h>

#include "fuzz.h"
#include "kernel/kernel.h"

/* The checksum of a scaled run's head would keep every change from its parser. */
static void mend_checksum(uint8_t *bytes, size_t size)
{
    enum { TAG_SCALED = 5, HEAD = 1 + 4 + 8 };
    if (size >= HEAD && *bytes == TAG_SCALED && tdb_load_le(bytes + 1, 4) <= size - HEAD)
        tdb_put_le(bytes + 1 + 4, tdb_checksum(bytes + HEAD, tdb_load_le(bytes + 1, 4), 0), 8);
}

/* Both buffers have their exact size, so that a sanitizer sees any step past them. */
static bool decode(const tdb_encodable *run, tdb_bytes in, tdb_span span, const uint8_t *expected)
{
    const size_t element = tdb_dtype_size(run->dtype);
    uint8_t *copy = malloc(in.size), *values = malloc(run->count * element);
    memcpy(copy, in.data, in.size);
    mend_checksum(copy, in.size);
    tdb_status status =
        tdb_decode(run->dtype, run->count, (tdb_bytes){copy, in.size}, &span, values);
    if (expected &&
        (status || memcmp(values + span.first * element, expected + span.first * element,
                          (span.end - span.first) * element) != 0))
        abort();
    free(copy);
    free(values);
    return !status;
}

/* Bytes from nowhere seldom lie on a scale, so these values are a walk with the bytes as its steps.
 * A few bytes stand for a hole, a stray value, or a change of scale. */
static void walk_on_scales(tdb_encodable *run, tdb_bytes steps, uint8_t *values)
{
    static tdb_scale scales[] = {{0.25, 0, true}, {0.0013, 271.7, false}};
    const size_t size = tdb_dtype_size(run->dtype);
    int32_t whole = 0;
    run->scales = (tdb_scales){scales, 2};
    for (size_t i = 0, which = 0; i < run->count; i++) {
        const int8_t step = (int8_t)steps.data[i % steps.size];
        whole += step < -120 ? 0 : step > 120 ? step * 100 : step;
        which ^= step == -126;
        const double on_scale = whole * scales[which].factor + scales[which].offset;
        const double value = step == -128 ? NAN : step == -127 ? (double)i / 7 : on_scale;
        const tdb_scalar element = tdb_scalar_cast(run->dtype, TDB_FLOAT64, &value);
        memcpy(values + i * size, &element, size);
    }
}

static void encode_and_spoil(tdb_encodable *run, tdb_bytes pattern, tdb_span span, uint64_t spoil)
{
    size_t size = run->count * tdb_dtype_size(run->dtype), encoded;
    uint8_t *values = malloc(size), *bytes = malloc(tdb_encode_bound(run));
    for (size_t at = 0; at < size; at += pattern.size)
        memcpy(values + at, pattern.data, size - at < pattern.size ? size - at : pattern.size);
    if (tdb_dtype_kind(run->dtype) == TDB_KIND_FLOAT && run->count % 4 < 2)
        walk_on_scales(run, pattern, values);
    if (tdb_encode(run, values, bytes, &encoded))
        abort();
    fuzz_accepted = decode(run, (tdb_bytes){bytes, encoded}, span, values);
    bytes[(spoil >> 8) % encoded] ^= (uint8_t)spoil;
    decode(run, (tdb_bytes){bytes, encoded}, span, NULL);
    free(values);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tdb_bytes in = {data, size};
    tdb_encodable run = {.dtype =
                             (tdb_dtype)(TDB_INT8 + tdb_take_le(&in, 1) % (TDB_COMPLEX128 - 1))};
    run.count = 1 + tdb_take_le(&in, 2) % 10000;
    run.row = tdb_take_le(&in, 1);
    run.read_in_parts = run.count % 2;
    run.least_saving = tdb_take_le(&in, 1) & 1 ? SIZE_MAX : 0;
    tdb_span span = {.first = tdb_take_le(&in, 2) % run.count};
    span.end = run.count - tdb_take_le(&in, 2) % (run.count - span.first);
    uint64_t spoil = tdb_take_le(&in, 3);
    if (in.size && spoil & 1 << 23)
        encode_and_spoil(&run, in, span, spoil & ~(1U << 23));
    else if (in.size)
        fuzz_accepted = decode(&run, in, span, NULL);
    return 0;
}
