/* Floats that are whole numbers times a factor, plus an offset: packed data, and values that a
 * tolerance has rounded. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"
#include "tensordb.h"

/* The value of k is k * factor + offset, rounded after each step and then to the dtype. */
typedef struct tdb_scale {
    double factor, offset;
    bool single; /* those steps are in float32 */
} tdb_scale;

/* Scales that an encoder should try. They change no value, so a wrong one only costs time. */
typedef struct tdb_scales {
    tdb_scale *items;
    size_t count, capacity;
} tdb_scales;

/* Make room for `more`, in an arena, or in scratch memory if that is NULL. */
tdb_status tdb_scales_reserve(tdb_scales *scales, size_t more, tdb_arena *arena);

/* Add those that an encoded run uses, in scratch memory. */
tdb_status tdb_scales_extend(tdb_scales *scales, tdb_bytes encoded);

/* tolerance.c */

/* Whether a tensor of this dtype can have this tolerance. 0 is none, and fits all. */
tdb_status tdb_tolerance_check(tdb_dtype dtype, double tolerance);

/* The grid of a schema that has a tolerance. */
tdb_scale tdb_tolerance_scale(const tdb_schema *schema);

/* The same as a list in scratch memory, which is empty if there is no tolerance. */
tdb_status tdb_tolerance_scales(const tdb_schema *schema, tdb_scales *scales);

/* Move each value to the nearest point of that grid, if it is within the tolerance once rounded to
 * the dtype. A second call moves none. `out` may be `values`. */
void tdb_snap(const tdb_schema *schema, size_t count, const void *values, void *out);

/* Point *values at a copy in scratch memory that is so moved, if the schema has a tolerance. */
tdb_status tdb_snap_copy(const tdb_schema *schema, size_t count, const void **values);
