/* Folds by group, as nodes and in a plan. They run on the driver, or for a sparse result with too
 * many outputs, on segments of sorted entries. */
#include "exec/reduce/group_map.h"
#include "exec/reduce/reducing.h"

typedef struct parameters {
    tdb_fold_spec spec;
    tdb_grouping grouping;
} parameters;

typedef struct planning {
    tdb_group_map *map;
    tdb_region hull; /* of the outputs that are asked for: it neither skips groups nor descends */
    tdb_region part; /* those, within it */
    tdb_region cells;
    int count;
    tdb_stream *inputs[TDB_MOST_GROUP_OPERANDS + 1];
} planning;

static void find_hull(const tdb_region *region, tdb_axes axes, planning *p)
{
    p->hull = *region;
    tdb_region_whole(&p->part, region->rank, region->count);
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t first = region->start[axis],
                      last = first + (region->count[axis] - 1) * region->step[axis];
        if (!tdb_has_axis(axes, axis))
            continue;
        p->hull.start[axis] = tdb_min(first, last);
        p->hull.count[axis] = tdb_max(first, last) - p->hull.start[axis] + 1;
        p->hull.step[axis] = 1;
        p->part.start[axis] = first - p->hull.start[axis];
        p->part.step[axis] = region->step[axis];
    }
}

static bool needs_part(const planning *p)
{
    for (int axis = 0; axis < p->part.rank; axis++)
        if (p->part.step[axis] != 1 && p->part.count[axis] > 1)
            return true;
    return false;
}

/* Where its groups lie in order, only their cells are read. */
static void narrow_to_groups(const tdb_expr *node, tdb_planned_key *key, planning *p)
{
    const int axis = key->axis = tdb_group_axis(&key->key);
    const tdb_expr *codes = key->key.width ? NULL : node->operands[key->key.codes];
    key->length = node->operands[0]->shape[axis];
    key->first = p->hull.start[axis];
    key->groups = p->hull.count[axis];
    if (codes && codes->kind == TDB_NODE_ARRAY && key->key.axes == (tdb_axes)1 << axis)
        key->known = (const int32_t *)codes->array.owned.data; /* a caller's may have any strides */
    if (codes && !(key->known && key->key.ordered))
        return;
    const tdb_span span = tdb_span_of_groups(key, key->length, 0, key->groups);
    key->origin = p->cells.start[axis] = span.start;
    p->cells.count[axis] = tdb_min(tdb_max(span.count, 1), key->length - span.start);
    key->known = key->known ? key->known + span.start : NULL;
    p->map->base.ordered |= key->key.axes;
}

static tdb_status plan_codes(tdb_plan *plan, const tdb_expr *node, bool sparse,
                             tdb_planned_key *key, planning *p)
{
    tdb_expr *codes = node->operands[key->key.codes];
    tdb_region region;
    tdb_region_whole(&region, codes->rank, codes->shape);
    region.start[key->axis] = p->cells.start[key->axis];
    region.count[key->axis] = p->cells.count[key->axis];
    TDB_TRY(tdb_plan_stream(plan, codes, &region, &key->codes));
    if ((key->ascends = sparse))
        TDB_TRY(tdb_materialize(&key->codes));
    if (sparse &&
        tdb_fill_counts(((const parameters *)node->extra)->spec.fold, node->operands[0])) {
        TDB_TRY(tdb_plan_value(plan, node->operands[key->key.codes + 1], &key->sizes));
        p->inputs[p->count++] = key->sizes;
    }
    p->inputs[p->count++] = key->codes;
    return TDB_OK;
}

static void number_cells(const tdb_expr *x, planning *p)
{
    int64_t stride = 1;
    for (int axis = x->rank; axis--;)
        if (tdb_has_axis(p->map->axes, axis)) {
            p->map->index_strides[axis] = stride;
            p->map->index_origin += p->cells.start[axis] * stride;
            stride *= x->shape[axis];
        }
}

/* Three numbers for each slot, which the cells along the last axis share if they can. */
static int64_t slot_bytes(const parameters *own, const tdb_region *cells)
{
    const int last = cells->rank - 1;
    const bool shared =
        !tdb_has_axis(own->spec.axes, last) && cells->count[last] >= TDB_LEAST_INNER;
    return 3 * (int64_t)sizeof(int64_t) / (shared ? TDB_LEAST_INNER : 1);
}

