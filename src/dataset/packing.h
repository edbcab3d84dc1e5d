/* Packing and masking by the CF conventions, undone with the dtypes and arithmetic that xarray
 * uses. */
#pragma once

#include "codec/scale.h"
#include "dataset/attributes.h"
#include "expr/expr.h"

/* Whether the attributes make numbers of this dtype stand for others. */
bool tdb_is_packed(tdb_dtype dtype, const tdb_attributes *attributes);
bool tdb_is_scaled(const tdb_attributes *attributes); /* by a factor or an offset */
bool tdb_packings_agree(const tdb_attributes *a, const tdb_attributes *b);

/* What the numbers stand for. */
tdb_expr *tdb_unpacked(tdb_expr *x, const tdb_attributes *attributes);

/* Unpacking keeps the attributes that it has used as a record, under names that no reader acts on.
 * This is a static one for `name`, or NULL if that is not among them. */
const char *tdb_retired_name(tdb_dtype dtype, const tdb_attributes *attributes, const char *name);

/* Replace *x by tdb_unpacked(), and retire those attributes. */
void tdb_unpack(tdb_expr **x, tdb_attributes *attributes);

/* Whether missing values were masked before, and the value that stands for them now, if any. */
bool tdb_was_masked(const tdb_attributes *attributes);
bool tdb_masked_value(tdb_dtype dtype, const tdb_attributes *attributes, tdb_scalar *value);

/* Whether all that they do is to mark missing cells, with one value. */
bool tdb_has_one_mark(const tdb_attributes *attributes);

/* What integers with these attributes are or were unpacked by; its factor is 0 if they are none. */
tdb_scale tdb_packing_scale(const tdb_attributes *attributes);
