/* Streaming values into tensors. All that one call writes is one statement: it is planned together,
 * reads the tensors as they were, and puts every block before any descriptor changes. */
#pragma once

#include "base/words.h"
#include "exec/plan/pass.h"
#include "txn/replace.h"

typedef struct tdb_write {
    tdb_tensor *tensor;
    tdb_descriptor *next;
    const tdb_region *region; /* ascending */
    tdb_expr *values;         /* of the region's shape and the tensor's dtype; NULL for none */
    const tdb_words *words;   /* of a new tensor of text, whose values are their codes */
    bool replaces;            /* `next` is a new tensor */

    /* Set by planning: what is left to do once the plan is prepared, unless NULL. */
    tdb_status (*finish)(const struct tdb_write *write);
    void *planned;
} tdb_write;

/* Whether it is of a new tensor, over the records of the old. */
static inline bool tdb_write_inherits(const tdb_write *write)
{
    return write->replaces && tdb_has_inherited(write->next, write->tensor);
}

tdb_status tdb_run_writes(size_t count, tdb_write *writes);

/* store.c: write all of it anew, in these chunks or chosen ones. */
tdb_status tdb_store_again(tdb_tensor *tensor, const int64_t *chunks);

/* If `x` only shows cells of a stored tensor, let `to` use their scales. */
tdb_status tdb_scales_follow(tdb_stored *to, const tdb_expr *x);

/* dense.c. If `in_pass`, the region is a whole tensor, and its chunks are put by a sink. */
tdb_status tdb_plan_dense_write(tdb_plan *plan, tdb_write *write, bool in_pass);

/* Refuse to store every cell of `x` if the disk has not even `least_bytes` free. */
tdb_status tdb_check_disk(const tdb_plan *plan, const tdb_expr *x, double least_bytes);

/* sparse.c */
tdb_status tdb_plan_sparse_write(tdb_plan *plan, tdb_write *write);

/* text.c: the same text, whose dictionary is in memory, with as many of the codes that `old` has
 * for its words as a dictionary of that size can keep. */
tdb_expr *tdb_text_numbered_as(tdb_expr *x, tdb_tensor *old);
