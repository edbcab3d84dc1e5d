/* Folding rows whose cells go to outputs in no useful order, as under a raster of regions or in the
 * blocks of a coarsening. The cells of a row that share an output are a segment. A long segment is
 * copied together and folded as a row. Short ones of one length are laid side by side, and folded
 * as columns. */
#include "exec/reduce/slots.h"

enum { LONG = 64, ENOUGH_COLUMNS = 16, ROWS_AT_ONCE = 64, RUN_WORTH_COPYING = 8 };

typedef struct segment {
    uint32_t slot, length;
    uint32_t next, step; /* where the place of its next cell goes */
    uint32_t runs, first_run, last_run;
} segment;

/* Neighbours in a row that are of one segment. */
typedef struct run {
    uint32_t segment, first, end;
    uint32_t next; /* of that segment */
} run;

typedef struct sorting {
    const tdb_reducer *r;
    const tdb_states *states;
    const tdb_slots *s;
    size_t size;

    size_t count, run_count;
    segment *segments;
    run *runs;
    uint32_t starts[LONG + 2]; /* in the next two, of the segments of each length, or longer */
    uint32_t *slots, *order;   /* of the segments, by length */
    uint32_t *places; /* of the cells in a row: [length][segment] if short, else the reverse */

    char *cells;    /* room for those that a kernel is given, */
    tdb_states own; /* and for their states */
} sorting;

/* Stops at `most`. `table` is of zeros, and has 2^bits places. */
static void find_segments(sorting *t, size_t most, uint32_t *table, int bits)
{
    const int64_t *slots = t->s->slots;
    const size_t middle = t->s->middle, mask = ((size_t)1 << bits) - 1;
    for (size_t first = 0, end; first < middle && t->count < most; first = end) {
        end = first + tdb_stretch_at(t->s, first, 0);
        if (slots[first] < 0)
            continue;
        const uint32_t slot = (uint32_t)slots[first];
        size_t at = (slot * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits);
        while (table[at] && t->segments[table[at] - 1].slot != slot)
            at = (at + 1) & mask;
        if (!table[at]) {
            t->segments[t->count] = (segment){slot, .first_run = (uint32_t)t->run_count,
                                              .last_run = (uint32_t)t->run_count};
            table[at] = (uint32_t)++t->count;
        }
        segment *s = &t->segments[table[at] - 1];
        t->runs[t->run_count] = (run){table[at] - 1, (uint32_t)first, (uint32_t)end};
        t->runs[s->last_run].next = (uint32_t)t->run_count;
        s->last_run = (uint32_t)t->run_count++;
        s->length += (uint32_t)(end - first);
        s->runs++;
    }
}

static size_t class_of(const segment *s)
{
    return tdb_min_size(s->length, LONG);
}

/* Its cells then need no places. */
static bool is_in_runs(const segment *s)
{
    return s->length >= LONG && s->length / RUN_WORTH_COPYING >= s->runs;
}

static void place_cells(sorting *t)
{
    uint32_t taken[LONG + 1] = {0}, first_place[LONG + 1] = {0};
    for (size_t k = 0; k < t->count; k++)
        t->starts[class_of(&t->segments[k]) + 1]++;
    for (size_t length = 1; length <= LONG; length++) {
        if (length < LONG)
            first_place[length + 1] =
                first_place[length] + (uint32_t)length * t->starts[length + 1];
        t->starts[length + 1] += t->starts[length];
    }
    for (segment *s = t->segments; s < t->segments + t->count; s++) {
        const size_t class = class_of(s), at = t->starts[class] + taken[class]++;
        t->slots[at] = s->slot;
        t->order[at] = (uint32_t)(s - t->segments);
        s->next = first_place[class];
        s->step = class < LONG ? t->starts[class + 1] - t->starts[class] : 1;
        first_place[class] += class < LONG ? 1 : s->length;
    }
    for (const run *r = t->runs; r < t->runs + t->run_count; r++) {
        segment *s = &t->segments[r->segment];
        if (is_in_runs(s))
            continue;
        uint32_t *place = t->places + s->next;
        const size_t step = s->step;
        for (uint32_t cell = r->first; cell < r->end; cell++, place += step)
            *place = cell;
        s->next += (r->end - r->first) * s->step;
    }
}

TDB_INLINE void pick(size_t count, size_t size, char *restrict out, const uint32_t *places,
                     const char *restrict in)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, in + places[i] * size, size);
}

/* Returns where the cells of a row's segment lie together. */
static const char *join_runs(const sorting *t, const segment *s, const char *values)
{
    const run *r = &t->runs[s->first_run];
    if (r->end - r->first == s->length)
        return values + r->first * t->size;
    for (char *out = t->cells; out < t->cells + s->length * t->size; r = &t->runs[r->next]) {
        const size_t bytes = (r->end - r->first) * t->size;
        tdb_copy_slab(out, values + r->first * t->size, bytes);
        out += bytes;
    }
    return t->cells;
}

