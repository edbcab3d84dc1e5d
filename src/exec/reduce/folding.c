#include "exec/reduce/folding.h"

#include <complex.h>
#include <math.h>

/* Below these lengths a kernel spends more on starting than on its loop. */
enum { SHORT_ROW = 64, SHORT_COLUMNS = 16 };

void tdb_folding_init(tdb_folding *folding, const tdb_expr *node)
{
    tdb_fold fold = node->reduce.fold;
    folding->spec = node->reduce;
    folding->dtype = node->operands[0]->dtype;
    folding->kernels = tdb_fold_kernels_for(fold, node->operands[0]->dtype);
    folding->value_size = tdb_dtype_size(folding->kernels->value_dtype);
    folding->fields =
        tdb_fold_is_moments(fold) ? 2 : fold == TDB_FOLD_NANSUM || tdb_fold_has_index(fold);
}

static size_t values_size(const tdb_folding *folding, int64_t outputs)
{
    return ((size_t)outputs * folding->value_size + 15) / 16 * 16;
}

size_t tdb_states_size(const tdb_folding *folding, int64_t outputs)
{
    return values_size(folding, outputs) + (size_t)(outputs * folding->fields + 1) / 2 * 16;
}

tdb_states tdb_states_in(const tdb_folding *folding, void *memory, int64_t outputs)
{
    double *fields = (double *)((char *)memory + values_size(folding, outputs));
    return (tdb_states){
        memory, {folding->fields ? fields : NULL}, folding->fields > 1 ? fields + outputs : NULL};
}

tdb_status tdb_states_start(const tdb_folding *folding, int64_t outputs, tdb_states *states)
{
    void *memory = tdb_scratch(tdb_states_size(folding, outputs));
    if (!memory)
        return TDB_ENOMEM;
    *states = tdb_states_in(folding, memory, outputs);
    folding->kernels->start(states, (size_t)outputs);
    return TDB_OK;
}

tdb_states tdb_states_from(const tdb_folding *folding, const tdb_states *states, int64_t first)
{
    return (tdb_states){(char *)states->value + (size_t)first * folding->value_size,
                        {states->count ? states->count + first : NULL},
                        states->spread ? states->spread + first : NULL};
}

/* A tile with neighbouring axes of one sort joined, so that kept and reduced ones alternate. */
typedef struct runs {
    int count;
    int64_t length[TDB_MAX_RANK + 2];
    bool last_reduced;
    int64_t kept, reduced; /* cells */
} runs;

static runs find_runs(const tdb_box *tile, tdb_axes axes)
{
    runs r = {.count = 0, .kept = 1, .reduced = 1};
    for (int axis = 0; axis < tile->rank; axis++) {
        bool reduced = tdb_has_axis(axes, axis);
        if (tile->count[axis] == 1)
            continue;
        if (!r.count || reduced != r.last_reduced)
            r.length[r.count++] = 1;
        r.length[r.count - 1] *= tile->count[axis];
        r.last_reduced = reduced;
        *(reduced ? &r.reduced : &r.kept) *= tile->count[axis];
    }
    return r;
}

/* Copy the tile so that all reduced axes come last, or first. */
static tdb_status regroup(const tdb_box *tile, tdb_axes axes, bool reduced_last, size_t size,
                          runs *r, const char **values)
{
    tdb_window from, to = {tdb_scratch((size_t)(r->kept * r->reduced) * size)};
    if (!to.data)
        return TDB_ENOMEM;
    int64_t kept = (int64_t)size * (reduced_last ? r->reduced : 1),
            reduced = (int64_t)size * (reduced_last ? 1 : r->kept);
    for (int axis = tile->rank; axis--;) {
        int64_t *stride = tdb_has_axis(axes, axis) ? &reduced : &kept;
        to.stride[axis] = *stride;
        *stride *= tile->count[axis];
    }
    tdb_window_packed(&from, (char *)*values, tile->rank, tile->count, size);
    tdb_copy(tile->rank, tile->count, size, &to, &from);
    *values = to.data;
    r->count = 2;
    r->last_reduced = reduced_last;
    r->length[!reduced_last] = r->kept;
    r->length[reduced_last] = r->reduced;
    return TDB_OK;
}

