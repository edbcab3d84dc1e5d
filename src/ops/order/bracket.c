#include "ops/order/bracket.h"

#include "ops/order/order.h"

static const char *const methods[] = {[TDB_Q_LINEAR] = "linear",
                                      [TDB_Q_MIDPOINT] = "midpoint",
                                      [TDB_Q_AVERAGED_INVERTED_CDF] = "averaged_inverted_cdf",
                                      [TDB_Q_INTERPOLATED_INVERTED_CDF] =
                                          "interpolated_inverted_cdf",
                                      [TDB_Q_HAZEN] = "hazen",
                                      [TDB_Q_WEIBULL] = "weibull",
                                      [TDB_Q_MEDIAN_UNBIASED] = "median_unbiased",
                                      [TDB_Q_NORMAL_UNBIASED] = "normal_unbiased",
                                      [TDB_Q_LOWER] = "lower",
                                      [TDB_Q_HIGHER] = "higher",
                                      [TDB_Q_NEAREST] = "nearest",
                                      [TDB_Q_INVERTED_CDF] = "inverted_cdf",
                                      [TDB_Q_CLOSEST_OBSERVATION] = "closest_observation",
                                      [TDB_Q_MEDIAN] = NULL};

/* Hyndman and Fan's continuous methods, of which these all have alpha = beta. */
static double plotting_position(double n, double q, double alpha)
{
    return n * q + (alpha + q * (1 - alpha - alpha)) - 1;
}

/* Where a quantile of `n` cells lies among their places. It may be past either end. */
static double position_of(int how, double n, double q)
{
    const double linear = (n - 1) * q, below = n * q - 1;
    switch (how) {
    case TDB_Q_MIDPOINT: return (floor(linear) + ceil(linear)) / 2;
    case TDB_Q_AVERAGED_INVERTED_CDF: return below == floor(below) ? below + 0.5 : ceil(below);
    case TDB_Q_INTERPOLATED_INVERTED_CDF: return below;
    case TDB_Q_HAZEN: return plotting_position(n, q, 0.5);
    case TDB_Q_WEIBULL: return plotting_position(n, q, 0);
    case TDB_Q_MEDIAN_UNBIASED: return plotting_position(n, q, 1.0 / 3);
    case TDB_Q_NORMAL_UNBIASED: return plotting_position(n, q, 3.0 / 8);
    case TDB_Q_LOWER: return floor(linear);
    case TDB_Q_HIGHER: return ceil(linear);
    case TDB_Q_NEAREST: return rint(linear);
    case TDB_Q_INVERTED_CDF: return ceil(below);
    case TDB_Q_CLOSEST_OBSERVATION: return rint(n * q) - 1;
    default: return linear;
    }
}

const char *tdb_quantile_method_name(int how)
{
    return methods[how];
}

tdb_status tdb_quantile_method(const char *name, int *how)
{
    return tdb_option_find("method", methods, name, how);
}

tdb_bracket tdb_bracket_of(int how, int64_t count, double q)
{
    const double position = position_of(how, (double)count, q);
    if (position <= 0 || position >= (double)(count - 1))
        return (tdb_bracket){position <= 0 ? 0 : count - 1};
    return (tdb_bracket){(int64_t)position, position - (double)(int64_t)position};
}
