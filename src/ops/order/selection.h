/* The operation on lanes that takes quantiles, by NumPy's methods and with its arithmetic. */
#pragma once

#include "ops/order/bracket.h"
#include "ops/order/lanes.h"

typedef struct tdb_level {
    double q;
    int64_t result;
} tdb_level;

/* Its parameters, with a level for each result. */
typedef struct tdb_quantile_spec {
    int method;
    bool skips_nan;
    bool gives_keys;    /* and not float64 */
    tdb_level levels[]; /* ascending */
} tdb_quantile_spec;

extern const tdb_lane_class tdb_selecting;
