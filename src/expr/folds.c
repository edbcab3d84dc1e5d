#include "expr/folds.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

static tdb_status repeat_count(const tdb_folding *folding, const tdb_states *state,
                               tdb_multitude times)
{
    if (folding->spec.fold->has_count)
        *state->count *= times.about;
    return TDB_OK;
}

static tdb_status repeat_sum(const tdb_folding *folding, const tdb_states *state,
                             tdb_multitude times)
{
    if (tdb_is_inexact(folding->kernels->value_dtype)) {
        for (size_t part = 0; part < folding->value_size / sizeof(double); part++)
            ((double *)state->value)[part] *= times.about;
        return repeat_count(folding, state, times);
    }
    if (folding->dtype == TDB_BOOL && *(uint64_t *)state->value &&
        (times.about > 0x1p63 || times.wrapped > INT64_MAX))
        return TDB_FAIL(TDB_ERANGE, "the count, about %.3g, is beyond int64", times.about);
    *(uint64_t *)state->value *= times.wrapped;
    return TDB_OK;
}

static tdb_status repeat_product(const tdb_folding *folding, const tdb_states *state,
                                 tdb_multitude times)
{
    const tdb_dtype dtype = folding->kernels->value_dtype;
    void *value = state->value;
    if (!tdb_is_inexact(dtype)) {
        /* Odd numbers repeat their powers every 2^62, and even ones have long been 0. */
        uint64_t base = *(uint64_t *)value,
                 exponent = times.about < 0x1p62
                                ? times.wrapped
                                : times.wrapped % (UINT64_C(1) << 62) + (UINT64_C(1) << 62);
        tdb_op_kernel(TDB_OP_power, TDB_UINT64)(1, value, &base, &exponent);
    } else if (dtype == TDB_FLOAT64) {
        double base = *(double *)value;
        *(double *)value = copysign(pow(fabs(base), times.about), times.wrapped & 1 ? base : 1);
    } else {
        double complex base = *(double complex *)value, exponent = times.about;
        tdb_op_kernel(TDB_OP_power, dtype)(1, value, &base, &exponent);
    }
    return TDB_OK;
}

static tdb_status finish_mean(const tdb_folding *folding, const tdb_states *states, int64_t outputs)
{
    double *parts = states->value, means[512]; /* a kernel does not work in place */
    if (folding->value_size != sizeof(double)) {
        for (int64_t k = 0; k < 2 * outputs; k++)
            parts[k] /= states->count[k / 2];
        return TDB_OK;
    }
    tdb_map_kernel *const divide = tdb_op_kernel(TDB_OP_divide, TDB_FLOAT64);
    for (size_t first = 0, count; first < (size_t)outputs; first += count) {
        count = tdb_min_size((size_t)outputs - first, TDB_COUNT_OF(means));
        divide(count, means, parts + first, states->count + first);
        memcpy(parts + first, means, count * sizeof *means);
    }
    return TDB_OK;
}

static tdb_status finish_variance(const tdb_folding *folding, const tdb_states *states,
                                  int64_t outputs)
{
    const double ddof = folding->spec.ddof;
    const double when_too_few = folding->spec.fold->skips_nan ? NAN : 0; /* as NumPy divides */
    double *value = states->value;
    for (int64_t k = 0; k < outputs; k++)
        value[k] =
            states->spread[k] / (states->count[k] > ddof ? states->count[k] - ddof : when_too_few);
    return TDB_OK;
}

static tdb_status refuse_all_nan(const tdb_folding *folding, const tdb_states *states,
                                 int64_t outputs)
{
    tdb_map_kernel *const is_nan = tdb_op_kernel(TDB_OP_isnan, folding->kernels->value_dtype);
    bool nan = false;
    for (size_t k = 0; k < (size_t)outputs && !nan; k++)
        if (states->index[k] != INT64_MAX) /* which is a group without cells */
            is_nan(1, &nan, (const char *)states->value + k * folding->value_size, NULL);
    return nan ? TDB_FAIL(TDB_EINVAL, "%s has no answer where all values are NaN",
                          folding->spec.fold->name)
               : TDB_OK;
}

/* clang-format off */
const tdb_fold_row
    tdb_fold_sum    = {"sum", TDB_FOLD_SUM, repeat_sum, .summary = TDB_SUMMARY_SUM,
                       .keeps_zero = true, .ignores_zero = true},
    tdb_fold_nansum = {"nansum", TDB_FOLD_NANSUM, repeat_sum, .summary = TDB_SUMMARY_SUM,
                       .has_count = true, .skips_nan = true, .keeps_zero = true,
                       .ignores_zero = true},
    tdb_fold_prod   = {"prod", TDB_FOLD_PROD, repeat_product, .keeps_zero = true};

