/* The scaled encoding: floats as the whole numbers that scales make of them. A head says how to get
 * the floats back, and the numbers follow in one of the other encodings. */
#include "base/error.h"
#include "base/memory.h"
#include "codec/encodings.h"
#include "codec/fitting.h"
#include "codec/scaling.h"
#include "kernel/kernel.h"

enum { FRAME = 4 + 8, SCALE_SIZE = 1 + 8 + 8, FIXED_FIELDS = 2 + 1 + 4 + 8 + 2 * 4 };

void tdb_scale_apply(const tdb_placing *how, const tdb_scale *scale, size_t count,
                     const void *lanes, void *values)
{
    enum { BLOCK = TDB_SCALING_BLOCK };
    const struct tdb_scaling_kernels *kernels = TDB_ISA_PICK(tdb_scaling);
    const tdb_dtype own = scale->single ? TDB_FLOAT32 : TDB_FLOAT64;
    const size_t size = tdb_dtype_size(how->dtype);
    const bool wide = how->lane_size == 4;
    tdb_place_kernel *place = kernels->place[wide][scale->single];
    if (own == how->dtype) {
        place(count, values, lanes, how->base, scale, how->blank.u64);
        return;
    }
    _Alignas(double) char exact[BLOCK * sizeof(double)];
    for (size_t at = 0; at < count; at += BLOCK) {
        const size_t n = tdb_min_size(count - at, BLOCK);
        const char *some = (const char *)lanes + at * how->lane_size;
        char *out = (char *)values + at * size;
        place(n, exact, some, how->base, scale, 0);
        tdb_cast_kernel(how->dtype, own)(n, out, exact, NULL);
        kernels->fill_holes[wide][tdb_float_index(size)](n, out, some, how->blank.u64);
    }
}

/* What a head lists, and the numbers that follow it. */
enum { PIECE_ENDS, PIECE_SCALES, STRAY_PLACES, STRAYS, COLUMNS };

typedef struct column {
    tdb_encodable run;
    const void *values;
} column;

/* Count the lanes from the least of them, in 16 bits if they fit. */
static tdb_status narrow(const tdb_encodable *run, const uint32_t *lanes, int32_t *base,
                         column *numbers)
{
    const struct tdb_scaling_kernels *kernels = TDB_ISA_PICK(tdb_scaling);
    uint32_t least, most;
    kernels->range(run->count, lanes, &least, &most);
    const bool wide = most - least >= UINT16_MAX;
    void *out = tdb_scratch(run->count * (wide ? 4 : 2));
    if (!out)
        return TDB_ENOMEM;
    kernels->lower[wide](run->count, out, lanes, least);
    *base = (int32_t)(least + (uint32_t)INT32_MIN);
    *numbers = (column){*run, out};
    numbers->run.dtype = wide ? TDB_UINT32 : TDB_UINT16;
    return TDB_OK;
}

static tdb_status put_column(const column *c, uint8_t **at)
{
    size_t size = 0;
    if (c->run.count)
        TDB_TRY(tdb_encode(&c->run, c->values, *at + 4, &size));
    *at = tdb_put_le(*at, size, 4) + size;
    return TDB_OK;
}

