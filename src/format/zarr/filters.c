/* Checksums, and numcodecs' filters, which are undone with the arithmetic that NumPy uses there. */
#include <libdeflate.h>

#include "format/crc32c.h"
#include "format/subprocess/chunks.h"
#include "format/zarr/codecs.h"
#include "kernel/kernel.h"

enum { CHECKSUM_SIZE = 4, STRIP = 1024 };

static tdb_status configure_checksum(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    const char *location = tdb_zarr_string(settings, "location");
    stage->at_start =
        *location ? !strcmp(location, "start") : strcmp(stage->codec->name, "crc32c") != 0;
    *size = *size == TDB_ZARR_ANY_SIZE ? *size : tdb_plus(*size, CHECKSUM_SIZE);
    return TDB_OK;
}

static uint32_t checksum_of(const char *name, tdb_bytes bytes)
{
    return !strcmp(name, "crc32c")  ? tdb_crc32c(bytes)
           : !strcmp(name, "crc32") ? libdeflate_crc32(0, bytes.data, bytes.size)
                                    : libdeflate_adler32(1, bytes.data, bytes.size);
}

static tdb_status check(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    tdb_bytes *bytes = &flow->bytes;
    if (bytes->size < CHECKSUM_SIZE)
        return TDB_FAIL(TDB_EFORMAT, "it is cut off");
    const uint64_t expected =
        stage->at_start ? tdb_take_le(bytes, CHECKSUM_SIZE)
                        : tdb_load_le(bytes->data + (bytes->size -= CHECKSUM_SIZE), CHECKSUM_SIZE);
    return checksum_of(stage->codec->name, *bytes) == expected
               ? TDB_OK
               : TDB_FAIL(TDB_EFORMAT, "its %s checksum is wrong", stage->codec->name);
}

static tdb_status configure_shuffle(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    const json_t *width = json_object_get(settings, "elementsize");
    (void)size;
    stage->width = width ? (size_t)tdb_max(json_integer_value(width), 1) : 4;
    return TDB_OK;
}

static tdb_status unshuffle(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    uint8_t *out;
    if (flow->bytes.size % stage->width)
        return TDB_FAIL(TDB_EFORMAT, "its shuffled data is not whole elements");
    TDB_TRY(tdb_zarr_output(stage, flow, flow->bytes.size, &out));
    tdb_unshuffle(stage->width, flow->bytes.size / stage->width, out, flow->bytes.data);
    flow->bytes.data = out;
    return TDB_OK;
}

static tdb_status configure_bits(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    (void)stage, (void)settings;
    *size = *size == TDB_ZARR_ANY_SIZE ? *size : 1 + tdb_ceil_div(*size, 8);
    return TDB_OK;
}

/* The first byte counts the bits that pad the last. */
static tdb_status unpack_bits(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    tdb_bytes in = flow->bytes;
    const size_t padding = tdb_take_le(&in, 1), count = in.size * 8 - padding;
    uint8_t *out;
    if (!in.data || padding > in.size * 8)
        return TDB_FAIL(TDB_EFORMAT, "its packed bits are damaged");
    TDB_TRY(tdb_zarr_output(stage, flow, count, &out));
    for (size_t i = 0; i < count; i++)
        out[i] = in.data[i / 8] >> (7 - i % 8) & 1;
    flow->bytes = (tdb_bytes){out, count};
    return TDB_OK;
}

/* ---- Filters from numbers to numbers ---- */

static bool is_real(const tdb_zarr_type *type)
{
    return type->dtype >= TDB_INT8 && type->dtype <= TDB_FLOAT64;
}

static tdb_status configure_types(tdb_zarr_stage *stage, const json_t *plain, const json_t *coded,
                                  int64_t *size)
{
    TDB_TRY(tdb_zarr_type_parse(plain, &stage->plain));
    TDB_TRY(tdb_zarr_type_parse(coded && !json_is_null(coded) ? coded : plain, &stage->coded));
    if (!is_real(&stage->plain) || !is_real(&stage->coded))
        return TDB_FAIL(TDB_ETYPE, "needs the codec '%s' for other cells than real numbers",
                        stage->codec->name);
    if (*size != TDB_ZARR_ANY_SIZE)
        *size = tdb_times(*size / (int64_t)stage->plain.size, (int64_t)stage->coded.size);
    return TDB_OK;
}

static tdb_status configure_cast(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    return configure_types(stage, json_object_get(settings, "decode_dtype"),
                           json_object_get(settings, "encode_dtype"), size);
}

static tdb_status configure_numbers(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    return configure_types(stage, json_object_get(settings, "dtype"),
                           json_object_get(settings, "astype"), size);
}

static tdb_status configure_delta(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    TDB_TRY(configure_numbers(stage, settings, size));
    return tdb_is_half(stage->plain.dtype)
               ? TDB_FAIL(TDB_ETYPE, "needs the codec 'delta' for 16-bit floats")
               : TDB_OK;
}

