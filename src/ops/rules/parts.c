#include "ops/rules/parts.h"

#include "ops/index/indexing.h"
#include "ops/rules/match.h"

/* A graph may share nodes in ways that a walk down it multiplies. */
enum { MOST_VISITS = 32 };

typedef struct search {
    int count, visits;
    int64_t length;
    tdb_spill *codes;
    bool has_codes; /* from an earlier operand, with which the others must agree */
} search;

tdb_expr **tdb_operands_of(int count, tdb_expr *const *nodes, int index)
{
    tdb_expr **operands = tdb_alloc((size_t)count * sizeof(tdb_expr *));
    for (int i = 0; operands && i < count; i++)
        operands[i] = nodes[i]->operands[index];
    return operands;
}

static bool open_codes(search *s, tdb_job *job, int64_t length)
{
    if (s->has_codes)
        return length == s->length;
    s->length = length;
    const int64_t bytes = tdb_times(length, sizeof(int32_t));
    if (bytes > tdb_job_share(job, TDB_SHARE_BLOCK) || tdb_spill_create(job, bytes, s->codes))
        return false;
    memset(s->codes->data, -1, (size_t)bytes);
    return true;
}

/* Positions ascend within a part, so that all operands list its cells in one order. */
static bool claim(const search *s, int64_t position, int64_t previous, int part)
{
    if (position <= previous || position >= s->length)
        return false;
    int32_t *code = (int32_t *)s->codes->data + position;
    if (*code != (s->has_codes ? part : -1))
        return false;
    *code = part;
    return true;
}

static tdb_expr *whole_of_picks(search *s, tdb_expr *const *parts, int *axis)
{
    tdb_expr *x = parts[0]->operands[0];
    if (!tdb_known_picks(parts[0], axis) || !open_codes(s, &x->txn->job, x->shape[*axis]))
        return NULL;
    for (int i = 0, own; i < s->count; i++) {
        const int64_t *picks = tdb_known_picks(parts[i], &own);
        if (!picks || own != *axis || parts[i]->operands[0] != x)
            return NULL;
        for (int64_t k = 0; k < parts[i]->shape[own]; k++)
            if (!claim(s, picks[k], k ? picks[k - 1] : -1, i))
                return NULL;
    }
    s->has_codes = true;
    return x;
}

/* Whether two views have the same map and shape, but on the operand's axis `free`. */
static bool differ_only_on(const tdb_expr *a, const tdb_expr *b, int free)
{
    bool same = b->kind == TDB_NODE_VIEW && a->rank == b->rank &&
                a->operands[0]->rank == b->operands[0]->rank;
    for (int axis = 0; same && axis < a->operands[0]->rank; axis++)
        same = a->map[axis].axis == b->map[axis].axis &&
               (axis == free || (a->map[axis].start == b->map[axis].start &&
                                 a->map[axis].step == b->map[axis].step));
    for (int axis = 0; same && axis < a->rank; axis++)
        same = axis == a->map[free].axis || a->shape[axis] == b->shape[axis];
    return same;
}

/* `view` of `x`, with `map` for its axis `along`, which shows `length` cells. */
static tdb_expr *stretched(const tdb_expr *view, tdb_expr *x, int along, tdb_axis_map map,
                           int64_t length)
{
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map maps[TDB_MAX_RANK];
    memcpy(shape, view->shape, (size_t)view->rank * sizeof *shape);
    memcpy(maps, view->map, (size_t)x->rank * sizeof *maps);
    maps[along] = map;
    shape[map.axis] = length;
    return tdb_view_node(x, view->rank, shape, maps);
}

