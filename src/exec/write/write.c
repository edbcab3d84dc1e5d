/* The statements that write values. Each works out a region and a descriptor; a small one then
 * becomes a patch, and any other streams. */
#include "exec/write/write.h"
#include "dense/dense.h"
#include "exec/exec.h"
#include "exec/text.h"
#include "exec/write/coordinates.h"
#include "expr/times.h"
#include "txn/scales.h"
#include "txn/words.h"

tdb_status tdb_scales_follow(tdb_stored *to, const tdb_expr *x)
{
    tdb_region region, seen;
    tdb_region_whole(&region, x->rank, x->shape);
    for (; x->kind == TDB_NODE_VIEW || x->kind == TDB_NODE_CAST; x = x->operands[0])
        if (x->kind == TDB_NODE_VIEW) {
            seen = region;
            tdb_view_operand_region(x, &seen, &region);
        }
    return x->kind == TDB_NODE_STORED ? tdb_scales_inherit(to, x->tensor, &region) : TDB_OK;
}

static tdb_status plan_writes(tdb_plan *plan, size_t count, tdb_write *writes)
{
    for (tdb_write *write = writes; write < writes + count; write++) {
        if (!write->values)
            continue;
        if (!plan->txn)
            TDB_TRY(tdb_plan_open(plan, write->values));
        TDB_TRY(write->next->stored.schema.sparse ? tdb_plan_sparse_write(plan, write)
                                                  : tdb_plan_dense_write(plan, write, count > 1));
    }
    return TDB_OK;
}

static bool shrinks(const tdb_write *write)
{
    for (int axis = 0; axis < write->region->rank; axis++)
        if (write->next->stored.schema.shape[axis] < write->tensor->now.stored.schema.shape[axis])
            return true;
    return false;
}

/* Its words, and the end of any old chunks that no new one has replaced. */
static tdb_status put_rest(const tdb_write *write)
{
    const bool inherits = tdb_write_inherits(write);
    tdb_descriptor *next = write->next;
    if (inherits && !next->stored.schema.sparse && shrinks(write))
        TDB_TRY(tdb_chunks_erase_dead(&next->stored, NULL, &write->tensor->txn->job));
    return write->words ? (inherits ? tdb_words_replace : tdb_words_put)(next, write->words)
                        : TDB_OK;
}

static tdb_status put_blocks(tdb_plan *plan, size_t count, const tdb_write *writes)
{
    TDB_TRY(tdb_plan_prepare(plan));
    for (size_t i = 0; i < count; i++)
        if (writes[i].finish)
            TDB_TRY(writes[i].finish(&writes[i]));
    for (size_t i = 0; i < count; i++)
        TDB_TRY(put_rest(&writes[i]));
    return TDB_OK;
}

static tdb_status update_tensor(const tdb_write *write, tdb_status status)
{
    return (write->replaces ? tdb_tensor_replace : tdb_tensor_update)(write->tensor, write->next,
                                                                      status);
}

/* The first update settles the blocks of all, so a later one that fails cannot be undone. */
static tdb_status update_tensors(size_t count, const tdb_write *writes, tdb_status status)
{
    TDB_TRY(update_tensor(writes, status));
    for (size_t i = 1; i < count; i++)
        TDB_TRY(tdb_txn_poison(writes->tensor->txn, update_tensor(&writes[i], TDB_OK)));
    return TDB_OK;
}

tdb_status tdb_run_writes(size_t count, tdb_write *writes)
{
    tdb_plan plan = {0};
    tdb_status status = plan_writes(&plan, count, writes);
    if (!status)
        status = update_tensors(count, writes, put_blocks(&plan, count, writes));
    tdb_plan_close(&plan);
    return status;
}