tdb_status tdb_scaled_encode(const tdb_encodable *run, const void *values, tdb_bytes *made,
                             size_t *strays)
{
    tdb_fitted f;
    column numbers;
    int32_t base;
    *made = (tdb_bytes){0};
    TDB_TRY(tdb_fit_scales(run, values, &f));
    if (!f.piece_count)
        return TDB_OK;
    TDB_TRY(narrow(run, f.lanes, &base, &numbers));
    const column columns[COLUMNS] = {{{TDB_UINT32, f.piece_count}, f.piece_ends},
                                     {{TDB_UINT16, f.piece_count}, f.piece_scales},
                                     {{TDB_UINT32, f.stray_count}, f.stray_places},
                                     {{run->dtype, f.stray_count}, f.strays}};
    size_t room = FRAME + FIXED_FIELDS + f.scale_count * SCALE_SIZE, size;
    for (int i = 0; i < COLUMNS; i++)
        room += 4 + tdb_encode_bound(&columns[i].run);
    uint8_t *out = tdb_scratch(room + tdb_encode_bound(&numbers.run));
    if (!out)
        return TDB_ENOMEM;

    uint8_t *head = out + FRAME, *at = tdb_put_le(head, f.scale_count, 2);
    for (const tdb_scale *scale = f.scales; scale < f.scales + f.scale_count; scale++)
        at = tdb_put(tdb_put(tdb_put_le(at, scale->single, 1), &scale->factor, 8), &scale->offset,
                     8);
    at = tdb_put(tdb_put_le(at, tdb_dtype_size(numbers.run.dtype), 1), &base, 4);
    at = tdb_put(at, &f.blank, tdb_dtype_size(run->dtype));
    at = tdb_put_le(tdb_put_le(at, f.piece_count, 4), f.stray_count, 4);
    for (int i = 0; i < COLUMNS; i++)
        TDB_TRY(put_column(&columns[i], &at));
    const size_t head_size = (size_t)(at - head);
    tdb_put_le(tdb_put_le(out, head_size, 4), tdb_checksum(head, head_size, 0), 8);
    TDB_TRY(tdb_encode_numbers(&numbers.run, numbers.values, at, &size));
    *made = (tdb_bytes){out, FRAME + head_size + size};
    *strays = f.stray_count;
    return TDB_OK;
}

/* Leaves the numbers in `in`. */
static tdb_bytes take_head(tdb_bytes *in, uint64_t *checksum)
{
    const size_t size = tdb_take_le(in, 4);
    *checksum = tdb_take_le(in, 8);
    const uint8_t *head = tdb_take_bytes(in, size);
    return (tdb_bytes){head, head ? size : 0};
}

tdb_bytes tdb_scaled_numbers(tdb_bytes in)
{
    take_head(&in, &(uint64_t){0});
    return in;
}

static tdb_scale scale_at(const uint8_t *table, size_t index)
{
    const uint8_t *at = table + index * SCALE_SIZE;
    tdb_scale scale = {.single = *at};
    memcpy(&scale.factor, at + 1, 8);
    memcpy(&scale.offset, at + 9, 8);
    return scale;
}

tdb_status tdb_scales_reserve(tdb_scales *scales, size_t more, tdb_arena *arena)
{
    if (scales->count + more <= scales->capacity)
        return TDB_OK;
    const size_t capacity = 2 * scales->count + more, size = capacity * sizeof *scales->items;
    tdb_scale *items = arena ? tdb_arena_alloc(arena, size) : tdb_scratch(size);
    if (!items)
        return TDB_ENOMEM;
    for (size_t i = 0; i < scales->count; i++)
        items[i] = scales->items[i];
    *scales = (tdb_scales){items, scales->count, capacity};
    return TDB_OK;
}

tdb_status tdb_scaled_list(tdb_bytes in, tdb_scales *scales)
{
    tdb_bytes head = take_head(&in, &(uint64_t){0});
    const size_t count = tdb_take_le(&head, 2);
    const uint8_t *table = tdb_take_bytes(&head, count * SCALE_SIZE);
    TDB_TRY(table ? tdb_scales_reserve(scales, count, NULL) : TDB_OK);
    for (size_t i = 0; table && i < count; i++)
        scales->items[scales->count++] = scale_at(table, i);
    return TDB_OK;
}

typedef struct head {
    size_t scale_count, piece_count, stray_count;
    const uint8_t *scales;
    tdb_placing placing;
    void *columns[COLUMNS];
} head;

