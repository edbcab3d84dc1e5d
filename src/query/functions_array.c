/* Products, and functions that index or scan a tensor. */
#include "ops/ops.h"
#include "query/function.h"

static tdb_expr *matmul(tdb_invocation *call)
{
    return tdb_matmul(tdb_param_expr(call, 0), tdb_param_expr(call, 1));
}

static tdb_expr *dot(tdb_invocation *call)
{
    return tdb_dot(tdb_param_expr(call, 0), tdb_param_expr(call, 1));
}

static tdb_expr *outer(tdb_invocation *call)
{
    return tdb_tensordot(tdb_flatten(tdb_param_expr(call, 0)), tdb_flatten(tdb_param_expr(call, 1)),
                         0, NULL, NULL);
}

/* Each operand has its own `axis`, which does not broadcast. The others do. */
static tdb_expr *vecdot(tdb_invocation *call)
{
    const int axis = tdb_param_axis(call, 2);
    tdb_expr *a = tdb_moveaxis(tdb_param_expr(call, 0), axis, -1),
             *b = tdb_moveaxis(tdb_param_expr(call, 1), axis, -1);
    TDB_PASS(a);
    TDB_PASS(b);
    if (a->shape[a->rank - 1] != b->shape[b->rank - 1])
        return TDB_REFUSE(call->txn, TDB_ESHAPE, "vecdot got vectors of lengths %lld and %lld",
                          (long long)a->shape[a->rank - 1], (long long)b->shape[b->rank - 1]);
    if (tdb_dtype_kind(a->dtype) == TDB_KIND_COMPLEX)
        a = TDB_DO1(conj, a);
    return tdb_einsum("...i,...i->...", 2, (tdb_expr *[]){a, b});
}

static tdb_expr *tensordot(tdb_invocation *call)
{
    const tdb_arg *given = &call->args[2];
    tdb_axis_list axes[2];
    if (tdb_value_is_sequence(given) && given->count == 2) {
        for (int side = 0; side < 2; side++)
            axes[side] = tdb_part_axes(call, 2, &given->items[side], &call->args[side]);
    } else {
        int64_t count = tdb_param_int(call, 2);
        axes[0].count = axes[1].count = count >= 0 && count <= TDB_MAX_RANK ? (int)count : -1;
        for (int i = 0; i < axes[0].count; i++) {
            axes[0].items[i] = i - axes[0].count;
            axes[1].items[i] = i;
        }
    }
    if (axes[0].count != axes[1].count || axes[0].count < 0)
        return TDB_REFUSE(call->txn, TDB_ESHAPE,
                          "the axes of tensordot are a count, or two lists of one length");
    return tdb_tensordot(tdb_param_expr(call, 0), tdb_param_expr(call, 1), axes[0].count,
                         axes[0].items, axes[1].items);
}

static tdb_expr *einsum(tdb_invocation *call)
{
    const char *subscripts = tdb_param_text(call, 0);
    if (!call->gathered_several)
        return tdb_einsum(subscripts, 1, (tdb_expr *[]){tdb_param_expr(call, 1)});
    int count;
    tdb_expr **operands = tdb_param_exprs(call, 1, &count);
    return tdb_einsum(subscripts, count, operands);
}

static tdb_expr *diagonal(tdb_invocation *call)
{
    return tdb_diagonal(tdb_param_expr(call, 0), tdb_param_int(call, 1), tdb_param_axis(call, 2),
                        tdb_param_axis(call, 3));
}

static tdb_expr *trace(tdb_invocation *call)
{
    return tdb_reduce("sum", diagonal(call), &(tdb_reduction){1, (int[]){-1}});
}

static tdb_expr *take(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_take(x, tdb_param_expr(call, 1), axis);
}

static tdb_expr *take_along_axis(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_take_along_axis(x, tdb_param_expr(call, 1), axis);
}

static tdb_expr *index_add(tdb_invocation *call)
{
    return tdb_index_add(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_expr(call, 2),
                         tdb_param_axis(call, 3));
}

static tdb_expr *scatter_add(tdb_invocation *call)
{
    return tdb_scatter_add(tdb_param_expr(call, 0), tdb_param_expr(call, 1),
                           tdb_param_expr(call, 2), tdb_param_axis(call, 3));
}

static tdb_expr *argwhere(tdb_invocation *call)
{
    return tdb_argwhere(tdb_param_expr(call, 0));
}

static tdb_expr *flatnonzero(tdb_invocation *call)
{
    return tdb_flatten(tdb_argwhere(tdb_flatten(tdb_param_expr(call, 0))));
}

static int nonzero(tdb_invocation *call, tdb_expr **results)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    const tdb_status status = tdb_nonzero(x, results);
    if (status)
        results[0] = tdb_expr_error(call->txn, status);
    return status ? 1 : x->rank;
}

static tdb_expr *topk(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_topk(x, tdb_param_int(call, 1), axis, tdb_param_bool(call, 3));
}

static tdb_expr *argtopk(tdb_invocation *call)
{
    int axis;
    tdb_expr *x = tdb_param_along(call, 2, &axis);
    return tdb_argtopk(x, tdb_param_int(call, 1), axis, tdb_param_bool(call, 3));
}

const tdb_function_row tdb_array_functions[] = {
    {"matmul", TAKES({"a"}, {"b"}), matmul},
    {"dot", TAKES({"a"}, {"b"}), dot},
    {"outer", TAKES({"a"}, {"b"}), outer},
    {"vecdot", TAKES({"a"}, {"b"}, OR_INT("axis", -1)), vecdot},
    {"tensordot", TAKES({"a"}, {"b"}, OR_INT("axes", 2)), tensordot},
    {"einsum", TAKES({"subscripts"}, GATHERING("operands"), OR_BOOL("optimize", true)), einsum},
    {"diagonal", TAKES({"x"}, OR_INT("offset", 0), OR_INT("axis1", 0), OR_INT("axis2", 1)),
     diagonal},
    {"trace", TAKES({"x"}, OR_INT("offset", 0), OR_INT("axis1", 0), OR_INT("axis2", 1)), trace},
    {"take", TAKES({"x"}, {"indices"}, OR_NONE("axis")), take},
    {"take_along_axis", TAKES({"x"}, {"indices"}, OR_INT("axis", -1)), take_along_axis},
    {"index_add", TAKES({"x"}, {"index"}, {"src"}, OR_INT("axis", 0)), index_add},
    {"scatter_add", TAKES({"x"}, {"index"}, {"src"}, OR_INT("axis", 0)), scatter_add},
    {"argwhere", TAKES({"x"}), argwhere},
    {"flatnonzero", TAKES({"x"}), flatnonzero},
    {"nonzero", TAKES({"x"}), .several = nonzero},
    {"topk", TAKES({"x"}, {"k"}, OR_INT("axis", -1), OR_BOOL("largest", true)), topk},
    {"argtopk", TAKES({"x"}, {"k"}, OR_INT("axis", -1), OR_BOOL("largest", true)), argtopk},
    {NULL},
};
