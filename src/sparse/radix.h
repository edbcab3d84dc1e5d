/* A stable sort of records that start with a key of one or more 64-bit words, the first of which
 * is the most significant. A record's size is a multiple of 4. */
#pragma once

#include <stddef.h>

typedef struct tdb_record_form {
    size_t words, size;
} tdb_record_form;

/* `spare` has the room of `records`. Returns whichever of the two holds the result. */
char *tdb_radix_sort(tdb_record_form form, size_t count, char *records, char *spare);

int tdb_record_compare(tdb_record_form form, const void *a, const void *b);

/* The same, but records may be out of order within stretches of up to TDB_ROUGHNESS. */
enum { TDB_ROUGHNESS = 64 };
char *tdb_radix_sort_roughly(tdb_record_form form, size_t count, char *records, char *spare);
