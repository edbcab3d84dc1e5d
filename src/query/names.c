/* What a name, or a name after a dot, stands for. */
#include <math.h>

#include "query/interpreter.h"

/* A failure to tell shows again as soon as the name is looked up. */
bool tdb_name_is_taken(tdb_interpreter *in, const char *name)
{
    bool exists = false;
    return tdb_binding_find(in, name) ||
           tdb_tensor_exists(in->txn, tdb_interpreter_view(in), name, &exists) || exists;
}

bool tdb_is_module(tdb_interpreter *in, const tdb_syntax *node)
{
    if (node->kind == TDB_SYNTAX_ATTRIBUTE)
        return (!strcmp(node->text, "linalg") || !strcmp(node->text, "random")) &&
               tdb_is_module(in, node->first);
    return node->kind == TDB_SYNTAX_NAME &&
           (!strcmp(node->text, "np") || !strcmp(node->text, "numpy")) &&
           !tdb_name_is_taken(in, node->text);
}

static bool find_constant(const char *name, tdb_arg *value)
{
    static const struct {
        const char *name;
        tdb_arg value;
    } constants[] = {{"True", {TDB_ARG_BOOL, .integer = 1}},
                     {"False", {TDB_ARG_BOOL}},
                     {"None", {TDB_ARG_NONE}},
                     {"newaxis", {TDB_ARG_NONE}},
                     {"pi", {TDB_ARG_FLOAT, .real = M_PI}},
                     {"e", {TDB_ARG_FLOAT, .real = M_E}},
                     {"inf", {TDB_ARG_FLOAT, .real = INFINITY}},
                     {"nan", {TDB_ARG_FLOAT, .real = NAN}}};
    for (size_t i = 0; i < TDB_COUNT_OF(constants); i++)
        if (!strcmp(name, constants[i].name)) {
            *value = constants[i].value;
            return true;
        }
    tdb_dtype dtype = TDB_AUTO;
    bool short_code = strlen(name) == 2; /* such as u1, which is more likely a missing tensor */
    if (!short_code && !tdb_dtype_parse(name, &dtype))
        *value = tdb_arg_of_dtype(dtype);
    return dtype != TDB_AUTO;
}

tdb_status tdb_eval_name(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    const tdb_binding *binding = tdb_binding_find(in, node->text);
    if (binding)
        return tdb_binding_get(binding, value);
    bool builtin = node->kind == TDB_SYNTAX_NAME && !tdb_name_is_taken(in, node->text);
    if (!builtin || !find_constant(node->text, value))
        *value = tdb_arg_of_expr(in->past ? tdb_past_node(in->txn, in->past, node->text)
                                          : tdb_ref(in->txn, node->text));
    /* In a state that is gone, `e` may have been a tensor. */
    return in->past && value->kind == TDB_ARG_FLOAT ? tdb_past_check(in->past, node->text) : TDB_OK;
}

static tdb_status coordinates_of(tdb_arena *arena, tdb_expr *x, tdb_arg *dict)
{
    tdb_arg *items;
    TDB_TRY(tdb_value_list(arena, TDB_ARG_DICT, (size_t)x->rank, dict, &items));
    dict->count = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        tdb_expr *labels;
        TDB_TRY(tdb_labels_of(x, axis, &labels));
        if (labels && !tdb_value_find(dict, x->dims[axis]))
            items[dict->count++] = (tdb_arg){TDB_ARG_EXPR, x->dims[axis], .expr = labels};
    }
    return TDB_OK;
}

tdb_status tdb_value_property(tdb_arena *arena, tdb_expr *x, const char *name, tdb_arg *value)
{
    tdb_arg *items;
    if (!strcmp(name, "shape"))
        return tdb_value_of_shape(arena, x->rank, x->shape, value);
    if (!strcmp(name, "coords"))
        return coordinates_of(arena, x, value);
    if (!strcmp(name, "dims")) {
        TDB_TRY(tdb_value_list(arena, TDB_ARG_TUPLE, (size_t)x->rank, value, &items));
        for (int axis = 0; axis < x->rank; axis++)
            items[axis] = x->dims[axis] ? tdb_arg_of_text(x->dims[axis]) : items[axis];
    } else if (!strcmp(name, "size")) {
        if ((*value = tdb_arg_of_int(tdb_expr_cells(x))).integer == INT64_MAX)
            return TDB_FAIL(TDB_ELIMIT, "the size of shape %s is beyond int64",
                            tdb_shape_format(x->rank, x->shape).text);
    } else if (!strcmp(name, "ndim")) {
        *value = tdb_arg_of_int(x->rank);
    } else if (!strcmp(name, "dtype")) {
        *value = tdb_arg_of_dtype(x->dtype);
    } else if (!strcmp(name, "T")) {
        *value = tdb_arg_of_expr(tdb_transpose(x, 0, NULL));
    } else if (!strcmp(name, "mT")) {
        *value = tdb_arg_of_expr(tdb_swapaxes(x, -1, -2));
    } else if (!strcmp(name, "real") || !strcmp(name, "imag")) {
        *value = tdb_arg_of_expr(tdb_unary(name, x));
    } else {
        return TDB_FAIL(
            TDB_ENOTFOUND,
            "a tensor has no '%s': it has shape, ndim, size, dtype, dims, coords, attrs, T, "
            "real and imag, and a method needs ( )",
            name);
    }
    return TDB_OK;
}

tdb_status tdb_eval_property(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value)
{
    tdb_expr *x;
    if (tdb_is_module(in, node->first))
        return find_constant(node->text, value)
                   ? TDB_OK
                   : TDB_FAIL(TDB_ENOTFOUND, "there is no constant or dtype '%s'", node->text);
    if (node->first->kind == TDB_SYNTAX_ATTRIBUTE && !strcmp(node->first->text, "dt")) {
        TDB_TRY(tdb_eval_expr(in, node->first->first, &x));
        *value = tdb_arg_of_expr(tdb_time_field(x, node->text));
        return TDB_OK;
    }
    TDB_TRY(tdb_eval_expr(in, node->first, &x));
    return tdb_value_property(&in->arena, x, node->text, value);
}
