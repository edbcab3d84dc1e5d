/* What lies between an expression and its values:
 *
 *     share     copy the graph, making equal nodes one                       share.c
 *     rewrite   replace each copy by what a rule offers for it               rewrite.c
 *     lower     make a stream for each region that is needed of a copy       plan.c
 *     schedule  order the streams, and join those that can share a pass      schedule.c
 *     run       prepare each in turn, and release it after its last use      schedule.c
 *     remember  give small results to the nodes that were copied             remember.c
 *
 *  1. Streams see only the plan's copies, so no later change to the graph reaches an open plan.
 *     A plain slice that is read within one call needs none.
 *  2. No two copies compute the same thing from the same operands.
 *  3. A copy borrows its shape and parameters from its original, which the plan retains.
 *  4. A rule changes no dtype, shape or fill, so the copies above it stay as they were laid out.
 *  5. What lowering builds is shared, but not rewritten: a rule could undo it. */
#pragma once

#include "exec/plan/stream.h"

typedef struct tdb_copy_node {
    tdb_expr node;
    int64_t viewed, asked; /* cells that its views show, and that they have asked for, together */

    /* Reasons to materialize and remember it. */
    bool checkpoint; /* it ends a long chain */
    bool costly;

    tdb_stream *whole; /* its dense stream, if all of it has been asked for */
} tdb_copy_node;

static inline tdb_copy_node *tdb_copy_of(const tdb_expr *node)
{
    assert(node->copy == node);
    return (tdb_copy_node *)node;
}

typedef struct tdb_original {
    tdb_expr *node;
    tdb_copy_node *copy;
    struct tdb_original *next;
} tdb_original;

/* share.c: replace *node with the plan's copy, unless it is one. */
tdb_status tdb_plan_share(tdb_plan *plan, tdb_expr **node);

/* rewrite.c: what the first rule that applies offers for `node`, or NULL. */
tdb_expr *tdb_rewrite(tdb_expr *node);

/* sharing.c: visit what reading the streams at one box computes at that box, each time it is met.
 */
typedef tdb_status tdb_tile_source_fn(void *context, tdb_stream *source, bool again);
tdb_status tdb_each_tile_source(int count, tdb_stream *const *streams, tdb_tile_source_fn *found,
                                void *context);

/* remember.c. Choose before the streams are prepared, and remember after. */
void tdb_plan_choose_results(tdb_plan *plan);
tdb_status tdb_plan_remember(tdb_plan *plan);
