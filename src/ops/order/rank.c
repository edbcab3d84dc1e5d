/* Ranks, from 1.
 *
 * The unstored cells of a sparse lane share a rank, but each lane has its own. So the ranks are the
 * sum of a sparse tensor, which has each entry's distance from that rank, and of that rank for each
 * lane. Both come from one sort: a lane has one more result, its unstored cells' distance from the
 * rank that they would have alone. Sums of ranks by group are taken from the two in the same way.
 */
#include <math.h>

#include "expr/nat.h"
#include "ops/order/lanes.h"
#include "ops/order/order.h"

typedef enum method { AVERAGE, MIN, MAX, DENSE, ORDINAL } method;
static const char *const methods[] = {"average", "min", "max", "dense", "ordinal", NULL};

typedef enum policy { PROPAGATE, OMIT, RAISE } policy;
static const char *const policies[] = {"propagate", "omit", "raise", NULL};

typedef struct ranking {
    method method;
    policy policy;
    int axis;
    tdb_dtype dtype; /* of the values */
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

/* `origin` is taken from each rank, which `put` is given with its position. */
typedef void rank_fn(void *context, int64_t position, double rank);

TDB_INLINE void rank_part(const tdb_lanes *lanes, const tdb_lane_part *part, double origin,
                          rank_fn *put, void *context)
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
        for (int64_t i = first; i < end; i++) {
            const double own = how == ORDINAL ? (double)(place + i - first + 1) : rank;
            put(context, part->positions[i], missing ? NAN : own - origin);
        }
    }
}

static void put_rank(void *results, int64_t position, double rank)
{
    tdb_put_double(results, position, rank);
}

static void rank_cells(const tdb_lanes *lanes, const tdb_lane_part *part, tdb_lane_results *results)
{
    const ranking *r = lanes->parameters;
    rank_part(lanes, part, part->lane.missing && r->policy != OMIT ? NAN : 0, put_rank, results);
}

/* Rank the entries, and return the lane's last result. If the fill is missing, so is that of the
 * result, and the entries have their ranks themselves. */
TDB_INLINE double rank_around_fill(const tdb_lanes *lanes, const tdb_lane_part *part, rank_fn *put,
                                   void *context)
{
    const ranking *r = lanes->parameters;
    const tdb_key_counts *lane = &part->lane;
    const bool fill_is_missing = tdb_is_missing_key(lanes, part->fill);
    if (r->policy != OMIT && (fill_is_missing ? part->unstored : lane->missing))
        return NAN;
    const double origin =
        fill_is_missing
            ? 0
            : rank_of(r->method, lane->below, lane->below + part->unstored, lane->distinct_below);
    rank_part(lanes, part, origin, put, context);
    return origin - rank_of(r->method, 0, lanes->length, 0);
}

static void rank_entries(const tdb_lanes *lanes, const tdb_lane_part *part,
                         tdb_lane_results *results)
{
    const double last = rank_around_fill(lanes, part, put_rank, results);
    if (part->before.all == 0)
        tdb_put_double(results, lanes->length, last);
}

/* Each lane's last result in `both`, made a rank again. */
static tdb_expr *unstored_ranks(tdb_expr *both, const ranking *r, int64_t length)
{
    TDB_PASS(both);
    tdb_expr *last = tdb_narrow(both, r->axis, both->shape[r->axis] - 1, 1);
    return TDB_DO(add, tdb_todense(last), tdb_float(both->txn, rank_of(r->method, 0, length, 0)));
}

static tdb_lane_request request_for(const tdb_lane_class *class, tdb_expr *keys, const ranking *r,
                                    int64_t results)
{
    return (tdb_lane_request){{class, results, 0, (tdb_axes)1 << r->axis, r->dtype},
                              keys,
                              .dtype = TDB_FLOAT64,
                              .parameters = r,
                              .parameter_size = sizeof *r};
}

/* A node that only lets tdb_rank_sums() know ranks. Its operands are those, and their keys. */
static tdb_status plan_ranks(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    return tdb_plan_stream(plan, node->operands[0], region, stream);
}

static const tdb_operator ranks_of_entries = {"ranks", plan_ranks};

static tdb_expr *sparse_ranks(tdb_expr *keys, tdb_expr *fill, const ranking *r)
{
    static const tdb_lane_class class = {rank_entries, .scatters = true};
    const int64_t length = keys->shape[r->axis];
    tdb_lane_request request = request_for(&class, keys, r, length + 1);
    request.fill = tdb_where(TDB_DO1(isnan, fill), tdb_number(keys->txn, TDB_FLOAT64, NAN),
                             tdb_number(keys->txn, TDB_FLOAT64, 0));
    tdb_expr *both = tdb_unlabelled(tdb_lanes_node(&request));
    tdb_expr *unstored = unstored_ranks(both, r, length);
    TDB_PASS(unstored);
    const bool one_lane = tdb_expr_cells(unstored) == 1;
    tdb_expr *ranks = TDB_DO(add, tdb_narrow(both, r->axis, 0, length),
                             one_lane ? tdb_reshape(unstored, 0, NULL) : unstored);
    if (tdb_failed(ranks) || ranks->fill)
        return ranks;
    const tdb_expr model = {.dtype = TDB_FLOAT64,
                            .rank = keys->rank,
                            .shape = keys->shape,
                            .count = 2,
                            .operands = (tdb_expr *[]){ranks, keys}};
    return tdb_operator_node(&ranks_of_entries, model, r, sizeof *r);
}

