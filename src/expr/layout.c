/* Which nodes are sparse: those whose cells, but for some entries, all have one value. That fill
 * value is itself an expression, and is folded to a constant wherever it can be. */
#include "expr/layout.h"

#include "expr/text.h"

/* The axes of a view that come from none of its operand's. */
static tdb_axes added_axes(const tdb_expr *view)
{
    tdb_axes added = tdb_all_axes(view->rank);
    for (int axis = 0; axis < view->operands[0]->rank; axis++)
        if (view->map[axis].axis >= 0)
            added &= ~((tdb_axes)1 << view->map[axis].axis);
    return added;
}

static tdb_axes long_axes(const tdb_expr *x)
{
    tdb_axes axes = 0;
    for (int axis = 0; axis < x->rank; axis++)
        axes |= (tdb_axes)(x->shape[axis] > 1) << axis;
    return axes;
}

tdb_axes tdb_repeated_axes(const tdb_expr *x)
{
    return x->kind == TDB_NODE_VIEW ? added_axes(x) & long_axes(x) : 0;
}

tdb_expr *tdb_without_repeats(tdb_expr *x)
{
    const tdb_axes repeated = tdb_repeated_axes(x);
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(repeated, axis))
            x = tdb_narrow(x, axis, 0, 1);
    return x;
}

static tdb_axes broadcast_axes_of(const tdb_expr *model)
{
    tdb_axes axes = 0;
    if (model->kind == TDB_NODE_VIEW) {
        axes = added_axes(model);
        for (int axis = 0; axis < model->operands[0]->rank; axis++)
            if (model->map[axis].axis >= 0 &&
                tdb_has_axis(model->operands[0]->broadcast_axes, axis))
                axes |= (tdb_axes)1 << model->map[axis].axis;
    } else if (model->kind == TDB_NODE_REDUCE) {
        axes = model->reduce.axes | model->operands[0]->broadcast_axes;
    } else if (tdb_is_elementwise(model)) {
        axes = tdb_all_axes(model->rank);
        for (int i = 0; i < model->count; i++)
            if (model->operands[i]->rank)
                axes &= model->operands[i]->broadcast_axes;
    }
    return axes;
}

static bool is_zero(const tdb_expr *x)
{
    return x && x->kind == TDB_NODE_CONSTANT && !tdb_scalar_cast(TDB_BOOL, x->dtype, &x->value).b;
}

bool tdb_is_same_value(const tdb_expr *a, const tdb_expr *b)
{
    return a && b &&
           (a == b || (a->kind == TDB_NODE_CONSTANT && b->kind == TDB_NODE_CONSTANT &&
                       !memcmp(a->value.bytes, b->value.bytes, sizeof a->value)));
}

bool tdb_has_zero_fill(const tdb_expr *x)
{
    return is_zero(x->fill);
}

/* Whether an operand is one value, or one cell that is broadcast. */
static bool is_single(const tdb_expr *x)
{
    if (x->kind != TDB_NODE_VIEW || x->rank == 0)
        return x->rank == 0;
    return x->operands[0]->rank == 0 ||
           (tdb_repeats(x) && tdb_repeated_axes(x) == long_axes(x) && tdb_expr_cells(x));
}

