/* Householder's reduction. Step j reflects the rows and columns after j by I - tau v v', so that
 * row j ends with its second cell. That adds v w' + w v' to the rest A, where p = -tau A v and w =
 * p - (tau p'v / 2) v. The pairs (v, w) of some steps wait, and are then added in one product.
 *
 * The rows that are done hold what as many steps of Lanczos would, so their outer eigenvalues
 * settle long before the end. But such steps can miss a value, as they do one that is repeated. So
 * the reduction stops early only on proof that the rest holds none that is wanted. */
#include "ops/algebra/eigen.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "exec/plan/stream.h"
#include "ops/algebra/definite.h"
#include "ops/algebra/loops.h"
#include "ops/product/blas.h"

enum { WAITING = 2 * 16, MOST_BANDS = 8, LEAST_BAND_CELLS = 1 << 16, STRIP_ROWS = 64 };

typedef struct reduction {
    tdb_job *job;
    tdb_sheet rest;  /* the square that is still to be reduced, without the pairs that wait */
    tdb_sheet pairs; /* v, w, v, w and so on, with the columns of `rest` */
    const double *v;
    tdb_sheet sums; /* a row for each band of `rest`, and one for the pairs */
} reduction;

/* out += factors @ pairs, where each factor goes with the other vector of its pair. */
static tdb_status add_pairs(const reduction *r, tdb_sheet out, tdb_sheet factors, tdb_sheet pairs)
{
    double room[STRIP_ROWS * WAITING];
    const tdb_sheet crossed = tdb_sheet_of(room, factors.rows, factors.columns);
    for (int64_t i = 0; i < factors.rows; i++)
        for (int64_t j = 0; j < factors.columns; j++)
            *tdb_sheet_cell(crossed, i, j) = *tdb_sheet_cell(factors, i, j ^ 1);
    return tdb_sheet_multiply(r->job, out, crossed, pairs, true);
}

/* Bring so many rows of `rest` up to date, from the diagonal on. */
static tdb_status update_rows(const reduction *r, int64_t first, int64_t count)
{
    const int64_t width = r->rest.columns - first;
    return add_pairs(r, tdb_sheet_columns(tdb_sheet_rows(r->rest, first, count), first, width),
                     tdb_sheet_turned(tdb_sheet_columns(r->pairs, first, count)),
                     tdb_sheet_columns(r->pairs, first, width));
}

static tdb_status update_strip(void *context, int64_t strip)
{
    const reduction *r = context;
    const int64_t first = strip * STRIP_ROWS;
    return update_rows(r, first, tdb_min(STRIP_ROWS, r->rest.rows - first));
}

/* Bands hold equal parts of the triangle. */
static int64_t band_start(int64_t side, int64_t band, int64_t bands)
{
    return side - (int64_t)((double)side * sqrt(1 - (double)band / (double)bands));
}

static tdb_status multiply_band(void *context, int64_t band)
{
    const reduction *r = context;
    const int64_t side = r->rest.rows, bands = r->sums.rows - 1;
    const tdb_sheet sum = tdb_sheet_rows(r->sums, band, 1);
    memset(sum.at, 0, (size_t)side * sizeof *sum.at);
    if (band < bands) {
        TDB_ISA_PICK(tdb_algebra_kernels)
            ->add_symmetric(r->rest.at, r->rest.row, side, band_start(side, band, bands),
                            band_start(side, band + 1, bands), r->v, sum.at);
        return TDB_OK;
    }
    double room[WAITING];
    const tdb_sheet parts = tdb_sheet_of(room, 1, r->pairs.rows);
    TDB_TRY(tdb_sheet_multiply(r->job, parts, tdb_sheet_of((double *)r->v, 1, side),
                               tdb_sheet_turned(r->pairs), false));
    return add_pairs(r, sum, parts, r->pairs);
}

/* Turn `x` into the v that reflects it onto its first axis, where it lands at `*beta`. Returns tau.
 * The matrix's largest cell is about 1, so no square overflows, and one that vanishes is nothing.
 */
