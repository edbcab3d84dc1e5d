/* What the labels of values mean for the statement that stores them. */
#include "exec/write/coordinates.h"

#include <stdio.h>

tdb_status tdb_labels_compare(tdb_expr *a, tdb_expr *b, bool *equal)
{
    return tdb_read(tdb_labels_equal(a, b), equal, sizeof *equal);
}

/* One axis of one of the statement's values. */
typedef struct labelling {
    tdb_txn *txn;
    tdb_new_tensors *statement;
    const char *name, *dim;
    size_t group;
    int64_t length;
    tdb_labels labels;
    tdb_expr *ruler;        /* the coordinate that it would lie under, or NULL */
    const char *ruler_name; /* which may be one that the statement stores */
} labelling;

static const tdb_new_tensor *find_new(const tdb_new_tensors *statement, const char *name)
{
    for (size_t i = 0; i < statement->count; i++)
        if (!strcmp(statement->items[i].name, name))
            return &statement->items[i];
    return NULL;
}

static bool is_coordinate_for(const tdb_new_tensor *other, const labelling *l)
{
    const size_t group = tdb_group_length(other->name);
    const tdb_expr *x = other->value;
    return x->rank == 1 && !strcmp(other->name + group, l->dim) && group <= l->group &&
           !strncmp(other->name, l->name, group) && (!x->dims[0] || !strcmp(x->dims[0], l->dim));
}

static tdb_status find_ruler(labelling *l)
{
    tdb_tensor *stored;
    TDB_TRY(tdb_coordinate_find(l->txn, l->txn->view, l->name, l->dim, l->length, &stored));
    l->ruler_name = stored ? stored->now.stored.name : NULL;
    l->ruler = stored ? tdb_bare_node(stored) : NULL;
    for (size_t i = 0; i < l->statement->count; i++) {
        const tdb_new_tensor *other = &l->statement->items[i];
        if (other->name != l->name && is_coordinate_for(other, l) &&
            (!l->ruler || strlen(other->name) >= strlen(l->ruler_name))) {
            l->ruler = other->value;
            l->ruler_name = other->name;
        }
    }
    return l->ruler ? tdb_expr_status(l->ruler) : TDB_OK;
}

static tdb_status has_rulers_labels(const labelling *l, bool *equal)
{
    *equal = l->ruler && l->ruler->shape[0] == l->length;
    if (!*equal || tdb_labels_same(&l->labels, &(tdb_labels){l->ruler, .step = 1}))
        return TDB_OK;
    return tdb_labels_compare(tdb_labels_values(&l->labels, l->length), l->ruler, equal);
}

static tdb_status refuse_unless_replaced(void *context, tdb_tensor *user, int axis)
{
    const labelling *l = context;
    (void)axis;
    if (find_new(l->statement, user->now.stored.name))
        return TDB_OK;
    return TDB_FAIL(TDB_ESHAPE,
                    "'%s' has other labels along '%s' than '%s'; store it in another group, as in "
                    "'new/%s', or replace all that lie along '%s' at once",
                    l->name, l->dim, user->now.stored.name, l->name + l->group, l->dim);
}

static tdb_status add(labelling *l, const char *base, tdb_expr *value, tdb_expr *model)
{
    const size_t size = l->group + strlen(base) + 1;
    char *name = tdb_arena_alloc(&l->txn->arena, size);
    TDB_TRY(tdb_expr_status(value));
    if (!name)
        return TDB_ENOMEM;
    snprintf(name, size, "%.*s%s", (int)l->group, l->name, base);
    return TDB_LIST_PUSH(l->statement, ((tdb_new_tensor){name, value, .model = model}))
               ? TDB_OK
               : TDB_ENOMEM;
}

static bool is_coming(const labelling *l, const char *base)
{
    for (size_t i = 0; i < l->statement->count; i++) {
        const char *other = l->statement->items[i].name;
        if (!strncmp(other, l->name, l->group) && !strcmp(other + l->group, base))
            return true;
    }
    return false;
}