static tdb_status plan_inputs(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                              planning **planned)
{
    const parameters *own = node->extra;
    tdb_expr *x = node->operands[0];
    planning *p = *planned = tdb_arena_zero(&plan->arena, sizeof *p);
    tdb_group_map *map = tdb_arena_zero(&plan->arena, sizeof *map);
    if (!p || !map)
        return TDB_ENOMEM;
    p->map = map;
    map->base = tdb_group_map_base;
    map->axes = own->spec.axes;
    map->count = own->grouping.count;
    find_hull(region, map->axes, p);
    p->cells = p->hull;
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(map->axes, axis)) {
            p->cells.start[axis] = 0;
            p->cells.count[axis] = x->shape[axis];
        }
    for (int k = 0; k < map->count; k++) {
        map->keys[k].key = own->grouping.keys[k];
        narrow_to_groups(node, &map->keys[k], p);
    }
    if (own->spec.fold->has_index)
        number_cells(x, p);
    map->base.cell_bytes = slot_bytes(own, &p->cells);

    const bool sparse = x->fill && tdb_cells(x->rank, p->cells.count);
    tdb_entry_stream *entries;
    p->count = 1 + sparse;
    if (sparse) {
        TDB_TRY(tdb_plan_entries(plan, x, &p->cells, &entries));
        TDB_TRY(tdb_plan_value(plan, x->fill, &p->inputs[1]));
        p->inputs[0] = &entries->base;
    } else {
        TDB_TRY(tdb_plan_stream(plan, x, &p->cells, &p->inputs[0]));
    }
    for (tdb_planned_key *key = map->keys; key < map->keys + map->count; key++)
        if (!key->key.width)
            TDB_TRY(plan_codes(plan, node, sparse, key, p));
    return TDB_OK;
}

static tdb_reduction_plan reduction_of(const tdb_expr *node, planning *p)
{
    return (tdb_reduction_plan){node,          ((const parameters *)node->extra)->spec,
                                &p->map->base, p->hull.count,
                                p->count,      p->inputs};
}

static tdb_status drive(const tdb_expr *node, planning *p, tdb_stream **stream)
{
    const tdb_reduction_plan reduction = reduction_of(node, p);
    TDB_TRY(tdb_reduce_stream(&reduction, stream));
    p->map->base.lead =
        tdb_choose_lead(&((const tdb_reducing *)*stream)->reducer, (*stream)->sink->tile);
    return needs_part(p) ? tdb_materialize_part(&p->part, stream) : TDB_OK;
}

/* Of a sparse operand, that needs each output's entries in order. */
static bool has_index(const tdb_expr *node)
{
    return ((const parameters *)node->extra)->spec.fold->has_index;
}

static tdb_status plan_dense(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    planning *p;
    tdb_entry_stream *entries;
    if (node->fill && has_index(node)) {
        TDB_TRY(tdb_plan_entries(plan, node, region, &entries));
        return tdb_densify(entries, node->fill, stream);
    }
    TDB_TRY(plan_inputs(plan, node, region, &p));
    return drive(node, p, stream);
}

/* A state for each output costs less than sorting an entry does, even on disk. */
static bool states_suit(const planning *p)
{
    const tdb_stream *x = p->inputs[0];
    const int64_t outputs = tdb_cells(x->rank, p->hull.count);
    return !tdb_stream_is_sparse(x) ||
           tdb_dense_states_suit(outputs, (const tdb_entry_stream *)x) ||
           outputs <= ((const tdb_entry_stream *)x)->estimate;
}

static tdb_status plan_sparse(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_entry_stream **stream)
{
    planning *p;
    tdb_stream *dense;
    TDB_TRY(plan_inputs(plan, node, region, &p));
    if (states_suit(p) && !has_index(node)) {
        TDB_TRY(drive(node, p, &dense));
        return tdb_sparsify(dense, node->fill, stream);
    }
    TDB_TRY(tdb_relabel_entries(p->map, p->hull.count, has_index(node), p->count, p->inputs));
    const tdb_reduction_plan reduction = reduction_of(node, p);
    TDB_TRY(tdb_segment_stream(&reduction, stream));
    return needs_part(p) ? tdb_select_entries(&p->part, stream) : TDB_OK;
}

