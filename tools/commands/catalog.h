/* What ls, info and diff share. */
#pragma once

#include "tool.h"

/* Plain bytes for each stored one, or 0 if none is stored or it is text, which has no plain size. A
 * plain entry has int64 indices. */
double compression_ratio(const tdb_info *info);

tdb_expr *fill_of(tdb_txn *txn, const tdb_schema *schema);

void put_json_string(const char *text);                                   /* null for NULL */
void put_json_lengths(const char *key, int rank, const int64_t *lengths); /* after a comma */

/* The members of a JSON object that say what the catalog knows of a tensor. */
tdb_status put_json_schema(tdb_txn *txn, const char *name, const tdb_info *info);
