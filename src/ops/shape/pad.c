/* Padding: one axis at a time, a tensor is joined with a margin on each side. */
#include <inttypes.h>

#include "expr/text.h"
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

static tdb_expr *given_value(const margin *m)
{
    tdb_txn *txn = m->x->txn;
    tdb_expr *value = m->padding->values;
    if (!value)
        return m->x->words ? tdb_text_constant(txn, NULL) : tdb_number(txn, m->x->dtype, 0);
    if (value->rank)
        value = tdb_select_basic(tdb_broadcast_to(value, 2, (int64_t[]){m->x->rank, 2}), 2,
                                 (tdb_index[]){{TDB_INDEX_AT, m->axis}, {TDB_INDEX_AT, m->side}});
    return m->x->words ? value : tdb_convert(value, m->x->dtype);
}

static tdb_expr *constant(const margin *m)
{
    return stretched(m, given_value(m));
}

static tdb_expr *edge(const margin *m)
{
    return stretched(m, tdb_narrow(m->x, m->axis, -m->side, 1));
}

static tdb_expr *statistic(const margin *m)
{
    tdb_expr *slice = tdb_reduce(m->reduction, m->x, &(tdb_reduction){1, &m->axis, true});
    TDB_PASS(slice);
    if (slice->dtype != m->x->dtype)
        slice = tdb_cast(TDB_DO1(rint, slice), m->x->dtype);
    return stretched(m, slice);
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

static tdb_expr *mirrored(const margin *m, int64_t left_out)
{
    const int64_t length = m->x->shape[m->axis] - 2 * left_out;
    if (length < 0)
        return edge(m);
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
    {"constant", constant},        {"empty", constant},           {"edge", edge},
    {"reflect", reflect},          {"symmetric", symmetric},      {"wrap", wrap},
    {"maximum", statistic, "max"}, {"minimum", statistic, "min"}, {"mean", statistic, "mean"},
};

static tdb_status check(const tdb_expr *x, const tdb_padding *padding, const struct mode **mode)
{
    for (*mode = modes; strcmp((*mode)->name, padding->mode) != 0;)
        if (++*mode == modes + TDB_COUNT_OF(modes))
            return TDB_FAIL(TDB_EINVAL,
                            "the mode of pad is constant, edge, reflect, symmetric, wrap, maximum, "
                            "minimum, mean or empty, not '%s'",
                            padding->mode);
    const bool is_constant = (*mode)->build == constant;
    if (padding->values && !is_constant)
        return TDB_FAIL(TDB_EINVAL, "pad takes no constant_values in mode '%s'", padding->mode);
    for (int axis = 0; axis < x->rank; axis++)
        for (int side = 0; side < 2; side++) {
            const int64_t width = padding->widths[axis][side];
            if (width < 0 || width > TDB_MAX_LENGTH / 2)
                return TDB_FAIL(TDB_EINVAL, "a pad_width is from 0 to 2^61, not %" PRId64, width);
            if (width && !x->shape[axis] && !is_constant)
                return TDB_FAIL(TDB_ESHAPE, "axis %d is empty, so it has no cells for mode '%s'",
                                axis, padding->mode);
        }
    return padding->values ? tdb_expr_status(padding->values) : TDB_OK;
}

tdb_expr *tdb_pad(tdb_expr *x, const tdb_padding *padding)
{
    TDB_PASS(x);
    const struct mode *mode;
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