static tdb_status take_column(tdb_bytes *in, tdb_dtype dtype, size_t count, void **values)
{
    const size_t size = tdb_take_le(in, 4);
    const tdb_bytes bytes = {tdb_take_bytes(in, size), size};
    if (!bytes.data || !count)
        return bytes.data ? TDB_OK : TDB_ECORRUPT;
    *values = tdb_scratch(count * tdb_dtype_size(dtype));
    return *values ? tdb_decode_plain(dtype, count, bytes, &(tdb_span){0, count}, *values)
                   : TDB_ENOMEM;
}

static tdb_status parse(tdb_dtype dtype, size_t count, tdb_bytes *rest, head *h)
{
    uint64_t checksum;
    tdb_bytes in = take_head(rest, &checksum);
    if (!in.data || tdb_checksum(in.data, in.size, 0) != checksum)
        return TDB_ECORRUPT;
    *h = (head){tdb_take_le(&in, 2), .placing.dtype = dtype};
    h->scales = tdb_take_bytes(&in, h->scale_count * SCALE_SIZE);
    h->placing.lane_size = tdb_take_le(&in, 1);
    h->placing.base = (int32_t)tdb_take_le(&in, 4);
    tdb_take_into(&in, &h->placing.blank, tdb_dtype_size(dtype));
    h->piece_count = tdb_take_le(&in, 4);
    h->stray_count = tdb_take_le(&in, 4);
    if ((h->placing.lane_size != 2 && h->placing.lane_size != 4) || !h->piece_count ||
        h->piece_count > count || h->stray_count > count)
        return TDB_ECORRUPT;
    TDB_TRY(take_column(&in, TDB_UINT32, h->piece_count, &h->columns[PIECE_ENDS]));
    TDB_TRY(take_column(&in, TDB_UINT16, h->piece_count, &h->columns[PIECE_SCALES]));
    TDB_TRY(take_column(&in, TDB_UINT32, h->stray_count, &h->columns[STRAY_PLACES]));
    return take_column(&in, dtype, h->stray_count, &h->columns[STRAYS]);
}

static bool place_pieces(const head *h, tdb_span span, const char *lanes, char *values)
{
    const uint32_t *ends = h->columns[PIECE_ENDS];
    const uint16_t *scales = h->columns[PIECE_SCALES];
    const size_t size = tdb_dtype_size(h->placing.dtype);
    for (size_t piece = 0; piece < h->piece_count && span.first < span.end; piece++) {
        const size_t end = tdb_min_size(ends[piece], span.end);
        if (scales[piece] >= h->scale_count)
            return false;
        if (end <= span.first)
            continue;
        const tdb_scale scale = scale_at(h->scales, scales[piece]);
        tdb_scale_apply(&h->placing, &scale, end - span.first,
                        lanes + span.first * h->placing.lane_size, values + span.first * size);
        span.first = end;
    }
    return span.first == span.end;
}

tdb_status tdb_scaled_decode(tdb_dtype dtype, size_t count, tdb_bytes in, tdb_span *wanted,
                             char *values)
{
    head h;
    if (tdb_dtype_kind(dtype) != TDB_KIND_FLOAT)
        return TDB_ECORRUPT;
    TDB_TRY(parse(dtype, count, &in, &h));
    char *lanes = tdb_scratch(count * h.placing.lane_size);
    if (!lanes)
        return TDB_ENOMEM;
    TDB_TRY(
        tdb_decode_plain(tdb_integer_dtype(h.placing.lane_size, false), count, in, wanted, lanes));
    if (!place_pieces(&h, *wanted, lanes, values))
        return TDB_ECORRUPT;
    const uint32_t *places = h.columns[STRAY_PLACES];
    const size_t size = tdb_dtype_size(dtype);
    for (size_t i = 0; i < h.stray_count; i++)
        if (wanted->first <= places[i] && places[i] < wanted->end)
            memcpy(values + places[i] * size, (const char *)h.columns[STRAYS] + i * size, size);
    return TDB_OK;
}
