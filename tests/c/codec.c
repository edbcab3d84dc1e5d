/* The codec is lossless, makes the same bytes on every instruction set, and survives any input. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/codec.h"
#include "codec/lanes.h"
#include "kernel/kernel.h"
#include "same_bits.h"

TestSuite(codec, .timeout = 120);

enum { MOST = 20000, TEXTURES = 12 };

static double sample(int texture, size_t i, size_t row, uint64_t *seed)
{
    double noise = (double)(next_random(seed) >> 11) * 0x1p-53;
    const float wave = (float)sin((double)(i % row) / 9); /* a double's last bit is the libm's */
    double smooth = 50 + 40.0 * wave + (double)i / (double)row;
    switch (texture) {
    case 0: return 7;
    case 1: return smooth;
    case 2: return smooth + noise;
    case 3: return noise < 0.3 ? NAN : round(smooth);
    case 4: return noise - 0.5;
    case 5: return floor(noise * 4) * 1024;
    case 6: return i / 5000 % 2 ? 1e20 : -smooth;
    case 7: return round(100 * (smooth + noise)) / 100;
    case 8: return noise < 0.1 ? NAN : round(9 * noise - 3) / 3;
    case 9: return i % 1000 / 90 == 4 || noise < 0.002 ? NAN : smooth + noise * noise * noise;
    default: return noise < 0.01 ? -0.0 : (double)i * 1e9;
    }
}

typedef struct specimen {
    tdb_encodable run;
    char *values;
    uint8_t *encoded;
    size_t size;
} specimen;

/* Floats on the grids of two tolerances in turn, but for a few. */
static void put_on_scales(specimen *s, uint64_t *seed)
{
    static tdb_scale scales[2];
    const size_t size = tdb_dtype_size(s->run.dtype), piece = 1 + next_random(seed) % 6000;
    const double tolerance = ldexp(0.3, -(int)(next_random(seed) % 14));
    for (size_t at = 0, turn = 0; at < s->run.count; at += piece + next_random(seed) % 2, turn++) {
        const tdb_schema schema = {s->run.dtype,
                                   .tolerance = turn % 2 ? tolerance : 1.3 * tolerance};
        scales[turn % 2] = tdb_tolerance_scale(&schema);
        s->run.scales = (tdb_scales){scales, turn ? 2 : 1};
        tdb_snap(&schema, tdb_min_size(piece, s->run.count - at), s->values + at * size,
                 s->values + at * size);
    }
}

static specimen make(uint64_t *seed)
{
    specimen s = {{1 + next_random(seed) % TDB_COMPLEX128}};
    const size_t most = next_random(seed) % 2 ? 300 : MOST;
    const size_t longest = next_random(seed) % 4 ? 100 : 3000;
    s.run.count = 1 + next_random(seed) % most;
    s.run.row = 1 + next_random(seed) % longest;
    s.run.read_in_parts = s.run.count % 2;
    size_t size = tdb_dtype_size(s.run.dtype);
    int texture = (int)(next_random(seed) % TEXTURES);
    s.values = malloc(s.run.count * size);
    for (size_t i = 0; i < s.run.count; i++) {
        double value = sample(texture, i, s.run.row, seed);
        tdb_scalar element = tdb_scalar_cast(s.run.dtype, TDB_FLOAT64, &value);
        uint64_t bits[2] = {next_random(seed) >> i / 64 % 64};
        bits[1] = next_random(seed);
        memcpy(s.values + i * size, texture == TEXTURES - 1 ? (void *)bits : &element, size);
    }
    if (tdb_dtype_kind(s.run.dtype) == TDB_KIND_FLOAT && next_random(seed) % 3)
        put_on_scales(&s, seed);
    s.encoded = malloc(tdb_encode_bound(&s.run));
    MUST(tdb_encode(&s.run, s.values, s.encoded, &s.size));
    s.encoded = realloc(s.encoded, s.size); /* so that a sanitizer sees any read past it */
    return s;
}

static void discard(specimen s)
{
    free(s.values);
    free(s.encoded);
}

Test(codec, any_span_comes_back_bit_for_bit)
{
    uint64_t seed = 1;
    unsigned tags = 0;
    for (int round = 0; round < 1500; round++) {
        specimen s = make(&seed);
        size_t size = tdb_dtype_size(s.run.dtype),
               first = round % 2 ? next_random(&seed) % s.run.count : 0;
        const tdb_span asked = {first, round % 2
                                           ? first + 1 + next_random(&seed) % (s.run.count - first)
                                           : s.run.count};
        tdb_span got = asked;
        char *decoded = malloc(s.run.count * size);
        MUST(tdb_decode(s.run.dtype, s.run.count, (tdb_bytes){s.encoded, s.size}, &got, decoded));
        cr_assert(got.first <= asked.first && asked.end <= got.end && got.end <= s.run.count);
        cr_assert(!memcmp(decoded + got.first * size, s.values + got.first * size,
                          (got.end - got.first) * size),
                  "round %d", round);
        cr_assert_leq(s.size, 1 + s.run.count * size);
        tags |= 1U << *s.encoded;
        free(decoded);
        discard(s);
    }
    cr_assert_eq(tags, 0xff, "some encoding was never chosen");
}

