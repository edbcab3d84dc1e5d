/* The order in which an epoch visits its rows. It depends on nothing but these fields, so tensors
 * of any layout agree on it, and any stretch of it is listed without the rest.
 *
 * A shuffle joins the rows into a ring, and cuts that at a random place into TDB_STRATA equal
 * strata. Each round deals one row from every stratum, in random order. A stratum gives its rows in
 * runs of neighbours, and takes its runs in a random order of its own. So a round is spread over
 * the whole tensor, and yet `run` rounds together read only TDB_STRATA stretches of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TDB_STRATA = 256, TDB_USUAL_RUN = 32 };

typedef struct tdb_row_order {
    int64_t rows;
    int64_t run; /* 0 if they are not shuffled, and 1 for a uniform permutation */
    uint64_t key;
} tdb_row_order;

tdb_row_order tdb_shuffled_order(int64_t rows, int64_t run, uint64_t seed, uint64_t epoch);

/* The rows at `count` places of the order, from `first` on. */
void tdb_row_order_list(const tdb_row_order *order, int64_t first, int64_t count, int64_t *rows);

/* The places between two multiples of this hold whole runs. */
int64_t tdb_row_order_period(const tdb_row_order *order);
