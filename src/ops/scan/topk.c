/* topk and argtopk. */
#include "expr/nat.h"
#include "ops/ops.h"
#include "ops/order/keys.h"
#include "ops/order/order.h"
#include "ops/order/regions.h"
#include "ops/scan/top_search.h"

/* Values that are sparse have two forms, which are the operands after the keys: by a top for each
 * lane, and by sorting the entries. The second is for lanes that are mostly empty. */
static tdb_status plan_cheaper(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    const tdb_topk_spec *spec = node->extra;
    tdb_region inner;
    tdb_region_widen(region, node->operands[0], (tdb_axes)1 << spec->axis, &inner);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, stream));
    inner.count[spec->axis] = spec->k;
    const bool by_tops = tdb_cells(inner.rank, inner.count) <= (*stream)->estimate;
    return tdb_plan_entries(plan, node->operands[by_tops ? 1 : 2], region, stream);
}

typedef struct request {
    tdb_expr *keys; /* the best is the largest */
    tdb_topk_spec spec;
    bool has_nat;
} request;

static tdb_status prepare_request(tdb_expr *x, int64_t k, int axis, bool largest, request *r)
{
    TDB_TRY(tdb_axis_resolve(x->rank, &axis));
    if (k < 0 || k > x->shape[axis])
        return TDB_FAIL(TDB_EINVAL, "cannot take the %s %lld of %lld values",
                        largest ? "largest" : "smallest", (long long)k, (long long)x->shape[axis]);
    bool has_nat;
    TDB_TRY(tdb_nat_find(x, &has_nat));
    tdb_expr *keys = tdb_keys_of(has_nat ? tdb_nat_last(x) : x, TDB_KEYS_SIGNED_ZEROS, "topk");
    *r = (request){
        largest ? keys : TDB_DO1(invert, keys), {k, axis, tdb_is_inexact(x->dtype)}, has_nat};
    return tdb_expr_status(r->keys);
}

static tdb_expr *operator_along(const tdb_operator *runner, const request *r, tdb_expr model,
                                int64_t length)
{
    int64_t shape[TDB_MAX_RANK];
    model.rank = r->keys->rank;
    model.shape = memcpy(shape, r->keys->shape, (size_t)model.rank * sizeof *shape);
    shape[r->spec.axis] = length;
    tdb_expr *node = tdb_operator_node(runner, model, &r->spec, sizeof r->spec);
    tdb_inherit_labels(node, r->keys, (tdb_axes)1 << r->spec.axis);
    return node;
}

typedef enum field { POSITIONS, KEYS } field;

static tdb_expr *field_of_tops(request *r, field which)
{
    tdb_expr *tops = operator_along(
        &tdb_top_search, r, (tdb_expr){.dtype = TDB_INT64, .count = 1, .operands = &r->keys},
        tdb_times(2, r->spec.k));
    tdb_index index[TDB_MAX_RANK];
    for (int axis = 0; axis < r->spec.axis; axis++)
        index[axis] = (tdb_index){TDB_INDEX_SLICE, 0, TDB_OMITTED, 1};
    index[r->spec.axis] = (tdb_index){TDB_INDEX_SLICE, which, TDB_OMITTED, 2};
    return tdb_select_basic(tops, r->spec.axis + 1, index);
}

static tdb_expr *best_keys(request *r)
{
    static const tdb_operator cheaper = {"top k of entries", .plan_sparse = plan_cheaper};
    tdb_expr *keys = r->keys, *by_tops = tdb_astype(field_of_tops(r, KEYS), keys->dtype);
    if (!keys->fill || tdb_failed(by_tops))
        return by_tops;
    const int axis = r->spec.axis;
    tdb_expr *forms[] = {keys, tdb_tosparse(by_tops, keys->fill),
                         tdb_narrow(tdb_sort(keys, axis, true), axis, 0, r->spec.k)};
    return operator_along(
        &cheaper, r,
        (tdb_expr){.dtype = keys->dtype, .fill = keys->fill, .count = 3, .operands = forms},
        r->spec.k);
}

tdb_expr *tdb_argtopk(tdb_expr *x, int64_t k, int axis, bool largest)
{
    TDB_PASS(x);
    request r;
    TDB_BUILD(x->txn, prepare_request(x, k, axis, largest, &r));
    return field_of_tops(&r, POSITIONS);
}

tdb_expr *tdb_topk(tdb_expr *x, int64_t k, int axis, bool largest)
{
    TDB_PASS(x);
    request r;
    TDB_BUILD(x->txn, prepare_request(x, k, axis, largest, &r));
    tdb_expr *keys = largest ? best_keys(&r) : TDB_DO1(invert, best_keys(&r));
    tdb_expr *values = tdb_values_of_keys(keys, TDB_KEYS_SIGNED_ZEROS, x);
    if (r.has_nat)
        return tdb_nat_restore(values, x);
    tdb_inherit_origin(values, x);
    return values;
}
