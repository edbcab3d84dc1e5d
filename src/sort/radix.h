/* A stable sort of records that start with a key of one or more 64-bit words, the first of which
 * is the most significant. A record's size is a multiple of 4. */
#pragma once

#include "base/bytes.h"
#include "tensordb.h"

typedef struct tdb_radix_form {
    size_t words, size;
} tdb_radix_form;

/* `spare` has the room of `records`. Returns whichever of the two holds the result. */
char *tdb_radix_sort(tdb_radix_form form, size_t count, char *records, char *spare);

/* The same, with a spare from scratch memory. */
tdb_status tdb_radix_sort_in_place(tdb_radix_form form, size_t count, void *records);

/* As the first, but records may be out of order within stretches of up to TDB_ROUGHNESS. */
enum { TDB_ROUGHNESS = 512 };
char *tdb_radix_sort_roughly(tdb_radix_form form, size_t count, char *records, char *spare);

static inline int tdb_radix_compare(tdb_radix_form form, const void *a, const void *b)
{
    for (size_t at = 0;; at += 8) {
        const uint64_t x = tdb_load_le((const char *)a + at, 8),
                       y = tdb_load_le((const char *)b + at, 8);
        if (at + 8 == 8 * form.words || x != y)
            return (x > y) - (x < y);
    }
}

/* Copy the records whose keys lie in [low, high), where NULL is no bound, and return their number.
 * `out` has room for all. */
size_t tdb_radix_select(tdb_radix_form form, tdb_bytes records, const uint64_t *low,
                        const uint64_t *high, char *out);