static tdb_status configure_scale(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    const json_t *scale = json_object_get(settings, "scale"),
                 *offset = json_object_get(settings, "offset");
    stage->scale = json_number_value(scale);
    stage->offset = json_number_value(offset);
    return json_is_number(scale) && json_is_number(offset)
               ? configure_numbers(stage, settings, size)
               : TDB_FAIL(TDB_EFORMAT, "its codec 'fixedscaleoffset' lacks a scale or an offset");
}

/* Turns a strip of coded numbers into plain ones. `carry` starts as zero. */
typedef void strip_fn(const tdb_zarr_stage *stage, size_t count, void *out, void *in,
                      tdb_scalar *carry);

static tdb_status convert(const tdb_zarr_stage *stage, tdb_zarr_flow *flow, strip_fn *step)
{
    const size_t from = stage->coded.size, to = stage->plain.size, count = flow->bytes.size / from;
    tdb_scalar carry = {0};
    uint64_t strip[STRIP];
    uint8_t *out;
    TDB_TRY(tdb_zarr_output(stage, flow, count * to, &out));
    for (size_t at = 0; at < count; at += STRIP) {
        const size_t length = tdb_min_size(count - at, STRIP);
        memcpy(strip, flow->bytes.data + at * from, length * from);
        tdb_zarr_swap(&stage->coded, strip, length);
        step(stage, length, out + at * to, strip, &carry);
        tdb_zarr_swap(&stage->plain, out + at * to, length);
    }
    flow->bytes = (tdb_bytes){out, count * to};
    return TDB_OK;
}

static void cast(tdb_dtype to, tdb_dtype from, size_t count, void *out, const void *in)
{
    if (to == from)
        memcpy(out, in, count * tdb_dtype_size(to));
    else
        tdb_cast_kernel(to, from)(count, out, in, NULL);
}

static void cast_strip(const tdb_zarr_stage *stage, size_t count, void *out, void *in,
                       tdb_scalar *carry)
{
    (void)carry;
    cast(stage->plain.dtype, stage->coded.dtype, count, out, in);
}

#define ACCUMULATE(type, total)        \
    for (size_t i = 0; i < count; i++) \
    ((type *)out)[i] = (total) = (type)((total) + ((type *)out)[i])

static void sum_strip(const tdb_zarr_stage *stage, size_t count, void *out, void *in,
                      tdb_scalar *carry)
{
    const tdb_dtype dtype = stage->plain.dtype;
    tdb_scalar total = *carry;
    cast_strip(stage, count, out, in, NULL);
    switch (tdb_is_inexact(dtype) ? dtype : tdb_integer_dtype(stage->plain.size, false)) {
    case TDB_UINT8: ACCUMULATE(uint8_t, total.u8); break;
    case TDB_UINT16: ACCUMULATE(uint16_t, total.u16); break;
    case TDB_UINT32: ACCUMULATE(uint32_t, total.u32); break;
    case TDB_UINT64: ACCUMULATE(uint64_t, total.u64); break;
    case TDB_FLOAT32: ACCUMULATE(float, total.f32); break;
    default: ACCUMULATE(double, total.f64);
    }
    *carry = total;
}

/* Integers are divided as float64, and floats in their own dtype. */
static void scale_strip(const tdb_zarr_stage *stage, size_t count, void *out, void *in,
                        tdb_scalar *carry)
{
    const tdb_dtype coded = stage->coded.dtype, own = tdb_is_inexact(coded) ? coded : TDB_FLOAT64;
    double real[STRIP], terms[] = {stage->scale, stage->offset};
    (void)carry;
    cast(TDB_FLOAT64, coded, count, real, in);
    cast(own, TDB_FLOAT64, TDB_COUNT_OF(terms), in, terms);
    cast(TDB_FLOAT64, own, TDB_COUNT_OF(terms), terms, in);
    for (size_t i = 0; i < count; i++)
        real[i] /= terms[0];
    cast(own, TDB_FLOAT64, count, in, real);
    cast(TDB_FLOAT64, own, count, real, in);
    for (size_t i = 0; i < count; i++)
        real[i] += terms[1];
    cast(own, TDB_FLOAT64, count, in, real);
    cast(stage->plain.dtype, own, count, out, in);
}

static tdb_status undo_cast(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    return convert(stage, flow, cast_strip);
}

static tdb_status undo_delta(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    return convert(stage, flow, sum_strip);
}

static tdb_status undo_scale(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    return convert(stage, flow, scale_strip);
}

const tdb_zarr_codec tdb_zarr_filters[] = {
    {"crc32c", configure_checksum, check},
    {"crc32", configure_checksum, check},
    {"adler32", configure_checksum, check},
    {"shuffle", configure_shuffle, unshuffle},
    {"packbits", configure_bits, unpack_bits, .mixes_cells = true},
    {"delta", configure_delta, undo_delta, .mixes_cells = true},
    {"fixedscaleoffset", configure_scale, undo_scale},
    {"astype", configure_cast, undo_cast},
    {"quantize", configure_numbers, undo_cast},
    {"bitround"},
    {NULL}};
