/* Matrices of doubles in memory. Where one holds a set of vectors, those are its rows. */
#pragma once

#include "base/job.h"
#include "base/shape.h"

/* Distances are in elements, and one of the two is 1. */
typedef struct tdb_sheet {
    double *at;
    int64_t rows, columns;
    int64_t row, column;
} tdb_sheet;

static inline tdb_sheet tdb_sheet_of(void *at, int64_t rows, int64_t columns)
{
    return (tdb_sheet){at, rows, columns, columns, 1};
}

static inline double *tdb_sheet_cell(tdb_sheet p, int64_t row, int64_t column)
{
    return p.at + row * p.row + column * p.column;
}

static inline tdb_sheet tdb_sheet_turned(tdb_sheet p)
{
    return (tdb_sheet){p.at, p.columns, p.rows, p.column, p.row};
}

static inline tdb_sheet tdb_sheet_rows(tdb_sheet p, int64_t first, int64_t count)
{
    return (tdb_sheet){tdb_sheet_cell(p, first, 0), count, p.columns, p.row, p.column};
}

static inline tdb_sheet tdb_sheet_columns(tdb_sheet p, int64_t first, int64_t count)
{
    return (tdb_sheet){tdb_sheet_cell(p, 0, first), p.rows, count, p.row, p.column};
}

void tdb_sheet_copy(tdb_sheet to, tdb_sheet from);
void tdb_sheet_divide(tdb_sheet p, double divisor);

/* The largest magnitude; NaN if there is one. */
double tdb_sheet_max(tdb_sheet p);
double tdb_sheet_norm(tdb_sheet p);

/* Values in (-1, 1) that depend only on the seed and their position. */
void tdb_sheet_randomize(tdb_sheet p, uint64_t seed);

/* c = a @ b, or c += a @ b, on all threads. */
tdb_status tdb_sheet_multiply(tdb_job *job, tdb_sheet c, tdb_sheet a, tdb_sheet b, bool adds);

/* Take from `vectors` their parts along an orthonormal `basis`. `parts` has a row for each of the
 * basis and a column for each vector, and gets the negated sizes of those parts. */
tdb_status tdb_remove_parts(tdb_job *job, tdb_sheet basis, tdb_sheet vectors, tdb_sheet parts);

/* Make the vectors from `first` on orthonormal, and orthogonal to those before, which are so
 * already. Each keeps its place in the span; one that adds nothing to it becomes a random one. They
 * are finite, and no more than their length. */
tdb_status tdb_orthonormalize(tdb_job *job, tdb_sheet vectors, int64_t first);
