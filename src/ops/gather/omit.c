/* A sparse tensor under a mask that is true wherever it has no entry, as in s[~isnan(s)]. The cells
 * that it keeps are too many to list, so it lists those that it drops, and the entries close up. */
#include "exec/sparse/entries.h"
#include "ops/index/points.h"
#include "ops/ops.h"

typedef struct omitting {
    tdb_entry_stream *stream;
    int axis;
    tdb_columns dropped; /* positions along the axis, ascending */
} omitting;

static tdb_status close_up(void *context, const tdb_columns *entries)
{
    const omitting *o = context;
    const int64_t *at = entries->at[o->axis];
    tdb_columns out = *entries;
    int64_t *moved = out.at[o->axis] = tdb_scratch(entries->count * sizeof *moved);
    uint8_t *keep = tdb_scratch(entries->count);
    if (!moved || !keep)
        return TDB_ENOMEM;
    for (size_t i = 0, before = 0; i < entries->count; i++) {
        before = tdb_columns_search(&o->dropped, i && at[i] >= at[i - 1] ? before : 0, &at[i]);
        keep[i] = before == o->dropped.count || o->dropped.at[0][before] != at[i];
        moved[i] = at[i] - (int64_t)before;
    }
    TDB_TRY(tdb_columns_filter(&out, keep));
    return tdb_sorter_add(o->stream->sorter, &out);
}

static tdb_status omit_entries(tdb_stream *stream)
{
    omitting o = {(tdb_entry_stream *)stream, *(const int *)stream->node->extra};
    tdb_job *job = stream->plan->job;
    tdb_points points = {0};
    TDB_TRY(tdb_entry_stream_sort(o.stream, TDB_DUPLICATES_NONE));
    tdb_status status =
        tdb_points_read(&points, job, 1, 1, stream->inputs[1]->shape[0], stream->inputs + 1);
    o.dropped = (tdb_columns){1, 0, (size_t)points.count, {points.at[0]}};
    if (!status)
        status = tdb_sorted_each_at_once(tdb_entry_input(stream, 0)->sorted, job, "computing",
                                         close_up, &o);
    tdb_points_free(&points);
    return status ? status : tdb_entry_stream_sorted(o.stream);
}

static tdb_status plan_omission(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"omit entries", .prepare = omit_entries,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    tdb_entry_stream *x;
    tdb_stream *dropped;
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], NULL, &x));
    TDB_TRY(tdb_plan_stream(plan, node->operands[1], NULL, &dropped));
    if (!(*stream = tdb_entry_stream_create(plan, &class, sizeof **stream, node, node->shape, 2,
                                            (tdb_stream *[]){&x->base, dropped})))
        return TDB_ENOMEM;
    (*stream)->base.fanout = 1;
    return tdb_select_entries(region, stream);
}

tdb_expr *tdb_omit(tdb_expr *x, tdb_expr *mask, int axis)
{
    static const tdb_operator omit = {"omit", .plan_sparse = plan_omission};
    const int rank = x->rank - mask->rank + 1;
    int64_t shape[TDB_MAX_RANK];
    for (int a = 0; a < rank; a++)
        shape[a] = a == axis ? tdb_expr_cells(mask) : x->shape[a < axis ? a : a + mask->rank - 1];
    tdb_expr *operands[2] = {tdb_reshape(x, rank, shape)};
    TDB_PASS(operands[0]);
    TDB_BUILD(x->txn, tdb_nonzero(tdb_flatten(TDB_DO1(logical_not, mask)), &operands[1]));
    if (operands[1]->shape[0] == 0)
        return tdb_computed(operands[0]);
    shape[axis] -= operands[1]->shape[0];
    tdb_expr model = {.dtype = x->dtype,
                      .rank = rank,
                      .shape = shape,
                      .fill = x->fill,
                      .words = x->words,
                      .count = 2,
                      .operands = operands};
    tdb_expr *node = tdb_operator_node(&omit, model, &axis, sizeof axis);
    tdb_inherit_labels(node, operands[0], 0);
    tdb_inherit_origin(node, x);
    return node;
}
