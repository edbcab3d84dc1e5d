/* Which nodes are sparse: those whose cells, but for some entries, all have one value. That fill
 * value is itself an expression, and is folded to a constant wherever it can be. */
#include "expr/expr.h"

bool tdb_repeats(const tdb_expr *x)
{
    tdb_axes mapped = 0;
    for (int axis = 0; x->kind == TDB_NODE_VIEW && axis < x->operands[0]->rank; axis++)
        mapped |= x->map[axis].axis >= 0 ? (tdb_axes)1 << x->map[axis].axis : 0;
    for (int axis = 0; x->kind == TDB_NODE_VIEW && axis < x->rank; axis++)
        if (!tdb_has_axis(mapped, axis) && x->shape[axis] > 1)
            return true;
    return false;
}

static bool is_zero(const tdb_expr *x)
{
    return x && x->kind == TDB_NODE_CONSTANT && !tdb_scalar_cast(TDB_BOOL, x->dtype, &x->value).b;
}

bool tdb_has_zero_fill(const tdb_expr *x)
{
    return is_zero(x->fill);
}

/* The one value that an operand has everywhere, or NULL. */
static tdb_expr *single_value(tdb_expr *x)
{
    if (x->rank == 0)
        return x;
    bool single = x->kind == TDB_NODE_VIEW && (tdb_repeats(x) || !x->operands[0]->rank) &&
                  tdb_expr_cells(x->operands[0]) == 1;
    return single ? tdb_reshape(x->operands[0], 0, NULL) : NULL;
}

/* The value that an operand has outside the entries that it would bring to a union, or NULL. */
static tdb_expr *background(tdb_expr *x)
{
    tdb_expr *single = single_value(x);
    return single ? single : tdb_repeats(x) ? NULL : x->fill;
}

static tdb_expr *apply_to_fills(const tdb_expr *model, tdb_expr **fills)
{
    if (model->kind == TDB_NODE_REQUIRE) {
        /* A fill that fails is an error only where a cell has it, which takes a dense look. */
        return is_zero(fills[1]) ? NULL
                                 : tdb_require(fills[0], fills[1], fills[2], TDB_ERANGE,
                                               "the fill value ", " is out of range");
    }
    tdb_expr single = *model;
    single.rank = 0;
    single.operands = fills;
    return tdb_elementwise_node(&single, 0);
}

/* Whether `x` comes from a reduction that kept an axis, and so is made to be broadcast, even where
 * that axis had one cell to begin with. */
static bool keeps_reduced_axis(const tdb_expr *x)
{
    bool has_unit_axis = false;
    for (int axis = 0; axis < x->rank; axis++)
        has_unit_axis |= x->shape[axis] == 1;
    while (has_unit_axis && x->kind != TDB_NODE_REDUCE && x->count)
        x = x->operands[x->count > 1 && !x->operands[0]->fill];
    return has_unit_axis && x->kind == TDB_NODE_REDUCE;
}

/* As in SciPy, the zeros of a sparse operand stay zero in a product or over a divisor that is not
 * itself sparse, whatever they meet. */
static unsigned absorbing_operands(const tdb_expr *model)
{
    if (model->kind != TDB_NODE_OP || model->count != 2)
        return 0;
    const tdb_expr *x = model->operands[0], *y = model->operands[1];
    if (model->op == TDB_OP_divide)
        return tdb_has_zero_fill(x) &&
               (!y->fill || tdb_repeats(y) || (keeps_reduced_axis(y) && !keeps_reduced_axis(x)));
    bool absorbs = model->op == TDB_OP_multiply || model->op == TDB_OP_logical_and ||
                   model->op == TDB_OP_bitwise_and;
    return absorbs ? (unsigned)tdb_has_zero_fill(x) | (unsigned)tdb_has_zero_fill(y) << 1 : 0;
}

static void lay_out_absorbed(tdb_expr *model, unsigned absorbing, tdb_expr **fills)
{
    bool second = absorbing == 2 || (absorbing == 3 && tdb_repeats(model->operands[0]));
    model->zeros_win = (uint8_t)absorbing;
    model->drivers = (uint8_t)(1U << second);
    fills[second] = model->operands[second]->fill;
    tdb_expr *exact = fills[!second] && fills[!second]->kind == TDB_NODE_CONSTANT
                          ? apply_to_fills(model, fills)
                          : NULL;
    model->fill = is_zero(exact) ? exact : fills[second]; /* the former has the right sign */
}

