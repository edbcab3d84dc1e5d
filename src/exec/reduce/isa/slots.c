/* Each way of folding by slots hands the fold's own kernels the longest stretches that it can. */
#include "exec/reduce/slots.h"

/* Runs of such mean lengths are best folded where they lie, and after joining those of a slot. */
enum { LONG_RUN = 256, RUN_WORTH_JOINING = 24 };

TDB_INLINE void add_codes(size_t count, int64_t *restrict slots, bool adds,
                          const int32_t *restrict codes, int64_t first, int64_t groups,
                          int64_t stride)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t group = (uint32_t)codes[i] - (uint32_t)first;
        const int64_t term = group < (uint32_t)groups ? group * stride : TDB_NO_SLOT;
        slots[i] = adds ? slots[i] + term : term;
    }
}

static void of_codes(size_t count, int64_t *slots, bool adds, const int32_t *codes, int64_t first,
                     int64_t groups, int64_t stride)
{
    if (stride == 1)
        add_codes(count, slots, adds, codes, first, groups, 1);
    else
        add_codes(count, slots, adds, codes, first, groups, stride);
}

static void repeat(size_t filled, int64_t *slots, size_t count, const int64_t *terms)
{
    for (size_t i = 1; i < count; i++) {
        int64_t *restrict copy = slots + i * filled;
        for (size_t j = 0; j < filled; j++)
            copy[j] = slots[j] + terms[i];
    }
    for (size_t j = 0; j < filled; j++)
        slots[j] += terms[0];
}

static void count_stretches(tdb_slots *s)
{
    const int64_t *const slots = s->slots;
    int64_t missing = slots[0] < 0, equal = 0, rising = 0;
    for (size_t i = 1, count = s->middle; i < count; i++) {
        const int64_t step = slots[i] - slots[i - 1];
        missing += (int64_t)((uint64_t)slots[i] >> 63);
        equal += step == 0 ? 1 : 0;
        rising += step == 1 ? 1 : 0;
    }
    s->missing = (size_t)missing;
    s->runs = s->middle - (size_t)equal;
    s->ramps = s->middle - (size_t)rising;
}

static void survey(tdb_slots *s)
{
    int64_t *const slots = s->slots;
    count_stretches(s);
    if (!s->missing)
        return;
    for (size_t i = 0, count = s->middle; i < count; i++)
        slots[i] = slots[i] < 0 ? -1 : slots[i];
    count_stretches(s);
}

/* The length of the first stretch in which each slot is `step` above the one before. */
static inline size_t stretch_of(const int64_t *slots, size_t most, int64_t step)
{
    enum { BLOCK = 8 };
    const int64_t start = slots[0];
    size_t length = 1;
    step = start < 0 ? 0 : step;
    /* Long ones are passed a block at a time. */
    while (length + BLOCK <= most &&
           slots[length + BLOCK - 1] == start + (int64_t)(length + BLOCK - 1) * step) {
        int64_t apart = 0;
        for (size_t i = length; i < length + BLOCK; i++)
            apart |= slots[i] ^ (start + (int64_t)i * step);
        if (apart)
            break;
        length += BLOCK;
    }
    while (length < most && slots[length] == start + (int64_t)length * step)
        length++;
    return length;
}

static void fold_run(const tdb_reducer *r, const tdb_states *states, size_t inner, size_t length,
                     const char *x)
{
    if (inner > 1)
        r->folding.kernels->columns(states, inner, length, x);
    else
        r->folding.kernels->rows(states, 1, length, x);
}

static void fold_stretches(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                           const char *values, bool ramps)
{
    const size_t slab = s->inner * r->operand->size;
    for (size_t first = 0, length; first < s->middle; first += length) {
        length = s->runs == 1 ? s->middle : stretch_of(s->slots + first, s->middle - first, ramps);
        for (size_t o = 0; s->slots[first] >= 0 && o < s->outer; o++) {
            const tdb_states part = tdb_states_from(r, states, s->origins[o] + s->slots[first]);
            fold_run(r, &part, ramps ? length : s->inner, ramps ? 1 : length,
                     values + (o * s->middle + first) * slab);
        }
    }
}

static bool has_runs_of(const tdb_slots *s, size_t mean_length)
{
    return s->runs * mean_length <= s->middle;
}

/* Whether each run is worth a call of its own, if a slot stands for `width` cells. */
static bool has_large_runs(const tdb_slots *s, size_t width)
{
    enum { WIDE = 64, LARGE_RUN = 1024 };
    return width >= WIDE || s->middle * width >= s->runs * LARGE_RUN;
}

