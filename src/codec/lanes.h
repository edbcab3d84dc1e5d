/* The codec's inner loops. They see elements as unsigned integers of 1, 2, 4 or 8 bytes: lanes. */
#pragma once

#include "base/bytes.h"
#include "kernel/isa.h"

enum {
    TDB_SEGMENT = 4096,    /* lanes that decode on their own, and fit in L1 while they do */
    TDB_GROUP = 16,        /* residuals that share a width */
    TDB_STRIDE = 32,       /* lanes that are restored at once, and so the least lag */
    TDB_READ_AHEAD = 4096, /* bytes that unpacking asks the memory for before it needs them */
    TDB_PADDING = 16,      /* bytes past its data that unpacking may read */
    TDB_OVERRUN = 32       /* and that packing may write */
};

/* The most that a packed segment adds to the size of its lanes. */
enum { TDB_SEGMENT_OVERHEAD = 16 + 2 * TDB_SEGMENT / TDB_GROUP + TDB_SEGMENT / 8 + 8 * TDB_GROUP };

/* How a lane becomes the integer that is predicted. */
typedef enum tdb_form {
    TDB_FORM_BITS,     /* as it is, less the low zero bits that all share */
    TDB_FORM_ROTATED,  /* the same with the sign moved to the bottom, for floats of both signs */
    TDB_FORM_FIXED,    /* a float as a whole multiple of a power of two */
    TDB_FORM_QUOTIENT, /* a float as a whole number over a divisor; only format 1 wrote it */
    TDB_FORM_MIRRORED  /* the same with a number for -0.0, which rounding leaves behind */
} tdb_form;

/* Those with a lag predict their first `lag` lanes, in whole strides, from the left. */
typedef enum tdb_predictor {
    TDB_PREDICT_ABOVE,  /* the lane `lag` earlier */
    TDB_PREDICT_BASE,   /* one value for the segment */
    TDB_PREDICT_SMOOTH, /* a running mean of the lanes above, for noise */
    TDB_PREDICT_LEFT,
    TDB_PREDICT_PLANE, /* left + above - diagonal */
    TDB_PREDICT_FLOOR, /* the segment's least value, for counts and gaps */
    TDB_PREDICT_SLOPE, /* with segments of another kind, in Rice codes: see isa/rice.c */
    TDB_PREDICTOR_COUNT
} tdb_predictor;

typedef struct tdb_recipe {
    tdb_form form; /* a segment that the form does not fit uses another */
    tdb_predictor predictor;
    size_t lag;
    int divisor; /* for a quotient: see tdb_divisor() */
    bool masked; /* lift out the dominant value with a bitmap */
    uint64_t dominant;
} tdb_recipe;

/* A positive code is a power of ten, and a negative one the divisor itself. */
static inline double tdb_divisor(int code)
{
    double divisor = code < 0 ? -code : 1;
    for (int power = 0; power < code && power < 22; power++)
        divisor *= 10;
    return divisor;
}

/* `count` is at most a segment. */
typedef struct tdb_segment_kernels {
    uint8_t *(*pack)(const tdb_recipe *recipe, size_t count, const void *lanes, uint8_t *out);
    /* Only the first `needed` lanes are restored. */
    bool (*unpack)(const tdb_recipe *recipe, size_t count, size_t needed, tdb_bytes in,
                   void *lanes);
} tdb_segment_kernels;

/* Indexed by log2 of the lane size. */
typedef const struct tdb_lane_kernels {
    /* The bits that packing would spend on a segment but for its first `skipped` lanes. */
    size_t (*cost)(const tdb_recipe *recipe, size_t count, size_t skipped, const void *lanes);
    tdb_segment_kernels segments;
    /* For floats of 4 or 8 bytes. Sets *nan only if there is one. */
    bool (*find_nan)(size_t count, const void *lanes, uint64_t *nan);
    /* Gather byte k of every lane into plane k. With a lag, of its difference from the lane that
     * much earlier, folded so that small differences of either sign are small numbers. */
    void (*split)(size_t count, size_t lag, const void *lanes, uint8_t *planes);
    void (*join)(size_t count, size_t lag, const uint8_t *planes, void *lanes);
} tdb_lane_table[4];

TDB_ISA_DECLARE_WIDE(tdb_lane_table, tdb_lanes);

/* For lanes of 16 bits, where one of all ones is a hole. */
TDB_ISA_DECLARE(const tdb_segment_kernels, tdb_rice);

/* A run of lanes, and what the encodings need to know about it. */
typedef struct tdb_lanes {
    const uint8_t *data;
    size_t count, size;
    size_t lag;
    bool floats;
} tdb_lanes;

static inline const struct tdb_lane_kernels *tdb_lane_kernels_for(size_t size)
{
    return &(*TDB_ISA_PICK(tdb_lanes))[__builtin_ctzll(size)];
}
