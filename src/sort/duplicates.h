/* Making one record of those whose keys are equal. */
#pragma once

#include "sort/layout.h"

/* Combine each stretch of equal keys, in place, as the records' type says. Unless the records are
 * `complete`, a checked sum that does not fit is left as its terms, up to some thousands, since
 * others may yet bring it back. */
tdb_status tdb_combine_duplicates(const tdb_record_layout *layout, bool complete, size_t *count,
                                  char *records);
