/* Chooses among the encodings, and names the choice in the first byte. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "codec/encodings.h"
#include "kernel/kernel.h"

typedef enum tag {
    TAG_RAW,
    TAG_CONSTANT,
    TAG_PACKED,
    TAG_ZSTD,
    TAG_CHECKED,
    TAG_SCALED,
    TAG_NARROWED,
    TAG_INDEXED
} tag;

enum { TOO_SHORT_TO_COMPRESS = 64, WORTH_CHECKS = 8 << 10 };

/* A complex number is two lanes. */
static size_t lane_size_of(tdb_dtype dtype)
{
    return tdb_dtype_size(tdb_real_dtype(dtype));
}

size_t tdb_encode_bound(const tdb_encodable *run)
{
    size_t lane_size = lane_size_of(run->dtype);
    return 1 + tdb_packed_bound(run->count * tdb_dtype_size(run->dtype) / lane_size, lane_size);
}

/* Short rows are predicted from several rows up, and rows too long for a segment from nearby. */
static size_t choose_lag(size_t row)
{
    if (row <= 2 || row > TDB_SEGMENT / 2)
        return 2UL * TDB_STRIDE;
    return (TDB_STRIDE + row - 1) / row * row;
}

/* Rice codes decode more slowly than packs, so they must save a little. */
static tdb_status try_rice(const tdb_lanes *lanes, uint8_t *packed, size_t *size)
{
    uint8_t *room = tdb_scratch(tdb_rice_bound(lanes->count));
    if (!room)
        return TDB_ENOMEM;
    const size_t coded = tdb_rice_encode(lanes, room);
    if (coded < *size - *size / 32)
        memcpy(packed, room, *size = coded);
    return TDB_OK;
}

/* Zstandard takes several times as long for each lane. To repay that it must save a share of `size`
 * and a bit for each lane, or else half. Rice codes are slower than packs, so it needs less. */
static size_t zstd_must_save(const tdb_lanes *lanes, bool with_rice, size_t size)
{
    const size_t of_lanes = tdb_min_size(lanes->count / 8, size / 2);
    return with_rice ? size / 16 : size / 10 > of_lanes ? size / 10 : of_lanes;
}

/* Leaves *size alone if no encoding beats it. */
static tdb_status compress(const tdb_encodable *run, bool with_rice, const void *values,
                           uint8_t *out, size_t *size)
{
    size_t lane_size = lane_size_of(run->dtype), parts = tdb_dtype_size(run->dtype) / lane_size;
    tdb_lanes lanes = {values, run->count * parts, lane_size, choose_lag(run->row * parts),
                       tdb_is_inexact(run->dtype)};
    size_t packed = tdb_packed_encode(&lanes, out + 1), squeezed = 0;
    if (with_rice)
        TDB_TRY(try_rice(&lanes, out + 1, &packed));
    if (packed < *size - *size / 32) {
        *out = TAG_PACKED;
        *size = packed;
    }
    const size_t share = zstd_must_save(&lanes, with_rice, *size);
    const size_t saving = share > run->least_saving ? share : run->least_saving;
    if (saving < *size)
        TDB_TRY(tdb_zstd_encode(&lanes, *size - saving, out + 1, &squeezed));
    tdb_bytes indexed = {0};
    if (squeezed) /* so values may repeat */
        TDB_TRY(tdb_indexed_encode(run, values, &indexed));
    if (indexed.size && indexed.size < tdb_min_size(squeezed + squeezed / 9, *size)) {
        *out = TAG_INDEXED;
        memcpy(out + 1, indexed.data, *size = indexed.size);
    } else if (squeezed) {
        *out = TAG_ZSTD;
        *size = squeezed;
    } else if (*out == TAG_PACKED && run->read_in_parts && packed >= WORTH_CHECKS) {
        *out = TAG_CHECKED;
        *size = tdb_packed_add_checks(&lanes, out + 1, packed);
    }
    return TDB_OK;
}

