/* The labels of an expression's axes, which follow its values through the same index maps.
 *
 *  1. An axis is labelled, or has lost its labels, or never had any. Whatever meets an axis that
 *     has lost them loses them too, so that its cells never come to lie under a coordinate again.
 *  2. Following reads no data. Where two operands' labels may agree, the result carries the
 *     question.
 *  3. Labels are no operands: plans never see them, and a failure among them shows only when they
 *     are asked for. */
#pragma once

#include "txn/txn.h"

/* Position i has the label source[picks[start + step * i]]. */
typedef struct tdb_labels {
    tdb_expr *source; /* a vector, such as a stored coordinate; NULL if there are no labels */
    tdb_expr *picks;  /* NULL stands for 0, 1, 2, ... */
    tdb_expr *agreed; /* unless NULL, a single bool: if it is false, the labels are lost */
    int64_t start, step;
    bool lost;
} tdb_labels;

/* labels.c: for builders, of a node that they have just made. Each does nothing to a failure. */

void tdb_labels_set(tdb_expr *node, int axis, tdb_labels labels);
void tdb_labels_release(tdb_expr *node);

/* The axis is `from_axis` of `from`, with its name and its labels. */
void tdb_inherit_axis(tdb_expr *node, int axis, const tdb_expr *from, int from_axis);

/* The same for its cells start, start + step, ...; and for those at the int64 vector `picks`. */
void tdb_inherit_slice(tdb_expr *node, int axis, const tdb_expr *from, int from_axis, int64_t start,
                       int64_t step);
void tdb_inherit_picks(tdb_expr *node, int axis, const tdb_expr *from, int from_axis,
                       tdb_expr *picks);

/* Each axis is that of `from`, which has the same rank. Those in `except` keep only their names,
 * since their cells have moved or merged; in the second, all do. */
void tdb_inherit_labels(tdb_expr *node, const tdb_expr *from, tdb_axes except);
void tdb_inherit_dims(tdb_expr *node, const tdb_expr *from);

/* The attributes that describe the values of `from`, such as their units, describe these too. */
void tdb_inherit_origin(tdb_expr *node, const tdb_expr *from);

/* Name and label each axis after all of the node's operands, which meet cell by cell on every axis
 * but `joined`, and there follow each other. That may be -1. */
void tdb_inherit_from_operands(tdb_expr *node, int joined);

/* The labels of an axis of this length as a vector, lazily and whether or not they are `agreed`;
 * and their positions in the source. */
tdb_expr *tdb_labels_values(const tdb_labels *labels, int64_t length);
tdb_expr *tdb_labels_positions(const tdb_labels *labels, int64_t length);

/* Of `along`, whose `axis` is as long as the source, the slices that go with the labels. */
tdb_expr *tdb_labels_select(const tdb_labels *labels, int64_t length, tdb_expr *along, int axis);

/* The stored tensor `name` in the group of the origin of `x`, or the nearest above it; or NULL. */
tdb_status tdb_stored_near(const tdb_expr *x, const char *name, tdb_expr **stored);

/* If that lies along the source, as its bounds do: its slices for the labels, on an axis `dim`. */
tdb_status tdb_labels_companion(const tdb_labels *labels, const char *dim, int64_t length,
                                const char *name, tdb_expr **companion);

/* Whether they are the same labels, going by how they were made. */
bool tdb_labels_same(const tdb_labels *a, const tdb_labels *b);

/* `x` as labels that can stand beside those of `like`, so times in its units; NULL if they are of
 * another kind. */
tdb_expr *tdb_labels_in_terms_of(tdb_expr *x, const tdb_expr *like);

/* Whether two vectors hold the same labels, as a single bool. NaN equals NaN, and times are
 * compared in their units. */
tdb_expr *tdb_labels_equal(tdb_expr *a, tdb_expr *b);

/* The labels of an axis with the question of their agreement settled, which may read them. */
tdb_status tdb_labels_settle(const tdb_expr *x, int axis, tdb_labels *labels);

/* The same as a vector that has the axis's name and labels; NULL if there are none. */
tdb_status tdb_labels_of(const tdb_expr *x, int axis, tdb_expr **values);

/* The values of `x` and its axes' names. Stored, they lie under whatever coordinates there are. */
tdb_expr *tdb_unlabelled(tdb_expr *x);

/* names.c */

/* The first axis with this name, or -1. */
int tdb_axis_named(const tdb_expr *x, const char *name);

/* `x` with its axes where `like` has their names, if it has a lower rank and that is unambiguous;
 * otherwise `x`. */
tdb_expr *tdb_line_up(tdb_expr *x, const tdb_expr *like);

/* TDB_ESHAPE if, broadcast together, they would have a name in two places. */
tdb_status tdb_check_names_meet(const tdb_expr *a, const tdb_expr *b);
