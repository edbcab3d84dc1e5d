/* Each way of folding by slots hands the fold's own kernels the longest stretches that it can. */
#include "exec/reduce/slots.h"

/* The shortest that repay a call of a kernel, on average; and, where sorting is shared by enough
 * rows, that leave it nothing to gain. */
enum { LEAST_STRETCH = 16, LONG_RUN = 256, LEAST_SORTED_ROWS = 4 };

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
        length = s->runs == 1 ? s->middle : tdb_stretch_at(s, first, ramps);
        for (size_t o = 0; s->slots[first] >= 0 && o < s->outer; o++) {
            const tdb_states part = tdb_states_from(r, states, s->origins[o] + s->slots[first]);
            fold_run(r, &part, ramps ? length : s->inner, ramps ? 1 : length,
                     values + (o * s->middle + first) * slab);
        }
    }
}

/* These kernels find the best of a run and its place there, which is then merged in. */
static tdb_status search_runs(const tdb_reducer *r, const tdb_states *states, const tdb_slots *s,
                              const char *values, const int64_t *indices)
{
    const size_t slab = s->inner * r->operand->size;
    tdb_states best;
    TDB_TRY(tdb_states_create(r, (int64_t)s->inner, &best));
    for (size_t first = 0, length; first < s->middle; first += length) {
        length = tdb_stretch_at(s, first, 0);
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
    const bool may_sort =
        !indices && s->outer >= LEAST_SORTED_ROWS && partial->outputs <= UINT32_MAX;
    const bool by_runs =
        s->inner > 1 || s->runs * (may_sort ? LONG_RUN : LEAST_STRETCH) <= s->middle;
    bool done = false;
    if (indices)
        return (by_runs ? search_runs : scatter)(r, states, s, values, indices);
    if (by_runs || s->ramps * LEAST_STRETCH <= s->middle) {
        fold_stretches(r, states, s, values, !by_runs);
        return TDB_OK;
    }
    if (may_sort)
        TDB_TRY(TDB_ISA_NAME(tdb_fold_sorted)(r, states, s, values, &done));
    return done ? TDB_OK : scatter(r, states, s, values, NULL);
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
                tdb_copy_slab(out + i * slab, row + (size_t)s->slots[i] * size, slab);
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
