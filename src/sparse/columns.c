#include "sparse/columns.h"

#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/with_size.h"
#include "kernel/kernel.h"

/* The odd line keeps columns of a power-of-two length out of each other's cache sets. */
static size_t column_bytes(size_t size, size_t capacity)
{
    return ((capacity * size + 63) / 64 | 1) * 64;
}

size_t tdb_columns_bytes(int rank, size_t size, size_t capacity)
{
    return (size_t)rank * column_bytes(sizeof(int64_t), capacity) + column_bytes(size, capacity);
}

void tdb_columns_in(tdb_columns *columns, int rank, size_t size, size_t capacity, void *memory)
{
    columns->rank = rank;
    columns->size = size;
    columns->count = 0;
    columns->values = memory;
    for (int axis = 0; axis < rank; axis++) {
        columns->at[axis] = (int64_t *)columns->values;
        columns->values += column_bytes(sizeof(int64_t), capacity);
    }
}

tdb_status tdb_columns_create(tdb_columns *columns, int rank, size_t size, size_t capacity)
{
    void *memory = tdb_scratch(tdb_columns_bytes(rank, size, capacity));
    if (!memory)
        return TDB_ENOMEM;
    tdb_columns_in(columns, rank, size, capacity, memory);
    return TDB_OK;
}

void tdb_columns_slice(const tdb_columns *whole, size_t first, size_t end, tdb_columns *part)
{
    part->rank = whole->rank;
    part->size = whole->size;
    part->count = end - first;
    for (int axis = 0; axis < whole->rank; axis++)
        part->at[axis] = whole->at[axis] + first;
    part->values = whole->values + first * whole->size;
}

void tdb_columns_append(tdb_columns *to, const tdb_columns *from)
{
    for (int axis = 0; axis < to->rank; axis++)
        if (to->at[axis] + to->count != from->at[axis])
            memmove(to->at[axis] + to->count, from->at[axis], from->count * sizeof(int64_t));
    if (to->values + to->count * to->size != from->values)
        memmove(to->values + to->count * to->size, from->values, from->count * to->size);
    to->count += from->count;
}

void tdb_columns_get(const tdb_columns *columns, size_t index, int64_t *coordinates)
{
    for (int axis = 0; axis < columns->rank; axis++)
        coordinates[axis] = columns->at[axis][index];
}

int tdb_coordinates_compare(int rank, const int64_t *a, const int64_t *b)
{
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return a[axis] < b[axis] ? -1 : 1;
    return 0;
}

static bool is_below(const tdb_columns *columns, size_t index, const int64_t *bound)
{
    for (int axis = 0; axis < columns->rank; axis++)
        if (columns->at[axis][index] != bound[axis])
            return columns->at[axis][index] < bound[axis];
    return false;
}

