/* From nodes to streams, each made once however many users it has. */
#include "exec/plan/passes.h"
#include "exec/sparse/entries.h"

static tdb_status plan_layout(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_stream **stream)
{
    return tdb_plan_stream(plan, node->operands[0], region, stream);
}

static tdb_status plan_operator(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_stream **stream)
{
    return node->operator->plan(plan, node, region, stream);
}

static tdb_planner *const planners[TDB_NODE_KIND_COUNT] = {
    [TDB_NODE_CONSTANT] = tdb_plan_constant, [TDB_NODE_STORED] = tdb_plan_stored,
    [TDB_NODE_ARRAY] = tdb_plan_array,       [TDB_NODE_SOURCE] = tdb_plan_source,
    [TDB_NODE_POSITION] = tdb_plan_position, [TDB_NODE_VIEW] = tdb_plan_view,
    [TDB_NODE_RESHAPE] = tdb_plan_reshape,   [TDB_NODE_CONCAT] = tdb_plan_concat,
    [TDB_NODE_REDUCE] = tdb_plan_reduce,     [TDB_NODE_OPERATOR] = plan_operator,
    [TDB_NODE_LAYOUT] = plan_layout,
};

tdb_status tdb_plan_open(tdb_plan *plan, tdb_expr *root)
{
    *plan = (tdb_plan){.above.rereads = 1};
    TDB_TRY(tdb_expr_check(root));
    plan->txn = root->txn;
    TDB_TRY(tdb_plan_resume(plan));
    plan->job = &root->txn->job;
    plan->is_remote = tdb_records_are_remote(root->txn->records);
    /* With the default budget: a tile that stays in L2, and one that is a few MB. */
    int64_t memory = (int64_t)plan->job->memory;
    plan->tile_cells = tdb_min(tdb_max(memory >> 9, 4), 32 << 10);
    plan->most_cells = tdb_min(tdb_max(memory >> 8, 8), 4 << 20);
    return TDB_OK;
}

tdb_status tdb_plan_resume(tdb_plan *plan)
{
    TDB_TRY(tdb_records_enter(plan->txn->records));
    plan->holds_pages = true;
    return TDB_OK;
}

tdb_status tdb_plan_pause(tdb_plan *plan, tdb_status status)
{
    const bool held = plan->holds_pages;
    plan->holds_pages = false;
    return held ? tdb_records_leave(plan->txn->records, status) : status;
}

void tdb_plan_close(tdb_plan *plan)
{
    tdb_plan_pause(plan, TDB_OK);
    for (size_t i = plan->streams.count; i--;)
        tdb_stream_release(plan->streams.items[i]);
    tdb_free(plan->streams.items);
    tdb_table_free(&plan->known);
    tdb_table_free(&plan->copies);
    for (const tdb_original *original = plan->originals; original; original = original->next)
        tdb_release(original->node);
    tdb_arena_free(&plan->arena);
}

typedef struct planned {
    tdb_expr *node;
    bool entries;
    tdb_region region;
    tdb_stream *stream;
} planned;

static bool is_same(const void *item, const void *key)
{
    const planned *a = item, *b = key;
    return a->node == b->node && a->entries == b->entries &&
           tdb_region_equal(&a->region, &b->region);
}

static bool has_patches(const tdb_expr *node)
{
    return node->kind == TDB_NODE_STORED && tdb_tensor_source(node->tensor)->patches.count;
}

static tdb_status plan_dense_anew(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                  tdb_stream **stream)
{
    int64_t cells = tdb_cells(region->rank, region->count);
    tdb_entry_stream *entries;
    if (tdb_times(cells, (int64_t)tdb_dtype_size(node->dtype)) == INT64_MAX)
        return tdb_refuse_dense(node->dtype, region->rank, region->count);
    if (cells == 0)
        return tdb_plan_constant(plan, node, region, stream);
    if (cells == 1 && has_patches(node)) {
        tdb_scalar value;
        TDB_TRY(tdb_tensor_get(node->tensor, region, &value));
        tdb_expr *cell = tdb_broadcast_to(tdb_constant(node->txn, node->dtype, &value), node->rank,
                                          region->count);
        return tdb_plan_stream(plan, cell, NULL, stream);
    }
    if (node->kind == TDB_NODE_REDUCE && node->operands[0]->fill &&
        tdb_expr_cells(node->operands[0]))
        return tdb_plan_reduce_of_sparse(plan, node, region, stream);
    /* A view's operand may have a quicker way to be dense, and repeats are cheaper as cells. So may
     * a reduction under its final cast. */
    bool of_reduction =
        tdb_is_elementwise(node) && node->count == 1 && node->operands[0]->kind == TDB_NODE_REDUCE;
    if (node->fill && node->kind != TDB_NODE_LAYOUT && node->kind != TDB_NODE_VIEW &&
        !of_reduction) {
        TDB_TRY(tdb_plan_entries(plan, node, region, &entries));
        return tdb_densify(entries, node->fill, stream);
    }
    TDB_TRY((tdb_is_elementwise(node) ? tdb_plan_elementwise
                                      : planners[node->kind])(plan, node, region, stream));
    return (*stream)->fanout > TDB_MOST_FANOUT ? tdb_materialize(stream) : TDB_OK;
}

static bool is_whole(const tdb_expr *node, const tdb_region *region)
{
    bool whole = tdb_shape_equal(node->rank, node->shape, region->count);
    for (int axis = 0; whole && axis < node->rank; axis++)
        whole = region->start[axis] == 0;
    return whole;
}

