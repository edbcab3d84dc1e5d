/* Covariances and correlations, from one Gram matrix. */
#include <math.h>

#include "expr/compose.h"
#include "ops/algebra/algebra.h"
#include "ops/algebra/matrix.h"
#include "ops/ops.h"

static tdb_expr *as_column(tdb_expr *vector)
{
    return tdb_expand_dims(vector, 1, (int[]){1});
}

static tdb_expr *of_real(tdb_expr *x, double ddof)
{
    TDB_PASS(x);
    tdb_expr *nan = tdb_number(x->txn, TDB_FLOAT64, NAN);
    if (tdb_expr_cells(x) == 0)
        return tdb_broadcast_to(nan, 2, (int64_t[]){x->shape[1], x->shape[1]});
    const tdb_shifted matrix = tdb_shifted_by(x, TDB_ROWS_OF_A_SHIFT);
    tdb_expr *freedom = tdb_float(x->txn, fmax((double)matrix.rows - ddof, 0));
    tdb_expr *gram = tdb_centred_gram(&matrix, false);
    /* A column that is absent, or holds an infinity, has no covariance with any other. */
    tdb_expr *spoilt = TDB_DO1(isnan, TDB_DO(add, matrix.shift, tdb_diagonal(gram, 0, 0, 1)));
    return tdb_where(TDB_DO(logical_or, as_column(spoilt), spoilt), nan,
                     TDB_DO(divide, gram, freedom));
}

static tdb_expr *quarter(tdb_expr *square, int64_t side, int64_t row, int64_t column)
{
    return tdb_narrow(tdb_narrow(square, 0, row * side, side), 1, column * side, side);
}

static tdb_expr *unnamed_covariance(tdb_expr *x, double ddof)
{
    if (tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX)
        return of_real(x, ddof);
    const int64_t side = x->shape[1];
    tdb_expr *parts =
        of_real(tdb_concatenate(2, (tdb_expr *[]){TDB_DO1(real, x), TDB_DO1(imag, x)}, 1), ddof);
    tdb_expr *real = TDB_DO(add, quarter(parts, side, 0, 0), quarter(parts, side, 1, 1));
    tdb_expr *imaginary = TDB_DO(subtract, quarter(parts, side, 1, 0), quarter(parts, side, 0, 1));
    return TDB_DO(add, real, TDB_DO(multiply, imaginary, tdb_complex(x->txn, 0, 1)));
}

/* A name may stand on only one axis, so the first has that of the variables. */
static tdb_expr *labelled(tdb_expr *square, const tdb_expr *x)
{
    tdb_expr *node = tdb_with_dims(square, 2, (const char *[]){NULL, NULL});
    tdb_inherit_axis(node, 0, x, 1);
    return node;
}

tdb_expr *tdb_covariance(tdb_expr *x, double ddof)
{
    TDB_PASS(x);
    return labelled(unnamed_covariance(x, ddof), x);
}

/* Rounding could pass the bounds. */
static tdb_expr *within_one(tdb_expr *x)
{
    TDB_PASS(x);
    return tdb_clip(x, tdb_float(x->txn, -1), tdb_float(x->txn, 1));
}

tdb_expr *tdb_correlation(tdb_expr *x)
{
    TDB_PASS(x);
    tdb_expr *covariance = unnamed_covariance(x, 1);
    tdb_expr *deviations = TDB_DO1(sqrt, TDB_DO1(real, tdb_diagonal(covariance, 0, 0, 1)));
    tdb_expr *ratios =
        TDB_DO(divide, covariance, TDB_DO(multiply, as_column(deviations), deviations));
    return labelled(tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX ? ratios : within_one(ratios), x);
}
