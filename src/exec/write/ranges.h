/* Attributes that bound a tensor's values. Readers mask what lies outside a valid range, so one
 * must not outlive the values that it was meant for. Yet it may be what marks some of them as
 * missing. So it goes when all are replaced by values that it fits worse. */
#pragma once

#include "expr/expr.h"

enum { TDB_ACTUAL_RANGE, TDB_VALID_RANGE, TDB_VALID_MIN, TDB_VALID_MAX, TDB_RANGE_COUNT };
extern const char *const tdb_range_keys[TDB_RANGE_COUNT];

/* How many of the values lie in each. One that is absent fits none. */
typedef enum tdb_fit { TDB_FITS_NONE, TDB_FITS_SOME, TDB_FITS_ALL } tdb_fit;
typedef struct tdb_ranges {
    tdb_fit fits[TDB_RANGE_COUNT];
} tdb_ranges;

/* Before the values are replaced, and afterwards. A failure of the second spoils the transaction.
 */
tdb_status tdb_ranges_survey(tdb_tensor *tensor, tdb_ranges *ranges);
tdb_status tdb_ranges_drop_outdated(tdb_tensor *tensor, const tdb_ranges *before);
