/* What both kernels of running quantiles do once they have their windows in order. */
#pragma once

#include "ops/window/quantile.h"

/* How many numbers the window needs for a result. */
TDB_INLINE int64_t numbers_needed(const tdb_running *run, const tdb_rows *x, int64_t window)
{
    const int64_t cells = tdb_min(window + run->length, x->end) - tdb_max(window, x->first);
    return tdb_max((int64_t)run->least, run->skips_nan ? 1 : cells);
}

enum { MOST_BRACKETS = 64 };

/* Results are gathered first, since interpolating has branches unless it is done in vectors. */
typedef struct brackets {
    double low[MOST_BRACKETS], high[MOST_BRACKETS], fraction[MOST_BRACKETS];
    int64_t lacking[MOST_BRACKETS]; /* numbers; if that is above 0, the result is NaN */
} brackets;

TDB_INLINE double result_of(const brackets *b, int64_t i)
{
    const double between = tdb_interpolate(b->low[i], b->high[i], b->fraction[i]);
    return b->lacking[i] > 0 ? NAN : between;
}

static __attribute__((noinline)) void put_results(const brackets *b, int64_t count,
                                                  tdb_row_form form, void *restrict out)
{
    if (form == TDB_ROW_FLOATS)
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)result_of(b, i);
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)out)[i] = result_of(b, i);
}
