/* Running quantiles. Short windows are kept sorted, for many lanes at once. For long ones a span of
 * a lane is sorted once, and a window is then a set of ranks. */
#pragma once

#include "ops/window/running.h"

/* isa/sorted_windows.c */

typedef struct tdb_sorted_kernel {
    int64_t most_bytes; /* in a window, past which ranks are quicker */
    tdb_status (*run)(const tdb_running *run, const tdb_slide *slide); /* which has one `outer` */
} tdb_sorted_kernel;

TDB_ISA_DECLARE_WIDE(const tdb_sorted_kernel, tdb_sorted_windows);

/* isa/ranked_windows.c: one lane, whose rows are adjacent and are all that `out` needs. `work` has
 * tdb_ranked_bytes() for the rows of its windows, whether they are there or not. */

typedef void tdb_ranked_kernel(const tdb_running *run, tdb_rows x, tdb_rows out, void *work);
TDB_ISA_DECLARE_WIDE(tdb_ranked_kernel, tdb_ranked_windows);

enum { TDB_LONGEST_RANKED = 1 << 30 }; /* window, so that the ranks of a span have 32 bits */

static inline int64_t tdb_ranked_bytes(int64_t rows)
{
    enum { FOR_ROW = 29, BESIDES = 128 };
    return rows * FOR_ROW + BESIDES;
}

/* spans.c: a slide with any lanes by ranks, and the scratch memory that it takes. */
tdb_status tdb_spans_run(const tdb_running *run, const tdb_slide *slide);
int64_t tdb_spans_memory(const tdb_running *run, int64_t rows, int64_t lanes);