/* The kernels take the last two runs; this loops over the others. */
static void fold_runs(const tdb_folding *folding, const tdb_states *states, const runs *r,
                      size_t size, const char *values)
{
    int64_t inner = r->count > 0 ? r->length[r->count - 1] : 1,
            outer = r->count > 1 ? r->length[r->count - 2] : 1;
    int64_t outputs = r->last_reduced ? outer : inner,
            planes = r->kept * r->reduced / (inner * outer);
    for (int64_t plane = 0; plane < planes; plane++, values += (size_t)(inner * outer) * size) {
        int64_t first = 0, rest = plane, stride = outputs;
        for (int run = r->count - 3; run >= 0; rest /= r->length[run--])
            if (((r->count - 1 - run) % 2 == 0) != r->last_reduced) {
                first += rest % r->length[run] * stride;
                stride *= r->length[run];
            }
        tdb_states part = tdb_states_from(folding, states, first);
        if (r->last_reduced)
            folding->kernels->rows(&part, (size_t)outer, (size_t)inner, values);
        else
            folding->kernels->columns(&part, (size_t)inner, (size_t)outer, values);
    }
}

/* From positions among the tile's reduced cells to those among all of the operand's. */
static void globalize(const tdb_box *tile, const int64_t *shape, tdb_axes axes, int64_t outputs,
                      int64_t *index)
{
    if (__builtin_popcount(axes) == 1) {
        for (int64_t k = 0; k < outputs; k++)
            index[k] += tile->start[__builtin_ctz(axes)];
        return;
    }
    for (int64_t k = 0; k < outputs; k++) {
        int64_t local = index[k], stride = 1;
        index[k] = 0;
        for (int axis = tile->rank; axis--;)
            if (tdb_has_axis(axes, axis)) {
                index[k] += (tile->start[axis] + local % tile->count[axis]) * stride;
                local /= tile->count[axis];
                stride *= shape[axis];
            }
    }
}

tdb_status tdb_fold_tile(const tdb_folding *folding, const tdb_states *states, const int64_t *shape,
                         const tdb_box *tile, size_t size, const char *values)
{
    const tdb_axes axes = folding->spec.axes;
    const bool indexed = tdb_fold_has_index(folding->spec.fold);
    runs r = find_runs(tile, axes);
    if (r.count > 1) {
        int64_t inner = r.length[r.count - 1];
        bool slow = inner < (r.last_reduced ? SHORT_ROW : SHORT_COLUMNS);
        bool scattered = indexed && r.count + r.last_reduced > 3; /* more than one reduced run */
        bool reduced_last = r.reduced >= SHORT_ROW && r.kept < SHORT_ROW;
        if (scattered || (slow && (r.count > 2 || reduced_last != r.last_reduced)))
            TDB_TRY(regroup(tile, axes, reduced_last, size, &r, &values));
    }
    tdb_states best = *states;
    if (indexed)
        TDB_TRY(tdb_states_start(folding, r.kept, &best));
    fold_runs(folding, &best, &r, size, values);
    if (indexed) {
        globalize(tile, shape, axes, r.kept, best.index);
        folding->kernels->merge(states, (size_t)r.kept, &best);
    }
    return TDB_OK;
}

/* A number of cells, which may be beyond 2^64. */
typedef struct multitude {
    double about;
    uint64_t wrapped;
} multitude;

static void raise_product(tdb_dtype dtype, void *value, multitude times)
{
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
}

/* Turn the state of one cell into that of many like it. */
static tdb_status repeat_state(const tdb_folding *folding, const tdb_states *state, multitude times)
{
    const tdb_fold fold = folding->spec.fold;
    const tdb_dtype dtype = folding->kernels->value_dtype;
    if (fold == TDB_FOLD_PROD)
        raise_product(dtype, state->value, times);
    if (fold == TDB_FOLD_NANSUM || tdb_fold_is_moments(fold))
        *state->count *= times.about;
    if (!tdb_fold_is_sum(fold))
        return TDB_OK;
    if (tdb_is_inexact(dtype)) {
        for (size_t part = 0; part < folding->value_size / sizeof(double); part++)
            ((double *)state->value)[part] *= times.about;
        return TDB_OK;
    }
    if (folding->dtype == TDB_BOOL && *(uint64_t *)state->value &&
        (times.about > 0x1p63 || times.wrapped > INT64_MAX))
        return TDB_FAIL(TDB_ERANGE, "the count, about %.3g, is beyond int64", times.about);
    *(uint64_t *)state->value *= times.wrapped;
    return TDB_OK;
}