static const tdb_fold_row
    nanmean   = {"nanmean", TDB_FOLD_NANSUM, repeat_sum, finish_mean, TDB_SUMMARY_SUM,
                 .has_count = true, .skips_nan = true, .keeps_zero = true},
    min       = {"min", TDB_FOLD_MIN, .summary = TDB_SUMMARY_MIN, .selects = true},
    max       = {"max", TDB_FOLD_MAX, .summary = TDB_SUMMARY_MAX, .selects = true},
    nanmin    = {"nanmin", TDB_FOLD_NANMIN, .summary = TDB_SUMMARY_MIN, .skips_nan = true,
                 .selects = true},
    nanmax    = {"nanmax", TDB_FOLD_NANMAX, .summary = TDB_SUMMARY_MAX, .skips_nan = true,
                 .selects = true},
    argmin    = {"argmin", TDB_FOLD_ARGMIN, .has_index = true},
    argmax    = {"argmax", TDB_FOLD_ARGMAX, .has_index = true},
    nanargmin = {"nanargmin", TDB_FOLD_NANARGMIN, .finish = refuse_all_nan, .has_index = true,
                 .skips_nan = true},
    nanargmax = {"nanargmax", TDB_FOLD_NANARGMAX, .finish = refuse_all_nan, .has_index = true,
                 .skips_nan = true},
    var       = {"var", TDB_FOLD_MOMENTS, repeat_count, finish_variance, .has_count = true,
                 .has_spread = true, .keeps_zero = true},
    nanvar    = {"nanvar", TDB_FOLD_NANMOMENTS, repeat_count, finish_variance, .has_count = true,
                 .has_spread = true, .skips_nan = true, .keeps_zero = true};
/* clang-format on */

const tdb_reduction_row tdb_reductions[] = {
    {"sum", TDB_AS_TOTAL, &tdb_fold_sum},
    {"nansum", TDB_AS_TOTAL, &tdb_fold_sum, &tdb_fold_nansum},
    {"prod", TDB_AS_TOTAL, &tdb_fold_prod},
    {"nanprod", TDB_AS_TOTAL, &tdb_fold_prod, &tdb_fold_prod},
    {"mean", TDB_AS_MEAN, &tdb_fold_sum},
    {"nanmean", TDB_AS_MEAN, &tdb_fold_sum, &nanmean},
    {"var", TDB_AS_VARIANCE, &var},
    {"nanvar", TDB_AS_VARIANCE, &var, &nanvar},
    {"std", TDB_AS_DEVIATION, &var},
    {"nanstd", TDB_AS_DEVIATION, &var, &nanvar},
    {"min", TDB_AS_EXTREME, &min},
    {"nanmin", TDB_AS_EXTREME, &min, &nanmin},
    {"max", TDB_AS_EXTREME, &max},
    {"nanmax", TDB_AS_EXTREME, &max, &nanmax},
    {"argmin", TDB_AS_EXTREME, &argmin},
    {"nanargmin", TDB_AS_EXTREME, &argmin, &nanargmin},
    {"argmax", TDB_AS_EXTREME, &argmax},
    {"nanargmax", TDB_AS_EXTREME, &argmax, &nanargmax},
    {"any", TDB_AS_TRUTH, &max},
    {"all", TDB_AS_TRUTH, &min},
    {"count_nonzero", TDB_AS_TRUTH, &tdb_fold_sum},
    {"count", TDB_AS_PRESENT, &tdb_fold_sum},
};

const size_t tdb_reduction_count = TDB_COUNT_OF(tdb_reductions);

const tdb_reduction_row *tdb_reduction_named(const char *name)
{
    for (size_t i = 0; i < tdb_reduction_count; i++)
        if (!strcmp(name, tdb_reductions[i].name))
            return &tdb_reductions[i];
    return NULL;
}

tdb_folding tdb_folding_of(tdb_fold_spec spec, tdb_dtype dtype)
{
    const tdb_fold_kernels *kernels = tdb_fold_kernels_for(spec.fold->kernels, dtype);
    return (tdb_folding){spec, dtype, kernels, tdb_dtype_size(kernels->value_dtype)};
}
