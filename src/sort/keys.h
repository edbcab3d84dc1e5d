/* Real values as unsigned integers that compare as NumPy sorts: the two zeros are equal, and so are
 * all NaNs, which come last. A key has no more bits than its value. */
#pragma once

#include "tensordb.h"

void tdb_sort_keys_of(tdb_dtype dtype, size_t count, uint64_t *keys, const void *values);

/* The reverse. A zero comes back positive, and a NaN as one particular NaN. */
void tdb_values_of_sort_keys(tdb_dtype dtype, size_t count, void *values, const uint64_t *keys);
