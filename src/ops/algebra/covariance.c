/* Covariances and correlations, from one Gram matrix. */
#include <math.h>

#include "expr/compose.h"
#include "expr/nat.h"
#include "ops/algebra/algebra.h"
#include "ops/algebra/matrix.h"
#include "ops/ops.h"

static tdb_expr *as_column(tdb_expr *vector)
{
    return tdb_expand_dims(vector, 1, (int[]){1});
}

static tdb_expr *total(tdb_expr *x)
{
    return tdb_reduce("sum", x, &(tdb_reduction){1, (int[]){0}});
}

/* The Gram matrix about the weighted means, which is that of the rows times their weights' roots.
 */
static tdb_expr *weighted_gram(const tdb_shifted *matrix, tdb_expr *weights)
{
    tdb_expr *x = tdb_with_dims(tdb_matrix_cells(matrix), 2, (const char *[]){NULL, NULL});
    tdb_expr *scaled = TDB_DO(multiply, x, as_column(TDB_DO1(sqrt, weights)));
    TDB_PASS(scaled);
    const tdb_shifted rows = tdb_as_it_is(scaled);
    tdb_expr *sums = tdb_todense(total(TDB_DO(multiply, x, as_column(weights))));
    return TDB_DO(subtract, tdb_gram(&rows, false, false),
                  TDB_DO(divide, TDB_DO(multiply, as_column(sums), sums), total(weights)));
}

/* `how` has both kinds of weights, or neither. */
static tdb_expr *of_real(tdb_expr *x, const tdb_weighting *how)
{
    TDB_PASS(x);
    tdb_txn *txn = x->txn;
    tdb_expr *nan = tdb_number(txn, TDB_FLOAT64, NAN);
    if (tdb_expr_cells(x) == 0)
        return tdb_broadcast_to(nan, 2, (int64_t[]){x->shape[1], x->shape[1]});
    const tdb_shifted matrix = tdb_shifted_by(x, TDB_ROWS_OF_A_SHIFT);
    tdb_expr *count = tdb_float(txn, (double)matrix.rows), *lost = tdb_float(txn, how->ddof), *gram;
    if (how->frequencies) {
        tdb_expr *weights = TDB_DO(multiply, how->frequencies, how->importances);
        tdb_expr *squares = total(TDB_DO(multiply, weights, how->importances));
        count = total(weights);
        lost = TDB_DO(multiply, lost, TDB_DO(divide, squares, count));
        gram = weighted_gram(&matrix, weights);
    } else {
        gram = tdb_gram(&matrix, false, true);
    }
    tdb_expr *freedom = TDB_DO(maximum, TDB_DO(subtract, count, lost), tdb_float(txn, 0));
    /* A column that is absent, or holds an infinity, has no covariance with any other. */
    tdb_expr *spoilt = TDB_DO1(isnan, TDB_DO(add, matrix.shift, tdb_diagonal(gram, 0, 0, 1)));
    return tdb_where(TDB_DO(logical_or, as_column(spoilt), spoilt), nan,
                     TDB_DO(divide, gram, freedom));
}

static tdb_expr *quarter(tdb_expr *square, int64_t side, int64_t row, int64_t column)
{
    return tdb_narrow(tdb_narrow(square, 0, row * side, side), 1, column * side, side);
}

static tdb_expr *unnamed_covariance(tdb_expr *x, const tdb_weighting *how)
{
    if (tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX)
        return of_real(x, how);
    const int64_t side = x->shape[1];
    tdb_expr *parts =
        of_real(tdb_concatenate(2, (tdb_expr *[]){TDB_DO1(real, x), TDB_DO1(imag, x)}, 1), how);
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

/* As a float64 vector; ones, if none are given. */
static tdb_expr *checked(const char *name, tdb_expr *weights, const tdb_expr *x, bool whole)
{
    tdb_txn *txn = x->txn;
    if (!weights)
        return tdb_full(tdb_int(txn, 1), 1, x->shape, TDB_FLOAT64);
    TDB_PASS(weights);
    if (weights->rank != 1 || weights->shape[0] != x->shape[0])
        return TDB_REFUSE(
            txn, TDB_ESHAPE, "the %s of cov have shape %s, and there are %lld observations", name,
            tdb_shape_format(weights->rank, weights->shape).text, (long long)x->shape[0]);
    weights = tdb_plain_numbers(tdb_convert(tdb_todense(weights), TDB_FLOAT64));
    weights = tdb_with_dims(weights, 1, (const char *[]){NULL});
    tdb_expr *valid = TDB_DO(greater_equal, weights, tdb_int(txn, 0));
    if (whole)
        valid = TDB_DO(logical_and, valid, TDB_DO(equal, weights, TDB_DO1(floor, weights)));
    return tdb_require(weights, valid, weights, TDB_EINVAL, "cov met the weight ",
                       "; %s are %s from 0 up", name, whole ? "whole numbers" : "numbers");
}

tdb_expr *tdb_covariance(tdb_expr *x, tdb_weighting how)
{
    TDB_PASS(x);
    if (how.frequencies || how.importances) {
        how.frequencies = checked("fweights", how.frequencies, x, true);
        how.importances = checked("aweights", how.importances, x, false);
        TDB_PASS(how.frequencies);
        TDB_PASS(how.importances);
    }
    return labelled(unnamed_covariance(x, &how), x);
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
    tdb_expr *covariance = unnamed_covariance(x, &(tdb_weighting){.ddof = 1});
    tdb_expr *deviations = TDB_DO1(sqrt, TDB_DO1(real, tdb_diagonal(covariance, 0, 0, 1)));
    tdb_expr *ratios =
        TDB_DO(divide, covariance, TDB_DO(multiply, as_column(deviations), deviations));
    return labelled(tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX ? ratios : within_one(ratios), x);
}