static tdb_status write_patch(tdb_tensor *tensor, const int64_t *shape, const tdb_region *region,
                              tdb_expr *x)
{
    size_t size = (size_t)tdb_expr_bytes(x);
    void *values = tdb_alloc(size);
    tdb_status status = values ? tdb_read(x, values, size) : TDB_ENOMEM;
    if (!status)
        status = tdb_patch_reserve(tensor, region);
    if (!status && shape)
        status = tdb_resize(tensor->txn, tensor->now.stored.name, region->rank, shape);
    if (!status)
        tdb_patch_add(tensor, region, values);
    tdb_free(values);
    return status;
}

/* Whole slices that fill chunks of the tail would only be copied twice more as a patch. */
static tdb_status fills_tail(tdb_tensor *tensor, const int64_t *shape, const tdb_region *region,
                             const tdb_expr *x, bool *fills)
{
    enum { WORTH_A_PLAN = 64 << 10 };
    *fills = false;
    if (tensor->patches.count || tdb_expr_bytes(x) < WORTH_A_PLAN)
        return TDB_OK;
    tdb_descriptor next = tensor->now;
    TDB_TRY(shape ? tdb_tensor_reshape(tensor, shape, &next) : TDB_OK);
    const tdb_tail *tail = &next.stored.tail;
    *fills = tail->open && region->start[tail->axis] >= tail->start;
    for (int axis = 0; axis < region->rank; axis++)
        *fills &= axis == tail->axis || region->count[axis] == next.stored.schema.shape[axis];
    return TDB_OK;
}

static tdb_status write_cells(tdb_tensor *tensor, const int64_t *shape, const tdb_region *region,
                              tdb_expr *x)
{
    TDB_TRY(tdb_expr_check(x));
    if (tdb_expr_cells(x) == 0)
        return shape ? tdb_resize(tensor->txn, tensor->now.stored.name, region->rank, shape)
                     : TDB_OK;
    if (tdb_view_base(x)->kind == TDB_NODE_STORED)
        TDB_TRY(tdb_scales_prune(tensor));
    TDB_TRY(tdb_scales_follow(&tensor->now.stored, x));
    bool streams;
    TDB_TRY(fills_tail(tensor, shape, region, x, &streams));
    if (!streams && tdb_patch_fits(tensor, region))
        return write_patch(tensor, shape, region, x);
    TDB_TRY(tdb_patches_flush(tensor));
    tdb_descriptor next = tensor->now;
    if (shape)
        TDB_TRY(tdb_tensor_reshape(tensor, shape, &next));
    return tdb_run_writes(1, &(tdb_write){tensor, &next, region, x});
}

/* `shape`, unless NULL, is a larger one that the tensor takes on. */
static tdb_status write_existing(tdb_tensor *tensor, const int64_t *shape, const tdb_region *region,
                                 tdb_expr *x)
{
    tdb_incoming incoming;
    tdb_status status = tdb_incoming_begin(&incoming, tensor, x);
    if (!status)
        status = write_cells(tensor, shape, region, tdb_cells_of(incoming.values));
    return tdb_incoming_end(&incoming, status);
}

/* Turn `x`, which has the view's shape, to lie as the view's cells do in an ascending region of the
 * view's operand. */
static tdb_expr *undo_view(const tdb_expr *view, tdb_expr *x, tdb_region *region)
{
    tdb_region whole;
    tdb_axis_map map[TDB_MAX_RANK];
    tdb_region_whole(&whole, view->rank, view->shape);
    tdb_view_operand_region(view, &whole, region);
    for (int axis = 0; axis < view->rank; axis++)
        map[axis] = (tdb_axis_map){-1, 0, 1};
    for (int axis = 0; axis < region->rank; axis++)
        if (view->map[axis].axis >= 0)
            map[view->map[axis].axis] = region->step[axis] > 0
                                            ? (tdb_axis_map){axis, 0, 1}
                                            : (tdb_axis_map){axis, region->count[axis] - 1, -1};
    if (tdb_repeats(view))
        return TDB_REFUSE(x->txn, TDB_EINVAL,
                          "cannot assign to a broadcast view, whose cells repeat");
    tdb_region_ascend(region, NULL);
    return tdb_view_node(x, region->rank, region->count, map);
}

