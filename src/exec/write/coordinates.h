/* The commit rule: no commit puts a tensor under labels that are not its own, or gives a dimension
 * with a coordinate two lengths.
 *
 *  1. A value's labels are known only while it is written, so they are checked then.
 *  2. Lengths are checked at commit, so that a transaction can grow its tensors one by one.
 *  3. A misfit that the transaction found in the store is no reason to refuse it. */
#pragma once

#include "expr/expr.h"

typedef struct tdb_new_tensor {
    const char *name;
    tdb_expr *value;
    const int64_t *chunks;
    double tolerance;
    tdb_axes unnamed;   /* whose names would put it under a coordinate that is not its own */
    tdb_expr *model;    /* unless NULL, the stored node whose attributes it is to have, */
    const char *absent; /* but for this one, unless NULL */
} tdb_new_tensor;

/* What one statement stores. */
typedef TDB_LIST(tdb_new_tensor) tdb_new_tensors;

/* coordinates.c */

/* Before the statement: add the coordinates that its values bring along, or refuse them. */
tdb_status tdb_coordinates_bring(tdb_txn *txn, tdb_new_tensors *statement);

/* After it: give those their attributes. */
tdb_status tdb_coordinates_describe(tdb_txn *txn, const tdb_new_tensors *statement);

/* Refuse to write `x` into cells of `target`, with its rank, that have the labels of another
 * coordinate on one of `axes`. To move cells along one coordinate is the caller's own business. */
tdb_status tdb_check_labels_meet(const tdb_expr *target, const tdb_expr *x, tdb_axes axes);

/* The same for a mask over the axes of `x` from `first` on. */
tdb_status tdb_check_mask_labels(const tdb_expr *x, int first, const tdb_expr *mask);

/* `x` as values for `cells`: lined up by name, in their shape, and with its labels checked. */
tdb_expr *tdb_fit_by_name(tdb_expr *x, const tdb_expr *cells);

/* Whether two vectors hold the same labels. */
tdb_status tdb_labels_compare(tdb_expr *a, tdb_expr *b, bool *equal);

/* commit_rule.c: whether a named axis differed in length from its coordinate when the transaction
 * began. */
tdb_status tdb_was_misfit(const tdb_tensor *user, int axis, bool *misfit);
