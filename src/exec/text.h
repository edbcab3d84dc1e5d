/* The steps on text that evaluate it. */
#pragma once

#include "expr/text.h"

/* The same text with a dictionary in memory of just the words that it has, in order of first
 * appearance. A categorical keeps its own. Reads `x`. */
tdb_expr *tdb_text_trim(tdb_expr *x);

/* The bytes of the longest text, or with `in_characters` its code points. Reads `x`. */
tdb_status tdb_text_longest(tdb_expr *x, bool in_characters, size_t *longest);

/* Whether any cell is missing. Reads `x`. */
tdb_status tdb_text_has_missing(tdb_expr *x, bool *has_missing);

/* write/text.c */

/* Values on their way into a stored tensor. Text gets the codes that the tensor has for its words,
 * or will have once the write has succeeded; so one that fails leaves the dictionary alone. */
typedef struct tdb_incoming {
    tdb_tensor *tensor;
    tdb_expr *values; /* in the tensor's dtype */
    tdb_words new_words;
} tdb_incoming;

/* Every begin needs an end, which is given the outcome of the write and returns that of both. */
tdb_status tdb_incoming_begin(tdb_incoming *incoming, tdb_tensor *tensor, tdb_expr *x);
tdb_status tdb_incoming_end(tdb_incoming *incoming, tdb_status status);