static void fold_long(const sorting *t, const char *values)
{
    for (size_t o = 0; o < t->s->outer; o++, values += t->s->middle * t->size)
        for (size_t k = t->starts[LONG]; k < t->count; k++) {
            const segment *s = &t->segments[t->order[k]];
            const tdb_states state = tdb_states_from(t->r, t->states, t->s->origins[o] + s->slot);
            if (!is_in_runs(s))
                TDB_WITH_SIZE(t->size, pick(s->length, SIZE, t->cells,
                                            t->places + s->next - s->length, values))
            t->r->folding.kernels->rows(&state, 1, s->length,
                                        is_in_runs(s) ? join_runs(t, s, values) : t->cells);
        }
}

static void move_states(const sorting *t, size_t count, const tdb_states *to,
                        const uint32_t *places, const tdb_states *from,
                        void move(size_t, size_t, void *, const uint32_t *, const void *))
{
    move(count, t->r->folding.value_size, to->value, places, from->value);
    if (to->count)
        move(count, sizeof *to->count, to->count, places, from->count);
    if (to->spread)
        move(count, sizeof *to->spread, to->spread, places, from->spread);
}

/* Fold cells[length][width] into the states at origin + slots[]. */
static void fold_columns(const sorting *t, int64_t origin, const uint32_t *slots, size_t width,
                         size_t length)
{
    uint32_t apart = 0;
    for (size_t k = 1; k < width; k++)
        apart |= slots[k] - slots[k - 1] - 1;
    const tdb_states states = tdb_states_from(t->r, t->states, origin + (apart ? 0 : slots[0]));
    if (apart)
        move_states(t, width, &t->own, slots, &states, tdb_pick);
    t->r->folding.kernels->columns(apart ? &t->own : &states, width, length, t->cells);
    if (apart)
        move_states(t, width, &states, slots, &t->own, tdb_place);
}

/* The columns are the segments of one row. */
static void fold_many_short(const sorting *t, size_t length, const uint32_t *places,
                            const char *values)
{
    const size_t first = t->starts[length], width = t->starts[length + 1] - first;
    for (size_t o = 0; o < t->s->outer; o++, values += t->s->middle * t->size) {
        TDB_WITH_SIZE(t->size, pick(length * width, SIZE, t->cells, places, values))
        fold_columns(t, t->s->origins[o], t->slots + first, width, length);
    }
}

/* The columns are one segment of many rows. */
static void fold_few_short(const sorting *t, size_t length, const uint32_t *places,
                           const char *values)
{
    const size_t first = t->starts[length], count = t->starts[length + 1] - first;
    uint32_t rows[ROWS_AT_ONCE], origins[ROWS_AT_ONCE];
    for (size_t top = 0; top < t->s->outer; top += ROWS_AT_ONCE) {
        const size_t width = tdb_min_size(t->s->outer - top, ROWS_AT_ONCE);
        for (size_t o = 0; o < width; o++) {
            rows[o] = (uint32_t)((top + o) * t->s->middle);
            origins[o] = (uint32_t)t->s->origins[top + o];
        }
        for (size_t k = 0; k < count; k++) {
            for (size_t i = 0; i < length; i++)
                TDB_WITH_SIZE(t->size, pick(width, SIZE, t->cells + i * width * SIZE, rows,
                                            values + (size_t)places[i * count + k] * SIZE))
            fold_columns(t, t->slots[first + k], origins, width, length);
        }
    }
}

tdb_status TDB_ISA_NAME(tdb_fold_sorted)(const tdb_reducer *r, const tdb_states *states,
                                         const tdb_slots *s, const char *values, bool *done)
{
    const size_t cells = s->middle - s->missing, most = tdb_min_size(cells / 2, s->runs) + 1;
    const int bits = 65 - __builtin_clzll(most);
    sorting t = {r,
                 states,
                 s,
                 r->operand->size,
                 .segments = tdb_scratch(most * sizeof(segment)),
                 .runs = tdb_scratch(s->runs * sizeof(run))};
    uint32_t *table = tdb_scratch(sizeof *table << bits);
    if (!t.segments || !t.runs || !table)
        return TDB_ENOMEM;
    find_segments(&t, most, memset(table, 0, sizeof *table << bits), bits);
    if (!(*done = t.count < most))
        return TDB_OK;

    const size_t rows = tdb_min_size(s->outer, ROWS_AT_ONCE);
    t.slots = tdb_scratch((2 * t.count + cells) * sizeof *t.slots);
    t.cells = tdb_scratch((cells + rows * tdb_min_size(cells, LONG)) * t.size);
    TDB_TRY(t.slots && t.cells ? tdb_states_create(r, (int64_t)(t.count + rows), &t.own)
                               : TDB_ENOMEM);
    t.order = t.slots + t.count;
    t.places = t.order + t.count;
    place_cells(&t);
    const uint32_t *places = t.places;
    for (size_t length = 1; length < LONG; length++) {
        const size_t count = t.starts[length + 1] - t.starts[length];
        if (count >= tdb_min_size(s->outer, ENOUGH_COLUMNS))
            fold_many_short(&t, length, places, values);
        else if (count)
            fold_few_short(&t, length, places, values);
        places += length * count;
    }
    fold_long(&t, values);
    return TDB_OK;
}
