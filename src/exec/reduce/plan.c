/* Which way a reduction runs: from one summary, by the driver, or by segments of sorted entries. */
#include "exec/dense/materialize.h"
#include "exec/reduce/driver.h"

static void find_operand_region(const tdb_expr *node, const tdb_region *region, tdb_region *inner)
{
    *inner = *region;
    for (int axis = 0; axis < node->rank; axis++)
        if (tdb_has_axis(node->reduce.axes, axis)) {
            inner->count[axis] = node->operands[0]->shape[axis];
            inner->step[axis] = 1;
        }
}

static tdb_reduction_plan reduction_of(const tdb_expr *node, const int64_t *shape,
                                       tdb_stream *const *inputs)
{
    return (tdb_reduction_plan){
        node, node->reduce, &tdb_drop_axes_map, shape, 1 + tdb_stream_is_sparse(inputs[0]), inputs};
}

typedef struct summary_stream {
    tdb_eager_stream eager;
    tdb_summary summary;
} summary_stream;

static tdb_status fold_summary(tdb_stream *stream)
{
    summary_stream *s = (summary_stream *)stream;
    const tdb_reduction_plan reduction = reduction_of(stream->node, stream->shape, stream->inputs);
    const tdb_reducer r = tdb_reducer_of(&reduction);
    tdb_partial partial = {0};
    char *result;
    TDB_TRY(tdb_eager_allocate(&s->eager));
    TDB_TRY(tdb_partial_create(&r, &partial));
    tdb_partial_add_summary(&r, &partial, &s->summary);
    TDB_TRY(tdb_partial_finish(&r, &partial, &result));
    memcpy(s->eager.window.data, result, stream->size);
    return TDB_OK;
}

/* A single result may come from one summary of the whole operand, if that is quick to get. */
static tdb_status find_summary(const tdb_expr *node, const tdb_stream *operand,
                               tdb_summary *summary, bool *serves)
{
    tdb_knowledge known = TDB_KNOWN_NOTHING;
    if (tdb_stream_is_sparse(operand) && ((const tdb_entry_stream *)operand)->summary) {
        *summary = *((const tdb_entry_stream *)operand)->summary;
        known = TDB_KNOWN_EXACTLY;
    } else if (operand->mostly_absent) {
        tdb_box whole;
        tdb_box_whole(&whole, operand->rank, operand->shape);
        TDB_TRY(tdb_stream_summarize(operand, &whole, summary, &known));
    }
    const tdb_folding folding = tdb_folding_of(node->reduce, operand->dtype);
    *serves = known == TDB_KNOWN_EXACTLY && tdb_summary_serves(&folding, summary);
    return TDB_OK;
}

static tdb_status plan_over(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                            tdb_stream *operand, tdb_stream **stream)
{
    static const tdb_stream_class class = {"reduce",
                                           tdb_eager_read,
                                           fold_summary,
                                           .release = tdb_eager_release,
                                           .footprint = tdb_eager_footprint,
                                           .reads_no_values = true};
    const bool sparse = tdb_stream_is_sparse(operand);
    tdb_stream *inputs[2] = {operand};
    tdb_summary summary;
    bool serves = false;
    if (sparse)
        TDB_TRY(tdb_plan_value(plan, node->operands[0]->fill, &inputs[1]));
    if (tdb_cells(region->rank, region->count) == 1)
        TDB_TRY(find_summary(node, operand, &summary, &serves));
    const tdb_reduction_plan reduction = reduction_of(node, region->count, inputs);
    if (!serves)
        return tdb_reduce_stream(&reduction, stream);
    summary_stream *s =
        tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1 + sparse, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->summary = summary;
    tdb_eager_declare(&s->eager);
    *stream = &s->eager.base;
    return TDB_OK;
}

tdb_status tdb_plan_reduce(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    tdb_region inner;
    tdb_stream *operand;
    find_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, &operand));
    return plan_over(plan, node, region, operand, stream);
}

bool tdb_dense_states_suit(int64_t outputs, const tdb_entry_stream *operand)
{
    enum { LARGEST_STATE = 32, CELLS_PER_ENTRY = 16 };
    const tdb_plan *plan = operand->base.plan;
    return outputs == 1 || (outputs <= tdb_job_share(plan->job, TDB_SHARE_SPILLS) / LARGEST_STATE &&
                            (outputs - plan->tile_cells) / CELLS_PER_ENTRY <= operand->estimate);
}

/* An index needs each output's entries in order. */
static bool dense_states_suit(const tdb_expr *node, const tdb_region *region,
                              const tdb_entry_stream *operand)
{
    return !node->reduce.fold->has_index &&
           tdb_dense_states_suit(tdb_cells(region->rank, region->count), operand);
}

tdb_status tdb_plan_reduce_of_sparse(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                     tdb_stream **stream)
{
    tdb_region inner;
    tdb_entry_stream *entries;
    find_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, &entries));
    if (dense_states_suit(node, region, entries))
        return plan_over(plan, node, region, &entries->base, stream);
    if (!node->fill && node->reduce.axes != tdb_all_axes(node->rank))
        return tdb_plan_reduce(plan, node, region, stream);
    TDB_TRY(node->fill ? tdb_plan_entries(plan, node, region, &entries)
                       : tdb_plan_reduce_entries(plan, node, region, &entries));
    return tdb_densify(entries, node->fill ? node->fill : tdb_number(node->txn, node->dtype, 0),
                       stream);
}

static bool reduces_last_axes(tdb_axes axes, const tdb_region *inner)
{
    bool reducing = false;
    for (int axis = 0; axis < inner->rank; axis++) {
        if (inner->count[axis] > 1 && reducing && !tdb_has_axis(axes, axis))
            return false;
        reducing |= inner->count[axis] > 1 && tdb_has_axis(axes, axis);
    }
    return true;
}

/* The same reduction of the region `inner` of the operand, turned so that its reduced axes are
 * last. */
static tdb_expr *with_axes_last(tdb_expr *node, const tdb_region *inner)
{
    tdb_fold_spec spec = node->reduce;
    tdb_axis_map map[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    int kept = node->rank - __builtin_popcount(spec.axes), next[2] = {0, kept};
    for (int axis = 0; axis < node->rank; axis++) {
        map[axis] = (tdb_axis_map){next[tdb_has_axis(spec.axes, axis)]++, inner->start[axis],
                                   inner->step[axis]};
        shape[map[axis].axis] = inner->count[axis];
    }
    spec.axes = tdb_all_axes(node->rank) & ~tdb_all_axes(kept);
    return tdb_fold_node(tdb_view_node(node->operands[0], node->rank, shape, map), spec);
}

tdb_status tdb_plan_reduce_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    tdb_expr *x = node->operands[0];
    tdb_region inner;
    tdb_stream *inputs[2];
    find_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_entries(plan, x, &inner, stream));
    if (reduces_last_axes(node->reduce.axes, &inner)) {
        inputs[0] = &(*stream)->base;
        TDB_TRY(tdb_plan_value(plan, x->fill, &inputs[1]));
        const tdb_reduction_plan reduction = reduction_of(node, region->count, inputs);
        return tdb_segment_stream(&reduction, stream);
    }
    if (dense_states_suit(node, region, *stream)) {
        TDB_TRY(tdb_plan_stream(plan, node, region, inputs));
        return tdb_sparsify(inputs[0], node->fill, stream);
    }
    TDB_TRY(tdb_plan_entries(plan, with_axes_last(node, &inner), NULL, stream));
    return tdb_reshape_entries(node, region->count, stream);
}
