/* Where a quantile lies among sorted cells, by NumPy's methods. */
#pragma once

#include <math.h>

#include "tensordb.h"

/* The methods. */
enum {
    TDB_Q_LINEAR,
    TDB_Q_MIDPOINT,
    TDB_Q_AVERAGED_INVERTED_CDF,
    TDB_Q_INTERPOLATED_INVERTED_CDF,
    TDB_Q_HAZEN,
    TDB_Q_WEIBULL,
    TDB_Q_MEDIAN_UNBIASED,
    TDB_Q_NORMAL_UNBIASED,
    TDB_Q_LOWER,
    TDB_Q_HIGHER,
    TDB_Q_NEAREST,
    TDB_Q_INVERTED_CDF,
    TDB_Q_CLOSEST_OBSERVATION,
    TDB_Q_MEDIAN /* has no name, and rounds as a mean does */
};

/* A fraction of the way from the cell at one place to the next. */
typedef struct tdb_bracket {
    int64_t place;
    double fraction;
} tdb_bracket;

/* The method that has this name; for NULL, "linear". */
tdb_status tdb_quantile_method(const char *name, int *how);
const char *tdb_quantile_method_name(int how); /* NULL for the median's */
tdb_bracket tdb_bracket_of(int how, int64_t count, double q);

/* NumPy makes NaN of an infinity here, where the limit is known. */
static inline double tdb_interpolate(double low, double high, double fraction)
{
    const double step = high - low;
    if (fraction == 0 || low == high)
        return low;
    if (!isfinite(step))
        return low * (1 - fraction) + high * fraction;
    return fraction < 0.5 ? low + step * fraction : high - step * (1 - fraction);
}
