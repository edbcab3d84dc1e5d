#include "codec/fitting.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "codec/scaling.h"
#include "kernel/kernel.h"

enum {
    BLOCK = TDB_SCALING_BLOCK,
    CONVINCING = 16,       /* values in a row, which no scale gives by chance */
    MOST_USED = UINT16_MAX /* scales in one run */
};

typedef struct candidacy {
    uint16_t number;    /* 1 + its place among the scales in use, or 0 */
    uint32_t successor; /* 1 + the candidate that last took over from it, or 0 */
} candidacy;

typedef struct fitting {
    const tdb_encodable *run;
    const char *values;
    size_t size;
    tdb_fitted *out;
    candidacy *candidates;
    int64_t trials; /* that are left, so that values of no scale cost little */
    size_t misses;  /* holes that differ from the hole before, and so cannot all be blank */
    uint64_t last_hole;
} fitting;

static uint64_t bits_at(const fitting *f, size_t at)
{
    const char *value = f->values + at * f->size;
    return f->size == 4   ? tdb_load_le(value, 4)
           : f->size == 8 ? tdb_load_le(value, 8)
                          : tdb_load_le(value, 2);
}

/* The decoder's own loops say whether a lane gives its value back. */
static void fit_block(const fitting *f, size_t candidate, size_t at, size_t count, uint32_t *lanes)
{
    const struct tdb_scaling_kernels *kernels = TDB_ISA_PICK(tdb_scaling);
    const tdb_scale *scale = &f->run->scales.items[candidate];
    const char *values = f->values + at * f->size;
    double x[BLOCK];
    _Alignas(double) char back[sizeof x];
    tdb_cast_kernel(TDB_FLOAT64, f->run->dtype)(count, x, values, NULL);
    kernels->nearest(count, lanes, x, scale);
    tdb_scale_apply(&(tdb_placing){f->run->dtype, sizeof *lanes, INT32_MIN}, scale, count, lanes,
                    back);
    kernels->punch[tdb_float_index(f->size)](count, lanes, values, back);
}

/* Of the next few values, how many the candidate gives before it first fails to. */
static size_t reach(const fitting *f, size_t candidate, size_t at, size_t count)
{
    uint32_t lanes[CONVINCING];
    size_t reached = 0;
    fit_block(f, candidate, at, count, lanes);
    while (reached < count &&
           (lanes[reached] != TDB_HOLE || bits_at(f, at + reached) == f->last_hole))
        reached++;
    return reached;
}

/* Scales take their turns alike in each row, and are listed in the order of their data. Returns
 * `current` if none gives the value. */
static size_t find_scale(fitting *f, size_t current, size_t at)
{
    const size_t all = f->run->scales.count, ahead = tdb_min_size(f->run->count - at, CONVINCING);
    uint32_t *successor = &f->candidates[current].successor;
    size_t best = current, farthest = 0;
    if (*successor && reach(f, *successor - 1, at, 1))
        return *successor - 1;
    for (size_t i = 1; i < all && farthest < ahead && f->trials > 0; i++, f->trials--) {
        const size_t candidate = (current + i) % all;
        const size_t reached = reach(f, candidate, at, 1) ? reach(f, candidate, at, ahead) : 0;
        if (reached > farthest) {
            best = candidate;
            *successor = (uint32_t)candidate + 1;
            farthest = reached;
        }
    }
    return best;
}

static void end_piece(const fitting *f, size_t candidate, size_t end)
{
    tdb_fitted *out = f->out;
    if (!f->candidates[candidate].number) {
        out->scales[out->scale_count++] = f->run->scales.items[candidate];
        f->candidates[candidate].number = (uint16_t)out->scale_count;
    }
    out->piece_scales[out->piece_count] = (uint16_t)(f->candidates[candidate].number - 1);
    out->piece_ends[out->piece_count++] = (uint32_t)end;
}

