/* Functions of dimensions' names and labels. */
#include "expr/nat.h"
#include "ops/labels/labels.h"
#include "query/function.h"

/* Keywords, or else a dict, in which a dimension may have any name. */
static const tdb_arg *by_dimension(tdb_invocation *call, int dict, int keywords)
{
    const tdb_arg *given = &call->args[tdb_param_given(call, dict) ? dict : keywords];
    tdb_status status = TDB_OK;
    if (given->kind != TDB_ARG_DICT || (tdb_param_given(call, dict) && call->args[keywords].count))
        status = tdb_fail(TDB_ETYPE, "name the dimensions either as in time=..., or in one dict");
    else if (given->count > TDB_MAX_RANK)
        status = tdb_shape_check((int)tdb_min((int64_t)given->count, INT32_MAX), NULL);
    static const tdb_arg nothing = {TDB_ARG_DICT};
    return tdb_invocation_note(call, dict, status) ? given : &nothing;
}

static tdb_expr *isel(tdb_invocation *call)
{
    const tdb_arg *given = by_dimension(call, 1, 2);
    const char *dims[TDB_MAX_RANK];
    tdb_index indices[TDB_MAX_RANK];
    for (size_t i = 0; i < given->count; i++) {
        dims[i] = given->items[i].keyword;
        TDB_BUILD(call->txn, tdb_value_index(call->txn, &given->items[i], &indices[i]));
    }
    return tdb_isel(tdb_param_expr(call, 0), (int)given->count, dims, indices);
}

static tdb_match match_of(tdb_invocation *call, int index)
{
    static const struct {
        const char *name;
        tdb_match match;
    } methods[] = {{"nearest", TDB_MATCH_NEAREST},
                   {"ffill", TDB_MATCH_BEFORE},
                   {"pad", TDB_MATCH_BEFORE},
                   {"bfill", TDB_MATCH_AFTER},
                   {"backfill", TDB_MATCH_AFTER}};
    if (!tdb_param_given(call, index))
        return TDB_MATCH_EXACT;
    const char *name = tdb_param_text(call, index);
    for (size_t i = 0; i < TDB_COUNT_OF(methods); i++)
        if (!strcmp(name, methods[i].name))
            return methods[i].match;
    tdb_invocation_note(call, index,
                        tdb_fail(TDB_EINVAL, "expected nearest, ffill or bfill, not '%s'", name));
    return TDB_MATCH_EXACT;
}

static tdb_expr *label_of(tdb_txn *txn, const tdb_arg *value)
{
    return value->kind == TDB_ARG_TEXT ? tdb_text_constant(txn, value->text)
                                       : tdb_value_expr(txn, value, TDB_AUTO);
}

static tdb_status read_range(tdb_txn *txn, const tdb_arg *parts, tdb_selector *selector)
{
    selector->from = parts[0].kind == TDB_ARG_NONE ? NULL : label_of(txn, &parts[0]);
    selector->to = parts[1].kind == TDB_ARG_NONE ? NULL : label_of(txn, &parts[1]);
    if (parts[2].kind == TDB_ARG_NONE)
        return TDB_OK;
    TDB_TRY(tdb_value_int(&parts[2], &selector->step));
    return selector->step ? TDB_OK : TDB_FAIL(TDB_EINVAL, "the step of a slice cannot be 0");
}

static tdb_expr *sel(tdb_invocation *call)
{
    const tdb_arg *given = by_dimension(call, 1, 4);
    const tdb_match match = match_of(call, 2);
    tdb_selector selectors[TDB_MAX_RANK];
    for (size_t i = 0; i < given->count; i++) {
        const tdb_arg *item = &given->items[i];
        selectors[i] = (tdb_selector){item->keyword};
        if (item->kind == TDB_ARG_SLICE)
            TDB_BUILD(call->txn, read_range(call->txn, item->items, &selectors[i]));
        else
            selectors[i] = (tdb_selector){item->keyword, label_of(call->txn, item), .match = match,
                                          .tolerance = tdb_param_optional(call, 3)};
    }
    return tdb_sel(tdb_param_expr(call, 0), (int)given->count, selectors);
}

