/* From the divisions of a tensor to the keys of a fold by group, and the form of its results. */
#include "ops/group/group.h"

typedef struct dividing {
    tdb_expr *x;
    int count;
    const tdb_division *divisions;
    tdb_grouped own;
    tdb_expr *operands[TDB_MOST_GROUP_OPERANDS + 1];
} dividing;

tdb_expr *tdb_lay_along(tdb_expr *part, int rank, const int *axes)
{
    TDB_PASS(part);
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = 1;
    for (int i = 0; i < part->rank; i++) {
        map[i] = (tdb_axis_map){axes[i], 0, 1};
        shape[axes[i]] = part->shape[i];
    }
    return tdb_view_node(part, rank, shape, map);
}

bool tdb_keeps_codes(const tdb_expr *codes, const tdb_expr *x)
{
    return tdb_expr_cells(codes) < tdb_expr_cells(x) ||
           tdb_expr_cells(codes) <= tdb_job_share(&x->txn->job, TDB_SHARE_BLOCK) / 8;
}

/* Its own axes, and those of every division that it is linked to by shared ones. */
static tdb_axes axes_of_key(const dividing *d, tdb_axes axes)
{
    for (tdb_axes before = 0; before != axes;) {
        before = axes;
        for (int i = 0; i < d->count; i++)
            axes |= d->divisions[i].axes & axes ? d->divisions[i].axes : 0;
    }
    return axes;
}

static tdb_expr *combine(tdb_expr *major, tdb_expr *minor, int64_t minor_groups)
{
    tdb_txn *txn = minor->txn;
    tdb_expr *both = TDB_DO(add, TDB_DO(multiply, major, tdb_int(txn, minor_groups)), minor);
    tdb_expr *stray = TDB_DO(less, TDB_DO(minimum, major, minor), tdb_int(txn, 0));
    return tdb_where(stray, tdb_int(txn, -1), both);
}

static bool are_ordered(const tdb_expr *codes)
{
    const int32_t *code = (const int32_t *)codes->array.data;
    const int64_t count = tdb_expr_cells(codes);
    bool ordered = count && code[0] >= 0;
    for (int64_t i = 1; ordered && i < count; i++)
        ordered = code[i] >= code[i - 1];
    return ordered;
}

static tdb_status add_codes(dividing *d, tdb_group_key *key, tdb_expr *codes, tdb_expr *sizes)
{
    TDB_TRY(tdb_expr_status(codes));
    if (tdb_keeps_codes(codes, d->x))
        codes = tdb_compute(codes);
    sizes = tdb_compute(sizes ? sizes : tdb_tally(codes, key->groups));
    TDB_TRY(tdb_expr_status(codes));
    TDB_TRY(tdb_expr_status(sizes));
    const int64_t *size = (const int64_t *)sizes->array.data;
    int64_t members = 0;
    key->smallest = key->groups ? INT64_MAX : 1;
    for (int64_t group = 0; group < key->groups; group++) {
        key->smallest = tdb_min(key->smallest, size[group]);
        members += size[group];
    }
    key->has_strays = members < tdb_expr_cells(codes);
    key->ordered =
        codes->kind == TDB_NODE_ARRAY && __builtin_popcount(key->axes) == 1 && are_ordered(codes);
    key->codes = d->own.grouping.operand_count;
    d->operands[d->own.grouping.operand_count++] = codes;
    d->operands[d->own.grouping.operand_count++] = sizes;
    return TDB_OK;
}

static tdb_status add_key(dividing *d, tdb_axes axes)
{
    tdb_group_key *key = &d->own.grouping.keys[d->own.grouping.count++];
    tdb_expr *codes = NULL, *sizes = NULL;
    *key = (tdb_group_key){axes, .groups = 1};
    for (const tdb_division *part = d->divisions; part < d->divisions + d->count; part++) {
        if (!(part->axes & axes))
            continue;
        key->groups = tdb_times(key->groups, part->groups);
        if ((key->width = part->width)) {
            key->smallest = d->x->shape[tdb_group_axis(key)] - (key->groups - 1) * key->width;
            return TDB_OK;
        }
        if (key->groups > INT32_MAX)
            return TDB_FAIL(TDB_ELIMIT, "the labels make 2^31 groups or more");
        sizes = codes ? NULL : part->sizes;
        codes = codes ? combine(codes, part->codes, part->groups) : part->codes;
    }
    return add_codes(d, key, codes, sizes);
}

static tdb_status check_name(const tdb_expr *form, int axis)
{
    for (int other = 0; form->dims[axis] && other < form->rank; other++)
        if (other != axis && form->dims[other] && !strcmp(form->dims[other], form->dims[axis]))
            return TDB_FAIL(TDB_EINVAL,
                            "the result would have two dimensions '%s'; name the groups, as in "
                            "groupby(name=labels)",
                            form->dims[axis]);
    return TDB_OK;
}

/* The divisions of a key take the place of its first axis, in the order that they were given. */
static tdb_expr *form_of_results(dividing *d)
{
    const tdb_expr *x = d->x;
    const tdb_axes grouped = tdb_grouped_axes(&d->own.grouping);
    const tdb_division *sources[TDB_MAX_RANK] = {0};
    int64_t shape[TDB_MAX_RANK];
    int rank = 0;
    if (x->rank - __builtin_popcount(grouped) + d->count > TDB_MAX_RANK)
        return TDB_REFUSE(x->txn, TDB_ELIMIT, "the result would have over %d axes", TDB_MAX_RANK);
    for (int axis = 0; axis < x->rank; axis++) {
        for (const tdb_division *part = d->divisions; part < d->divisions + d->count; part++)
            if (__builtin_ctz(axes_of_key(d, part->axes)) == axis) {
                sources[rank] = part;
                shape[rank] = part->groups;
                d->own.axes[rank++] = axis;
            }
        if (!tdb_has_axis(grouped, axis)) {
            shape[rank] = x->shape[axis];
            d->own.axes[rank++] = axis;
        }
    }
    tdb_expr *form = tdb_broadcast_to(tdb_number(x->txn, TDB_BOOL, 0), rank, shape);
    TDB_PASS(form);
    for (int axis = 0; axis < rank; axis++) {
        const int own = d->own.axes[axis];
        if (!sources[axis] || sources[axis]->width == 1) {
            tdb_inherit_axis(form, axis, x, own);
        } else if (!sources[axis]->name) {
            form->dims[axis] = x->dims[own];
            tdb_labels_set(form, axis,
                           (tdb_labels){.lost = x->labels[own].source || x->labels[own].lost});
        }
    }
    for (int axis = 0; axis < rank; axis++)
        if (sources[axis] && sources[axis]->labels)
            form = tdb_with_labels(form, axis, sources[axis]->name, sources[axis]->labels);
    TDB_PASS(form);
    for (int axis = 0; axis < rank; axis++)
        if (sources[axis] && sources[axis]->name)
            TDB_BUILD(x->txn, check_name(form, axis));
    return form;
}

tdb_expr *tdb_divide(const tdb_grouper *grouper, tdb_expr *x, int count,
                     const tdb_division *divisions)
{
    dividing d = {x, count, divisions, .own.grouping.operand_count = 1, .operands = {x}};
    for (int i = 0; i < count; i++)
        if (!(divisions[i].axes & tdb_grouped_axes(&d.own.grouping)))
            TDB_BUILD(x->txn, add_key(&d, axes_of_key(&d, divisions[i].axes)));
    const int operands = d.own.grouping.operand_count;
    d.operands[operands] = form_of_results(&d);
    return tdb_groups_node(grouper, operands + 1, d.operands, &d.own, sizeof d.own);
}