/* Fit values from `at` on, until another scale is better. Returns where that is. */
static size_t fit_piece(fitting *f, size_t *candidate, size_t at, bool *has_values)
{
    uint32_t *lanes = f->out->lanes;
    const size_t count = f->run->count, current = *candidate;
    for (size_t length = CONVINCING; at < count && f->misses <= count / 4;
         length = tdb_min_size(2 * length, BLOCK)) {
        const size_t end = tdb_min_size(at + length, count);
        fit_block(f, current, at, end - at, lanes + at);
        if (TDB_ISA_PICK(tdb_scaling)->count_holes(end - at, lanes + at) == 0) {
            *has_values = true;
            at = end;
        }
        for (; at < end; at++) {
            *has_values |= lanes[at] != TDB_HOLE;
            if (lanes[at] != TDB_HOLE || bits_at(f, at) == f->last_hole)
                continue;
            if ((*candidate = find_scale(f, current, at)) != current)
                return at;
            f->last_hole = bits_at(f, at);
            f->misses++;
        }
    }
    return at;
}

/* The blank is the value of most holes, if one is (Boyer and Moore's vote). */
static tdb_status gather_strays(const fitting *f)
{
    tdb_fitted *out = f->out;
    const size_t count = f->run->count;
    const size_t holes = TDB_ISA_PICK(tdb_scaling)->count_holes(count, out->lanes);
    uint32_t *places = out->stray_places = tdb_scratch((holes + 1) * sizeof *places);
    if (!places || !(out->strays = tdb_scratch((holes + 1) * f->size)))
        return TDB_ENOMEM;
    for (size_t at = 0, found = 0; found < holes; found += out->lanes[at++] == TDB_HOLE)
        places[found] = (uint32_t)at;
    for (size_t i = 0, lead = 0; i < holes; i++) {
        out->blank.u64 = lead ? out->blank.u64 : bits_at(f, places[i]);
        lead = bits_at(f, places[i]) == out->blank.u64 ? lead + 1 : lead - 1;
    }
    for (size_t i = 0; i < holes; i++)
        if (bits_at(f, places[i]) != out->blank.u64) {
            tdb_put_le((uint8_t *)out->strays + out->stray_count * f->size, bits_at(f, places[i]),
                       f->size);
            places[out->stray_count++] = places[i];
        }
    return TDB_OK;
}

tdb_status tdb_fit_scales(const tdb_encodable *run, const void *values, tdb_fitted *fitted)
{
    const size_t count = run->count, candidates = run->scales.count;
    const size_t most_pieces = candidates == 1 ? 1 : count;
    *fitted = (tdb_fitted){
        tdb_scratch(count * sizeof *fitted->lanes),
        .scales = tdb_scratch(tdb_min_size(candidates, most_pieces) * sizeof *fitted->scales),
        .piece_ends = tdb_scratch(most_pieces * sizeof *fitted->piece_ends),
        .piece_scales = tdb_scratch(most_pieces * sizeof *fitted->piece_scales)};
    fitting f = {run,
                 values,
                 tdb_dtype_size(run->dtype),
                 fitted,
                 tdb_scratch(candidates * sizeof *f.candidates),
                 (int64_t)(count / 16 + 4 * candidates),
                 .last_hole = tdb_scalar_cast(run->dtype, TDB_FLOAT64, &(double){NAN}).u64};
    if (!fitted->lanes || !fitted->scales || !fitted->piece_ends || !fitted->piece_scales ||
        !f.candidates)
        return TDB_ENOMEM;
    memset(f.candidates, 0, candidates * sizeof *f.candidates);
    for (size_t at = 0, next = 0; at < count;) {
        const size_t current = next;
        bool has_values = false;
        at = fit_piece(&f, &next, at, &has_values);
        if (f.misses > count / 4 || fitted->scale_count == MOST_USED) {
            fitted->piece_count = 0;
            return TDB_OK;
        }
        if (has_values) /* holes alone join the next piece */
            end_piece(&f, current, at);
    }
    return gather_strays(&f);
}