static double make_reflector(tdb_sheet x, double *beta)
{
    const tdb_sheet tail = tdb_sheet_columns(x, 1, x.columns - 1);
    const double head = *x.at, length = tdb_sheet_norm(tail);
    *x.at = 1;
    *beta = head;
    if (length < 1e-100)
        return 0;
    *beta = -copysign(hypot(head, length), head);
    tdb_sheet_divide(tail, head - *beta);
    return (*beta - head) / *beta;
}

static tdb_status find_pair(reduction *r, double tau)
{
    const int64_t side = r->rest.rows;
    const int64_t bands = tdb_min(1 + side * side / 2 / LEAST_BAND_CELLS, MOST_BANDS);
    r->sums = tdb_sheet_of(r->sums.at, bands + 1, side);
    const tdb_tasks tasks = {multiply_band, r, bands + 1, "computing"};
    for (int64_t band = 0; bands == 1 && band <= bands; band++) /* too little to wake a thread */
        TDB_TRY(multiply_band(r, band));
    TDB_TRY(bands == 1 ? TDB_OK : tdb_job_run(r->job, &tasks));

    double *restrict p = r->sums.at, *restrict w = tdb_sheet_cell(r->pairs, r->pairs.rows + 1, 0);
    double along = 0;
    for (int64_t band = 1; band <= bands; band++)
        for (int64_t i = 0; i < side; i++)
            p[i] += p[band * side + i];
    for (int64_t i = 0; i < side; i++)
        along += p[i] * r->v[i];
    for (int64_t i = 0; i < side; i++)
        w[i] = tau * (tau * along / 2 * r->v[i] - p[i]);
    memcpy(tdb_sheet_cell(r->pairs, r->pairs.rows, 0), r->v, (size_t)side * sizeof *r->v);
    r->pairs.rows += 2;
    return TDB_OK;
}

/* Go on until so many rows are done. If that is a multiple of WAITING / 2, no pairs are left. */
static tdb_status reduce(reduction *r, tdb_tridiagonal *t, int64_t rows)
{
    while (t->side < rows) {
        const int64_t j = t->side++, side = r->rest.rows - 1;
        TDB_TRY(update_rows(r, 0, 1));
        t->diagonal[j] = *r->rest.at;
        if (!side)
            break;
        t->taus[j] = make_reflector(tdb_sheet_of(r->rest.at + 1, 1, side), &t->beside[j]);
        r->v = r->rest.at + 1;
        r->rest = tdb_sheet_columns(tdb_sheet_rows(r->rest, 1, side), 1, side);
        r->pairs = tdb_sheet_columns(r->pairs, 1, side);
        TDB_TRY(find_pair(r, t->taus[j]));
        if (r->pairs.rows == WAITING) {
            TDB_TRY(tdb_job_run(r->job, &(tdb_tasks){update_strip, r,
                                                     tdb_ceil_div(side, STRIP_ROWS), "computing"}));
            r->pairs.rows = 0;
        }
    }
    return TDB_OK;
}

/* The rounding error of an eigenvalue. */
static double rounding(const tdb_tridiagonal *t)
{
    double most = 0;
    for (int64_t j = 0; j < t->side; j++)
        most = fmax(most, fmax(fabs(t->diagonal[j]), fabs(t->beside[j])));
    return DBL_EPSILON * most;
}

/* Find the pairs from `first` on. Only a vector's last cell reaches the rest, so that makes its
 * residual. */
static tdb_status find_settled(const tdb_tridiagonal *t, int64_t first, double *values,
                               tdb_sheet vectors, bool *settled)
{
    const int64_t count = vectors.rows - first, last = t->side - 1;
    TDB_TRY(tdb_tridiagonal_pairs(t, first, count, values, vectors.at, vectors.row));
    const tdb_sheet ends = tdb_sheet_columns(tdb_sheet_rows(vectors, 0, count), last, 1);
    *settled = tdb_sheet_max(ends) * fabs(t->beside[last]) <= rounding(t);
    return TDB_OK;
}

