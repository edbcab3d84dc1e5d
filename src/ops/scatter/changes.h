/* What a write by index arrays changes: the points and the slab for each, at hand in any order. */
#pragma once

#include "ops/index/indexing.h"

typedef struct tdb_changes {
    tdb_placement place;
    tdb_stream **inputs; /* the values, then the indices */
    int64_t count;
    tdb_points points;
    tdb_slab_list values;
    tdb_spill copy;
} tdb_changes;

/* `nodes` are the values, of which `region` is needed, and then the indices. */
tdb_status tdb_changes_plan(tdb_plan *plan, tdb_changes *c, int count, tdb_expr *const *nodes,
                            tdb_region *region);

/* The most that they hold once they are read. */
int64_t tdb_changes_bytes(const tdb_changes *c);

/* Once the plan is prepared. Free them whether or not this succeeds. */
tdb_status tdb_changes_read(tdb_changes *c, tdb_job *job, int rank);
void tdb_changes_free(tdb_changes *c);