static tdb_expr *without_missing(tdb_expr *keys)
{
    TDB_PASS(keys);
    tdb_expr *last = tdb_int(keys->txn, tdb_key_kernels_for(tdb_dtype_size(keys->dtype))->last);
    return tdb_require(keys, TDB_DO(not_equal, keys, last), tdb_float(keys->txn, NAN), TDB_EINVAL,
                       "rankdata met ", ", and its nan_policy is \"raise\"");
}

tdb_expr *tdb_rankdata(tdb_expr *x, int axis, const char *method_name, const char *nan_policy)
{
    static const tdb_lane_class class = {rank_cells, .scatters = true};
    TDB_PASS(x);
    int how, missing;
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(x->txn, tdb_option_find("method", methods, method_name, &how));
    TDB_BUILD(x->txn, tdb_option_find("nan_policy", policies, nan_policy, &missing));
    bool has_nat;
    TDB_BUILD(x->txn, tdb_nat_find(x, &has_nat));
    /* NaT takes the key that NaN has. */
    const ranking r = {how, missing, axis, has_nat ? TDB_FLOAT64 : x->dtype};
    tdb_expr *keys = tdb_keys_of(has_nat ? tdb_nat_last(x) : x, 0, "rankdata"), *ranks;
    if (r.policy == RAISE && tdb_may_be_missing(r.dtype))
        keys = without_missing(keys);
    TDB_PASS(keys);
    if (keys->fill && r.method != ORDINAL && tdb_expr_cells(x)) {
        ranks = sparse_ranks(
            keys, has_nat ? tdb_cast(tdb_with_origin(x->fill, x), TDB_FLOAT64) : x->fill, &r);
    } else {
        const tdb_lane_request request = request_for(&class, tdb_todense(keys), &r, x->shape[axis]);
        ranks = tdb_lanes_node(&request);
    }
    tdb_inherit_labels(ranks, x, 0);
    return r.method == AVERAGE || tdb_may_be_missing(r.dtype) ? ranks : tdb_cast(ranks, TDB_INT64);
}

/* ---- Sums of ranks by group ---- */

/* Ranks are multiples of a half, so these sums are exact in any order. */
typedef struct rank_sums {
    const int64_t *codes;
    _Atomic double *sums;
    bool is_shared; /* with other parts of the lane */
} rank_sums;

static inline void add_rank(void *context, int64_t position, double rank)
{
    const rank_sums *to = context;
    if (to->codes[position] < 0)
        return;
    _Atomic double *sum = &to->sums[to->codes[position]];
    double known = atomic_load_explicit(sum, memory_order_relaxed);
    if (!to->is_shared)
        atomic_store_explicit(sum, known + rank, memory_order_relaxed);
    while (to->is_shared && !atomic_compare_exchange_weak(sum, &known, known + rank))
        continue;
}

static void sum_entries(const tdb_lanes *lanes, const tdb_lane_part *part,
                        tdb_lane_results *results)
{
    if (part->lane.all == 0)
        memset(results->data, 0, (size_t)lanes->spec.results * results->size);
    rank_sums sums = {lanes->codes, (_Atomic double *)results->data, part->count < part->lane.all};
    const double last = rank_around_fill(lanes, part, add_rank, &sums);
    if (part->before.all == 0)
        tdb_put_double(results, lanes->spec.results - 1, last);
}

tdb_expr *tdb_rank_sums(tdb_expr *ranks, tdb_axes axes, tdb_expr *codes, tdb_expr *sizes)
{
    enum { LONGEST_EXACT = 1 << 26 };
    static const tdb_lane_class class = {sum_entries};
    if (ranks->kind != TDB_NODE_OPERATOR || ranks->operator!= & ranks_of_entries)
        return NULL;
    const ranking *r = ranks->extra;
    tdb_expr *keys = ranks->operands[1];
    const int64_t length = keys->shape[r->axis], groups = sizes->shape[0];
    const size_t size = tdb_dtype_size(keys->dtype);
    if (axes != (tdb_axes)1 << r->axis || length > LONGEST_EXACT ||
        keys->fill->kind != TDB_NODE_CONSTANT ||
        tdb_key_at(&keys->fill->value, size, 0) == tdb_key_kernels_for(size)->last)
        return NULL;
    tdb_txn *txn = keys->txn;
    tdb_lane_request request = request_for(&class, keys, r, groups + 1);
    codes = tdb_cast(tdb_flatten(codes), TDB_INT64);
    request.codes = tdb_where(TDB_DO(less, codes, tdb_int(txn, groups)), codes, tdb_int(txn, -1));
    tdb_expr *both = tdb_lanes_node(&request), *zero = tdb_int(txn, 0);
    int64_t shape[TDB_MAX_RANK];
    for (int axis = 0; axis < keys->rank; axis++)
        shape[axis] = axis == r->axis ? groups : 1;
    sizes = tdb_reshape(sizes, keys->rank, shape);
    tdb_expr *sums = TDB_DO(add, tdb_narrow(both, r->axis, 0, groups),
                            TDB_DO(multiply, sizes, unstored_ranks(both, r, length)));
    return tdb_where(TDB_DO(equal, sizes, zero), zero, sums);
}
