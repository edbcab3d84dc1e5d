/* The k largest keys along an axis, and their positions. One node has both, as int64 that alternate
 * along the axis, so they cost one scan. */
#pragma once

#include "exec/plan/stream.h"

typedef struct tdb_topk_spec {
    int64_t k;
    int axis;
    int has_two_zeros; /* as floats do */
} tdb_topk_spec;

extern const tdb_operator tdb_top_search;
