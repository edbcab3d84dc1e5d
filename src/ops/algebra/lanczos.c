#include "ops/algebra/lanczos.h"

#include <float.h>
#include <math.h>

#include "ops/algebra/eigen.h"

enum { MOST_STEPS = 1000 };

/* A singular value that is no larger a part of the first is zero. */
#define NEGLIGIBLE 1e-13

typedef struct solver {
    tdb_matrix matrix;
    tdb_job *job;
    double tolerance;
    tdb_trial trial;
    int64_t k, near, far; /* the lengths of the shorter side and of the longer */
    int64_t block, capacity;

    /* The vectors that are `found`, then `size` that are being worked on, then the next block. */
    tdb_sheet basis;
    int64_t found, size;
    tdb_sheet projected;   /* the upper triangle of the Gram matrix in those `size` */
    double *values, *ritz; /* its largest eigenvalues, and their vectors */
    double *near_block, *far_block, *work;

    double unit;    /* that the matrix is divided by, so that its square stays in range */
    double largest; /* singular value in that unit, once one is found */
    int steps;
    bool gave_up;
} solver;

/* The largest of the residuals that are too large; both are 0 if none is. */
typedef struct shortfall {
    double of_value, of_goal; /* as a multiple of each */
} shortfall;

int64_t tdb_lanczos_block(int64_t k)
{
    enum { LANES = 8 };
    return tdb_ceil_div(k + tdb_max(k / 8, 4), LANES) * LANES;
}

/* Returns the bytes of its arrays, which it places at `memory` unless that is NULL. */
static int64_t lay_out(solver *s, const tdb_matrix *matrix, int64_t k, double *memory)
{
    enum { LEAST_BLOCKS = 4, USUAL_BLOCKS = 8, USUAL_CAPACITY = 512 };
    *s = (solver){*matrix, tdb_matrix_job(matrix), .k = k,
                  .near = tdb_min(matrix->rows, matrix->columns),
                  .far = tdb_max(matrix->rows, matrix->columns)};
    s->block = tdb_min(tdb_lanczos_block(k), s->near);
    const int64_t affordable =
        tdb_job_share(s->job, TDB_SHARE_BLOCK) / (int64_t)sizeof(double) / s->near;
    /* Values that lie close take three times the steps with the fewest blocks. But each step solves
     * a problem as large as the basis, so wide blocks get no more. */
    const int64_t least =
        tdb_max(LEAST_BLOCKS * s->block, tdb_min(USUAL_BLOCKS * s->block, 2L * USUAL_CAPACITY));
    s->capacity = tdb_min(tdb_max(tdb_min(affordable, USUAL_CAPACITY), least), s->near);
    s->basis = tdb_sheet_of(NULL, k + s->capacity + s->block, s->near);
    s->projected = tdb_sheet_of(NULL, s->capacity, s->capacity);
    double **const arrays[] = {&s->basis.at,   &s->projected.at, &s->values, &s->ritz,
                               &s->near_block, &s->far_block,    &s->work};
    const int64_t cells[] = {
        s->basis.rows * s->near,        s->capacity * s->capacity, s->capacity,
        s->capacity * s->capacity,      s->near * s->block,        s->far * s->block,
        (k + s->capacity) * s->capacity};
    int64_t total = 0;
    for (size_t i = 0; i < TDB_COUNT_OF(arrays); total = tdb_plus(total, cells[i++]))
        *arrays[i] = memory ? memory + total : NULL;
    return tdb_times(total, sizeof(double));
}

int64_t tdb_lanczos_bytes(const tdb_matrix *matrix, int64_t k)
{
    solver s;
    const int64_t own = lay_out(&s, matrix, k, NULL);
    return tdb_plus(own, tdb_matrix_multiply_bytes(matrix, s.block));
}

static tdb_status check_finite(const solver *s, double size)
{
    if (isfinite(size))
        return TDB_OK;
    return TDB_FAIL(
        TDB_EINVAL,
        s->matrix.centred
            ? "pca met NaN or infinity in a column that is not all NaN; fill the gaps first, "
              "as in where(isnan(x), nanmean(x, axis=0), x)"
            : "svd met NaN or infinity; fill the gaps first, as in where(isnan(x), 0, x)");
}

/* out = the Gram matrix times each of `vectors`. */
static tdb_status apply(solver *s, tdb_sheet vectors, tdb_sheet out)
{
    const bool wide = s->matrix.rows < s->matrix.columns;
    const tdb_sheet near = tdb_sheet_of(s->near_block, s->near, vectors.rows),
                    far = tdb_sheet_of(s->far_block, s->far, vectors.rows);
    tdb_sheet_copy(near, tdb_sheet_turned(vectors));
    TDB_TRY(tdb_matrix_multiply(&s->matrix, wide, near, far));
    if (s->unit == 0) {
        s->unit = tdb_sheet_max(far);
        s->unit = s->unit == 0 ? 1 : s->unit;
    }
    tdb_sheet_divide(far, s->unit);
    TDB_TRY(tdb_matrix_multiply(&s->matrix, !wide, far, near));
    tdb_sheet_divide(near, s->unit);
    tdb_sheet_copy(out, tdb_sheet_turned(near));
    s->steps++;
    return check_finite(s, tdb_sheet_max(near));
}

