/* The conventions of NetCDF that both reading and writing go by. */
#pragma once

#include "dataset/attributes.h"
#include "expr/expr.h"

/* validity.c: where the stored numbers `x` are the default fill value or outside their valid range,
 * as the NetCDF User's Guide has it. NULL if none can be. An index is a dimension's coordinate. */
tdb_expr *tdb_nc_invalid(tdb_expr *x, const tdb_attributes *attributes, bool is_index);

/* customs.c: act on the attributes that mark *x as booleans, if they do; and on those of text. */
bool tdb_nc_decode_bool(tdb_expr **x, tdb_attributes *attributes);
void tdb_nc_decode_text(tdb_expr **x, tdb_attributes *attributes);

/* A static text of at most one character that no cell of `x` has, to stand for the missing ones. */
tdb_status tdb_nc_spare_text(tdb_expr *x, bool may_be_empty, const char **text);
