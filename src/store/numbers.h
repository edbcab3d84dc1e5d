/* A set of versions or ids. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

typedef TDB_LIST(uint64_t) tdb_numbers;

void tdb_numbers_sort(tdb_numbers *numbers);

/* The least of the sorted numbers that is at least `from`, or UINT64_MAX. */
uint64_t tdb_numbers_from(const tdb_numbers *numbers, uint64_t from);