tdb_status tdb_fold_fills(const tdb_folding *folding, const tdb_states *states, int64_t outputs,
                          const int64_t *taken, const int64_t *gaps, const int64_t *shape,
                          const void *fill)
{
    multitude all = {1, 1};
    for (tdb_axes rest = folding->spec.axes; rest; rest &= rest - 1) {
        all.about *= (double)shape[__builtin_ctz(rest)];
        all.wrapped *= (uint64_t)shape[__builtin_ctz(rest)];
    }
    tdb_states fills;
    TDB_TRY(tdb_states_start(folding, outputs, &fills));
    for (int64_t k = 0; k < outputs; k++) {
        multitude left = {all.about - (double)taken[k], all.wrapped - (uint64_t)taken[k]};
        if (left.about <= 0)
            continue;
        tdb_states state = tdb_states_from(folding, &fills, k);
        folding->kernels->scatter(&fills, 1, &k, fill, gaps ? gaps + k : NULL);
        TDB_TRY(repeat_state(folding, &state, left));
    }
    folding->kernels->merge(states, (size_t)outputs, &fills);
    return TDB_OK;
}

bool tdb_folding_takes_summary(const tdb_folding *folding, const tdb_summary *summary)
{
    /* A summary does not say which part of a complex number is NaN. */
    bool unclear = summary && summary->nans && tdb_dtype_kind(folding->dtype) == TDB_KIND_COMPLEX;
    return !unclear &&
           (tdb_fold_is_sum(folding->spec.fold) || tdb_fold_is_extreme(folding->spec.fold));
}

void tdb_fold_summary(const tdb_folding *folding, const tdb_states *state,
                      const tdb_summary *summary)
{
    const tdb_fold fold = folding->spec.fold;
    const double nan = NAN;
    double count = (double)(summary->cells - summary->nans);
    tdb_scalar value = tdb_fold_is_sum(fold)                             ? summary->sum
                       : fold == TDB_FOLD_MIN || fold == TDB_FOLD_NANMIN ? summary->min
                                                                         : summary->max;
    if (summary->nans && (fold == TDB_FOLD_SUM || fold == TDB_FOLD_MIN || fold == TDB_FOLD_MAX))
        value = tdb_scalar_cast(folding->kernels->value_dtype, TDB_FLOAT64, &nan);
    folding->kernels->merge(state, 1, &(tdb_states){&value, {&count}});
}

static bool is_nan(tdb_dtype dtype, const void *value)
{
    bool result;
    tdb_op_kernel(TDB_OP_isnan, dtype)(1, &result, value, NULL);
    return result;
}

tdb_status tdb_states_finish(const tdb_folding *folding, const tdb_states *states, int64_t outputs,
                             char **results)
{
    const tdb_fold_spec *spec = &folding->spec;
    double *value = states->value;
    *results = spec->finish == TDB_FINISH_INDEX ? (char *)states->index : states->value;
    if (spec->finish == TDB_FINISH_MEAN) {
        int shift = folding->value_size > sizeof(double);
        for (int64_t k = 0; k < outputs << shift; k++)
            value[k] /= states->count[k >> shift];
    } else if (spec->finish == TDB_FINISH_VARIANCE) {
        double when_too_few = spec->fold == TDB_FOLD_NANMOMENTS ? NAN : 0; /* as NumPy divides */
        for (int64_t k = 0; k < outputs; k++)
            value[k] =
                states->spread[k] /
                (states->count[k] > spec->ddof ? states->count[k] - spec->ddof : when_too_few);
    } else if (spec->fold == TDB_FOLD_NANARGMIN || spec->fold == TDB_FOLD_NANARGMAX) {
        for (int64_t k = 0; k < outputs; k++)
            if (is_nan(folding->kernels->value_dtype, tdb_states_from(folding, states, k).value))
                return TDB_FAIL(TDB_EINVAL, "%s has no answer where all values are NaN",
                                spec->fold == TDB_FOLD_NANARGMIN ? "nanargmin" : "nanargmax");
    }
    return TDB_OK;
}
