#include "codec/scaling.h"

#include <math.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* Adding this leaves the nearest whole number in the low bits, and unlike rint() it vectorises on
 * any processor. */
#define ROUNDER 0x1.8p52
#define FARTHEST (0x1p31 - 2)

static void nearest(size_t count, uint32_t *restrict lanes, const double *x, const tdb_scale *scale)
{
    const double offset = scale->offset, inverse = 1 / scale->factor;
    for (size_t i = 0; i < count; i++) {
        const double steps = (x[i] - offset) * inverse;
        const union {
            double value;
            uint64_t bits;
        } sum = {(fabs(steps) <= FARTHEST ? steps : INT32_MAX) + ROUNDER};
        lanes[i] = (uint32_t)sum.bits - (uint32_t)INT32_MIN;
    }
}

/* The blank is chosen as bits, which keeps those of a signalling NaN. */
#define PLACE(name, Lane, Real, Bits)                                                   \
    static void name(size_t count, void *restrict out, const void *lanes, int32_t base, \
                     const tdb_scale *scale, uint64_t blank)                            \
    {                                                                                   \
        const Real factor = (Real)scale->factor, offset = (Real)scale->offset;          \
        for (size_t i = 0; i < count; i++) {                                            \
            const uint32_t whole = ((const Lane *)lanes)[i] + (uint32_t)base;           \
            const union {                                                               \
                Real value;                                                             \
                Bits bits;                                                              \
            } placed = {(Real)(int32_t)whole * factor + offset};                        \
            const bool is_hole = whole == (Lane)TDB_HOLE + (uint32_t)base;              \
            ((Bits *)out)[i] = is_hole ? (Bits)blank : placed.bits;                     \
        }                                                                               \
    }

PLACE(place_16_double, uint16_t, double, uint64_t)
PLACE(place_16_any_single, uint16_t, float, uint32_t)
PLACE(place_32_double, uint32_t, double, uint64_t)
PLACE(place_32_single, uint32_t, float, uint32_t)

/* The commonest case. The compiler would find holes before widening, and then widen twice. */
static void place_16_single(size_t count, void *restrict out, const void *lanes, int32_t base,
                            const tdb_scale *scale, uint64_t blank)
{
    const uint16_t *in = lanes;
    float *values = out;
#ifdef __AVX2__
    const __m256i bases = _mm256_set1_epi32(base), holes = _mm256_set1_epi32(UINT16_MAX);
    const __m256 factor = _mm256_set1_ps((float)scale->factor),
                 offset = _mm256_set1_ps((float)scale->offset);
    const __m256 blanks = (__m256)_mm256_set1_epi32((int)blank);
#pragma GCC unroll 4
    for (; count >= 8; count -= 8, in += 8, values += 8) {
        const __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)in));
        const __m256 placed = _mm256_cvtepi32_ps(_mm256_add_epi32(wide, bases)) * factor + offset;
        _mm256_storeu_ps(values,
                         _mm256_blendv_ps(placed, blanks, (__m256)_mm256_cmpeq_epi32(wide, holes)));
    }
#endif
    place_16_any_single(count, values, in, base, scale, blank);
}

#define FILL_HOLES(name, Lane, Bits)                                                         \
    static void name(size_t count, void *restrict values, const void *lanes, uint64_t blank) \
    {                                                                                        \
        Bits *x = values;                                                                    \
        for (size_t i = 0; i < count; i++)                                                   \
            x[i] ^= (x[i] ^ (Bits)blank) &                                                   \
                    (((const Lane *)lanes)[i] == (Lane)TDB_HOLE ? (Bits)-1 : 0);             \
    }

FILL_HOLES(fill_16_16, uint16_t, uint16_t)
FILL_HOLES(fill_16_32, uint16_t, uint32_t)
FILL_HOLES(fill_16_64, uint16_t, uint64_t)
FILL_HOLES(fill_32_16, uint32_t, uint16_t)
FILL_HOLES(fill_32_32, uint32_t, uint32_t)
FILL_HOLES(fill_32_64, uint32_t, uint64_t)

#define PUNCH(name, Bits)                                                                  \
    static void name(size_t count, uint32_t *restrict lanes, const void *a, const void *b) \
    {                                                                                      \
        for (size_t i = 0; i < count; i++)                                                 \
            lanes[i] |= ((const Bits *)a)[i] == ((const Bits *)b)[i] ? 0 : TDB_HOLE;       \
    }

PUNCH(punch_16, uint16_t)
PUNCH(punch_32, uint32_t)
PUNCH(punch_64, uint64_t)

static size_t count_holes(size_t count, const uint32_t *lanes)
{
    uint32_t holes = 0;
    for (size_t i = 0; i < count; i++)
        holes += lanes[i] == TDB_HOLE;
    return holes;
}

static void range(size_t count, const uint32_t *lanes, uint32_t *least, uint32_t *most)
{
    uint32_t low = TDB_HOLE, past = 0; /* one past a hole is 0 */
    for (size_t i = 0; i < count; i++) {
        low = lanes[i] < low ? lanes[i] : low;
        past = lanes[i] + 1 > past ? lanes[i] + 1 : past;
    }
    *least = low;
    *most = past - 1;
}

#define LOWER(name, Lane)                                                                     \
    static void name(size_t count, void *restrict out, const uint32_t *lanes, uint32_t least) \
    {                                                                                         \
        for (size_t i = 0; i < count; i++)                                                    \
            ((Lane *)out)[i] = (Lane)(lanes[i] == TDB_HOLE ? TDB_HOLE : lanes[i] - least);    \
    }

LOWER(lower_16, uint16_t)
LOWER(lower_32, uint32_t)

static void to_grid(size_t count, double *restrict points, const double *x, double step)
{
    const double inverse = 1 / step;
    for (size_t i = 0; i < count; i++)
        points[i] = (x[i] * inverse + ROUNDER - ROUNDER) * step;
}

/* The point itself must be near too, since that is where a wider dtype would move the value. */
static void may_snap(size_t count, uint8_t *restrict may, const double *x, const double *points,
                     const double *rounded, const tdb_snapping *rule)
{
    const tdb_snapping r = *rule;
    const double farthest = 0x1p30 * r.step;
    for (size_t i = 0; i < count; i++)
        may[i] = (fabs(points[i]) <= farthest) & (fabs(points[i] - x[i]) <= r.tolerance) &
                 (fabs(rounded[i] - x[i]) <= r.tolerance) & (x[i] != r.mark) &
                 (rounded[i] != r.mark);
}

tdb_scaling_kernels TDB_ISA_NAME(tdb_scaling) = {
    nearest,
    {{place_16_double, place_16_single}, {place_32_double, place_32_single}},
    {{fill_16_16, fill_16_32, fill_16_64}, {fill_32_16, fill_32_32, fill_32_64}},
    {punch_16, punch_32, punch_64},
    count_holes,
    range,
    {lower_16, lower_32},
    to_grid,
    may_snap};