static void fold_slabs(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                       const char *values, bool by_runs)
{
    if (by_runs) {
        fold_stretches(r, states, s, values, false);
        return;
    }
    for (size_t o = 0; o < s->outer; o++, values += s->middle * s->inner * r->operand->size) {
        const tdb_states part = tdb_states_from(r, states, s->origins[o]);
        r->folding.kernels->slabs(&part, s->middle, s->slots, s->inner, values);
    }
}

/* Rows whose origins are neighbours become the inner axis, in strips that stay in L1. */
static tdb_status fold_turned(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                              const char *values)
{
    enum { STRIP_BYTES = 8192, LEAST_STRIP = 16 };
    const size_t size = r->operand->size;
    const size_t most = (STRIP_BYTES / size / s->outer / LEAST_STRIP + 1) * LEAST_STRIP;
    char *turned = tdb_scratch(tdb_min_size(most, s->middle) * s->outer * size);
    if (!turned)
        return TDB_ENOMEM;
    for (size_t top = 0, rows; top < s->outer; top += rows) {
        rows = stretch_of(s->origins + top, s->outer - top, 1);
        tdb_window from = {NULL, {(int64_t)size, (int64_t)(s->middle * size)}};
        const tdb_window to = {turned, {(int64_t)(rows * size), (int64_t)size}};
        for (size_t first = 0; first < s->middle; first += most) {
            const tdb_slots strip = {1,
                                     tdb_min_size(s->middle - first, most),
                                     rows,
                                     s->origins + top,
                                     s->slots + first,
                                     .runs = s->runs};
            from.data = (char *)values + (top * s->middle + first) * size;
            tdb_copy(2, (int64_t[]){(int64_t)strip.middle, (int64_t)rows}, size, &to, &from);
            fold_slabs(r, states, &strip, turned, has_large_runs(s, rows));
        }
    }
    return TDB_OK;
}

/* Slabs are short, and a call of memcpy() would take as long as the copy. */
static inline void copy_slab(char *out, const char *from, size_t bytes)
{
    enum { VECTOR = 32, LONG_SLAB = 2048 };
    if (bytes < VECTOR || bytes > LONG_SLAB) {
        memcpy(out, from, bytes);
        return;
    }
    for (size_t at = 0; at + VECTOR < bytes; at += VECTOR) {
        memcpy(out + at, from + at, VECTOR);
        __asm__(""); /* or the compiler makes that call again */
    }
    memcpy(out + bytes - VECTOR, from + bytes - VECTOR, VECTOR);
}

/* Neighbours in a row that have one slot. */
typedef struct run {
    int64_t slot;
    size_t first, length;
} run;

/* Lists the runs, with those of a slot together. That takes a pass for each, so only for a few. */
static size_t list_runs(const tdb_slots *s, run *runs, run *rest)
{
    enum { FEW_SLOTS = 16 };
    size_t left = 0, count = 0;
    for (size_t first = 0, length; first < s->middle; first += length) {
        length = stretch_of(s->slots + first, s->middle - first, 0);
        rest[left] = (run){s->slots[first], first, length};
        left += s->slots[first] >= 0;
    }
    for (int pass = 0; left && pass < FEW_SLOTS; pass++) {
        const int64_t slot = rest[0].slot;
        size_t kept = 0;
        for (size_t i = 0; i < left; i++)
            *(rest[i].slot == slot ? &runs[count++] : &rest[kept++]) = rest[i];
        left = kept;
    }
    memcpy(runs + count, rest, left * sizeof *rest);
    return count + left;
}

/* The runs of a slot are copied together, and folded as one. */
static tdb_status fold_joined(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                              const char *values)
{
    const size_t size = r->operand->size;
    run *runs = tdb_scratch(2 * s->runs * sizeof *runs);
    char *joined = tdb_scratch(s->middle * size);
    if (!runs || !joined)
        return TDB_ENOMEM;
    const run *const end = runs + list_runs(s, runs, runs + s->runs);
    for (size_t o = 0; o < s->outer; o++, values += s->middle * size)
        for (const run *next = runs; next < end;) {
            const run *const head = next;
            const bool is_alone = head + 1 == end || head[1].slot != head->slot;
            size_t length = 0;
            for (; next < end && next->slot == head->slot; length += next++->length)
                if (!is_alone)
                    copy_slab(joined + length * size, values + next->first * size,
                              next->length * size);
            const tdb_states state = tdb_states_from(r, states, s->origins[o] + head->slot);
            fold_run(r, &state, 1, length, is_alone ? values + head->first * size : joined);
        }
    return TDB_OK;
}

