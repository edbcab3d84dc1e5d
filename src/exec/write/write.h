/* Streaming values into tensors. All that one call writes is one statement: it is planned together,
 * reads the tensors as they were, and puts every block before any descriptor changes. */
#pragma once

#include "base/words.h"
#include "exec/plan/pass.h"

typedef struct tdb_write {
    tdb_tensor *tensor;
    tdb_descriptor *next;
    const tdb_region *region; /* ascending */
    tdb_expr *values;         /* of the region's shape and the tensor's dtype; NULL for none */
    const tdb_words *words;   /* of a new tensor of text, whose values are their codes */

    /* Set by planning: what is left to do once the plan is prepared, unless NULL. */
    tdb_status (*finish)(const struct tdb_write *write);
    void *planned;
} tdb_write;

tdb_status tdb_run_writes(size_t count, tdb_write *writes);

/* dense.c. If `in_pass`, the region is a whole tensor, and its chunks are put by a sink. */
tdb_status tdb_plan_dense_write(tdb_plan *plan, tdb_write *write, bool in_pass);

/* Refuse to store every cell of `x` if the disk has not even `least_bytes` free. */
tdb_status tdb_check_disk(const tdb_plan *plan, const tdb_expr *x, double least_bytes);

/* sparse.c */
tdb_status tdb_plan_sparse_write(tdb_plan *plan, tdb_write *write);
