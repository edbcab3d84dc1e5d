/* For operators whose results along some axes are worked out together. Regions that differ only on
 * those axes share one stream. */
#pragma once

#include "exec/sparse/entries.h"

/* The region of `x` that has all of `axes`, and is `region` on the others. */
void tdb_region_widen(const tdb_region *region, const tdb_expr *x, tdb_axes axes, tdb_region *wide);

/* Whether widening would change nothing. */
bool tdb_region_spans(const tdb_region *region, const tdb_expr *x, tdb_axes axes);

/* Plan a region that does not span the axes, as a part of the one that does. */
tdb_status tdb_plan_part_of_lanes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                  tdb_axes axes, tdb_stream **stream);
tdb_status tdb_plan_part_of_sparse_lanes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                         tdb_axes axes, tdb_entry_stream **stream);
