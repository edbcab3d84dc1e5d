/* Versions or ids, in ascending order once sorted. A number may be there several times. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

#define TDB_NO_NUMBER UINT64_MAX

typedef TDB_LIST(uint64_t) tdb_numbers;

void tdb_numbers_sort(tdb_numbers *numbers);

/* The least number that is at least `from`, or TDB_NO_NUMBER. */
uint64_t tdb_numbers_from(const tdb_numbers *numbers, uint64_t from);

/* How often `number` is there. */
size_t tdb_numbers_count(const tdb_numbers *numbers, uint64_t number);

/* Each adds or removes one copy, and keeps the order. */
bool tdb_numbers_add(tdb_numbers *numbers, uint64_t number);
void tdb_numbers_remove(tdb_numbers *numbers, uint64_t number);
