#include "ops/algebra/sheet.h"

#include <math.h>

#include "exec/plan/stream.h"
#include "ops/product/blas.h"

static tdb_window window_of(tdb_sheet p)
{
    return (tdb_window){(char *)p.at,
                        {p.row * (int64_t)sizeof *p.at, p.column * (int64_t)sizeof *p.at}};
}

void tdb_sheet_copy(tdb_sheet to, tdb_sheet from)
{
    const tdb_window out = window_of(to), in = window_of(from);
    if (to.rows && to.columns)
        tdb_copy(2, (int64_t[]){to.rows, to.columns}, sizeof *to.at, &out, &in);
}

void tdb_sheet_divide(tdb_sheet p, double divisor)
{
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            *tdb_sheet_cell(p, i, j) /= divisor;
}

double tdb_sheet_max(tdb_sheet p)
{
    double most = 0;
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++) {
            const double size = fabs(*tdb_sheet_cell(p, i, j));
            if (isnan(size))
                return size;
            most = size > most ? size : most;
        }
    return most;
}

double tdb_sheet_norm(tdb_sheet p)
{
    double sum = 0;
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            sum += *tdb_sheet_cell(p, i, j) * *tdb_sheet_cell(p, i, j);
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

void tdb_sheet_randomize(tdb_sheet p, uint64_t seed)
{
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            *tdb_sheet_cell(p, i, j) = (double)(int64_t)(seed = scrambled(seed)) * 0x1p-63;
}

typedef struct multiplication {
    tdb_sheet c, a, b;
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
    tdb_gemm(&product, TDB_FLOAT64, tdb_sheet_cell(m->c, i, j), tdb_sheet_cell(m->a, i, 0),
             tdb_sheet_cell(m->b, 0, j));
    return TDB_OK;
}

tdb_status tdb_sheet_multiply(tdb_job *job, tdb_sheet c, tdb_sheet a, tdb_sheet b, bool adds)
{
    enum { LEAST_SIDE = 64, LEAST_WORK = 1 << 22 };
    assert(a.columns == b.rows && (a.columns || adds));
    if (!c.rows || !c.columns || !a.columns)
        return TDB_OK;
    if (c.column != 1)
        return tdb_sheet_multiply(job, tdb_sheet_turned(c), tdb_sheet_turned(b),
                                  tdb_sheet_turned(a), adds);
    multiplication m = {c, a, b, adds, c.rows, c.columns};
    const int64_t side = tdb_max(LEAST_WORK / a.columns / tdb_min(c.rows, c.columns), LEAST_SIDE);
    *(c.rows > c.columns ? &m.height : &m.width) = side;
    m.across = tdb_ceil_div(c.columns, m.width);
    return tdb_job_run(job, &(tdb_tasks){multiply_block, &m,
                                         m.across * tdb_ceil_div(c.rows, m.height), "computing"});
}

tdb_status tdb_remove_parts(tdb_job *job, tdb_sheet basis, tdb_sheet vectors, tdb_sheet parts)
{
    TDB_TRY(tdb_sheet_multiply(job, parts, basis, tdb_sheet_turned(vectors), false));
    tdb_sheet_divide(parts, -1);
    return tdb_sheet_multiply(job, vectors, tdb_sheet_turned(parts), basis, true);
}

/* Clear the vectors from `first` up to `end` of their parts along those from `from` up to them. */
static tdb_status clear(tdb_job *job, tdb_sheet vectors, int64_t from, int64_t first, int64_t end)
{
    double *parts = tdb_scratch((size_t)((first - from) * (end - first)) * sizeof *parts);
    return parts ? tdb_remove_parts(job, tdb_sheet_rows(vectors, from, first - from),
                                    tdb_sheet_rows(vectors, first, end - first),
                                    tdb_sheet_of(parts, first - from, end - first))
                 : TDB_ENOMEM;
}

/* Make a vector a unit one: a random one, if it is zero. Returns the length that it had. */
static double normalize(tdb_sheet vector, uint64_t seed)
{
    const double length = tdb_sheet_norm(vector);
    if (length == 0)
        tdb_sheet_randomize(vector, seed);
    tdb_sheet_divide(vector, length == 0 ? tdb_sheet_norm(vector) : length);
    return length;
}

/* Clear a unit vector of those from `from` up to it. If little is left of it, rounding errors count
 * for too much, so it is cleared again, and of all others. */
static tdb_status settle(tdb_job *job, tdb_sheet vectors, int64_t from, int64_t index)
{
    enum { TRIES = 3 };
    const tdb_sheet vector = tdb_sheet_rows(vectors, index, 1);
    for (uint64_t tries = 1;; tries++, from = 0) {
        TDB_TRY_IN_SCRATCH(clear(job, vectors, from, index, index + 1));
        if (normalize(vector, tries << 32 | (uint64_t)index) > 0.5)
            return TDB_OK;
        if (tries % TRIES == 0)
            tdb_sheet_divide(vector, INFINITY);
    }
}

/* Block Gram-Schmidt, twice: the first round may leave errors that the second sees as large. */
tdb_status tdb_orthonormalize(tdb_job *job, tdb_sheet vectors, int64_t first)
{
    enum { BLOCK = 32 };
    assert(vectors.rows <= vectors.columns);
    for (; first < vectors.rows; first += BLOCK) {
        const int64_t end = tdb_min(first + BLOCK, vectors.rows);
        TDB_TRY_IN_SCRATCH(clear(job, vectors, 0, first, end));
        for (int64_t index = first; index < end; index++) {
            TDB_TRY_IN_SCRATCH(clear(job, vectors, first, index, index + 1));
            normalize(tdb_sheet_rows(vectors, index, 1), ~(uint64_t)index);
        }
        TDB_TRY_IN_SCRATCH(clear(job, vectors, 0, first, end));
        for (int64_t index = first; index < end; index++)
            TDB_TRY(settle(job, vectors, first, index));
    }
    return TDB_OK;
}
