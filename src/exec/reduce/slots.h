/* Folding a tile whose cells each have a slot: the place of their output among some states.
 *
 * The tile is taken as x[outer][middle][inner], and the slot of a cell is origins[o] + slots[m] +
 * i. So the slots are worked out once for all of `outer` and `inner`. */
#pragma once

#include "base/with_size.h"
#include "exec/reduce/partial.h"

/* Any few of these, added to a slot, leave it negative. */
#define TDB_NO_SLOT (INT64_MIN / 64)

/* A kernel spends more on starting than on fewer columns than these. */
enum { TDB_LEAST_INNER = 8 };

/* The shortest stretches of single cells that repay a call of a kernel, on average. */
enum { TDB_LEAST_STRETCH = 16 };

typedef struct tdb_slots {
    size_t outer, middle, inner;
    int64_t *origins, *slots; /* a slot is -1 for a cell that has no output */
    size_t missing;           /* how many are */
    size_t runs, ramps;       /* stretches in which slots are equal, and rise by 1 */
    int first, end;           /* the axes in the middle */
} tdb_slots;

typedef struct tdb_slot_loops {
    /* slots[i] = (codes[i] - first) * stride, added to what is there if `adds`; or TDB_NO_SLOT for
     * a code outside [first, first + groups). */
    void (*of_codes)(size_t count, int64_t *slots, bool adds, const int32_t *codes, int64_t first,
                     int64_t groups, int64_t stride);
    /* From `filled` slots to `count` times as many: copy i has terms[i] added. */
    void (*repeat)(size_t filled, int64_t *slots, size_t count, const int64_t *terms);
    /* Make negative slots -1, and count those, the runs and the ramps. */
    void (*survey)(tdb_slots *slots);
    /* Takes scratch. `indices`, for a fold that has them, are those of the middle. */
    tdb_status (*fold)(const tdb_reducer *r, const tdb_partial *partial, const tdb_slots *slots,
                       const char *values, const int64_t *indices);
    /* The reverse: give each cell the element at its slot, or `absent`. */
    void (*spread)(const tdb_slots *slots, size_t size, char *out, const char *from,
                   const void *absent);
    /* out[i] = in[i * step] */
    void (*thin)(size_t count, size_t size, void *out, const void *in, size_t step);
} tdb_slot_loops;

TDB_ISA_DECLARE_WIDE(const tdb_slot_loops, tdb_slot_kernels);
