/* One selector, and the labels of the axis that it picks from. */
#pragma once

#include "expr/times.h"
#include "ops/labels/labels.h"

typedef struct tdb_label_search {
    tdb_txn *txn;
    tdb_expr *labels;
    const tdb_selector *selector;
    const char *dim;
} tdb_label_search;

static inline bool tdb_is_time_text(const tdb_label_search *s, const tdb_expr *wanted)
{
    return wanted->dtype == TDB_STR && s->labels->dtype != TDB_STR;
}

static inline tdb_status tdb_holds(tdb_expr *condition, bool *truth)
{
    return tdb_read(condition, truth, sizeof *truth);
}

/* index.c */
tdb_status tdb_search_descends(const tdb_label_search *s, bool *truth);
tdb_status tdb_search_units(const tdb_label_search *s, tdb_time_units *units);

/* Numbers or text in the terms of the labels. */
tdb_expr *tdb_as_label(const tdb_label_search *s, tdb_expr *wanted);

/* These name the first cell of `wanted` that was not found, and the label at `position`. */
tdb_status tdb_require_found(tdb_expr *found, tdb_expr *wanted, const char *dim, const char *hint);
tdb_status tdb_refuse_repeated(const tdb_label_search *s, int64_t position);

/* points.c: a label, or a list of them. */
tdb_status tdb_find_points(const tdb_label_search *s, tdb_expr *wanted, tdb_index *index);

/* spans.c: all of one date's period, and all between the selector's bounds. */
tdb_status tdb_find_period(const tdb_label_search *s, tdb_expr *text, tdb_index *index);
tdb_status tdb_find_span(const tdb_label_search *s, tdb_index *index);
