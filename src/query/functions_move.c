/* Functions that move, repeat or compare neighbouring cells. */
#include "ops/shape/shape.h"
#include "query/groups.h"

static tdb_status read_widths(tdb_invocation *call, const tdb_expr *x, tdb_padding *padding)
{
    tdb_expr *widths = tdb_param_expr(call, 1);
    TDB_TRY(tdb_expr_status(widths));
    if (tdb_dtype_kind(widths->dtype) != TDB_KIND_INT || widths->words)
        return TDB_FAIL(TDB_ETYPE, "expected integers, not %s", tdb_dtype_name(widths->dtype));
    return tdb_read(tdb_broadcast_to(tdb_convert(widths, TDB_INT64), 2, (int64_t[]){x->rank, 2}),
                    padding->widths, (size_t)x->rank * sizeof *padding->widths);
}

/* For each dimension that is named: one width, or one before and one after. */
static void read_named_widths(tdb_invocation *call, int index, tdb_padding *padding)
{
    const tdb_arg *dict = &call->args[index];
    for (const tdb_arg *item = dict->items; item && item < dict->items + dict->count; item++) {
        const tdb_arg name = tdb_arg_of_text(item->keyword);
        const int axis = tdb_part_axes(call, index, &name, &call->args[0]).items[0];
        const tdb_length_list pair = tdb_part_lengths(call, index, item);
        if (pair.count != 1 && pair.count != 2)
            tdb_invocation_note(call, index, tdb_fail(TDB_ESHAPE, "expected a width, or two"));
        else
            memcpy(padding->widths[axis], (int64_t[]){pair.items[0], pair.items[pair.count - 1]},
                   sizeof *padding->widths);
    }
}

static tdb_expr *pad(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    TDB_PASS(x);
    tdb_padding padding = {.mode = tdb_param_text(call, 2),
                           .values = tdb_param_optional(call, 3),
                           .stat_length = tdb_param_optional(call, 4),
                           .end_values = tdb_param_optional(call, 5),
                           .reflect_type = tdb_param_optional_text(call, 6)};
    if (tdb_param_given(call, 1) == (call->args[7].count > 0))
        return TDB_REFUSE(call->txn, TDB_ETYPE,
                          "pad takes either a pad_width, or widths under the names of dimensions");
    if (tdb_param_given(call, 1) && call->args[1].kind != TDB_ARG_DICT)
        tdb_invocation_note(call, 1, read_widths(call, x, &padding));
    else
        read_named_widths(call, tdb_param_given(call, 1) ? 1 : 7, &padding);
    return tdb_pad(x, &padding);
}

static int64_t int_at(tdb_invocation *call, const tdb_per_axis *list, int index)
{
    int64_t value = 0;
    tdb_invocation_note(call, 1, tdb_value_int(list->values[index], &value));
    return value;
}

/* As in NumPy, several shifts along one axis add up, and no axis means the flattened tensor. */
static tdb_expr *roll(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0), *rolled = x;
    TDB_PASS(x);
    const tdb_arg *given = &call->args[1];
    if (call->args[3].count || given->kind == TDB_ARG_DICT || !tdb_param_given(call, 1)) {
        const tdb_per_axis shifts = tdb_param_per_axis(call, 1, 2, 3);
        for (int i = 0; i < shifts.count; i++)
            rolled = tdb_roll(rolled, shifts.axes[i], int_at(call, &shifts, i));
        return rolled;
    }
    const tdb_length_list shifts = tdb_param_lengths(call, 1);
    tdb_axis_list axes = tdb_param_axes(call, 2);
    const bool flattens = !axes.given && x->rank != 1;
    axes = axes.given ? axes : (tdb_axis_list){.count = 1};
    if (shifts.count != axes.count && shifts.count != 1 && axes.count != 1)
        return TDB_REFUSE(call->txn, TDB_ESHAPE, "roll needs one shift, or one for each axis");
    rolled = flattens ? tdb_flatten(x) : x;
    for (int i = 0; i < (shifts.count == 1 ? axes.count : shifts.count); i++)
        rolled = tdb_roll(rolled, axes.items[i % axes.count], shifts.items[i % shifts.count]);
    if (flattens)
        rolled =
            tdb_labelled_like(tdb_reshape(rolled, x->rank, x->shape), x, tdb_all_axes(x->rank));
    return tdb_computed(rolled);
}

static tdb_expr *shift(tdb_invocation *call)
{
    const tdb_per_axis periods = tdb_param_per_axis(call, 1, 2, 4);
    tdb_expr *x = tdb_param_expr(call, 0), *fill = tdb_param_optional(call, 3);
    for (int i = 0; i < periods.count; i++)
        x = tdb_shift(x, periods.axes[i], int_at(call, &periods, i), fill);
    return tdb_computed(x);
}

static tdb_expr *repeat(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_repeat(x, tdb_param_expr(call, 1), axis);
}