static bool is_constant(const tdb_encodable *run, const char *values)
{
    const size_t element = tdb_dtype_size(run->dtype);
    return run->count > 1 && !memcmp(values, values + element, (run->count - 1) * element);
}

static tdb_status encode_plain(const tdb_encodable *run, bool with_rice, const void *values,
                               uint8_t *out, size_t *size)
{
    size_t element = tdb_dtype_size(run->dtype), body = run->count * element;
    *out = TAG_RAW;
    if (is_constant(run, values)) {
        *out = TAG_CONSTANT;
        body = element;
    } else if (body > TOO_SHORT_TO_COMPRESS) {
        TDB_TRY(compress(run, with_rice, values, out, &body));
    }
    if (*out == TAG_RAW || *out == TAG_CONSTANT)
        memcpy(out + 1, values, body);
    *size = 1 + body;
    return TDB_OK;
}

tdb_status tdb_encode_numbers(const tdb_encodable *run, const void *values, uint8_t *out,
                              size_t *size)
{
    return encode_plain(run, run->dtype == TDB_UINT16, values, out, size);
}

/* Whether each float64 is a float32 that every processor widens to the same bits, in any mode:
 * neither subnormal nor a signalling NaN. */
static bool were_float32(size_t count, const uint64_t *bits)
{
    enum { BLOCK = 256, LEAST = (1023 - 126) << 20, MOST = ((1023 + 128) << 20) - 1 };
    enum { INFINITE = 0x7ff << 20, QUIET_NAN = 0xfff << 19 };
    for (size_t first = 0; first < count; first += BLOCK) {
        uint32_t wrong = 0;
        for (size_t i = first; i < tdb_min_size(first + BLOCK, count); i++) {
            const uint32_t low = (uint32_t)bits[i];
            const int32_t high = (int32_t)(bits[i] >> 32) & INT32_MAX;
            const bool is_bare = (low == 0) & ((high == 0) | (high == INFINITE));
            wrong |=
                low << 3 | !(((high >= LEAST) & (high <= MOST)) | (high >= QUIET_NAN) | is_bare);
        }
        if (wrong)
            return false;
    }
    return true;
}

/* A float32 that was a decimal is none as a float64, and would pack badly. */
static tdb_status encode_narrowest(const tdb_encodable *run, const void *values, uint8_t *out,
                                   size_t *size)
{
    if (run->dtype != TDB_FLOAT64 || run->count * sizeof(float) <= TOO_SHORT_TO_COMPRESS ||
        is_constant(run, values) || !were_float32(run->count, values))
        return encode_plain(run, false, values, out, size);
    tdb_encodable narrow = *run;
    float *floats = tdb_scratch(run->count * sizeof *floats);
    if (!floats)
        return TDB_ENOMEM;
    narrow.dtype = TDB_FLOAT32;
    tdb_cast_kernel(TDB_FLOAT32, TDB_FLOAT64)(run->count, floats, values, NULL);
    *out = TAG_NARROWED;
    TDB_TRY(encode_plain(&narrow, false, floats, out + 1, size));
    ++*size;
    return TDB_OK;
}

/* Scales win unless their head weighs much: in a short run, or with many strays. */
static tdb_status encode(const tdb_encodable *run, const void *values, uint8_t *out, size_t *size)
{
    enum { SHORT = 1024 };
    const size_t raw = run->count * tdb_dtype_size(run->dtype);
    tdb_bytes scaled = {0};
    size_t strays = 0;
    if (run->scales.count && tdb_dtype_kind(run->dtype) == TDB_KIND_FLOAT &&
        raw > TOO_SHORT_TO_COMPRESS && !is_constant(run, values))
        TDB_TRY(tdb_scaled_encode(run, values, &scaled, &strays));
    *size = SIZE_MAX;
    if (scaled.size < SHORT || scaled.size > raw / 2 || strays > run->count / 64)
        TDB_TRY(encode_narrowest(run, values, out, size));
    if (scaled.size && 1 + scaled.size < *size) {
        *out = TAG_SCALED;
        memcpy(out + 1, scaled.data, scaled.size);
        *size = 1 + scaled.size;
    }
    return TDB_OK;
}

