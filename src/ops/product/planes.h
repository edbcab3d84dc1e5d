/* A sparse matrix times each flattened plane of a stack, as in regridding. */
#pragma once

#include "ops/product/sparse.h"

/* For a node of tdb_sparse_times_dense, whose left factor has about so many entries. *stream is
 * NULL if this way does not suit it. */
tdb_status tdb_plan_product_of_planes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                      int64_t entries, tdb_stream **stream);

/* sparse_dense.c: reading a dense factor a strip of columns at a time. Whether one of that size
 * should be; */
bool tdb_is_read_in_strips(const tdb_plan *plan, tdb_dtype dtype, int64_t depth, int64_t columns);

/* how many columns, in multiples of `chunk`, if `held` rows are; or 0 if one chunk is too many; */
int64_t tdb_strip_width(const tdb_stream *dense, int64_t chunk, int64_t held, int64_t result_rows);

/* and the product's chunks and costs, if the columns lie along `axis` of its second input. */
void tdb_declare_strips(tdb_stream *product, int axis, int64_t width, int64_t held);
