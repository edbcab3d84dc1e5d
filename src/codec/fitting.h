/* Finding, for a run of floats, which scale gives each of them exactly, and from what number. */
#pragma once

#include "codec/codec.h"

/* All in scratch memory. */
typedef struct tdb_fitted {
    uint32_t *lanes; /* above INT32_MIN, with a hole for each value that no scale gives */
    size_t scale_count;
    tdb_scale *scales;

    /* A piece is a stretch of values with one scale. */
    size_t piece_count;
    uint32_t *piece_ends;
    uint16_t *piece_scales;

    /* Holes hold the blank, but for the strays. */
    tdb_scalar blank;
    size_t stray_count;
    uint32_t *stray_places;
    char *strays;
} tdb_fitted;

/* Leaves no pieces if too few of the values fit. */
tdb_status tdb_fit_scales(const tdb_encodable *run, const void *values, tdb_fitted *fitted);
