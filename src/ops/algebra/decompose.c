/* svd and pca: the scaling of columns, and the signs, dtypes and labels of the results. */
#include <math.h>

#include "ops/algebra/algebra.h"
#include "ops/algebra/method.h"
#include "ops/ops.h"

/* Of the vectors on the side of the rows, and of the columns; each is a column. */
typedef struct factors {
    tdb_expr *left, *values, *right;
} factors;

static tdb_status check(const char *name, const tdb_expr *x, int64_t k, double tolerance)
{
    if (tdb_dtype_kind(x->dtype) > TDB_KIND_FLOAT)
        return TDB_FAIL(TDB_ETYPE, "%s takes real numbers, not %s", name, tdb_dtype_name(x->dtype));
    const int64_t rows = x->shape[0], columns = tdb_cells(x->rank - 1, x->shape + 1);
    if (tdb_max(rows, columns) > INT32_MAX)
        return TDB_FAIL(TDB_ELIMIT, "%s takes fewer than 2^31 rows and columns, not shape %s", name,
                        tdb_shape_format(x->rank, x->shape).text);
    if (k < 1 || k > tdb_min(rows, columns))
        return TDB_FAIL(
            TDB_EINVAL,
            "'k' of %s must be from 1 to the shorter side of %lld rows by %lld columns, not %lld",
            name, (long long)rows, (long long)columns, (long long)k);
    return tolerance >= 0 && tolerance < 1
               ? TDB_OK
               : TDB_FAIL(TDB_EINVAL, "'tolerance' of %s must be between 0 and 1, not %g", name,
                          tolerance);
}

static tdb_dtype result_dtype(const tdb_expr *x)
{
    return tdb_working_dtype(x->dtype) == TDB_FLOAT32 ? TDB_FLOAT32 : TDB_FLOAT64;
}

static tdb_expr *turned(tdb_expr *x)
{
    return tdb_transpose(x, 0, NULL);
}

/* For each column, the sign of its largest element; of the first, if rounding could decide. */
static tdb_expr *signs_of(tdb_expr *vectors)
{
    TDB_PASS(vectors);
    const tdb_reduction down = {1, (int[]){0}, .keepdims = true};
    tdb_txn *txn = vectors->txn;
    tdb_expr *sizes = TDB_DO1(abs, vectors);
    tdb_expr *large = TDB_DO(multiply, tdb_reduce("max", sizes, &down), tdb_float(txn, 1 - 1e-7));
    tdb_expr *first = tdb_reduce("argmax", TDB_DO(greater_equal, sizes, large), &down);
    return TDB_DO1(sign, tdb_take_along_axis(vectors, first, 0));
}

static factors decompose(const tdb_shifted *matrix, const tdb_decomposition *how, int64_t k,
                         tdb_expr *gram)
{
    const bool wide = matrix->rows < matrix->columns;
    const int64_t side = wide ? matrix->rows : matrix->columns;
    tdb_expr *spectrum = tdb_spectrum(matrix, how, k, gram);
    tdb_expr *near = turned(tdb_narrow(spectrum, 1, 0, side)),
             *far = tdb_long_vectors(matrix, how, spectrum);
    tdb_expr *signs = signs_of(wide ? far : near);
    return (factors){TDB_DO(multiply, wide ? near : far, signs),
                     tdb_flatten(tdb_narrow(spectrum, 1, side, 1)),
                     TDB_DO(multiply, wide ? far : near, signs)};
}

/* Give the results the dtype and the labels that go with `x`. */
static tdb_status deliver(tdb_expr *x, const factors *f, tdb_expr **results)
{
    static const char *const unnamed[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK] = {-1};
    memcpy(shape + 1, x->shape + 1, (size_t)(x->rank - 1) * sizeof *shape);
    tdb_expr *parts[] = {f->left, f->values, tdb_reshape(turned(f->right), x->rank, shape)};
    for (int i = 0; i < 3; i++) {
        results[i] =
            tdb_with_dims(tdb_cast(parts[i], result_dtype(x)), tdb_expr_rank(parts[i]), unnamed);
        TDB_TRY(tdb_expr_status(results[i]));
    }
    tdb_inherit_axis(results[0], 0, x, 0);
    for (int axis = 1; axis < x->rank; axis++)
        tdb_inherit_axis(results[2], axis, x, axis);
    return TDB_OK;
}