size_t tdb_columns_search(const tdb_columns *columns, size_t first, const int64_t *bound)
{
    if (!bound)
        return columns->count;
    size_t end = first;
    for (size_t reach = 1; end < columns->count && is_below(columns, end, bound); reach *= 4) {
        first = end + 1;
        end += reach;
    }
    for (end = end < columns->count ? end : columns->count; first < end;) {
        size_t middle = (first + end) / 2;
        if (is_below(columns, middle, bound))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The loads of leaps overlap, where each of a bisection waits for the last. */
size_t tdb_columns_row_end(const tdb_columns *columns, size_t first)
{
    enum { LEAP = 64 };
    const int64_t *rows = columns->at[0], row = rows[first];
    while (first + LEAP < columns->count && rows[first + LEAP] == row)
        first += LEAP;
    for (size_t length = tdb_min_size(columns->count - first, LEAP); length > 1;
         length -= length / 2)
        first += rows[first + length / 2] == row ? length / 2 : 0;
    return first + 1;
}

void tdb_columns_clip(tdb_columns *columns, const int64_t *low, const int64_t *high)
{
    size_t first = low ? tdb_columns_search(columns, 0, low) : 0;
    tdb_columns_slice(columns, first, tdb_columns_search(columns, first, high), columns);
}

/* Places are loaded a batch ahead, so that none waits to see where a store goes. */
TDB_INLINE void place(size_t count, size_t size, char *out, const uint32_t *places, const char *in)
{
    enum { BATCH = 8 };
    size_t first = 0;
    for (; first + BATCH <= count; first += BATCH) {
        size_t to[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            to[i] = places[first + i];
        for (size_t i = 0; i < BATCH; i++)
            memcpy(out + to[i] * size, in + (first + i) * size, size);
    }
    for (size_t i = first; i < count; i++)
        memcpy(out + places[i] * size, in + i * size, size);
}

void tdb_place(size_t count, size_t size, void *out, const uint32_t *places, const void *in)
{
    TDB_WITH_SIZE(size, place(count, SIZE, out, places, in))
}

void tdb_pick(size_t count, size_t size, void *out, const uint32_t *places, const void *in)
{
    TDB_WITH_SIZE(
        size, for (size_t i = 0; i < count; i++)
                  memcpy((char *)out + i * SIZE, (const char *)in + (size_t)places[i] * SIZE, SIZE))
}

uint32_t *tdb_places_of_flags(size_t count, const uint8_t *flags, size_t *set)
{
    uint32_t *places = tdb_scratch(count * sizeof *places);
    size_t total = 0;
    for (size_t first = 0; places && first < count; first += 8) {
        size_t end = first + 8 < count ? first + 8 : count;
        if (end - first == 8 && !memcmp(flags + first, &(uint64_t){0}, 8))
            continue;
        for (size_t i = first; i < end; total += flags[i++])
            places[total] = (uint32_t)i;
    }
    *set = total;
    return places;
}

tdb_status tdb_columns_filter(tdb_columns *columns, const uint8_t *keep)
{
    if (!memchr(keep, false, columns->count))
        return TDB_OK;
    size_t total;
    const uint32_t *kept = tdb_places_of_flags(columns->count, keep, &total);
    if (!kept)
        return TDB_ENOMEM;
    tdb_columns fewer;
    TDB_TRY(tdb_columns_create(&fewer, columns->rank, columns->size, total));
    for (int axis = 0; axis < columns->rank; axis++)
        tdb_pick(total, sizeof(int64_t), fewer.at[axis], kept, columns->at[axis]);
    tdb_pick(total, columns->size, fewer.values, kept, columns->values);
    tdb_columns_slice(&fewer, 0, total, columns);
    return TDB_OK;
}

/* In words of at most 32 bits, which any vector unit compares. */
TDB_INLINE void flag_differing(size_t count, size_t size, const char *values, const void *fill,
                               uint8_t *restrict flags)
{
    const size_t word = size < 4 ? size : 4;
    uint32_t own[4] = {0};
    memcpy(own, fill, size);
    for (size_t i = 0; i < count; i++) {
        uint32_t difference = 0;
        for (size_t k = 0; k < size / word; k++)
            difference |= (uint32_t)tdb_load_le(values + i * size + k * word, word) ^ own[k];
        flags[i] = difference != 0;
    }
}

uint8_t *tdb_columns_differing(const tdb_columns *columns, const void *fill)
{
    uint8_t *flags = tdb_scratch(columns->count);
    if (flags)
        TDB_WITH_SIZE(columns->size,
                      flag_differing(columns->count, SIZE, columns->values, fill, flags))
    return flags;
}

tdb_status tdb_columns_drop_fill(tdb_columns *columns, const void *fill)
{
    const uint8_t *keep = tdb_columns_differing(columns, fill);
    return keep ? tdb_columns_filter(columns, keep) : TDB_ENOMEM;
}

uint8_t *tdb_columns_within(const tdb_columns *columns, const tdb_region *region, tdb_axes axes)
{
    const size_t count = columns->count;
    uint8_t *restrict inside = tdb_scratch(count);
    if (inside)
        memset(inside, true, count);
    for (int axis = 0; inside && axis < columns->rank; axis++) {
        const int64_t *at = columns->at[axis], start = region->start[axis],
                      step = region->step[axis];
        const int64_t last = start + (region->count[axis] - 1) * step;
        if (!tdb_has_axis(axes, axis))
            continue;
        for (size_t i = 0; i < count; i++) /* by sign bits, which any vector unit has */
            inside[i] &= (uint8_t)(~(uint64_t)((at[i] - start) | (last - at[i])) >> 63);
        for (size_t i = 0; step > 1 && i < count; i++)
            inside[i] &= (at[i] - start) % step == 0;
    }
    return inside;
}

/* Strides that are powers of two are the usual case, and one that vectorises. */
TDB_INLINE void add_multiples(size_t count, const int64_t *at, int64_t stride, bool first,
                              int64_t origin, int64_t *restrict offsets)
{
    const int shift = __builtin_ctzll((uint64_t)stride);
    if (stride >> shift == 1)
        for (size_t i = 0; i < count; i++)
            offsets[i] = (first ? origin : offsets[i]) + (at[i] << shift);
    else
        for (size_t i = 0; i < count; i++)
            offsets[i] = (first ? origin : offsets[i]) + at[i] * stride;
}

void tdb_columns_offsets(const tdb_columns *columns, int64_t origin, const int64_t *strides,
                         int64_t *offsets)
{
    bool started = false;
    for (int axis = 0; axis < columns->rank; axis++) {
        if (strides[axis] && started)
            add_multiples(columns->count, columns->at[axis], strides[axis], false, 0, offsets);
        else if (strides[axis])
            add_multiples(columns->count, columns->at[axis], strides[axis], true, origin, offsets);
        started |= strides[axis] != 0;
    }
    if (!started)
        tdb_fill_flat(columns->count, sizeof origin, offsets, &origin);
}
