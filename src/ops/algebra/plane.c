#include "ops/algebra/plane.h"

#include <math.h>

#include "exec/plan/stream.h"
#include "ops/product/blas.h"

static tdb_window window_of(tdb_plane p)
{
    return (tdb_window){(char *)p.at,
                        {p.row * (int64_t)sizeof *p.at, p.column * (int64_t)sizeof *p.at}};
}

void tdb_plane_copy(tdb_plane to, tdb_plane from)
{
    const tdb_window out = window_of(to), in = window_of(from);
    if (to.rows && to.columns)
        tdb_copy(2, (int64_t[]){to.rows, to.columns}, sizeof *to.at, &out, &in);
}

void tdb_plane_divide(tdb_plane p, double divisor)
{
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            *tdb_plane_cell(p, i, j) /= divisor;
}

double tdb_plane_max(tdb_plane p)
{
    double most = 0;
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++) {
            const double size = fabs(*tdb_plane_cell(p, i, j));
            if (isnan(size))
                return size;
            most = size > most ? size : most;
        }
    return most;
}

double tdb_plane_norm(tdb_plane p)
{
    double sum = 0;
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            sum += *tdb_plane_cell(p, i, j) * *tdb_plane_cell(p, i, j);
    return sqrt(sum);
}

/* SplitMix64. */
static uint64_t scrambled(uint64_t bits)
{
    bits += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

void tdb_plane_randomize(tdb_plane p, uint64_t seed)
{
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            *tdb_plane_cell(p, i, j) = (double)(int64_t)(seed = scrambled(seed)) * 0x1p-63;
}

typedef struct multiplication {
    tdb_plane c, a, b;
    bool adds;
    int64_t height, width, across; /* of the result's blocks, and how many lie side by side */
} multiplication;

static tdb_status multiply_block(void *context, int64_t block)
{
    const multiplication *m = context;
    const int64_t i = block / m->across * m->height, j = block % m->across * m->width;
    const tdb_product product = {tdb_min(m->height, m->c.rows - i),
                                 tdb_min(m->width, m->c.columns - j),
                                 m->a.columns,
                                 m->a.row,
                                 m->a.column,
                                 m->b.row,
                                 m->b.column,
                                 m->c.row,
                                 m->adds};
    tdb_gemm(&product, TDB_FLOAT64, tdb_plane_cell(m->c, i, j), tdb_plane_cell(m->a, i, 0),
             tdb_plane_cell(m->b, 0, j));
    return TDB_OK;
}

tdb_status tdb_plane_multiply(tdb_job *job, tdb_plane c, tdb_plane a, tdb_plane b, bool adds)
{
    enum { LEAST_SIDE = 64, LEAST_WORK = 1 << 22 };
    assert(a.columns == b.rows && (a.columns || adds));
    if (!c.rows || !c.columns || !a.columns)
        return TDB_OK;
    if (c.column != 1)
        return tdb_plane_multiply(job, tdb_plane_turned(c), tdb_plane_turned(b),
                                  tdb_plane_turned(a), adds);
    multiplication m = {c, a, b, adds, c.rows, c.columns};
    const int64_t side = tdb_max(LEAST_WORK / a.columns / tdb_min(c.rows, c.columns), LEAST_SIDE);
    *(c.rows > c.columns ? &m.height : &m.width) = side;
    m.across = tdb_ceil_div(c.columns, m.width);
    return tdb_job_run(job, &(tdb_tasks){multiply_block, &m,
                                         m.across * tdb_ceil_div(c.rows, m.height), "computing"});
}

tdb_status tdb_remove_parts(tdb_job *job, tdb_plane basis, tdb_plane vectors, tdb_plane parts)
{
    TDB_TRY(tdb_plane_multiply(job, parts, basis, tdb_plane_turned(vectors), false));
    tdb_plane_divide(parts, -1);
    return tdb_plane_multiply(job, vectors, tdb_plane_turned(parts), basis, true);
}

/* Clear the vectors from `first` up to `end` of their parts along those from `from` up to them. */
static tdb_status clear(tdb_job *job, tdb_plane vectors, int64_t from, int64_t first, int64_t end)
{
    enum { AT_ONCE = 128 };
    double *parts =
        tdb_scratch((size_t)((first - from) * tdb_min(end - first, AT_ONCE)) * sizeof *parts);
    if (!parts)
        return TDB_ENOMEM;
    for (int64_t next = first; from < first && next < end; next += AT_ONCE) {
        const int64_t count = tdb_min(end - next, AT_ONCE);
        TDB_TRY(tdb_remove_parts(job, tdb_plane_rows(vectors, from, first - from),
                                 tdb_plane_rows(vectors, next, count),
                                 tdb_plane_of(parts, first - from, count)));
    }
    return TDB_OK;
}

/* Make a vector a unit one, orthogonal to those from `from` up to it. If no more than `least` is
 * left of it, rounding errors count for too much, so it is cleared again, and of all others. */
static tdb_status settle(tdb_job *job, tdb_plane vectors, int64_t from, int64_t index, double least)
{
    enum { TRIES = 3 };
    const tdb_plane vector = tdb_plane_rows(vectors, index, 1);
    for (uint64_t tries = 1;; tries++, from = 0) {
        TDB_TRY_IN_SCRATCH(clear(job, vectors, from, index, index + 1));
        const double left = tdb_plane_norm(vector);
        if (left > 0)
            tdb_plane_divide(vector, left);
        if (left > least)
            return TDB_OK;
        if (left == 0 || tries % TRIES == 0) {
            tdb_plane_randomize(vector, tries << 32 | (uint64_t)index);
            tdb_plane_divide(vector, tdb_plane_norm(vector));
        }
    }
}

/* Block Gram-Schmidt, twice: the first round may leave errors that the second sees as large. */
tdb_status tdb_orthonormalize(tdb_job *job, tdb_plane vectors, int64_t first)
{
    assert(vectors.rows <= vectors.columns);
    for (int round = 0; round < 2; round++) {
        TDB_TRY_IN_SCRATCH(clear(job, vectors, 0, first, vectors.rows));
        for (int64_t index = first; index < vectors.rows; index++)
            TDB_TRY(settle(job, vectors, first, index, round ? 0.5 : 0));
    }
    return TDB_OK;
}