static tdb_status slice(tdb_invocation *call, tdb_arg *result)
{
    const tdb_arg *given = &call->args[0];
    const bool several = call->gathered_several;
    tdb_arg *parts;
    if (several && given->count > 3)
        return TDB_FAIL(TDB_ETYPE, "a slice has at most a start, a stop and a step");
    TDB_TRY(tdb_value_list(call->arena, TDB_ARG_SLICE, 3, result, &parts));
    memcpy(parts + !several, several ? given->items : given,
           (several ? given->count : 1) * sizeof *parts);
    return TDB_OK;
}

static tdb_expr *coord(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0), *labels;
    if (call->args[1].kind == TDB_ARG_TEXT)
        return tdb_coord(x, call->args[1].text);
    int axis = tdb_param_axis(call, 1);
    TDB_PASS(x);
    TDB_BUILD(call->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(call->txn, tdb_labels_of(x, axis, &labels));
    return labels ? labels : TDB_REFUSE(call->txn, TDB_ENOTFOUND, "axis %d has no labels", axis);
}

static tdb_expr *with_attrs(tdb_invocation *call)
{
    return tdb_with_origin(tdb_param_expr(call, 0), tdb_param_expr(call, 1));
}

static tdb_expr *drop_attrs(tdb_invocation *call)
{
    return tdb_plain_numbers(tdb_param_expr(call, 0));
}

static tdb_expr *with_labels(tdb_invocation *call)
{
    tdb_expr *labels = tdb_param_optional(call, 1), *x = tdb_param_expr(call, 0);
    const int axis = tdb_param_axis(call, 2);
    const char *name = tdb_param_given(call, 3) ? tdb_param_text(call, 3)
                       : tdb_expr_dim(x, axis)  ? NULL
                                                : tdb_expr_dim(labels, 0);
    return tdb_with_labels(x, axis, name, labels);
}

static tdb_expr *drop_labels(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    TDB_PASS(x);
    const tdb_axis_list list = tdb_param_axes(call, 1);
    const char *dims[TDB_MAX_RANK];
    tdb_axes axes;
    TDB_BUILD(call->txn, tdb_axes_resolve(x->rank, list.count, tdb_axes_or_null(&list), &axes));
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = tdb_has_axis(axes, axis) ? NULL : x->dims[axis];
    return tdb_with_dims(x, x->rank, dims);
}

static tdb_expr *rename_dims(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    TDB_PASS(x);
    const tdb_arg *given = by_dimension(call, 1, 2);
    const char *dims[TDB_MAX_RANK];
    memcpy(dims, x->dims, (size_t)x->rank * sizeof *dims);
    for (const tdb_arg *item = given->items; item < given->items + given->count; item++) {
        int axis;
        TDB_BUILD(call->txn, tdb_expr_axis(x, item->keyword, &axis));
        if (item->kind != TDB_ARG_TEXT)
            return TDB_REFUSE(call->txn, TDB_ETYPE, "the new name of '%s' must be a string",
                              item->keyword);
        dims[axis] = item->text;
    }
    return tdb_with_dims(x, x->rank, dims);
}

const tdb_function_row tdb_label_functions[] = {
    {"sel",
     TAKES({"x"}, OR_NONE("indexers"), OR_NONE("method"), OR_NONE("tolerance"), KEYWORDS("labels")),
     sel},
    {"isel", TAKES({"x"}, OR_NONE("indexers"), KEYWORDS("positions")), isel},
    {"slice", TAKES(GATHERING("bounds")), .answer = slice},
    {"coord", TAKES({"x"}, {"name"}), coord},
    {"with_labels", TAKES({"x"}, {"labels"}, OR_INT("axis", 0), OR_NONE("name")), with_labels},
    {"with_attrs", TAKES({"x"}, {"like"}), with_attrs},
    {"drop_attrs", TAKES({"x"}), drop_attrs},
    {"drop_labels", TAKES({"x"}, OR_NONE("axis")), drop_labels},
    {"rename_dims", TAKES({"x"}, OR_NONE("names"), KEYWORDS("new_names")), rename_dims},
    {NULL},
};
