/* The packed encoding: chooses a recipe from a sample, and keeps the table of segments. */
#include <math.h>

#include "base/memory.h"
#include "base/shape.h"
#include "codec/encodings.h"
#include "kernel/kernel.h"

enum { WINDOWS = 3, WINDOW = 384, PROBES = 128, DIVISOR_PROBES = 24, HEADER = 1 + 2 + 8 };
enum { CHECK = 8 };

static size_t segments_in(size_t count)
{
    return (count + TDB_SEGMENT - 1) / TDB_SEGMENT;
}

static size_t segment_length(size_t count, size_t segment)
{
    return tdb_min_size(count - segment * TDB_SEGMENT, TDB_SEGMENT);
}

size_t tdb_packed_bound(size_t count, size_t lane_size)
{
    return HEADER + segments_in(count) * (4 + CHECK + TDB_SEGMENT_OVERHEAD) + count * lane_size +
           TDB_OVERRUN;
}

/* The commonest of some scattered lanes, if it is common enough to be worth a bitmap. */
static bool find_dominant(const tdb_lanes *lanes, uint64_t *dominant)
{
    uint64_t seen[2 * PROBES];
    uint8_t times[2 * PROBES] = {0}, most = 0;
    uint32_t position = 0;
    const int64_t probes = tdb_min(PROBES, (int64_t)lanes->count / 4);
    for (int probe = 0; probe < probes; probe++) {
        position += 0x9e3779b9U; /* the golden ratio falls in step with no row length */
        size_t at = (size_t)((uint64_t)position * lanes->count >> 32);
        uint64_t lane = 0;
        for (size_t k = 0; k < lanes->size; k++)
            lane = lane | (uint64_t)lanes->data[at * lanes->size + k] << 8 * k;
        uint8_t slot = (uint8_t)(lane * UINT64_C(0x9e3779b97f4a7c15) >> 56);
        while (times[slot] && seen[slot] != lane)
            slot++;
        seen[slot] = lane;
        if (++times[slot] > most) {
            most = times[slot];
            *dominant = lane;
        }
    }
    return most >= 3;
}

/* Whether some scattered floats are all NaN, or whole numbers over this divisor. */
static bool divides(const tdb_lanes *lanes, const tdb_recipe *recipe, double divisor)
{
    for (size_t probe = 0; probe < DIVISOR_PROBES; probe++) {
        const uint8_t *at =
            lanes->data + (lanes->count - 1) * probe / (DIVISOR_PROBES - 1) * lanes->size;
        tdb_scalar lane = {.u64 = lanes->size == 4 ? tdb_load_le(at, 4) : tdb_load_le(at, 8)};
        double value = lanes->size == 4 ? lane.f32 : lane.f64, whole = rint(value * divisor);
        if (isnan(value) || (recipe->masked && lane.u64 == recipe->dominant))
            continue;
        if (lanes->size == 4 ? fabs(whole) > 0x1p21 || (float)whole / (float)divisor != lane.f32
                             : fabs(whole) > 0x1p48 || whole / divisor != value)
            return false;
    }
    return true;
}

/* Whole numbers, means of three, decimals, and bytes scaled to 1. */
static bool find_divisor(const tdb_lanes *lanes, tdb_recipe *recipe)
{
    static const int codes[] = {0, -3, 1, 2, -255, 3, 4, 5, 6, 7, 8, 9};
    for (size_t i = 0; lanes->size >= 4 && i < TDB_COUNT_OF(codes); i++)
        if (divides(lanes, recipe, tdb_divisor(codes[i]))) {
            recipe->divisor = codes[i];
            return true;
        }
    return false;
}

typedef struct search {
    const tdb_lanes *lanes;
    tdb_recipe best;
    size_t best_cost;
} search;

