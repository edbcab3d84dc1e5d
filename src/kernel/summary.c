/* Summaries are made by the reduction kernels, so they hold the bits that a scan would give. */
#include <math.h>
#include <string.h>

#include "kernel/kernel.h"

enum { STRIP = 2048 };

typedef struct folds {
    const tdb_fold_kernels *min, *max, *sum;
} folds;

static folds folds_for(tdb_dtype dtype)
{
    bool nans = tdb_is_inexact(dtype);
    dtype = tdb_working_dtype(dtype);
    return (folds){tdb_fold_kernels_for(nans ? TDB_FOLD_NANMIN : TDB_FOLD_MIN, dtype),
                   tdb_fold_kernels_for(nans ? TDB_FOLD_NANMAX : TDB_FOLD_MAX, dtype),
                   tdb_fold_kernels_for(nans ? TDB_FOLD_NANSUM : TDB_FOLD_SUM, dtype)};
}

static int64_t count_nonzero(tdb_dtype dtype, size_t count, const char *values)
{
    int64_t nonzero = 0;
    uint8_t flags[STRIP];
    for (size_t at = 0; at < count; at += STRIP) {
        size_t length = tdb_min_size(count - at, STRIP);
        tdb_cast_kernel(TDB_BOOL, dtype)(length, flags, values + at * tdb_dtype_size(dtype), NULL);
        tdb_fold_kernels_for(TDB_FOLD_SUM, TDB_BOOL)
            ->rows(&(tdb_states){.value = &nonzero}, 1, length, flags);
    }
    return nonzero;
}

static bool excludes_zero(tdb_dtype dtype, const tdb_summary *summary)
{
    return tdb_scalar_cast(TDB_FLOAT64, dtype, &summary->min).f64 > 0 ||
           tdb_scalar_cast(TDB_FLOAT64, dtype, &summary->max).f64 < 0;
}

/* Infinities of both signs add up to a NaN whose sign is the processor's. A store has x86-64's. */
static void settle_nans(tdb_dtype dtype, tdb_scalar *sum)
{
    double parts[2];
    memcpy(parts, sum, sizeof parts);
    for (int i = 0; tdb_is_inexact(dtype) && i < 2; i++)
        parts[i] = isnan(parts[i]) ? copysign(NAN, -1) : parts[i];
    memcpy(sum, parts, sizeof parts);
}

static void summarize_working(tdb_dtype dtype, size_t count, const void *values,
                              tdb_summary *summary)
{
    folds f = folds_for(dtype);
    double counted = (double)count;
    *summary = (tdb_summary){.cells = (int64_t)count};
    const tdb_states states[] = {{.value = &summary->min},
                                 {.value = &summary->max},
                                 {.value = &summary->sum, .count = &counted}};
    const tdb_fold_kernels *kernels[] = {f.min, f.max, f.sum};
    for (int i = 0; i < 3; i++) {
        kernels[i]->start(&states[i], 1);
        kernels[i]->rows(&states[i], 1, count, values);
    }
    settle_nans(dtype, &summary->sum);
    summary->nans = summary->cells - (int64_t)counted;
    summary->nonzero =
        excludes_zero(dtype, summary) ? summary->cells : count_nonzero(dtype, count, values);
}

void tdb_summarize(tdb_dtype dtype, size_t count, const void *values, tdb_summary *summary)
{
    if (!tdb_is_half(dtype)) {
        summarize_working(dtype, count, values, summary);
        return;
    }
    summarize_working(TDB_FLOAT32, 0, values, summary);
    for (size_t at = 0; at < count; at += STRIP) {
        size_t length = tdb_min_size(count - at, STRIP);
        float wide[STRIP];
        tdb_summary strip;
        tdb_cast_kernel(TDB_FLOAT32, dtype)(length, wide, (const uint16_t *)values + at, NULL);
        summarize_working(TDB_FLOAT32, length, wide, &strip);
        tdb_summary_merge(dtype, summary, &strip);
    }
}

void tdb_summary_merge(tdb_dtype dtype, tdb_summary *summary, const tdb_summary *other)
{
    folds f = folds_for(dtype);
    tdb_summary from = *other;
    double unused[2] = {0};
    f.min->merge(&(tdb_states){.value = &summary->min}, 1, &(tdb_states){.value = &from.min});
    f.max->merge(&(tdb_states){.value = &summary->max}, 1, &(tdb_states){.value = &from.max});
    f.sum->merge(&(tdb_states){.value = &summary->sum, .count = &unused[0]}, 1,
                 &(tdb_states){.value = &from.sum, .count = &unused[1]});
    settle_nans(dtype, &summary->sum);
    summary->cells += from.cells;
    summary->nans += from.nans;
    summary->nonzero += from.nonzero;
}

void tdb_summary_of_constant(tdb_dtype dtype, int64_t cells, const void *value,
                             tdb_summary *summary)
{
    tdb_scalar aligned = tdb_scalar_cast(dtype, dtype, value);
    tdb_summarize(dtype, 1, &aligned, summary);
    summary->cells = cells;
    summary->nans *= cells;
    summary->nonzero *= cells;
    if (tdb_is_inexact(dtype)) {
        summary->sum.c128[0] *= (double)cells;
        summary->sum.c128[1] *= (double)cells;
    } else {
        summary->sum.u64 *= (uint64_t)cells;
    }
}
