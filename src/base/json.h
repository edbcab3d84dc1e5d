/* The JSON of attributes, in which NaN, Infinity and -Infinity are numbers and integers keep 64
 * bits with or without a sign. Walk the tree with Jansson, but take numbers from here. */
#pragma once

#include <jansson.h>

#include "base/decimal.h"
#include "base/memory.h"

typedef struct tdb_json {
    json_t *root;
    TDB_LIST(tdb_numeral) aside; /* the numbers that Jansson cannot hold */
} tdb_json;

/* TDB_EINVAL, with only the parser's words for a message, if it is not JSON. Free it either way. */
tdb_status tdb_json_read(const char *text, tdb_json *json);
void tdb_json_free(tdb_json *json);

/* The value of a number in the tree, or of a bool as 0 or 1. */
tdb_numeral tdb_json_number(const tdb_json *json, const json_t *node);