/* `handicap` is in eighths of a bit per lane: what slower decoding must win back. */
static void consider(search *s, tdb_recipe recipe, size_t handicap)
{
    const tdb_lanes *lanes = s->lanes;
    size_t first_row = recipe.lag < lanes->count / 2 ? recipe.lag : 0;
    size_t length = segment_length(tdb_min_size(lanes->count, first_row + WINDOW), 0);
    size_t windows = (size_t)tdb_min(WINDOWS, (int64_t)(lanes->count / length));
    size_t cost = handicap * windows * (length - first_row) / 8;
    for (size_t w = 0; w < windows && cost <= s->best_cost; w++) {
        size_t start = (lanes->count - length) * (3 * w + 1) / (3 * windows + 1);
        start -= start % recipe.lag;
        cost += tdb_lane_kernels_for(lanes->size)
                    ->cost(&recipe, length, first_row, lanes->data + start * lanes->size);
    }
    if (cost <= s->best_cost) {
        s->best = recipe;
        s->best_cost = cost;
    }
}

static void consider_forms(search *s, tdb_recipe recipe, int divisor)
{
    static const tdb_form forms[] = {TDB_FORM_ROTATED, TDB_FORM_FIXED, TDB_FORM_MIRRORED};
    recipe.divisor = divisor;
    for (size_t i = 0; i < TDB_COUNT_OF(forms) - !divisor; i++) {
        recipe.form = forms[i];
        consider(s, recipe, 2);
    }
}

/* The three choices are nearly independent, so each is made once. */
static tdb_recipe choose_recipe(const tdb_lanes *lanes)
{
    static const size_t handicaps[TDB_PREDICTOR_COUNT] = {
        [TDB_PREDICT_SMOOTH] = 3, [TDB_PREDICT_LEFT] = 3, [TDB_PREDICT_PLANE] = 4};
    search s = {lanes, {.lag = lanes->lag}, SIZE_MAX};
    tdb_recipe recipe = s.best;
    consider(&s, recipe, 0);
    if ((recipe.masked = find_dominant(lanes, &recipe.dominant)))
        consider(&s, recipe, 0);

    /* One NaN among whole numbers or decimals rules out their forms until it is masked. */
    const tdb_recipe plain = s.best;
    const bool has_gaps =
        lanes->floats && find_divisor(lanes, &recipe) &&
        tdb_lane_kernels_for(lanes->size)->find_nan(lanes->count, lanes->data, &recipe.dominant);
    recipe.masked |= has_gaps;
    if (lanes->floats)
        consider_forms(&s, plain, recipe.divisor);
    if (lanes->floats && recipe.masked && (!plain.masked || plain.dominant != recipe.dominant))
        consider_forms(&s, recipe, recipe.divisor);

    recipe = s.best;
    size_t carried = recipe.form == TDB_FORM_BITS ? 0 : 2;
    for (recipe.predictor++; recipe.predictor <= TDB_PREDICT_FLOOR; recipe.predictor++)
        consider(&s, recipe, carried + handicaps[recipe.predictor]);

    /* A mask that paid for itself under the first form and predictor may no longer. */
    recipe = s.best;
    recipe.masked = false;
    if (s.best.masked && !has_gaps)
        consider(&s, recipe, carried + handicaps[recipe.predictor]);
    return s.best;
}

static const tdb_segment_kernels *kernels_for(const tdb_recipe *recipe, size_t lane_size)
{
    return recipe->predictor == TDB_PREDICT_SLOPE ? TDB_ISA_PICK(tdb_rice)
                                                  : &tdb_lane_kernels_for(lane_size)->segments;
}

static size_t encode(const tdb_lanes *lanes, tdb_recipe recipe, uint8_t *out)
{
    uint8_t *ends = tdb_put_le(out, recipe.predictor, 1);
    ends = tdb_put_le(ends, recipe.lag, 2);
    ends = tdb_put_le(ends, recipe.masked ? recipe.dominant : 0, lanes->size);
    uint8_t *body = ends + 4 * segments_in(lanes->count), *at = body;
    for (size_t segment = 0; segment < segments_in(lanes->count); segment++) {
        at = kernels_for(&recipe, lanes->size)
                 ->pack(&recipe, segment_length(lanes->count, segment),
                        lanes->data + segment * TDB_SEGMENT * lanes->size, at);
        ends = tdb_put_le(ends, (uint64_t)(at - body), 4);
    }
    memset(at, 0, TDB_PADDING);
    return (size_t)(at - out) + TDB_PADDING;
}

size_t tdb_packed_encode(const tdb_lanes *lanes, uint8_t *out)
{
    return encode(lanes, choose_recipe(lanes), out);
}

/* A lane takes at most 18 bits, and a byte if it ends a run. */
size_t tdb_rice_bound(size_t count)
{
    return tdb_packed_bound(count, 4);
}

