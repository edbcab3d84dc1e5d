/* Picks that are known while planning. Long runs of them are slices, which stream, where a gather
 * would keep its result. */
#include "ops/index/indexing.h"

enum { MOST_RUNS = 512, SHORTEST_MEAN_RUN = 8, MOST_VISITS = 64 };

const int64_t *tdb_known_picks(const tdb_expr *node, int *axis)
{
    if (!tdb_is_gather(node) || node->count != 2 || node->operands[1]->kind != TDB_NODE_REQUIRE)
        return NULL;
    const tdb_placement *place = node->extra;
    const tdb_expr *given = node->operands[1]->operands[2];
    *axis = place->at;
    const bool known = place->rank == 1 && place->axes == (tdb_axes)1 << place->at &&
                       given->kind == TDB_NODE_ARRAY && given->dtype == TDB_INT64 &&
                       !given->varies && *(const int64_t *)given->extra == sizeof(int64_t) &&
                       (uintptr_t)given->array.data % sizeof(int64_t) == 0;
    return known ? (const int64_t *)given->array.data : NULL;
}

/* Whether a slice of `x` costs no more than its share of the whole. */
static bool slices_cheaply(const tdb_expr *x, int *visits)
{
    if (tdb_repeats(x) || !x->rank || tdb_is_gather(x))
        return true;
    bool cheap = x->kind != TDB_NODE_OPERATOR && x->kind != TDB_NODE_SOURCE && !x->fill &&
                 ++*visits < MOST_VISITS;
    for (int i = 0; cheap && i < x->count; i++)
        cheap = slices_cheaply(x->operands[i], visits);
    return cheap;
}

static int64_t position_of(int64_t pick, int64_t length)
{
    return pick < 0 ? pick + length : pick;
}

/* The slice of `x` for as many of the picks as go up or down by one, or stay. */
static tdb_expr *first_run(tdb_expr *x, int axis, const int64_t *picks, int64_t count)
{
    const int64_t length = x->shape[axis], start = position_of(picks[0], length);
    int64_t step = count > 1 ? position_of(picks[1], length) - start : 1;
    int64_t shape[TDB_MAX_RANK], run = 1;
    tdb_axis_map map[TDB_MAX_RANK];
    step = step < -1 || step > 1 ? 1 : step;
    while (run < count && position_of(picks[run], length) == start + run * step)
        run++;
    for (int own = 0; own < x->rank; own++) {
        shape[own] = own == axis ? run : x->shape[own];
        map[own] = (tdb_axis_map){own, 0, 1};
    }
    map[axis] = step ? (tdb_axis_map){axis, start, step} : (tdb_axis_map){-1, start, 1};
    return tdb_view_node(x, x->rank, shape, map);
}

tdb_expr *tdb_runs_of_picks(const tdb_expr *node)
{
    int axis, visits = 0, count = 0;
    tdb_expr *x = node->operands[0];
    const int64_t *picks = tdb_known_picks(node, &axis);
    if (!picks || node->shape[axis] / 2 > x->shape[axis] || !slices_cheaply(x, &visits))
        return NULL;
    const int64_t total = node->shape[axis];
    for (int64_t i = 0; i < total; i++)
        if (picks[i] < -x->shape[axis] || picks[i] >= x->shape[axis])
            return NULL;
    const int64_t most = tdb_min(total / SHORTEST_MEAN_RUN, MOST_RUNS);
    tdb_expr **runs = tdb_alloc(MOST_RUNS * sizeof(tdb_expr *));
    int64_t done = 0;
    for (; runs && done < total && count < most; done += runs[count++]->shape[axis])
        if (tdb_failed(runs[count] = first_run(x, axis, picks + done, total - done)))
            break;
    tdb_expr *joined = count && done == total ? tdb_concatenate(count, runs, axis) : NULL;
    tdb_free(runs);
    return joined;
}