/* Take the next `count` vectors into the basis, and leave after them what their images add to it.
 */
static tdb_status step(solver *s, int64_t count)
{
    const int64_t first = s->found + s->size, end = first + count;
    const tdb_sheet images = tdb_sheet_rows(s->basis, end, count),
                    parts = tdb_sheet_of(s->work, end, count);
    TDB_TRY(apply(s, tdb_sheet_rows(s->basis, first, count), images));
    TDB_TRY(tdb_remove_parts(s->job, tdb_sheet_rows(s->basis, 0, end), images, parts));
    tdb_sheet_divide(parts, -1);
    tdb_sheet_copy(
        tdb_sheet_columns(tdb_sheet_rows(s->projected, 0, s->size + count), s->size, count),
        tdb_sheet_rows(parts, s->found, s->size + count));
    s->size += count;
    return TDB_OK;
}

static tdb_status find_ritz_pairs(solver *s, int64_t count)
{
    const tdb_sheet used = tdb_sheet_columns(tdb_sheet_rows(s->projected, 0, s->size), 0, s->size);
    const tdb_sheet copy = tdb_sheet_of(s->work, s->size, s->size);
    tdb_sheet_copy(copy, used);
    return tdb_largest_eigenpairs(s->job, copy, s->values, tdb_sheet_of(s->ritz, count, s->size));
}

/* Replace the vectors that are being worked on with the first `count` Ritz vectors. */
static tdb_status rotate(solver *s, int64_t count)
{
    const int64_t width = s->near * s->block / count; /* so that a strip fits `near_block` */
    for (int64_t first = 0; first < s->near; first += width) {
        const tdb_sheet strip = tdb_sheet_columns(tdb_sheet_rows(s->basis, s->found, s->size),
                                                  first, tdb_min(width, s->near - first));
        const tdb_sheet rotated = tdb_sheet_of(s->near_block, count, strip.columns);
        TDB_TRY(tdb_sheet_multiply(s->job, rotated, tdb_sheet_of(s->ritz, count, s->size), strip,
                                   false));
        tdb_sheet_copy(tdb_sheet_rows(strip, 0, count), rotated);
    }
    return TDB_OK;
}

static tdb_status restart(solver *s, int64_t next)
{
    const int64_t kept = s->capacity / 2;
    TDB_TRY(find_ritz_pairs(s, kept));
    TDB_TRY(rotate(s, kept));
    memmove(tdb_sheet_cell(s->basis, s->found + kept, 0),
            tdb_sheet_cell(s->basis, s->found + s->size, 0),
            (size_t)(next * s->near) * sizeof(double));
    memset(s->projected.at, 0, (size_t)(s->capacity * s->capacity) * sizeof(double));
    for (int64_t i = 0; i < kept; i++)
        *tdb_sheet_cell(s->projected, i, i) = s->values[i];
    s->size = kept;
    return TDB_OK;
}

/* How many of the Ritz values can be trusted; at least the first. */
static int64_t count_in_range(const solver *s)
{
    const double range = s->matrix.single ? TDB_SINGLE_SPECTRUM_RANGE : TDB_SPECTRUM_RANGE;
    int64_t count = 1;
    while (count < s->k - s->found && s->values[count] >= range * range * s->values[0])
        count++;
    return count;
}

static double negligible(const solver *s)
{
    return NEGLIGIBLE * s->largest * NEGLIGIBLE * s->largest;
}

/* Only the images of the last `count` vectors reach out of the basis, so they make the residuals.
 */
static tdb_status check_convergence(const solver *s, int64_t count, shortfall *worst)
{
    const int64_t trusted = count_in_range(s);
    const tdb_sheet residuals = tdb_sheet_of(s->near_block, trusted, s->near);
    TDB_TRY(tdb_sheet_multiply(
        s->job, residuals,
        tdb_sheet_columns(tdb_sheet_of(s->ritz, trusted, s->size), s->size - count, count),
        tdb_sheet_rows(s->basis, s->found + s->size, count), false));
    const double top = sqrt(fabs(s->values[0]));
    const double rounding =
        (s->matrix.single ? 2 * FLT_EPSILON : 16 * DBL_EPSILON) * fmax(s->largest, top) * top;
    /* An error in a vector that is put aside would pass for a small value in the next round. */
    const bool goes_on = trusted < s->k - s->found && !s->matrix.single;
    const double tolerance = goes_on || (s->trial.exact && !s->found) ? 0 : s->tolerance;
    for (int64_t i = 0; i < trusted; i++) {
        const double residual = tdb_sheet_norm(tdb_sheet_rows(residuals, i, 1)),
                     goal = fmax(tolerance * s->values[i], rounding);
        if (residual > goal && s->values[0] + residual > negligible(s))
            *worst = (shortfall){fmax(worst->of_value, residual / fabs(s->values[i])),
                                 fmax(worst->of_goal, residual / goal)};
    }
    return TDB_OK;
}

