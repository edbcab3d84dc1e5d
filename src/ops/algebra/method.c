#include "ops/algebra/method.h"

#include <math.h>

static double side_of(const tdb_shifted *matrix)
{
    return (double)tdb_min(matrix->rows, matrix->columns);
}

static double cells_of(const tdb_shifted *matrix)
{
    return (double)matrix->rows * (double)matrix->columns;
}

static double gram_bytes(const tdb_shifted *matrix)
{
    return side_of(matrix) * side_of(matrix) * sizeof(double);
}

/* What a dense matrix's Gram matrix and its eigenvectors cost, in steps. Costs are counted in
 * multiplications of float64. */
static int32_t steps_in_a_gram(const tdb_shifted *matrix, int64_t k, bool single)
{
    enum { READING_A_CELL = 8, IN_A_THIN_PRODUCT = 2 };
    const double side = side_of(matrix), cells = cells_of(matrix),
                 block = (double)tdb_lanczos_block(k);
    const double gram = cells * side / 2 + side * side * side / 3,
                 pass = cells * (READING_A_CELL + IN_A_THIN_PRODUCT * block / (single ? 2 : 1));
    return (int32_t)ceil(gram / (2 * pass));
}

static bool fits_beside_its_gram(const tdb_shifted *matrix)
{
    return cells_of(matrix) * (double)tdb_dtype_size(matrix->x->dtype) + gram_bytes(matrix) <=
           (double)tdb_job_share(&matrix->x->txn->job, TDB_SHARE_SPILLS);
}

tdb_method tdb_method_for(const tdb_shifted *matrix, int64_t k, bool centred, tdb_dtype dtype,
                          double tolerance)
{
    enum { FEW = 32, STEPS_IN_A_BASIS = 6, SIDE_PER_VECTOR = 48, STEPS_WORTH_A_TRIAL = 12 };
    const double side = side_of(matrix), quick = 1e11; /* multiplications */
    const bool dense = !matrix->x->fill, narrow = dtype == TDB_FLOAT32,
               fits = gram_bytes(matrix) <= (double)matrix->x->txn->job.memory / 3;
    const double usual = narrow ? 1e-6 : 1e-10;
    tdb_method m = {.how = {tolerance > 0 ? tolerance : usual, centred}};
    if (side <= FEW || side <= STEPS_IN_A_BASIS * (double)k || (fits && !dense))
        return m;
    if (!fits || (side > SIDE_PER_VECTOR * (double)(k + 8) && cells_of(matrix) * side > quick)) {
        m.iterates = true;
        m.how.single = narrow && dense;
        m.how.trial.steps = fits ? steps_in_a_gram(matrix, k, m.how.single) : 0;
        return m;
    }
    /* The Gram matrix is cheap, so a trial must be as exact, and must not read the operand more. */
    const int32_t steps = steps_in_a_gram(matrix, k, false);
    if (steps >= STEPS_WORTH_A_TRIAL && fits_beside_its_gram(matrix)) {
        m.iterates = m.holds_cells = true;
        m.how.trial = (tdb_trial){steps, .exact = true};
    }
    return m;
}