static void lay_out_elementwise(tdb_expr *model)
{
    tdb_expr *fills[3];
    int varying = 0, sparse = 0, last = 0;
    for (int i = 0; i < model->count; i++)
        sparse += model->operands[i]->fill != NULL;
    if (!sparse)
        return;
    for (int i = 0; i < model->count; i++) {
        fills[i] = background(model->operands[i]);
        if (!single_value(model->operands[i])) {
            varying++;
            last = i;
        }
    }
    if (absorbing_operands(model)) {
        lay_out_absorbed(model, absorbing_operands(model), fills);
        return;
    }
    if (varying == 1)
        fills[last] = model->operands[last]->fill; /* even one that repeats */
    int unused = -1; /* the side of a `where` that its condition's fill does not pick */
    if (model->kind == TDB_NODE_WHERE && model->operands[0]->fill && fills[0] &&
        fills[0]->kind == TDB_NODE_CONSTANT)
        unused = fills[0]->value.b ? 2 : 1;
    unsigned drivers = 0;
    for (int i = 0; i < model->count; i++) {
        if (i != unused && !fills[i])
            return;
        drivers |= (unsigned)(i != unused && fills[i] == model->operands[i]->fill) << i;
    }
    model->drivers = (uint8_t)drivers;
    model->fill = !drivers ? NULL : unused >= 0 ? fills[3 - unused] : apply_to_fills(model, fills);
}

static tdb_expr *fill_of_reduction(const tdb_expr *model)
{
    const tdb_expr *x = model->operands[0];
    const tdb_fold_spec *spec = &model->reduce;
    int64_t line[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        line[axis] = tdb_has_axis(spec->axes, axis) ? x->shape[axis] : 1;
    int64_t length = tdb_cells(x->rank, line);
    if (!x->fill || spec->axes == tdb_all_axes(x->rank) || length == 0)
        return NULL;
    if (tdb_fold_has_index(spec->fold)) {
        tdb_expr *missing = tdb_apply(TDB_OP_isnan, x->fill, NULL);
        return spec->fold < TDB_FOLD_NANARGMIN || is_zero(missing)
                   ? tdb_number(x->txn, TDB_INT64, 0)
                   : NULL;
    }
    if (spec->fold >= TDB_FOLD_MIN && spec->fold <= TDB_FOLD_NANMAX)
        return x->fill;
    if (is_zero(x->fill) && spec->fold != TDB_FOLD_PROD && (double)length > spec->ddof)
        return tdb_number(x->txn, model->dtype, 0);
    tdb_fold_spec all = *spec;
    all.axes = tdb_all_axes(x->rank);
    return tdb_reshape(tdb_fold_node(tdb_entries_node(x->fill, x->rank, line, NULL), all), 0, NULL);
}

static bool is_same_value(const tdb_expr *a, const tdb_expr *b)
{
    return a && b &&
           (a == b || (a->kind == TDB_NODE_CONSTANT && b->kind == TDB_NODE_CONSTANT &&
                       !memcmp(a->value.bytes, b->value.bytes, sizeof a->value)));
}

void tdb_lay_out(tdb_expr *model)
{
    tdb_expr *first = model->count ? model->operands[0] : NULL;
    if (model->rank == 0) {
        model->fill = NULL;
        model->drivers = model->zeros_win = 0;
    } else if (tdb_is_elementwise(model)) {
        lay_out_elementwise(model);
    } else if (model->kind == TDB_NODE_REDUCE) {
        model->fill = fill_of_reduction(model);
    } else if (model->kind == TDB_NODE_VIEW || model->kind == TDB_NODE_RESHAPE ||
               model->kind == TDB_NODE_CONCAT) {
        model->fill = first->fill;
        for (int i = 1; i < model->count; i++)
            model->fill = is_same_value(model->fill, model->operands[i]->fill) ? model->fill : NULL;
    }
}

tdb_expr *tdb_entries_node(tdb_expr *fill, int rank, const int64_t *shape, tdb_sorter *sorter)
{
    tdb_expr *node = tdb_failed(fill)
                         ? tdb_failure_of(fill)
                         : tdb_node(&(tdb_expr){TDB_NODE_ENTRIES, fill->txn, fill->dtype, rank,
                                                (int64_t *)shape, .fill = fill, .sorter = sorter},
                                    0);
    if (tdb_failed(node))
        tdb_sorter_free(sorter);
    return node;
}

static tdb_expr *relaid(tdb_expr *x, tdb_expr *fill)
{
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_LAYOUT, x->txn, x->dtype, x->rank, x->shape,
                                          .fill = fill, .count = 1, .operands = &x},
                              0);
    tdb_inherit_dims(node, x);
    return node;
}

tdb_expr *tdb_todense(tdb_expr *x)
{
    TDB_PASS(x);
    return x->fill ? relaid(x, NULL) : x;
}

tdb_expr *tdb_tosparse(tdb_expr *x, tdb_expr *fill)
{
    TDB_PASS(x);
    fill = tdb_convert(fill ? fill : tdb_int(x->txn, 0), x->dtype);
    TDB_PASS(fill);
    if (fill->rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "the fill value must be a single number");
    if (x->rank == 0 || is_same_value(x->fill, fill))
        return x;
    if (x->kind == TDB_NODE_VIEW && is_same_value(x->operands[0], fill))
        return tdb_entries_node(fill, x->rank, x->shape, NULL);
    return relaid(x, fill);
}

tdb_expr *tdb_expr_fill(tdb_expr *x)
{
    TDB_PASS(x);
    return x->fill ? tdb_keep(x->fill)
                   : TDB_REFUSE(x->txn, TDB_ETYPE, "a dense expression has no fill value");
}