/* Entry `at` is a new coordinate. It has the attributes of the old, and its bounds if it can. */
static tdb_status bring_bounds(labelling *l, size_t at)
{
    const tdb_expr *model = l->statement->items[at].model;
    const char *key;
    char name[TDB_MAX_NAME + 1];
    tdb_tensor *taken;
    tdb_expr *bounds = NULL;
    TDB_TRY(model ? tdb_bounds_name(model->tensor, &key, name) : TDB_OK);
    if (!model || !key || is_coming(l, name))
        return TDB_OK;
    TDB_TRY(tdb_tensor_in_group(l->txn, l->txn->view, l->name, l->group, name, &taken));
    if (!taken)
        TDB_TRY(tdb_labels_companion(&l->labels, l->dim, l->length, name, &bounds));
    if (bounds)
        return add(l, name, bounds, bounds->origin);
    l->statement->items[at].absent = key;
    return TDB_OK;
}

static tdb_status bring(labelling *l)
{
    tdb_tensor *taken;
    TDB_TRY(tdb_tensor_in_group(l->txn, l->txn->view, l->name, l->group, l->dim, &taken));
    if (taken || is_coming(l, l->dim))
        return TDB_FAIL(TDB_ESHAPE,
                        "'%s' has other labels along '%s' than the tensor '%.*s%s' holds; store it "
                        "in another group, as in 'new/%s'",
                        l->name, l->dim, (int)l->group, l->name, l->dim, l->name + l->group);
    TDB_TRY(tdb_dimension_users(l->txn, l->name, l->group, l->dim, refuse_unless_replaced, l));
    tdb_expr *values = tdb_with_dims(tdb_labels_values(&l->labels, l->length), 1, &l->dim);
    TDB_TRY(add(l, l->dim, values, values->origin));
    return bring_bounds(l, l->statement->count - 1);
}

/* The value is itself the coordinate. To give it other values on purpose is to relabel; to cut or
 * reorder it, labels and all, would be to mislabel its users. */
static tdb_status settle_coordinate(labelling *l, size_t at, bool fits)
{
    tdb_new_tensor *made = &l->statement->items[at];
    tdb_expr *origin = made->value->origin;
    if (!fits && (l->labels.lost || l->labels.source))
        TDB_TRY(tdb_dimension_users(l->txn, l->name, l->group, l->dim, refuse_unless_replaced, l));
    made->model = origin && strcmp(origin->tensor->now.stored.name, l->name) != 0 ? origin : NULL;
    return bring_bounds(l, at);
}

static tdb_status settle_axis(tdb_txn *txn, tdb_new_tensors *statement, size_t at, int axis)
{
    tdb_new_tensor *made = &statement->items[at];
    const tdb_expr *x = made->value;
    labelling l = {
        txn, statement, made->name, x->dims[axis], tdb_group_length(made->name), x->shape[axis]};
    bool fits = false;
    TDB_TRY(tdb_labels_settle(x, axis, &l.labels));
    TDB_TRY(find_ruler(&l));
    if (l.labels.source)
        TDB_TRY(has_rulers_labels(&l, &fits));
    if (is_coordinate_for(made, &l))
        return settle_coordinate(&l, at, fits);
    if (l.labels.source)
        return fits ? TDB_OK : bring(&l);
    if (l.ruler && (l.labels.lost || l.ruler->shape[0] != l.length))
        made->unnamed |= (tdb_axes)1 << axis;
    return TDB_OK;
}

/* Axes with labels go first, since the coordinates that they bring decide for the others. */
tdb_status tdb_coordinates_bring(tdb_txn *txn, tdb_new_tensors *statement)
{
    const size_t given = statement->count;
    for (int round = 0; round < 2; round++)
        for (size_t at = 0; at < given; at++) {
            const tdb_expr *x = statement->items[at].value;
            for (int axis = 0; axis < x->rank; axis++) {
                const tdb_labels *labels = &x->labels[axis];
                const bool goes = round ? !labels->source || labels->agreed : !!labels->source;
                if (x->dims[axis] && goes)
                    TDB_TRY(settle_axis(txn, statement, at, axis));
            }
        }
    return TDB_OK;
}

