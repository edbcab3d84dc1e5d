/* Quantiles of short windows, which are kept sorted for many lanes at once and without a branch. A
 * missing cell is an infinity there, which the count leaves out. */
#include <math.h>

#include "base/error.h"
#include "base/job.h"
#include "base/memory.h"
#include "ops/window/isa/brackets.h"

enum { LANES = 16, ROWS_AHEAD = 8 };

#if defined __AVX512F__
enum { MOST_BYTES = 1024 };
#elif defined __AVX2__
enum { MOST_BYTES = 768 };
#else
enum { MOST_BYTES = 512 };
#endif

static const char *row_at(const tdb_rows *rows, int64_t position)
{
    return position >= rows->first && position < rows->end
               ? rows->data + (position - rows->first) * rows->row
               : NULL;
}

/* Unrolled first, it would not be vectorised. */
#define FOR_LANES(i) _Pragma("GCC unroll 2") for (int i = 0; i < LANES; i++)

/* The count of all the lanes that have a result, or -1 if those differ. */
TDB_INLINE int shared_count(const int *counts, int needed)
{
    int most = 0, differing = 0;
    FOR_LANES(i)
    most = counts[i] > most ? counts[i] : most;
    FOR_LANES(i)
    differing += (counts[i] >= needed) & (counts[i] != most);
    return differing ? -1 : most;
}

#define DEFINE_SORTED(T)                                                                           \
    TDB_INLINE void take_##T(const char *row, int lanes, int change, T *restrict values,           \
                             int *restrict counts)                                                 \
    {                                                                                              \
        T few[LANES];                                                                              \
        if (!row || lanes < LANES)                                                                 \
            for (int i = 0; i < LANES; i++)                                                        \
                few[i] = row && i < lanes ? ((const T *)row)[i] : NAN;                             \
        const T *cells = row && lanes == LANES ? (const T *)row : few;                             \
        FOR_LANES(i)                                                                               \
        {                                                                                          \
            counts[i] += cells[i] == cells[i] ? change : 0;                                        \
            values[i] = cells[i] < INFINITY ? cells[i] + 0 : (T)INFINITY;                          \
        }                                                                                          \
    }                                                                                              \
    /* Close the gap that `old` leaves, and open one for `new`, in one sweep. */                   \
    TDB_INLINE void replace_##T(T(*restrict sorted)[LANES], int64_t length, const T *restrict old, \
                                const T *restrict new)                                             \
    {                                                                                              \
        T below[LANES];                                                                            \
        FOR_LANES(i)                                                                               \
        below[i] = -INFINITY;                                                                      \
        for (int64_t k = 0; k < length; k++)                                                       \
            FOR_LANES(i)                                                                           \
            {                                                                                      \
                const T here = sorted[k][i], above = sorted[k + 1][i];                             \
                const T kept = here < old[i] ? here : above;                                       \
                const T lower = kept < new[i] ? kept : new[i];                                     \
                sorted[k][i] = lower > below[i] ? lower : below[i];                                \
                below[i] = kept;                                                                   \
            }                                                                                      \
    }                                                                                              \
    TDB_INLINE void put_rows_##T(const T *low, double fraction, const int *counts, int needed,     \
                                 T *restrict row)                                                  \
    {                                                                                              \
        FOR_LANES(i)                                                                               \
        row[i] = (T)tdb_interpolate(low[i], low[LANES + i], fraction);                             \
        FOR_LANES(i)                                                                               \
        row[i] = counts[i] < needed ? NAN : row[i];                                                \
    }                                                                                              \
    TDB_INLINE void put_##T(const tdb_running *run, T(*sorted)[LANES], const int *counts,          \
                            int needed, int lanes, T *row)                                         \
    {                                                                                              \
        const int count = lanes == LANES ? shared_count(counts, needed) : -1;                      \
        if (count >= 0) {                                                                          \
            const tdb_bracket at = run->quantiles[count];                                          \
            if (at.fraction == 0)                                                                  \
                put_rows_##T((T *)(sorted + at.place), 0, counts, needed, row);                    \
            else                                                                                   \
                put_rows_##T((T *)(sorted + at.place), at.fraction, counts, needed, row);          \
            return;                                                                                \
        }                                                                                          \
        brackets b;                                                                                \
        FOR_LANES(i)                                                                               \
        {                                                                                          \
            const tdb_bracket at = run->quantiles[counts[i]];                                      \
            b.low[i] = sorted[at.place][i];                                                        \
            b.high[i] = sorted[at.place + 1][i];                                                   \
            b.fraction[i] = at.fraction;                                                           \
        }                                                                                          \
        FOR_LANES(i)                                                                               \
        b.lacking[i] = needed - counts[i];                                                         \
        put_results(&b, lanes, run->to, row);                                                      \
    }                                                                                              \
    static void by_sorting_##T(const tdb_running *run, tdb_rows x, tdb_rows out, int lanes,        \
                               void *work)                                                         \
    {                                                                                              \
        const int64_t length = run->length, start = out.first;                                     \
        T(*sorted)[LANES] = work, old[LANES], new[LANES];                                          \
        int counts[LANES] = {0};                                                                   \
        for (int64_t k = 0; k <= length; k++)                                                      \
            FOR_LANES(i)                                                                           \
        sorted[k][i] = INFINITY;                                                                   \
        for (int64_t window = start - length + 1; window < out.end; window++) {                    \
            T *results = (T *)row_at(&out, window);                                                \
            __builtin_prefetch(row_at(&x, window + length + ROWS_AHEAD));                          \
            __builtin_prefetch(row_at(&out, window + ROWS_AHEAD));                                 \
            take_##T(window > out.first ? row_at(&x, window - 1) : NULL, lanes, -1, old, counts);  \
            take_##T(row_at(&x, window + length - 1), lanes, 1, new, counts);                      \
            replace_##T(sorted, tdb_min(length, window + length - start), old, new);               \
            if (results)                                                                           \
                put_##T(run, sorted, counts,                                                       \
                        (int)tdb_min(numbers_needed(run, &x, window), length + 1), lanes,          \
                        results);                                                                  \
        }                                                                                          \
    }

DEFINE_SORTED(float)
DEFINE_SORTED(double)

static tdb_status run_strip(const tdb_running *run, const tdb_slide *slide)
{
    const int64_t size = (int64_t)tdb_row_size(run->from);
    void *work = tdb_scratch((size_t)((run->length + 1) * LANES * size));
    if (!work)
        return TDB_ENOMEM;
    tdb_rows x = slide->tail, out = slide->out;
    for (int64_t lane = 0; lane < slide->inner; lane += LANES) {
        (size == sizeof(float) ? by_sorting_float : by_sorting_double)(
            run, x, out, (int)tdb_min(LANES, slide->inner - lane), work);
        x.data += LANES * size;
        out.data += LANES * size;
        TDB_TRY(tdb_job_poll());
    }
    return TDB_OK;
}

const tdb_sorted_kernel TDB_ISA_NAME(tdb_sorted_windows) = {MOST_BYTES, run_strip};
