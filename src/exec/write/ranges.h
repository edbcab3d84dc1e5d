/* Attributes that bound a tensor's values. Readers mask what lies outside a valid range, so one
 * that was true of the old values must not outlive them if it is not of the new. */
#pragma once

#include "expr/expr.h"

/* Before all the values are replaced: which of those attributes it has, and they keep to. */
tdb_status tdb_ranges_find_true(tdb_tensor *tensor, unsigned *ranges);

/* Afterwards. A failure spoils the transaction. */
tdb_status tdb_ranges_drop_broken(tdb_tensor *tensor, unsigned ranges);
