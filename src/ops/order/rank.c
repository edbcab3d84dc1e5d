/* Ranks, from 1.
 *
 * The unstored cells of a sparse lane share a rank, but each lane has its own. So the ranks are the
 * sum of a sparse tensor, which has each entry's distance from that rank, and of that rank for each
 * lane. Both come from one sort: a lane has one more result, its unstored cells' distance from the
 * rank that they would have alone. */
#include <math.h>

#include "ops/order/lanes.h"
#include "ops/order/order.h"

typedef enum method { AVERAGE, MIN, MAX, DENSE, ORDINAL } method;
static const char *const methods[] = {"average", "min", "max", "dense", "ordinal", NULL};

typedef enum policy { PROPAGATE, OMIT, RAISE } policy;
static const char *const policies[] = {"propagate", "omit", "raise", NULL};

typedef struct ranking {
    method method;
    policy policy;
} ranking;

/* Of the ties at the places [start, end), which have `distinct` other values below them. */
static double rank_of(method how, int64_t start, int64_t end, int64_t distinct)
{
    switch (how) {
    case AVERAGE: return ((double)start + (double)end + 1) / 2;
    case MAX: return (double)end;
    case DENSE: return (double)(distinct + 1);
    default: return (double)(start + 1);
    }
}

/* `origin` is taken from each rank. */
static void put_ranks(const tdb_lanes *lanes, const tdb_lane_part *part, double origin,
                      tdb_lane_results *results)
{
    const method how = ((const ranking *)lanes->parameters)->method;
    int64_t distinct = part->before.distinct - (part->ties_before > 0);
    for (int64_t first = 0, end; first < part->count; first = end, distinct++) {
        const int64_t key = part->keys[first], place = tdb_place_in_lane(part, first);
        for (end = first + 1; end < part->count && part->keys[end] == key;)
            end++;
        const int64_t start = place - (first ? 0 : part->ties_before),
                      after = place + end - first + (end == part->count ? part->ties_after : 0);
        const bool missing = part->lane.missing && key == lanes->kernels->last;
        const double rank =
            rank_of(how, start, after, distinct + (key > part->fill && part->unstored));
        for (int64_t i = first; i < end; i++)
            tdb_put_double(
                results, part->positions[i],
                missing ? NAN : (how == ORDINAL ? (double)(place + i - first + 1) : rank) - origin);
    }
}

static void rank_cells(const tdb_lanes *lanes, const tdb_lane_part *part, tdb_lane_results *results)
{
    const ranking *r = lanes->parameters;
    put_ranks(lanes, part, part->lane.missing && r->policy != OMIT ? NAN : 0, results);
}

/* If the fill is missing, so is that of the result, and the entries have their ranks themselves. */
static void rank_entries(const tdb_lanes *lanes, const tdb_lane_part *part,
                         tdb_lane_results *results)
{
    const ranking *r = lanes->parameters;
    const tdb_tally *lane = &part->lane;
    const bool fill_is_missing =
        tdb_may_be_missing(lanes->spec.dtype) && part->fill == lanes->kernels->last;
    const bool spoilt = r->policy != OMIT && (fill_is_missing ? part->unstored : lane->missing);
    const double origin =
        fill_is_missing
            ? 0
            : rank_of(r->method, lane->below, lane->below + part->unstored, lane->distinct_below);
    if (!spoilt)
        put_ranks(lanes, part, origin, results);
    if (part->before.all == 0)
        tdb_put_double(results, lanes->length,
                       spoilt ? NAN : origin - rank_of(r->method, 0, lanes->length, 0));
}

static tdb_expr *sparse_ranks(tdb_lane_request request, tdb_expr *x, int axis)
{
    static const tdb_lane_class class = {rank_entries, .scatters = true};
    const ranking *r = request.parameters;
    const int64_t length = x->shape[axis];
    request.spec.class = &class;
    request.spec.results++;
    request.fill = tdb_where(TDB_DO1(isnan, x->fill), tdb_number(x->txn, TDB_FLOAT64, NAN),
                             tdb_number(x->txn, TDB_FLOAT64, 0));
    tdb_expr *both = tdb_unlabelled(tdb_lanes_node(&request));
    tdb_expr *unstored = TDB_DO(add, tdb_todense(tdb_narrow(both, axis, length, 1)),
                                tdb_float(x->txn, rank_of(r->method, 0, length, 0)));
    TDB_PASS(unstored);
    tdb_expr *ranks =
        TDB_DO(add, tdb_narrow(both, axis, 0, length),
               tdb_expr_cells(unstored) == 1 ? tdb_reshape(unstored, 0, NULL) : unstored);
    tdb_inherit_labels(ranks, x, 0);
    return ranks;
}

tdb_expr *tdb_rankdata(tdb_expr *x, int axis, const char *method_name, const char *nan_policy)
{
    static const tdb_lane_class class = {rank_cells, .scatters = true};
    TDB_PASS(x);
    int how, missing;
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(x->txn, tdb_option_find("method", methods, method_name, &how));
    TDB_BUILD(x->txn, tdb_option_find("nan_policy", policies, nan_policy, &missing));
    const ranking r = {how, missing};
    tdb_expr *keys = tdb_keys_of(x, 0, "rankdata");
    TDB_PASS(keys);
    if (r.policy == RAISE && tdb_may_be_missing(x->dtype)) {
        tdb_expr *last = tdb_int(x->txn, tdb_key_kernels_for(tdb_dtype_size(keys->dtype))->last);
        keys = tdb_require(keys, TDB_DO(not_equal, keys, last), tdb_float(x->txn, NAN), TDB_EINVAL,
                           "rankdata met ", ", and its nan_policy is \"raise\"");
    }
    tdb_lane_request request = {{&class, x->shape[axis], 0, (tdb_axes)1 << axis, x->dtype},
                                keys,
                                .dtype = TDB_FLOAT64,
                                .parameters = &r,
                                .parameter_size = sizeof r};
    tdb_expr *ranks;
    if (!tdb_failed(keys) && keys->fill && r.method != ORDINAL && tdb_expr_cells(x)) {
        ranks = sparse_ranks(request, x, axis);
    } else {
        request.keys = tdb_todense(keys);
        ranks = tdb_lanes_node(&request);
        tdb_inherit_labels(ranks, x, 0);
    }
    return r.method == AVERAGE || tdb_may_be_missing(x->dtype) ? ranks : tdb_cast(ranks, TDB_INT64);
}