tdb_status tdb_target_tensor(tdb_expr *target, tdb_tensor **tensor)
{
    TDB_TRY(tdb_expr_check(target));
    TDB_TRY(tdb_txn_check(target->txn, TDB_WRITE));
    const tdb_expr *base = target->kind == TDB_NODE_VIEW ? target->operands[0] : target;
    if (base->kind != TDB_NODE_STORED)
        return TDB_FAIL(
            TDB_EINVAL,
            "only a stored tensor, or a slice, transpose or flip of one, can be assigned to");
    *tensor = base->tensor;
    if (tdb_tensor_is_fixed(*tensor))
        return TDB_FAIL(TDB_EREADONLY, "a snapshot or a fixed value cannot be written");
    return TDB_OK;
}

tdb_status tdb_assign_view(tdb_expr *target, tdb_expr *x)
{
    tdb_tensor *tensor;
    tdb_region region;
    TDB_TRY(tdb_target_tensor(target, &tensor));
    x = tdb_convert(tdb_dates_like(x, target, target->dtype), target->dtype);
    TDB_TRY(tdb_expr_status(x = tdb_fit_by_name(x, target)));
    if (tdb_expr_cells(target) == 0)
        return TDB_OK;
    tdb_region_whole(&region, target->rank, target->shape);
    return write_existing(tensor, NULL, &region,
                          target->kind == TDB_NODE_VIEW ? undo_view(target, x, &region) : x);
}

static tdb_status append(tdb_tensor *tensor, tdb_expr *x, int axis)
{
    const tdb_schema *schema = &tensor->now.stored.schema;
    TDB_TRY(tdb_axis_resolve(schema->rank, &axis));
    tdb_expr *slices = x->rank == schema->rank - 1 ? tdb_expand_dims(x, 1, &axis) : x;
    TDB_TRY(tdb_expr_status(slices));
    bool fits = slices->rank == schema->rank;
    for (int other = 0; fits && other < schema->rank; other++)
        fits = other == axis || slices->shape[other] == schema->shape[other];
    if (!fits)
        return TDB_FAIL(TDB_ESHAPE, "cannot append %s to '%s' of shape %s along axis %d",
                        tdb_shape_format(x->rank, x->shape).text, tensor->now.stored.name,
                        tdb_shape_format(schema->rank, schema->shape).text, axis);
    const tdb_expr *stored = tdb_stored_node(tensor);
    TDB_TRY(tdb_expr_status(stored));
    TDB_TRY(tdb_check_names_meet(stored, slices));
    TDB_TRY(tdb_check_labels_meet(stored, slices, ~((tdb_axes)1 << axis)));
    int64_t shape[TDB_MAX_RANK];
    tdb_region region;
    tdb_region_whole(&region, slices->rank, slices->shape);
    memcpy(shape, schema->shape, sizeof shape);
    region.start[axis] = shape[axis];
    shape[axis] = tdb_plus(shape[axis], slices->shape[axis]);
    TDB_TRY(tdb_shape_check(schema->rank, shape));
    return write_existing(tensor, shape, &region, tdb_dates_like(slices, stored, stored->dtype));
}

tdb_status tdb_append(const char *name, tdb_expr *x, int axis)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_tensor_find(x->txn, TDB_WRITE, name, &tensor));
    TDB_RETURN_REWOUND(x->txn, append(tensor, x, axis));
}

tdb_status tdb_set(tdb_txn *txn, const char *name, const int64_t *index, tdb_dtype dtype,
                   const void *value)
{
    tdb_tensor *tensor;
    tdb_region region;
    tdb_scalar element;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    const tdb_schema *schema = &tensor->now.stored.schema;
    TDB_TRY(tdb_element_region(schema, index, &region));
    TDB_TRY(tdb_convert_element(txn, schema->dtype, &element, dtype, value));
    TDB_TRY(tdb_patch_reserve(tensor, &region));
    tdb_patch_add(tensor, &region, &element);
    return TDB_OK;
}