/* Whether a Gram matrix would be quicker than going on at the mean rate of the steps that followed
 * the `first` shortfall. The rate of a single step says too little. */
static bool is_too_slow(const solver *s, shortfall first, shortfall now, int steps_between)
{
    if (!s->trial.steps || s->found)
        return false;
    return s->steps >= 2 * s->trial.steps ||
           steps_between * log(now.of_goal) > s->trial.steps * log(first.of_goal / now.of_goal);
}

/* Leave the Ritz vectors of all values that are still wanted after those that are found. */
static tdb_status run_round(solver *s, int64_t guessed)
{
    const int64_t room = s->near - s->found;
    int64_t count = tdb_min(s->block, room);
    tdb_sheet_randomize(tdb_sheet_rows(s->basis, guessed, s->found + count - guessed),
                        (uint64_t)s->steps);
    const int first_step = s->steps + 1;
    shortfall first = {0};
    for (s->size = 0;; count = tdb_min(count, room - s->size)) {
        TDB_TRY(tdb_orthonormalize(s->job, tdb_sheet_rows(s->basis, 0, s->found + s->size + count),
                                   s->found + s->size));
        if (s->size + count > s->capacity)
            TDB_TRY(restart(s, count));
        TDB_TRY(step(s, count));
        TDB_TRY(find_ritz_pairs(s, s->k - s->found));
        shortfall worst = {0};
        if (s->size < room)
            TDB_TRY(check_convergence(s, count, &worst));
        if (worst.of_goal == 0)
            return rotate(s, s->k - s->found);
        first = s->steps == first_step ? worst : first;
        if ((s->gave_up = is_too_slow(s, first, worst, s->steps - first_step)))
            return TDB_OK;
        if (s->steps >= MOST_STEPS)
            return TDB_FAIL(TDB_ELIMIT,
                            "%s has not converged in %d steps, since its singular values lie too "
                            "close: a residual is still %.1g. Give a larger tolerance, another "
                            "k, or more memory",
                            s->matrix.centred ? "pca" : "svd", s->steps, worst.of_value);
    }
}

static tdb_status solve(solver *s, tdb_sheet values, int64_t guessed)
{
    for (; s->found < s->k; guessed = s->k) {
        TDB_TRY(run_round(s, guessed));
        if (s->gave_up)
            break;
        const bool nothing_left = s->values[0] <= negligible(s);
        const int64_t count = nothing_left ? s->k - s->found : count_in_range(s);
        if (s->matrix.single && count < s->k) {
            s->matrix.single = false;
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            const double value = s->values[i] > negligible(s) ? sqrt(s->values[i]) * s->unit : 0;
            /* Two rounds may disagree on the order of values that are equal but for rounding. */
            const double above = s->found ? *tdb_sheet_cell(values, s->found - 1, 0) : value;
            *tdb_sheet_cell(values, s->found++, 0) = fmin(value, above);
        }
        s->largest = values.at[0] / s->unit;
    }
    return TDB_OK;
}

static tdb_status run(const tdb_matrix *matrix, double tolerance, tdb_trial trial,
                      tdb_sheet spectrum, int64_t found, int64_t guessed, bool *gave_up)
{
    solver s;
    tdb_spill room;
    const int64_t k = spectrum.rows, bytes = lay_out(&s, matrix, k, NULL);
    TDB_TRY(tdb_spill_create(s.job, bytes, &room));
    lay_out(&s, matrix, k, (double *)room.data);
    const tdb_sheet vectors = tdb_sheet_columns(spectrum, 0, s.near),
                    values = tdb_sheet_columns(spectrum, s.near, 1);
    s.tolerance = tolerance;
    s.trial = trial;
    s.found = found;
    s.unit = found ? values.at[0] : 0;
    s.largest = found > 0;
    memset(s.projected.at, 0, (size_t)(s.capacity * s.capacity) * sizeof(double));
    tdb_sheet_copy(tdb_sheet_rows(s.basis, 0, guessed), vectors);
    const tdb_status status = solve(&s, values, guessed);
    *gave_up = s.gave_up;
    if (!status && !s.gave_up)
        tdb_sheet_copy(vectors, s.basis);
    tdb_spill_free(&room);
    return status;
}

tdb_status tdb_lanczos(const tdb_matrix *matrix, double tolerance, tdb_sheet spectrum,
                       int64_t found, int64_t guessed)
{
    return run(matrix, tolerance, (tdb_trial){0}, spectrum, found, guessed, &(bool){0});
}

tdb_status tdb_lanczos_try(const tdb_matrix *matrix, double tolerance, tdb_trial trial,
                           tdb_sheet spectrum, bool *gave_up)
{
    return run(matrix, tolerance, trial, spectrum, 0, 0, gave_up);
}