/* These kernels find the best of a run and its place there, which is then merged in. */
static tdb_status search_runs(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                              const char *values, const int64_t *indices)
{
    const size_t slab = s->inner * r->operand->size;
    tdb_states best;
    TDB_TRY(tdb_states_create(r, (int64_t)s->inner, &best));
    for (size_t first = 0, length; first < s->middle; first += length) {
        length = stretch_of(s->slots + first, s->middle - first, 0);
        for (size_t o = 0; s->slots[first] >= 0 && o < s->outer; o++) {
            const tdb_states part = tdb_states_from(r, states, s->origins[o] + s->slots[first]);
            fold_run(r, &best, s->inner, length, values + (o * s->middle + first) * slab);
            for (size_t k = 0; k < s->inner; k++)
                best.index[k] = indices[first + (size_t)best.index[k]];
            r->folding.kernels->merge(&part, s->inner, &best);
        }
    }
    return TDB_OK;
}

static tdb_status scatter(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                          const char *values, const int64_t *indices)
{
    const size_t size = r->operand->size, count = s->middle - s->missing;
    const int64_t *slots = s->slots;
    uint32_t *places = NULL;
    char *picked = NULL;
    if (s->missing) {
        int64_t *kept = tdb_scratch(2 * count * sizeof *kept);
        places = tdb_scratch((count + 1) * sizeof *places);
        if (!kept || !places || !(picked = tdb_scratch(count * size)))
            return TDB_ENOMEM;
        for (size_t i = 0, next = 0; i < s->middle; next += slots[i++] >= 0)
            places[next] = (uint32_t)i;
        tdb_pick(count, sizeof *slots, kept, places, slots);
        slots = kept;
        if (indices) {
            tdb_pick(count, sizeof *indices, kept + count, places, indices);
            indices = kept + count;
        }
    }
    for (size_t o = 0; o < s->outer; o++, values += s->middle * size) {
        const tdb_states part = tdb_states_from(r, states, s->origins[o]);
        if (picked)
            tdb_pick(count, size, picked, places, values);
        r->folding.kernels->scatter(&part, count, slots, picked ? picked : values, indices);
    }
    return TDB_OK;
}

static tdb_status fold(const tdb_reducer *r, const tdb_partial *partial, const tdb_slots *s,
                       const char *values, const int64_t *indices)
{
    const tdb_states *states = &partial->states;
    if (indices)
        return (s->inner > 1 || has_runs_of(s, TDB_LEAST_STRETCH) ? search_runs : scatter)(
            r, states, s, values, indices);
    const bool may_turn = r->map->lead && s->outer > 1 && s->origins[1] == s->origins[0] + 1;
    const bool by_runs = has_runs_of(s, may_turn ? LONG_RUN : TDB_LEAST_STRETCH);
    if (s->inner > 1)
        fold_slabs(r, states, s, values, has_large_runs(s, s->inner));
    else if (by_runs || s->ramps * TDB_LEAST_STRETCH <= s->middle)
        fold_stretches(r, states, s, values, !by_runs);
    else if (!may_turn)
        return scatter(r, states, s, values, NULL);
    else if (has_runs_of(s, RUN_WORTH_JOINING))
        return fold_joined(r, states, s, values);
    else
        return fold_turned(r, states, s, values);
    return TDB_OK;
}

TDB_INLINE void spread_cells(size_t count, size_t size, const int64_t *slots, char *out,
                             const char *from, const void *absent)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, slots[i] < 0 ? absent : from + (size_t)slots[i] * size, size);
}

static void spread(const tdb_slots *s, size_t size, char *out, const char *from, const void *absent)
{
    const size_t slab = s->inner * size;
    for (size_t o = 0; o < s->outer; o++, out += s->middle * slab) {
        const char *row = from + (size_t)s->origins[o] * size;
        if (s->inner == 1)
            TDB_WITH_SIZE(size, spread_cells(s->middle, SIZE, s->slots, out, row, absent))
        for (size_t i = 0; s->inner > 1 && i < s->middle; i++)
            if (s->slots[i] < 0)
                tdb_fill_flat(s->inner, size, out + i * slab, absent);
            else
                copy_slab(out + i * slab, row + (size_t)s->slots[i] * size, slab);
    }
}

TDB_INLINE void thin_by(size_t count, size_t size, char *restrict out, const char *restrict in,
                        size_t step)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, in + i * step * size, size);
}

static void thin(size_t count, size_t size, void *out, const void *in, size_t step)
{
    /* The states of the usual coarsenings, which a constant step lets the compiler vectorise. */
    if (size == sizeof(double) && step == 2)
        thin_by(count, sizeof(double), out, in, 2);
    else if (size == sizeof(double) && step == 4)
        thin_by(count, sizeof(double), out, in, 4);
    else
        TDB_WITH_SIZE(size, thin_by(count, SIZE, out, in, step))
}

const tdb_slot_loops TDB_ISA_NAME(tdb_slot_kernels) = {of_codes, repeat, survey,
                                                       fold,     spread, thin};