tdb_status tdb_svd(tdb_expr *x, int64_t k, double tolerance, tdb_expr **results)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->rank != 2)
        return TDB_FAIL(TDB_ESHAPE, "svd takes a matrix, not shape %s; reshape it first",
                        tdb_shape_format(x->rank, x->shape).text);
    TDB_TRY(check("svd", x, k, tolerance));
    tdb_shifted matrix = tdb_as_it_is(x);
    TDB_TRY(tdb_expr_status(matrix.x));
    const tdb_method method = tdb_method_for(&matrix, k, false, result_dtype(x), tolerance);
    if (method.holds_cells)
        tdb_hold_cells(&matrix);
    tdb_expr *gram =
        method.iterates ? NULL : tdb_gram(&matrix, matrix.rows < matrix.columns, false);
    const factors f = decompose(&matrix, &method.how, k, gram);
    return deliver(x, &f, results);
}

/* What gives each column a variance of 1. One that is constant stays zero. */
static tdb_expr *weights_for(tdb_expr *variances)
{
    TDB_PASS(variances);
    tdb_expr *zero = tdb_float(variances->txn, 0);
    return tdb_where(TDB_DO(less_equal, variances, zero), zero,
                     TDB_DO1(reciprocal, TDB_DO1(sqrt, variances)));
}

/* Set the weights. The Gram matrix of the columns has their variances; otherwise those take a pass.
 */
static tdb_expr *scale_columns(tdb_shifted *matrix, bool iterates)
{
    const bool wide = matrix->rows < matrix->columns;
    if (wide || iterates) {
        matrix->weight = weights_for(tdb_column_variances(matrix));
        return iterates ? NULL : tdb_gram(matrix, true, true);
    }
    tdb_expr *gram = tdb_gram(matrix, false, true);
    tdb_expr *freedom = tdb_float(matrix->x->txn, (double)(matrix->rows - 1));
    matrix->weight = weights_for(TDB_DO(divide, tdb_diagonal(gram, 0, 0, 1), freedom));
    return TDB_DO(multiply, TDB_DO(multiply, gram, matrix->weight),
                  tdb_expand_dims(matrix->weight, 1, (int[]){1}));
}

/* Scaling makes a column's unit of no account, so move one whose squares would leave float64. */
static tdb_expr *in_safe_units(tdb_expr *x)
{
    tdb_txn *txn = x->txn;
    tdb_expr *sizes = tdb_todense(
        tdb_reduce("nanmax", TDB_DO1(abs, x), &(tdb_reduction){1, (int[]){0}, .keepdims = true}));
    tdb_expr *unless_huge = tdb_where(TDB_DO(less, sizes, tdb_float(txn, 1e-100)),
                                      tdb_float(txn, 0x1p600), tdb_float(txn, 1));
    return TDB_DO(multiply, x,
                  tdb_where(TDB_DO(greater, sizes, tdb_float(txn, 1e100)), tdb_float(txn, 0x1p-600),
                            unless_huge));
}

tdb_status tdb_pca(tdb_expr *x, int64_t k, bool scale, double tolerance, tdb_expr **results)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->rank < 2 || x->shape[0] < 2)
        return TDB_FAIL(TDB_ESHAPE, "pca takes two or more rows of variables, not shape %s",
                        tdb_shape_format(x->rank, x->shape).text);
    TDB_TRY(check("pca", x, k, tolerance));
    tdb_expr *cells = scale && x->dtype == TDB_FLOAT64 ? in_safe_units(x) : x;
    TDB_TRY(tdb_expr_status(cells));
    tdb_shifted matrix = tdb_shifted_by(cells, TDB_ROWS_OF_A_SHIFT);
    TDB_TRY(tdb_expr_status(matrix.x));
    const tdb_method method = tdb_method_for(&matrix, k, true, result_dtype(x), tolerance);
    if (method.how.single) /* whose few digits are not to be spent on what is left of the means */
        matrix = tdb_shifted_by(cells, matrix.rows);
    if (method.holds_cells)
        tdb_hold_cells(&matrix);
    tdb_expr *gram = scale             ? scale_columns(&matrix, method.iterates)
                     : method.iterates ? NULL
                                       : tdb_gram(&matrix, matrix.rows < matrix.columns, true);
    factors f = decompose(&matrix, &method.how, k, gram);
    tdb_expr *absent = tdb_expand_dims(TDB_DO1(isnan, matrix.shift), 1, (int[]){1});
    f.left = TDB_DO(multiply, f.left, f.values);
    f.values =
        TDB_DO(divide, TDB_DO1(square, f.values), tdb_float(x->txn, (double)(matrix.rows - 1)));
    f.right = tdb_where(absent, tdb_float(x->txn, NAN), f.right);
    TDB_TRY(deliver(x, &f, results));
    tdb_expr *variances = results[1];
    results[1] = results[2];
    results[2] = variances;
    return TDB_OK;
}
