#include "exec/plan/bands.h"

#include <string.h>

#include "base/error.h"

/* Stripes of columns go to the bands in turn, so that crowded columns are shared out. A stripe's
 * states fill several cache lines. */
enum { MOST_BANDS = 128, STRIPE = 64 };

/* Dealing costs about as much as all the rest. */
enum { LEAST_GAIN = 4 };

typedef struct dealt {
    tdb_columns columns; /* by band, and in their order within each */
    size_t bands;        /* a power of two */
    uint32_t ends[MOST_BANDS];
    void *memory; /* kept from round to round, since fresh pages cost more than dealing */
    size_t capacity;
} dealt;

typedef struct dealing {
    const tdb_sorted *entries;
    int64_t first, count;
    dealt *ranges;
    tdb_columns_fn *visit;
    void *context;
} dealing;

bool tdb_bands_pay(const tdb_job *job, const tdb_sorted *entries, int64_t tasks)
{
    const int64_t threads = tdb_min(tdb_job_threads(job, tdb_sorted_memory(entries)),
                                    entries->shape[entries->rank - 1] / STRIPE);
    return tdb_min(threads, tdb_sorted_ranges(entries)) >= LEAST_GAIN * tasks;
}

static size_t band_of(const dealt *d, int64_t column)
{
    return (size_t)column / STRIPE & (d->bands - 1);
}

static tdb_status deal(void *context, const tdb_columns *entries)
{
    dealt *d = context;
    const size_t count = entries->count;
    const int64_t *columns = entries->at[entries->rank - 1];
    uint32_t *places = tdb_scratch(count * sizeof *places), sizes[MOST_BANDS] = {0};
    if (!places || !tdb_list_grow(&d->memory, &d->capacity,
                                  tdb_columns_bytes(entries->rank, entries->size, count), 1))
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++)
        sizes[band_of(d, columns[i])]++;
    for (size_t band = 1; band < d->bands; band++)
        d->ends[band] = d->ends[band - 1] + sizes[band - 1];
    for (size_t i = 0; i < count; i++)
        places[i] = d->ends[band_of(d, columns[i])]++;
    tdb_columns_in(&d->columns, entries->rank, entries->size, count, d->memory);
    d->columns.count = count;
    for (int axis = 0; axis < entries->rank; axis++)
        tdb_place(count, sizeof(int64_t), d->columns.at[axis], places, entries->at[axis]);
    tdb_place(count, entries->size, d->columns.values, places, entries->values);
    return TDB_OK;
}

static tdb_status deal_range(void *context, int64_t index)
{
    const dealing *d = context;
    memset(d->ranges[index].ends, 0, sizeof d->ranges->ends);
    return tdb_sorted_each(d->entries, tdb_sorted_bound(d->entries, d->first + index),
                           tdb_sorted_bound(d->entries, d->first + index + 1), deal,
                           &d->ranges[index]);
}

static tdb_status take_band(void *context, int64_t band)
{
    const dealing *d = context;
    for (const dealt *range = d->ranges; range < d->ranges + d->count; range++) {
        const size_t first = band ? range->ends[band - 1] : 0;
        tdb_columns part;
        if (first == range->ends[band])
            continue;
        tdb_columns_slice(&range->columns, first, range->ends[band], &part);
        TDB_TRY(d->visit(d->context, &part));
    }
    return TDB_OK;
}

static tdb_status run_rounds(tdb_job *job, dealing *d, int64_t most, int64_t end)
{
    for (; d->first < end; d->first += d->count) {
        d->count = tdb_min(most, end - d->first);
        TDB_TRY(tdb_job_run(job, &(tdb_tasks){deal_range, d, d->count, "computing", 0,
                                              tdb_sorted_memory(d->entries)}));
        TDB_TRY(
            tdb_job_run(job, &(tdb_tasks){take_band, d, (int64_t)d->ranges->bands, "computing"}));
    }
    return TDB_OK;
}

tdb_status tdb_each_band(tdb_job *job, const tdb_sorted *entries, int64_t first, int64_t end,
                         tdb_columns_fn *visit, void *context)
{
    const size_t each =
        sizeof(dealt) + tdb_columns_bytes(entries->rank, entries->size, (size_t)entries->typical);
    const int64_t most =
        tdb_max(tdb_min(tdb_job_share(job, TDB_SHARE_BLOCK) / (int64_t)each, 2L * job->threads), 1);
    const size_t bands =
        tdb_min_size(2UL << (31 - __builtin_clz((unsigned)job->threads)), MOST_BANDS);
    dealing d = {entries, first, 0, tdb_scratch((size_t)most * sizeof(dealt)), visit, context};
    if (!d.ranges)
        return TDB_ENOMEM;
    for (int64_t i = 0; i < most; i++)
        d.ranges[i] = (dealt){.bands = bands};
    const tdb_status status = run_rounds(job, &d, most, end);
    for (int64_t i = 0; i < most; i++)
        tdb_free(d.ranges[i].memory);
    return status;
}
