/* Functions that rearrange a tensor or tell of its shape. */
#include "query/function.h"

static tdb_expr *narrow(tdb_invocation *call)
{
    return tdb_narrow(tdb_param_expr(call, 0), tdb_param_axis(call, 1), tdb_param_int(call, 2),
                      tdb_param_int(call, 3));
}

static tdb_expr *with_lengths(tdb_invocation *call,
                              tdb_expr *(*build)(tdb_expr *, int, const int64_t *))
{
    tdb_length_list lengths = tdb_param_lengths(call, 1);
    return build(tdb_param_expr(call, 0), lengths.count, lengths.items);
}

static tdb_expr *with_axes(tdb_invocation *call, tdb_expr *(*build)(tdb_expr *, int, const int *))
{
    tdb_axis_list axes = tdb_param_axes(call, 1);
    return build(tdb_param_expr(call, 0), axes.count, tdb_axes_or_null(&axes));
}

#define FORWARD(name, how)                      \
    static tdb_expr *name(tdb_invocation *call) \
    {                                           \
        return how(call, tdb_##name);           \
    }

FORWARD(reshape, with_lengths)
FORWARD(broadcast_to, with_lengths)
FORWARD(tile, with_lengths)
FORWARD(squeeze, with_axes)
FORWARD(expand_dims, with_axes)
FORWARD(transpose, with_axes)
FORWARD(flip, with_axes)

static tdb_expr *flatten(tdb_invocation *call)
{
    return tdb_flatten(tdb_param_expr(call, 0));
}

static tdb_expr *swapaxes(tdb_invocation *call)
{
    return tdb_swapaxes(tdb_param_expr(call, 0), tdb_param_axis(call, 1), tdb_param_axis(call, 2));
}

static tdb_expr *moveaxis(tdb_invocation *call)
{
    const tdb_axis_list from = tdb_param_axes(call, 1), to = tdb_param_axes(call, 2);
    if (from.count != to.count)
        return TDB_REFUSE(call->txn, TDB_ESHAPE, "moveaxis needs one destination for each source");
    return tdb_move_axes(tdb_param_expr(call, 0), from.count, from.items, to.items);
}

static tdb_expr *concatenate(tdb_invocation *call)
{
    int count;
    tdb_expr **parts = tdb_param_exprs(call, 0, &count);
    for (int i = 0; i < count && !tdb_param_given(call, 1); i++)
        parts[i] = tdb_flatten(parts[i]);
    return tdb_concatenate(count, parts, tdb_param_given(call, 1) ? tdb_param_axis(call, 1) : 0);
}

static tdb_expr *stack(tdb_invocation *call)
{
    int count;
    tdb_expr **parts = tdb_param_exprs(call, 0, &count);
    return tdb_stack(count, parts, tdb_param_axis(call, 1));
}

static tdb_expr *astype(tdb_invocation *call)
{
    tdb_dtype dtype = tdb_param_dtype(call, 1);
    return tdb_astype(tdb_param_expr(call, 0), dtype ? dtype : TDB_FLOAT64);
}

static tdb_expr *copy(tdb_invocation *call)
{
    return tdb_computed(tdb_param_expr(call, 0));
}

static tdb_expr *todense(tdb_invocation *call)
{
    return tdb_computed(tdb_todense(tdb_param_expr(call, 0)));
}

static tdb_expr *tosparse(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    return tdb_computed(tdb_tosparse(x, tdb_param_fill(call, 1, x->dtype)));
}

static tdb_status len(tdb_invocation *call, tdb_arg *result)
{
    const tdb_arg *x = &call->args[0];
    if (!tdb_value_is_collection(x) && (x->kind != TDB_ARG_EXPR || tdb_expr_rank(x->expr) == 0))
        return TDB_FAIL(TDB_ETYPE, "only a list or a tensor with axes has a length");
    *result = tdb_arg_of_int(x->kind == TDB_ARG_EXPR ? x->expr->shape[0] : (int64_t)x->count);
    return TDB_OK;
}

static tdb_status property(tdb_invocation *call, tdb_arg *result)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    TDB_TRY(tdb_expr_status(x));
    return tdb_value_property(call->arena, x, call->name, result);
}

static tdb_status broadcast_shapes(tdb_invocation *call, tdb_arg *result)
{
    const tdb_arg *all = &call->args[0];
    const bool several = call->gathered_several;
    int rank = 0;
    int64_t shape[TDB_MAX_RANK];
    for (size_t i = 0; i < (several ? all->count : 1); i++) {
        tdb_length_list next = tdb_part_lengths(call, 0, several ? &all->items[i] : all);
        TDB_TRY(tdb_shape_check(next.count, next.items));
        TDB_TRY(tdb_shape_broadcast(&rank, shape, next.count, next.items));
    }
    return tdb_value_of_shape(call->arena, rank, shape, result);
}

const tdb_function_row tdb_shape_functions[] = {
    {"narrow", TAKES({"x"}, {"axis"}, {"start"}, {"length"}), narrow},
    {"reshape", TAKES({"x"}, GATHERING("shape")), reshape},
    {"flatten", TAKES({"x"}), flatten},
    {"squeeze", TAKES({"x"}, OR_NONE("axis")), squeeze},
    {"expand_dims", TAKES({"x"}, {"axis"}), expand_dims},
    {"transpose", TAKES({"x"}, GATHERING("axes")), transpose},
    {"swapaxes", TAKES({"x"}, {"axis1"}, {"axis2"}), swapaxes},
    {"moveaxis", TAKES({"x"}, {"source"}, {"destination"}), moveaxis},
    {"flip", TAKES({"x"}, OR_NONE("axis")), flip},
    {"broadcast_to", TAKES({"x"}, {"shape"}), broadcast_to},
    {"concatenate", TAKES({"tensors"}, OR_INT("axis", 0)), concatenate},
    {"stack", TAKES({"tensors"}, OR_INT("axis", 0)), stack},
    {"tile", TAKES({"x"}, {"reps"}), tile},
    {"astype", TAKES({"x"}, {"dtype"}), astype},
    {"copy", TAKES({"x"}), copy},
    {"todense", TAKES({"x"}), todense},
    {"tosparse", TAKES({"x"}, OR_INT("fill", 0)), tosparse},
    {"shape", TAKES({"x"}), .answer = property},
    {"ndim", TAKES({"x"}), .answer = property},
    {"size", TAKES({"x"}), .answer = property},
    {"len", TAKES({"x"}), .answer = len},
    {"broadcast_shapes", TAKES(GATHERING("shapes")), .answer = broadcast_shapes},
    {NULL},
};