/* Whether the matrix has no more eigenvalues under `bound` than the rows that are done. By
 * Sylvester's law, each makes a negative pivot in the elimination of the matrix less `bound` I.
 * Eliminating those rows changes only the first cell of the rest. */
static tdb_status rest_adds_none(const reduction *r, const tdb_tridiagonal *t, double bound,
                                 bool *none)
{
    const double corner = *r->rest.at;
    double taken = 0;
    assert(!r->pairs.rows);
    for (int64_t j = 0; j < t->side; j++)
        taken = t->beside[j] * t->beside[j] / (t->diagonal[j] - bound - taken);
    *r->rest.at -= taken;
    TDB_TRY_IN_SCRATCH(tdb_eigenvalues_exceed(r->job, r->rest, bound, none));
    *r->rest.at = corner;
    return TDB_OK;
}

/* The least eigenpairs of as many rows as it takes. Past half of them, little is left to save. */
static tdb_status solve(reduction *r, tdb_tridiagonal *t, double *values, tdb_sheet vectors)
{
    enum { STRIDE = WAITING / 2, LEAST_ROWS = 128, ROUNDINGS_IN_A_TIE = 16 };
    const int64_t k = vectors.rows;
    for (int64_t rows = 2 * k; rows <= t->whole / 2 && t->whole >= LEAST_ROWS;) {
        bool settled, complete;
        TDB_TRY(reduce(r, t, tdb_ceil_div(rows, STRIDE) * STRIDE));
        rows = t->side + tdb_ceil_div(t->side, 8);
        TDB_TRY(find_settled(t, k - 1, values, vectors, &settled)); /* as a rule the slowest */
        if (settled)
            TDB_TRY(find_settled(t, 0, values, vectors, &settled));
        if (!settled)
            continue;
        TDB_TRY(rest_adds_none(r, t, values[k - 1] - ROUNDINGS_IN_A_TIE * rounding(t), &complete));
        if (complete)
            return TDB_OK;
        rows = 2 * t->side;
    }
    TDB_TRY(reduce(r, t, t->whole));
    return tdb_tridiagonal_pairs(t, 0, k, values, vectors.at, vectors.row);
}

/* Divide it by a power of two, which is returned. That is negative, since LAPACK sorts upwards. */
static double normalize(tdb_sheet a)
{
    double most = 0;
    for (int64_t i = 0; i < a.rows; i++)
        most = fmax(most, tdb_sheet_max(tdb_sheet_of(tdb_sheet_cell(a, i, i), 1, a.rows - i)));
    const double unit = most > 0 ? -ldexp(1, ilogb(most)) : -1;
    for (int64_t i = 0; i < a.rows; i++)
        tdb_sheet_divide(tdb_sheet_of(tdb_sheet_cell(a, i, i), 1, a.rows - i), unit);
    return unit;
}

tdb_status tdb_largest_eigenpairs(tdb_job *job, tdb_sheet symmetric, double *values,
                                  tdb_sheet vectors)
{
    const int64_t side = symmetric.rows;
    double *room = tdb_alloc((size_t)((3 + WAITING + MOST_BANDS + 1) * side) * sizeof *room);
    if (!room)
        return TDB_ENOMEM;
    const double unit = normalize(symmetric);
    tdb_tridiagonal t = {0, side, room, room + side, room + 2 * side, symmetric.at};
    reduction r = {job, symmetric, tdb_sheet_of(room + 3 * side, 0, side),
                   .sums.at = room + (3 + WAITING) * side};
    tdb_status status = solve(&r, &t, values, vectors);
    if (!status)
        status = tdb_reflect_back(&t, vectors.rows, vectors.at, vectors.row);
    tdb_free(room);
    for (int64_t i = 0; !status && i < vectors.rows; i++)
        values[i] *= unit;
    return status;
}