/* The value that an operand has outside the entries that it would bring to a union, or NULL. */
static tdb_expr *background(tdb_expr *x)
{
    if (!is_single(x))
        return tdb_repeats(x) ? NULL : x->fill;
    if (x->rank == 0 || x->operands[0]->rank == 0)
        return x->rank ? x->operands[0] : x;
    tdb_axis_map first_cell[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        first_cell[axis] = (tdb_axis_map){-1, 0, 1};
    return tdb_view_node(x, 0, NULL, first_cell);
}

/* A fill that fails a requirement is an error only if some cell has it. If it is known to fail,
 * the node is dense, and so looks at each cell. */
static tdb_expr *required_fill(const tdb_expr *model, tdb_expr **fills)
{
    tdb_expr *harmless = fills[1];
    TDB_PASS(harmless);
    if (is_zero(harmless))
        return NULL;
    if (harmless->kind != TDB_NODE_CONSTANT)
        harmless = TDB_DO(logical_or, harmless, tdb_reduce("all", model->operands[1], NULL));
    return tdb_require(fills[0], harmless, fills[2], TDB_ERANGE, "the fill value ",
                       " is out of range");
}

static tdb_expr *apply_to_fills(const tdb_expr *model, tdb_expr **fills)
{
    if (model->kind == TDB_NODE_REQUIRE)
        return required_fill(model, fills);
    tdb_expr single = *model;
    single.rank = 0;
    single.operands = fills;
    return tdb_elementwise_node(&single);
}

/* An axis of length 1 counts too, so that x / sum(x, axis=1, keepdims=True) treats one column as it
 * does several. */
static bool is_broadcast_against(const tdb_expr *y, const tdb_expr *x)
{
    return y->broadcast_axes & ~x->broadcast_axes;
}

/* As in SciPy, the zeros of a sparse operand stay zero in a product or over a divisor that is dense
 * or broadcast, whatever they meet. Returns the set of such operands. */
static unsigned absorbing_operands(const tdb_expr *model)
{
    if (model->kind != TDB_NODE_OP || model->count != 2)
        return 0;
    const tdb_expr *x = model->operands[0], *y = model->operands[1];
    if (model->op == TDB_OP_divide)
        return tdb_has_zero_fill(x) && (!y->fill || is_broadcast_against(y, x));
    bool absorbs = model->op == TDB_OP_multiply || model->op == TDB_OP_logical_and ||
                   model->op == TDB_OP_bitwise_and;
    return absorbs ? (unsigned)tdb_has_zero_fill(x) | (unsigned)tdb_has_zero_fill(y) << 1 : 0;
}

/* One absorbing operand has all the result's entries: if possible, one that does not repeat. */
static void lay_out_absorbed(tdb_expr *model, unsigned absorbing, tdb_expr **fills)
{
    const int driver = absorbing == 2 || (absorbing == 3 && tdb_repeats(model->operands[0]));
    const tdb_expr *other = fills[!driver];
    model->zeros_win = (uint8_t)absorbing;
    model->drivers = (uint8_t)(1U << driver);
    fills[driver] = model->operands[driver]->fill;
    tdb_expr *exact =
        other && other->kind == TDB_NODE_CONSTANT ? apply_to_fills(model, fills) : NULL;
    model->fill = is_zero(exact) ? exact : fills[driver]; /* the former has the right sign */
}

/* The operand of a `where` that matters only at the others' entries, or -1: the side that a sparse
 * condition's fill does not pick, or the condition between sides with one background. */
static int operand_without_say(const tdb_expr *model, tdb_expr *const *fills)
{
    if (model->kind != TDB_NODE_WHERE)
        return -1;
    if (fills[0] && fills[0] == model->operands[0]->fill && fills[0]->kind == TDB_NODE_CONSTANT)
        return fills[0]->value.b ? 2 : 1;
    return tdb_is_same_value(fills[1], fills[2]) ? 0 : -1;
}

/* The result has the entries of all sparse operands, if the others have one value outside them. */
static void lay_out_united(tdb_expr *model, tdb_expr **fills)
{
    const int ignored = operand_without_say(model, fills);
    unsigned drivers = 0;
    for (int i = 0; i < model->count; i++) {
        if (i == ignored)
            continue;
        if (!fills[i])
            return;
        drivers |= (unsigned)(fills[i] == model->operands[i]->fill) << i;
    }
    model->drivers = (uint8_t)drivers;
    if (drivers)
        model->fill = ignored >= 0 ? fills[ignored == 1 ? 2 : 1] : apply_to_fills(model, fills);
}

static void lay_out_elementwise(tdb_expr *model)
{
    bool has_sparse = false;
    for (int i = 0; i < model->count; i++)
        has_sparse |= model->operands[i]->fill != NULL;
    if (!has_sparse)
        return;
    tdb_expr *fills[3];
    for (int i = 0; i < model->count; i++)
        fills[i] = background(model->operands[i]);
    const unsigned absorbing = absorbing_operands(model);
    if (absorbing)
        lay_out_absorbed(model, absorbing, fills);
    else
        lay_out_united(model, fills);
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
    if (spec->fold->has_index) {
        tdb_expr *missing = TDB_DO1(isnan, x->fill);
        return !spec->fold->skips_nan || is_zero(missing) ? tdb_number(x->txn, TDB_INT64, 0) : NULL;
    }
    if (spec->fold->selects)
        return x->fill;
    if (is_zero(x->fill) && spec->fold->keeps_zero && (double)length > spec->ddof)
        return tdb_number(x->txn, model->dtype, 0);
    tdb_fold_spec all = *spec;
    all.axes = tdb_all_axes(x->rank);
    return tdb_reshape(tdb_fold_node(tdb_entries_node(x->fill, x->rank, line, NULL), all), 0, NULL);
}

/* Whether `x` is sparse with that fill value, where a zero may have either sign. */
static bool has_fill(const tdb_expr *x, const tdb_expr *fill)
{
    return tdb_is_same_value(x->fill, fill) || (is_zero(x->fill) && is_zero(fill));
}

static bool is_full_of(const tdb_expr *x, const tdb_expr *value)
{
    return x->kind == TDB_NODE_VIEW && tdb_is_same_value(x->operands[0], value);
}

tdb_expr *tdb_prevailing_fill(int count, tdb_expr *const *parts, int axis)
{
    const tdb_expr *longest = NULL;
    for (int i = 0; i < count; i++)
        if (parts[i]->fill && (!longest || parts[i]->shape[axis] > longest->shape[axis]))
            longest = parts[i];
    double lead = 0;
    for (int i = 0; longest && i < count; i++) {
        bool agrees = has_fill(parts[i], longest->fill) || is_full_of(parts[i], longest->fill);
        lead += (double)(agrees ? parts[i]->shape[axis] : -parts[i]->shape[axis]);
    }
    return lead > 0 ? longest->fill : NULL;
}

/* The fill value of all operands, if they have one. */
static tdb_expr *common_fill(const tdb_expr *model)
{
    tdb_expr *fill = model->operands[0]->fill;
    for (int i = 1; i < model->count; i++)
        if (!has_fill(model->operands[i], fill))
            return NULL;
    return fill;
}

void tdb_lay_out(tdb_expr *model)
{
    model->broadcast_axes = model->rank ? broadcast_axes_of(model) : 0;
    if (model->rank == 0) {
        model->fill = NULL;
        model->drivers = model->zeros_win = 0;
    } else if (tdb_is_elementwise(model)) {
        lay_out_elementwise(model);
    } else if (model->kind == TDB_NODE_REDUCE) {
        model->fill = fill_of_reduction(model);
    } else if (model->kind == TDB_NODE_VIEW || model->kind == TDB_NODE_RESHAPE ||
               model->kind == TDB_NODE_CONCAT) {
        model->fill = common_fill(model);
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
    tdb_inherit_labels(node, x, 0);
    tdb_inherit_origin(node, x);
    return node;
}

tdb_expr *tdb_todense(tdb_expr *x)
{
    TDB_PASS(x);
    return x->fill ? relaid(x, NULL) : x;
}

static tdb_expr *sparse_text(tdb_expr *x, tdb_expr *fill)
{
    tdb_expr *both[] = {x, fill};
    TDB_BUILD(x->txn, tdb_text_unify(2, both));
    if (has_fill(both[0], both[1]))
        return both[0];
    return tdb_text_node(tdb_tosparse(tdb_text_codes(both[0]), tdb_text_codes(both[1])),
                         both[tdb_is_missing_text(both[0])]->words);
}

tdb_expr *tdb_tosparse(tdb_expr *x, tdb_expr *fill)
{
    TDB_PASS(x);
    if (x->words)
        return sparse_text(x, fill ? fill : tdb_text_constant(x->txn, NULL));
    fill = tdb_convert(fill ? fill : tdb_int(x->txn, 0), x->dtype);
    TDB_PASS(fill);
    if (fill->rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "the fill value must be a single number");
    if (x->rank == 0 || has_fill(x, fill))
        return x;
    if (is_full_of(x, fill))
        return tdb_entries_node(fill, x->rank, x->shape, NULL);
    return relaid(x, fill);
}

tdb_expr *tdb_expr_fill(tdb_expr *x)
{
    TDB_PASS(x);
    return x->fill ? tdb_keep(x->fill)
                   : TDB_REFUSE(x->txn, TDB_ETYPE, "a dense expression has no fill value");
}
