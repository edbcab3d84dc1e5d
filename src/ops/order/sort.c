/* sort and argsort. */
#include "expr/nat.h"
#include "ops/order/lanes.h"
#include "ops/order/order.h"

static void put_keys(const tdb_lanes *lanes, const tdb_lane_part *part, tdb_lane_results *results)
{
    (void)lanes;
    for (int64_t i = 0; i < part->count; i++)
        tdb_put_integer(results, tdb_place_in_lane(part, i), part->keys[i]);
}

static void sort_whole(const tdb_lanes *lanes, char *keys, int64_t length, int64_t *spare,
                       tdb_lane_results *results)
{
    (void)spare;
    lanes->kernels->sort(keys, length);
    memcpy(results->data, keys, (size_t)length * lanes->size);
}

typedef struct halving {
    const tdb_lanes *lanes;
    char *keys, *results;
    int64_t piece; /* a power of two; each piece has the keys that belong there */
} halving;

static tdb_status halve_piece(void *context, int64_t index)
{
    const halving *h = context;
    const int64_t start = index * h->piece, count = tdb_min(h->piece, h->lanes->length - start);
    const int64_t middle = h->piece / 2;
    h->lanes->kernels->select(h->keys + (size_t)start * h->lanes->size, count, &middle,
                              middle < count);
    return TDB_OK;
}

static tdb_status sort_piece(void *context, int64_t index)
{
    const halving *h = context;
    const int64_t start = index * h->piece;
    const size_t offset = (size_t)start * h->lanes->size;
    sort_whole(h->lanes, h->keys + offset, tdb_min(h->piece, h->lanes->length - start), NULL,
               &(tdb_lane_results){.data = h->results + offset});
    return TDB_OK;
}

static tdb_status sort_long(const tdb_lanes *lanes, tdb_job *job, char *keys, char *results)
{
    enum { PIECES = 32 };
    halving h = {lanes, keys, results, 2};
    tdb_tasks tasks = {halve_piece, &h, 1, "sorting", lanes->length * (int64_t)lanes->size};
    while (h.piece < lanes->length)
        h.piece *= 2;
    for (; tasks.count < PIECES && h.piece > 1;
         tasks.count = tdb_ceil_div(lanes->length, h.piece)) {
        TDB_TRY(tdb_job_run(job, &tasks));
        h.piece /= 2;
    }
    tasks.run = sort_piece;
    return tdb_job_run(job, &tasks);
}

static void put_positions(const tdb_lanes *lanes, const tdb_lane_part *part,
                          tdb_lane_results *results)
{
    (void)lanes;
    for (int64_t i = 0; i < part->count; i++)
        tdb_put_integer(results, part->before.all + i, part->positions[i]);
}

tdb_expr *tdb_sort(tdb_expr *x, int axis, bool descending)
{
    static const tdb_lane_class sorting = {put_keys, sort_whole, sort_long};
    TDB_PASS(x);
    bool has_nat = false; /* it is last in descending order as it is */
    TDB_BUILD(x->txn, descending ? TDB_OK : tdb_nat_find(x, &has_nat));
    if (has_nat)
        return tdb_nat_restore(tdb_sort(tdb_nat_last(x), axis, false), x);
    const tdb_key_options options = TDB_KEYS_SIGNED_ZEROS | (descending ? TDB_KEYS_DESCEND : 0);
    tdb_expr *keys = tdb_keys_of(x, options, "sort");
    TDB_PASS(keys);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    const tdb_lane_spec spec = {&sorting, x->shape[axis], 0, (tdb_axes)1 << axis, x->dtype};
    tdb_expr *sorted = tdb_values_of_keys(
        tdb_lanes_node(&(tdb_lane_request){spec, keys, .dtype = keys->dtype, .fill = keys->fill}),
        options, x);
    tdb_inherit_origin(sorted, x);
    return sorted;
}

/* A permutation has no fill value, so its cost is that of the cells in any case. */
tdb_expr *tdb_argsort(tdb_expr *x, int axis, bool descending)
{
    static const tdb_lane_class arranging = {put_positions};
    TDB_PASS(x);
    bool has_nat = false; /* it is last in descending order as it is */
    TDB_BUILD(x->txn, descending ? TDB_OK : tdb_nat_find(x, &has_nat));
    tdb_expr *keys =
        tdb_keys_of(has_nat ? tdb_nat_last(x) : x, descending ? TDB_KEYS_DESCEND : 0, "argsort");
    TDB_PASS(keys);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    const tdb_lane_spec spec = {&arranging, x->shape[axis], 0, (tdb_axes)1 << axis, x->dtype};
    return tdb_lanes_node(&(tdb_lane_request){spec, tdb_todense(keys), .dtype = TDB_INT64});
}