size_t tdb_rice_encode(const tdb_lanes *lanes, uint8_t *out)
{
    return encode(lanes, (tdb_recipe){.predictor = TDB_PREDICT_SLOPE, .lag = lanes->lag}, out);
}

typedef struct layout {
    tdb_recipe recipe;
    const uint8_t *ends;
    tdb_bytes header, body;
} layout;

static bool parse(size_t count, size_t lane_size, tdb_bytes in, layout *l)
{
    *l = (layout){.header = in};
    l->recipe.predictor = (tdb_predictor)tdb_take_le(&in, 1);
    l->recipe.lag = tdb_take_le(&in, 2);
    l->recipe.dominant = tdb_take_le(&in, lane_size);
    l->ends = tdb_take_bytes(&in, 4 * segments_in(count));
    l->header.size -= in.size;
    l->body = (tdb_bytes){in.data, in.size - TDB_PADDING};
    return l->ends && in.size >= TDB_PADDING && l->recipe.predictor < TDB_PREDICTOR_COUNT &&
           l->recipe.lag >= TDB_STRIDE &&
           (l->recipe.predictor != TDB_PREDICT_SLOPE || lane_size == 2);
}

static bool find_segment(const layout *l, size_t segment, tdb_bytes *bytes)
{
    size_t start = segment ? tdb_load_le(l->ends + 4 * (segment - 1), 4) : 0;
    size_t end = tdb_load_le(l->ends + 4 * segment, 4);
    bool inside = start <= end && end <= l->body.size;
    *bytes = inside ? (tdb_bytes){l->body.data + start, end - start} : (tdb_bytes){0};
    return inside;
}

size_t tdb_packed_add_checks(const tdb_lanes *lanes, uint8_t *packed, size_t size)
{
    layout l;
    tdb_bytes bytes;
    uint8_t *at = packed + size;
    parse(lanes->count, lanes->size, (tdb_bytes){packed, size}, &l);
    const uint64_t of_header = tdb_checksum(l.header.data, l.header.size, 0);
    for (size_t segment = 0; segment < segments_in(lanes->count); segment++) {
        find_segment(&l, segment, &bytes);
        at = tdb_put_le(at, tdb_checksum(bytes.data, bytes.size, 0) + of_header, CHECK);
    }
    return (size_t)(at - packed);
}

bool tdb_packed_decode(size_t count, size_t lane_size, tdb_bytes in, bool checked, tdb_span *wanted,
                       void *lanes)
{
    layout l;
    const size_t checks = checked ? CHECK * segments_in(count) : 0;
    if (in.size < checks)
        return false;
    const uint8_t *sums = in.data + in.size - checks;
    __builtin_prefetch(sums);
    if (!parse(count, lane_size, (tdb_bytes){in.data, in.size - checks}, &l))
        return false;
    const uint64_t of_header = checked ? tdb_checksum(l.header.data, l.header.size, 0) : 0;
    /* A read that goes on from here decodes its segment again, but only a few times. */
    enum { QUARTER = TDB_SEGMENT / 4 };
    wanted->end = tdb_min_size((wanted->end + QUARTER - 1) / QUARTER * QUARTER, count);
    size_t segment = wanted->first / TDB_SEGMENT;
    wanted->first = segment * TDB_SEGMENT;
    tdb_bytes bytes;
    if (find_segment(&l, segment, &bytes))
        for (size_t at = 0; at < bytes.size && at < TDB_READ_AHEAD; at += 64)
            __builtin_prefetch(bytes.data + at);
    for (; segment * TDB_SEGMENT < wanted->end; segment++) {
        /* Unpacking is safe on any bytes, and going first it hides the wait for memory. */
        if (!find_segment(&l, segment, &bytes) ||
            !kernels_for(&l.recipe, lane_size)
                 ->unpack(&l.recipe, segment_length(count, segment),
                          segment_length(wanted->end, segment), bytes,
                          (uint8_t *)lanes + segment * TDB_SEGMENT * lane_size))
            return false;
        if (checked && tdb_checksum(bytes.data, bytes.size, 0) + of_header !=
                           tdb_load_le(sums + CHECK * segment, CHECK))
            return false;
    }
    return true;
}
