/* Covariances and decompositions. */
#include "ops/algebra/algebra.h"
#include "query/function.h"

/* A vector or a matrix, with a column for each variable. */
static tdb_expr *variables_of(tdb_invocation *call, int index, bool in_rows)
{
    tdb_expr *x = tdb_param_expr(call, index);
    TDB_PASS(x);
    if (x->rank > 2 || tdb_dtype_kind(x->dtype) > TDB_KIND_COMPLEX) {
        tdb_invocation_note(
            call, index,
            x->rank > 2
                ? tdb_fail(TDB_ESHAPE, "expected a vector or a matrix, not shape %s",
                           tdb_shape_format(x->rank, x->shape).text)
                : tdb_fail(TDB_ETYPE, "expected numbers, not %s", tdb_dtype_name(x->dtype)));
        return call->failure;
    }
    if (x->rank < 2)
        return tdb_reshape(x, 2, (int64_t[]){tdb_expr_cells(x), 1});
    return in_rows ? tdb_transpose(x, 0, NULL) : x;
}

static tdb_expr *all_variables(tdb_invocation *call)
{
    const bool in_rows = tdb_param_bool(call, 2);
    tdb_expr *x = variables_of(call, 0, in_rows);
    if (!tdb_param_given(call, 1))
        return x;
    tdb_expr *y = variables_of(call, 1, in_rows);
    TDB_PASS(x);
    TDB_PASS(y);
    if (x->shape[0] != y->shape[0])
        return TDB_REFUSE(call->txn, TDB_ESHAPE,
                          "'y' of %s has %lld observations, and the first argument %lld",
                          call->name, (long long)y->shape[0], (long long)x->shape[0]);
    return tdb_concatenate(2, (tdb_expr *[]){x, y}, 1);
}

/* As in NumPy, that of one variable is a single number. */
static tdb_expr *delivered(tdb_invocation *call, tdb_expr *square, int dtype_at)
{
    const tdb_dtype dtype = tdb_param_dtype(call, dtype_at);
    return tdb_squeeze(dtype ? tdb_cast(square, dtype) : square, 0, NULL);
}

static tdb_expr *cov(tdb_invocation *call)
{
    const tdb_weighting weighting = {tdb_param_given(call, 4) ? (double)tdb_param_int(call, 4)
                                                              : !tdb_param_bool(call, 3),
                                     tdb_param_optional(call, 5), tdb_param_optional(call, 6)};
    return delivered(call, tdb_covariance(all_variables(call), weighting), 7);
}

static tdb_expr *corrcoef(tdb_invocation *call)
{
    return delivered(call, tdb_correlation(all_variables(call)), 3);
}

/* All of them, unless `k` says how many. */
static int64_t components_of(tdb_invocation *call, const tdb_expr *x)
{
    if (tdb_param_given(call, 1))
        return tdb_param_int(call, 1);
    return tdb_expr_rank(x) ? tdb_min(x->shape[0], tdb_cells(x->rank - 1, x->shape + 1)) : 0;
}

static int three_unless(tdb_status status, const tdb_invocation *call, tdb_expr **results)
{
    if (status)
        results[0] = tdb_expr_error(call->txn, status);
    return status ? 1 : 3;
}

static int svd(tdb_invocation *call, tdb_expr **results)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    return three_unless(tdb_svd(x, components_of(call, x), tdb_param_tolerance(call, 2), results),
                        call, results);
}

static int pca(tdb_invocation *call, tdb_expr **results)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    const tdb_status status = tdb_pca(x, components_of(call, x), tdb_param_bool(call, 2),
                                      tdb_param_tolerance(call, 3), results);
    return three_unless(status, call, results);
}

const tdb_function_row tdb_algebra_functions[] = {
    {"cov",
     TAKES({"m"}, OR_NONE("y"), OR_BOOL("rowvar", true), OR_BOOL("bias", false), OR_NONE("ddof"),
           OR_NONE("fweights"), OR_NONE("aweights"), OR_NONE("dtype")),
     cov},
    {"corrcoef", TAKES({"x"}, OR_NONE("y"), OR_BOOL("rowvar", true), OR_NONE("dtype")), corrcoef},
    {"svd", TAKES({"x"}, OR_NONE("k"), OR_NONE("tolerance")), .several = svd},
    {"pca", TAKES({"x"}, OR_NONE("k"), OR_BOOL("scale", false), OR_NONE("tolerance")),
     .several = pca},
    {NULL},
};