static void describe(const tdb_expr *node, tdb_text *out)
{
    const parameters *own = node->extra;
    int64_t groups = 1;
    for (int k = 0; k < own->grouping.count; k++)
        groups = tdb_times(groups, own->grouping.keys[k].groups);
    tdb_text_format(out, " %s in %lld groups", own->spec.fold->name, (long long)groups);
}

/* A sparse result needs one value for all the outputs without entries. */
static tdb_expr *fill_of(const tdb_expr *x, const parameters *own, tdb_dtype dtype)
{
    const tdb_fold_row *fold = own->spec.fold;
    double smallest = 1;
    for (int k = 0; k < own->grouping.count; k++)
        smallest *= (double)own->grouping.keys[k].smallest;
    if (!x->fill || !tdb_expr_cells(x))
        return NULL;
    if (fold->has_index)
        return tdb_number(x->txn, dtype, 0);
    if (fold->selects && smallest > 0)
        return x->fill;
    if (tdb_has_zero_fill(x) &&
        (fold->ignores_zero || (fold->keeps_zero && smallest > own->spec.ddof)))
        return tdb_number(x->txn, dtype, 0);
    if (!tdb_has_equal_blocks(&own->grouping) || smallest > (double)TDB_MAX_LENGTH)
        return NULL;
    tdb_expr *block = tdb_entries_node(x->fill, 1, (int64_t[]){(int64_t)smallest}, NULL);
    return tdb_reshape(tdb_fold_node(block, (tdb_fold_spec){fold, 1, own->spec.ddof}), 0, NULL);
}

static const tdb_operator runner = {"reduce", plan_dense, plan_sparse, describe};

const tdb_grouping *tdb_grouping_of(const tdb_expr *node, const tdb_fold_row *fold)
{
    const parameters *own = node->extra;
    const bool matches =
        node->kind == TDB_NODE_OPERATOR && node->operator== & runner && own->spec.fold == fold;
    return matches ? &own->grouping : NULL;
}

static tdb_expr *node_of(tdb_expr *x, const tdb_fold_row *fold, double ddof,
                         const tdb_grouping *grouping, tdb_expr *const *operands)
{
    TDB_PASS(x);
    parameters own;
    memset(&own, 0, sizeof own); /* equal nodes are found by their bytes */
    own.spec.fold = fold;
    own.spec.axes = tdb_grouped_axes(grouping);
    own.spec.ddof = ddof;
    own.grouping = *grouping;

    int64_t shape[TDB_MAX_RANK];
    tdb_expr *all[TDB_MOST_GROUP_OPERANDS] = {x};
    for (int i = 1; i < grouping->operand_count; i++)
        all[i] = operands[i];
    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = tdb_has_axis(own.spec.axes, axis) ? 1 : x->shape[axis];
    for (int k = 0; k < grouping->count; k++)
        shape[tdb_group_axis(&grouping->keys[k])] = grouping->keys[k].groups;
    const tdb_dtype dtype =
        fold->has_index ? TDB_INT64 : tdb_folding_of(own.spec, x->dtype).kernels->value_dtype;
    tdb_expr *node = tdb_operator_node(&runner,
                                       (tdb_expr){.dtype = dtype,
                                                  .rank = x->rank,
                                                  .shape = shape,
                                                  .fill = fill_of(x, &own, dtype),
                                                  .count = grouping->operand_count,
                                                  .operands = all},
                                       &own, sizeof own);
    for (int axis = 0; axis < node->rank; axis++)
        if (!tdb_has_axis(own.spec.axes, axis))
            tdb_inherit_axis(node, axis, x, axis);
    if (fold->selects)
        tdb_inherit_origin(node, x);
    return node;
}

tdb_expr *tdb_group_fold_node(tdb_expr *x, const tdb_fold_row *fold, double ddof,
                              const tdb_grouping *grouping, tdb_expr *const *operands)
{
    x = fold->has_index ? tdb_todense(x) : x; /* whose unstored cells have no one index */
    return node_of(x, fold, ddof, grouping, operands);
}

tdb_expr *tdb_group_places_node(const tdb_fold_row *fold, int axis, tdb_expr *const *operands)
{
    TDB_PASS(operands[2]);
    const tdb_group_key key = {(tdb_axes)1 << axis, .groups = operands[2]->shape[0], .codes = 1};
    return node_of(operands[0], fold, 0, &(tdb_grouping){1, 3, {key}}, operands);
}