static tdb_expr *delete_slices(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    if (call->args[1].kind != TDB_ARG_SLICE)
        return tdb_delete(x, tdb_param_expr(call, 1), axis);
    tdb_index range;
    TDB_PASS(x);
    TDB_BUILD(call->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(call->txn, tdb_value_index(call->txn, &call->args[1], &range));
    return tdb_delete(x, tdb_select(tdb_positions(call->txn, 1, 0, x->shape[axis]), 1, &range),
                      axis);
}

static tdb_expr *tril(tdb_invocation *call)
{
    return tdb_triangle(tdb_param_expr(call, 0), tdb_param_int(call, 1), false);
}

static tdb_expr *triu(tdb_invocation *call)
{
    return tdb_triangle(tdb_param_expr(call, 0), tdb_param_int(call, 1), true);
}

static tdb_expr *diff(tdb_invocation *call)
{
    return tdb_diff(tdb_param_expr(call, 0), tdb_param_int(call, 1), tdb_param_axis(call, 2),
                    tdb_param_optional(call, 3), tdb_param_optional(call, 4));
}

/* The tensors that a parameter has gathered. */
static tdb_expr **gathered(tdb_invocation *call, int index, int *count)
{
    *count = 0;
    if (!tdb_param_given(call, index))
        return NULL;
    if (call->gathered_several)
        return tdb_param_exprs(call, index, count);
    tdb_expr **one = tdb_arena_alloc(call->arena, sizeof(tdb_expr *));
    if (tdb_invocation_note(call, index, one ? TDB_OK : TDB_ENOMEM))
        one[(*count)++] = tdb_param_expr(call, index);
    return one;
}

static int gradients(tdb_invocation *call, tdb_expr **results)
{
    tdb_expr *x = results[0] = tdb_param_expr(call, 0);
    tdb_axis_list axes = tdb_param_axes(call, 2);
    tdb_axes distinct;
    int count;
    tdb_expr **spacings = gathered(call, 1, &count);
    if (tdb_failed(x))
        return 1;
    for (; !axes.given && axes.count < x->rank; axes.count++)
        axes.items[axes.count] = axes.count;
    tdb_status status = tdb_axes_resolve(x->rank, axes.count, axes.items, &distinct);
    if (!status && !axes.count)
        status = tdb_fail(TDB_ESHAPE, "a gradient needs an axis");
    if (!status && count && count != axes.count && (count > 1 || tdb_expr_rank(spacings[0]) > 0))
        status = tdb_fail(
            TDB_ETYPE, "gradient takes one distance, or a spacing for each of %d axes", axes.count);
    if (status) {
        results[0] = tdb_expr_error(call->txn, status);
        return 1;
    }
    for (int i = 0; i < axes.count; i++)
        results[i] = tdb_gradient(x, axes.items[i], count ? spacings[i % count] : NULL,
                                  tdb_param_int(call, 3));
    return axes.count;
}

/* As in NumPy, one axis gives no tuple. */
static int gradients_of_several(tdb_invocation *call, tdb_expr **results)
{
    const tdb_axis_list axes = tdb_param_axes(call, 2);
    return (axes.given ? axes.count : tdb_expr_rank(tdb_param_expr(call, 0))) > 1
               ? gradients(call, results)
               : 0;
}

static tdb_expr *gradient(tdb_invocation *call)
{
    tdb_expr *results[TDB_MAX_RANK];
    gradients(call, results);
    return results[0];
}

static int meshgrid(tdb_invocation *call, tdb_expr **results)
{
    const char *indexing = tdb_param_text(call, 3);
    const bool open = tdb_param_bool(call, 2);
    int count, axes[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    tdb_expr **vectors = gathered(call, 0, &count);
    results[0] = NULL;
    if (strcmp(indexing, "xy") != 0 && strcmp(indexing, "ij") != 0)
        results[0] =
            TDB_REFUSE(call->txn, TDB_EINVAL, "indexing is 'xy' or 'ij', not '%s'", indexing);
    else if (count < 1 || count > TDB_MAX_RANK)
        results[0] =
            TDB_REFUSE(call->txn, TDB_EINVAL, "meshgrid takes 1 to %d vectors", TDB_MAX_RANK);
    for (int i = 0; i < count && !results[0]; i++) {
        axes[i] = *indexing == 'x' && count > 1 && i < 2 ? !i : i;
        if (tdb_failed(vectors[i] = tdb_flatten(vectors[i])))
            results[0] = vectors[i];
        else
            shape[axes[i]] = vectors[i]->shape[0];
    }
    if (results[0])
        return 1;
    for (int i = 0; i < count; i++) {
        int64_t own[TDB_MAX_RANK];
        for (int axis = 0; axis < count; axis++)
            own[axis] = open && axis != axes[i] ? 1 : shape[axis];
        results[i] = tdb_grid_of(vectors[i], axes[i], count, own);
    }
    return count;
}

const tdb_function_row tdb_move_functions[] = {
    {"pad",
     TAKES({"x"}, OR_NONE("pad_width"), OR_TEXT("mode", "constant"), OR_NONE("constant_values"),
           OR_NONE("stat_length"), OR_NONE("end_values"), OR_NONE("reflect_type"),
           KEYWORDS("dims")),
     pad},
    {"roll", TAKES({"x"}, OR_NONE("shift"), OR_NONE("axis"), KEYWORDS("dims")), roll},
    {"shift",
     TAKES({"x"}, OR_NONE("periods"), OR_NONE("axis"), OR_NONE("fill_value"), KEYWORDS("dims")),
     shift},
    {"repeat", TAKES({"x"}, {"repeats"}, OR_NONE("axis")), repeat},
    {"delete", TAKES({"x"}, {"obj"}, OR_NONE("axis")), delete_slices},
    {"tril", TAKES({"x"}, OR_INT("k", 0)), tril},
    {"triu", TAKES({"x"}, OR_INT("k", 0)), triu},
    {"diff",
     TAKES({"x"}, OR_INT("n", 1), OR_INT("axis", -1), OR_NONE("prepend"), OR_NONE("append")), diff},
    {"gradient", TAKES({"x"}, GATHERING("spacing"), OR_NONE("axis"), OR_INT("edge_order", 1)),
     gradient, .several = gradients_of_several},
    {"meshgrid",
     TAKES(GATHERING("vectors"), OR_BOOL("copy", true), OR_BOOL("sparse", false),
           OR_TEXT("indexing", "xy")),
     .several = meshgrid},
    {NULL},
};