tdb_status tdb_encode(const tdb_encodable *run, const void *values, uint8_t *out, size_t *size)
{
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = encode(run, values, out, size);
    tdb_scratch_release(mark);
    return status;
}

/* Takes the tag if it is that one. */
static bool take_tag(tdb_bytes *in, tag wanted)
{
    return in->size && *in->data == wanted && tdb_take_bytes(in, 1);
}

tdb_status tdb_scales_extend(tdb_scales *scales, tdb_bytes encoded)
{
    return take_tag(&encoded, TAG_SCALED) ? tdb_scaled_list(encoded, scales) : TDB_OK;
}

bool tdb_checks_its_parts(tdb_bytes in)
{
    take_tag(&in, TAG_NARROWED);
    in = take_tag(&in, TAG_SCALED) ? tdb_scaled_numbers(in) : in;
    return tdb_take_le(&in, 1) == TAG_CHECKED;
}

static tdb_status decode_narrowed(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *span,
                                  double *values)
{
    if (dtype != TDB_FLOAT64)
        return TDB_ECORRUPT;
    float *floats = tdb_scratch(count * sizeof *floats);
    TDB_TRY(floats ? tdb_decode_plain(TDB_FLOAT32, count, in, span, (char *)floats) : TDB_ENOMEM);
    tdb_cast_kernel(TDB_FLOAT64, TDB_FLOAT32)(span->end - span->first, values + span->first,
                                              floats + span->first, NULL);
    return TDB_OK;
}

tdb_status tdb_decode_plain(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *span,
                            char *values)
{
    size_t element = tdb_dtype_size(dtype), lane_size = lane_size_of(dtype);
    size_t parts = element / lane_size, length = span->end - span->first;
    tdb_span lanes = {span->first * parts, span->end * parts};
    const uint64_t encoding = tdb_take_le(&in, 1);
    switch (encoding) {
    case TAG_RAW:
        if (!in.data || in.size != count * element)
            return TDB_ECORRUPT;
        memcpy(values + span->first * element, in.data + span->first * element, length * element);
        return TDB_OK;
    case TAG_CONSTANT:
        if (in.size != element)
            return TDB_ECORRUPT;
        tdb_fill_flat(length, element, values + span->first * element, in.data);
        return TDB_OK;
    case TAG_PACKED:
    case TAG_CHECKED:
        if (!tdb_packed_decode(count * parts, lane_size, in, encoding == TAG_CHECKED, &lanes,
                               values))
            return TDB_ECORRUPT;
        *span = (tdb_span){lanes.first / parts, lanes.end / parts};
        return TDB_OK;
    case TAG_ZSTD:
        *span = (tdb_span){0, count};
        return tdb_zstd_decode(count * parts, lane_size, in, values);
    case TAG_NARROWED: return decode_narrowed(dtype, count, in, span, (double *)values);
    case TAG_INDEXED: return tdb_indexed_decode(dtype, count, in, span, values);
    case TAG_SCALED: return TDB_ECORRUPT;
    default: /* the payload's checksum holds, so this is a later release's and not damage */
        return in.data ? TDB_FAIL(TDB_EFORMAT,
                                  "it has encoding %u, which this tensordb does not know; upgrade "
                                  "tensordb to read it",
                                  (unsigned)encoding)
                       : TDB_ECORRUPT;
    }
}

tdb_status tdb_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted, void *values)
{
    tdb_span all = {0, count};
    tdb_arena_mark mark = tdb_scratch_mark();
    wanted = wanted ? wanted : &all;
    tdb_status status = take_tag(&in, TAG_SCALED)
                            ? tdb_scaled_decode(dtype, count, in, wanted, values)
                            : tdb_decode_plain(dtype, count, in, wanted, values);
    tdb_scratch_release(mark);
    return status == TDB_ECORRUPT ? TDB_DAMAGED("its values are malformed or fail a checksum")
                                  : status;
}
