/* Padding: one axis at a time, a tensor is joined with a margin on each side. */
#include <inttypes.h>

#include "expr/text.h"
#include "expr/times.h"
#include "ops/shape/shape.h"

typedef struct margin {
    tdb_expr *x;
    int axis, side; /* 0 before, and 1 after */
    int64_t width;
    const tdb_padding *padding;
    const char *reduction;
} margin;

static tdb_expr *stretched(const margin *m, tdb_expr *slice)
{
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, m->x->shape, (size_t)m->x->rank * sizeof *shape);
    shape[m->axis] = m->width;
    return tdb_broadcast_to(slice, m->x->rank, shape);
}

/* The margin's own value of an option. */
static tdb_expr *own(const margin *m, tdb_expr *option)
{
    return option->rank
               ? tdb_select_basic(tdb_broadcast_to(option, 2, (int64_t[]){m->x->rank, 2}), 2,
                                  (tdb_index[]){{TDB_INDEX_AT, m->axis}, {TDB_INDEX_AT, m->side}})
               : option;
}

/* So many slices at the margin's side of `x`. */
static tdb_expr *nearest(const margin *m, tdb_expr *x, int64_t count)
{
    TDB_PASS(x);
    return tdb_narrow(x, m->axis, m->side ? x->shape[m->axis] - count : 0, count);
}

static tdb_expr *constant(const margin *m)
{
    tdb_txn *txn = m->x->txn;
    tdb_expr *given = m->padding->values;
    if (m->x->words)
        return stretched(m, given ? own(m, given) : tdb_text_constant(txn, NULL));
    return stretched(m, given ? tdb_convert(own(m, given), m->x->dtype)
                              : tdb_number(txn, m->x->dtype, 0));
}

static tdb_expr *edge(const margin *m)
{
    return stretched(m, nearest(m, m->x, 1));
}

static tdb_expr *statistic(const margin *m)
{
    int64_t length = INT64_MAX;
    if (m->padding->stat_length)
        TDB_BUILD(m->x->txn, tdb_read(tdb_convert(own(m, m->padding->stat_length), TDB_INT64),
                                      &length, sizeof length));
    if (length < 1)
        return TDB_REFUSE(m->x->txn, TDB_EINVAL, "a stat_length is at least 1, not %" PRId64,
                          length);
    tdb_expr *cells = nearest(m, m->x, tdb_min(length, m->x->shape[m->axis]));
    tdb_expr *slice = tdb_reduce(m->reduction, cells, &(tdb_reduction){1, &m->axis, true});
    TDB_PASS(slice);
    if (slice->dtype != m->x->dtype && m->x->dtype != TDB_BOOL)
        slice = TDB_DO1(rint, slice);
    return stretched(m, tdb_cast(slice, m->x->dtype));
}

static tdb_expr *linear_ramp(const margin *m)
{
    tdb_expr *ends = m->padding->end_values;
    tdb_expr *edges = tdb_drop_axes(nearest(m, m->x, 1), (tdb_axes)1 << m->axis);
    tdb_expr *ramp = tdb_linspace(ends ? own(m, ends) : tdb_int(m->x->txn, 0), edges, m->width,
                                  false, m->x->dtype);
    return tdb_moveaxis(m->side ? tdb_flip(ramp, 1, (int[]){0}) : ramp, 0, m->axis);
}

/* `period` starts with the tensor, and repeats without end in both directions. */
static tdb_expr *periodic(const margin *m, tdb_expr *period)
{
    TDB_PASS(period);
    const int64_t length = period->shape[m->axis];
    const int64_t start =
        m->side ? m->x->shape[m->axis] % length : length - 1 - (m->width - 1) % length;
    int64_t times[TDB_MAX_RANK];
    for (int axis = 0; axis < period->rank; axis++)
        times[axis] = axis == m->axis ? tdb_ceil_div(start + m->width, length) : 1;
    return tdb_narrow(times[m->axis] > 1 ? tdb_tile(period, period->rank, times) : period, m->axis,
                      start, m->width);
}

static tdb_expr *wrap(const margin *m)
{
    return periodic(m, m->x);
}

/* Each reflection is about the new edge, and nearly doubles what there is to reflect. */
static tdb_expr *turned_over(const margin *m, int64_t left_out)
{
    const int64_t full = m->x->shape[m->axis] + m->width;
    tdb_expr *grown = m->x, *two = tdb_int(grown->txn, 2);
    while (grown->shape[m->axis] < full) {
        const int64_t has = grown->shape[m->axis], more = tdb_min(has - left_out, full - has);
        tdb_expr *image =
            nearest(m, tdb_flip(nearest(m, grown, more + left_out), 1, &m->axis), more);
        tdb_expr *parts[2] = {grown, grown};
        parts[m->side] = tdb_cast(
            TDB_DO(subtract, TDB_DO(multiply, two, nearest(m, grown, 1)), image), m->x->dtype);
        grown = tdb_concatenate(2, parts, m->axis);
        TDB_PASS(grown);
    }
    return nearest(m, grown, m->width);
}

