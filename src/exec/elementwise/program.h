/* Element-wise nodes fused into one list of kernel calls, which runs in strips that stay in L1. It
 * sees only flat buffers, so dense tiles and the values of sparse entries go through it alike. */
#pragma once

#include "expr/expr.h"

enum { TDB_MOST_STEPS = 96, TDB_MOST_INPUTS = 2 * TDB_MOST_STEPS + 1 };

typedef struct tdb_program {
    int input_count, step_count, register_count;
    tdb_expr **inputs; /* the nodes where fusing stopped */
    bool *single;      /* for each: whether it is one value for all elements */
    bool *drives;      /* for each: whether a sparse root has its entries */
    struct tdb_step *steps;
    size_t widest; /* element */
} tdb_program;

/* `fuses` says whether an element-wise node below the root is to be part of the program. */
tdb_status tdb_program_compile(tdb_expr *root, bool (*fuses)(const tdb_expr *), tdb_arena *arena,
                               tdb_program *program);

/* An input, whose element i is values[i % period / hold]. So a broadcast is not written out. */
typedef struct tdb_feed {
    char *values; /* aligned */
    size_t hold, period;
} tdb_feed;

/* One that has `count` elements, or a single one for them all. */
static inline tdb_feed tdb_plain_feed(char *values, size_t count, bool is_single)
{
    return (tdb_feed){values, is_single ? count : 1, count};
}

/* Takes scratch memory. */
tdb_status tdb_program_run(const tdb_program *program, size_t count, const tdb_feed *feeds,
                           char *out);