/* Whether it is a dense result that is far cheaper to keep than to compute again. */
static bool shrinks(const tdb_expr *node)
{
    while (tdb_is_elementwise(node) && node->count == 1)
        node = node->operands[0];
    return node->kind == TDB_NODE_OPERATOR && !node->fill && node->count &&
           tdb_expr_cells(node) <= tdb_expr_cells(node->operands[0]) / 2;
}

/* Whether it only repeats cells of a far smaller operand, which is the better one to keep. */
static bool repeats(const tdb_stream *stream)
{
    return stream->class->gathers && stream->inputs[0]->memory &&
           tdb_stream_bytes(stream->inputs[0]) <= tdb_stream_bytes(stream) / 2;
}

/* Views that overlap, as in a stencil, have their operand computed several times over, and steps
 * of that multiply. So at some point it is computed once, unless only a little of it is needed. */
static bool is_reread(const tdb_plan *plan, tdb_copy_node *copy, const tdb_region *region)
{
    enum { MOST_REREADS = 8, CELLS_PER_STREAM = 256 /* that take as long as planning one */ };
    if (plan->above.rereads > 1 && shrinks(&copy->node))
        return true;
    if (plan->above.rereads <= MOST_REREADS || !copy->node.count || copy->node.fill)
        return false;
    if (plan->above.rereads <= TDB_MOST_FANOUT &&
        tdb_expr_bytes(&copy->node) > tdb_job_share(plan->job, TDB_SHARE_SPILLS))
        return false; /* a temporary file takes more to pay for */
    copy->asked =
        tdb_plus(copy->asked, tdb_plus(tdb_cells(region->rank, region->count), CELLS_PER_STREAM));
    return copy->asked >= tdb_expr_cells(&copy->node) / 2;
}

static tdb_status plan_dense(tdb_plan *plan, tdb_copy_node *copy, const tdb_region *region,
                             tdb_stream **stream)
{
    tdb_expr *node = &copy->node;
    const bool whole = is_whole(node, region), consumed = plan->above.consumed;
    if (copy->viewed > tdb_expr_cells(node) && tdb_expr_cells(node))
        plan->above.rereads *= (double)copy->viewed / (double)tdb_expr_cells(node);
    const bool reread = is_reread(plan, copy, region);
    if (reread && !whole) {
        TDB_TRY(tdb_plan_stream(plan, node, NULL, stream));
        return tdb_materialize_part(region, stream);
    }
    const bool needed = reread || (whole && copy->checkpoint);
    const bool kept = needed || (whole && copy->costly && consumed);
    if (kept)
        plan->above.rereads = 1;
    plan->above.consumed |= node->kind == TDB_NODE_REDUCE || node->kind == TDB_NODE_OPERATOR;
    TDB_TRY(plan_dense_anew(plan, node, region, stream));
    if (whole)
        copy->whole = *stream;
    return needed || (kept && !repeats(*stream)) ? tdb_materialize(stream) : TDB_OK;
}

static tdb_status plan_anew(tdb_plan *plan, planned *entry)
{
    const struct tdb_plan_context above = plan->above;
    const size_t mark = tdb_mark(plan->txn);
    tdb_entry_stream *entries = NULL;
    plan->above.nesting++;
    tdb_status status =
        entry->entries ? tdb_plan_entries_anew(plan, entry->node, &entry->region, &entries)
                       : plan_dense(plan, tdb_copy_of(entry->node), &entry->region, &entry->stream);
    plan->above = above;
    tdb_rewind(plan->txn, mark);
    if (entries)
        entry->stream = &entries->base;
    return status;
}

static tdb_status plan_once(tdb_plan *plan, tdb_expr *node, const tdb_region *region, bool entries,
                            tdb_stream **stream)
{
    TDB_TRY(tdb_plan_share(plan, &node));
    planned *entry = tdb_arena_alloc(&plan->arena, sizeof *entry);
    if (!entry)
        return TDB_ENOMEM;
    entry->node = node;
    entry->entries = entries;
    if (region)
        entry->region = *region;
    else
        tdb_region_whole(&entry->region, node->rank, node->shape);
    uint64_t hash =
        tdb_hash(entry->region.start, (size_t)node->rank * sizeof(int64_t), (uintptr_t)node);
    const planned *known = tdb_table_find(&plan->known, hash, is_same, entry);
    if (!known) {
        TDB_TRY(plan_anew(plan, entry));
        if (!tdb_table_add(&plan->known, hash, entry))
            return TDB_ENOMEM;
    }
    *stream = (known ? known : entry)->stream;
    (*stream)->lasts |= !plan->above.nesting;
    return TDB_OK;
}

tdb_status tdb_plan_only(tdb_plan *plan, tdb_expr *node, tdb_stream **stream)
{
    const tdb_expr *base = node->kind == TDB_NODE_VIEW ? node->operands[0] : node;
    tdb_region whole;
    tdb_region_whole(&whole, node->rank, node->shape);
    plan->is_slice = base->kind == TDB_NODE_STORED && !base->fill && !has_patches(base);
    return tdb_plan_stream(plan, node, &whole, stream);
}

tdb_status tdb_plan_stream(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream)
{
    if (plan->is_slice)
        return plan_dense_anew(plan, node, region, stream);
    return plan_once(plan, node, region, false, stream);
}

tdb_status tdb_plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_entry_stream **stream)
{
    tdb_stream *base = NULL;
    tdb_status status = plan_once(plan, node, region, true, &base);
    *stream = (tdb_entry_stream *)base;
    return status;
}
