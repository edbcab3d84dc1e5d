/* What labels.c, labels_meet.c and labels_given.c share; see labels.h. */
#pragma once

#include "expr/expr.h"

#define TDB_NO_LABELS ((tdb_labels){0})
#define TDB_LOST_LABELS ((tdb_labels){.lost = true})

static inline bool tdb_had_labels(const tdb_labels *labels)
{
    return labels->source || labels->lost;
}
