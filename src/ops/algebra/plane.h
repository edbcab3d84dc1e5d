/* Matrices of doubles in memory. Where one holds a set of vectors, those are its rows. */
#pragma once

#include "base/job.h"
#include "base/shape.h"

/* Distances are in elements, and one of the two is 1. */
typedef struct tdb_plane {
    double *at;
    int64_t rows, columns;
    int64_t row, column;
} tdb_plane;

static inline tdb_plane tdb_plane_of(void *at, int64_t rows, int64_t columns)
{
    return (tdb_plane){at, rows, columns, columns, 1};
}

static inline double *tdb_plane_cell(tdb_plane p, int64_t row, int64_t column)
{
    return p.at + row * p.row + column * p.column;
}

static inline tdb_plane tdb_plane_turned(tdb_plane p)
{
    return (tdb_plane){p.at, p.columns, p.rows, p.column, p.row};
}

static inline tdb_plane tdb_plane_rows(tdb_plane p, int64_t first, int64_t count)
{
    return (tdb_plane){tdb_plane_cell(p, first, 0), count, p.columns, p.row, p.column};
}

static inline tdb_plane tdb_plane_columns(tdb_plane p, int64_t first, int64_t count)
{
    return (tdb_plane){tdb_plane_cell(p, 0, first), p.rows, count, p.row, p.column};
}

void tdb_plane_copy(tdb_plane to, tdb_plane from);
void tdb_plane_divide(tdb_plane p, double divisor);

/* The largest magnitude; NaN if there is one. */
double tdb_plane_max(tdb_plane p);
double tdb_plane_norm(tdb_plane p);

/* Values in (-1, 1) that depend only on the seed and their position. */
void tdb_plane_randomize(tdb_plane p, uint64_t seed);

/* c = a @ b, or c += a @ b, on all threads. */
tdb_status tdb_plane_multiply(tdb_job *job, tdb_plane c, tdb_plane a, tdb_plane b, bool adds);

/* Take from `vectors` their parts along an orthonormal `basis`. `parts` has a row for each of the
 * basis and a column for each vector, and gets the negated sizes of those parts. */
tdb_status tdb_remove_parts(tdb_job *job, tdb_plane basis, tdb_plane vectors, tdb_plane parts);

/* Make the vectors from `first` on orthonormal, and orthogonal to those before, which are so
 * already. Each keeps its place in the span; one that adds nothing to it becomes a random one. They
 * are finite, and no more than their length. */
tdb_status tdb_orthonormalize(tdb_job *job, tdb_plane vectors, int64_t first);
