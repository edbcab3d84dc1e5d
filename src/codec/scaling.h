/* The loops between floats and the whole numbers that a scale makes of them. */
#pragma once

#include "codec/scale.h"
#include "kernel/isa.h"

/* A lane stands for the int32 that it is above some base. One of all ones is a hole. */
#define TDB_HOLE UINT32_MAX

enum { TDB_SCALING_BLOCK = 512 }; /* values whose intermediate forms stay in L1 */

static inline int tdb_float_index(size_t size)
{
    return __builtin_ctzll(size) - 1;
}

typedef struct tdb_snapping {
    double step, tolerance;
    double mark; /* a value that stays as it is, and that no other may become; or NaN */
} tdb_snapping;

typedef void tdb_place_kernel(size_t count, void *out, const void *lanes, int32_t base,
                              const tdb_scale *scale, uint64_t blank);

typedef const struct tdb_scaling_kernels {
    /* The nearest lanes, above INT32_MIN; a hole where that would be too far from 0. */
    void (*nearest)(size_t count, uint32_t *lanes, const double *x, const tdb_scale *scale);
    /* Values in the scale's own arithmetic, with `blank` in holes. By [32-bit lanes][single]. */
    tdb_place_kernel *place[2][2];
    /* The second index, and that of the next, is tdb_float_index() of the values. */
    void (*fill_holes[2][3])(size_t count, void *values, const void *lanes, uint64_t blank);
    /* Make a hole of each lane where `a` and `b` differ. */
    void (*punch[3])(size_t count, uint32_t *lanes, const void *a, const void *b);
    size_t (*count_holes)(size_t count, const uint32_t *lanes);
    /* The least and the greatest lane that is no hole; and the lanes less that, in 16 bits or 32.
     */
    void (*range)(size_t count, const uint32_t *lanes, uint32_t *least, uint32_t *most);
    void (*lower[2])(size_t count, void *out, const uint32_t *lanes, uint32_t least);

    void (*to_grid)(size_t count, double *points, const double *x, double step);
    /* Whether each x may be replaced by its point, which the dtype holds as `rounded`. */
    void (*may_snap)(size_t count, uint8_t *may, const double *x, const double *points,
                     const double *rounded, const tdb_snapping *rule);
} tdb_scaling_kernels;

TDB_ISA_DECLARE_WIDE(tdb_scaling_kernels, tdb_scaling);

/* The values in `dtype` of lanes of 2 or 4 bytes. */
typedef struct tdb_placing {
    tdb_dtype dtype;
    size_t lane_size;
    int32_t base;
    tdb_scalar blank;
} tdb_placing;

void tdb_scale_apply(const tdb_placing *how, const tdb_scale *scale, size_t count,
                     const void *lanes, void *values);