tdb_status tdb_coordinates_describe(tdb_txn *txn, const tdb_new_tensors *statement)
{
    for (size_t i = 0; i < statement->count; i++) {
        const tdb_new_tensor *made = &statement->items[i];
        if (made->model)
            TDB_TRY(tdb_attributes_copy(made->model->tensor, made->name));
        if (made->absent)
            TDB_TRY(tdb_attr_set(txn, made->name, made->absent, NULL));
    }
    return TDB_OK;
}

static bool is_one_coordinate(const tdb_expr *a, const tdb_expr *b)
{
    return a->kind == TDB_NODE_STORED && b->kind == TDB_NODE_STORED &&
           !strcmp(a->tensor->now.stored.name, b->tensor->now.stored.name);
}

static tdb_status labels_fit(const tdb_expr *target, int axis, const tdb_expr *x, int its_axis,
                             bool *fit)
{
    const tdb_labels *own = &target->labels[axis];
    const int64_t length = x->shape[its_axis];
    tdb_labels given;
    *fit = true;
    if (!own->source || !x->labels[its_axis].source ||
        strcmp(x->dims[its_axis], target->dims[axis]) != 0)
        return TDB_OK;
    TDB_TRY(tdb_labels_settle(x, its_axis, &given));
    return given.source && !is_one_coordinate(own->source, given.source)
               ? tdb_labels_compare(tdb_labels_values(own, length),
                                    tdb_labels_values(&given, length), fit)
               : TDB_OK;
}

/* The `y` of `target += y`, whose labels the sum has lost if they differ; or else `x`. */
static const tdb_expr *what_arrives(const tdb_expr *target, const tdb_expr *x, int axis)
{
    const tdb_expr *sum = x;
    while (sum->labels[axis].agreed && sum->kind != TDB_NODE_OP && tdb_is_elementwise(sum) &&
           sum->operands[0]->rank)
        sum = sum->operands[0];
    if (!sum->labels[axis].agreed || sum->kind != TDB_NODE_OP || sum->count != 2 ||
        !sum->operands[0]->rank || !sum->operands[1]->rank)
        return x;
    const tdb_expr *own = target->labels[axis].source,
                   *first = sum->operands[0]->labels[axis].source;
    return own && first && is_one_coordinate(own, first) ? sum->operands[1] : x;
}

tdb_status tdb_check_labels_meet(const tdb_expr *target, const tdb_expr *x, tdb_axes axes)
{
    for (int axis = 0; axis < x->rank; axis++) {
        bool fit = true;
        if (tdb_has_axis(axes, axis))
            TDB_TRY(labels_fit(target, axis, what_arrives(target, x, axis), axis, &fit));
        if (!fit)
            return TDB_FAIL(TDB_ESHAPE,
                            "the values have other labels along '%s' than the cells that they are "
                            "to go to; line them up with sel, or use drop_labels",
                            x->dims[axis]);
    }
    return TDB_OK;
}

tdb_expr *tdb_fit_by_name(tdb_expr *x, const tdb_expr *cells)
{
    x = tdb_line_up(x, cells);
    TDB_PASS(x);
    if (x->txn != cells->txn)
        return TDB_REFUSE(cells->txn, TDB_EMISUSE,
                          "the target and the value belong to different transactions");
    TDB_BUILD(x->txn, tdb_check_names_meet(cells, x));
    x = tdb_fit_to(x, cells->rank, cells->shape);
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_check_labels_meet(cells, x, tdb_all_axes(x->rank)));
    return x;
}

tdb_status tdb_check_mask_labels(const tdb_expr *x, int first, const tdb_expr *mask)
{
    for (int axis = 0; axis < mask->rank; axis++) {
        bool fit;
        TDB_TRY(labels_fit(x, first + axis, mask, axis, &fit));
        if (!fit)
            return TDB_FAIL(TDB_ESHAPE,
                            "the mask has other labels along '%s' than the cells that it is to "
                            "pick; line it up with sel, or use drop_labels",
                            mask->dims[axis]);
    }
    return TDB_OK;
}