/* Of all that a store keeps of a chunk: its bytes, their checksum and its summary. */
static uint64_t digest_of_chunk(const void *seed)
{
    specimen s = make(&(uint64_t){*(const uint64_t *)seed});
    tdb_summary summary;
    tdb_summarize(s.run.dtype, s.run.count, s.values, &summary);
    const uint64_t of_bytes = tdb_checksum(s.encoded, s.size, 0);
    discard(s);
    return tdb_checksum(&summary, sizeof summary, of_bytes);
}

Test(codec, bytes_do_not_depend_on_the_instruction_set)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        char name[32];
        snprintf(name, sizeof name, "chunk %d", (int)seed);
        expect_same_bits(name, TDB_PORTABLE, digest_of_chunk, &seed);
    }
}

/* Of a segment whose groups take each width in turn, which must also come back. */
static uint64_t digest_of_widths(const void *lane_size)
{
    static _Alignas(uint64_t) uint8_t lanes[8 * TDB_SEGMENT], back[sizeof lanes],
        packed[2 * sizeof lanes];
    const size_t size = *(const size_t *)lane_size;
    const tdb_recipe recipe = {.predictor = TDB_PREDICT_LEFT, .lag = TDB_STRIDE};
    uint64_t seed = size, lane = 1;
    for (size_t i = 0; i < TDB_SEGMENT; i++) {
        const size_t width = i / TDB_GROUP % (8 * size + 1);
        lane += width ? (uint64_t)((int64_t)next_random(&seed) >> (64 - width)) : 0;
        tdb_put_le(lanes + i * size, lane, size);
    }
    const tdb_segment_kernels *kernels = &tdb_lane_kernels_for(size)->segments;
    const size_t length = (size_t)(kernels->pack(&recipe, TDB_SEGMENT, lanes, packed) - packed);
    cr_assert(
        kernels->unpack(&recipe, TDB_SEGMENT, TDB_SEGMENT, (tdb_bytes){packed, length}, back));
    cr_assert(!memcmp(back, lanes, TDB_SEGMENT * size));
    return tdb_checksum(packed, length, 0);
}

Test(codec, every_width_packs_alike)
{
    for (size_t size = 1; size <= 8; size *= 2) {
        char name[32];
        snprintf(name, sizeof name, "widths of %d bytes", (int)size);
        expect_same_bits(name, TDB_PORTABLE, digest_of_widths, &size);
    }
}

Test(codec, a_checked_part_is_right_or_refused)
{
    uint64_t seed = 3;
    int refused = 0, spared = 0;
    for (int round = 0; round < 3000; round++) {
        specimen s = make(&seed);
        size_t size = tdb_dtype_size(s.run.dtype), at = next_random(&seed) % s.run.count;
        s.encoded[next_random(&seed) % (round % 4 || s.size < 48 ? s.size : 48)] ^=
            (uint8_t)(1 + next_random(&seed) % 255);
        const tdb_bytes in = {s.encoded, s.size};
        char *decoded = malloc(s.run.count * size);
        if (tdb_checks_its_parts(in)) {
            tdb_span got = {at, at + 1};
            bool failed = tdb_decode(s.run.dtype, s.run.count, in, &got, decoded);
            *(failed ? &refused : &spared) += 1;
            cr_assert(failed || !memcmp(decoded + got.first * size, s.values + got.first * size,
                                        (got.end - got.first) * size));
        }
        free(decoded);
        discard(s);
    }
    cr_assert(refused > 20 && spared > 20, "%d refused, %d spared", refused, spared);
}

Test(codec, damaged_bytes_decode_or_are_refused)
{
    uint64_t seed = 2;
    int refused = 0;
    for (int round = 0; round < 1000; round++) {
        specimen s = make(&seed);
        char *decoded = malloc(s.run.count * tdb_dtype_size(s.run.dtype));
        s.encoded[next_random(&seed) % (s.size < 48 ? s.size : 48)] ^=
            (uint8_t)(1 + next_random(&seed) % 255);
        size_t size = round % 3 ? s.size : next_random(&seed) % s.size;
        tdb_status status =
            tdb_decode(s.run.dtype, s.run.count, (tdb_bytes){s.encoded, size}, NULL, decoded);
        cr_assert(status == TDB_OK || status == TDB_ECORRUPT || status == TDB_EFORMAT);
        refused += status != TDB_OK;
        free(decoded);
        discard(s);
    }
    cr_assert_gt(refused, 300);
}