static bool is_odd(const tdb_padding *padding)
{
    return padding->reflect_type && !strcmp(padding->reflect_type, "odd");
}

static tdb_expr *mirrored(const margin *m, int64_t left_out)
{
    const int64_t length = m->x->shape[m->axis] - 2 * left_out;
    if (length < 0)
        return edge(m);
    if (is_odd(m->padding))
        return turned_over(m, left_out);
    tdb_expr *back = tdb_narrow(tdb_flip(m->x, 1, &m->axis), m->axis, left_out, length);
    return periodic(m, tdb_concatenate(2, (tdb_expr *[]){m->x, back}, m->axis));
}

static tdb_expr *reflect(const margin *m)
{
    return mirrored(m, 1);
}

static tdb_expr *symmetric(const margin *m)
{
    return mirrored(m, 0);
}

static const struct mode {
    const char *name;
    tdb_expr *(*build)(const margin *m);
    const char *reduction;
} modes[] = {
    {"constant", constant},
    {"empty", constant},
    {"edge", edge},
    {"reflect", reflect},
    {"symmetric", symmetric},
    {"wrap", wrap},
    {"maximum", statistic, "max"},
    {"minimum", statistic, "min"},
    {"mean", statistic, "mean"},
    {"median", statistic, "median"},
    {"linear_ramp", linear_ramp},
};

static tdb_status check_options(const tdb_padding *padding, const struct mode *mode)
{
    const bool reflects = mode->build == reflect || mode->build == symmetric;
    const char *stray = padding->values && mode->build != constant          ? "constant_values"
                        : padding->stat_length && !mode->reduction          ? "stat_length"
                        : padding->end_values && mode->build != linear_ramp ? "end_values"
                        : padding->reflect_type && !reflects                ? "reflect_type"
                                                                            : NULL;
    if (stray)
        return TDB_FAIL(TDB_EINVAL, "pad takes no %s in mode '%s'", stray, mode->name);
    if (padding->reflect_type && !is_odd(padding) && strcmp(padding->reflect_type, "even") != 0)
        return TDB_FAIL(TDB_EINVAL, "reflect_type is 'even' or 'odd', not '%s'",
                        padding->reflect_type);
    tdb_expr *const tensors[] = {padding->values, padding->stat_length, padding->end_values};
    for (size_t i = 0; i < TDB_COUNT_OF(tensors); i++)
        TDB_TRY(tensors[i] ? tdb_expr_status(tensors[i]) : TDB_OK);
    return TDB_OK;
}

static tdb_status check(const tdb_expr *x, const tdb_padding *padding, const struct mode **mode)
{
    for (*mode = modes; strcmp((*mode)->name, padding->mode) != 0;)
        if (++*mode == modes + TDB_COUNT_OF(modes))
            return TDB_FAIL(TDB_EINVAL,
                            "the mode of pad is constant, edge, reflect, symmetric, wrap, maximum, "
                            "minimum, mean, median, linear_ramp or empty, not '%s'",
                            padding->mode);
    const bool is_constant = (*mode)->build == constant;
    for (int axis = 0; axis < x->rank; axis++)
        for (int side = 0; side < 2; side++) {
            const int64_t width = padding->widths[axis][side];
            if (width < 0 || width > TDB_MAX_LENGTH / 2)
                return TDB_FAIL(TDB_EINVAL, "a pad_width is from 0 to 2^61, not %" PRId64, width);
            if (width && !x->shape[axis] && !is_constant)
                return TDB_FAIL(TDB_ESHAPE, "axis %d is empty, so it has no cells for mode '%s'",
                                axis, padding->mode);
        }
    return check_options(padding, *mode);
}

tdb_expr *tdb_pad(tdb_expr *x, const tdb_padding *padding)
{
    TDB_PASS(x);
    const struct mode *mode;
    tdb_padding like = *padding;
    like.values = like.values ? tdb_dates_like(like.values, x, x->dtype) : NULL;
    like.end_values = like.end_values ? tdb_dates_like(like.end_values, x, TDB_AUTO) : NULL;
    padding = &like;
    TDB_BUILD(x->txn, check(x, padding, &mode));
    tdb_expr *padded = x;
    tdb_axes changed = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t *widths = padding->widths[axis];
        tdb_expr *parts[3];
        int count = 0;
        if (widths[0])
            parts[count++] =
                mode->build(&(margin){padded, axis, 0, widths[0], padding, mode->reduction});
        parts[count++] = padded;
        if (widths[1])
            parts[count++] =
                mode->build(&(margin){padded, axis, 1, widths[1], padding, mode->reduction});
        if (count == 1)
            continue;
        padded = tdb_concatenate(count, parts, axis);
        TDB_PASS(padded);
        changed |= (tdb_axes)1 << axis;
    }
    padded = tdb_labelled_like(padded, x, changed);
    tdb_inherit_origin(padded, x);
    return padded;
}
