/* Finding labels. Each search gives an index by position, and sel is isel of those. */
#pragma once

#include "ops/order/order.h"

/* index.c: where in the vector `labels` the selector's are. */
tdb_status tdb_label_index(tdb_expr *labels, const tdb_selector *selector, tdb_index *index);

/* order.c: tdb_label_matches(), with the help of a stored coordinate's filters. */
tdb_status tdb_labels_find(tdb_expr *labels, tdb_expr *wanted, tdb_matches *matches);

/* ranges.c */

/* The part of *labels that has all from `low` to `high`, and the nearest on either side. Either
 * bound may be NULL. */
tdb_status tdb_labels_narrow(tdb_expr **labels, tdb_expr *low, tdb_expr *high, int64_t *offset);

/* The labels from `first` to `last`, each a single value or NULL for no bound. */
typedef struct tdb_label_span {
    tdb_expr *first, *last;
    bool last_excluded;
} tdb_label_span;

/* A slice if they lie together, and otherwise their positions. */
tdb_status tdb_labels_within(tdb_expr *labels, tdb_label_span span, tdb_index *index);

/* For each cell of `wanted`, the position of the label that matches it by value, or -1. */
tdb_expr *tdb_labels_near(tdb_expr *labels, tdb_expr *wanted, tdb_match match);
