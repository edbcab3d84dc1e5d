/* Evaluating into memory. */
#include "exec/exec.h"
#include "exec/sparse/entries.h"

static tdb_status evaluate(tdb_expr *x, const tdb_window *out)
{
    tdb_plan plan;
    tdb_stream *stream;
    tdb_status status;
    if (!(status = tdb_plan_open(&plan, x)) &&
        !(status = tdb_plan_stream(&plan, x, NULL, &stream)) && !(status = tdb_plan_prepare(&plan)))
        status = tdb_stream_evaluate(stream, NULL, out);
    tdb_plan_close(&plan);
    return status;
}

tdb_status tdb_read(tdb_expr *x, void *out, size_t size)
{
    TDB_TRY(tdb_expr_status(x));
    if ((uint64_t)tdb_expr_bytes(x) != size)
        return TDB_FAIL(TDB_ESHAPE, "%s of shape %s takes %lld bytes, but the buffer has %zu",
                        tdb_dtype_name(x->dtype), tdb_shape_format(x->rank, x->shape).text,
                        (long long)tdb_expr_bytes(x), size);
    tdb_window window;
    tdb_window_packed(&window, out, x->rank, x->shape, tdb_dtype_size(x->dtype));
    return evaluate(x, &window);
}

tdb_status tdb_read_strided(tdb_expr *x, void *out, const int64_t *strides)
{
    TDB_TRY(tdb_expr_status(x));
    tdb_window window = {out};
    for (int axis = 0; axis < x->rank; axis++)
        window.stride[axis] = strides[axis];
    return evaluate(x, &window);
}

static tdb_status pour(void *sorter, const tdb_columns *columns)
{
    return tdb_sorter_add(sorter, columns);
}

static tdb_status collect_entries(tdb_plan *plan, tdb_expr *x, tdb_sorter **sorter)
{
    tdb_entry_stream *stream;
    TDB_TRY(tdb_plan_open(plan, x));
    TDB_TRY(tdb_plan_entries(plan, x, NULL, &stream));
    TDB_TRY(tdb_plan_prepare(plan));
    TDB_TRY(tdb_sorter_create(plan->job, x->dtype, x->rank, x->shape, TDB_DUPLICATES_NONE, sorter));
    TDB_TRY(tdb_sorted_each_at_once(stream->sorted, plan->job, "computing", pour, *sorter));
    return tdb_sorter_finish(*sorter);
}

static tdb_expr *compute_sparse(tdb_expr *x)
{
    tdb_plan plan;
    tdb_sorter *sorter = NULL;
    tdb_status status = collect_entries(&plan, x, &sorter);
    tdb_plan_close(&plan);
    tdb_expr *held = tdb_entries_node(
        status ? tdb_expr_error(x->txn, status) : tdb_compute(x->fill), x->rank, x->shape, sorter);
    tdb_inherit_dims(held, x);
    return held;
}

tdb_expr *tdb_compute(tdb_expr *x)
{
    TDB_PASS(x);
    if (x->kind == TDB_NODE_CONSTANT)
        return x;
    if (x->fill)
        return compute_sparse(x);
    tdb_scalar value = {{0}};
    if (x->rank == 0) {
        TDB_BUILD(x->txn, tdb_read(x, &value, tdb_dtype_size(x->dtype)));
        return tdb_constant(x->txn, x->dtype, &value);
    }
    tdb_spill spill;
    TDB_BUILD(x->txn, tdb_spill_create(&x->txn->job, tdb_expr_bytes(x), &spill));
    tdb_status status = tdb_read(x, spill.data, spill.size);
    if (status) {
        tdb_spill_free(&spill);
        return tdb_expr_error(x->txn, status);
    }
    tdb_expr *held = tdb_spilled_node(x->txn, x->dtype, x->rank, x->shape, &spill);
    tdb_inherit_dims(held, x);
    return held;
}

tdb_status tdb_convert_element(tdb_txn *txn, tdb_dtype to, void *out, tdb_dtype from,
                               const void *value)
{
    size_t mark = tdb_mark(txn);
    tdb_expr *converted = tdb_convert(tdb_constant(txn, from, value), to);
    tdb_status status = tdb_expr_status(converted);
    if (!status)
        memcpy(out, &converted->value, tdb_dtype_size(to));
    tdb_rewind(txn, mark);
    return status;
}

tdb_status tdb_element_region(const tdb_schema *schema, const int64_t *index, tdb_region *region)
{
    region->rank = schema->rank;
    for (int axis = 0; axis < schema->rank; axis++) {
        region->start[axis] = index[axis];
        region->count[axis] = region->step[axis] = 1;
        TDB_TRY(tdb_index_resolve(schema->shape[axis], axis, &region->start[axis]));
    }
    return TDB_OK;
}

tdb_status tdb_get(tdb_txn *txn, const char *name, const int64_t *index, tdb_dtype dtype,
                   void *value)
{
    tdb_tensor *tensor;
    tdb_region region;
    tdb_scalar element;
    TDB_TRY(tdb_tensor_find(txn, TDB_READ, name, &tensor));
    const tdb_stored *stored = &tensor->now.stored;
    TDB_TRY(tdb_element_region(&stored->schema, index, &region));
    TDB_TRY(tdb_tensor_get(tensor, &region, &element));
    return tdb_convert_element(txn, dtype, value, stored->schema.dtype, &element);
}