/* The whole runs from the start of the first slice to the end of the last. */
static tdb_expr *whole_of_slices(search *s, tdb_expr *const *parts, int *axis)
{
    const tdb_expr *first = parts[0], *last = parts[s->count - 1];
    tdb_expr *x = first->operands[0];
    int along = 0;
    while (along < x->rank && first->map[along].start == last->map[along].start)
        along++;
    if (along == x->rank || (*axis = first->map[along].axis) < 0)
        return NULL;
    tdb_axis_map map = {*axis, first->map[along].start, 1};
    for (int i = 0; i < s->count; i++) {
        if (!differ_only_on(first, parts[i], along) || parts[i]->operands[0] != x)
            return NULL;
        map.step = parts[i]->shape[*axis] > 1 ? parts[i]->map[along].step : map.step;
    }
    const int64_t length = (last->map[along].start - map.start) / map.step + last->shape[*axis];
    if (length < s->count || !open_codes(s, &x->txn->job, length))
        return NULL;
    for (int i = 0; i < s->count; i++) {
        const int64_t offset = parts[i]->map[along].start - map.start, n = parts[i]->shape[*axis];
        if (offset % map.step || (n > 1 && parts[i]->map[along].step != map.step))
            return NULL;
        for (int64_t k = 0; k < n; k++)
            if (!claim(s, offset / map.step + k, -1, i))
                return NULL;
    }
    s->has_codes = true;
    return stretched(first, x, along, map, length);
}

static tdb_expr *whole_of(search *s, tdb_expr *const *users, int index, int *axis);

static tdb_expr *whole_of_transposes(search *s, tdb_expr *const *parts, int *axis)
{
    int along;
    tdb_expr *x = whole_of(s, parts, 0, &along);
    if (tdb_failed(x) || along < 0 || (*axis = parts[0]->map[along].axis) < 0)
        return NULL;
    for (int i = 0; i < s->count; i++)
        if (!differ_only_on(parts[0], parts[i], along) || !tdb_only_reorders(parts[i]) ||
            parts[i]->map[along].step != 1)
            return NULL;
    return stretched(parts[0], x, along, parts[0]->map[along], x->shape[along]);
}

static tdb_expr *whole_of_steps(search *s, tdb_expr *const *parts, int *axis)
{
    tdb_expr *operands[3];
    for (int i = 0; i < s->count; i++)
        if (!tdb_same_step(parts[0], parts[i]))
            return NULL;
    for (int k = 0, own; k < parts[0]->count; k++) {
        operands[k] = whole_of(s, parts, k, &own);
        if (tdb_failed(operands[k]) || (own >= 0 && *axis >= 0 && own != *axis))
            return NULL;
        *axis = own >= 0 ? own : *axis;
    }
    return tdb_step_on(parts[0], operands);
}

static tdb_expr *whole_of_parts(search *s, tdb_expr *const *parts, int *axis)
{
    const tdb_expr *base = tdb_view_base(parts[0]);
    bool is_single = !base->rank, one_operand = true;
    for (int i = 0; i < s->count; i++)
        is_single &= tdb_view_base(parts[i]) == base;
    if (is_single)
        return (tdb_expr *)base;
    for (int i = 0; i < s->count; i++) {
        if (parts[i]->kind != parts[0]->kind || !parts[i]->count || !tdb_expr_cells(parts[i]))
            return NULL;
        one_operand &= parts[i]->operands[0] == parts[0]->operands[0];
    }
    if (parts[0]->kind == TDB_NODE_VIEW)
        return (one_operand ? whole_of_slices : whole_of_transposes)(s, parts, axis);
    return (tdb_is_elementwise(parts[0]) ? whole_of_steps : whole_of_picks)(s, parts, axis);
}

/* What operand `index` of each user is a part of. The axis is -1 if they are one single value. */
static tdb_expr *whole_of(search *s, tdb_expr *const *users, int index, int *axis)
{
    tdb_expr **parts = s->visits++ < MOST_VISITS ? tdb_operands_of(s->count, users, index) : NULL;
    *axis = -1;
    tdb_expr *whole = parts ? whole_of_parts(s, parts, axis) : NULL;
    tdb_free(parts);
    return whole;
}

bool tdb_partition_find(int count, tdb_expr *const *users, tdb_partition *partition)
{
    search s = {count, .codes = &partition->codes};
    *partition = (tdb_partition){0};
    partition->whole = whole_of(&s, users, 0, &partition->axis);
    return !tdb_failed(partition->whole) && partition->axis >= 0;
}
