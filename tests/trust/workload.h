/* An endless, repeatable series of transactions, and a model in plain arrays of what each leaves.
 * Step n is one commit, so it makes version n. */
#pragma once

#include "proof.h"

enum { ROWS = 96, COLUMNS = 128, CELLS = ROWS * COLUMNS, TEXTS = 600 };

/* Each small commit also turns a ring: the first two fill its tail, the third folds that, and the
 * fourth deletes a row of chunks. */
enum { RING = 5, FRAME = 160 };

/* Step 1 makes the tensors. Then these come round in turn. */
typedef enum step_kind {
    STEP_SNAPSHOT,
    STEP_SMALL,
    STEP_LARGE,   /* in several batches, and so with a clean-up after its commit */
    STEP_COMPACT, /* followed by a small commit */
    STEP_RESTORE,
    STEP_ABORT, /* of batches that lengthen the file, followed by a small commit */
    STEP_REPLACE,
    STEP_FORGET,  /* the snapshot, which frees what it held */
    STEP_SQUEEZE, /* compaction with no room for a copy, followed by a small commit */
    STEP_KINDS
} step_kind;

extern const char *const step_names[STEP_KINDS];

typedef struct tensors {
    uint64_t dense[CELLS], sparse[CELLS];
    uint64_t text[TEXTS]; /* each spelled in decimal, and 0 is missing */
    uint64_t times[RING]; /* of the ring's frames */
} tensors;

typedef struct model {
    uint64_t step;
    tensors now, snapshot;
    uint64_t snapshot_step; /* 0 if there is none */
} model;

step_kind kind_of(uint64_t step);
bool compacts(uint64_t step);
void model_advance(model *m);

/* So little memory that a transaction of some size needs several batches. */
tdb_options workload_options(void);

/* Open the store, do the step, and close it. */
tdb_status perform(const char *path, uint64_t step, const tdb_options *options);

/* Read all of the store, through summaries too. A wrong answer ends the proof. */
tdb_status compare(tdb_db *db, const model *m);

/* Require a sound store that is exactly at `m` or, if `or_next`, at the step after. Moves `m` on
 * in that case, and returns whether it did. */
bool require_state(const char *path, model *m, bool or_next);
